"""Estimators that learn from the labels of a protein's neighbours in a network."""

from abc import abstractmethod
from typing import Any

from hierfast.core.checks import require_positive
from hierfast.core.containers import Floats, Network, get_indexer, numbered_ids
from hierfast.errors import InputError
from hierfast.learn.by_id import EstimatorById, present, report_unknown
from hierfast.learn.networks.scores import gaussian_field, htd_net, neighbour_vote
from hierfast.ontology import Ontology


class NetworkEstimator(EstimatorById):
    """`X` lists proteins of a `network` by id. One that it lacks scores as if it had no edges.

    Fitting only places the labels on the network: the work is done by `predict_proba`.

    Parameters
    ----------
    ontology : Ontology or None
    network : Network, or a square matrix whose ids are its row numbers
    smoothing : float
        The weight of a term's frequency, in edges of mean weight.
    normalise : bool
        Whether to divide each weight by the root of its ends' degrees, so hubs count less.
    n_jobs, verbose
    """

    def __init__(
        self,
        ontology: Ontology | None = None,
        *,
        network: Any = None,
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
    def _infer(self, *problem: Any, **options: Any) -> Floats:
        """The method's function in `networks.scores`."""

    def _fit(self, X: Any, Y: Any, **_: Any) -> None:
        require_positive("smoothing", self.smoothing)
        network = self.network
        if hasattr(network, "shape"):
            network = Network(network, numbered_ids(0, network.shape[0]))
        if not isinstance(network, Network):
            raise InputError(f"network is {network!r:.60}. Give what read_network returns.")
        present(network, "The network", X[:, 0])
        self.network_, self.labels_ = network, Y
        self.labelled_ = get_indexer(network.proteins, X[:, 0])

    def _scores(self, X: Any) -> Floats:
        report_unknown([self.network_], X[:, 0])
        return self._infer(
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
    """The weighted share of a protein's training neighbours that have each term.

    See `neighbour_vote` for the formula, and `NetworkEstimator` for the parameters.
    """

    def _infer(self, *problem: Any, **options: Any) -> Floats:
        return neighbour_vote(*problem, **options)


class GaussianField(NetworkEstimator):
    """Label propagation, which also goes through the proteins that have no labels.

    See `gaussian_field` for the formula, and `NetworkEstimator` for the parameters.
    """

    def _infer(self, *problem: Any, **options: Any) -> Floats:
        return gaussian_field(*problem, **options)


class HTDNet(NetworkEstimator):
    """A binomial model of the neighbours with a term among those with its parents.

    See `htd_net` for the formula, and `NetworkEstimator` for the parameters.
    """

    def _infer(self, *problem: Any, **options: Any) -> Floats:
        problem += (self.learned_ontology_,)
        return htd_net(*problem, **options)
