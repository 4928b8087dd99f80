"""Features in a text table: a wide one, or a list of ``protein feature``."""

import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl

from hierfast.errors import InputError, counted
from hierfast.io.pairs import Pairs
from hierfast.io.scores import stack
from hierfast.io.scores.npy import numbered
from hierfast.io.text.dialect import unguard
from hierfast.io.text.headings import column_key, is_headed, is_index, names_proteins
from hierfast.io.text.matrix import MatrixReader, has_ids_after_index, is_cell
from hierfast.io.text.pair_table import number_columns, read_pairs, take_pair_header
from hierfast.io.text.table import Table

logger = logging.getLogger(__name__)

Parts = tuple[Any, Sequence[str] | None, Sequence[str]]
"""A matrix, its proteins if the file names them, and the names of its columns, if any."""

_FEATURE_HEADING = re.compile(
    r"(feature|domain|family|motif|signature|pfam|prosite|interpro|kmer|keyword|term)(s|id|acc)?"
)
_VALUE_HEADING = re.compile(r"value|count|weight|score|2|[vx]3|column3")


def read_feature_table(table: Table, needs_ids: bool) -> Parts:
    """Unless it `needs_ids`, a table may be all numbers."""
    if not table.head:
        return np.empty((0, 0)), (), ()
    return _read_list(table) if needs_ids and _is_list(table) else _read_wide(table, needs_ids)


def _is_list(table: Table) -> bool:
    """Whether ids follow the proteins, where a wide table has numbers."""
    first, *rows = table.head
    has_index = is_index(first[0]) or all(len(row) == len(first) + 1 for row in rows or [[]])
    start = int(has_index and all(row[0].isdigit() for row in rows))
    seconds = [row[start + 1] for row in rows if len(row) > start + 1] or first[start + 1 :][:1]
    if 2 * sum(map(is_cell, seconds)) < len(seconds):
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
    blocks = list(MatrixReader(table, n_labels, names or numbered(0, width), has_gaps=True))
    proteins = [protein for ids, _ in blocks for protein in ids]
    values = np.concatenate([np.empty((0, width)), *(values for _, values in blocks)])
    is_numbered = not needs_ids and all(map(str.isdigit, proteins))
    return values, None if is_numbered or not n_labels else proteins, names


def _take_layout(table: Table, needs_ids: bool) -> tuple[int, list[str], int]:
    """How many columns come before the features, the features' names, and their number."""
    first, *rows = table.head
    is_labelled = (
        is_index(first[0]) or names_proteins(first[0]) or is_headed(first[0], "name|symbol")
    )
    counts = any(first == list(map(str, range(k, k + len(first)))) for k in (0, 1))
    header = first if is_labelled or counts or not all(map(is_cell, first[1:])) else []
    if header:
        table.skip_header()
    else:
        rows = table.head
    width = max(map(len, table.head))
    if header and rows and all(len(row) == len(header) + 1 for row in rows):
        header, is_labelled = ["", *header], True  # R writes no heading over its row names
    firsts = [row[0] for row in rows]
    n_labels = int(is_labelled or not all(map(is_cell, firsts))) + has_ids_after_index(header, rows)
    if needs_ids and not n_labels and all(map(str.isdigit, firsts)):
        n_labels = int(len({*firsts}) == len(firsts) and not counts)
    return n_labels, list(map(unguard, header[n_labels:])), (len(header) or width) - n_labels
