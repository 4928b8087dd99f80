"""Parquet files, long or wide."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from hierfast.core.containers import Scores
from hierfast.core.files import readable
from hierfast.errors import InputError
from hierfast.io.long import add_frame, long_columns, text_columns
from hierfast.io.npy import BATCH_BYTES
from hierfast.io.pairs import BATCH_ROWS, Pairs
from hierfast.io.text import LIKE_PROTEIN_HEADING, best_headed, is_index, names_proteins
from hierfast.io.wide import refuse_summaries

_FAULTS = pl.exceptions.PolarsError, pl.exceptions.PanicException


class ParquetReader:
    """A Parquet file, or its bytes, read a slice of rows at a time."""

    def __init__(self, source: Path | bytes, name: str) -> None:
        self._name = name
        with readable(self._name, *_FAULTS):
            self._table = pl.scan_parquet(source, glob=False, hive_partitioning=False)
            self._schema = self._table.collect_schema()
            self.n_rows: int = self._table.select(pl.len()).collect().item()

    def read_long(self, pairs: Pairs, roles: list[str]) -> bool:
        """Add the rows to `pairs`, if the file is a long table with these `roles`."""
        names = long_columns(self._schema.names(), text_columns(self._schema), roles)
        for frame in self._slices(self._table.select(names), BATCH_ROWS) if names else ():
            add_frame(pairs, frame)
        return names is not None

    def read_wide(self) -> Iterator[Scores]:
        names = self._schema.names()
        labels = [
            name for name, is_text in zip(names, text_columns(self._schema), strict=True) if is_text
        ]
        # pandas stores its index last. It holds the ids, unless another column does.
        indices = list(filter(is_index, names))
        named = [names[k] for k in best_headed(names[:1], [LIKE_PROTEIN_HEADING])]
        labels = labels or named or list(filter(names_proteins, names))[:1] or indices[:1]
        if len(labels) > 1:
            raise InputError(
                f"{self._name} has the text columns {', '.join(labels[:5])}. Keep one for the "
                "protein ids, or name three columns protein, term and score."
            )
        start = 0
        # Each slice costs time for every column, so they are longer than other batches.
        for frame in self._slices(self._table, max(1, BATCH_BYTES // len(names))):
            numbers = pl.Series(np.arange(start, start + len(frame)))
            proteins = frame.drop_in_place(labels[0]) if labels else numbers
            if proteins.has_nulls():
                raise InputError(f"{self._name} has a row without a protein id. Remove it.")
            frame = frame.drop(indices, strict=False)
            batch = Scores(frame.to_numpy(), proteins.cast(pl.String).to_list(), frame.columns)
            refuse_summaries(self._name, batch.proteins)
            yield batch
            start += len(frame)

    def read_frame(self) -> pl.DataFrame:
        with readable(self._name, *_FAULTS):
            return self._table.collect()

    def _slices(self, table: pl.LazyFrame, size: int) -> Iterator[pl.DataFrame]:
        for start in range(0, max(self.n_rows, 1), size):
            with readable(self._name, *_FAULTS):
                frame = table.slice(start, size).collect()
            yield frame
