"""Progress bars for those who ask with ``verbose``."""

from collections.abc import Callable, Iterable
from threading import Lock
from typing import TypeVar

from hierfast._kernels.threads import spread

Item = TypeVar("Item")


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
