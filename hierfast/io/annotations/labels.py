"""The column of a truth table that says whether each row holds."""

import re
from collections.abc import Callable, Sequence

import polars as pl

from hierfast.io.text.headings import column_key

_HEADING = re.compile(r"label|(ground)?truth|y(true)?|value|score|(is)?(annotated|positive)")
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_MISSING = ["", "na", "nan"]


def label_values(column: pl.Series) -> pl.Series:
    """`column` as numbers, with null for anything else."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column if column.dtype.is_float() else column.cast(pl.Float64)
    text = _plain(column).replace(_WORDS).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False).fill_nan(None)


def find_label(
    names: Sequence[str], others: Sequence[int], column_at: Callable[[int], pl.Series]
) -> int | None:
    """Which of the `others`, the columns besides protein and term, holds labels.

    That is one of numbers that is headed like it, or else the first, if it stays within
    -1 and 1.
    """
    named = [k for k in others if k < len(names) and _HEADING.fullmatch(column_key(names[k]))]
    for place in [*named, *others[:1]]:
        column = column_at(place).drop_nulls()
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.filter(~_plain(column).is_in(_MISSING))
        elif not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            continue
        values = label_values(column)
        is_numbers = len(values) and not values.has_nulls()
        if is_numbers and (place in named or (values.drop_nans().abs() <= 1).all()):
            return place
    return None


def _plain(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars().str.to_lowercase()
