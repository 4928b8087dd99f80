"""Lists of ids, and tables of one number for each term."""

import os
import re
from collections.abc import Iterable, Sequence
from math import isfinite
from pathlib import Path
from typing import IO

import numpy as np

from hierfast.core.files import FilePath, decode, label, open_input, read_whole, readable
from hierfast.errors import InputError
from hierfast.io.text import (
    PREFIXED_ID,
    PROTEIN_HEADING,
    Block,
    Dialect,
    Table,
    best_headed,
    column_key,
    has_row_numbers,
    is_number,
    unguard,
)
from hierfast.ontology.plan import as_ids

_HEADING = re.compile(rf"(go|(go)?term)(s|ids?)?|{PROTEIN_HEADING}")
_ID_HEADING = rf"(?!.*(name|symbol))(?:{_HEADING.pattern})"
# What pandas, R and Polars call a column without a name. These could also be ids.
_DEFAULT_HEADING = re.compile(r"0|x|v1|column[01]")
_NEEDS_QUOTES = re.compile(r'[\s,;"]|^#')

_PLAIN_ROW = re.compile(r"^(\w[\w:.-]*)\t(-?\d{1,9}(?:\.\d*)?(?:e-\d+)?)\r?$", re.MULTILINE)


def read_ids(path: FilePath | Iterable[str], expected: int | None = None) -> tuple[str, ...]:
    """The ids in a text file of one a line, in a ``.npy`` file, or in a list.

    A header, row numbers and further columns are left out. The `expected` number of ids
    tells whether a first line such as ``0`` or ``x`` is a header.
    """
    if not isinstance(path, str | os.PathLike):
        return as_ids(path)
    if str(path).endswith(".npy"):
        with Path(path).open("rb") as stream, readable(path):
            return as_ids(np.load(stream).ravel().tolist())
    lines = [line.strip() for line in decode(read_whole(path), label(path)).splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    dialect = Dialect.of(lines[:20], least=2)
    lines = [line for line in lines if dialect.split(line)]
    rows = [dialect.split(line) for line in lines]
    if not rows:
        return ()
    if len(rows) == 1 and (len(rows[0]) == expected or all(map(PREFIXED_ID.fullmatch, rows[0]))):
        return tuple(rows[0])
    header = rows[0] if _has_header(rows, expected) else []
    if header:
        lines, rows = lines[1:], rows[1:]
    column = _id_column(header, rows)
    ids = tuple("".join(row[column : column + 1]) for row in rows)
    # What follows a blank is a description, unless it is needed to tell the ids apart.
    is_one_column = len(header) == 1 or (not header and len(set(ids)) < len(set(lines)))
    if column == 0 and is_one_column and dialect.separator != "\t":
        ids = tuple(Dialect("\t").split(line)[0] for line in lines)
    if "" in ids:
        raise InputError(f"{path}: {lines[ids.index('')]!r:.60} has no id. Give one on each line.")
    return ids


def write_ids(stream: IO[bytes], ids: Sequence[str]) -> None:
    """Add `ids` to a file, one a line, so that `read_ids` gives them back."""
    lines = []
    if ids and not stream.tell() and _HEADING.fullmatch(column_key(ids[0])):
        lines.append("id")
    for name in ids:
        if name.splitlines() != [name] or "\t" in name:
            raise InputError(f"The id {name!r} is empty or has a tab or line break. Write .npz.")
        lines.append('"' + name.replace('"', '""') + '"' if _NEEDS_QUOTES.search(name) else name)
    stream.write("".join(f"{line}\n" for line in lines).encode())


def _has_header(rows: list[list[str]], expected: int | None) -> bool:
    first, second = rows[0], rows[min(1, len(rows) - 1)]
    keys = list(map(column_key, first))
    is_wordy = not any(map(str.isdigit, "".join(keys)))
    if not first[0] or _HEADING.fullmatch(keys[0]):
        return True
    if len(rows) == expected:
        return False
    if _DEFAULT_HEADING.fullmatch(keys[0]) and len(first) == 1:
        return expected is not None or len(second) > 1 or not second[0].isdigit()
    if keys in (["0", "1"], ["v1", "v2"]) or (is_wordy and any(map(_HEADING.fullmatch, keys))):
        return True
    # Any other word could be a gene's name, unless the rows below it are all of another kind.
    is_unlike = all(
        PREFIXED_ID.search(" ".join(row)) or (len(row) > len(first) and row[0].isdigit())
        for row in rows[1:]
    )
    return is_wordy and len(rows) > 1 and is_unlike


def _id_column(header: list[str], rows: list[list[str]]) -> int:
    """The column headed like one of ids, or else the first after any row numbers."""
    if header and has_row_numbers(header, rows):
        header = ["", *header]
    if named := best_headed(header, [_ID_HEADING, _HEADING.pattern]):
        return named[0]
    if not all(len(row) > 1 and row[0].isdigit() for row in rows):
        return 0
    numbers = [row[0].lstrip("0") or "0" for row in rows]
    counts_rows = any(numbers == list(map(str, range(k, k + len(rows)))) for k in (0, 1))
    return int(counts_rows or header[:1] == [""])


def taxon_number(taxon: str, source: FilePath | None = None) -> str:
    """The digits of ``9606``, ``taxon:9606`` or ``NCBITaxon_9606``, as `source` spells it."""
    if not (match := re.fullmatch(r"(?i)(?:\w*taxon[:_])?([0-9]+)", taxon)):
        place = f"{source}: " if source else ""
        raise InputError(f"{place}{taxon!r} is no taxon. Give its NCBI number, such as 9606.")
    return match[1]


def id_file(path: FilePath, axis: str) -> Path:
    """Where the ids of the `axis`, "terms" or "proteins", of a ``.npy`` file are kept."""
    file = Path(str(path).removesuffix(".gz"))
    return file.parent / f"{file.stem}.{axis}.txt"


def read_term_values(path: FilePath) -> dict[str, float]:
    """Read ``term value`` rows, with or without a header. Further columns may hold text."""
    with open_input(path) as stream:
        table = Table(stream, label(path), least=2)
        if table.head and _is_header(table.head[0]):
            table.skip_header()
        blocks = list(table.blocks())
    if len(blocks) == 1 and (plain := _read_plain(blocks[0])):
        return plain
    rows = [row for block in blocks for row in table.rows(block)]
    values: dict[str, float] = {}
    for line, fields in rows:
        term, text, *others = [*fields, "", ""]
        if not (term and is_number(text) and isfinite(value := float(text.replace(",", ".")))):
            raise table.error(
                line, f"{fields!r:.80} is not a term and a finite number. Give 'term value' rows."
            )
        if any(map(is_number, others)):
            raise table.error(line, f"{term} has several numbers. Keep one column of values.")
        if values.setdefault(unguard(term), value) != value:
            raise table.error(line, f"{term} already has another value. Keep one row a term.")
    if not values:
        raise InputError(f"{table.name} holds no values. Give 'term value' rows.")
    return values


def _read_plain(block: Block) -> dict[str, float] | None:
    """The fast way, for distinct ids that each have a tab and a plain decimal."""
    rows = _PLAIN_ROW.findall(block.data.decode("ascii", "replace"))
    values = {term: float(number) for term, number in rows}
    return values if len(values) == block.n_lines else None


def _is_header(fields: list[str]) -> bool:
    """Ids have digits and headings do not. Above an unnamed series, pandas writes ``,0``."""
    term, value, *_ = [*fields, "", ""]
    is_cell = is_number(value) or value.upper() in ("NA", "N/A", "#N/A")
    return not term or not (is_cell or any(map(str.isdigit, term)))
