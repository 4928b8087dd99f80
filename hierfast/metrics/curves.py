"""Sums over proteins at every threshold, which the CAFA metrics follow from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast._kernels.curves import Counter
from hierfast._kernels.threads import count_threads, spread
from hierfast.errors import InputError
from hierfast.labelled import Places, Scores
from hierfast.methods.dense import result_dtype
from hierfast.metrics.benchmark import Benchmark, no_shared_protein
from hierfast.metrics.bins import count_bins
from hierfast.metrics.measures import Floats, Sum

_CHUNK_PAIRS = 1 << 17
_MOST_GROUPS = 1000
_MOST_CURVE_POINTS = 250_000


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
    rounded = thresholds.astype(result_dtype(batch.values.dtype))
    seen = []
    bins: Any = 0
    for rows, predictions in benchmark.prepare(batch, floor=0 if binned else float(rounded[0])):
        seen.append(rows)
        _add_changes(changes, benchmark, groups, rows, predictions, rounded)
        bins += count_bins(benchmark, rows, predictions) if binned else 0
    return Counts(changes, seen, tuple(batch.proteins[:4]), bins)


def to_sums(benchmark: Benchmark, groups: Groups, counts: Counts) -> Floats:
    """An array of group x aspect x threshold x (plain, weighted) x `Sum`."""
    proteins, changes = benchmark.truth.proteins, counts.changes
    if not counts.rows:
        raise no_shared_protein(counts.some_ids, proteins)
    times_seen = np.bincount(np.concatenate(counts.rows))
    if times_seen.max() > 1:
        raise InputError(
            f"Protein {proteins[int(times_seen.argmax())]} has two rows of scores. Keep one."
        )

    sums = np.zeros((*changes.shape[:-1], len(Sum)))
    np.cumsum(changes[:, :, ::-1], axis=2, out=sums[:, :, ::-1, :, : Sum.PROTEINS])
    for which, amounts in [
        (Sum.PROTEINS, benchmark.counted),
        (Sum.TRUE, benchmark.true_weights.clip(0)),
    ]:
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
