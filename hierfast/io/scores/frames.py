"""Data frames that hold a long table."""

from typing import Any

import numpy as np
import polars as pl

from hierfast.errors import InputError, bad_score
from hierfast.io.pairs import Pairs
from hierfast.io.text.header import named_columns


def long_columns(names: list[Any], is_text: list[bool], roles: list[str]) -> list[Any] | None:
    """The columns that play `roles`, or None if the frame is no long table."""
    if not any(is_text):
        return None
    places = named_columns(list(map(str, names)), roles)
    if not places and is_text[:2] == [True, True] and len(roles) <= len(names) <= 3:
        places = list(range(len(roles)))
    return [names[place] for place in places] if places and is_text[places[1]] else None


def text_columns(schema: pl.Schema) -> list[bool]:
    return [not (dtype.is_numeric() or dtype == pl.Boolean) for dtype in schema.dtypes()]


def add_frame(pairs: Pairs, frame: pl.DataFrame) -> None:
    """Add a frame of protein, term and score; without a score, every pair has 1.

    A row may have a list of terms.
    """
    if isinstance(frame.dtypes[1], pl.List):
        frame = frame.explode(frame.columns[1]).drop_nulls(frame.columns[1])
    proteins, terms = (frame.to_series(k).cast(pl.String) for k in (0, 1))
    if proteins.has_nulls() or terms.has_nulls():
        raise InputError(f"{pairs.name} has a row without a protein or a term. Remove it.")
    if frame.width > 2 and frame.dtypes[2].is_decimal():
        frame = frame.cast({frame.columns[2]: pl.Float64})
    scores = frame.to_series(2).to_numpy() if frame.width > 2 else np.ones(len(frame), np.float32)
    if scores.dtype.kind not in "biuf":
        raise InputError(f"{pairs.name}: the column {frame.columns[2]!r} must hold numbers.")
    for row in np.flatnonzero(~np.isfinite(scores))[:1].tolist():
        raise bad_score(scores[row], proteins[row], terms[row])
    pairs.add(proteins, terms, scores)
