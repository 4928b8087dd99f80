"""The formulas of the CAFA metrics and of the hierarchical measures."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any

import numpy as np

from hierfast._kernels.overlap import best_overlap, first_misses
from hierfast.core.containers import Doubles
from hierfast.core.propagation import most_specific
from hierfast.errors import InputError, choices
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


def measure(sums: Doubles, metric: str, norm: str) -> Doubles:
    """Compute one of `COLUMNS`, weighted if ``_w`` follows its name.

    The last two axes of `sums` are (plain, weighted) and `Sum`. `norm` is that of `evaluate`.
    """
    is_weighted = metric.endswith("_w")
    selected = sums[..., int(is_weighted), :]
    covered, hit, predicted, precision, recall, proteins, true = np.moveaxis(selected, -1, 0)
    counted = proteins
    if norm == "pred":  # without predictions, the distance would otherwise be a perfect 0
        counted = np.where(sums[..., 0, Sum.COVERED] > 0, covered, proteins)

    def of(name: str) -> Doubles:
        return measure(sums, name + "_w" * is_weighted, norm)

    match metric.removesuffix("_w"):
        case "n":
            return np.asarray(covered)
        case "cov":
            return np.minimum(ratio(covered, proteins), 1)
        case "pr":
            return ratio(precision, proteins if norm == "gt" else covered)
        case "rc":
            return ratio(recall, counted)
        case "f":
            return f_measure(of("pr"), of("rc"))
        case "tp":
            return ratio(hit, counted)
        case "fp" | "mi":  # misinformation
            return ratio(np.maximum(predicted - hit, 0), counted)
        case "fn" | "ru":  # remaining uncertainty
            return ratio(np.maximum(true - hit, 0), counted)
        case "s":
            return np.hypot(of("mi"), of("ru"))
        case "pr_micro":
            return ratio(hit, predicted)
        case "rc_micro":
            return ratio(hit, true)
        case "f_micro":
            return f_measure(of("pr_micro"), of("rc_micro"))
    raise InputError(f"There is no measure {metric!r}. {choices(metric, COLUMNS)}")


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
