"""Wide text tables: a header of term ids, then a protein and its scores on each line."""

import logging
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from hierfast.errors import InputError, counted, examples
from hierfast.io.text.dialect import PROTEIN_HEADING, column_key, is_number, unguard
from hierfast.io.text.rows import parse_block
from hierfast.io.text.table import Block, Table
from hierfast.labelled import Scores
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

_TERM_ID = re.compile(r"[A-Za-z]+[:.]\d+|\d\d(\.\d\d)*|\d+(\.(\d+|-)){3}")
_FRACTION = re.compile(r"-?(0?[.,]\d+|1[.,]0+|\d([.,]\d+)?[eE][-+]\d+)")


def read_wide(table: Table, ontology: Ontology | None) -> Iterator[Scores]:
    """The table in batches of proteins; always at least one."""
    header, rows = _take_header(table)
    n_labels, headings = _layout(header, rows, ontology)
    if not headings:
        raise InputError(
            f"{table.name} starts with {header[0]!r:.60}, which names no terms. "
            "Start the table with a header of term ids."
        )
    terms = _undo_r_names(tuple(map(unguard, headings)), ontology, table.name)
    n_read = 0
    for block in table.blocks():
        parsed = _parse_clean(table, block, terms, n_labels)
        proteins, values = parsed or _parse_by_line(table, block, terms, n_labels)
        numbered = map(str, range(n_read, n_read + len(values)))
        yield Scores(values, tuple(map(unguard, proteins) if n_labels else numbered), terms)
        n_read += len(values)
    if not n_read:
        yield Scores(np.empty((0, len(terms))), (), terms)


def _take_header(table: Table) -> tuple[list[str], list[list[str]]]:
    """The header and the first rows. A header may be the last comment, as NumPy writes it."""
    first, *rows = table.head
    comment = table.dialect.split(next(filter(None, reversed(table.preamble)), "").lstrip("# "))
    if all(map(is_number, first[1:])) and not all(map(_TERM_ID.fullmatch, first[1:] or first)):
        if len(first) - len(comment) in (0, 1) and comment and _TERM_ID.fullmatch(comment[-1]):
            return comment, table.head
        if any(map(_FRACTION.fullmatch, first)) or (len(first) > 3 and {*first[1:]} <= {"0", "1"}):
            raise InputError(
                f"{table.name} starts with scores ({examples(first)}). "
                "Put a header of term ids above them."
            )
    table.skip_header()
    return first, rows


def _layout(
    header: list[str], rows: list[list[str]], ontology: Ontology | None
) -> tuple[int, list[str]]:
    """How many columns come before the scores, and the headings of the scores.

    The last of those columns names the proteins. One before it holds row numbers.
    """
    firsts = [row[0] for row in rows if row]
    # R writes no heading over its row names.
    unheaded = bool(rows) and all(len(row) == len(header) + 1 for row in rows)
    full = ["", *header] if unheaded else header
    if len(full) > 1 and not full[0] and all(map(str.isdigit, firsts)):
        is_text = bool(rows) and not any(is_number(field) for row in rows for field in row[1:2])
        is_term = full[1] in (ontology or ()) or _TERM_ID.fullmatch(full[1])
        if not is_term and (is_text or PROTEIN_HEADING.fullmatch(column_key(full[1]))):
            return 2, full[2:]
    if not header[0] or PROTEIN_HEADING.fullmatch(column_key(header[0])):
        return 1, header[1:]
    if unheaded:
        return 1, header
    if header[0] in (ontology or ()) or _TERM_ID.fullmatch(header[0]):
        return int(not all(map(is_number, firsts))), header
    if all(map(is_number, firsts)) and any(map(_FRACTION.fullmatch, firsts)):
        return 0, header
    return 1, header[1:]


def _undo_r_names(terms: tuple[str, ...], ontology: Ontology | None, name: str) -> tuple[str, ...]:
    """R's data frames turn ``GO:0005634`` into ``GO.0005634``, and ``01.01`` into ``X01.01``."""
    restored = {
        term: spelling
        for term in terms
        for spelling in (term.replace(".", ":", 1), term.removeprefix("X"))
        if ontology and term not in ontology and spelling in ontology
    }
    if restored:
        changes = examples([f"{old} -> {new}" for old, new in restored.items()])
        logger.warning(
            "%s: undid R's renaming of %s: %s", name, counted(len(restored), "column"), changes
        )
    return tuple(restored.get(term, term) for term in terms)


Parsed = tuple[list[str], np.ndarray]


def _parse_clean(
    table: Table, block: Block, terms: tuple[str, ...], n_labels: int
) -> Parsed | None:
    """The fast way, or None if anything in the block needs a closer look."""
    if b"#" in block.data or b"!" in block.data:
        return None
    separator = table.dialect.separator
    schema = {str(k): pl.String if k < 0 else pl.Float64 for k in range(-n_labels, len(terms))}
    decimal_comma = separator != "," and b"," in block.data and b"." not in block.data
    if (frame := parse_block(table, block, schema=schema, decimal_comma=decimal_comma)) is None:
        return None
    labels = [frame.drop_in_place(str(k)).str.strip_chars() for k in range(-n_labels, 0)]
    proteins = labels[-1].to_list() if labels else []
    values = frame.to_numpy(order="c")
    if not all(proteins) or np.isnan(values).any():
        return None
    return proteins, values


def _parse_by_line(table: Table, block: Block, terms: tuple[str, ...], n_labels: int) -> Parsed:
    proteins, rows = [], []
    for number, row in table.rows(block):
        protein = "".join(row[n_labels - 1 : n_labels]) if n_labels else f"on line {number}"
        fields = row[n_labels:]
        if len(fields) != len(terms) or not protein:
            raise table.error(
                number,
                f"expected a protein id and {counted(len(terms), 'score')}, but found "
                f"{protein!r:.60} and {len(fields):,}. Give each column a heading and each cell "
                "a value or, if the file is truncated, copy it again.",
            )
        try:
            rows.append(np.array([field.replace(",", ".") for field in fields], float))
        except ValueError:
            column = next(k for k, field in enumerate(fields) if not is_number(field))
            raise table.error(
                number,
                f"the score of protein {protein} for term {terms[column]} is {fields[column]!r}, "
                "not a number. Put protein ids first and only scores after them, with 0 for a "
                "missing score if that is what it means.",
            ) from None
        proteins.append(protein)
    return proteins, np.reshape(rows, (len(rows), len(terms)))
