"""The formulas: the CAFA metrics, the hierarchical measures, and each term's ranking."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csc_array, sparray, spmatrix

from hierfast._kernels.overlap import best_overlap, first_misses
from hierfast.core.checks import require_choice, require_fraction
from hierfast.core.containers import Doubles, check_sparse_indices
from hierfast.core.propagation import most_specific
from hierfast.errors import InputError, choices
from hierfast.ontology import Ontology, Relation

COLUMNS = (
    "n", "tp", "fp", "fn", "pr", "rc", "cov", "mi", "ru", "f", "s",
    "pr_micro", "rc_micro", "f_micro",
)  # fmt: skip
"""The measures at each threshold, in the order of cafaeval's columns."""

_BLOCK_COLUMNS = 64
_BLOCK_SCORES = 1 << 23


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
        size = min(step, n_resamples - start)
        times = random.multinomial(n_groups, [1 / n_groups] * n_groups, size)
        yield np.tensordot(times.astype(float), sums, 1)


def hierarchical_measures(
    predicted: Any, true: Any, ontology: Ontology, ancestors: Relation
) -> dict[str, float]:
    """Average the measures of appendix B of Valentini (2014) over the proteins.

    `predicted` and `true` are propagated CSR labels. A protein without predictions has a
    precision of 0.
    """
    leaves = most_specific(predicted, ontology), most_specific(true, ontology)
    overlaps = [best_overlap(a, b, ancestors) for a, b in (leaves, leaves[::-1])]
    shared = np.diff(predicted.multiply(true).indptr)
    found: dict[str, Any] = {}
    for suffix, amounts, sets in [
        ("leaf", overlaps, leaves),  # B.3
        ("set", [shared, shared], (predicted, true)),  # B.5
    ]:
        hp, hr = (ratio(n, np.diff(it.indptr)).mean() for n, it in zip(amounts, sets, strict=True))
        found |= {f"hp_{suffix}": hp, f"hr_{suffix}": hr, f"hf_{suffix}": f_measure(hp, hr)}
    for name, costs in [
        ("h_loss", np.ones(len(ontology))),
        ("h_loss_normalised", _normalised_costs(ontology)),
    ]:
        found[name] = sum(
            first_misses(wanted, given, ontology.parent_csr, costs).mean()
            for wanted, given in [(true, predicted), (predicted, true)]
        )
    return {name: float(value) for name, value in found.items()}


def _normalised_costs(ontology: Ontology) -> Doubles:
    """Divide a cost of 1 among each aspect's roots, and each term's cost among its children."""
    codes, is_root = ontology.aspect_codes[1], ontology.depths == 0
    costs = ratio(is_root, np.bincount(codes, is_root)[codes])
    children = ontology.child_csr
    for term in np.flatnonzero(children.counts).tolist():
        costs[children[term]] += costs[term] / len(children[term])
    return costs


class Ranking(NamedTuple):
    """Three measures of a ranking. All are NaN without positives, and AUROC without negatives."""

    auroc: Any
    average_precision: Any
    precision_at_recall: Any


def rank_one(
    positives: NDArray[Any], stored: Iterable[NDArray[Any]], n_cases: int, recall: float
) -> Ranking:
    """Measure one ranking of `n_cases`, given the scores of its `positives`.

    `stored` holds the scores of positives and negatives alike, in sorted parts. The cases
    that it leaves out have the score 0.
    """
    if not len(positives):
        return Ranking(np.nan, np.nan, np.nan)
    levels, gained = np.unique(positives, return_counts=True)
    n_zeros, n_negatives = n_cases, n_cases - len(positives)
    below = not_above = np.zeros(len(levels), np.intp)
    for part in stored:
        n_zeros -= len(part)
        below = below + part.searchsorted(levels, "left")
        not_above = not_above + part.searchsorted(levels, "right")
    below, not_above = below + n_zeros * (levels > 0), not_above + n_zeros * (levels >= 0)
    hits = gained[::-1].cumsum()[::-1]
    precision = hits / (n_cases - below)
    # The Mann-Whitney statistic, from the positives' mean ranks.
    wins = gained @ ((below + not_above) / 2) - len(positives) ** 2 / 2
    return Ranking(
        wins / len(positives) / n_negatives if n_negatives else np.nan,
        gained @ precision / len(positives),
        precision[hits / len(positives) >= recall].max(),
    )


def rank_terms(
    truth: ArrayLike | sparray | spmatrix,
    scores: ArrayLike | sparray | spmatrix,
    average: Literal["macro", "micro"] | None = None,
    *,
    recall: float = 0.5,
    n_left_out: int | NDArray[Any] = 0,
) -> Ranking:
    """Measure how well the scores of each term rank its proteins, with ties as in scikit-learn.

    Parameters
    ----------
    truth, scores : array-like or sparse matrix of shape (n_proteins, n_terms)
        They are matched by position and not propagated, unlike in `Report.per_term`.
        Labels above 0 are positives.
    average : {None, "macro", "micro"}
        None gives arrays with a value for each term, "macro" their means over the terms
        for which they are defined, and "micro" ranks all pairs together.
    recall : float
        The recall that ``precision_at_recall`` must reach.
    n_left_out : int or array of shape (n_terms,)
        For sparse scores: how many of a term's unscored negatives do not count.

    Returns
    -------
    Ranking
        A named tuple of ``auroc``, ``average_precision`` and ``precision_at_recall``, the best
        precision at `recall` or more. An undefined value is NaN.

    Examples
    --------
    >>> rank_terms([[1], [0], [1]], [[0.9], [0.5], [0.5]]).auroc
    array([0.75])
    """
    require_fraction("recall", recall)
    require_choice("average", average or "macro", "macro", "micro")
    labels, values = map(_as_matrix, (truth, scores))
    if labels.shape != values.shape or values.ndim != 2:
        raise InputError(f"Give two matrices of one shape, not {labels.shape} and {values.shape}.")
    if _is_sparse(values):
        values = csc_array(values)
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()  # SciPy takes repeated entries to mean their sum
    stored = values.data if _is_sparse(values) else values
    parts = np.array_split(stored, stored.size // _BLOCK_SCORES + 1)  # so that Ctrl-C gets through
    if any(np.isnan(part).any() for part in parts):
        raise InputError("The scores hold NaN. Fill in missing scores first.")
    labels = csc_array(labels > 0).tocoo()
    positives = scores_at(values, labels.row, labels.col)
    n_cases = np.broadcast_to(values.shape[0] - n_left_out, values.shape[1]).tolist()
    if average == "micro":
        return rank_one(positives, (np.sort(it, axis=None) for it in parts), sum(n_cases), recall)
    of_term = np.split(positives, np.bincount(labels.col, minlength=values.shape[1]).cumsum())
    rankings = [
        rank_one(own, [column], n, recall)
        for own, column, n in zip(of_term, _sorted_columns(values), n_cases, strict=False)
    ]
    columns = np.reshape(rankings, (-1, len(Ranking._fields))).T
    return Ranking(*(map(mean_of_defined, columns) if average else columns))


def mean_of_defined(values: NDArray[np.float64]) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


def _as_matrix(matrix: Any) -> Any:
    return check_sparse_indices(matrix) if _is_sparse(matrix) else np.asarray(matrix)


def _is_sparse(matrix: object) -> bool:
    return isinstance(matrix, sparray | spmatrix)


def scores_at(scores: Any, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    """Index a dense or canonical CSC array. SciPy would scan a whole column for each pair."""
    if not _is_sparse(scores):
        return np.asarray(scores[rows, columns])
    firsts = np.arange(scores.shape[1], dtype=np.int64) * scores.shape[0]
    cells, wanted = firsts.repeat(np.diff(scores.indptr)) + scores.indices, firsts[columns] + rows
    indices = cells.searchsorted(wanted)
    found, is_stored = np.zeros(len(wanted), scores.dtype), np.append(cells, -1)[indices] == wanted
    found[is_stored] = scores.data[indices[is_stored]]
    return found


def _sorted_columns(scores: Any) -> Iterator[NDArray[Any]]:
    if _is_sparse(scores):
        yield from map(np.sort, np.split(scores.data, scores.indptr[1:-1]))
        return
    for start in range(0, scores.shape[1], _BLOCK_COLUMNS):
        block = scores[:, start : start + _BLOCK_COLUMNS].T.copy()
        block.sort()
        yield from block
