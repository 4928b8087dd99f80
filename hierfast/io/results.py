"""Tables of results, under the names that cafaeval gives them."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from hierfast.io.dialect import guard
from hierfast.io.files import open_output


def write_results(tables: Mapping[str, pl.DataFrame], folder: Path) -> None:
    """Write each table as ``evaluation_NAME.tsv``. None appears until all are written."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        for name, table in tables.items():
            texts = [
                pl.Series(column.name, list(map(guard, column)), pl.String)
                for column in table
                if column.dtype == pl.String
            ]
            stream = files.enter_context(open_output(folder / f"evaluation_{name}.tsv"))
            table.with_columns(texts).write_csv(stream, separator="\t", float_scientific=False)
