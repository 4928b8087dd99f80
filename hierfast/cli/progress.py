"""A progress bar, on a terminal only."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from hierfast.labelled import Kind


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int | None], None]]:
    """A function to call with the number of proteins done, and their total if known."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from tqdm import tqdm

    with tqdm(unit=" proteins", unit_scale=True, leave=False) as bar:

        def show(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


def with_progress(batches: Iterable[Kind], total: int | None = None) -> Iterator[Kind]:
    """The `batches`, each counted once its consumer is done with it."""
    done = 0
    with progress_bar() as show:
        for batch in batches:
            yield batch
            show(done := done + len(batch.proteins), total)
