"""The base class of the reconcilers that learn from held-out scores, and their training set."""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hierfast.core.containers import Mask, Matrix, Positions, Scores, as_dense
from hierfast.core.parallel import Result, count_threads, spread
from hierfast.core.sweep import Job, working_dtype
from hierfast.errors import InputError, counted, examples
from hierfast.methods.method import Method, Record
from hierfast.methods.projection import Isotonic
from hierfast.ontology import Ontology
from hierfast.ontology.plan import Plan, plan_for

if TYPE_CHECKING:
    from scipy.sparse import sparray

    from hierfast._kernels.protocol import Step

logger = logging.getLogger(__name__)

BLOCK_SCORES = 1 << 17  # several arrays of this size fit in the caches


@dataclass(frozen=True, kw_only=True)
class LearnedMethod(Method):
    """A reconciler that is fitted first, and whose result `Isotonic` makes consistent.

    Attributes
    ----------
    model
        What `fit` learned, or None. It knows its terms by id, so it serves any
        columns, and other releases of the ontology.
    """

    learns = True
    any_scale: ClassVar[bool] = False
    """Whether the scores may lie outside [0, 1]."""

    model: Any = field(default=None, repr=False)

    @abstractmethod
    def learn(self, data: TrainingSet) -> Any:
        """Return the `model` that fits `data`."""

    @property
    def relative_cost(self) -> int:
        return Isotonic().relative_cost

    def fit(
        self,
        scores: ArrayLike | sparray,
        Y: ArrayLike | sparray,
        ontology: Ontology,
        terms: Sequence[str] | None = None,
        *,
        annotated: Mask | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        from scipy.sparse import csr_array

        plan = plan_for(ontology, terms)
        values: Any = scores.tocsr() if hasattr(scores, "tocsr") else np.asarray(scores)
        labels: Any = Y
        working_dtype(values.dtype)  # refuses what is not numbers
        if values.shape[1:] != (len(plan.columns),) or np.shape(labels) != values.shape:
            raise InputError(
                f"The scores have shape {values.shape} and the labels {np.shape(labels)}. Both "
                f"need a row for each protein and a column for each of {len(plan.columns):,} terms."
            )
        rows = tuple(f"in row {row}" for row in range(values.shape[0]))
        if not self.any_scale:
            Scores(values, rows, plan.columns).require_within(0, 1)
        shape = len(rows), len(ontology.aspect_codes[0])
        annotated = np.ones(shape, bool) if annotated is None else np.asarray(annotated, bool)
        if annotated.shape != shape:
            raise InputError(f"annotated has shape {annotated.shape}, and needs {shape}.")
        data = TrainingSet(values, csr_array(labels) > 0, annotated, ontology, plan, n_jobs)
        if not data.labels.nnz or not data.terms:
            raise InputError("No protein has any of the scored terms, so there is nothing to fit.")
        return self.fitted(data)

    def fitted(self, data: TrainingSet) -> Self:
        """Return a copy that has learned from `data`, and forgotten any earlier fit."""
        return replace(self, model=self.learn(data))

    @property
    def fitted_model(self) -> Any:
        """The `model`. It is an error to have none."""
        if self.model is None:
            raise InputError(
                f"The method {self.name!r} learns from held-out scores, and is not fitted. Use "
                f"the result of hierfast.fit_method({self.name!r}, scores, truth, ontology), "
                "or give --fit-on SCORES TRUTH on the command line."
            )
        return self.model


@dataclass(frozen=True, kw_only=True)
class TermwiseMethod(LearnedMethod):
    """A method that learns something about each of its model's ``terms``, and runs in a kernel."""

    @abstractmethod
    def _step(self, job: Job, slots: NDArray[np.int32], record: Record | None) -> Step:
        """Return the kernel that precedes the projection.

        `slots` has the slot of each of the model's terms, or -1 if the scores lack it.
        """

    def steps(self, job: Job) -> list[Step]:
        return self.recording_steps(job, None)

    def recording_steps(self, job: Job, record: Record | None) -> list[Step]:
        slots = job.plan.cached(self.fitted_model.terms, lambda: self._locate(job))
        return [self._step(job, slots, record), *job.steps_of(Isotonic())]

    def _locate(self, job: Job) -> NDArray[np.int32]:
        plan, terms = job.plan, self.model.terms
        slots = plan.term_slots[job.ontology.locate(terms)]
        if slots.max() < 0:
            raise InputError(
                f"The method {self.name!r} was fitted on other terms ({examples(terms)}) than "
                f"these ({examples(plan.columns)}). Fit it on scores for the same terms."
            )
        if len(others := np.setdiff1d(job.scored_slots(), slots)):
            logger.warning(
                "%s has learned nothing about %s: %s",
                self.name,
                counted(len(others), "term"),
                examples([plan.columns[column] for column in plan.slot_columns[others]]),
            )
        return slots


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The held-out scores and the labels that a method is fitted on.

    `scores` are dense or CSR, `labels` are CSR, and both have the columns of `plan`. A protein
    counts only in the aspects for which its row of `annotated` is true.
    """

    scores: Any
    labels: Any
    annotated: Mask
    ontology: Ontology
    plan: Plan
    n_jobs: int | None

    def __len__(self) -> int:
        return len(self.annotated)

    def take(self, rows: Positions) -> TrainingSet:
        """Select some of the proteins."""
        parts = {name: getattr(self, name)[rows] for name in ("scores", "labels", "annotated")}
        return replace(self, **parts)

    @cached_property
    def aspects(self) -> NDArray[np.int32]:
        """The aspect code of each slot of the plan."""
        return self.ontology.aspect_codes[1][self.plan.term_indices]

    @cached_property
    def slots(self) -> Positions:
        """The slots of the terms that can be learned, as some protein counts in their aspect."""
        return np.flatnonzero(self.annotated.sum(axis=0)[self.aspects])

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """The ids of `slots`."""
        indices = self.plan.term_indices[self.slots]
        return tuple(map(self.ontology.terms.__getitem__, indices.tolist()))

    def map_blocks(self, function: Callable[[Matrix, Mask, Mask], Result]) -> list[Result]:
        """Call ``function(scores, positives, negatives)`` on blocks of `terms`, on threads.

        Each argument has a row for a term and a column for a protein.
        """
        scores = self.scores.tocsc() if hasattr(self.scores, "tocsc") else self.scores
        labels = self.labels.tocsc()

        def work(start: int, stop: int) -> Result:
            slots = self.slots[start:stop]
            counts, truth = self.annotated.T[self.aspects[slots]], self.by_slot(labels, slots)
            return function(self.by_slot(scores, slots), counts & truth, counts & ~truth)

        step = max(1, BLOCK_SCORES // len(self))
        return spread(lambda: work, len(self.slots), step, count_threads(self.n_jobs))

    def by_slot(self, matrix: Any, slots: Positions) -> Matrix:
        """Return a row for each of the ascending `slots`, merging the columns of one term."""
        plan = self.plan
        merged = plan.merged[np.isin(plan.merged[:, 0], slots)]
        columns = plan.slot_columns[np.append(slots, merged[:, 1])]
        rows: Matrix = np.ascontiguousarray(as_dense(matrix[:, columns]).T)
        np.maximum.at(rows, slots.searchsorted(merged[:, 0]), rows[len(slots) :].copy())
        return rows[: len(slots)]
