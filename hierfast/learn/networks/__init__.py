"""Estimators that learn from the labels of a protein's neighbours in a network."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from hierfast.core.checks import require_positive
from hierfast.core.containers import Floats, Network, numbered_ids
from hierfast.errors import InputError
from hierfast.learn.base import MatrixLike
from hierfast.learn.networks.scores import gaussian_field, htd_net, neighbour_vote
from hierfast.learn.sources import EstimatorById, find_rows, require_overlap, warn_if_all_unknown
from hierfast.ontology import Ontology


@dataclass(repr=False, eq=False)
class NetworkEstimator(EstimatorById):
    """The base of the network learners, whose `_function` is one of `networks.scores`.

    Fitting only attaches the labels to the network's nodes. `predict_proba` does the work.
    """

    ontology: Ontology | None = None
    _: KW_ONLY
    network: "Network | MatrixLike | None" = None
    smoothing: float = 3.0
    normalise: bool = False
    n_jobs: int | None = None
    verbose: int = 0

    def _fit(self, X: Any, Y: Any, **_: Any) -> None:
        require_positive("smoothing", self.smoothing)
        network: Any = self.network
        if hasattr(network, "shape"):
            network = Network(network, numbered_ids(0, network.shape[0]))
        if not isinstance(network, Network):
            raise InputError(f"network is {network!r:.60}. Give what read_network returns.")
        require_overlap(network, "The network", X[:, 0])
        self.network_, self.labels_ = network, Y
        self.labelled_ = find_rows(network, X[:, 0], unique=True)

    def _scores(self, X: Any) -> Floats:
        warn_if_all_unknown([self.network_], X[:, 0])
        function: Callable[..., Floats] = self._function
        return function(
            self.network_.values,
            self.labelled_,
            self.labels_,
            find_rows(self.network_, X[:, 0]),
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
    smoothing, normalise, n_jobs, verbose : optional
        As for `hierfast.learn.networks.scores.neighbour_vote`, which gives the formula.
    """

    _function = staticmethod(neighbour_vote)


class GaussianField(NetworkEstimator):
    """Label propagation, which also goes through the proteins that have no labels.

    `X` lists proteins by id. One that the network lacks scores as if it had no edges.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms. None stands for unrelated labels.
    network : Network or square matrix
        The weighted edges. The ids of a matrix are its row numbers.
    smoothing, normalise, n_jobs, verbose : optional
        As for `hierfast.learn.networks.scores.gaussian_field`, which gives the formula.
    """

    _function = staticmethod(gaussian_field)


class HTDNet(NetworkEstimator):
    """A binomial model of the neighbours with a term among those with its parents.

    `X` lists proteins by id. One that the network lacks scores as if it had no edges.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms. None stands for unrelated labels.
    network : Network or square matrix
        The weighted edges. The ids of a matrix are its row numbers.
    smoothing, normalise, n_jobs, verbose : optional
        As for `hierfast.learn.networks.scores.htd_net`, which gives the formula.
    """

    def _function(self, *problem: Any, **options: Any) -> Floats:
        options["ontology"] = self.learned_ontology_
        return htd_net(*problem, **options)
