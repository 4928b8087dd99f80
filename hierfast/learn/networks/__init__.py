"""Estimators that learn from the labels of a protein's neighbours in a network."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from hierfast.core.checks import require_positive
from hierfast.core.containers import Floats, Network, get_indexer, numbered_ids
from hierfast.errors import InputError
from hierfast.learn.base import MatrixLike
from hierfast.learn.networks.scores import gaussian_field, htd_net, neighbour_vote
from hierfast.learn.sources import EstimatorById, require_overlap, warn_if_all_unknown
from hierfast.ontology import Ontology


class NetworkEstimator(EstimatorById):
    """The base of the network learners, each of which calls a function of `networks.scores`.

    Fitting only attaches the labels to the network's nodes. `predict_proba` does the work.
    """

    def __init__(
        self,
        ontology: Ontology | None = None,
        *,
        network: Network | MatrixLike | None = None,
        smoothing: float = 3.0,
        normalise: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.ontology = ontology
        self.network = network
        self.smoothing = smoothing
        self.normalise = normalise
        self.n_jobs = n_jobs
        self.verbose = verbose

    @abstractmethod
    def _function(self) -> Callable[..., Floats]:
        """Return the method's function, which takes the arguments of `neighbour_vote`."""

    def _fit(self, X: Any, Y: Any, **_: Any) -> None:
        require_positive("smoothing", self.smoothing)
        network: Any = self.network
        if hasattr(network, "shape"):
            network = Network(network, numbered_ids(0, network.shape[0]))
        if not isinstance(network, Network):
            raise InputError(f"network is {network!r:.60}. Give what read_network returns.")
        require_overlap(network, "The network", X[:, 0])
        self.network_, self.labels_ = network, Y
        self.labelled_ = get_indexer(network.proteins, X[:, 0])

    def _scores(self, X: Any) -> Floats:
        warn_if_all_unknown([self.network_], X[:, 0])
        return self._function()(
            self.network_.values,
            self.labelled_,
            self.labels_,
            get_indexer(self.network_.proteins, X[:, 0]),
            smoothing=self.smoothing,
            normalise=self.normalise,
            n_jobs=self.n_jobs,
            verbose=self.verbose,
        )


class NeighbourVote(NetworkEstimator):
    """The weighted fraction of a protein's training neighbours that have each term.

    `X` lists proteins by id. One that the network lacks scores as if it had no edges.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms. None stands for unrelated labels.
    network : Network or square matrix
        The weighted edges. The ids of a matrix are its row numbers.
    smoothing : float
        The weight of a term's frequency, in edges of mean weight.
    normalise : bool
        Whether to divide each weight by the root of its ends' degrees, so hubs count less.
    n_jobs : int, optional
        The number of threads, by default all cores.
    verbose : int
        Show a progress bar if this is not 0.

    See Also
    --------
    hierfast.learn.networks.scores.neighbour_vote : The formula, as a function of a matrix.
    """

    def _function(self) -> Callable[..., Floats]:
        return neighbour_vote


class GaussianField(NetworkEstimator):
    """Label propagation, which also goes through the proteins that have no labels.

    `X` lists proteins by id. One that the network lacks scores as if it had no edges.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms. None stands for unrelated labels.
    network : Network or square matrix
        The weighted edges. The ids of a matrix are its row numbers.
    smoothing : float
        The weight of a term's frequency, in edges of mean weight.
    normalise : bool
        Whether to divide each weight by the root of its ends' degrees, so hubs count less.
    n_jobs : int, optional
        The number of threads, by default all cores.
    verbose : int
        Show a progress bar if this is not 0.

    See Also
    --------
    hierfast.learn.networks.scores.gaussian_field : The formula, as a function of a matrix.
    """

    def _function(self) -> Callable[..., Floats]:
        return gaussian_field


class HTDNet(NetworkEstimator):
    """A binomial model of the neighbours with a term among those with its parents.

    `X` lists proteins by id. One that the network lacks scores as if it had no edges.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms. None stands for unrelated labels.
    network : Network or square matrix
        The weighted edges. The ids of a matrix are its row numbers.
    smoothing : float
        The weight of a term's frequency, in edges of mean weight.
    normalise : bool
        Whether to divide each weight by the root of its ends' degrees, so hubs count less.
    n_jobs : int, optional
        The number of threads, by default all cores.
    verbose : int
        Show a progress bar if this is not 0.

    See Also
    --------
    hierfast.learn.networks.scores.htd_net : The formula, as a function of a matrix.
    """

    def _function(self) -> Callable[..., Floats]:
        assert self.learned_ontology_ is not None
        return partial(htd_net, ontology=self.learned_ontology_)
