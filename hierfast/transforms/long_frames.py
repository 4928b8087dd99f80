"""Converts pandas and Polars long tables to sparse `Scores`, and back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from hierfast.core.containers import Scores, concat_batches
from hierfast.core.ranking import sort_by_score
from hierfast.io.annotations import find_label, label_values
from hierfast.io.long import add_frame, long_columns, text_columns
from hierfast.io.pairs import Pairs
from hierfast.io.text import is_index
from hierfast.ontology import Ontology


def from_long_frame(
    frame: Any, ontology: Ontology, roles: list[str]
) -> tuple[Scores, Callable[[Scores], Any]] | None:
    """The scores in `frame` and the way back to such a frame; None if it is not long.

    Where `roles` has no score, a column of labels, if there is one, takes its place.
    """
    names = long_columns(list(frame.columns), _text_columns(frame), roles)
    if names is None:
        return None
    columns = [_column(frame, name) for name in names]
    if "score" not in roles and (label := _label_name(frame, names)) is not None:
        names.append(label)
        columns.append(label_values(_column(frame, label)).clip(lower_bound=0))
    with Pairs("The table", ontology) as pairs:
        add_frame(pairs, pl.DataFrame(columns))
        scores = concat_batches(pairs.batches())
        if "score" in roles:
            pairs.report_repeats()

    def back(result: Scores) -> Any:
        rows = sort_by_score(result, ontology).values.tocoo()
        fields = {
            names[0]: _ids_like(frame[names[0]], result.proteins, rows.row),
            names[1]: _ids_like(frame[names[1]], result.terms, rows.col),
        }
        fields.update(dict.fromkeys(names[2:], rows.data))
        return type(frame)({name: fields[name] for name in frame.columns if name in fields})

    return scores, back


def _text_columns(frame: Any) -> list[bool]:
    if isinstance(frame, pl.DataFrame):
        return text_columns(frame.schema)
    return [dtype.kind not in "biuf" for dtype in frame.dtypes]


def _label_name(frame: Any, taken: list[Any]) -> Any:
    names = list(frame.columns)
    others = [k for k, name in enumerate(names) if name not in taken and not is_index(str(name))]
    place = find_label(list(map(str, names)), others, lambda k: _column(frame, names[k]))
    return None if place is None else names[place]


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


def _ids_like(column: Any, ids: Sequence[str], places: Any) -> Any:
    """The `ids` at `places`, as numbers again if `column` held numbers."""
    if isinstance(column, pl.Series):
        labels = pl.Series(ids, dtype=pl.String)
        return (labels.cast(column.dtype) if column.dtype.is_numeric() else labels).gather(places)
    dtype = np.dtype(column.dtype.type if column.dtype.kind in "iuf" else object)
    return np.array(ids, object).astype(dtype).take(places)
