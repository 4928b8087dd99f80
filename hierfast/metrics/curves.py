"""Counts predictions at every threshold, by protein or by term, and picks the best threshold.

`threshold_curves` and `term_f_curves` take plain matrices. `count_curves` does the same work
for a prepared `Benchmark`, and also takes streams and Dask arrays.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import compress, filterfalse, islice
from logging import INFO
from operator import add
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast._kernels.curves import Counter
from hierfast.core.cluster import map_in_order, sum_blocks
from hierfast.core.containers import (
    Annotations,
    Doubles,
    Mask,
    Matrix,
    Positions,
    Scores,
    expand_to_ontology,
    is_lazy,
    numbered_ids,
)
from hierfast.core.parallel import count_threads, spread
from hierfast.core.protein_ids import no_shared_protein, report_unmatched
from hierfast.core.ranking import filter_pairs, row_indices
from hierfast.core.sweep import result_dtype
from hierfast.errors import InputError
from hierfast.metrics.benchmark import Benchmark, Settings
from hierfast.metrics.measures import Sum, measure, merit, ratio, sign_of
from hierfast.ontology import Ontology

Ties = Literal["first", "middle"]
Blocks = Matrix | csr_array | Iterator[Matrix]
"""A matrix, or an iterator over consecutive blocks of its rows."""

THRESHOLDS = Settings().thresholds
"""0.01, 0.02, ..., 0.99: the thresholds of `threshold_curves` and `term_f_curves`."""

N_BINS = 256
_WIDEST_LOGIT = 12

_CHUNK_PAIRS = 1 << 17
_GROUPS_FOR_THREADS = 16
_MOST_GROUPS = 1000
_MOST_CURVE_POINTS = 250_000


class Optimum(NamedTuple):
    """A metric's best value in each aspect, with its threshold and that threshold's index."""

    value: Doubles
    threshold: Doubles
    position: Positions


@dataclass(frozen=True, eq=False)
class ThresholdCurves:
    """The sums over proteins from which every CAFA metric follows, at each threshold.

    `sums` has the axes (group of proteins, aspect, threshold, plain or weighted, `Sum`).
    `aspects` has the name and the ontology's code of each aspect that has proteins, and `bins`
    the histogram of each term's scores, if it was asked for. `unscored` names the aspects in
    which no protein has any score.
    """

    sums: Doubles
    settings: Settings
    aspects: Mapping[str, int]
    bins: NDArray[np.int64] | None = None
    unscored: tuple[str, ...] = ()

    @property
    def averaged(self) -> list[str]:
        """The aspects that a mean is taken over: the predicted ones, or in a challenge all."""
        predicted = [aspect for aspect in self.aspects if aspect not in self.unscored]
        return predicted if predicted and not self.settings.preset else list(self.aspects)

    @cached_property
    def total(self) -> Doubles:
        """The sums over all the groups."""
        return np.asarray(self.sums.sum(axis=0))

    def measure(self, name: str) -> Doubles:
        """Compute a column of cafaeval, such as "f", "pr" or "n", by aspect and threshold."""
        return measure(self.total, name, self.settings.norm)

    def best(self, metric: str = "f", *, ties: Ties = "first") -> Optimum:
        """Find each aspect's best threshold for `metric`. `best_position` explains `ties`."""
        merits = merit(self.total, metric, self.settings.norm)
        position = best_position(merits, ties)
        value = sign_of(metric) * merits.max(axis=-1) + 0.0  # which turns -0.0 into 0.0
        return Optimum(value, self.settings.thresholds[position], position)

    def term_thresholds(self, ontology: Ontology, metric: str, *, ties: Ties = "first") -> Doubles:
        """Give each of ``ontology.terms`` its aspect's best threshold, or else the lowest one."""
        names, codes = ontology.aspect_codes
        thresholds = np.full(len(names), self.settings.thresholds[0])
        thresholds[list(self.aspects.values())] = self.best(metric, ties=ties).threshold
        return thresholds[codes]


def best_position(curves: Doubles, ties: Ties = "first") -> Positions:
    """Find the maximum of each curve along the last axis.

    Of several equal maxima, cafaeval reports the "first". The "middle" one leaves the widest
    margin, and so suits a threshold that will be applied to new proteins.
    """
    if ties == "first":
        return np.asarray(curves.argmax(axis=-1))
    n_maxima = (curves == curves.max(axis=-1, keepdims=True)).cumsum(axis=-1)
    return np.asarray((2 * n_maxima >= n_maxima[..., -1:]).argmax(axis=-1))


def threshold_curves(
    scores: Blocks,
    labels: csr_array,
    ontology: Ontology,
    terms: Sequence[str] | None = None,
    *,
    roots: bool = True,
    n_jobs: int | None = None,
) -> ThresholdCurves:
    """Evaluate `scores` as they are, without propagating them, at each of `THRESHOLDS`.

    `labels` is the propagated truth, and `terms` the id of each column of both, by default
    ``ontology.terms``. The roots count unless `roots` is false.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b")])
    >>> curves = threshold_curves(np.array([[0.8, 0.2]]), csr_array([[True, False]]), toy)
    >>> best = curves.best("f", ties="middle")
    >>> best.value, best.threshold
    (array([1.]), array([0.5]))
    """
    truth = Annotations(labels, numbered_ids(0, labels.shape[0]), terms or ontology.terms)
    whole = truth if terms is None else expand_to_ontology(truth, ontology, report=False)
    benchmark = Benchmark(ontology, whole, Settings(propagation="none", roots=roots), n_jobs=n_jobs)
    # Tuning evaluates many candidates a block at a time, where groups cost more than threads gain.
    n_groups = 1 if isinstance(scores, Iterator) else _GROUPS_FOR_THREADS
    job = _Job(benchmark, random_partition(benchmark, n_groups))
    batches = (Scores(it, truth.proteins[rows], truth.terms) for rows, it in _with_rows(scores))
    return job.finish(reduce(add, map(job.count, batches)))


def term_f_curves(scores: Matrix | Iterator[Matrix], labels: csr_array) -> Doubles:
    """Compute the F-measure of each column of dense `scores` at each of `THRESHOLDS`.

    The arguments are those of `threshold_curves`, and the result has a row for each column.
    """
    n_bins = len(THRESHOLDS) + 1
    counts = np.zeros((2, labels.shape[1], n_bins))
    for rows, block in _with_rows(scores):
        n_passed = THRESHOLDS.astype(block.dtype).searchsorted(block, "right")
        counts += count_by_term(n_passed, labels[rows], n_bins)
    predicted, hits = counts[..., ::-1].cumsum(axis=2)[..., ::-1]
    return ratio(2 * hits, predicted + hits[:, :1])[:, 1:]


def count_by_term(bins: Any, labels: csr_array, n_bins: int) -> NDArray[np.int64]:
    """Count the proteins, and the positive ones among them, in each bin of each term.

    `bins` is a dense or CSR matrix like `labels` that holds the bin of each score. Pairs that
    it does not store are not counted. The result has the shape (2, n_terms, n_bins).
    """
    offsets = np.arange(bins.shape[1]) * n_bins
    if isinstance(bins, np.ndarray):
        every = bins + offsets
        cells = [every.ravel(), every[labels.nonzero()]]
    else:
        cells = [offsets[pairs.indices] + pairs.data for pairs in (bins, bins * labels)]
    counts = [np.bincount(part, minlength=len(offsets) * n_bins) for part in cells]
    return np.reshape(counts, (2, len(offsets), n_bins))


def count_curves(
    benchmark: Benchmark,
    scores: Scores | Iterable[Scores],
    groups: Positions | None = None,
    *,
    binned: bool = False,
    client: Any = None,
) -> ThresholdCurves:
    """Evaluate `scores`, or batches of them, whose proteins have the ids of the `benchmark`.

    The `groups` of `random_partition` each get their own sums. Batches are counted on the
    cluster of a Dask `client`, if there is one.
    """
    if groups is None:
        groups = random_partition(benchmark, _GROUPS_FOR_THREADS)
    job = _Job(benchmark, groups, binned)
    if not isinstance(scores, Scores):
        return job.finish(reduce(add, map_in_order(_Job.count, job, scores, client)))
    if is_lazy(scores.values):
        return job.finish(sum_blocks(_Job.count, job, scores))
    return job.finish(job.count(scores))


def random_partition(
    benchmark: Benchmark, n_groups: int | None = None, seed: int | None = 0
) -> Positions:
    """Assign each protein to one of `n_groups` of equal size, whatever the order of the rows.

    Groups are the unit of the bootstrap, of folds and of the work of a thread. By default there
    are as many as memory allows, which is one for each protein in a small benchmark.
    """
    finest = min(_MOST_GROUPS, max(20, int(_MOST_CURVE_POINTS * benchmark.settings.step)))
    proteins = benchmark.truth.proteins
    by_id = sorted(range(len(proteins)), key=proteins.__getitem__)
    groups = np.empty(len(proteins), np.intp)
    groups[by_id] = np.random.default_rng(seed).permutation(len(proteins)) % (n_groups or finest)
    return groups


def _with_rows(scores: Blocks) -> Iterator[tuple[slice, Any]]:
    start = 0
    for block in scores if isinstance(scores, Iterator) else [scores]:
        yield slice(start, start + block.shape[0]), block
        start += block.shape[0]


@dataclass(frozen=True)
class _Counts:
    """What some proteins contribute to the curves. Counts can be added in any order."""

    changes: Doubles
    """By how much the first five of `Sum` grow from the next higher threshold to each one."""
    rows: list[Positions]
    """The rows of the truth that had predictions."""
    n_others: int
    other_ids: tuple[str, ...]
    """The first few of the `n_others` proteins that had predictions and are not in the truth."""
    is_scored: Mask
    """Whether each aspect had any score."""
    bins: Any = 0

    def __add__(self, other: "_Counts") -> "_Counts":
        return _Counts(
            self.changes + other.changes,
            self.rows + other.rows,
            self.n_others + other.n_others,
            (self.other_ids + other.other_ids)[:4],
            self.is_scored | other.is_scored,
            self.bins + other.bins,
        )


@dataclass(frozen=True, eq=False)
class _Job:
    """What all batches of an evaluation share. It travels once to each worker of a cluster."""

    benchmark: Benchmark
    groups: Positions
    binned: bool = False

    @cached_property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    def count(self, batch: Scores) -> _Counts:
        benchmark = self.benchmark
        # Thresholds are rounded as the scores were, so that a score of 0.07 passes 0.07.
        thresholds = benchmark.settings.thresholds.astype(result_dtype(batch.values.dtype))
        n_aspects = benchmark.true_weights.shape[1]
        changes = np.zeros((self.n_groups, n_aspects, len(thresholds), 2, Sum.PROTEINS))
        seen = []
        bins: Any = 0
        for rows, scores in benchmark.prepare(batch, 0 if self.binned else float(thresholds[0])):
            seen.append(rows)
            self._add_changes(changes, rows, scores, thresholds)
            bins += self._count_bins(rows, scores) if self.binned else 0
        n_others = len(batch.proteins) - sum(map(len, seen))
        others = islice(filterfalse(benchmark.rows.__contains__, batch.proteins), min(n_others, 4))
        is_scored = self._scored_aspects(batch, changes)
        return _Counts(changes, seen, n_others, tuple(others), is_scored, bins)

    def _scored_aspects(self, batch: Scores, changes: Doubles) -> Mask:
        """Even a score that was too low to count shows that an aspect is predicted."""
        is_scored = np.asarray(changes[..., 0, Sum.COVERED].any(axis=(0, 2)))
        if not is_scored[list(self.benchmark.aspects.values())].all():
            ontology = self.benchmark.ontology
            terms = ontology.locate(compress(batch.terms, batch.values.sum(axis=0) > 0))
            is_scored[ontology.aspect_codes[1][terms[terms >= 0]]] = True
        return is_scored

    def finish(self, counts: _Counts) -> ThresholdCurves:
        """Check that each protein was scored at most once, and accumulate the changes."""
        benchmark, changes = self.benchmark, counts.changes
        proteins = benchmark.truth.proteins
        if not counts.rows:
            raise no_shared_protein(counts.other_ids, proteins)
        scored = np.concatenate(counts.rows)
        if (times_seen := np.bincount(scored, minlength=len(proteins))).max() > 1:
            raise InputError(
                f"Protein {proteins[int(times_seen.argmax())]} has two rows of scores. Keep one."
            )
        missed = [proteins[row] for row in np.flatnonzero(times_seen == 0).tolist()]
        report_unmatched(missed, "of the truth had no predictions, which lowers the recall")
        report_unmatched(
            counts.other_ids, "with predictions had no truth", count=counts.n_others, level=INFO
        )

        sums = np.zeros((*changes.shape[:-1], len(Sum)))
        np.cumsum(changes[:, :, ::-1], axis=2, out=sums[:, :, ::-1, :, : Sum.PROTEINS])
        for which, amounts in [
            (Sum.PROTEINS, benchmark.counted),
            (Sum.TRUE, benchmark.true_weights.clip(0)),
        ]:
            totals = np.zeros((self.n_groups, *amounts.shape[1:]))
            np.add.at(totals, self.groups, amounts.astype(float))
            sums[..., which] = totals[:, :, np.newaxis]
        aspects, bins = benchmark.aspects, counts.bins if self.binned else None
        unscored = tuple(name for name, code in aspects.items() if not counts.is_scored[code])
        sums = sums[:, list(aspects.values())]
        return ThresholdCurves(sums, benchmark.settings, aspects, bins, unscored)

    def _add_changes(
        self, changes: Doubles, rows: Positions, scores: csr_array, thresholds: Matrix
    ) -> None:
        """A group goes to one thread, so the sums do not depend on the number of threads."""
        benchmark = self.benchmark
        work = np.column_stack([np.arange(len(rows)), rows, self.groups[rows]])
        work = work[np.argsort(work[:, 2], kind="stable")]
        starts = np.searchsorted(work[:, 2], np.arange(self.n_groups + 1))
        bounded = np.append(thresholds, np.inf).astype(scores.dtype)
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
                scores, scores.data, bounded, work[starts[start] : starts[stop]], changes
            )

        chunk = _CHUNK_PAIRS * self.n_groups // (scores.nnz + 1) + 1
        spread(make_worker, self.n_groups, chunk, count_threads(benchmark.n_jobs))

    def _count_bins(self, rows: Positions, scores: Any) -> NDArray[np.int64]:
        """Count each of ``terms_to_find`` in bins that are evenly spaced on the logit scale."""
        benchmark, terms = self.benchmark, self.benchmark.terms_to_find
        columns = np.full(len(benchmark.ontology), -1, np.int32)
        columns[terms] = np.arange(len(terms))
        if benchmark.known is not None:
            scores = scores - scores * benchmark.known[rows]
        aspects = benchmark.term_aspects[scores.indices]
        is_member = benchmark.members[rows[row_indices(scores)], aspects]
        is_wanted = (columns[scores.indices] >= 0) & (scores.data > 0)
        scores = filter_pairs(scores, is_member & is_wanted)
        clipped = scores.data.astype(float).clip(1e-9, 1 - 1e-9)
        position = (np.log(clipped / (1 - clipped)) / _WIDEST_LOGIT + 1) * (N_BINS // 2)
        bins = (position.clip(1, N_BINS - 1).astype(int), columns[scores.indices], scores.indptr)
        labels = benchmark.to_find[rows][:, terms]
        return count_by_term(csr_array(bins, labels.shape), labels, N_BINS)
