"""Counts violations in the same pass that removes them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hierfast.api.reconcile import reconcile
from hierfast.labelled import Scores
from hierfast.methods import Method
from hierfast.methods.method import Job
from hierfast.ontology import Ontology

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


@dataclass
class Tally:
    """What reconciling one batch after another has done so far."""

    n_proteins: int = 0
    violations_before: int = 0
    violations_after: int = 0
    columns: set[int] = field(default_factory=set)

    @property
    def n_terms(self) -> int:
        return len(self.columns)

    def reconcile(
        self, batch: Scores, ontology: Ontology, method: Method, **options: Any
    ) -> Scores:
        counts = np.zeros((2, len(batch.proteins)), np.int64)
        result: Scores = reconcile(batch, ontology, _Counted(method, counts), **options)
        self.n_proteins += len(batch.proteins)
        used = np.ones(len(result.terms), bool)
        if result.is_sparse:
            used[:] = False
            used[result.values.indices] = True
        self.columns.update(np.flatnonzero(used).tolist())
        self.violations_before += int(counts[0].sum())
        self.violations_after += int(counts[1].sum())
        return result


@dataclass(frozen=True)
class _Counted(Method):
    method: Method
    counts: NDArray[np.int64]

    @property
    def any_range(self) -> bool:  # type: ignore[override]
        return self.method.any_range

    @property
    def cost(self) -> int:
        return self.method.cost

    def steps(self, job: Job) -> list[Step]:
        before, after = map(job.kernels.CountViolations, self.counts)
        return [before, *job.steps_of(self.method), after]
