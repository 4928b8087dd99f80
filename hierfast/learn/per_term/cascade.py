"""Cascaded logistic regression."""

from hierfast.learn.per_term.classifier import HierarchicalClassifier
from hierfast.learn.per_term.logistic import AllTermsLogistic
from hierfast.ontology import Ontology


class CascadedLogistic(HierarchicalClassifier):
    """Each term is fitted on the proteins that have all its parents, and then multiplied down.

    ``P(term) = product(P(t | parents of t))`` over the term and its ancestors. Valentini
    (2014), equation 22. `C` is that of `AllTermsLogistic`, and the other parameters are
    those of `HierarchicalClassifier`.
    """

    def __init__(
        self,
        ontology: Ontology | None,
        *,
        C: float = 1.0,
        threshold: float | str = 0.5,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            ontology,
            negatives="all-parents",
            method="and",
            threshold=threshold,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.C = C

    def _estimator(self) -> AllTermsLogistic:
        return AllTermsLogistic(self.C)
