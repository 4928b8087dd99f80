"""Features in a text table: a wide one, or a list of ``protein feature``."""

import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from hierfast.errors import InputError, counted
from hierfast.io.files import decode
from hierfast.io.pairs import Pairs
from hierfast.io.scores import stack
from hierfast.io.text.dialect import PROTEIN_HEADING, column_key, is_number, is_remark, unguard
from hierfast.io.text.header import is_index
from hierfast.io.text.pair_table import number_columns, read_pairs, take_pair_header
from hierfast.io.text.rows import parse_block
from hierfast.io.text.table import Block, Table

logger = logging.getLogger(__name__)

Parts = tuple[Any, Sequence[str] | None, Sequence[str]]
"""A matrix, its proteins if the file names them, and the names of its columns, if any."""

_MISSING = ["", "?", "-", ".", "NA", "na", "N/A", "n/a", "#N/A", "NULL", "null", "None"]
_FEATURE_HEADING = re.compile(
    r"(feature|domain|family|motif|signature|pfam|prosite|interpro|kmer|keyword|term)(s|id|acc)?"
)
_VALUE_HEADING = re.compile(r"value|count|weight|score|2|[vx]3|column3")


def read_feature_table(table: Table, needs_ids: bool) -> Parts:
    """Unless it `needs_ids`, a table may be all numbers."""
    if not table.head:
        return np.empty((0, 0)), (), ()
    return _read_list(table) if needs_ids and _is_list(table) else _read_wide(table, needs_ids)


def _is_cell(field: str) -> bool:
    return field in _MISSING or is_number(field)


def _is_list(table: Table) -> bool:
    """Whether ids follow the proteins, where a wide table has numbers."""
    first, *rows = table.head
    has_index = is_index(first[0]) or all(len(row) == len(first) + 1 for row in rows or [[]])
    start = int(has_index and all(row[0].isdigit() for row in rows))
    seconds = [row[start + 1] for row in rows or [first] if len(row) > start + 1]
    if 2 * sum(map(_is_cell, seconds)) < len(seconds):
        return True
    is_headed = len(first) == 2 and _FEATURE_HEADING.fullmatch(column_key(first[1]))
    repeats = len(first) == 2 and len({row[0] for row in table.head}) < len(table.head)
    return bool(is_headed or repeats) and all(map(str.isdigit, seconds))


def _read_list(table: Table) -> Parts:
    header = take_pair_header(table, alike=False)
    keys, numbers = list(map(column_key, header.names)), number_columns(header)
    named = [k for k in numbers if k < len(keys) and _VALUE_HEADING.fullmatch(keys[k])]
    if not keys and numbers == [2]:
        named = numbers
    heading = "".join(keys[header.places[1] :][:1])
    if numbers != named[:1] and not _FEATURE_HEADING.fullmatch(heading):
        raise InputError(
            f"{table.name} has both text and numbers after the protein, as in "
            f"{header.rows[0]!r:.80}. Give a wide table only numbers, or head a list's columns "
            "'protein', 'feature' and, optionally, 'value'."
        )
    return gather(table.name, read_pairs(table, header, named[0] if named else None))


def gather(name: str, frames: Iterable[pl.DataFrame]) -> Parts:
    """A sparse matrix of ``protein``, ``other`` and ``score``; a ``;`` divides features."""
    n_empty = 0
    with Pairs(name, None) as pairs:
        for frame in frames:
            n_empty += frame["other"].null_count()
            if frame["other"].unique().cast(pl.String).str.contains(";").any():
                items = pl.col("other").cast(pl.String).str.extract_all(r"[^;\s][^;]*")
                frame = frame.with_columns(items).explode("other")
            frame = frame.drop_nulls("other")
            pairs.add(frame["protein"], frame["other"], frame["score"].to_numpy())
        table = stack(list(pairs.batches()))
        pairs.report_repeats()
    if n_empty:
        logger.warning("%s: skipped %s without a feature", name, counted(n_empty, "row"))
    # Sorted, so that the columns do not depend on the order of the rows.
    table = table.align(terms=sorted(table.terms))
    table.values.sort_indices()
    return table.values, table.proteins, table.terms


def _read_wide(table: Table, needs_ids: bool) -> Parts:
    n_labels, names, width = _take_layout(table, needs_ids)
    if width < 1:
        raise InputError(f"{table.name} holds no features. Give each protein some numbers.")
    proteins: list[str] = []
    parts = [np.empty((0, width))]
    for block in table.blocks():
        parsed = _parse_clean(table, block, n_labels, width)
        ids, values = parsed or _parse_by_line(table, block, n_labels, width)
        proteins += map(unguard, ids)
        parts.append(values)
    is_numbered = not needs_ids and all(map(str.isdigit, proteins))
    return np.concatenate(parts), None if is_numbered or not n_labels else proteins, names


def _take_layout(table: Table, needs_ids: bool) -> tuple[int, list[str], int]:
    """How many columns come before the features, the features' names, and their number."""
    first, *rows = table.head
    is_labelled = is_index(first[0]) or bool(PROTEIN_HEADING.fullmatch(column_key(first[0])))
    counts = any(first == list(map(str, range(k, k + len(first)))) for k in (0, 1))
    header = first if is_labelled or counts or not all(map(_is_cell, first[1:])) else []
    if header:
        table.skip_header()
    else:
        rows = table.head
    width = max(map(len, table.head))
    if header and rows and all(len(row) == len(header) + 1 for row in rows):
        header, is_labelled = ["", *header], True  # R writes no heading over its row names
    firsts, seconds = ([row[k] for row in rows if len(row) > k] for k in (0, 1))
    n_labels = int(is_labelled or not all(map(_is_cell, firsts)))
    if header and is_index(header[0]) and all(map(str.isdigit, firsts)):
        n_labels += not all(map(_is_cell, seconds)) or any(
            PROTEIN_HEADING.fullmatch(column_key(name)) for name in header[1:2]
        )
    if needs_ids and not n_labels and all(map(str.isdigit, firsts)):
        n_labels = int(len({*firsts}) == len(firsts) and not counts)
    return n_labels, list(map(unguard, header[n_labels:])), (len(header) or width) - n_labels


Parsed = tuple[list[str], np.ndarray]


def _parse_clean(table: Table, block: Block, n_labels: int, width: int) -> Parsed | None:
    """The fast way, or None if anything in the block needs a closer look."""
    separator, data = table.dialect.separator, block.data
    # Polars would fill a short row with nulls.
    n_separators = np.count_nonzero(np.frombuffer(data, np.uint8) == ord(separator))
    if b"#" in data or b"!" in data or n_separators != block.n_lines * (n_labels + width - 1):
        return None
    schema = {str(k): pl.String if k < 0 else pl.Float64 for k in range(-n_labels, width)}
    decimal_comma = separator != "," and b"," in data and b"." not in data
    frame = parse_block(
        table, block, schema=schema, null_values=["NA", "?"], decimal_comma=decimal_comma
    )
    if frame is None:
        return None
    labels = [frame.drop_in_place(str(k)).str.strip_chars() for k in range(-n_labels, 0)]
    proteins = labels[-1].to_list() if labels else []
    if not all(proteins):
        return None
    return proteins, frame.to_numpy(order="c")


def _parse_by_line(table: Table, block: Block, n_labels: int, width: int) -> Parsed:
    proteins, rows = [], []
    lines = decode(block.data, table.name, block.first_line).split("\n")
    for number, line in enumerate(lines, block.first_line):
        if is_remark(line.strip()):
            continue
        # A last field keeps the empty ones before it, which tell a gap from a cut.
        row = table.dialect.split(f"{line.rstrip(chr(13))}{table.dialect.separator}0")[:-1]
        labels, fields, rest = row[:n_labels], row[n_labels:][:width], row[n_labels + width :]
        if len(fields) < width or any(rest) or "" in labels[-1:]:
            raise table.error(
                number,
                f"expected a protein id and {counted(width, 'value')}, but found {row!r:.60} "
                f"({counted(len(row), 'field')}). Write NA for a missing value or, if the file "
                "is truncated, copy it again.",
            )
        try:
            cells = ["nan" if field in _MISSING else field.replace(",", ".") for field in fields]
            rows.append(np.array(cells, float))
        except ValueError:
            text = next(field for field in fields if not _is_cell(field))
            raise table.error(
                number,
                f"{text!r:.60} is not a number. Put protein ids first and only numbers after "
                "them, with NA for a missing value and a 0/1 column for each category.",
            ) from None
        proteins += labels[-1:]
    return proteins, np.reshape(rows, (len(rows), width))
