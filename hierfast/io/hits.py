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
from hierfast.io.pairs import Numbering
from hierfast.io.table import read_columns
from hierfast.io.text import Table

_THREE = {"query": 0, "subject": 1, "bit score": 2}
_TWELVE = {"query": 0, "subject": 1, "identity": 2, "bit score": 11}
_NOT_BITS = re.compile(r"ident|e.?val|len|cov", re.IGNORECASE)
_SORTED_ROWS = 1 << 18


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

    A header, or the ``# Fields:`` comment of BLAST and DIAMOND, may name them in any order,
    among others. A repeated pair keeps its best alignment, and ``sp|ACC|NAME`` becomes ``ACC``.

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
        table = Table(stream, label(path), [*_TWELVE, "node"])
        frames = list(_frames(table)) if table.rows else []
    if not sum(map(len, frames)):  # a search may well find nothing
        return Hits(csr_array((0, 0), dtype=np.float32), (), ())
    rows = pl.concat(frames)
    bits = rows["bit score"].to_numpy()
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


def _columns(table: Table) -> dict[str, int]:
    """Where the headings put each field, or else where the number of columns does."""
    for line in table.preamble:
        if line.startswith("# Fields:"):
            table.names = line.removeprefix("# Fields:").strip(" \t,;").split(", ")
    named = {role: at[0] for role in _TWELVE if (at := table.find(role))}
    if named.keys() >= _THREE.keys():
        return named
    columns = table.data_columns()
    if len(columns) != 3 and len(columns) < 12:
        raise InputError(
            f"{table.name} has {counted(len(columns), 'column')}. Give the twelve standard ones "
            "(--outfmt 6), or three: query, subject and bit score. Or name those in a header."
        )
    found = {role: columns[k] for role, k in (_THREE if len(columns) == 3 else _TWELVE).items()}
    if _NOT_BITS.search(heading := table.heading(found["bit score"])):
        raise InputError(f"{table.name} has {heading!r} where the bit score belongs. Give that.")
    return found


def _frames(table: Table) -> Iterator[pl.DataFrame]:
    columns = _columns(table)
    numbers = [role for role in columns if role not in ("query", "subject")]
    for frame in read_columns(table, columns, numbers=numbers):
        frame = frame.filter(pl.col("subject") != "*")  # a query that DIAMOND could not align
        is_valid = pl.all_horizontal(pl.col(numbers).is_between(0, 1e30))
        for line in frame.filter(~is_valid)["line"].head(1):
            raise table.error(line, "a bit score or identity is negative or too large. Mend it.")
        ids = pl.col("query", "subject").cast(pl.Categorical)
        yield frame.select(ids, pl.col(numbers).cast(pl.Float32))


def _numbered(ids: pl.Series) -> tuple[tuple[str, ...], Any]:
    """The distinct accessions in order of appearance, and each row's position among them."""
    numbering = Numbering()
    numbers = numbering.number(ids)
    accessions = [accession(text.partition(" ")[0]) for text in numbering]
    distinct = tuple(dict.fromkeys(accessions))
    return distinct, get_indexer(distinct, accessions)[numbers]
