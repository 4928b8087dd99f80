"""Runs the learners' tasks on joblib, so that the caller may choose a cluster for them."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

from joblib import Parallel, delayed
from threadpoolctl import ThreadpoolController

from hierfast._kernels.threads import count_threads

Result = TypeVar("Result")

_libraries = cache(ThreadpoolController)  # finding them takes milliseconds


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
