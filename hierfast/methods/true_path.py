"""The true path rule ensembles: positive terms lift those above them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from hierfast.core.checks import require_choice, require_fraction
from hierfast.core.sweep import Job, PerTerm
from hierfast.methods.method import Method, get_method

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


@dataclass(frozen=True, kw_only=True)
class _TwoPass(Method):
    """A bottom-up step, then the method that `top_down` names."""

    top_down: Literal["htd", "gpav", "isotonic"] = "htd"

    def __post_init__(self) -> None:
        require_choice("top_down", self.top_down, "htd", "gpav", "isotonic")

    @property
    def relative_cost(self) -> int:
        return get_method(self.top_down).relative_cost

    def _then_top_down(self, bottom_up: Step, job: Job) -> list[Step]:
        return [bottom_up, *job.steps_of(get_method(self.top_down))]


@dataclass(frozen=True, kw_only=True)
class TPR(_TwoPass):
    """True path rule: each term is averaged with its positive children.

    Bottom-up ``b[i] = (p[i] + sum(b[phi])) / (1 + len(phi))``, then top-down.
    Valentini (2014), equation 29.

    Parameters
    ----------
    threshold : float, per-term values or None
        ``phi`` holds the children with ``b[j] > threshold``; with None, those with
        ``b[j] > p[i]``.
    accuracy : per-term values, optional
        Weights for the mean over ``phi`` (equations 31 and 32).
    positive : {"children", "descendants"}
        Where ``phi`` is taken from; "descendants" gives DESCENS.
    top_down : {"htd", "gpav", "isotonic"}
        The second step; "isotonic" gives ISO-TPR.
    """

    name = "tpr"

    threshold: PerTerm | None = 0.5
    accuracy: PerTerm | None = None
    positive: Literal["children", "descendants"] = "children"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("positive", self.positive, "children", "descendants")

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
    """Weighted true path rule: a term weighs `w` against its positive children.

    Bottom-up ``b[i] = w * p[i] + (1 - w) * mean(b[phi])``, or ``p[i]`` where ``phi``
    is empty; then top-down. Valentini (2014), equation 30. The other parameters are
    those of `TPR`.
    """

    name = "tpr-w"

    w: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_fraction("w", self.w)

    def steps(self, job: Job) -> list[Step]:
        return self._steps(job, self.w)


@dataclass(frozen=True, kw_only=True)
class TPRTau(_TwoPass):
    """True path rule that weighs the children by `tau` against the deeper descendants.

    ``tau * tpr(children) + (1 - tau) * tpr(other descendants)`` at each term, both
    threshold-free; then top-down, as in `TPR`.
    """

    name = "tpr-tau"

    tau: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_fraction("tau", self.tau)

    def steps(self, job: Job) -> list[Step]:
        return self._then_top_down(job.kernels.TruePathTau(self.tau), job)
