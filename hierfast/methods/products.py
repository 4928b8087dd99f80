"""Methods that treat the terms as independent events."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hierfast.methods.method import Job, Method

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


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
