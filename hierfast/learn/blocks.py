"""Work on a few rows at a time, which bounds memory and lets Ctrl-C through."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from hierfast._kernels.threads import count_threads
from hierfast.learn.base import Floats
from hierfast.learn.tasks import run_tasks

_ROWS = 256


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
