"""Looks at each protein in the same pass that reconciles it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hierfast.methods import Method
from hierfast.methods.method import Job, Record

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


@dataclass(frozen=True)
class Watched(Method):
    """`method`, noting each protein's violations before and after it, and its convergence."""

    method: Method
    violations: NDArray[np.int64]
    record: Record

    @classmethod
    def on(cls, n_proteins: int, method: Method) -> Watched:
        return cls(method, np.zeros((2, n_proteins), np.int64), np.zeros((n_proteins, 2)))

    @property
    def any_range(self) -> bool:  # type: ignore[override]
        return self.method.any_range

    @property
    def cost(self) -> int:
        return self.method.cost

    @property
    def overhead(self) -> int:
        return self.method.overhead

    def steps(self, job: Job) -> list[Step]:
        before, after = map(job.kernels.CountViolations, self.violations)
        return [before, *self.method.recording_steps(job, self.record), after]
