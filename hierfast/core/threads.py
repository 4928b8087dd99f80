"""Spreads ranges of proteins over threads made for one call.

Nothing outlives the call, so a fork or a concurrent caller finds no shared state.
"""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from hierfast.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Future

Result = TypeVar("Result")

_PATIENCE_SECONDS = 5
_WAKE_SECONDS = 0.1  # once Polars is loaded, only a wait with a timeout hears Ctrl-C

# Only the main thread gets Ctrl-C. The others see it here: a list for each call that they work
# for, which is not empty once that call has been given up.
_callers: ContextVar[tuple[list[bool], ...]] = ContextVar("callers", default=())


def stop_if_abandoned() -> None:
    """Pass Ctrl-C on to this thread. A long loop in a worker calls it between steps."""
    if any(_callers.get()):
        raise KeyboardInterrupt


def spread(
    make_worker: Callable[[], Callable[[int, int], Result]],
    n_items: int,
    chunk: int,
    n_threads: int,
) -> list[Result]:
    """Call ``worker(start, stop)`` on each chunk of ``range(n_items)``; results in order.

    Each thread makes its own worker. The calling thread is one of them, so a single
    chunk runs inline and Ctrl-C gets through between chunks. Of several errors, that
    of the earliest chunk is raised.
    """
    starts = range(0, n_items, chunk)
    stop_if_abandoned()
    if len(starts) == 1:
        return [make_worker()(0, n_items)]
    remaining = iter(starts)
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}
    callers = (*_callers.get(), abandoned := list[bool]())

    def work() -> None:
        start = -1
        try:
            worker = make_worker()
            for start in remaining:
                stop_if_abandoned()
                results[start] = worker(start, min(start + chunk, n_items))
                if errors:
                    break
        except Exception as error:
            errors[start] = error

    def assist() -> None:
        _callers.set(callers)
        try:
            work()
        except BaseException as error:
            errors[-2] = error

    helpers = [threading.Thread(target=assist) for _ in range(min(n_threads, len(starts)) - 1)]
    try:
        for helper in helpers:
            helper.start()
        work()
        for helper in helpers:
            while helper.is_alive():
                helper.join(_WAKE_SECONDS)
    except BaseException:
        abandoned.append(True)
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()
        raise
    if errors:
        raise errors[min(errors)]
    return [results[start] for start in starts]


def result_of(future: "Future[Result]") -> Result:
    """Wait for `future` without going deaf to Ctrl-C."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(_WAKE_SECONDS)
    return future.result()


def ahead(items: Iterable[Result]) -> Iterator[Result]:
    """`items`, each made on another thread while the one before it is being used."""
    from concurrent.futures import ThreadPoolExecutor, wait

    source = ([item] for item in items)
    callers = (*_callers.get(), abandoned := list[bool]())
    thread = ThreadPoolExecutor(1, initializer=_callers.set, initargs=(callers,))
    coming = thread.submit(lambda: next(source, []))
    try:
        while found := result_of(coming):
            stop_if_abandoned()
            coming = thread.submit(lambda: next(source, []))
            yield found.pop()
    except BaseException:
        # The garbage collector may get here from inside any lock, so a join could deadlock.
        abandoned.append(True)
        thread.shutdown(wait=False)
        wait([coming], _PATIENCE_SECONDS)
        raise
    thread.shutdown()


def count_threads(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a number of threads. As in joblib, -1 means all cores."""
    if n_jobs is None:
        if _inside_dask_task():
            return 1
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(_cores(), int(limit)) if limit.isdecimal() and int(limit) else _cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs is {n_jobs!r}. Give a number of threads, or None for all cores.")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _cgroup_quota() or cores)


@cache
def _cgroup_quota(root: Path = Path("/sys/fs/cgroup")) -> int | None:
    """The cores that a container's quota pays for, under cgroup v2 or v1."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = " ".join((root / name).read_text() for name in names).split()
        except OSError:
            continue
        return math.ceil(int(quota) / int(period)) if quota.isdecimal() else None
    return None


def _inside_dask_task() -> bool:
    """Every Dask scheduler runs a task through one module, and none leaves another trace."""
    frame = sys._getframe() if "dask" in sys.modules else None
    while frame and frame.f_globals.get("__name__") != "dask._task_spec":
        frame = frame.f_back
    return frame is not None
