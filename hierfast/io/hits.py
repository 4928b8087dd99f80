"""The tables that BLAST, DIAMOND and MMseqs2 write."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from hierfast.core.containers import TermMatrix, get_indexer, take
from hierfast.core.files import FilePath, label, open_input
from hierfast.core.protein_ids import ProteinIndex, accession
from hierfast.errors import InputError, counted
from hierfast.io.rows import read_rows
from hierfast.io.text import Table, column_key, is_index, is_number

_THREE = {"query": 0, "subject": 1, "bits": 2}
_TWELVE = {"query": 0, "subject": 1, "identity": 2, "bits": 11}
# As BLAST, DIAMOND and MMseqs2 name their fields, and as people do.
_HEADINGS = {
    "query": r"query(id|acc|accver)?|q(seqid|acc|accver)",
    "subject": r"(subject|target|hit)(id|acc|accver)?|s(seqid|acc|accver)",
    "identity": r"[pf]ident|(percent)?identity",
    "bits": r"bits|bitscore",
}
_FIRST_HEADINGS = re.compile(r"\D*|(\D+)1 \1[2]")
_NOT_BITS = re.compile(r"ident|e.?val|len|cov", re.IGNORECASE)
_SORTED_ROWS = 1 << 18
_SCHEMA = {"query": pl.Categorical, "subject": pl.Categorical}


@dataclass(frozen=True, eq=False, repr=False)
class Hits(TermMatrix):
    """The result of a sequence search.

    Attributes
    ----------
    values : csr_array of shape (n_queries, n_subjects)
        The bit score of each pair's best alignment.
    proteins, terms : tuple of str
        The ids of the queries and of the subjects.
    identity : csr_array or None
        The identities of the same pairs, as fractions, if the table had any.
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
        """The ids of the columns."""
        return tuple(self.terms)

    def matched(self, queries: Sequence[str], subjects: Sequence[str] | None = None) -> "Hits":
        """Select the rows and columns like `align`, but match ids in any of their usual forms.

        Parameters
        ----------
        queries : sequence of str
            The rows of the result.
        subjects : sequence of str, optional
            Its columns, by default all. Where several transcripts stand for one of them, a
            query keeps its best hit on those.

        Returns
        -------
        Hits
            Empty where a query or a subject is unknown.
        """
        rows = self._queries.find(queries, transcripts=True)
        hits = replace(
            self, proteins=queries, **self._map_matrices(lambda matrix: take(matrix, rows))
        )
        if subjects is None:
            return hits
        pairs = hits.values.tocoo()
        column = ProteinIndex(subjects).find(hits.subjects, transcripts=True)[pairs.col]
        identity = None if hits.identity is None else hits.identity.data
        return _best(queries, subjects, pairs.row, column, pairs.data, identity)

    @cached_property
    def _queries(self) -> ProteinIndex:
        return ProteinIndex(self.proteins)

    def _map_matrices(self, change: Callable[[Any], Any]) -> dict[str, Any]:
        identity = None if self.identity is None else change(self.identity)
        return {**super()._map_matrices(change), "identity": identity}


def read_hits(path: FilePath) -> Hits:
    """Read the twelve standard columns, or three: query, subject and bit score.

    A header may name them in any order, among others. A repeated pair keeps its best
    alignment, and ``sp|ACC|NAME`` becomes ``ACC``.

    Parameters
    ----------
    path : path
        The file. It may be gzipped, and ``"-"`` is standard input.

    Returns
    -------
    Hits
        The bit scores and, if the table has them, the identities.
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
    identity = rows["identity"].to_numpy() if "identity" in rows else None
    if identity is not None and identity.max() > 1:  # only MMseqs2 writes fractions
        identity = identity / 100
    return _best(queries, subjects, row, column, bits, identity)


def _best(
    queries: Sequence[str], subjects: Sequence[str], row: Any, column: Any, bits: Any, identity: Any
) -> Hits:
    """Each pair's best alignment. Those with a `column` of -1 are left out."""
    order = _in_order(row, column, bits)
    order = order[(column[order] >= 0) & (bits[order] > 0)]
    order = order[np.diff(row[order] * np.int64(len(subjects)) + column[order], prepend=-1) > 0]
    indptr = np.searchsorted(row[order], np.arange(len(queries) + 1))

    def matrix(values: Any) -> Any:
        return csr_array((values[order], column[order], indptr), (len(queries), len(subjects)))

    return Hits(matrix(bits), queries, subjects, None if identity is None else matrix(identity))


def _in_order(row: Any, column: Any, bits: Any) -> Any:
    """By query, subject and falling score; a few queries at a time, to let Ctrl-C through."""
    by_query = np.argsort(row, kind="stable")
    cuts = np.searchsorted(row[by_query], row[by_query[::_SORTED_ROWS]])
    parts = np.split(by_query, cuts)
    return np.concatenate([at[np.lexsort((-bits[at], column[at], row[at]))] for at in parts])


def _take_header(table: Table) -> list[str]:
    """The key of each column's heading, if there is a header. Row numbers have an empty one."""
    first, last = table.head[0], table.head[-1]
    keys = ["" if is_index(name) else column_key(name) for name in first]
    named = list(filter(None, keys))
    is_wordy = _FIRST_HEADINGS.fullmatch(" ".join(named[:2])) and not any(map(is_number, first[2:]))
    if not is_wordy and named[:3] != ["0", "1", "2"]:
        return []
    table.skip_header()
    # R writes no heading over its row numbers.
    return ["", *keys] if len(last) == len(first) + 1 and last[0].isdigit() else keys


def _columns(table: Table, keys: list[str]) -> dict[str, int]:
    """Where the headings put each field, or else where the number of columns does."""
    named = {
        field: keys.index(key)
        for field, pattern in _HEADINGS.items()
        for key in filter(re.compile(pattern).fullmatch, keys[::-1])
    }
    if named.keys() >= _THREE.keys():
        return named
    start = int(keys[:1] == [""])
    if (width := len(keys or table.head[0]) - start) != 3 and width < 12:
        raise InputError(
            f"{table.name} has {counted(width, 'column')}. Give the twelve standard ones "
            "(--outfmt 6), or three: query, subject and bit score. Or name those in a header."
        )
    columns = {field: start + k for field, k in (_THREE if width == 3 else _TWELVE).items()}
    if keys and _NOT_BITS.search(heading := keys[columns["bits"]]):
        raise InputError(f"{table.name} has {heading!r} where the bit score belongs. Give that.")
    return columns


def _frames(table: Table) -> Iterator[pl.DataFrame]:
    columns = _columns(table, _take_header(table))
    numeric = [name for name in columns if name not in _SCHEMA]
    for texts in read_rows(table, columns, score="bits"):
        frame = texts.with_columns(map(_numbers, texts[numeric])).cast(_SCHEMA)  # type: ignore[arg-type]
        is_sound = pl.all_horizontal(pl.col(numeric).is_between(0, 1e30), pl.all().is_not_null())
        for line in frame.filter(~is_sound.fill_null(False))["line"].head(1):
            raise table.error(
                line,
                f"expected a query, a subject and a number for {' and '.join(numeric)}. "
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
    places[codes] = get_indexer(distinct, accessions)
    return distinct, places[ids.to_physical().to_numpy()]
