"""Methods that move the scores as little as consistency allows."""

# ruff: noqa: RUF009 (`parameter` returns a dataclass field)
from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from hierfast.core.sweep import Job, PerTerm
from hierfast.methods.method import Method, parameter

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
    relative_cost = 32
    _exact: ClassVar[bool] = True
    _logits: ClassVar[bool] = False
    _labels: ClassVar[bool] = False

    weights: PerTerm | None = parameter(
        None, "A file of 'term value' rows; heavier terms move less."
    )

    def steps(self, job: Job) -> list[Step]:
        weights = job.per_term("weights", 1 if self.weights is None else self.weights, 1e-30, 1e30)
        relative = weights / weights.max()
        return [job.kernels.Project(relative, self._exact, self._logits, self._labels)]


@dataclass(frozen=True, kw_only=True)
class GPAV(Isotonic):
    """Generalised pool-adjacent-violators: near `Isotonic`, and exact on trees.

    From the leaves up, a term's block absorbs its highest child block while that is
    higher. Edges that the exact projection cannot use are left out, and results stay
    between `HTD`'s and `Max`'s. Burdakov et al. (2006).

    Parameters
    ----------
    weights : per-term values, optional
        As in `Isotonic`.
    """

    name = "gpav"
    _exact = False


@dataclass(frozen=True, kw_only=True)
class KL(Isotonic):
    """The consistent scores with the least Bernoulli divergence ``KL(q, p)``.

    ``sigmoid(isotonic(logit(p)))``, where terms that are not pooled stay as they came.
    Valentini (2014), equation 25, completed with its ``1 - p`` part.

    Parameters
    ----------
    weights : per-term values, optional
        As in `Isotonic`.
    """

    name = "kl"
    any_range = False
    _logits = True


@dataclass(frozen=True, kw_only=True)
class MAP(KL):
    """The most probable consistent 0/1 labelling, if terms are independent.

    ``isotonic(logit(p)) > 0``, which is exact where FALCON searches.

    Parameters
    ----------
    weights : per-term values, optional
        As in `Isotonic`.
    """

    name = "map"
    _labels = True
