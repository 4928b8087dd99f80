"""The one table writer, for batches of scores and for tables of results."""

import gzip
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import IO

import polars as pl

from hierfast.core.containers import Scores
from hierfast.core.files import FilePath, is_zipped, open_output, suffix
from hierfast.core.parallel import count_threads, require_polars, spread
from hierfast.errors import InputError
from hierfast.io.formats import OutputFile, writer_for
from hierfast.io.text import MISLEADING_START, guard

_GZIP_BYTES = 1 << 22


class TableSink(ABC):
    """Writes a frame for each batch, as text or as Parquet."""

    has_header = False
    is_for_people = True
    """Whether its text is quoted, and guarded from being taken for formulas."""
    has_exponents: bool | None = None
    """None lets each score be the shortest decimal that reads back the same."""
    is_collected = False
    """Whether the frames wait on disk, for `finish` to make the table of them."""

    def __init__(self, file: OutputFile) -> None:
        require_polars()
        self.file, path = file, file.workspace.path
        self._is_parquet = suffix(path) == ".parquet"
        if self._is_parquet and is_zipped(path):
            raise InputError("Only text can be zipped, not .parquet. Leave out .gz.")
        self._stream = file.workspace.open("output", path)
        self._state = file.workspace.state
        self._state.setdefault("parts", 0)

    @abstractmethod
    def frame(self, batch: Scores) -> pl.DataFrame:
        """The rows of a batch."""

    def finish(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """The table that is made of all the collected rows."""
        return rows

    def preamble(self) -> str:
        """The lines before the first row."""
        return ""

    def texts(self, name: str, values: Sequence[str]) -> pl.Series:
        """A column of ids or names, in the form in which they are written."""
        column = pl.Series(name, values, pl.String)
        if not self.is_for_people:
            for text in column.filter(column.str.contains(r"[\t\r\n]")).head(1):
                raise InputError(f"This format cannot hold {text!r}, with its tab or line break.")
        elif not self._is_parquet and column.str.contains(f"^{MISLEADING_START}").any():
            return pl.Series(name, list(map(guard, values)))
        return column

    def write(self, batch: Scores) -> None:
        frame, state = self.frame(batch), self._state
        if self._is_parquet or self.is_collected:
            state["group"] = max(state.get("group", 1), len(frame))
            frame.write_ipc(self._part(state["parts"]), compression="lz4")
        else:
            self._write_text(frame, is_first=not state["parts"])
        state["parts"] += 1

    def close(self) -> None:
        if not (self._is_parquet or self.is_collected):
            return
        rows = pl.scan_ipc(list(map(self._part, range(self._state["parts"]))), glob=False)
        if self.is_collected:
            self._write_text(self.finish(rows).collect(), is_first=True)
            return
        try:
            rows.sink_parquet(self._stream, row_group_size=self._state["group"])
        except pl.exceptions.ComputeError as error:  # how Polars reports a failed write
            path = self.file.workspace.path
            raise OSError(f"Cannot write {path} ({error}). The disk may be full") from None

    def _part(self, number: int) -> Path:
        return self.file.workspace.folder / f"{number}.arrow"

    def _write_text(self, frame: pl.DataFrame, is_first: bool) -> None:
        path, text = self.file.workspace.path, BytesIO()
        stream: IO[bytes] = text if is_zipped(path) else self._stream
        if is_first and (preamble := self.preamble()):
            stream.write(preamble.encode())
            stream.flush()
        frame.write_csv(
            stream,
            separator=_separator(path),
            include_header=self.has_header and is_first,
            float_scientific=self.has_exponents,
            quote_style="necessary" if self.is_for_people else "never",
        )
        if stream is text:
            self._stream.writelines(_zipped(text.getbuffer(), self.file.n_jobs))


def _separator(path: FilePath) -> str:
    return "," if suffix(path) == ".csv" else "\t"


def _zipped(text: memoryview, n_jobs: int | None) -> list[bytes]:
    """Gzip members, which may follow one another in a file."""

    def compress(start: int, stop: int) -> bytes:
        return gzip.compress(text[start:stop], 2, mtime=0)

    return spread(lambda: compress, len(text) or 1, _GZIP_BYTES, count_threads(n_jobs))


def write_results(tables: Mapping[str, pl.DataFrame], folder: Path) -> None:
    """Write each table as cafaeval's ``evaluation_NAME.tsv``. None appears until all do."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        for name, table in tables.items():
            stream = files.enter_context(open_output(folder / f"evaluation_{name}.tsv"))
            _as_text(table).write_csv(stream, separator="\t", float_scientific=False)


def write_table(parts: Iterable[pl.DataFrame], path: FilePath) -> None:
    """Write frames one below the other under one header: with commas for ``.csv``, else tabs."""
    if (found := writer_for(path)).name != "long":
        raise InputError(f"This table cannot be written as {found.title}. Use .tsv or .csv.")
    with open_output(path) as stream:
        for number, part in enumerate(parts):
            text = _as_text(part).write_csv(separator=_separator(path), include_header=not number)
            stream.write(text.encode())


def _as_text(table: pl.DataFrame) -> pl.DataFrame:
    """`table` with its text kept from being taken for formulas. Empty text is an empty cell."""
    return table.with_columns(
        pl.Series(column.name, [guard(text) if text else None for text in column], pl.String)
        for column in table
        if column.dtype == pl.String
    )
