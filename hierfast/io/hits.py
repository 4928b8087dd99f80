"""The tables that BLAST, DIAMOND and MMseqs2 write."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from hierfast.errors import InputError
from hierfast.io.dialect import is_number
from hierfast.io.fasta import accession
from hierfast.io.files import FilePath, label, open_input
from hierfast.io.rows import read_rows
from hierfast.io.table import Table
from hierfast.labelled import Labelled, places_of

_THREE = {"query": 0, "subject": 1, "bits": 2}
_TWELVE = {"query": 0, "subject": 1, "identity": 2, "bits": 11}
_NOT_BITS = re.compile(r"ident|e.?val|len|cov", re.IGNORECASE)
_SCHEMA = {"query": pl.Categorical, "subject": pl.Categorical}


@dataclass(frozen=True, eq=False, repr=False)
class Hits(Labelled):
    """Sparse bit scores of queries (`proteins`) against subjects (`terms`).

    `identity` stores the same pairs, as fractions; it is None if the table had none.
    """

    identity: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for matrix in (self.values, self.identity):
            if matrix is not None:
                matrix.sort_indices()  # so that the two always list their pairs alike

    def __repr__(self) -> str:
        return f"<Hits: {self.values.nnz:,} for {len(self.proteins):,} queries>"

    @property
    def subjects(self) -> tuple[str, ...]:
        return tuple(self.terms)

    def _changed(self, change: Callable[[Any], Any]) -> dict[str, Any]:
        identity = None if self.identity is None else change(self.identity)
        return {**super()._changed(change), "identity": identity}


def read_hits(path: FilePath) -> Hits:
    """Read the twelve standard columns, or three: query, subject and bit score.

    A repeated pair keeps its best alignment, and ``sp|ACC|NAME`` becomes ``ACC``.
    """
    with open_input(path) as stream:
        table = Table(stream, label(path), least=3)
        frames = list(_frames(table)) if table.head else []
    if not sum(map(len, frames)):  # a search may well find nothing
        return Hits(csr_array((0, 0), dtype=np.float32), (), ())
    rows = pl.concat(frames)
    bits = rows["bits"].to_numpy()
    if np.median(bits) <= 1:
        raise InputError(
            f"{table.name}: most bit scores are 1 or less, so they may be E-values or identities. "
            "Give query, subject and bit score, or the twelve standard columns."
        )
    (queries, row), (subjects, column) = _numbered(rows["query"]), _numbered(rows["subject"])
    order = np.lexsort((-bits, row * len(subjects) + column))
    order = order[np.diff((row * len(subjects) + column)[order], prepend=-1) > 0]
    order = order[bits[order] > 0]
    indptr = np.searchsorted(row[order], np.arange(len(queries) + 1))

    def matrix(values: Any) -> Any:
        return csr_array((values[order], column[order], indptr), (len(queries), len(subjects)))

    if "identity" not in rows:
        return Hits(matrix(bits), queries, subjects)
    identity = rows["identity"].to_numpy()
    # MMseqs2 writes fractions, and the others percentages.
    return Hits(
        matrix(bits), queries, subjects, matrix(identity / (100 ** int(identity.max() > 1)))
    )


def _frames(table: Table) -> Iterator[pl.DataFrame]:
    first = table.head[0]
    if len(first) != 3 and len(first) < 12:
        raise InputError(
            f"{table.name} has {len(first)} columns. Hits need the twelve standard ones "
            "(--outfmt 6), or three: query, subject and bit score."
        )
    columns = _THREE if len(first) == 3 else _TWELVE
    if not any(map(is_number, first[2:])) or first[:3] == ["0", "1", "2"]:
        if _NOT_BITS.search(heading := first[columns["bits"]]):
            raise InputError(
                f"{table.name} has {heading!r} where the bit score belongs. Give that."
            )
        table.skip_header()
    numeric = [name for name in columns if name not in _SCHEMA]
    for texts in read_rows(table, columns, score="bits"):
        frame = texts.with_columns(map(_numbers, texts[numeric])).cast(_SCHEMA)  # type: ignore[arg-type]
        is_sound = pl.all_horizontal(pl.col(numeric).is_between(0, 1e30), pl.all().is_not_null())
        for line in frame.filter(~is_sound.fill_null(False))["line"].head(1):
            raise table.error(
                line,
                f"expected {len(first)} columns with a bit score in column {columns['bits'] + 1}. "
                "Mend the row or, if the file is truncated, copy it again.",
            )
        yield frame.drop("line")


def _numbers(column: pl.Series) -> pl.Series:
    if not column.dtype.is_numeric():
        column = column.cast(pl.String).str.strip_chars().str.replace(",", ".", literal=True)
    return column.cast(pl.Float32, strict=False)


def _numbered(ids: pl.Series) -> tuple[tuple[str, ...], Any]:
    """The distinct accessions in order of appearance, and each row's place among them."""
    spellings = ids.unique(maintain_order=True)
    accessions = [accession(text.strip().partition(" ")[0]) for text in spellings]
    distinct = tuple(dict.fromkeys(accessions))
    codes = spellings.to_physical().to_numpy()
    places = np.empty(codes.max() + 1, np.int64)
    places[codes] = places_of(accessions, distinct)
    return distinct, places[ids.to_physical().to_numpy()]
