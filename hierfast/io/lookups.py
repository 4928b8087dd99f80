"""Small tables that give each term a number, or each protein its subcellular locations."""

import re
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from hierfast.core.containers import Annotations
from hierfast.core.files import FilePath, label, open_input
from hierfast.core.protein_ids import accession
from hierfast.errors import InputError
from hierfast.io.table import read_columns, read_fields
from hierfast.io.text import MISSING, Table, as_number, is_number, unguard


def read_term_values(path: FilePath) -> dict[str, float]:
    """Read ``term value`` rows, with or without a header. Further columns may hold text."""
    values: dict[str, float] = {}
    with open_input(path) as stream:
        table = Table(stream, label(path), ["term"])
        if not table.rows:
            raise InputError(f"{table.name} holds no values. Give 'term value' rows.")
        columns = table.data_columns()
        term = next(iter(table.find("term")), 0 if len(columns) < 2 else columns[0])
        others = [k for k in columns if k != term] or [term + 1]
        numbers = [k for k in others if table.is_numeric(k)] or others[:1]
        if len(numbers) > 1:
            both = " and ".join(map(table.describe, numbers[:2]))
            raise InputError(f"{table.name} has numbers in the columns {both}. Keep only one.")
        for frame in read_columns(table, {"term": term, "value": numbers[0]}, numbers=["value"]):
            for line, text, value in zip(*(column.to_list() for column in frame), strict=True):
                if values.setdefault(unguard(text.strip()), value) != value:
                    raise table.error(
                        line, f"{text} already has another value. Keep one row for it."
                    )
    return values


def read_locations(path: FilePath) -> Annotations:
    """Read a protein and its locations from each line, or a table with a 0/1 column a location.

    Several locations are divided by ``;``, ``,`` or ``|``. Names that differ only in case are
    one. A protein without any location is left out.
    """
    proteins: dict[str, int] = {}
    names: dict[str, str] = {}
    pairs = set()
    with open_input(path) as stream:
        table = Table(stream, label(path), ["protein", "location"])
        for protein, name in _located(table) if table.rows else ():
            if (key := name.casefold()) not in (*MISSING, "unknown"):
                names.setdefault(key, name)
                pairs.add((proteins.setdefault(accession(unguard(protein)), len(proteins)), key))
    if not pairs:
        raise InputError(
            f"{table.name} has no locations. Give a protein and a location on each line."
        )
    column = {key: k for k, key in enumerate(sorted(names))}
    rows, columns = np.array([(row, column[key]) for row, key in pairs]).T
    values = csr_array((np.ones(len(rows), bool), (rows, columns)))
    return Annotations(values, tuple(proteins), [names[key] for key in column])


def _located(table: Table) -> Iterator[tuple[str, str]]:
    """Yield a protein and a location, from lists of names or from columns of 0 and 1."""
    columns = table.data_columns()
    protein = next(iter(table.find("protein")), columns[0])
    others = [k for k in columns if k != protein and k < len(table.names)]
    flags = [k for k in others if table.is_numeric(k) or not table.sample(k)]
    listed = [k for k in table.find("location") if not table.is_numeric(k)]
    if listed or not any(map(table.sample, flags)):
        if not listed and len(others) > 1:
            raise InputError(f"{table.name} has several columns. Head the right one 'location'.")
        listed, flags = listed or others or [protein + 1], []
    width = max(len(table.names), protein + 2)
    for line, fields in read_fields(table):
        if table.separator == " " and len(fields) > width:
            raise table.error(line, "blanks may divide fields or words. Separate with tabs.")
        fields += [""] * (width - len(fields))
        if not fields[protein]:
            raise table.error(line, "the protein id is missing. Add it, or remove the row.")
        for k in flags:
            if (flag := as_number(fields[k] or "0")) not in (0, 1):
                raise table.error(line, f"{table.names[k]} is {fields[k]!r}. Give 0 or 1.")
            if flag:
                yield fields[protein], table.names[k]
        for k in [*listed, *range(width, len(fields))] if listed else ():
            if fields[k].startswith("SUBCELLULAR LOCATION:"):
                raise table.error(line, "this is UniProt's free text. Give names, or use --slim.")
            if k not in listed and is_number(fields[k]):
                raise table.error(line, f"{fields[k]} is no location. Give the columns headings.")
            for name in re.split(r"[;,|]", fields[k]):
                yield fields[protein], " ".join(unguard(name.strip(" '\"[].")).split())
