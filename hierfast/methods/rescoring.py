"""The reconcilers that give a protein new scores, also for terms that no predictor named.

What they learn is in `stacking`, which loads SciPy and so is imported only when it is needed.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hierfast.core.batches import concat, row_slices
from hierfast.core.checks import require_fraction
from hierfast.core.containers import (
    LARGEST_SCORE,
    Annotations,
    Mask,
    Scores,
    expand_to_ontology,
    numbered_ids,
    take,
)
from hierfast.core.parallel import map_threads
from hierfast.core.protein_ids import ProteinIndex
from hierfast.core.sweep import Job, Sweep, result_dtype
from hierfast.errors import InputError, counted
from hierfast.methods.learned import LearnedMethod, TrainingSet
from hierfast.methods.method import parameter
from hierfast.methods.projection import Isotonic
from hierfast.ontology import Ontology

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step
    from hierfast.methods.candidates import Block, HeldOutData, Scale, Source

__all__ = ["FrequencyBlend", "Stack"]


MIN_LISTED_SCORE = 0.01
"""A sparse result leaves out the pairs that score less."""

_MIN_SCORES_TO_JUDGE_SCALE = 100


@dataclass(frozen=True, kw_only=True)
class Rescorer(LearnedMethod):
    """Scores each candidate pair anew from one predictor or several, before `Isotonic` runs.

    Its `model` has a `Scale` for each predictor, and names the ``aspects`` that it rescores. In
    any other aspect the scores go to `Isotonic` as they are.

    Attributes
    ----------
    known : Annotations or None
        Propagated terms that the proteins are known to have. They come out as 1.
    """

    any_scale = True

    known: Annotations | None = field(default=None, repr=False)

    @abstractmethod
    def _learn(self, data: HeldOutData) -> Any:
        """Return the `model` that fits `data`."""

    @abstractmethod
    def _probabilities(self, block: Block) -> Any:
        """Return the new scores of some proteins, as a CSR array."""

    def fit_sources(
        self,
        sources: Sequence[Scores],
        labels: Any,
        ontology: Ontology,
        *,
        annotated: Mask | None = None,
        reference: Any = None,
        known: Any = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Learn from the held-out scores of several predictors.

        Parameters
        ----------
        sources : sequence of Scores
            Each predictor's scores, all with the same rows.
        labels : csr_array of shape (n_proteins, n_terms)
            The propagated truth, over ``ontology.terms``.
        ontology : Ontology
            The hierarchy of the terms.
        annotated : bool ndarray of shape (n_proteins, n_aspects), optional
            Which proteins count in each aspect. By default, those with a term that is not known.
        reference : csr_array, optional
            Likewise the labels of other proteins, which give the terms' frequencies.
        known : csr_array of shape (n_proteins, n_terms), optional
            Likewise the terms that were known beforehand.
        n_jobs : int, optional
            The number of threads.

        Returns
        -------
        Method
            A fitted copy.
        """
        from hierfast.methods.candidates import HeldOutData

        data = HeldOutData.of(sources, labels, ontology, annotated, reference, known, n_jobs)
        return replace(self, model=self._learn(data), known=None)

    def learn(self, data: TrainingSet) -> Any:
        from hierfast.core.propagation import propagate_to_ontology

        ids, columns = numbered_ids(0, len(data)), data.plan.columns
        truth = propagate_to_ontology(Annotations(data.labels, ids, columns), data.ontology)
        return self.fit_sources(
            [Scores(data.scores, ids, columns)],
            truth.values,
            data.ontology,
            annotated=data.annotated,
            n_jobs=data.n_jobs,
        ).model

    def steps(self, job: Job) -> list[Step]:
        return job.steps_of(Isotonic())

    def rescore(self, sweep: Sweep) -> Any:
        from hierfast.core.ranking import filter_pairs, with_values
        from hierfast.methods.candidates import Source

        ontology, plan, scores = sweep.job.ontology, sweep.job.plan, sweep.scores
        (scale,) = self._scales(1)
        _check_scale(sweep, scores, scale)
        if not self.model.aspects and self.known is None:
            return scale.to_unit(scores)
        positions = plan.column_positions
        floor = MIN_LISTED_SCORE if sweep.is_sparse else 0
        new = self._run([Source(scores, positions)], sweep.proteins, ontology, floor, sweep.n_jobs)
        if plan.columns is not ontology.terms:
            new = take(new, None, positions)
        is_kept = ~np.append(self.covers(ontology), False)[positions]
        new = with_values(new, new.data.astype(sweep.job.dtype, copy=False))
        if sweep.is_sparse:
            kept = filter_pairs(scores, is_kept[scores.indices])
            return new.maximum(scale.to_unit(kept)) if kept.nnz else new
        new = new.toarray()
        new[:, is_kept] = np.maximum(new[:, is_kept], scale.to_unit(scores[:, is_kept]))
        return new.astype(result_dtype(scores.dtype), copy=False)

    def combine(self, sources: Sequence[Scores], ontology: Ontology, n_jobs: int | None) -> Any:
        """Give the new scores, as a CSR array over all terms, from `sources` with the same rows.

        Only the aspects that the model `covers` are scored, and nothing is made consistent.
        """
        from hierfast.methods.candidates import Source

        for scores, scale in zip(sources, self._scales(len(sources)), strict=True):
            _check_scale(scores, scores.values, scale)
        given = [Source.of(scores, ontology) for scores in sources]
        return self._run(given, sources[0].proteins, ontology, MIN_LISTED_SCORE, n_jobs)

    def covers(self, ontology: Ontology) -> Mask:
        """Tell for each term whether its aspect is rescored."""
        names, codes = ontology.aspect_codes
        return np.array([name in self.fitted_model.aspects for name in names])[codes]

    def uncovered(self, sources: Sequence[Scores], ontology: Ontology) -> list[Scores]:
        """Give the scores of `sources` in the aspects that are not rescored, from 0 to 1."""
        from hierfast.core.ranking import at_least

        is_left, parts = np.append(~self.covers(ontology), False), []
        for scores, scale in zip(sources, self._scales(len(sources)), strict=True):
            columns = np.flatnonzero(is_left[ontology.locate(scores.terms)])
            values = scale.to_unit(scores.values[:, columns])
            part = at_least(
                Scores(values, scores.proteins, [scores.terms[at] for at in columns.tolist()])
            )
            parts.append(expand_to_ontology(part, ontology, report=False))
        return parts

    def _scales(self, n_sources: int) -> Any:
        scales = self.fitted_model.scales
        if n_sources != len(scales):
            raise InputError(
                f"The method {self.name!r} was fitted on {counted(len(scales), 'predictor')}, and "
                f"is given {n_sources}. Give the scores of the same predictors, in the same order."
            )
        return scales

    def _run(
        self,
        sources: Sequence[Source],
        proteins: Sequence[Any] | None,
        ontology: Ontology,
        floor: float,
        n_jobs: int | None,
    ) -> Any:
        from hierfast.core.ranking import filter_pairs
        from hierfast.methods.candidates import BLOCK_PROTEINS, Block

        self.model.frequencies.require_terms_of(ontology, self.name)
        if self.model.aspects and not self.covers(ontology).any():
            raise InputError(
                f"The ontology has none of the aspects that the method {self.name!r} learned. "
                "Give the ontology that it was fitted with."
            )
        known = self._known_terms(proteins, ontology)

        def run(rows: slice) -> Any:
            block = Block.of(sources, self.model.scales, known, rows, ontology)
            scores = self._probabilities(block)
            scores = filter_pairs(scores, scores.data >= floor)
            return scores if known is None else scores.maximum(block.known)

        n_rows = sources[0].values.shape[0]
        blocks = row_slices(n_rows, step=BLOCK_PROTEINS)
        return concat(map_threads(run, zip(blocks), n_jobs), n_rows)

    def _known_terms(self, proteins: Sequence[Any] | None, ontology: Ontology) -> Any:
        if self.known is None:
            return None
        if proteins is None:
            raise InputError(
                "Known terms are matched by protein id, and the scores have none. "
                "Label them with hierfast.Scores(values, proteins, terms)."
            )
        rows = self._known_index.find(list(map(str, proteins)))
        return take(expand_to_ontology(self.known, ontology).values, rows)

    @cached_property
    def _known_index(self) -> ProteinIndex:
        return ProteinIndex(self.known.proteins if self.known else ())


def _check_scale(scores: Scores | Sweep, matrix: Any, scale: Scale) -> None:
    """Refuse `scores`, whose values are `matrix`, on another scale than the fitted."""
    try:
        scores.require_within(*scale.bounds)
    except InputError as error:
        scores.require_within(-LARGEST_SCORE, LARGEST_SCORE)  # NaN has a remedy of its own
        raise InputError(
            f"{str(error).partition('. This method')[0]}, but the held-out scores lay from 0 to 1. "
            "Give the same predictors in the same order, and on the scale that was fitted: if "
            "that was the sigmoid of logits, apply it here too."
        ) from None
    if scale.is_unit or np.mean((scale.knots >= 0) & (scale.knots <= 1)) >= 0.5:
        return
    values = matrix if isinstance(matrix, np.ndarray) else matrix.data
    is_unit = values.min(initial=0) >= 0 and values.max(initial=0) <= 1
    if is_unit and np.count_nonzero(values) >= _MIN_SCORES_TO_JUDGE_SCALE:
        raise InputError(
            f"These scores lie from 0 to 1, but the held-out ones ran from {scale.knots[0]:.3g} to "
            f"{scale.knots[-1]:.3g}. Give them on the scale that was fitted."
        )


@dataclass(frozen=True, kw_only=True)
class Stack(Rescorer):
    """Learns how far to trust one predictor or several, and gives calibrated probabilities.

    A small network for each aspect sees a pair's scores, those of the term's parents and children,
    the term's frequency, and what the protein's other scores say about it. The scores may have any
    scale on which higher means more likely. If cross-validation finds nothing to gain, the fitted
    method does what `Isotonic` does.

    Parameters
    ----------
    model : optional
        What `hierfast.fit_method` learned.
    known : Annotations, optional
        Propagated terms that come out as 1. Give them as `hierfast.reconcile`'s ``known``.
    """

    name = "stack"

    def _learn(self, data: HeldOutData) -> Any:
        from hierfast.methods.stacking import fit_stack

        return fit_stack(data)

    def _probabilities(self, block: Block) -> Any:
        return self.model.probabilities(block)


@dataclass(frozen=True, kw_only=True)
class FrequencyBlend(Rescorer):
    """Mixes the propagated scores with the terms' frequencies. It is the control for `Stack`.

    Parameters
    ----------
    model, known : optional
        As in `Stack`.
    weight : float
        The share of the frequencies, from 0 to 1.
    """

    name = "frequency-blend"

    weight: float = parameter(
        0.4, "The share of the terms' frequencies.", grid=(0.4, 0.2, 0.6), check=require_fraction
    )

    def _learn(self, data: HeldOutData) -> Any:
        from hierfast.methods.stacking import BlendModel

        scales = tuple(scale.unchanged() for scale in data.scales)
        return BlendModel(scales, data.frequencies, data.predicted_aspects)

    def _probabilities(self, block: Block) -> Any:
        return self.model.probabilities(block, self.weight)
