"""Converts pandas and Polars long tables to sparse `Scores`, and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from hierfast.io.frames import add_frame, long_columns, text_columns
from hierfast.io.pairs import Pairs
from hierfast.io.sources import stack
from hierfast.labelled import Scores
from hierfast.ontology import Ontology
from hierfast.ranking import ranked


def from_long_frame(
    frame: Any, ontology: Ontology, roles: list[str]
) -> tuple[Scores, Callable[[Scores], Any]] | None:
    """The scores in `frame` and the way back to such a frame; None if it is not long."""
    is_polars = isinstance(frame, pl.DataFrame)
    is_text = (
        text_columns(frame.schema) if is_polars else [d.kind not in "biuf" for d in frame.dtypes]
    )
    names = long_columns(list(frame.columns), is_text, roles)
    if names is None:
        return None
    with Pairs("The table", ontology) as pairs:
        add_frame(pairs, frame.select(names) if is_polars else _from_pandas(frame, names))
        scores = stack(list(pairs.batches()))
        if "score" in roles:
            pairs.report_repeats()

    def back(result: Scores) -> Any:
        rows = ranked(result, ontology).values.tocoo()
        columns = dict(zip(names, [rows.row, rows.col, rows.data], strict=False))
        for name, ids in zip(names, [result.proteins, result.terms], strict=False):
            column = frame[name]
            if is_polars:
                labels = pl.Series(ids, dtype=pl.String)
                is_number = column.dtype.is_numeric()
                columns[name] = (labels.cast(column.dtype) if is_number else labels).gather(
                    columns[name]
                )
            else:
                dtype = column.dtype if column.dtype.kind in "iu" else object
                columns[name] = np.array(ids, object).astype(dtype).take(columns[name])
        return type(frame)({name: columns[name] for name in frame.columns if name in columns})

    return scores, back


def _from_pandas(frame: Any, names: list[Any]) -> pl.DataFrame:
    columns = []
    for name in names[:2]:
        codes, distinct = frame[name].factorize()
        columns.append(pl.Series([*map(str, distinct), None], dtype=pl.String).gather(codes))
    for name in names[2:]:
        column = frame[name]
        is_nullable = column.dtype.kind in "biuf" and not isinstance(column.dtype, np.dtype)
        columns.append(pl.Series(column.to_numpy(float) if is_nullable else column.to_numpy()))
    return pl.DataFrame({str(k): column for k, column in enumerate(columns)})
