"""Chooses a reconciler's parameters and the thresholds on held-out scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfast.io.scores.npy import numbered
from hierfast.labelled import Annotations, Scores, on_whole_ontology, row_slices
from hierfast.methods import HTD, TPR, And, HBayes, Method, TPRTau
from hierfast.methods.dense import reconciled
from hierfast.methods.method import require_choice, require_fraction
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.curves import Groups, count_batch, to_sums
from hierfast.metrics.measures import Floats, merit, ratio
from hierfast.metrics.selection import candidates
from hierfast.metrics.settings import Settings
from hierfast.ontology import Ontology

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

    def prepared(self, scores: NDArray[Any]) -> NDArray[Any]:
        """`scores` as the method takes them: most need conditional ones made marginal."""
        takes_them = isinstance(self.candidates[0], HTD | TPR | TPRTau | And | HBayes)
        return self.apply(And(), scores) if self.conditional and not takes_them else scores

    def apply(self, method: Method, scores: NDArray[Any]) -> NDArray[Any]:
        return reconciled(scores, self.ontology, method, self.terms, self.n_jobs)

    def choose(self, scores: Any, labels: Any) -> tuple[Method, Any]:
        """The best method, fitted, and the threshold: one, or one for each of `terms`.

        `labels` are closed and CSR. They and `scores` are read only if `needs_scores`.
        """
        methods = self.candidates
        if not self.needs_scores:
            return methods[0], self.threshold
        scores = self.prepared(scores)
        methods = [
            method.fit(scores, labels, self.ontology, self.terms, n_jobs=self.n_jobs)
            for method in methods
        ]
        if len(methods) == 1 and not isinstance(self.threshold, str):
            return methods[0], self.threshold
        proteins = numbered(0, len(scores))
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
        whole = on_whole_ontology(truth, self.ontology, report=False)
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

    def _term_curves(self, method: Method, scores: Any, truth: Annotations) -> Floats:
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


def middle_best(curves: Floats) -> NDArray[np.intp]:
    """Of the thresholds that tie for the best, the middle one, which has the most room."""
    seen = (curves == curves.max(axis=-1, keepdims=True)).cumsum(axis=-1)
    return np.asarray((2 * seen >= seen[..., -1:]).argmax(axis=-1))
