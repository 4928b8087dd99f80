"""Wide text tables: a header of term ids, then a protein and its numbers on each line."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hierfast.core.containers import Scores, numbered_ids
from hierfast.core.files import decode
from hierfast.errors import InputError, counted, examples
from hierfast.io.rows import parse_block
from hierfast.io.text import (
    UNCLEAR_NUMBER,
    Block,
    Table,
    is_index,
    is_number,
    is_remark,
    names_proteins,
    unguard,
)
from hierfast.ontology import Ontology

Rows = tuple[list[str], NDArray[np.float64]]

_MISSING = ["", "?", "-", ".", "NA", "na", "N/A", "n/a", "#N/A", "NULL", "null", "None"]
_WORDS = {
    **dict.fromkeys(_MISSING, "nan"),
    **dict.fromkeys(["True", "TRUE", "true"], "1"),
    **dict.fromkeys(["False", "FALSE", "false"], "0"),
}
_ID_HEADING = re.compile(r"[\W_](?i:id)$|[a-z]I[dD]$")  # but not lipid or ACID
# Max and Min are genes.
_SUMMARIES = {"total", "totals", "subtotal", "grand total", "sum", "mean", "average"}

logger = logging.getLogger(__name__)

_TERM_ID = re.compile(r"[A-Za-z]+[:.]\d+|\d\d(\.\d\d)*|\d+(\.(\d+|-)){3}")
_FRACTION = re.compile(r"-?(0?[.,]\d+|1[.,]0+|\d([.,]\d+)?[eE][-+]\d+)")


def is_cell(field: str) -> bool:
    """Whether `field` is a number, true or false, or marks a missing value."""
    return field in _WORDS or is_number(field)


def has_ids_after_index(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first column only numbers the rows, and the second names the proteins."""
    if len(header) < 2 or not (is_index(header[0]) and all(row[0].isdigit() for row in rows)):
        return False
    is_text = not all(is_cell(field) for row in rows for field in row[1:2])
    is_id = _ID_HEADING.search(header[1]) and all(it.isdigit() for row in rows for it in row[1:2])
    return is_text or bool(is_id) or is_index(header[1]) or names_proteins(header[1])


def refuse_summaries(name: str, proteins: Sequence[str]) -> None:
    """Refuse the row of sums or means that a spreadsheet or pandas adds to a table."""
    for protein in proteins:
        if protein.lower() in _SUMMARIES:
            raise InputError(
                f"{name} has a row called {protein!r}, which looks like a summary of the others. "
                "Remove it or, if it is a protein, give it another id."
            )


@dataclass(frozen=True)
class MatrixReader:
    """Reads the rows that follow the header, a block at a time.

    The last of the `n_labels` first fields names the protein, and a number follows for each of
    `columns`. If the table `has_gaps`, a missing value is NaN; otherwise it is an error.
    """

    table: Table
    n_labels: int
    columns: Sequence[str]
    has_gaps: bool

    def __iter__(self) -> Iterator[Rows]:
        for block in self.table.blocks():
            proteins, values = self._parse_clean(block) or self._parse_by_line(block)
            refuse_summaries(self.table.name, proteins)
            # Headings that are numbers would pass for a row. Any other is refused above.
            if (
                (header := self.table.header)
                and header[0] in proteins
                and all(map(is_number, self.columns))
            ):
                raise self.table.repeated_header()
            yield list(map(unguard, proteins)), values

    def _parse_clean(self, block: Block) -> Rows | None:
        """The fast way, or None if anything in the block needs a closer look."""
        separator, data = self.table.dialect.separator, block.data
        places = range(-self.n_labels, len(self.columns))
        if b"#" in data or b"!" in data or (b'"' in data and data.count(b'"') % 2):
            return None
        frame = parse_block(
            self.table,
            block,
            schema={str(k): pl.String if k < 0 else pl.Float64 for k in places},
            null_values=["NA", "?"] if self.has_gaps else None,
            decimal_comma=self.table.has_decimal_commas and separator != "," and b"." not in data,
        )
        if frame is None:
            return None
        labels = [frame.drop_in_place(str(k)).str.strip_chars() for k in places if k < 0]
        proteins = labels[-1].to_list() if labels else []
        values = frame.to_numpy(order="c")
        if np.isnan(values).any():  # Polars also fills a short row with nulls
            is_whole = data.count(separator.encode()) == block.n_lines * (len(places) - 1)
            if not (self.has_gaps and is_whole):
                return None
        return (proteins, values) if all(proteins) else None

    def _parse_by_line(self, block: Block) -> Rows:
        table, start, stop = self.table, self.n_labels, self.n_labels + len(self.columns)
        proteins, rows = [], []
        lines = decode(block.data, table.name, block.first_line).split("\n")
        for number, line in enumerate(lines, block.first_line):
            if is_remark(line.strip()):
                continue
            # A last field keeps the empty ones before it, which tell a gap from a cut.
            row = table.dialect.split(line.rstrip("\r") + table.dialect.separator + "0")[:-1]
            protein = row[:start][-1:]
            if len(row) < stop or any(row[stop:]) or "" in protein:
                raise table.error(
                    number,
                    f"expected a protein id and {counted(len(self.columns), 'value')}, but found "
                    f"{row!r:.60} ({counted(len(row), 'field')}). Give each column a heading and "
                    "each cell a value or, if the file is truncated, copy it again.",
                )
            rows.append(self._numbers(row[start:stop], number, "".join(protein)))
            proteins += protein
        return proteins, np.reshape(rows, (len(rows), len(self.columns)))

    def _numbers(self, fields: list[str], line: int, protein: str) -> NDArray[np.float64]:
        def refusal(field: str, remedy: str) -> InputError:
            column = self.columns[fields.index(field)]
            return self.table.error(
                line, f"{protein or 'the row'} has {field!r:.60} under {column}. {remedy}"
            )

        for field in filter(self.table.unclear_number.match, fields):
            raise refusal(field, UNCLEAR_NUMBER)
        cells = [_WORDS.get(field, field) for field in fields] if self.has_gaps else fields
        try:
            return np.array([cell.replace(",", ".") for cell in cells], float)
        except ValueError:
            text = next(it for it, cell in zip(fields, cells, strict=True) if not is_number(cell))
            gap = "NA for a missing value" if self.has_gaps else "0 for a score that means none"
            raise refusal(
                text, f"Put protein ids first and only numbers after them, with {gap}."
            ) from None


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
        ids = tuple(proteins) if n_labels else numbered_ids(n_read, n_read + len(values))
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
