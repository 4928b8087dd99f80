"""Runs the learners' tasks on joblib, so that the caller may choose a cluster for them."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed
from sklearn.utils import gen_batches
from threadpoolctl import ThreadpoolController

from hierfast.core.containers import Floats
from hierfast.core.threads import count_threads, spread

Result = TypeVar("Result")

_libraries = cache(ThreadpoolController)  # finding them takes milliseconds

_ROWS = 256

Item = TypeVar("Item")


def run_tasks(
    function: Callable[..., Result],
    arguments: Iterable[tuple[Any, ...]],
    n_jobs: int | None,
    prefer: str = "threads",
) -> Iterator[Result]:
    """`function` of each of `arguments`, in order.

    Each task has one BLAS thread, so its bits do not depend on `n_jobs`.
    """
    parallel = Parallel(count_threads(n_jobs), prefer=prefer, return_as="generator")
    # The limit is the process's: without this one, a thread that ends would lift the others'.
    with one_blas_thread():
        yield from parallel(delayed(_alone)(function, *task) for task in arguments)


def one_blas_thread() -> Any:
    """A context in which matrix products run on the thread that asks for them."""
    return _libraries().limit(limits=1, user_api="blas")


def _alone(function: Callable[..., Result], *arguments: Any) -> Result:
    with one_blas_thread():
        return function(*arguments)


def blocks(n_rows: int, size: int = _ROWS) -> list[slice]:
    """Rows that are worked on together. They never depend on the number of threads."""
    return list(gen_batches(n_rows, size))


def by_blocks(
    function: Callable[[slice], Any], n_rows: int, n_jobs: int | None, size: int = _ROWS
) -> Iterator[Any]:
    """`function` of each of the `blocks`, in order."""
    parts = blocks(n_rows, size)
    n_threads = min(count_threads(n_jobs), len(parts))
    return run_tasks(function, zip(parts), n_threads)


def stacked(function: Callable[[slice], Any], shape: tuple[int, int], n_jobs: int | None) -> Floats:
    """The results of `by_blocks` in one array."""
    result = np.empty(shape, np.float32)
    for part, rows in zip(by_blocks(function, shape[0], n_jobs), blocks(shape[0]), strict=True):
        result[rows] = part
    return result


def shown(
    items: Iterable[Item], verbose: int, unit: str, total: int | None = None
) -> Iterable[Item]:
    """`items`, counted in `unit` on standard error if `verbose`."""
    if not verbose:
        return items
    from tqdm import tqdm

    return tqdm(items, total=total, unit=f" {unit}")


def spread_shown(
    make_worker: Callable[[], Callable[[int, int], Item]],
    n_items: int,
    chunk: int,
    n_threads: int,
    verbose: int,
    unit: str,
) -> list[Item]:
    """`spread`, with the finished items counted as `shown` does."""
    if not verbose:
        return spread(make_worker, n_items, chunk, n_threads)
    from tqdm import tqdm

    def make_counting_worker() -> Callable[[int, int], Item]:
        worker = make_worker()

        def work(start: int, stop: int) -> Item:
            result = worker(start, stop)
            with lock:
                bar.update(stop - start)
            return result

        return work

    lock = Lock()
    with tqdm(total=n_items, unit=f" {unit}") as bar:
        return spread(make_counting_worker, n_items, chunk, n_threads)
