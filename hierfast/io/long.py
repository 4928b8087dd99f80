"""Long tables of scores, with ``protein term score`` in each row: text and data frames."""

import logging
from typing import Any

import numpy as np
import polars as pl

from hierfast.errors import InputError, bad_score, counted
from hierfast.io.pairs import Pairs
from hierfast.io.rows import read_rows
from hierfast.io.text import Header, Table, is_number, is_term, named_columns, take_header
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

ROLES = ["protein", "term", "score"]


def is_long(table: Table, ontology: Ontology | None) -> bool:
    """Whether the table is long, rather than wide with terms in its header."""
    first, second = table.head[0], table.head[min(1, len(table.head) - 1)]
    try:
        if named_columns(first, ROLES):
            return True
    except InputError:
        return True  # `read_long` says what is ambiguous
    if ontology is not None:
        if any(field in ontology for field in first[2:]) and first[1] in ontology:
            return False
        if any(len(row) > 2 and row[1] in ontology for row in table.head):
            return True
    if _lists_terms(first, ontology) or _lists_terms(second, ontology):
        return False
    if len(second) > 3 and is_term(second[2], ontology) and not is_number(second[2]):
        return True  # after a column of row numbers
    if len(table.head) == 1:
        comment = "".join(table.preamble[-1:]).split()
        return len(first) > 2 and is_number(first[2]) and not _lists_terms(comment, ontology)
    return len(second) > 1 and not (is_number(second[1]) or second[1] in ("", "NA"))


def _lists_terms(row: list[str], ontology: Ontology | None) -> bool:
    """Whether `row` is like a wide table's header: it ends in two terms, and has no score."""
    ends_in_terms = len(row) > 1 and all(is_term(field, ontology) for field in row[-2:])
    return ends_in_terms and not any(map(is_number, row[1:]))


def read_long(table: Table, pairs: Pairs) -> None:
    """Add the table's rows to `pairs`."""
    header = take_header(table, ROLES, pairs.ontology)
    columns = dict(zip(ROLES, header.places, strict=True))
    if _may_split_decimals(table, header):
        columns["decimals"] = columns["score"] + 1
    n_text = 0
    for frame in read_rows(table, columns, score="score"):
        if "decimals" in frame:
            _refuse_decimals(table, frame)
            frame = frame.drop("decimals")
        if frame["score"].dtype == pl.String:
            is_text = frame["term"].eq_missing("Text")
            n_text += int(is_text.sum())
            frame = _with_numbers(table, frame.filter(~is_text))
        elif (is_text := frame["term"] == "Text").any():
            n_text += int(is_text.sum())
            frame = frame.filter(~is_text)
        scores = frame["score"].to_numpy()
        for row in np.flatnonzero(~np.isfinite(scores))[:1].tolist():
            line, protein, term, score = frame.row(row)
            raise table.error(line, _not_a_score(protein, term, score))
        pairs.add(frame["protein"], frame["term"], scores)
    if n_text:
        logger.warning("%s: skipped %s of free text", table.name, counted(n_text, "row"))


def _may_split_decimals(table: Table, header: Header) -> bool:
    """In ``P1,GO:1,0,5`` the score has a decimal comma, and would be read as 0."""
    place = header.places[2]
    return (
        table.dialect.separator == ","
        and place + 1 not in header.places
        and all(field.lstrip("-").isdecimal() for field in header.sample(place))
        and (len(header.names) <= place + 1 or any(len(r) > len(header.names) for r in header.rows))
    )


def _refuse_decimals(table: Table, frame: pl.DataFrame) -> None:
    is_digits = pl.col("decimals").cast(pl.String).str.contains(r"^\d+([eE][-+]?\d+)?\s*$")
    for line in frame.filter(is_digits)["line"].head(1):
        raise table.error(
            line,
            "commas may both separate the fields and mark decimals. Use tabs, or give every "
            "column a heading.",
        )


def _with_numbers(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    scores = frame["score"].str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    faulty = frame.filter(scores.is_null() | frame["protein"].is_null() | frame["term"].is_null())
    for line, protein, term, score in faulty.head(1).rows():
        if None in (protein, term, score):
            raise table.error(
                line,
                "expected a protein, a term and a score. Complete the row or, if the file is "
                "truncated, copy it again.",
            )
        raise table.error(line, _not_a_score(protein, term, score))
    return frame.with_columns(scores)


def _not_a_score(protein: str, term: str, score: object) -> str:
    return (
        f"the score of protein {protein} for term {term} is {score!r}. "
        "Give a number, or remove the row."
    )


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
