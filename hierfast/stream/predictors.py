"""Cuts scores into batches for a method that gives each protein many more than it had."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from scipy.sparse import csr_array

from hierfast.core.batches import row_slices
from hierfast.core.containers import Scores
from hierfast.core.sweep import Absent
from hierfast.io.formats import Source
from hierfast.methods import Isotonic
from hierfast.methods.rescoring import Rescorer
from hierfast.ontology import Ontology
from hierfast.transforms.combine import all_proteins, as_sources, weighted_mean
from hierfast.transforms.reconcile import aligned_sources
from hierfast.transforms.violations import Tally, reconcile_counting, violations

BATCH_PROTEINS = 1024
"""A rescorer's result has hundreds of pairs for a protein, however few it was given."""


def in_small_batches(batches: Iterable[Scores]) -> Iterator[Scores]:
    for batch in batches:
        for rows in row_slices(len(batch.proteins), step=BATCH_PROTEINS):
            yield _part(batch, rows)


def _part(scores: Scores, rows: slice) -> Scores:
    return Scores(scores.values[rows], scores.proteins[rows], scores.terms)


@dataclass(frozen=True, eq=False, repr=False)
class PredictorBatch(Scores):
    """Some proteins' scores from each of several `predictors`.

    Its own values are their mean in the aspects that the rescorer leaves alone.
    """

    predictors: Sequence[Scores] = ()

    def reconcile(
        self, ontology: Ontology, method: Any, absent: Absent, n_jobs: int | None
    ) -> tuple[Scores, Tally]:
        """As `reconcile_counting`. The violations before are those of all the predictors."""
        values = method.combine(self.predictors, ontology, n_jobs).maximum(self.values)
        combined = Scores(values, self.proteins, self.terms)
        result, tally = reconcile_counting(combined, ontology, Isotonic(), absent, n_jobs)
        given = (
            replace(scores, values=scale.to_unit(scores.values))
            for scores, scale in zip(self.predictors, method.model.scales, strict=True)
        )
        before = sum(len(violations(it, ontology, absent=absent, n_jobs=n_jobs)) for it in given)
        return result, replace(tally, violations_before=before)


def side_by_side(
    predictors: list[Scores], ontology: Ontology, method: Rescorer, n_jobs: int | None
) -> Source:
    """Match the proteins of several predictors, and give them in batches of `PredictorBatch`."""
    _ = method.fitted_model  # which refuses a method that has none
    predictors = [it.scores for it in as_sources(predictors, ontology)]
    proteins, others = all_proteins(predictors), method.uncovered(predictors, ontology)
    # A mean depends on which aspects each predictor has, and a batch might not show that.
    mean = csr_array((len(proteins), len(ontology)), dtype="float32")
    if any(scores.values.nnz for scores in others):
        mean = weighted_mean(others, ontology, n_jobs=n_jobs).values
    aligned = aligned_sources(predictors, proteins)
    batches = (
        PredictorBatch(
            mean[rows], proteins[rows], ontology.terms, [_part(it, rows) for it in aligned]
        )
        for rows in row_slices(len(proteins), step=BATCH_PROTEINS)
    )
    return Source(batches, "long", len(proteins))
