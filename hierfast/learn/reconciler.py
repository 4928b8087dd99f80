"""The reconcilers as a pipeline step, tuned on held-out scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from hierfast.core.batches import row_slices
from hierfast.core.checks import require_choice, require_fraction
from hierfast.core.containers import (
    Annotations,
    Doubles,
    Scores,
    expand_to_ontology,
    numbered_ids,
    take,
)
from hierfast.core.sweep import Sweep
from hierfast.errors import InputError
from hierfast.learn.base import (
    align_rows,
    checked_features,
    column_names,
    flat_ontology,
    label_matrix,
    propagated_labels,
)
from hierfast.methods import HTD, TPR, And, HBayes, Method, TPRTau
from hierfast.metrics.benchmark import Benchmark, Settings
from hierfast.metrics.comparison import candidates
from hierfast.metrics.curves import Groups, count_batch, to_sums
from hierfast.metrics.measures import merit, ratio
from hierfast.metrics.ranks import rank_terms
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids

_SETTINGS = Settings(propagation="none")
_THRESHOLDS = _SETTINGS.thresholds
_LEAST_POSITIVES = 5  # for a threshold of the term's own


@dataclass(frozen=True)
class Tuning:
    """The parameters that `Reconciler` documents, for scores over `terms`."""

    ontology: Ontology
    terms: Sequence[str]
    method: str | Method
    conditional: bool
    threshold: float | str
    metric: str
    n_jobs: int | None

    def __post_init__(self) -> None:
        require_choice("metric", self.metric, "f", "f_micro", "f_macro", "s")
        if isinstance(self.threshold, str):
            require_choice("threshold", self.threshold, "tuned", "per-term")
        else:
            require_fraction("threshold", self.threshold)

    @property
    def candidates(self) -> list[Method]:
        return [
            replace(it, conditional=True) if self.conditional and isinstance(it, HBayes) else it
            for it in candidates(self.method)
        ]

    @property
    def needs_scores(self) -> bool:
        first, *others = self.candidates
        return first.learns or bool(others) or isinstance(self.threshold, str)

    def as_method_input(self, scores: NDArray[Any]) -> NDArray[Any]:
        """`scores` as the method takes them: most need conditional ones made marginal."""
        takes_them = isinstance(self.candidates[0], HTD | TPR | TPRTau | And | HBayes)
        return self.apply(And(), scores) if self.conditional and not takes_them else scores

    def apply(self, method: Method, scores: NDArray[Any]) -> NDArray[Any]:
        return Sweep(scores, self.ontology, self.terms, n_jobs=self.n_jobs).apply(method)

    def choose(self, scores: Any, labels: Any) -> tuple[Method, Any]:
        """The best method, fitted, and the threshold: one, or one for each of `terms`.

        `labels` are closed and CSR. They and `scores` are read only if `needs_scores`.
        """
        methods = self.candidates
        if not self.needs_scores:
            return methods[0], self.threshold
        scores = self.as_method_input(scores)
        methods = [
            method.fit(scores, labels, self.ontology, self.terms, n_jobs=self.n_jobs)
            for method in methods
        ]
        if len(methods) == 1 and not isinstance(self.threshold, str):
            return methods[0], self.threshold
        proteins = numbered_ids(0, len(scores))
        truth = Annotations(labels, proteins, self.terms)
        judge = self._by_term if self.metric == "f_macro" else self._by_protein
        merits, thresholds = zip(*(judge(it, scores, truth) for it in methods), strict=True)
        best = int(np.argmax(merits))
        threshold = thresholds[best] if isinstance(self.threshold, str) else self.threshold
        if self.threshold == "per-term":
            own = _THRESHOLDS[middle_best(self._term_curves(methods[best], scores, truth))]
            threshold = np.where(labels.sum(axis=0) >= _LEAST_POSITIVES, own, threshold)
        return methods[best], threshold if np.ptp(threshold) else float(np.max(threshold))

    def _by_protein(self, method: Method, scores: Any, truth: Annotations) -> tuple[float, Any]:
        """A CAFA metric's mean over the aspects, each at its best threshold."""
        whole = expand_to_ontology(truth, self.ontology, report=False)
        benchmark = Benchmark(self.ontology, whole, _SETTINGS, n_jobs=self.n_jobs)
        groups = Groups(np.zeros(len(scores), np.intp), 1)
        counts = (
            count_batch(benchmark, groups, Scores(batch, truth.proteins[rows], self.terms))
            for rows, batch in self._batches(method, scores)
        )
        merits = merit(to_sums(benchmark, groups, reduce(add, counts))[0], self.metric, "cafa")
        aspects = self.ontology.aspect_codes[1][self.ontology.locate(self.terms)]
        reached = merits[list(benchmark.aspects.values())].max(axis=1).mean()
        return reached, _THRESHOLDS[middle_best(merits)][aspects]

    def _by_term(self, method: Method, scores: Any, truth: Annotations) -> tuple[float, Any]:
        """The terms' mean F, at the best common threshold."""
        curve = self._term_curves(method, scores, truth).mean(axis=0)
        return curve.max(), _THRESHOLDS[middle_best(curve)]

    def _term_curves(self, method: Method, scores: Any, truth: Annotations) -> Doubles:
        """The F of each term at each threshold."""
        n_terms, n_bins = len(self.terms), len(_THRESHOLDS) + 1
        counts = np.zeros((2, n_terms * n_bins))
        for rows, batch in self._batches(method, scores):
            cells = _THRESHOLDS.astype(batch.dtype).searchsorted(batch, "right")
            cells += np.arange(n_terms) * n_bins
            for count, part in zip(
                counts, (cells, cells[truth.values[rows].nonzero()]), strict=True
            ):
                count += np.bincount(part.ravel(), minlength=len(count))
        predicted, hits = counts.reshape(2, n_terms, n_bins)[..., ::-1].cumsum(axis=2)[..., ::-1]
        return ratio(2 * hits, predicted + hits[:, :1])[:, 1:]

    def _batches(self, method: Method, scores: Any) -> Iterator[tuple[slice, NDArray[Any]]]:
        """Reconciled scores. A fixed threshold makes them 0/1, so that no other can win."""
        for rows in row_slices(len(scores), scores.size):
            batch = self.apply(method, scores[rows])
            if not isinstance(self.threshold, str):
                batch = (batch >= self.threshold).astype(np.float32)
            yield rows, batch


def middle_best(curves: Doubles) -> NDArray[np.intp]:
    """Of the thresholds that tie for the best, the middle one, which has the most room."""
    seen = (curves == curves.max(axis=-1, keepdims=True)).cumsum(axis=-1)
    return np.asarray((2 * seen >= seen[..., -1:]).argmax(axis=-1))


class Reconciler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Makes dense scores consistent, after learning what it can from held-out ones.

    Parameters
    ----------
    ontology : Ontology
    method : str or Method
        An object runs as it is. A name has its parameters tuned, if it has any.
    terms : sequence of str, optional
        The columns. By default those of a data frame, or else ``ontology.terms``.
    conditional : bool
        Whether the scores are probabilities given the parents. HBAYES is then told so, HTD
        and the TPR methods take them unchanged, and other methods get them through `And`.
    threshold : float, "tuned" or "per-term"
        The score from which `predict` gives a term. "tuned" chooses one for each aspect.
        "per-term" also maximises the F of each term that has five positives or more.
    metric : {"f", "f_micro", "f_macro", "s"}
        What is tuned for: a CAFA metric, or the mean over the terms of their F.
    n_jobs : int, optional

    Attributes
    ----------
    method_ : Method
    threshold_ : float or ndarray of shape (n_columns,)

    Examples
    --------
    >>> Reconciler(Ontology.from_edges([("a", "b")])).fit_transform([[0.2, 0.6]])
    array([[0.4, 0.4]])
    """

    def __init__(
        self,
        ontology: Ontology | None,
        method: str | Method = "isotonic",
        *,
        terms: Sequence[str] | None = None,
        conditional: bool = False,
        threshold: float | str = 0.5,
        metric: str = "f",
        n_jobs: int | None = None,
    ) -> None:
        self.ontology = ontology
        self.method = method
        self.terms = terms
        self.conditional = conditional
        self.threshold = threshold
        self.metric = metric
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from held-out scores `X` and their labels, if there is anything to learn.

        `y` has the columns of `X`, or is a data frame or `Annotations` that names its own.
        """
        y = align_rows(y, X, self)
        X = checked_features(self, X, reset=True)
        ontology = flat_ontology(X.shape[1]) if self.ontology is None else self.ontology
        named = self.ontology is not None and hasattr(self, "feature_names_in_")
        terms = self.feature_names_in_ if named else ontology.terms
        terms = as_ids(terms if self.terms is None else self.terms)
        if len(terms) != X.shape[1]:
            raise InputError(
                f"The scores have {X.shape[1]:,} columns, but there are {len(terms):,} terms. "
                "Name the columns with terms=."
            )
        is_assumed = self.ontology is not None and not named and self.terms is None
        if is_assumed and len(own := column_names(y)) == len(terms) and own != terms:
            raise InputError(
                "The labels' columns are not in the ontology's order, so the scores' could be in "
                "either. Name them with terms=."
            )
        self._tuning = Tuning(
            ontology, terms, self.method, self.conditional, self.threshold, self.metric, self.n_jobs
        )
        if self._tuning.needs_scores and y is None:
            raise InputError(
                "This method or threshold is learned from labels. Call fit(scores, Y), or give a "
                "method object such as TPRW(w=0.7) and a number as the threshold."
            )
        labels = self._labels(X, y) if self._tuning.needs_scores else None
        self.method_, self.threshold_ = self._tuning.choose(X, labels)
        return self

    def transform(self, X: Any) -> Any:
        """Consistent scores with the columns of `X`."""
        return self.predict_proba(X)

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """As `transform`, but always an array."""
        check_is_fitted(self, "method_")
        X = checked_features(self, X, reset=False)
        return self._tuning.apply(self.method_, self._tuning.as_method_input(X))

    def predict(self, X: Any) -> NDArray[np.int8]:
        """Consistent 0/1 labels: the terms that reach `threshold_`, if their parents do."""
        scores = self.predict_proba(X)
        labels = scores >= np.asarray(self.threshold_, scores.dtype)
        return self._tuning.apply(HTD(), labels.astype(np.float32)).astype(np.int8)

    def score(self, X: Any, y: Any) -> float:
        """Micro average precision."""
        scores, labels = self.predict_proba(X), self._labels(X, align_rows(y, X, self))
        return float(rank_terms(labels, scores, "micro").average_precision)

    def _labels(self, X: Any, Y: Any) -> Any:
        """`Y` closed upwards, with the columns of the scores."""
        ontology, terms = self._tuning.ontology, self._tuning.terms
        if not isinstance(Y, Annotations) and not hasattr(Y, "columns"):
            Y = label_matrix(Y)
            if Y.shape[1] == len(terms):
                Y = Annotations(Y, numbered_ids(0, Y.shape[0]), terms)
        labels = take(propagated_labels(Y, ontology), None, ontology.locate(terms).astype(np.intp))
        check_consistent_length(X, labels)
        labels.sort_indices()
        return labels
