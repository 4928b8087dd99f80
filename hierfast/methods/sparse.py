"""Runs steps over a sparse matrix, in time and memory that follow its pairs' ancestors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast._kernels.closure import Closer
from hierfast._kernels.threads import count_threads, spread
from hierfast.errors import bad_score
from hierfast.labelled import sound
from hierfast.methods.dense import WIDEST_TILE, Matrix
from hierfast.methods.method import Job

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step

_CHUNK_PAIRS = 1 << 15
_CHUNK_OVERHEAD = 1 << 25
_BUFFER_PAIRS = 1 << 20

Piece = tuple[NDArray[np.int32], Matrix | None]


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
