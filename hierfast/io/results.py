"""Tables of results, for people and their spreadsheets."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from hierfast.errors import InputError
from hierfast.io.files import FilePath, separator_for, suffix
from hierfast.io.sinks import MATRIX_FORMATS
from hierfast.io.text.dialect import guard
from hierfast.io.workspace import open_output


def write_results(tables: Mapping[str, pl.DataFrame], folder: Path) -> None:
    """Write each table as cafaeval's ``evaluation_NAME.tsv``. None appears until all do."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        for name, table in tables.items():
            stream = files.enter_context(open_output(folder / f"evaluation_{name}.tsv"))
            _as_text(table).write_csv(stream, separator="\t", float_scientific=False)


def write_table(parts: Iterable[pl.DataFrame], path: FilePath) -> None:
    """Write frames one below the other under one header: with commas for ``.csv``, else tabs."""
    if (kind := suffix(path)) in (*MATRIX_FORMATS, ".parquet"):
        raise InputError(f"This table is written as text, not as {kind}. Use .tsv or .csv.")
    separator = separator_for(path)
    with open_output(path) as stream:
        for number, part in enumerate(parts):
            text = _as_text(part).write_csv(separator=separator, include_header=not number)
            stream.write(text.encode())


def _as_text(table: pl.DataFrame) -> pl.DataFrame:
    """`table` with its text kept from being taken for formulas. Empty text is an empty cell."""
    return table.with_columns(
        pl.Series(column.name, [guard(text) if text else None for text in column], pl.String)
        for column in table
        if column.dtype == pl.String
    )
