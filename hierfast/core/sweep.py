"""Runs a method's steps over a dense or sparse matrix."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hierfast import _kernels
from hierfast._kernels.closure import Closer
from hierfast.core.containers import Matrix, sound
from hierfast.core.threads import count_threads, spread
from hierfast.errors import InputError, bad_score, examples
from hierfast.ontology import Ontology
from hierfast.ontology.plan import Plan, as_ids, plan_for

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from hierfast._kernels.protocol import Step
    from hierfast.core.containers import Labelled
    from hierfast.methods import Method

PerTerm = ArrayLike | Mapping[str, float]
"""One value for all terms, one for each column, or a mapping from term id to value."""

_INLINE_WORK = 1 << 20  # in scores times cost: less than this is not worth a thread
_CHUNK_WORK = 1 << 25  # the most between two looks at Ctrl-C
_CONVERTED_SCORES = 1 << 19  # in a chunk that has to be copied first
_STREAMING_BYTES = 1 << 23  # a smaller result is better off in the caches
_TILE_BYTES = 6 << 20  # a thread's tiles for a column-major matrix
WIDEST_TILE = 16
_FLOAT32_MAX = float(np.finfo(np.float32).max)

_CHUNK_PAIRS = 1 << 15
_CHUNK_OVERHEAD = 1 << 25
_BUFFER_PAIRS = 1 << 20

Piece = tuple[NDArray[np.int32], Matrix | None]


class Job:
    """The terms and the precision that a method is about to run on."""

    def __init__(
        self, ontology: Ontology, plan: Plan, dtype: np.dtype[Any], table: Labelled | None = None
    ) -> None:
        """`table` is a long table as the user gave it, whose columns are not the plan's."""
        self._table = table
        self.ontology = ontology
        self.plan = plan
        self.dtype = dtype
        self.kernels = _kernels.sweeps(dtype)

    def steps_of(self, method: Method) -> list[Step]:
        """The steps of `method`, kept for the next call unless a parameter can change."""
        if all(isinstance(value, str | Real | None) for value in vars(method).values()):
            return self.plan.remember((self.kernels, method), lambda: method.steps(self))
        return method.steps(self)

    def per_term(self, name: str, given: PerTerm, low: float, high: float) -> NDArray[np.float64]:
        """The parameter `name` for each slot, checked to lie in [low, high]."""
        plan = self.plan
        try:
            values = np.asarray(
                [value for _, value in given.items()] if hasattr(given, "items") else given, float
            )
        except (TypeError, ValueError):
            raise InputError(f"{name} must be numbers, not {given!r:.60}.") from None
        columns = plan.columns if self._table is None else self._table.terms
        if hasattr(given, "items"):
            slots = self._slots_of(as_ids(key for key, _ in given.items()))
            self._require_all(name, slots)
        elif values.shape == (len(columns),):
            slots = plan.column_terms if self._table is None else self._slots_of(columns)
        elif values.ndim == 0:
            slots, values = plan.slots, np.full(len(plan.slots), values)
        else:
            raise InputError(
                f"{name} has shape {values.shape}, but there are {len(columns):,} columns. "
                "Give one value, one for each column, or a mapping from term id to value."
            )
        slots, values = slots[slots >= 0], values[slots >= 0]
        for value in values[~((low <= values) & (values <= high))]:
            raise InputError(f"{name} must lie from {low:g} to {high:g}, but holds {value:g}.")
        # Ids that meet in one term keep the larger value, as their scores do, and the
        # ancestors that a long table gains take a typical one.
        by_slot = np.full(len(plan.slots), np.nan)
        np.fmax.at(by_slot, slots, values)
        by_slot[np.isnan(by_slot)] = np.median(values) if len(values) else high
        return by_slot

    def scored_slots(self) -> NDArray[np.int32]:
        """All slots or, for a long table, those that it has a score for."""
        if self._table is None:
            return self.plan.slots
        slots = self._slots_of(self._table.terms)[np.unique(self._table.values.indices)]
        return np.extract(slots >= 0, slots)

    def cost_of(self, method: Method) -> int:
        """The time for a score of a dense matrix, in copies."""
        return method.cost + method.overhead // len(self.plan.columns)

    def _slots_of(self, ids: Sequence[str]) -> NDArray[np.int32]:
        return self.plan.term_slots[self.ontology.locate(ids)]

    def _require_all(self, name: str, slots: NDArray[np.int32]) -> None:
        plan, missing = self.plan, np.setdiff1d(self.scored_slots(), slots)
        if len(missing):
            ids = [plan.columns[column] for column in plan.slot_columns[missing]]
            raise InputError(f"{name} has no value for {examples(ids)}. Give one a term.")


def result_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Floats keep their precision; integers and booleans give float64."""
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise InputError(f"Scores must be real numbers of at most 64 bits, not of type {dtype}.")
    return np.dtype(f"f{dtype.itemsize}" if dtype.kind == "f" else "f8")


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The precision in which scores of `dtype` are computed."""
    return np.promote_types(result_dtype(dtype), np.float32)


@dataclass(frozen=True)
class DenseSweep:
    """How to go over `scores`, whose rows are `proteins` and whose columns the job's."""

    job: Job
    scores: Matrix
    proteins: Sequence[Any] | None = None
    any_range: bool = True
    n_jobs: int | None = None

    def run(
        self,
        steps: Sequence[Step],
        out: Matrix | None = None,
        *,
        cost: int = 1,
    ) -> None:
        """Check the scores, run `steps` on them and write the result to `out`, if any."""
        job, scores = self.job, self.scores
        n_threads = count_threads(self.n_jobs)
        if not len(scores):
            return
        reads = _is_direct(scores, job.dtype)
        writes = out is None or _is_direct(out, job.dtype)
        by_column = any(m is not None and _is_column_major(m) for m in (scores, out))
        streaming = writes and out is not None and out.nbytes >= _STREAMING_BYTES
        low, high = self._range()

        def make_worker() -> Callable[[int, int], None]:
            driver = job.kernels.DenseDriver(
                job.plan, steps, low, high, streaming, _TILE_BYTES * by_column
            )

            def work(start: int, stop: int) -> None:
                source = scores[start:stop]
                target = None if out is None else out[start:stop]
                if not reads:
                    source = source.astype(job.dtype)
                written = target if writes else np.empty_like(source)
                if not driver.run(source, written, start):
                    raise self._first_fault(start, stop)
                if target is not None and not writes:
                    target[...] = written

            return work

        work = min(max(scores.size * cost // (4 * n_threads), _INLINE_WORK), _CHUNK_WORK) // cost
        if not (reads and writes):
            work = min(work, _CONVERTED_SCORES)
        n_tiles = max(1, work // scores.shape[1] // WIDEST_TILE)
        spread(make_worker, len(scores), n_tiles * WIDEST_TILE, n_threads)

    def by_slot(self, row: int) -> Matrix:
        """One protein's scores as the steps see them."""
        plan = self.job.plan
        scores: Matrix = self.scores[row, plan.slot_columns].astype(self.job.dtype)
        np.maximum.at(scores, plan.merged[:, 0], scores[plan.merged[:, 1]])
        return scores

    def _range(self) -> tuple[float, float]:
        if not self.any_range:
            return 0, 1
        largest = 1e300 if self.job.dtype.itemsize == 8 else _FLOAT32_MAX  # sums stay finite
        return -largest, largest

    def _first_fault(self, start: int, stop: int) -> InputError:
        low, high = self._range()
        for row in range(start, stop):
            values = self.scores[row].astype(np.float64)
            for column in np.flatnonzero(~((low <= values) & (values <= high))):
                term = self.job.plan.columns[column]
                if self.job.plan.column_terms[column] < 0 and values[column] > high:
                    return InputError(
                        f"The column {term!r} names no term, and holds {values[column]:g}. Remove "
                        "it or, if it holds protein ids, make it the index with set_index."
                    )
                protein = f"in row {row}" if self.proteins is None else self.proteins[row]
                return bad_score(self.scores[row, column], protein, term)
        return InputError("The scores changed while they were being read.")


def reconciled(
    scores: Matrix,
    ontology: Ontology,
    method: Method,
    terms: Sequence[str] | None = None,
    n_jobs: int | None = None,
) -> Matrix:
    """`method` on a plain matrix that is known to have a column for each of `terms`."""
    job = Job(ontology, plan_for(ontology, terms), working_dtype(scores.dtype))
    result = np.empty_like(scores, result_dtype(scores.dtype))
    sweep = DenseSweep(job, scores, any_range=method.any_range, n_jobs=n_jobs)
    sweep.run(job.steps_of(method), result, cost=job.cost_of(method))
    return result


def _is_direct(matrix: Matrix, dtype: np.dtype[Any]) -> bool:
    """Whether the kernel can take `matrix` as it lies in memory."""
    return matrix.dtype == dtype and matrix.flags.aligned and dtype.itemsize in matrix.strides


def _is_column_major(matrix: Matrix) -> bool:
    return bool(matrix.strides[1] != matrix.itemsize)


@dataclass(frozen=True)
class SparseSweep:
    """How to go over the CSR matrix `scores`, where a repeated pair keeps its maximum."""

    job: Job
    scores: Any
    proteins: Sequence[Any] | None = None
    unscored: bool = True
    n_jobs: int | None = None

    def run(self, steps: Sequence[Step], *, overhead: int = 0) -> csr_array:
        """The result of `steps` for the stored pairs and their ancestors, without zeros."""
        values = np.ascontiguousarray(self.scores.data, self.job.dtype)
        if len(values) and not (values.min() >= 0 and values.max() <= 1):
            pair = int(np.argmin((values >= 0) & (values <= 1)))
            row = int(np.searchsorted(self.scores.indptr, pair, "right")) - 1
            protein = f"in row {row}" if self.proteins is None else self.proteins[row]
            raise bad_score(values[pair], protein, self.job.plan.columns[self.scores.indices[pair]])
        return self._sweep(steps, values, overhead)

    def close(self) -> csr_array:
        """True for the stored pairs and their ancestors."""
        return self._sweep([], None)

    def by_slot(self, row: int) -> Matrix:
        """One protein's scores as the steps see them."""
        plan, pairs = self.job.plan, self.scores[[row]]
        slots = plan.column_terms[pairs.indices]
        scores = np.full(len(plan.slots) + 1, np.nan, self.job.dtype)
        np.fmax.at(scores, slots, pairs.data)
        filled = SparseSweep(self.job, pairs, n_jobs=1).run([]).toarray()[0, plan.slot_columns]
        return np.where(
            np.isnan(scores[:-1]), filled[: len(plan.slots)] * self.unscored, scores[:-1]
        )

    def _sweep(self, steps: Sequence[Step], values: Matrix | None, overhead: int = 0) -> csr_array:
        from scipy.sparse import csr_array

        job, scores, n_threads = self.job, self.scores, count_threads(self.n_jobs)
        indptr = sound(scores).indptr.astype(np.int64)
        indices = np.ascontiguousarray(scores.indices, np.int32)
        counts = np.zeros(scores.shape[0], np.int64)
        room = _BUFFER_PAIRS + WIDEST_TILE * len(job.plan.slots)
        # Listing the ancestors pays once there are more labels to close than terms.
        is_worth_listing = values is None and len(indices) > len(job.plan.slots)
        ancestors = job.plan.few_ancestors if is_worth_listing else None

        def make_worker() -> Callable[[int, int], list[Piece]]:
            if values is None:
                closer = Closer(job.plan, ancestors)
            else:
                driver = job.kernels.SparseDriver(job.plan, steps, self.unscored)
            columns, results = np.empty(0, np.int32), np.empty(0, job.dtype)

            def work(start: int, stop: int) -> list[Piece]:
                nonlocal columns, results
                pieces: list[Piece] = []
                while start < stop:
                    if len(columns) < room - _BUFFER_PAIRS:
                        columns, results = np.empty(room, np.int32), np.empty(room, job.dtype)
                    rows = indptr[start : stop + 1]
                    if values is None:
                        done, size = closer.run(rows, indices, start, counts[start:], columns)
                    else:
                        done, size = driver.run(
                            rows, indices, values, start, counts[start:], columns, results
                        )
                    pieces.append((columns[:size], None if values is None else results[:size]))
                    columns, results, start = columns[size:], results[size:], start + done
                return pieces

            return work

        most = min(
            _CHUNK_PAIRS * len(counts) // (len(indices) + 1), _CHUNK_OVERHEAD // (overhead + 1)
        )
        n_tiles = most // WIDEST_TILE + 1
        chunks = spread(make_worker, len(counts), n_tiles * WIDEST_TILE, n_threads)
        pieces = [piece for chunk in chunks for piece in chunk]
        size = int(counts.sum())
        data: Any
        if values is None:
            data = np.ones(size, bool)
        else:
            data = _join([piece[1] for piece in pieces], job.dtype, n_threads)
        out_indices = _join([piece[0] for piece in pieces], np.dtype(np.int32), n_threads)
        out_indptr = np.append(0, counts.cumsum()).astype(np.int32 if size < 2**31 else np.int64)
        result: Any = csr_array((data, out_indices, out_indptr), shape=scores.shape)
        return (
            result if len(job.plan.slots) == scores.shape[1] else self._with_other_columns(result)
        )

    def _with_other_columns(self, result: csr_array) -> csr_array:
        """Give a term's further columns its result, and unknown columns what they had."""
        from scipy.sparse import csr_array

        plan, shape = self.job.plan, (result.shape[1], result.shape[1])

        def copying(source: Matrix, target: Matrix) -> csr_array:
            return csr_array((np.ones(len(source), result.dtype), (source, target)), shape=shape)

        known, unknown = (
            np.flatnonzero(plan.column_terms >= 0),
            np.flatnonzero(plan.column_terms < 0),
        )
        spread_out = result @ copying(plan.slot_columns[plan.column_terms[known]], known)
        return csr_array(spread_out + self.scores.astype(result.dtype) @ copying(unknown, unknown))


def _join(parts: list[Any], dtype: np.dtype[Any], n_threads: int) -> Matrix:
    """`np.concatenate` on several threads: most of its time goes to fresh pages."""
    ends = np.cumsum([0, *map(len, parts)])
    joined = np.empty(ends[-1], dtype)

    def copy(start: int, stop: int) -> None:
        np.concatenate(parts[start:stop], out=joined[ends[start] : ends[stop]])

    spread(lambda: copy, len(parts), len(parts) // n_threads + 1, n_threads)
    return joined
