"""Tables of proteins and their subcellular locations, whose names may hold blanks."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from hierfast.errors import InputError
from hierfast.io.dialect import column_key, guard, is_number, unguard
from hierfast.io.fasta import accession
from hierfast.io.files import FilePath, label, open_input, open_output, suffix
from hierfast.io.header import Header, is_index
from hierfast.io.pair_table import take_pair_header
from hierfast.io.table import Table
from hierfast.labelled import Annotations

_HEADING = re.compile(r"(subcellular)?(location|locali[sz]ation|compartment|label|term)s?\d*")
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown"}
_TRUTH = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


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


def _pairs(table: Table) -> Iterator[tuple[str, str]]:
    header = take_pair_header(table, alike=False)
    protein, names = header.places[0], header.names
    listed = [k for k, name in enumerate(names) if _HEADING.fullmatch(column_key(name))]
    flags = [] if _holds_names(header, listed) else _flag_columns(header)
    if len(names) > 2 and not listed and not flags:
        raise InputError(f"{table.name} has several columns. Head the right one 'location'.")
    for block in table.blocks():
        for line, fields in table.rows(block):
            if fields == names:
                continue  # of two files that were joined
            if not "".join(fields[protein : protein + 1]):
                raise table.error(line, "the protein id is missing. Add it, or remove the row.")
            if table.dialect.separator == " " and len(fields) > max(2, len(names)):
                raise table.error(line, "blanks may divide fields or words. Separate with tabs.")
            cells = dict(enumerate(fields))
            for k in flags:
                if (holds := _TRUTH.get(cells.get(k, "").lower() or "0")) is None:
                    raise table.error(line, f"{names[k]} is {cells[k]!r}. Give 0 or 1.")
                if holds:
                    yield fields[protein], names[k]
            further = range(len(names) or protein + 1, len(fields))
            for k in () if flags else [*(listed or header.places[1:]), *further]:
                for name in re.split(r"[;,|]", cells.get(k, "")):
                    if is_number(name) and name.lower() != "nan" and k != header.places[1]:
                        raise table.error(
                            line, f"{name} is no location. Head the right column 'location'."
                        )
                    yield fields[protein], " ".join(unguard(name.strip(" '\"[]")).split())


def _holds_names(header: Header, listed: list[int]) -> bool:
    return any(cell.lower() not in _TRUTH for k in listed for cell in header.sample(k))


def _flag_columns(header: Header) -> list[int]:
    return [
        k
        for k, name in enumerate(header.names)
        if k != header.places[0]
        and not is_index(name)
        and 2 * sum(cell.lower() in _TRUTH for cell in header.sample(k)) > len(header.sample(k))
    ]


def write_locations(table: pl.DataFrame, path: FilePath) -> None:
    """Write predictions under a header, with tabs or, for ``.csv``, commas."""
    texts = pl.col(pl.String).map_elements(guard, pl.String)
    with open_output(path) as stream:
        separator = "," if suffix(path) == ".csv" else "\t"
        table.with_columns(texts).write_csv(stream, separator=separator, float_precision=4)
