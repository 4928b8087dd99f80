"""Dask arrays and clusters. Dask only schedules the work."""

import logging
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import numpy as np

from hierfast.core.containers import Scores
from hierfast.core.parallel import prefetch
from hierfast.errors import InputError, MissingExtraError

_BLOCK_BYTES = 1 << 27

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Dask tells glibc to return freed memory to the system at once. Fetching fresh pages for
# every batch then takes longer than reconciling it.
_KEEP_FREED_MEMORY = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 1 << 25,
}


def map_blocks(
    function: Callable[[Any, Any, int], Any], shared: Any, array: Any, dtype: np.dtype[Any]
) -> Any:
    """Map ``function(shared, block, first_row)`` lazily over `array`, keeping its shape."""
    blocks = _with_whole_rows(array)
    starts = np.nan_to_num(np.cumsum([0, *blocks.chunks[0]])).astype(int)
    meta = np.empty((0, 0), dtype)
    return blocks.map_blocks(_apply, function, _as_node(shared), _as_node(starts), meta=meta)


def sum_blocks(function: Callable[[Any, Scores], Any], shared: Any, scores: Scores) -> Any:
    """The sum of ``function(shared, batch)`` over the blocks of lazy `scores`."""
    from dask.delayed import delayed

    blocks = _with_whole_rows(scores.values)
    common, terms = _as_node(shared), _as_node(scores.terms)
    ends = np.cumsum(blocks.chunks[0]).tolist()
    batches = (
        delayed(Scores)(block, _as_node(scores.proteins[start:stop]), terms)
        for block, start, stop in zip(blocks.to_delayed()[:, 0], [0, *ends], ends, strict=False)
    )
    parts = [delayed(function)(common, batch) for batch in batches]
    while len(parts) > 1:
        parts = [sum(parts[k + 1 : k + 8], parts[k]) for k in range(0, len(parts), 8)]
    return parts[0].compute()


def map_in_order(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
    client: Any = None,
) -> Iterator[Result]:
    """Yield ``function(shared, item)`` for each item, with only a few in progress at a time.

    Making the items, computing and consuming the results all overlap. On the cluster
    of a Dask `client`, `shared` travels to each worker once.
    """
    if client is None:
        return prefetch(function(shared, item) for item in prefetch(items))
    return _on_cluster(function, shared, prefetch(items), client)


@contextmanager
def connect(scheduler: str | None, n_workers: int | None) -> Iterator[Any]:
    """Give a client of `scheduler` or of a new local cluster, or None if neither is asked for."""
    if scheduler is None and n_workers is None:
        yield None
        return
    if scheduler is not None and n_workers is not None:
        raise InputError("Give --scheduler for a cluster that exists, or --workers, but not both.")
    try:
        import dask.config
        import distributed
    except ImportError:
        raise MissingExtraError("Clusters", "scale") from None
    cluster: Any = distributed
    with ExitStack() as stack:
        if scheduler is None:
            stack.enter_context(dask.config.set(_KEEP_FREED_MEMORY))
            local = cluster.LocalCluster(
                n_workers=n_workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",  # None would serve its status on every interface
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            )
            scheduler = stack.enter_context(local)
        yield stack.enter_context(cluster.Client(scheduler, set_as_default=False))


def _with_whole_rows(array: Any) -> Any:
    """Rechunk `array` so that each block holds all the scores of its proteins."""
    if len(array.chunks[1]) == 1:
        return array
    if np.isnan(array.shape[0]):
        return array.rechunk({1: -1})
    fitting = max(1, _BLOCK_BYTES // array.shape[1] // array.dtype.itemsize)
    return array.rechunk({0: fitting, 1: -1} if max(array.chunks[0]) > fitting else {1: -1})


def _as_node(shared: Any) -> Any:
    """Make `shared` one node of the task graph, so that each worker fetches it once."""
    from dask.delayed import delayed

    return delayed(shared, traverse=False)


def _apply(block: Any, function: Any, shared: Any, starts: Any, block_id: tuple[int, int]) -> Any:
    return function(shared, block, int(starts[block_id[0]]))


def _on_cluster(function: Any, shared: Any, items: Iterable[Any], client: Any) -> Iterator[Any]:
    from concurrent.futures import CancelledError

    from distributed import KilledWorker

    def submit(*task: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a batch is large by design
            return client.submit(*task, pure=False)

    # Scattered data dies with its worker, but a task's result can be made again.
    sent = submit(_Opaque(shared))
    running: deque[Any] = deque()
    limit, next_check = 0, 0.0
    try:
        for item in items:
            running.append(submit(_call, function, sent, _Opaque(item)))
            if time.monotonic() > next_check:  # workers come and go
                limit, next_check = 2 * sum(client.nthreads().values()) + 1, time.monotonic() + 1
            while len(running) > limit:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except (KilledWorker, CancelledError) as error:
        raise ConnectionError(f"The cluster failed: {error}") from None


class _Opaque:
    """Wraps a large value, so that Dask does not search it for task keys."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def _call(function: Any, shared: Any, item: _Opaque) -> Any:
    return function(shared, item.value)
