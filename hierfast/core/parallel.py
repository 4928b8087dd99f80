"""Runs work on several threads: the kernels on plain ones, and estimators through joblib.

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
from typing import TYPE_CHECKING, Any, TypeVar

from hierfast.core.batches import BLOCK_ROWS, concat, progress_bar, row_slices
from hierfast.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Future

Result = TypeVar("Result")

_POLARS_THREADS = b"polars-0", b"async-executor"
_SHUTDOWN_SECONDS = 5  # how long an abandoned `prefetch` waits for the item in progress
_WAKE_SECONDS = 0.1  # once Polars is loaded, Ctrl-C interrupts only a wait with a timeout

# Only the main thread receives Ctrl-C. Another thread finds here one event for each enclosing
# call that it works for, which is set when that call is abandoned.
_callers: ContextVar[tuple[threading.Event, ...]] = ContextVar("callers", default=())
_polars_threads = {"started": False, "lost": False}


def count_threads(n_jobs: int | None) -> int:
    """Turn `n_jobs` into a number of threads. As in joblib, -1 means all cores."""
    if n_jobs is None:
        return 1 if _called_by_dask() else _default_threads()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs is {n_jobs!r}. Give a number of threads, or None for all cores.")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


def limit_threads(n_jobs: int | None) -> None:
    """Make `n_jobs` the number of threads of this whole process, for the command line.

    Polars sizes its pool only once, so this must come before it is imported.
    """
    count = str(count_threads(n_jobs))
    for name in ("OMP_NUM_THREADS", "POLARS_MAX_THREADS"):
        if n_jobs is not None or name not in os.environ:
            os.environ[name] = count


def require_polars() -> None:
    """Fail at once where Polars would wait for ever for threads that a fork left behind."""
    if _polars_threads["lost"]:
        raise RuntimeError(
            "Tables cannot be read or written in a process that was forked after Polars had been "
            "used. Start workers with multiprocessing.get_context('spawn')."
        )


def spread(
    make_worker: Callable[[], Callable[[int, int], Result]],
    n_items: int,
    chunk: int,
    n_threads: int,
    verbose: int = 0,
    unit: str = "proteins",
) -> list[Result]:
    """Call ``worker(start, stop)`` on each chunk of ``range(n_items)``; results in order.

    Each thread makes its own worker. The calling thread is one of them, so a single
    chunk runs inline and Ctrl-C gets through between chunks. Of several errors, that
    of the earliest chunk is raised. If `verbose`, a bar counts the finished items in `unit`.
    """
    if verbose:
        with progress_bar(verbose, unit, n_items) as advance:
            return spread(lambda: _counting(make_worker(), advance), n_items, chunk, n_threads)
    starts = range(0, n_items, chunk)
    stop_if_abandoned()
    if len(starts) == 1:
        return [make_worker()(0, n_items)]
    remaining = iter(starts)
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}
    callers = (*_callers.get(), abandoned := threading.Event())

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

    def help_out() -> None:
        _callers.set(callers)
        try:
            work()
        except BaseException as error:
            errors[-2] = error

    helpers = [threading.Thread(target=help_out) for _ in range(min(n_threads, len(starts)) - 1)]
    try:
        for helper in helpers:
            helper.start()
        work()
        for helper in helpers:
            while helper.is_alive():
                helper.join(_WAKE_SECONDS)
    except BaseException:
        abandoned.set()
        for helper in filter(threading.Thread.is_alive, helpers):
            helper.join()
        raise
    if errors:
        raise errors[min(errors)]
    return [results[start] for start in starts]


def map_threads(
    function: Callable[..., Result], arguments: Iterable[tuple[Any, ...]], n_jobs: int | None
) -> list[Result]:
    """Return ``function(*task)`` for each of `arguments`, always on this process's threads."""
    tasks = list(arguments)
    return spread(lambda: lambda k, _: function(*tasks[k]), len(tasks), 1, count_threads(n_jobs))


def prefetch(items: Iterable[Result]) -> Iterator[Result]:
    """Yield `items`, making each on another thread while the one before it is being used."""
    from concurrent.futures import ThreadPoolExecutor, wait

    source = ([item] for item in items)
    callers = (*_callers.get(), abandoned := threading.Event())
    thread = ThreadPoolExecutor(1, initializer=_callers.set, initargs=(callers,))
    pending = thread.submit(lambda: next(source, []))
    try:
        while found := result_of(pending):
            stop_if_abandoned()
            pending = thread.submit(lambda: next(source, []))
            yield found.pop()
    except BaseException:
        # The garbage collector may get here from inside any lock, so a join could deadlock.
        abandoned.set()
        thread.shutdown(wait=False)
        wait([pending], _SHUTDOWN_SECONDS)
        raise
    thread.shutdown()


def result_of(future: "Future[Result]") -> Result:
    """Wait for the result of `future` in a way that Ctrl-C can interrupt."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(_WAKE_SECONDS)
    return future.result()


def stop_if_abandoned() -> None:
    """Raise KeyboardInterrupt if the caller was interrupted. Workers call this between steps."""
    if any(map(threading.Event.is_set, _callers.get())):
        raise KeyboardInterrupt


def run_tasks(
    function: Callable[..., Result],
    arguments: Iterable[tuple[Any, ...]],
    n_jobs: int | None,
    prefer: str = "threads",
) -> Iterator[Result]:
    """Yield ``function(*task)`` for each of `arguments` in order, on the user's joblib backend.

    Each task has one BLAS thread, so its bits do not depend on `n_jobs`.
    """
    from joblib import Parallel, delayed

    parallel = Parallel(count_threads(n_jobs), prefer=prefer, return_as="generator")
    # The limit is process-wide. Without this outer one, the first task to end would lift it.
    with one_blas_thread():
        yield from parallel(delayed(_with_one_blas_thread)(function, *task) for task in arguments)


def map_rows(
    function: Callable[[slice], Any], n_rows: int, n_jobs: int | None, step: int = BLOCK_ROWS
) -> Any:
    """Call `function` on each slice of `step` rows, and stack the matrices that it returns.

    The slices never depend on the number of threads, and so neither does the result.
    """
    parts = row_slices(n_rows, step=step)
    return concat(run_tasks(function, zip(parts), min(count_threads(n_jobs), len(parts))), n_rows)


def one_blas_thread() -> Any:
    """A context in which matrix products run on the thread that asks for them."""
    return _thread_pools().limit(limits=1, user_api="blas")


def _counting(
    worker: Callable[[int, int], Result], advance: Callable[[int], object]
) -> Callable[[int, int], Result]:
    def work(start: int, stop: int) -> Result:
        result = worker(start, stop)
        advance(stop - start)
        return result

    return work


def _default_threads() -> int:
    return min(_cores(), _setting("OMP_NUM_THREADS") or _cores())


def _allowed_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _cores() -> int:
    cores = _allowed_cores()
    return min(cores, _cgroup_quota() or cores, _setting("SLURM_CPUS_PER_TASK") or cores)


def _setting(name: str) -> int:
    """The number that an environment variable starts with, or 0."""
    text = os.environ.get(name, "").partition(",")[0].strip()
    return int(text) if text.isdecimal() else 0


@cache
def _cgroup_quota(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int | None:
    """The fewest cores that this process's cgroup or any above it allows, under v2 or v1."""
    groups, quotas = {Path()}, []
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if {"", "cpu"} & set(controllers.split(",")):
                own = Path(name.lstrip("/"))
                groups |= {own, *own.parents}
    for group in groups:
        version_1 = [root / "cpu" / group / f"cpu.cfs_{it}_us" for it in ("quota", "period")]
        for files in ([root / group / "cpu.max"], version_1):
            with suppress(OSError):
                quota, period = " ".join(map(Path.read_text, files)).split()
                if quota.isdecimal():
                    quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas, default=None)


def _called_by_dask() -> bool:
    """Whether Dask's code is on the call stack. Its schedulers then use the cores already.

    Dask has no public way to ask whether a task is running, except on a distributed worker.
    """
    frame = sys._getframe() if "dask" in sys.modules else None
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] != "dask":
        frame = frame.f_back
    return frame is not None


@cache  # finding the libraries takes milliseconds
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _with_one_blas_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    with one_blas_thread():
        return function(*arguments)


def _look_for_polars_threads() -> None:
    """Importing Polars is harmless to a fork. Its first real work starts the threads."""
    for name in Path("/proc/self/task").glob("*/comm") if "polars" in sys.modules else ():
        with suppress(OSError):
            _polars_threads["started"] |= name.read_bytes().startswith(_POLARS_THREADS)


os.register_at_fork(
    before=_look_for_polars_threads,
    after_in_child=lambda: _polars_threads.update(lost=_polars_threads["started"]),
)
# Polars reads this when it is imported, and knows nothing of the other settings.
if _default_threads() < _allowed_cores():
    os.environ.setdefault("POLARS_MAX_THREADS", str(_default_threads()))
