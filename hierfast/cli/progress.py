"""A progress bar, on a terminal only."""

import sys
from collections.abc import Iterator

from hierfast.io.sources import Source
from hierfast.labelled import Scores


def with_progress(source: Source) -> Iterator[Scores]:
    """The batches of `source`, each counted once its consumer is done with it."""
    if not sys.stderr.isatty():
        yield from source.batches
        return
    from tqdm import tqdm

    with tqdm(total=source.n_proteins, unit=" proteins", unit_scale=True, leave=False) as bar:
        for batch in source.batches:
            yield batch
            bar.update(len(batch.proteins))
