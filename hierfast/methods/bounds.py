"""Methods that take minima, maxima or products along the edges."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hierfast.core.checks import require_fraction
from hierfast.core.sweep import Job
from hierfast.methods.method import Method

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


@dataclass(frozen=True)
class HTD(Method):
    """Hierarchical top-down: no term scores above its parents.

    ``q[i] = min(p[i], q[parents])``. Valentini (2014), equations 4 and 5.
    """

    name = "htd"
    any_range = True

    def steps(self, job: Job) -> list[Step]:
        return [job.kernels.TopDown()]


@dataclass(frozen=True)
class Max(Method):
    """The maximum over the term and its descendants.

    ``q[i] = max(p[i], q[children])``. Valentini (2014), equation 19.
    """

    name = "max"
    any_range = True

    def steps(self, job: Job) -> list[Step]:
        return [job.kernels.BottomUp()]


@dataclass(frozen=True, kw_only=True)
class Blend(Method):
    """A mix of `Max` and `HTD`: ``w * max + (1 - w) * htd``.

    The consistent form of what leading CAFA entries use.
    """

    name = "blend"
    any_range = True

    w: float = 0.5

    def __post_init__(self) -> None:
        require_fraction("w", self.w)

    def steps(self, job: Job) -> list[Step]:
        return [job.kernels.Blend(self.w)]


@dataclass(frozen=True)
class And(Method):
    """The product over the term and its ancestors.

    It also turns probabilities given the parents into marginal ones. Valentini (2014),
    equations 6, 20 and 22.
    """

    name = "and"

    def steps(self, job: Job) -> list[Step]:
        return [job.kernels.And()]


@dataclass(frozen=True)
class Or(Method):
    """The chance that the term or a descendant holds: ``1 - product(1 - p)``.

    Valentini (2014), equation 21.
    """

    name = "or"

    def steps(self, job: Job) -> list[Step]:
        return [job.kernels.Or()]
