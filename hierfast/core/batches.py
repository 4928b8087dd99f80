"""Goes through rows a batch at a time, which bounds memory and lets Ctrl-C through.

Every long call shows its progress in one way: given ``verbose``, as a bar on standard error.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from threading import Lock
from typing import Any, TypeVar

import numpy as np

BATCH_VALUES = 1 << 22
"""How many values NumPy goes over in a few milliseconds."""

BLOCK_ROWS = 256
"""How many rows keep a matrix product efficient."""

Item = TypeVar("Item")


def row_slices(n_rows: int, n_values: int = 0, *, step: int | None = None) -> list[slice]:
    """Cut `n_rows` into one slice or more.

    Each has `step` rows or, by default, about `BATCH_VALUES` of the `n_values` in all rows.
    """
    step = BATCH_VALUES * n_rows // (n_values + 1) + 1 if step is None else max(step, 1)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows or 1, step)]


def concat(parts: Iterable[Any], n_rows: int) -> Any:
    """Stack dense or CSR `parts` that have `n_rows` in all. Dense ones are freed as they come."""
    others = iter(parts)
    first = next(others)
    if first.shape[0] == n_rows:
        list(others)  # a generator may have to clean up
        return first
    if not isinstance(first, np.ndarray):
        from scipy.sparse import vstack

        return vstack([first, *others], format="csr")
    whole, done = np.empty((n_rows, *first.shape[1:]), first.dtype), 0
    for part in chain([first], others):
        whole[done : done + len(part)] = part
        done += len(part)
    return whole


@contextmanager
def progress_bar(
    verbose: int, unit: str, total: int | None = None
) -> Iterator[Callable[[int], object]]:
    """Give a function that any thread may call to advance the bar by so many of `unit`."""
    if not verbose:
        yield lambda count: None
        return
    from tqdm import tqdm

    def advance(count: int) -> None:
        with lock:
            bar.update(count)

    lock = Lock()
    with tqdm(total=total, unit=f" {unit}") as bar:
        yield advance


def progress(
    items: Iterable[Item],
    verbose: int,
    unit: str,
    total: int | None = None,
    size: Callable[[Item], int] | None = None,
) -> Iterator[Item]:
    """Yield `items`, and count each when its consumer is done: as one `unit`, or by its `size`."""
    if total is None and size is None and hasattr(items, "__len__"):
        total = items.__len__()
    with progress_bar(verbose, unit, total) as advance:
        for item in items:
            yield item
            advance(size(item) if size else 1)
