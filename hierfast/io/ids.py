"""Lists of ids, and the ids of taxa."""

import re
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import IO

import numpy as np

from hierfast.core.files import FilePath, decode, label, read_whole, readable
from hierfast.core.protein_ids import accession
from hierfast.errors import InputError
from hierfast.io.text import (
    PREFIXED_ID,
    SAMPLE_ROWS,
    Header,
    find_columns,
    find_header,
    find_separator,
    split_fields,
)
from hierfast.ontology.plan import as_ids

_ROLES = ("term", "protein")
_NEEDS_QUOTES = re.compile(r'[\s,;"]|^[#>]')


def read_ids(path: FilePath | Iterable[str], expected: int | None = None) -> tuple[str, ...]:
    """The ids in a text file of one a line, a FASTA file, a ``.npy`` file, or a list.

    A header, row numbers and further columns are left out. The `expected` number of ids
    tells whether a first line such as ``0`` or ``x`` is a header.
    """
    if not isinstance(path, str | PathLike):
        return as_ids(path)
    if str(path).endswith(".npy"):
        with Path(path).open("rb") as stream, readable(path):
            return as_ids(np.load(stream).ravel().tolist())
    lines = [line.strip(" ") for line in decode(read_whole(path), label(path)).splitlines()]
    lines = [it for it in lines if it.strip(",;\t") and not it.startswith(("#", ";", "sep="))]
    if not lines:
        return ()
    if lines[0].startswith(">"):
        headers = (line[1:].split() for line in lines if line.startswith(">"))
        return tuple(dict.fromkeys(accession(words[0]) for words in headers if words))
    separator = find_separator(lines[:SAMPLE_ROWS])
    rows = [split_fields(line, separator) or [""] for line in lines]
    if len(rows) == 1 and (len(rows[0]) == expected or all(map(PREFIXED_ID.fullmatch, rows[0]))):
        return tuple(rows[0])
    header, start = _header(label(path), rows, expected)
    columns = header.data_columns() or [header.width - 1]
    if not header.names and len(columns) > 1 and header.counts_rows(0):
        del columns[0]
    named = [k for role in _ROLES for k in header.find(role) if k in columns]
    column, lines = (named or columns)[0], lines[start:]
    ids = tuple("".join(row[column : column + 1]) for row in rows[start:])
    # What follows a blank is a description, unless it is needed to tell the ids apart.
    is_one_column = len(header.names) == 1 or (not header.names and len({*ids}) < len({*lines}))
    if column == 0 and is_one_column and separator != "\t":
        ids = tuple("".join(split_fields(line, "\t")[:1]) for line in lines)
    if "" in ids:
        raise InputError(f"{path}: {lines[ids.index('')]!r:.60} has no id. Give one on each line.")
    return ids


def _header(name: str, rows: list[list[str]], expected: int | None) -> tuple[Header, int]:
    sample = rows[:SAMPLE_ROWS]
    header, start = find_header(name, sample, _ROLES)
    if len(rows) == expected and not (_is_heading(rows[0][0]) or header.counts_rows(0)):
        return Header(name, sample), 0
    if start and len(header.names) > len(rows[start - 1]) and not header.counts_rows(0):
        return Header(
            name, header.rows, rows[start - 1]
        ), start  # an id with a blank, not a row name
    # pandas and R call a column without a name 0, x or V1, and those could also be ids.
    if rows[0] in (["0"], ["x"], ["V1"]) and not start and len(rows) - 1 == expected:
        return Header(name, sample[1:], rows[0]), 1
    return header, start


def _is_heading(text: str) -> bool:
    return any(find_columns([text], role) for role in _ROLES)


def write_ids(stream: IO[bytes], ids: Sequence[str]) -> None:
    """Add `ids` to a file, one a line, so that `read_ids` gives them back."""
    lines = []
    if ids and not stream.tell() and _is_heading(ids[0]):
        lines.append("id")
    for name in ids:
        if name.splitlines() != [name] or "\t" in name:
            raise InputError(f"The id {name!r} is empty or has a tab or line break. Write .npz.")
        lines.append('"' + name.replace('"', '""') + '"' if _NEEDS_QUOTES.search(name) else name)
    stream.write("".join(f"{line}\n" for line in lines).encode())


def taxon_number(taxon: str, source: FilePath | None = None) -> str:
    """The digits of ``9606``, ``taxon:9606`` or ``NCBITaxon_9606``, as `source` writes it."""
    if not (match := re.fullmatch(r"(?i)(?:\w*taxon[:_])?([0-9]+)", taxon)):
        prefix = f"{source}: " if source else ""
        raise InputError(f"{prefix}{taxon!r} is no taxon. Give its NCBI number, such as 9606.")
    return match[1]


def id_file(path: FilePath, axis: str) -> Path:
    """Where the ids of the `axis`, "terms" or "proteins", of a ``.npy`` file are kept."""
    file = Path(str(path).removesuffix(".gz"))
    return file.parent / f"{file.stem}.{axis}.txt"
