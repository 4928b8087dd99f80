"""Wide text tables: a header of term ids, then a protein and its scores on each line."""

import logging
import re
from collections.abc import Iterator

import numpy as np

from hierfast.errors import InputError, counted, examples
from hierfast.io.scores.npy import numbered
from hierfast.io.text.dialect import is_number, unguard
from hierfast.io.text.headings import is_index, names_proteins
from hierfast.io.text.matrix import MatrixReader, has_ids_after_index
from hierfast.io.text.table import Table
from hierfast.labelled import Scores
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

_TERM_ID = re.compile(r"[A-Za-z]+[:.]\d+|\d\d(\.\d\d)*|\d+(\.(\d+|-)){3}")
_FRACTION = re.compile(r"-?(0?[.,]\d+|1[.,]0+|\d([.,]\d+)?[eE][-+]\d+)")


def read_wide(
    table: Table, ontology: Ontology | None, *, has_gaps: bool = False
) -> Iterator[Scores]:
    """The table in batches of proteins; always at least one. `has_gaps` allows missing values."""
    header, rows = _take_header(table)
    n_labels, headings = _layout(header, rows, ontology)
    if not headings:
        raise InputError(
            f"{table.name} starts with {header[0]!r:.60}, which names no terms. "
            "Start the table with a header of term ids."
        )
    terms = _undo_r_names(tuple(map(unguard, headings)), ontology, table.name)
    n_read = 0
    for proteins, values in MatrixReader(table, n_labels, terms, has_gaps):
        ids = tuple(proteins) if n_labels else numbered(n_read, n_read + len(values))
        yield Scores(values, ids, terms)
        n_read += len(values)
    if not n_read:
        yield Scores(np.empty((0, len(terms))), (), terms)


def is_term_heading(name: str, ontology: Ontology | None) -> bool:
    """Whether `name` is a term's id, or what R makes of one."""
    return name in (ontology or ()) or bool(_TERM_ID.fullmatch(name))


def _take_header(table: Table) -> tuple[list[str], list[list[str]]]:
    """The header and the first rows. A header may be the last comment, as NumPy writes it."""
    first, *rows = table.head
    comment = table.last_comment()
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
    firsts = [row[0] for row in rows]
    # R writes no heading over its row names.
    unheaded = bool(rows) and all(len(row) == len(header) + 1 for row in rows)
    full = ["", *header] if unheaded else header
    if has_ids_after_index(full, rows) and not is_term_heading(full[1], ontology):
        return 2, full[2:]
    if is_index(header[0]) or names_proteins(header[0]):
        return 1, header[1:]
    if unheaded:
        return 1, header
    if is_term_heading(header[0], ontology):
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
