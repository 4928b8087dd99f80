"""The CAFA metrics, from sums over proteins."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_NAMES = (
    "n", "tp", "fp", "fn", "pr", "rc", "cov", "mi", "ru", "f", "s",
    "pr_micro", "rc_micro", "f_micro",
)  # fmt: skip


class Sum(IntEnum):
    """What is added up over proteins. The kernel counts the first five."""

    COVERED = 0
    HIT = 1
    PREDICTED = 2
    PRECISION = 3
    RECALL = 4
    PROTEINS = 5
    TRUE = 6


def ratio(above: Any, below: Any) -> Floats:
    """The quotient, where 0 / 0 is 0."""
    quotient: Floats = above / np.where(below > 0, below, np.inf)
    return quotient


def f_measure(precision: Any, recall: Any) -> Floats:
    return ratio(2 * precision * recall, precision + recall)


class _Measures:
    """Each measure, under cafaeval's name, of `sums` that end in (plain, weighted) x `Sum`."""

    def __init__(self, sums: Floats, weighted: bool, norm: str) -> None:
        self._sums, self._norm = np.moveaxis(sums[..., int(weighted), :], -1, 0), norm
        self.n: Floats = self._sums[Sum.COVERED]
        self._proteins = self._counted = self._sums[Sum.PROTEINS]
        if norm == "pred":  # predicting nothing must not pass for a distance of 0
            self._counted = np.where(sums[..., 0, Sum.COVERED] > 0, self.n, self._proteins)

    @property
    def cov(self) -> Floats:
        return np.minimum(ratio(self.n, self._proteins), 1)

    @property
    def pr(self) -> Floats:
        return ratio(self._sums[Sum.PRECISION], self._proteins if self._norm == "gt" else self.n)

    @property
    def rc(self) -> Floats:
        return ratio(self._sums[Sum.RECALL], self._counted)

    @property
    def f(self) -> Floats:
        return f_measure(self.pr, self.rc)

    @property
    def tp(self) -> Floats:
        return ratio(self._sums[Sum.HIT], self._counted)

    @property
    def mi(self) -> Floats:
        """Misinformation."""
        return ratio(np.maximum(self._sums[Sum.PREDICTED] - self._sums[Sum.HIT], 0), self._counted)

    @property
    def ru(self) -> Floats:
        """Remaining uncertainty."""
        return ratio(np.maximum(self._sums[Sum.TRUE] - self._sums[Sum.HIT], 0), self._counted)

    fp, fn = mi, ru

    @property
    def s(self) -> Floats:
        return np.hypot(self.mi, self.ru)

    @property
    def pr_micro(self) -> Floats:
        return ratio(self._sums[Sum.HIT], self._sums[Sum.PREDICTED])

    @property
    def rc_micro(self) -> Floats:
        return ratio(self._sums[Sum.HIT], self._sums[Sum.TRUE])

    @property
    def f_micro(self) -> Floats:
        return f_measure(self.pr_micro, self.rc_micro)


def measures(sums: Floats, weighted: bool, norm: str) -> dict[str, Floats]:
    """All the measures, in the order of cafaeval's columns."""
    found = _Measures(sums, weighted, norm)
    return {name: getattr(found, name) for name in _NAMES}


def measure(sums: Floats, metric: str, norm: str) -> Floats:
    """One of them, which is weighted if its name ends in ``_w``."""
    values: Floats = getattr(
        _Measures(sums, metric.endswith("_w"), norm), metric.removesuffix("_w")
    )
    return values


def merit(sums: Floats, metric: str, norm: str) -> Floats:
    """Like `measure` along thresholds, but higher is better and predicting nothing is worst."""
    predicts = sums[..., int(norm == "pred" and metric.endswith("_w")), Sum.COVERED] > 0
    predicts[..., 0] = True
    return np.where(predicts, sign_of(metric) * measure(sums, metric, norm), -np.inf)


def sign_of(metric: str) -> int:
    return -1 if metric.startswith("s") else 1


def resampled(sums: Floats, n_resamples: int, seed: int | None) -> Iterable[Floats]:
    """Totals of `sums` over groups drawn with replacement, some resamples at a time."""
    random, n_groups = np.random.default_rng(seed), len(sums)
    step = max(1, (1 << 21) // max(sums[0].size, n_groups))
    for start in range(0, n_resamples, step):
        times = random.multinomial(
            n_groups, [1 / n_groups] * n_groups, min(step, n_resamples - start)
        )
        yield np.tensordot(times.astype(float), sums, 1)
