"""Methods that pass the scores once up the hierarchy, once down it, or both.

These are the minima, maxima and products along the edges, HBAYES, and the true path rules.
Equation numbers are those of Valentini, "Hierarchical Ensemble Methods for Protein Function
Prediction" (2014).
"""

# ruff: noqa: RUF009 (`parameter` returns a dataclass field)
from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from hierfast.core.checks import require_fraction
from hierfast.core.sweep import Job, PerTerm
from hierfast.errors import InputError
from hierfast.methods.method import Method, get_method, parameter

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step

_W_HELP = "The weight of a term against what lies below it, from 0 to 1."
_W_GRID = (0.5, 0.1, 0.3, 0.7, 0.9)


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

    Parameters
    ----------
    w : float
        The weight of `Max`, from 0 to 1.
    """

    name = "blend"
    any_range = True

    w: float = parameter(0.5, _W_HELP, grid=_W_GRID, check=require_fraction)

    def steps(self, job: Job) -> list[Step]:
        return [job.kernels.Blend(self.w)]


def _require_bool(name: str, value: object) -> None:
    if value not in (True, False):
        raise InputError(f"{name} is {value!r}. Give True or False.")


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
        `HTD` runs first, and each score is then divided by its lowest parent's.
    costs : {"normalised", "uniform"}
        With "uniform", ``m`` sums the children's losses, each divided among its parents.
    """

    name = "hbayes"

    alpha: PerTerm = parameter(
        1.0,
        "The cost of a false negative over a false positive's: a number or a file.",
        grid=(1, 2, 4, 8, 16),
    )
    conditional: bool = parameter(
        False, "The scores are probabilities given the parents.", check=_require_bool
    )
    costs: Literal["normalised", "normalized", "uniform"] = parameter(
        "normalised",
        "The H-loss costs: normalised or uniform.",
        choices=("normalised", "normalized", "uniform"),
    )

    def steps(self, job: Job) -> list[Step]:
        cost = 2 / (1 + job.per_term("alpha", self.alpha, 0, 1e30))
        parent_weight = child_weight = np.ones_like(cost)
        if self.costs == "uniform":
            child_weight = 1 / np.maximum(job.plan.parents.counts, 1)
        else:
            parent_weight = 1 / np.maximum(job.plan.children.counts, 1)
        costs = np.column_stack([cost, parent_weight, child_weight]).astype(job.dtype)
        return [job.kernels.HBayes(costs, self.conditional)]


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
    """The probability that the term or a descendant holds: ``1 - product(1 - p)``.

    Valentini (2014), equation 21.
    """

    name = "or"

    def steps(self, job: Job) -> list[Step]:
        return [job.kernels.Or()]


@dataclass(frozen=True, kw_only=True)
class _TruePathRule(Method):
    """A bottom-up step, followed by the method that `top_down` names."""

    top_down: Literal["htd", "gpav", "isotonic"] = parameter(
        "htd", "The second step: htd, gpav or isotonic.", choices=("htd", "gpav", "isotonic")
    )

    @property
    def relative_cost(self) -> int:
        return get_method(self.top_down).relative_cost

    def _then_top_down(self, bottom_up: Step, job: Job) -> list[Step]:
        return [bottom_up, *job.steps_of(get_method(self.top_down))]


@dataclass(frozen=True, kw_only=True)
class TPR(_TruePathRule):
    """True path rule: each term is averaged with its positive children.

    Bottom-up ``b[i] = (p[i] + sum(b[phi])) / (1 + len(phi))``, then top-down.
    Valentini (2014), equation 29.

    Parameters
    ----------
    top_down : {"htd", "gpav", "isotonic"}
        The second step; "isotonic" gives ISO-TPR.
    threshold : float, per-term values or None
        ``phi`` holds the children with ``b[j] > threshold``; with None, those with
        ``b[j] > p[i]``.
    accuracy : per-term values, optional
        Weights for the mean over ``phi`` (equations 31 and 32).
    positive : {"children", "descendants"}
        Where ``phi`` is taken from; "descendants" gives DESCENS.
    """

    name = "tpr"

    threshold: PerTerm | None = parameter(
        0.5,
        "A child is positive above this: a number, a file of 'term value' rows, "
        "or 'none' to compare it with its parent.",
        grid=(0.5, 0.25, 0.1, None),
    )
    accuracy: PerTerm | None = parameter(
        None, "A file of 'term value' rows that weight the positive children."
    )
    positive: Literal["children", "descendants"] = parameter(
        "children",
        "Where positive terms are taken from: children or descendants.",
        choices=("children", "descendants"),
    )

    def steps(self, job: Job) -> list[Step]:
        return self._steps(job, w=None)

    def _steps(self, job: Job, w: float | None) -> list[Step]:
        threshold = accuracy = None
        if self.threshold is not None:
            threshold = job.per_term("threshold", self.threshold, 0, 1).astype(job.dtype)
            if threshold.min() == threshold.max():
                threshold = threshold[:1]
        if self.accuracy is not None:
            given = job.per_term("accuracy", self.accuracy, 0, 1e300)
            if given.min() < given.max():
                accuracy = (given / given.max()).astype(job.dtype)
        bottom_up = job.kernels.TruePath(w, threshold, accuracy, self.positive == "descendants")
        return self._then_top_down(bottom_up, job)


@dataclass(frozen=True, kw_only=True)
class TPRW(TPR):
    """Weighted true path rule: a term has the weight `w` against its positive children.

    Bottom-up ``b[i] = w * p[i] + (1 - w) * mean(b[phi])``, or ``p[i]`` where ``phi``
    is empty; then top-down. Valentini (2014), equation 30.

    Parameters
    ----------
    top_down, threshold, accuracy, positive : optional
        As in `TPR`.
    w : float
        The weight of the term's own score, from 0 to 1.
    """

    name = "tpr-w"

    w: float = parameter(0.5, _W_HELP, grid=_W_GRID, check=require_fraction)

    def steps(self, job: Job) -> list[Step]:
        return self._steps(job, self.w)


@dataclass(frozen=True, kw_only=True)
class TPRTau(_TruePathRule):
    """True path rule that weighs the children by `tau` against the deeper descendants.

    ``tau * tpr(children) + (1 - tau) * tpr(other descendants)`` at each term, both
    threshold-free; then top-down.

    Parameters
    ----------
    top_down : {"htd", "gpav", "isotonic"}
        The second step.
    tau : float
        The weight of the children, from 0 to 1.
    """

    name = "tpr-tau"

    tau: float = parameter(
        0.5,
        "The weight of the children against deeper descendants, from 0 to 1.",
        grid=(0.5, 0.2, 0.8),
        check=require_fraction,
    )

    def steps(self, job: Job) -> list[Step]:
        return self._then_top_down(job.kernels.TruePathTau(self.tau), job)
