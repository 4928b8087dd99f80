"""The Bayes-optimal labelling for the H-loss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from hierfast.core.checks import require_choice
from hierfast.core.sweep import Job, PerTerm
from hierfast.errors import InputError
from hierfast.methods.method import Method

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


@dataclass(frozen=True, kw_only=True)
class HBayes(Method):
    """The 0/1 labelling with the least expected H-loss (HBAYES and HBAYES-CS).

    With ``c = 2 / (1 + alpha)`` and ``m`` the children's mean loss, a term's loss is
    the lesser of ``yes = c * (1 - p) + p * m`` and ``no = (2 - c) * p``. It is 1 if
    ``yes <= no`` and its parents are 1. Valentini (2014), equations 12 to 17. The
    result is optimal on trees; on DAGs it is an extension without such a proof.

    Parameters
    ----------
    alpha : float or per-term values
        The cost of a false negative over that of a false positive.
    conditional : bool
        Whether scores are probabilities given the parents. If not, they are made so:
        `HTD`, then each score over its lowest parent's.
    costs : {"normalised", "uniform"}
        With "uniform", ``m`` sums the children's losses, each shared among its parents.
    """

    name = "hbayes"

    alpha: PerTerm = 1.0
    conditional: bool = False
    costs: Literal["normalised", "normalized", "uniform"] = "normalised"

    def __post_init__(self) -> None:
        require_choice("costs", self.costs, "normalised", "normalized", "uniform")
        if self.conditional not in (True, False):
            raise InputError(f"conditional is {self.conditional!r}. Give True or False.")

    def steps(self, job: Job) -> list[Step]:
        cost = 2 / (1 + job.per_term("alpha", self.alpha, 0, 1e30))
        share = child_share = np.ones_like(cost)
        if self.costs == "uniform":
            child_share = 1 / np.maximum(job.plan.parents.counts, 1)
        else:
            share = 1 / np.maximum(job.plan.children.counts, 1)
        costs = np.column_stack([cost, share, child_share]).astype(job.dtype)
        return [job.kernels.HBayes(costs, self.conditional)]
