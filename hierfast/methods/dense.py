"""Runs steps over a dense matrix: chunks, threads, conversions and value checks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hierfast._kernels.threads import count_threads, spread
from hierfast.errors import InputError, bad_score
from hierfast.methods.method import Job, Method
from hierfast.ontology import Ontology
from hierfast.ontology.plan import plan_for

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step

Matrix = NDArray[Any]

_INLINE_WORK = 1 << 20  # in scores times cost: less than this is not worth a thread
_CHUNK_WORK = 1 << 25  # the most between two looks at Ctrl-C
_CONVERTED_SCORES = 1 << 19  # in a chunk that has to be copied first
_STREAMING_BYTES = 1 << 23  # a smaller result is better off in the caches
_TILE_BYTES = 6 << 20  # a thread's tiles for a column-major matrix
WIDEST_TILE = 16
_FLOAT32_MAX = float(np.finfo(np.float32).max)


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
