"""The formulas of the CAFA metrics and of the hierarchical measures."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from hierfast._kernels.overlap import best_overlap, first_misses
from hierfast.core.containers import Doubles
from hierfast.core.propagation import most_specific
from hierfast.ontology import Ontology, Relation

COLUMNS = (
    "n", "tp", "fp", "fn", "pr", "rc", "cov", "mi", "ru", "f", "s",
    "pr_micro", "rc_micro", "f_micro",
)  # fmt: skip
"""The measures at each threshold, in the order of cafaeval's columns."""


class Sum(IntEnum):
    """The quantities that are summed over proteins. The kernel counts the first five."""

    COVERED = 0
    HIT = 1
    PREDICTED = 2
    PRECISION = 3
    RECALL = 4
    PROTEINS = 5
    TRUE = 6


def ratio(numerator: Any, denominator: Any) -> Doubles:
    """Divide, and give 0 where the denominator is 0."""
    quotient: Doubles = numerator / np.where(denominator > 0, denominator, np.inf)
    return quotient


def f_measure(precision: Any, recall: Any) -> Doubles:
    return ratio(2 * precision * recall, precision + recall)


class _Measures:
    """The formula of each of `COLUMNS`, for `sums` of shape (..., 2, len(Sum))."""

    def __init__(self, sums: Doubles, weighted: bool, norm: str) -> None:
        self._sums, self._norm = np.moveaxis(sums[..., int(weighted), :], -1, 0), norm
        self.n: Doubles = self._sums[Sum.COVERED]
        self._proteins = self._counted = self._sums[Sum.PROTEINS]
        if norm == "pred":  # without predictions, the distance would otherwise be a perfect 0
            self._counted = np.where(sums[..., 0, Sum.COVERED] > 0, self.n, self._proteins)

    @property
    def cov(self) -> Doubles:
        return np.minimum(ratio(self.n, self._proteins), 1)

    @property
    def pr(self) -> Doubles:
        return ratio(self._sums[Sum.PRECISION], self._proteins if self._norm == "gt" else self.n)

    @property
    def rc(self) -> Doubles:
        return ratio(self._sums[Sum.RECALL], self._counted)

    @property
    def f(self) -> Doubles:
        return f_measure(self.pr, self.rc)

    @property
    def tp(self) -> Doubles:
        return ratio(self._sums[Sum.HIT], self._counted)

    @property
    def mi(self) -> Doubles:
        """Misinformation."""
        return ratio(np.maximum(self._sums[Sum.PREDICTED] - self._sums[Sum.HIT], 0), self._counted)

    @property
    def ru(self) -> Doubles:
        """Remaining uncertainty."""
        return ratio(np.maximum(self._sums[Sum.TRUE] - self._sums[Sum.HIT], 0), self._counted)

    fp, fn = mi, ru

    @property
    def s(self) -> Doubles:
        return np.hypot(self.mi, self.ru)

    @property
    def pr_micro(self) -> Doubles:
        return ratio(self._sums[Sum.HIT], self._sums[Sum.PREDICTED])

    @property
    def rc_micro(self) -> Doubles:
        return ratio(self._sums[Sum.HIT], self._sums[Sum.TRUE])

    @property
    def f_micro(self) -> Doubles:
        return f_measure(self.pr_micro, self.rc_micro)


def measures(sums: Doubles, weighted: bool, norm: str) -> dict[str, Doubles]:
    """All the measures, in the order of cafaeval's columns."""
    found = _Measures(sums, weighted, norm)
    return {name: getattr(found, name) for name in COLUMNS}


def measure(sums: Doubles, metric: str, norm: str) -> Doubles:
    """Compute one of `COLUMNS` from `sums`. It is weighted if ``_w`` follows its name."""
    values: Doubles = getattr(
        _Measures(sums, metric.endswith("_w"), norm), metric.removesuffix("_w")
    )
    return values


def merit(sums: Doubles, metric: str, norm: str) -> Doubles:
    """Compute `measure` with the sign that makes higher better, so that it can be maximised.

    A threshold at which nothing is predicted gets minus infinity, unless it is the lowest.
    """
    predicts = sums[..., int(norm == "pred" and metric.endswith("_w")), Sum.COVERED] > 0
    predicts[..., 0] = True
    return np.where(predicts, sign_of(metric) * measure(sums, metric, norm), -np.inf)


def sign_of(metric: str) -> int:
    """-1 for a distance or a loss, which is minimised, and 1 for any other metric."""
    return -1 if metric.startswith(("s", "h_loss")) else 1


def bootstrap_totals(sums: Doubles, n_resamples: int, seed: int | None) -> Iterator[Doubles]:
    """Resample the groups along the first axis of `sums`, and yield the totals in batches."""
    random, n_groups = np.random.default_rng(seed), len(sums)
    step = max(1, (1 << 21) // max(sums[0].size, n_groups))
    for start in range(0, n_resamples, step):
        times = random.multinomial(
            n_groups, [1 / n_groups] * n_groups, min(step, n_resamples - start)
        )
        yield np.tensordot(times.astype(float), sums, 1)


def hierarchical_measures(
    predicted: Any, true: Any, ontology: Ontology, ancestors: Relation
) -> dict[str, float]:
    """Average the measures of appendix B of Valentini (2014) over the proteins.

    `predicted` and `true` are propagated CSR labels. A protein without predictions has a
    precision of 0.
    """
    leaves = most_specific(predicted, ontology), most_specific(true, ontology)
    shared = _sizes(predicted.multiply(true))
    found: dict[str, Any] = {}
    for suffix, amounts, sets in [
        ("leaf", [best_overlap(a, b, ancestors) for a, b in (leaves, leaves[::-1])], leaves),  # B.3
        ("set", [shared, shared], (predicted, true)),  # B.5
    ]:
        precision, recall = (
            ratio(amount, _sizes(s)).mean() for amount, s in zip(amounts, sets, strict=True)
        )
        found |= {
            f"hp_{suffix}": precision,
            f"hr_{suffix}": recall,
            f"hf_{suffix}": f_measure(precision, recall),
        }
    for name, costs in [
        ("h_loss", np.ones(len(ontology))),
        ("h_loss_normalised", _normalised_costs(ontology)),
    ]:
        found[name] = sum(
            first_misses(wanted, given, ontology.parent_csr, costs).mean()
            for wanted, given in [(true, predicted), (predicted, true)]
        )
    return {name: float(value) for name, value in found.items()}


def _sizes(sets: Any) -> Any:
    return np.diff(sets.indptr)


def _normalised_costs(ontology: Ontology) -> Doubles:
    """Divide a cost of 1 among each aspect's roots, and each term's cost among its children."""
    codes, is_root = ontology.aspect_codes[1], ontology.depths == 0
    costs = ratio(is_root, np.bincount(codes, is_root)[codes])
    children = ontology.child_csr
    for term in np.flatnonzero(children.counts).tolist():
        costs[children[term]] += costs[term] / len(children[term])
    return costs
