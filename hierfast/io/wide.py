"""Wide text tables: a header of term ids, then a protein and its scores on each line."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from hierfast.errors import InputError
from hierfast.io.dialect import guard, is_number, unguard
from hierfast.io.files import decode
from hierfast.io.table import Block, Table, is_row
from hierfast.labelled import Scores
from hierfast.ontology import Ontology

_PREFIXED_ID = re.compile(r"[A-Za-z]+:\d+")


def read_wide(table: Table, ontology: Ontology | None) -> Iterator[Scores]:
    """The table in batches of proteins; always at least one."""
    header, *rows = table.head
    table.skip_header()
    starts_with_term = header[0] in (ontology or ()) or _PREFIXED_ID.fullmatch(header[0])
    # R writes no heading over its row names.
    unheaded = max(map(len, rows), default=0) == len(header) + 1
    named = unheaded or not (starts_with_term and all(is_number(row[0]) for row in rows))
    terms = tuple(map(unguard, header if unheaded or starts_with_term else header[1:]))
    n_read = 0
    for block in table.blocks():
        parsed = _parse_clean(table, block, terms) if named else None
        proteins, values = parsed or _parse_by_line(table, block, terms, named)
        numbered = map(str, range(n_read, n_read + len(values)))
        yield Scores(values, tuple(map(unguard, proteins) if named else numbered), terms)
        n_read += len(values)
    if not n_read:
        yield Scores(np.empty((0, len(terms))), (), terms)


Parsed = tuple[list[str], np.ndarray]


def _parse_clean(table: Table, block: Block, terms: tuple[str, ...]) -> Parsed | None:
    """The fast way, or None if anything in the block needs a closer look."""
    if b"#" in block.data:
        return None
    separator = table.dialect.separator
    schema = {"protein": pl.String} | {str(k): pl.Float64 for k in range(len(terms))}
    try:
        frame = pl.read_csv(
            block.data,
            has_header=False,
            separator=separator,
            schema=schema,
            decimal_comma=separator != "," and b"," in block.data and b"." not in block.data,
        )
    except pl.exceptions.PolarsError:
        return None
    proteins = frame.drop_in_place("protein").str.strip_chars()
    values = frame.to_numpy(order="c")
    if proteins.has_nulls() or len(values) != block.n_lines or np.isnan(values).any():
        return None
    return proteins.to_list(), values


def _parse_by_line(table: Table, block: Block, terms: tuple[str, ...], named: bool) -> Parsed:
    proteins, rows = [], []
    lines = decode(block.data, table.name, block.first_line).split("\n")
    for number, line in enumerate(lines, block.first_line):
        if not is_row(line.strip()):
            continue
        fields = table.dialect.split(line)
        protein = fields.pop(0) if named else f"on line {number}"
        if len(fields) != len(terms) or not protein:
            raise table.error(
                number,
                f"expected a protein id and {len(terms):,} scores, but found {protein!r} and "
                f"{len(fields):,}. Fill in every cell or, if the file is truncated, copy it again.",
            )
        try:
            rows.append(np.array([field.replace(",", ".") for field in fields], float))
        except ValueError:
            column = next(k for k, field in enumerate(fields) if not is_number(field))
            raise table.error(
                number,
                f"the score of protein {protein} for term {terms[column]} is {fields[column]!r}, "
                "not a number. Fill in missing scores, with 0 if that is what they mean.",
            ) from None
        proteins.append(protein)
    return proteins, np.reshape(rows, (len(rows), len(terms)))


def write_wide(stream: IO[bytes], scores: Scores, separator: str, header: bool) -> None:
    """Each score is the shortest decimal that reads back the same."""
    if "protein" in scores.terms:
        raise InputError("A column of scores is called 'protein'. Rename or remove it.")
    values = scores.values.astype(np.promote_types(scores.values.dtype, np.float32), copy=False)
    frame = pl.from_numpy(values, list(map(guard, scores.terms)), orient="row")
    proteins = pl.Series("protein", list(map(guard, scores.proteins)), pl.String)
    frame.insert_column(0, proteins).write_csv(stream, separator=separator, include_header=header)
