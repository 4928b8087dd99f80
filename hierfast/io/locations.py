"""Tables of proteins and their subcellular locations, whose names may hold blanks."""

import re
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from hierfast.core.containers import Annotations
from hierfast.core.files import FilePath, label, open_input
from hierfast.core.protein_ids import accession
from hierfast.errors import InputError
from hierfast.io.rows import take_pair_header
from hierfast.io.text import Header, Table, column_key, is_index, is_number, unguard

_HEADING = re.compile(r"(subcellular)?(location|locali[sz]ation|compartment|label|term)s?\d*")
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
_WORDS = {"": "0", "false": "0", "no": "0", "true": "1", "yes": "1"}

Rows = Iterator[tuple[int, str, list[str]]]
Pairs = Iterator[tuple[str, str]]


def read_locations(path: FilePath) -> Annotations:
    """Read a protein and its locations from each line, or a table with a 0/1 column a location.

    Several locations are divided by ``;``, ``,`` or ``|``. Names that differ only in case are
    one. A protein without any location is left out.
    """
    proteins: dict[str, int] = {}
    names: dict[str, str] = {}
    pairs = set()
    with open_input(path) as stream:
        table = Table(stream, label(path), least=2)
        for protein, name in _pairs(table) if table.head else ():
            if (key := name.casefold()) not in _MISSING:
                names.setdefault(key, name)
                pairs.add((proteins.setdefault(accession(unguard(protein)), len(proteins)), key))
    if not pairs:
        raise InputError(f"{table.name} has no locations. Give a protein and a location a line.")
    column = {key: place for place, key in enumerate(sorted(names))}
    rows, columns = np.array([(row, column[key]) for row, key in pairs]).T
    values = csr_array((np.ones(len(rows), bool), (rows, columns)))
    return Annotations(values, tuple(proteins), [names[key] for key in column])


def _pairs(table: Table) -> Pairs:
    header = take_pair_header(table, alike=False)
    others = [k for k, it in enumerate(header.names) if k != header.places[0] and not is_index(it)]
    flags = [k for k in others if _holds_flags(header.sample(k))]
    named = [k for k in others if _HEADING.fullmatch(column_key(header.names[k]))]
    if listed := [k for k in named if k not in flags or not any(header.sample(k))]:
        return _listed(table, header, listed)
    if any(any(header.sample(k)) for k in flags):
        return _flagged(table, header, flags)
    if len(others) > 1:
        raise InputError(f"{table.name} has several columns. Head the right one 'location'.")
    return _listed(table, header, header.places[1:])


def _rows(table: Table, header: Header) -> Rows:
    """Each line's number, protein and fields, which are at least as many as the headings."""
    for block in table.blocks():
        for line, fields in table.rows(block):
            if fields == header.names:
                continue  # two files were joined
            if table.dialect.separator == " " and len(fields) > max(2, len(header.names)):
                raise table.error(line, "blanks may divide fields or words. Separate with tabs.")
            fields += [""] * (max(2, len(header.names)) - len(fields))
            if not (protein := fields[header.places[0]]):
                raise table.error(line, "the protein id is missing. Add it, or remove the row.")
            yield line, protein, fields


def _listed(table: Table, header: Header, columns: list[int]) -> Pairs:
    for line, protein, fields in _rows(table, header):
        for place in [*columns, *range(max(2, len(header.names)), len(fields))]:
            if fields[place].startswith("SUBCELLULAR LOCATION:"):
                raise table.error(line, "this is UniProt's free text. Give names, or use --slim.")
            if column_key(fields[place]) in ("location", "locations"):
                raise table.error(line, "headings must come first. Remove the lines above them.")
            if place not in columns and is_number(fields[place]):
                raise table.error(
                    line, f"{fields[place]} is no location. Give the columns headings."
                )
            for name in re.split(r"[;,|]", fields[place]):
                yield protein, " ".join(unguard(name.strip(" '\"[].")).split())


def _flagged(table: Table, header: Header, columns: list[int]) -> Pairs:
    for line, protein, fields in _rows(table, header):
        for place in columns:
            if (flag := _flag(fields[place])) is None:
                raise table.error(line, f"{header.names[place]} is {fields[place]!r}. Give 0 or 1.")
            if flag:
                yield protein, header.names[place]


def _holds_flags(cells: list[str]) -> bool:
    """Most do, or all are empty, as those of a rare location may be."""
    filled = list(filter(None, cells))
    return 2 * sum(_flag(cell) is not None for cell in filled) >= len(filled)


def _flag(cell: str) -> bool | None:
    text = _WORDS.get(cell.lower(), cell).replace(",", ".")
    return {0.0: False, 1.0: True}.get(float(text)) if is_number(text) else None
