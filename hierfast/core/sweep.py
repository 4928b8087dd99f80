"""The one way into the kernels: runs an operation over every protein of a matrix.

This module chooses the driver, sizes the chunks, spreads them over threads and checks the values.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hierfast import _kernels
from hierfast._kernels.closure import Closer
from hierfast.core.checks import require_choice
from hierfast.core.containers import (
    LARGEST_SCORE,
    Matrix,
    TermMatrix,
    check_sparse_indices,
    find_bad_score,
)
from hierfast.core.parallel import count_threads, spread
from hierfast.errors import InputError, bad_score, examples
from hierfast.ontology import Ontology
from hierfast.ontology.plan import Plan, as_ids, plan_for

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from hierfast._kernels.protocol import Step

Absent = Literal["unscored", "zero"]
"""What an ancestor means that sparse scores lack."""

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


@dataclass(frozen=True)
class Operation(ABC):
    """What a sweep does to each protein's scores. Every reconciler is one."""

    any_range: ClassVar[bool] = False
    """Whether dense scores may lie outside [0, 1]."""

    @property
    def relative_cost(self) -> int:
        """The run time for a score, relative to a memory copy. It sets the size of a chunk."""
        return 1

    @property
    def overhead(self) -> int:
        """In the same unit, the longest time for a protein, however few scores it has."""
        return 0

    def rescore(self, sweep: Sweep) -> Any:
        """The matrix that the steps run on. It has the shape and the kind of the sweep's scores."""
        return sweep.scores

    @abstractmethod
    def steps(self, job: Job) -> list[Step]:
        """The kernels to run, in order."""


@dataclass(frozen=True)
class FillAbsent(Operation):
    """Changes no score. Sparse scores still gain their ancestors, as ``absent`` says."""

    def steps(self, job: Job) -> list[Step]:
        return []


class Job:
    """The terms and the precision that an operation is about to run on."""

    def __init__(
        self, ontology: Ontology, plan: Plan, dtype: np.dtype[Any], table: TermMatrix | None = None
    ) -> None:
        """`table` is a long table as the user gave it, whose columns are not the plan's."""
        self._table = table
        self.ontology = ontology
        self.plan = plan
        self.dtype = dtype
        self.kernels = _kernels.sweeps(dtype)

    def steps_of(self, operation: Operation) -> list[Step]:
        """The steps of `operation`, kept for the next call unless a parameter can change."""
        if all(isinstance(value, str | Real | None) for value in vars(operation).values()):
            return self.plan.cached((self.kernels, operation), lambda: operation.steps(self))
        return operation.steps(self)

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

    def _slots_of(self, ids: Sequence[str]) -> NDArray[np.int32]:
        return self.plan.term_slots[self.ontology.locate(ids)]

    def _require_all(self, name: str, slots: NDArray[np.int32]) -> None:
        plan, missing = self.plan, np.setdiff1d(self.scored_slots(), slots)
        if len(missing):
            ids = [plan.columns[column] for column in plan.slot_columns[missing]]
            raise InputError(f"{name} has no value for {examples(ids)}. Give one a term.")


class Sweep:
    """A dense or CSR matrix of scores, ready for any number of operations.

    Parameters
    ----------
    scores : ndarray or csr_array of shape (n_proteins, n_columns)
        A pair that a CSR array repeats keeps its maximum.
    ontology : Ontology
    terms : iterable of str, optional
        The id of each column, by default ``ontology.terms``.
    proteins : sequence, optional
        What an error calls each row.
    absent : {"unscored", "zero"}
        As in `hierfast.reconcile`.
    table : TermMatrix, optional
        As in `Job`.
    n_jobs : int, optional

    Examples
    --------
    >>> from hierfast.methods import Max
    >>> Sweep(np.array([[0.2, 0.7]]), Ontology.from_edges([("a", "b")])).apply(Max())
    array([[0.7, 0.7]])
    """

    def __init__(
        self,
        scores: Any,
        ontology: Ontology,
        terms: Iterable[str] | None = None,
        *,
        proteins: Sequence[Any] | None = None,
        absent: Absent = "unscored",
        table: TermMatrix | None = None,
        n_jobs: int | None = None,
    ) -> None:
        require_choice("absent", absent, "unscored", "zero")
        self.is_sparse = hasattr(scores, "indptr")
        self.scores: Any = scores if self.is_sparse else np.asarray(scores)
        self.job = Job(ontology, plan_for(ontology, terms), working_dtype(scores.dtype), table)
        self.proteins, self.absent, self.n_jobs = proteins, absent, n_jobs

    def apply(self, operation: Operation, out: Matrix | None = None) -> Any:
        """Return the result of `operation`.

        Dense scores give a dense result, in `out` if that is given; it may be the scores
        themselves. Sparse scores give the stored pairs and their ancestors, without zeros.
        """
        if (scores := operation.rescore(self)) is self.scores:
            return self._apply(operation, out)
        rescored = copy(self)
        rescored.scores = scores
        return rescored._apply(operation, out)

    def require_within(self, low: float, high: float) -> None:
        """Refuse a score outside [low, high], or NaN."""
        if error := self._first_error(self.scores, 0, low, high):
            raise error

    def _apply(self, operation: Operation, out: Matrix | None) -> Any:
        if self.is_sparse:
            steps = self.job.steps_of(operation)
            self.require_within(0, 1)
            values = np.ascontiguousarray(self.scores.data, self.job.dtype)
            return self._run_sparse(steps, values, operation.overhead)
        if out is None:
            out = np.empty_like(self.scores, result_dtype(self.scores.dtype))
        elif np.may_share_memory(out, self.scores):
            return self._apply_in_place(operation, out)
        self._run_dense(operation, self.job.steps_of(operation), self.scores, out)
        return out

    def inspect(self, operation: Operation) -> None:
        """Run `operation` for what its steps record, and keep no result."""
        if self.is_sparse:
            self.apply(operation)
        else:
            self._run_dense(operation, self.job.steps_of(operation), self.scores, None)

    def with_ancestors(self) -> csr_array:
        """True for each stored pair of sparse scores, and for its ancestors."""
        return self._run_sparse([], None)

    def by_slot(self, row: int) -> Matrix:
        """One protein's scores as the steps see them."""
        plan = self.job.plan
        if not self.is_sparse:
            scores: Matrix = self.scores[row, plan.slot_columns].astype(self.job.dtype)
            np.maximum.at(scores, plan.merged[:, 0], scores[plan.merged[:, 1]])
            return scores
        pairs = self.scores[[row]]
        scores = np.full(len(plan.slots) + 1, np.nan, self.job.dtype)
        np.fmax.at(scores, plan.column_terms[pairs.indices], pairs.data)
        filled = Sweep(pairs, self.job.ontology, plan.columns, n_jobs=1).apply(FillAbsent())
        absent = filled.toarray()[0, plan.slot_columns[: len(plan.slots)]]
        return np.where(np.isnan(scores[:-1]), absent * (self.absent == "unscored"), scores[:-1])

    def _apply_in_place(self, operation: Operation, out: Matrix) -> Matrix:
        steps, scores = self.job.steps_of(operation), self.scores
        if (out.ctypes.data, out.strides) != (scores.ctypes.data, scores.strides):
            scores = scores.copy()
        self._run_dense(operation, [], scores, None)  # only checks, so bad input changes nothing
        try:
            self._run_dense(operation, steps, scores, out)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("Reconciling in place is partly done: only some rows were changed.")
            raise
        return out

    def _run_dense(
        self, operation: Operation, steps: Sequence[Step], scores: Matrix, out: Matrix | None
    ) -> None:
        """Check `scores`, run `steps` on them and write the result to `out`, if any."""
        job, n_threads = self.job, count_threads(self.n_jobs)
        if not len(scores):
            return
        reads = _is_direct(scores, job.dtype)
        writes = out is None or _is_direct(out, job.dtype)
        by_column = any(m is not None and _is_column_major(m) for m in (scores, out))
        streaming = writes and out is not None and out.nbytes >= _STREAMING_BYTES
        largest = LARGEST_SCORE if job.dtype.itemsize == 8 else _FLOAT32_MAX
        low, high = (-largest, largest) if operation.any_range else (0, 1)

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
                    error = self._first_error(scores[start:stop], start, low, high)
                    raise error or InputError("The scores changed while they were being read.")
                if target is not None and not writes:
                    target[...] = written

            return work

        cost = operation.relative_cost + operation.overhead // scores.shape[1] if steps else 1
        work = min(max(scores.size * cost // (4 * n_threads), _INLINE_WORK), _CHUNK_WORK) // cost
        if not (reads and writes):
            work = min(work, _CONVERTED_SCORES)
        n_tiles = max(1, work // scores.shape[1] // WIDEST_TILE)
        spread(make_worker, len(scores), n_tiles * WIDEST_TILE, n_threads)

    def _first_error(self, rows: Any, start: int, low: float, high: float) -> InputError | None:
        """The error for the first score outside [low, high] in `rows`, which begin at `start`."""
        if not (found := find_bad_score(rows, low, high)):
            return None
        row, column, value = start + found[0], *found[1:]
        term = self.job.plan.columns[column]
        if self.job.plan.column_terms[column] < 0 and float(value) > high and not self.is_sparse:
            return InputError(
                f"The column {term!r} names no term, and holds {value:g}. Remove "
                "it or, if it holds protein ids, make it the index with set_index."
            )
        protein = f"in row {row}" if self.proteins is None else self.proteins[row]
        return bad_score(value, protein, term)

    def _run_sparse(
        self, steps: Sequence[Step], values: Matrix | None, overhead: int = 0
    ) -> csr_array:
        """Run `steps` on the stored pairs and their ancestors; without `values`, list those."""
        from scipy.sparse import csr_array

        job, scores, n_threads = self.job, self.scores, count_threads(self.n_jobs)
        indptr = check_sparse_indices(scores).indptr.astype(np.int64)
        indices = np.ascontiguousarray(scores.indices, np.int32)
        counts = np.zeros(scores.shape[0], np.int64)
        capacity = _BUFFER_PAIRS + WIDEST_TILE * len(job.plan.slots)
        # Listing the ancestors pays once there are more labels to close than terms.
        is_worth_listing = values is None and len(indices) > len(job.plan.slots)
        ancestors = job.plan.few_ancestors if is_worth_listing else None

        def make_worker() -> Callable[[int, int], list[Piece]]:
            if values is None:
                closer = Closer(job.plan, ancestors)
            else:
                driver = job.kernels.SparseDriver(job.plan, steps, self.absent == "unscored")
            columns, results = np.empty(0, np.int32), np.empty(0, job.dtype)

            def work(start: int, stop: int) -> list[Piece]:
                nonlocal columns, results
                pieces: list[Piece] = []
                while start < stop:
                    if len(columns) < capacity - _BUFFER_PAIRS:
                        columns, results = (
                            np.empty(capacity, np.int32),
                            np.empty(capacity, job.dtype),
                        )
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

        n_rows = min(
            _CHUNK_PAIRS * len(counts) // (len(indices) + 1), _CHUNK_OVERHEAD // (overhead + 1)
        )
        n_tiles = n_rows // WIDEST_TILE + 1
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


def result_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Floats keep their precision; integers and booleans give float64."""
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise InputError(f"Scores must be real numbers of at most 64 bits, not of type {dtype}.")
    return np.dtype(f"f{dtype.itemsize}" if dtype.kind == "f" else "f8")


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The precision in which scores of `dtype` are computed."""
    return np.promote_types(result_dtype(dtype), np.float32)


def _is_direct(matrix: Matrix, dtype: np.dtype[Any]) -> bool:
    """Whether the kernel can take `matrix` as it lies in memory."""
    return matrix.dtype == dtype and matrix.flags.aligned and dtype.itemsize in matrix.strides


def _is_column_major(matrix: Matrix) -> bool:
    return bool(matrix.strides[1] != matrix.itemsize)


def _join(parts: list[Any], dtype: np.dtype[Any], n_threads: int) -> Matrix:
    """`np.concatenate` on several threads: most of its time goes to fresh pages."""
    ends = np.cumsum([0, *map(len, parts)])
    joined = np.empty(ends[-1], dtype)

    def join(start: int, stop: int) -> None:
        np.concatenate(parts[start:stop], out=joined[ends[start] : ends[stop]])

    spread(lambda: join, len(parts), len(parts) // n_threads + 1, n_threads)
    return joined
