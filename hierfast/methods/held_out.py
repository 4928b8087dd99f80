"""The scores and labels that a reconciler learns from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast._kernels.threads import Result, count_threads, spread
from hierfast.errors import InputError
from hierfast.labelled import Places, Scores, as_dense
from hierfast.methods.dense import Matrix, working_dtype
from hierfast.ontology import Ontology
from hierfast.ontology.plan import Plan, plan_for

Flags = NDArray[np.bool_]

BLOCK_SCORES = 1 << 17  # several arrays of this size fit in the caches


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Dense or CSR `scores` and CSR `labels`, both over the columns of `plan`.

    A protein counts only in the aspects for which its row of `annotated` is true.
    """

    scores: Any
    labels: Any
    annotated: Flags
    ontology: Ontology
    plan: Plan
    n_jobs: int | None

    @classmethod
    def checked(
        cls,
        scores: Any,
        Y: Any,
        ontology: Ontology,
        terms: Sequence[str] | None,
        annotated: Flags | None,
        n_jobs: int | None,
    ) -> HeldOut:
        """From the arguments of `Method.fit`."""
        plan = plan_for(ontology, terms)
        scores = scores.tocsr() if hasattr(scores, "tocsr") else np.asarray(scores)
        working_dtype(scores.dtype)  # refuses what is not numbers
        if scores.shape[1:] != (len(plan.columns),) or np.shape(Y) != scores.shape:
            raise InputError(
                f"The scores have shape {scores.shape} and the labels {np.shape(Y)}. Both need "
                f"a row for each protein and a column for each of {len(plan.columns):,} terms."
            )
        rows = tuple(f"in row {row}" for row in range(scores.shape[0]))
        Scores(scores, rows, plan.columns).require_within(0, 1)
        shape = len(rows), len(ontology.aspect_codes[0])
        annotated = np.ones(shape, bool) if annotated is None else np.asarray(annotated, bool)
        if annotated.shape != shape:
            raise InputError(f"annotated has shape {annotated.shape}, and needs {shape}.")
        held = cls(scores, csr_array(Y) > 0, annotated, ontology, plan, n_jobs)
        if not held.labels.nnz or not held.terms:
            raise InputError("No protein has any of the scored terms, so there is nothing to fit.")
        return held

    def __len__(self) -> int:
        return len(self.annotated)

    def take(self, rows: Places) -> HeldOut:
        """Some of the proteins."""
        parts = {name: getattr(self, name)[rows] for name in ("scores", "labels", "annotated")}
        return replace(self, **parts)

    @cached_property
    def aspects(self) -> NDArray[np.int32]:
        """The aspect code of each slot of the plan."""
        return self.ontology.aspect_codes[1][self.plan.term_indices]

    @cached_property
    def slots(self) -> Places:
        """Those of the terms that can be learned: some protein counts in their aspect."""
        return np.flatnonzero(self.annotated.sum(axis=0)[self.aspects])

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """The ids of `slots`."""
        places = self.plan.term_indices[self.slots]
        return tuple(map(self.ontology.terms.__getitem__, places.tolist()))

    def dense_scores(self) -> Matrix:
        return np.asarray(as_dense(self.scores), working_dtype(self.scores.dtype))

    def map_blocks(self, function: Callable[[Matrix, Flags, Flags], Result]) -> list[Result]:
        """``function(scores, positives, negatives)`` for a few of `terms` at a time, on threads.

        Each argument has a row for a term and a column for a protein.
        """
        scores, labels = map(_by_column, (self.scores, self.labels))

        def work(start: int, stop: int) -> Result:
            slots = self.slots[start:stop]
            counted, held = self.annotated.T[self.aspects[slots]], self.by_slot(labels, slots)
            return function(self.by_slot(scores, slots), counted & held, counted & ~held)

        step = max(1, BLOCK_SCORES // len(self))
        return spread(lambda: work, len(self.slots), step, count_threads(self.n_jobs))

    def by_slot(self, matrix: Any, slots: Places) -> Matrix:
        """A row for each of the ascending `slots`; columns that name one term act as one."""
        plan = self.plan
        merged = plan.merged[np.isin(plan.merged[:, 0], slots)]
        rows: Matrix = as_dense(
            matrix[:, plan.slot_columns[np.append(slots, merged[:, 1])]]
        ).T.copy()
        np.maximum.at(rows, slots.searchsorted(merged[:, 0]), rows[len(slots) :].copy())
        return rows[: len(slots)]


def _by_column(matrix: Any) -> Any:
    return matrix.tocsc() if hasattr(matrix, "tocsc") else matrix
