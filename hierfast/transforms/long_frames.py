"""Converts pandas and Polars long tables to sparse `Scores`, and back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from hierfast.core.containers import Scores, concat_batches
from hierfast.core.parallel import require_polars
from hierfast.core.ranking import sort_by_score
from hierfast.io.pairs import Pairs
from hierfast.io.records import Filter, find_roles, frame_header, frame_records, is_long_frame
from hierfast.io.table import as_numbers
from hierfast.io.text import SAMPLE_ROWS, Header
from hierfast.ontology import Ontology


def from_long_frame(
    frame: Any, ontology: Ontology, scored: bool
) -> tuple[Scores, Callable[[Scores], Any]] | None:
    """The scores in `frame` and the way back to such a frame; None if it is not long.

    Unless it is `scored`, it holds annotations, and any column of labels stands in for scores.
    """
    require_polars()
    names, is_polars = list(frame.columns), isinstance(frame, pl.DataFrame)
    is_text = [
        not (it.is_numeric() or it == pl.Boolean) if is_polars else it.kind not in "biuf"
        for it in frame.dtypes
    ]
    if not is_long_frame(Header("", [], list(map(str, names))), is_text):
        return None
    head = frame.head(SAMPLE_ROWS)
    header = frame_header(
        "The table", names, zip(*(head[it].to_list() for it in names), strict=True)
    )
    roles = find_roles(header, ontology, scored=scored)
    if scored and "score" not in roles:
        return None
    rows = pl.DataFrame({role: _column(frame, names[at]) for role, at in roles.items()})
    if not scored and "score" in rows:
        rows = rows.with_columns(as_numbers(rows["score"]).clip(lower_bound=0))
    with Pairs(header.name, ontology) as pairs:
        for part in frame_records(header, roles, [rows]).select(ontology, Filter(), scored=True):
            pairs.add(part["protein"], part["term"], part["score"].to_numpy())
        scores = concat_batches(pairs.batches())
        if scored:
            pairs.report_repeats()

    def back(result: Scores) -> Any:
        pairs = sort_by_score(result, ontology).values.tocoo()
        protein, term = names[roles["protein"]], names[roles["term"]]
        fields = {
            protein: _ids_like(frame[protein], result.proteins, pairs.row),
            term: _ids_like(frame[term], result.terms, pairs.col),
        }
        if "score" in roles:
            fields[names[roles["score"]]] = pairs.data
        return type(frame)({name: fields[name] for name in names if name in fields})

    return scores, back


def _column(frame: Any, name: Any) -> pl.Series:
    """A column of either library, without the PyArrow that Polars would need for pandas."""
    column = frame[name]
    if isinstance(column, pl.Series):
        return column
    if column.dtype.kind in "biuf":
        is_plain = isinstance(column.dtype, np.dtype) or not column.hasnans
        values = column.to_numpy() if is_plain else column.to_numpy(float, na_value=np.nan)
        return pl.Series(str(name), values, nan_to_null=True)
    try:
        codes, distinct = column.factorize()
    except TypeError:  # lists, which cannot be hashed
        lists = [[ids] if isinstance(ids, str) else list(ids) for ids in column.fillna("")]
        return pl.Series(str(name), [list(filter(None, ids)) for ids in lists], pl.List(pl.String))
    return pl.Series(str(name), [*map(str, distinct), None], pl.String).gather(codes)


def _ids_like(column: Any, ids: Sequence[str], positions: Any) -> Any:
    """The `ids` at `positions`, as numbers again if `column` held numbers."""
    if isinstance(column, pl.Series):
        labels = pl.Series(ids, dtype=pl.String)
        return (labels.cast(column.dtype) if column.dtype.is_numeric() else labels).gather(
            positions
        )
    dtype = np.dtype(column.dtype.type if column.dtype.kind in "iuf" else object)
    return np.array(ids, object).astype(dtype).take(positions)
