"""Dask arrays as batches of proteins."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from hierfast.labelled import Scores

_dask: Any = dask
_BLOCK_BYTES = 1 << 27


def whole_rows(array: Any) -> Any:
    """`array` in blocks that each hold all the scores of their proteins."""
    if len(array.chunks[1]) == 1:
        return array
    if np.isnan(array.shape[0]):
        return array.rechunk({1: -1})
    fitting = max(1, _BLOCK_BYTES // array.shape[1] // array.dtype.itemsize)
    return array.rechunk({0: fitting, 1: -1} if max(array.chunks[0]) > fitting else {1: -1})


def once(shared: Any) -> Any:
    """`shared` as one node of the graph, so that each worker fetches it once."""
    return _dask.delayed(shared, traverse=False)


def map_rows(
    function: Callable[[Any, Any, int], Any], shared: Any, array: Any, dtype: np.dtype[Any]
) -> Any:
    """A lazy ``function(shared, block, first_row)`` that keeps each block's shape."""
    blocks = whole_rows(array)
    starts = np.nan_to_num(np.cumsum([0, *blocks.chunks[0]])).astype(int)
    meta = np.empty((0, 0), dtype)
    return blocks.map_blocks(_apply, function, once(shared), once(starts), meta=meta)


def _apply(block: Any, function: Any, shared: Any, starts: Any, block_id: tuple[int, int]) -> Any:
    return function(shared, block, int(starts[block_id[0]]))


def reduce_rows(function: Callable[[Any, Scores], Any], shared: Any, scores: Scores) -> Any:
    """The sum of ``function(shared, batch)`` over the blocks of lazy `scores`."""
    blocks, common, terms = whole_rows(scores.values), once(shared), once(scores.terms)
    ends = np.cumsum(blocks.chunks[0]).tolist()
    parts = [
        _dask.delayed(function)(
            common, _dask.delayed(Scores)(block, once(scores.proteins[start:stop]), terms)
        )
        for block, start, stop in zip(blocks.to_delayed()[:, 0], [0, *ends], ends, strict=False)
    ]
    while len(parts) > 1:
        parts = [sum(parts[k + 1 : k + 8], parts[k]) for k in range(0, len(parts), 8)]
    return parts[0].compute()
