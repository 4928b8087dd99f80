"""Scores in memory, some proteins at a time: copies stay small, and Ctrl-C gets through."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from hierfast.core.containers import Scores, row_slices


def batches(scores: Scores) -> Iterator[Scores]:
    """At least one batch. A dense one is a view."""
    for rows in row_slices(len(scores.proteins), scores.values.size):
        yield Scores(scores.values[rows], scores.proteins[rows], scores.terms)


def map_batches(function: Callable[[Scores], Any], scores: Scores) -> Any:
    """The matrices that `function` makes of each batch, as one."""
    return stacked(map(function, batches(scores)), len(scores.proteins))


def stacked(parts: Iterable[Any], n_rows: int) -> Any:
    """Dense or CSR `parts`, one below the other. Dense ones are let go as they come."""
    others = iter(parts)
    first = next(others)
    if first.shape[0] == n_rows:
        return first
    if not isinstance(first, np.ndarray):
        from scipy.sparse import vstack

        return vstack([first, *others], format="csr")
    whole, done = np.empty((n_rows, first.shape[1]), first.dtype), 0
    for part in chain([first], others):
        whole[done : done + len(part)] = part
        done += len(part)
    return whole
