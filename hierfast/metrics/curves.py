"""Sums over proteins at every threshold, which the CAFA metrics follow from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast._kernels.curves import Counter
from hierfast.core.containers import Doubles, Positions, Scores
from hierfast.core.parallel import count_threads, spread
from hierfast.core.protein_ids import no_shared_protein
from hierfast.core.sweep import result_dtype
from hierfast.errors import InputError
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.measures import Sum

_CHUNK_PAIRS = 1 << 17
_MOST_GROUPS = 1000
_MOST_CURVE_POINTS = 250_000

N_BINS = 256
_WIDEST_LOGIT = 12


@dataclass(frozen=True)
class Groups:
    """A division of the benchmark's proteins, with separate sums for each part."""

    of_protein: Positions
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

    changes: Doubles
    """Group x aspect x threshold x (plain, weighted) x the first five of `Sum`."""
    rows: list[Positions]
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


def to_sums(benchmark: Benchmark, groups: Groups, counts: Counts) -> Doubles:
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
    changes: Doubles,
    benchmark: Benchmark,
    groups: Groups,
    rows: Positions,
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


def count_bins(benchmark: Benchmark, rows: Positions, predictions: Any) -> NDArray[np.int64]:
    """Term with positives x (all, positive) x bin. Bins are even on the logit scale."""
    terms = benchmark.terms_to_find
    place = np.full(len(benchmark.ontology), -1)
    place[terms] = np.arange(len(terms))
    if benchmark.known is not None:
        predictions = predictions - predictions * benchmark.known[rows]
    counts = []
    for pairs in predictions.tocoo(), (predictions * benchmark.to_find[rows]).tocoo():
        belongs = benchmark.members[rows[pairs.row], benchmark.term_aspects[pairs.col]]
        kept = belongs & (place[pairs.col] >= 0) & (pairs.data > 0)
        scores = pairs.data[kept].astype(float).clip(1e-9, 1 - 1e-9)
        position = (np.log(scores / (1 - scores)) / _WIDEST_LOGIT + 1) * (N_BINS // 2)
        cells = place[pairs.col[kept]] * N_BINS + position.clip(1, N_BINS - 1).astype(int)
        counts.append(np.bincount(cells, minlength=len(terms) * N_BINS).reshape(-1, N_BINS))
    return np.stack(counts, axis=1)


def binned_rankings(benchmark: Benchmark, counts: NDArray[np.int64]) -> pl.DataFrame:
    """Scores in one bin count as tied. Bin 0 gets the pairs that had no score."""
    ontology, terms = benchmark.ontology, benchmark.terms_to_find
    codes, belongs = benchmark.term_aspects[terms], benchmark.members
    n_cases = belongs.sum(axis=0)[codes]
    if benchmark.known is not None:
        n_cases -= (benchmark.known.T @ belongs.astype(np.int64))[terms, codes]
    n_true = benchmark.to_find.sum(axis=0)[terms]
    cases, true = counts[:, 0].astype(float), counts[:, 1].astype(float)
    cases[:, 0], true[:, 0] = n_cases - cases.sum(axis=1), n_true - true.sum(axis=1)
    false = cases - true
    wins = (true * (false.cumsum(axis=1) - false / 2)).sum(axis=1)
    precision = true[:, ::-1].cumsum(axis=1) / cases[:, ::-1].cumsum(axis=1).clip(1)
    names = {code: name for name, code in benchmark.aspects.items()}
    columns = {
        "aspect": [names[code] for code in codes.tolist()],
        "term": [ontology.terms[term] for term in terms],
        "positives": n_true,
        "binned_auroc": wins / np.where(n_cases > n_true, n_true * (n_cases - n_true), np.nan),
        "binned_average_precision": (true[:, ::-1] * precision).sum(axis=1) / n_true,
    }
    return pl.DataFrame(columns).fill_nan(None)
