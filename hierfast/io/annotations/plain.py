"""Annotations in a plain table: a protein and one term or several on each line."""

import logging
import re
from collections.abc import Iterator

import polars as pl

from hierfast.errors import InputError, counted
from hierfast.io.annotations.gaf import NEGATED, Filter
from hierfast.io.annotations.labels import find_label, label_values
from hierfast.io.scores.wide import read_wide
from hierfast.io.text.dialect import column_key, is_number
from hierfast.io.text.header import Header, is_index, is_term, take_header
from hierfast.io.text.rows import read_rows
from hierfast.io.text.table import Table
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

_HEADINGS = {"qualifier": r"qualifiers?|relation|negation", "evidence": r"(go)?evidence(code)?"}
_QUALIFIER = re.compile(r"(?i)not(\|.*)?|enables|involved_in|located_in|part_of")
_LIST_MARKS = r"""[;,|"'\[\]{}\s]"""
_ITEM = r"""[^;,|"'\[\]{}\s](?:[^;,|"'\[\]{}]*[^;,|"'\[\]{}\s])?"""
_WORD = r"""[^;,|"'\[\]{}\s]+"""


def read_annotation_table(
    table: Table, ontology: Ontology | None, wanted: Filter
) -> tuple[Iterator[pl.DataFrame], bool]:
    """Frames of ``protein``, ``term`` and ``negated``, and whether the table can negate."""
    if _is_matrix(table, ontology):
        _require_columns(table, {}, wanted)
        return _read_matrix(table, ontology), False
    header = take_header(table, ["protein", "term"], ontology)
    columns = dict(zip(["protein", "term"], header.places, strict=True))
    is_listed = _terms_fill_the_line(header, ontology)
    if not is_listed:
        columns |= _further_columns(header)
    _require_columns(table, columns, wanted)
    rows = read_rows(table, columns, rest="term" if is_listed else None)
    return _annotations(table, rows, ontology, wanted), "qualifier" in columns


def _is_matrix(table: Table, ontology: Ontology | None) -> bool:
    """Whether terms head the columns, over rows of numbers."""
    first, *rows = table.head
    cells = {field for row in rows for field in row[1:]}
    return (
        any(is_term(field, ontology) for field in first[1:])
        and bool(cells)
        and all(is_number(cell) and not is_term(cell, ontology) for cell in cells)
    )


def _read_matrix(table: Table, ontology: Ontology | None) -> Iterator[pl.DataFrame]:
    for batch in read_wide(table, ontology):
        yield batch.to_frame().filter(pl.col("score") > 0).with_columns(negated=False)


def _terms_fill_the_line(header: Header, ontology: Ontology | None) -> bool:
    """Whether the fields after the term are more terms."""
    protein, term = header.places
    if protein > term:
        return False
    if following := header.sample(term + 1):
        return any(is_term(field, ontology) for field in following)
    return len(header.names) <= term + 1 and all(len(row) <= term + 1 for row in header.rows)


def _further_columns(header: Header) -> dict[str, int]:
    """The columns that can turn a row into something other than an annotation."""
    width = max(map(len, [header.names, *header.rows]))
    keys = list(map(column_key, header.names)) + ["unknown"] * (width - len(header.names))
    others = [k for k in range(width) if not is_index(keys[k]) and k not in header.places]
    columns: dict[str, int] = {}
    for place in others:
        for role, pattern in _HEADINGS.items():
            if re.fullmatch(pattern, keys[place]):
                columns.setdefault(role, place)
        if not header.names and any(map(_QUALIFIER.fullmatch, header.sample(place))):
            columns.setdefault("qualifier", place)
    others = [place for place in others if place not in columns.values()]
    label = find_label(header.names, others, lambda k: pl.Series(header.sample(k), dtype=pl.String))
    return columns if label is None else columns | {"label": label}


def _require_columns(table: Table, columns: dict[str, int], wanted: Filter) -> None:
    if wanted != Filter(evidence=wanted.evidence if "evidence" in columns else None):
        raise InputError(
            f"{table.name} is a plain table, without taxa or dates, and with evidence codes "
            "only under the heading 'evidence'. Leave out the filter, or use a GAF file."
        )


def _annotations(
    table: Table, frames: Iterator[pl.DataFrame], ontology: Ontology | None, wanted: Filter
) -> Iterator[pl.DataFrame]:
    n_rows = n_with_terms = n_false = 0
    for frame in frames:
        for line in frame.filter(pl.col("protein").is_null())["line"].head(1):
            raise table.error(line, "the protein id is missing. Add it, or remove the row.")
        n_rows += len(frame)
        frame = frame.drop_nulls("term")  # a protein without terms
        n_with_terms += len(frame)
        if "label" in frame:
            holds = _labels(table, frame) > 0
            n_false += len(frame) - int(holds.sum())
            frame = frame.filter(holds)
        if "evidence" in frame:
            codes = pl.col("evidence").cast(pl.String).str.strip_chars().fill_null("")
            frame = frame.with_columns(codes).filter(wanted.condition())
        frame = _one_term_a_row(frame, ontology)
        yield frame.with_columns(negated=NEGATED if "qualifier" in frame else False)
    if n_rows and not n_with_terms:
        raise InputError(f"{table.name} has no terms. Give a protein and a term on each line.")
    if n_false:
        logger.warning("%s: skipped %s labelled 0 or false", table.name, counted(n_false, "row"))


def _labels(table: Table, frame: pl.DataFrame) -> pl.Series:
    labels = label_values(frame["label"])
    for line, label in frame.filter(labels.is_null()).select("line", "label").head(1).rows():
        raise table.error(line, f"the label is {label or ''!r}. Give 0 or 1, or remove the row.")
    return labels


def _one_term_a_row(frame: pl.DataFrame, ontology: Ontology | None) -> pl.DataFrame:
    """Divide lists at punctuation and then at blanks, but leave the ontology's own ids whole."""
    term = pl.col("term").cast(pl.String)
    for pattern in (_ITEM, _WORD):
        fields = frame["term"].unique().cast(pl.String)
        marked = fields.filter(fields.str.contains(_LIST_MARKS))
        whole = [field for field in marked if field in ontology] if ontology else []
        if len(whole) == len(marked):
            break
        is_whole = term.is_in(pl.Series(whole, dtype=pl.String).implode())
        items = pl.when(is_whole).then(pl.concat_list(term))
        frame = frame.with_columns(items.otherwise(term.str.extract_all(pattern)))
        frame = frame.explode("term").drop_nulls("term")
    return frame
