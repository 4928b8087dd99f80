"""The CAFA metrics at every threshold."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast._kernels.curves import Counter
from hierfast._kernels.threads import count_threads, spread
from hierfast.errors import InputError, examples
from hierfast.labelled import Places, Scores
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.bins import count_bins

Floats = NDArray[np.float64]

_CHUNK_PAIRS = 1 << 17
_MOST_GROUPS = 1000
_MOST_CURVE_POINTS = 250_000


class Sum(IntEnum):
    """What is added up over proteins. The kernel counts the first five."""

    COVERED = 0
    HIT = 1
    PREDICTED = 2
    PRECISION = 3
    RECALL = 4
    PROTEINS = 5
    TRUE = 6


@dataclass(frozen=True)
class Groups:
    """A division of the benchmark's proteins, with separate sums for each part."""

    of_protein: Places
    count: int

    @classmethod
    def dealt(
        cls, benchmark: Benchmark, count: int | None = None, seed: int | None = 0
    ) -> "Groups":
        """Proteins dealt out at random; by default, as finely as memory allows."""
        finest = min(_MOST_GROUPS, max(20, int(_MOST_CURVE_POINTS * benchmark.settings.step)))
        proteins = benchmark.truth.proteins
        count = min(count or finest, len(proteins))
        by_id = sorted(range(len(proteins)), key=proteins.__getitem__)
        of_protein = np.empty(len(proteins), np.intp)
        of_protein[by_id] = np.random.default_rng(seed).permutation(len(proteins)) % count
        return cls(of_protein, count)


@dataclass(frozen=True)
class Counts:
    """What some proteins add to an evaluation. Counts add up, in any order."""

    changes: Floats
    """Group x aspect x threshold x (plain, weighted) x the first five of `Sum`."""
    rows: list[Places]
    """The rows of the truth that had predictions."""
    some_ids: tuple[str, ...]
    bins: Any = 0
    """What `count_bins` gives, if that was asked for."""

    def __add__(self, other: "Counts") -> "Counts":
        ids = (self.some_ids + other.some_ids)[:4]
        return Counts(
            self.changes + other.changes, self.rows + other.rows, ids, self.bins + other.bins
        )


def count_batch(
    benchmark: Benchmark, groups: Groups, batch: Scores, binned: bool = False
) -> Counts:
    thresholds, n_aspects = benchmark.settings.thresholds, benchmark.true_weights.shape[1]
    changes = np.zeros((groups.count, n_aspects, len(thresholds), 2, Sum.PROTEINS))
    # Thresholds are rounded as the scores were, so that a score of 0.07 passes 0.07.
    rounded = thresholds.astype(batch.values.dtype if batch.values.dtype.kind == "f" else float)
    seen = []
    bins: Any = 0
    for rows, predictions in benchmark.prepare(batch, floor=0 if binned else float(rounded[0])):
        seen.append(rows)
        _add_changes(changes, benchmark, groups, rows, predictions, rounded)
        bins += count_bins(benchmark, rows, predictions) if binned else 0
    return Counts(changes, seen, tuple(batch.proteins[:4]), bins)


def to_sums(benchmark: Benchmark, groups: Groups, counts: Counts) -> Floats:
    """An array of group x aspect x threshold x (plain, weighted) x `Sum`."""
    proteins, changes, true_weights = (
        benchmark.truth.proteins,
        counts.changes,
        benchmark.true_weights,
    )
    if not counts.rows:
        raise InputError(
            f"The predictions ({examples(counts.some_ids) or 'none'}) and the truth "
            f"({examples(proteins)}) share no protein. Use the same ids in both."
        )
    times_seen = np.bincount(np.concatenate(counts.rows))
    if times_seen.max() > 1:
        raise InputError(
            f"Protein {proteins[int(times_seen.argmax())]} has two rows of scores. Keep one."
        )

    sums = np.zeros((*changes.shape[:-1], len(Sum)))
    np.cumsum(changes[:, :, ::-1], axis=2, out=sums[:, :, ::-1, :, : Sum.PROTEINS])
    for which, amounts in [(Sum.PROTEINS, benchmark.counted), (Sum.TRUE, true_weights.clip(0))]:
        totals = np.zeros((groups.count, *amounts.shape[1:]))
        np.add.at(totals, groups.of_protein, amounts.astype(float))
        sums[..., which] = totals[:, :, np.newaxis]
    return sums


def _add_changes(
    changes: Floats,
    benchmark: Benchmark,
    groups: Groups,
    rows: Places,
    predictions: Any,
    thresholds: NDArray[Any],
) -> None:
    """A group goes to one thread, so the sums do not depend on the number of threads."""
    work = np.column_stack([np.arange(len(rows)), rows, groups.of_protein[rows]])
    work = work[np.argsort(work[:, 2], kind="stable")]
    starts = np.searchsorted(work[:, 2], np.arange(groups.count + 1))
    bounded = np.append(thresholds, np.inf).astype(predictions.dtype)
    truth, known, weights = benchmark.truth.values, benchmark.known, benchmark.weights

    def make_worker() -> Callable[[int, int], None]:
        counter = Counter(
            truth,
            csr_array(truth.shape) if known is None else known,
            benchmark.term_aspects,
            np.ones(truth.shape[1]) if weights is None else weights,
            benchmark.true_weights,
            len(thresholds),
        )
        return lambda start, stop: counter.add(
            predictions, predictions.data, bounded, work[starts[start] : starts[stop]], changes
        )

    chunk = _CHUNK_PAIRS * groups.count // (predictions.nnz + 1) + 1
    spread(make_worker, groups.count, chunk, count_threads(benchmark.n_jobs))


def ratio(above: Any, below: Any) -> Floats:
    """The quotient, where 0 / 0 is 0."""
    quotient: Floats = above / np.where(below > 0, below, np.inf)
    return quotient


def f_measure(precision: Any, recall: Any) -> Floats:
    return ratio(2 * precision * recall, precision + recall)


def measures(sums: Floats, weighted: bool, norm: str) -> dict[str, Floats]:
    """Every measure, by cafaeval's name, from `sums` that end in (plain, weighted) x `Sum`."""
    covered, hit, predicted, precision, recall, proteins, true = np.moveaxis(
        sums[..., int(weighted), :], -1, 0
    )
    wrong, missed = np.maximum(predicted - hit, 0), np.maximum(true - hit, 0)
    # Predicting nothing must not pass for a distance of 0.
    counted = np.where((norm == "pred") & (sums[..., 0, Sum.COVERED] > 0), covered, proteins)
    precision, recall = (
        ratio(precision, proteins if norm == "gt" else covered),
        ratio(recall, counted),
    )
    misinformation, uncertainty = ratio(wrong, counted), ratio(missed, counted)
    micro = ratio(hit, predicted), ratio(hit, true)
    return {
        "n": covered,
        "tp": ratio(hit, counted),
        "fp": misinformation,
        "fn": uncertainty,
        "pr": precision,
        "rc": recall,
        "cov": np.minimum(ratio(covered, proteins), 1),
        "mi": misinformation,
        "ru": uncertainty,
        "f": f_measure(precision, recall),
        "s": np.hypot(misinformation, uncertainty),
        "pr_micro": micro[0],
        "rc_micro": micro[1],
        "f_micro": f_measure(*micro),
    }


def measure(sums: Floats, metric: str, norm: str) -> Floats:
    """One of `METRICS` from `sums` whose last axes are (plain, weighted) and `Sum`."""
    return measures(sums, metric.endswith("_w"), norm)[metric.removesuffix("_w")]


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
