"""Methods that move the scores as little as consistency allows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hierfast.methods.method import Job, Method, PerTerm

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


@dataclass(frozen=True, kw_only=True)
class Isotonic(Method):
    """The exact least-squares projection onto consistent scores.

    Minimises ``sum(weights * (q - p) ** 2)`` subject to ``q[parent] >= q[child]``.
    Valentini (2014), equation 23.

    Parameters
    ----------
    weights : per-term values, optional
        Positive; a term with a larger weight moves less.
    """

    name = "isotonic"
    any_range = True

    weights: PerTerm | None = None

    @property
    def cost(self) -> int:
        return 32

    def steps(self, job: Job) -> list[Step]:
        weights = job.per_term("weights", 1 if self.weights is None else self.weights, 1e-30, 1e30)
        return [job.kernels.Project(weights / weights.max())]
