"""Annotations in a plain table: a protein and one term or several on each line."""

import logging
import re
from collections.abc import Iterator

import polars as pl

from hierfast.errors import InputError, counted
from hierfast.io.annotations.gaf import NEGATED, Filter
from hierfast.io.annotations.labels import find_label, label_values
from hierfast.io.scores.wide import is_term_heading, read_wide
from hierfast.io.text.header import ASPECT_HEADING, Header, is_term, take_header
from hierfast.io.text.headings import column_key, is_headed, is_index, names_proteins
from hierfast.io.text.matrix import is_cell
from hierfast.io.text.rows import read_rows
from hierfast.io.text.table import Table
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

_HEADINGS = {
    "qualifier": r"qualifiers?|relation|negation",
    "evidence": r"(go(term)?)?evidence(code|all)?|golinkagetype",
}
_QUALIFIER = re.compile(r"(?i)not(\|.*)?|enables|involved_in|located_in|part_of")
_NO_TERM = ["NA", "-"]  # as R and eggNOG-mapper write it
_LIST_MARKS = r"""[;,|"'\[\]{}\s]"""
_ITEM = r"""[^;,|"'\[\]{}\s](?:[^;,|"'\[\]{}]*[^;,|"'\[\]{}\s])?"""
# UniProt writes ``nucleus [GO:0005634]``, and InterProScan ``GO:0005634(PANTHER)``.
_ID_WITH_WORDS = r"[^;]*? \[(GO:\d+)\]|(GO:\d+)\([^)]*\)"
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
    further = _further_columns(header)
    is_listed = further.keys() <= {"label"} and _terms_fill_the_line(header, ontology)
    if not is_listed:
        columns |= further
    _require_columns(table, columns, wanted)
    rows = read_rows(table, columns, rest="term" if is_listed else None)
    return _annotations(table, rows, ontology, wanted), "qualifier" in columns


def _is_matrix(table: Table, ontology: Ontology | None) -> bool:
    """Whether terms head the columns, over rows without terms."""
    first, *rows = table.head
    cells = {field for row in rows for field in row[1:]}
    if not rows or any(is_term(cell, ontology) for cell in cells):
        return False
    if is_index(first[0]) or names_proteins(first[0]):
        return any(is_term_heading(name, ontology) for name in first[1:])
    spellings = (it for name in first[1:] for it in (name, name.replace(".", ":", 1)))  # R's too
    has_values = all(map(is_cell, cells)) and bool(cells - {"", *_NO_TERM})
    return has_values and any(is_term(name, ontology) for name in spellings)


def _read_matrix(table: Table, ontology: Ontology | None) -> Iterator[pl.DataFrame]:
    for batch in read_wide(table, ontology, has_gaps=True):
        yield batch.to_frame().filter(pl.col("score").fill_nan(0) > 0).with_columns(negated=False)


def _terms_fill_the_line(header: Header, ontology: Ontology | None) -> bool:
    """Whether the fields after the term are more terms."""
    protein, term = header.places
    if protein > term:
        return False
    following = next(filter(None, map(header.sample, range(term + 1, header.width))), [])
    return header.width <= term + 1 or any(is_term(field, ontology) for field in following)


def _further_columns(header: Header) -> dict[str, int]:
    """The columns that hold more terms, or can turn a row into something else."""
    keys = [*map(column_key, header.names), *["unknown"] * (header.width - len(header.names))]
    others = [k for k in range(header.width) if not is_index(keys[k]) and k not in header.places]
    columns: dict[str, int] = {}
    is_by_aspect = is_headed(keys[header.places[1]], ASPECT_HEADING)
    for place in others:
        if is_by_aspect and is_headed(keys[place], ASPECT_HEADING):
            columns[f"term {place}"] = place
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
    no_term = [mark for mark in _NO_TERM if mark not in (ontology or ())]
    for frame in frames:
        for line in frame.filter(pl.col("protein").is_null())["line"].head(1):
            raise table.error(line, "the protein id is missing. Add it, or remove the row.")
        n_rows += len(frame)
        if aspects := [name for name in frame.columns if name.startswith("term ")]:
            terms = pl.concat_str("term", *aspects, separator=";", ignore_nulls=True)
            frame = frame.with_columns(terms.replace("", None))
        frame = frame.filter(~pl.col("term").is_in(no_term))  # which also drops nulls
        n_with_terms += len(frame)
        if "label" in frame:
            holds = _labels(table, frame) > 0
            n_false += len(frame) - int(holds.sum())
            frame = frame.filter(holds)
        if "evidence" in frame:
            codes = pl.col("evidence").cast(pl.String).str.strip_chars().str.to_uppercase()
            frame = frame.with_columns(codes.fill_null("")).filter(wanted.condition())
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
    if frame["term"].unique().cast(pl.String).str.contains(_ID_WITH_WORDS).any():
        frame = frame.with_columns(term.str.replace_all(_ID_WITH_WORDS, "${1}${2}"))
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
