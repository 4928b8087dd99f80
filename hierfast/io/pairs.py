"""Gathers (protein, term, score) rows that come in any order, and groups them by protein."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from typing import IO, Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast._kernels.pairs import group
from hierfast.core.containers import Scores
from hierfast.errors import InputError, counted
from hierfast.io.text import unguard
from hierfast.ontology import Ontology
from hierfast.ontology.ontology import report_matches

logger = logging.getLogger(__name__)

MEMORY_ROWS = 1 << 23
"""Rows beyond this many wait in a temporary file."""
BATCH_ROWS = 1 << 20
BATCH_PROTEINS = 1 << 15


class Numbering(dict[str, int]):
    """Numbers ids in the order in which they first appear."""

    def number(self, ids: pl.Series) -> NDArray[np.int32]:
        ids = ids.cast(pl.Categorical)
        distinct = ids.unique(maintain_order=True)
        codes = distinct.to_physical().to_numpy()
        names = distinct.cast(pl.String).str.strip_chars()
        texts = map(unguard, names) if names.str.starts_with("'").any() else names.to_list()
        numbers = np.empty(int(codes.max(initial=0)) + 1, np.int32)
        numbers[codes] = [self.setdefault(text, len(self)) for text in texts]
        return numbers.take(ids.to_physical().to_numpy())


class _Run:
    """Some rows in order of protein, in memory or in a file."""

    def __init__(self, proteins: NDArray[np.int32], *others: NDArray[Any]) -> None:
        self.columns = [proteins, *others]
        if (proteins[1:] < proteins[:-1]).any():
            order = pl.Series(proteins).arg_sort().cast(pl.Int64).to_numpy()
            self.columns = [column.take(order) for column in self.columns]
        proteins = self.columns[0]
        starts = np.flatnonzero(np.append(True, proteins[1:] != proteins[:-1]))
        self.proteins, self.starts = proteins[starts], np.append(starts, len(proteins))
        del self.columns[0]
        self._stored: list[tuple[int, np.dtype[Any]]] = []

    def spill(self, file: IO[bytes]) -> None:
        self._file = file
        for column in self.columns:
            self._stored.append((file.tell(), column.dtype))
            file.write(column.data)
        self.columns = []

    def rows(self, start: int, stop: int) -> list[NDArray[Any]]:
        """The rows of the proteins from `start` to `stop`, which are numbered from 0."""
        first, last = np.searchsorted(self.proteins, [start, stop])
        low, high = self.starts[first], self.starts[last]
        rows = [
            np.repeat(self.proteins[first:last] - start, np.diff(self.starts[first : last + 1]))
        ]
        for offset, dtype in self._stored:
            self._file.seek(offset + low * dtype.itemsize)
            rows.append(np.frombuffer(self._file.read((high - low) * dtype.itemsize), dtype))
        return rows + [column[low:high] for column in self.columns]


class Pairs:
    """Rows are added a frame at a time, then taken out a batch of proteins at a time.

    Use it as a context manager, which removes its temporary file.

    Attributes
    ----------
    n_rows, n_unknown, n_repeated : int
        The rows added, and those left out so far for their id or as repeats.
    """

    def __init__(self, name: str, ontology: Ontology | None) -> None:
        self.name = name
        self.n_rows = self.n_unknown = self.n_repeated = 0
        self.ontology = ontology
        self._proteins, self._terms = Numbering(), Numbering()
        self._term_uses = np.zeros(0, np.int64)
        self._runs: list[_Run] = []
        self._dtype: np.dtype[Any] = np.dtype(np.float32)
        self._files = ExitStack()
        self._spill: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    @property
    def n_proteins(self) -> int:
        return len(self._proteins)

    def add(self, proteins: pl.Series, terms: pl.Series, scores: NDArray[Any]) -> None:
        """Add rows that have no nulls."""
        if not len(scores):
            return
        self._dtype = np.promote_types(
            self._dtype, scores.dtype if scores.dtype.kind == "f" else float
        )
        numbers = self._terms.number(terms)
        uses = np.bincount(numbers, minlength=len(self._terms))
        uses[: len(self._term_uses)] += self._term_uses
        self._term_uses = uses
        run = _Run(self._proteins.number(proteins), numbers, np.ascontiguousarray(scores))
        self._runs.append(run)
        self.n_rows += len(scores)
        if self.n_rows > MEMORY_ROWS:
            self._spill = self._spill or self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            run.spill(self._spill)

    def batches(self, signed: bool = False) -> Iterator[Scores]:
        """Sparse scores, with proteins in order of first appearance; at least one batch.

        If `signed`, a pair with a negative score is kept apart from the same pair without.
        """
        terms, positions = self._match_terms()
        proteins = tuple(self._proteins)
        for start, stop in pairwise(self._batch_bounds()):
            parts = [run.rows(start, stop) for run in self._runs]
            rows, numbers, scores = (
                np.concatenate([np.empty(0, dtype), *(part[k] for part in parts)], dtype=dtype)
                for k, dtype in enumerate([np.dtype(np.int32), np.dtype(np.int32), self._dtype])
            )
            columns = positions.take(numbers)
            if signed:
                columns = 2 * columns + (scores < 0)
            data, indices, indptr = group(rows, columns, scores, stop - start, 2 * len(terms))
            if signed:
                indices //= 2
            n_repeated = int(np.count_nonzero(columns >= 0)) - len(data)
            self.n_repeated += n_repeated
            # Among scores that are otherwise from 0 up, merging must not hide a faulty one.
            if n_repeated and not signed and data.min() >= 0:
                for at in np.flatnonzero((scores < 0) & (columns >= 0))[:1].tolist():
                    raise InputError(
                        f"{self.name}: protein {proteins[start + rows[at]]} has "
                        f"{terms[columns[at]]} twice, once with the negative value {scores[at]!s}. "
                        "Remove that row."
                    )
            values = csr_array((data, indices, indptr.astype(np.int32)), (stop - start, len(terms)))
            yield Scores(values, proteins[start:stop], terms)

    def report_repeats(self) -> None:
        if self.n_repeated:
            rows = counted(self.n_repeated, "row")
            logger.warning(
                "%s: merged %s with a pair seen before; the larger score stays", self.name, rows
            )

    def _match_terms(self) -> tuple[tuple[str, ...], NDArray[np.int32]]:
        ids, ontology = tuple(self._terms), self.ontology
        if ontology is None:
            return ids, np.arange(len(ids), dtype=np.int32)
        positions = ontology.locate(ids)
        report_matches(
            ontology,
            ids,
            positions,
            self._term_uses,
            unit="row",
            action="dropped",
            source=self.name,
        )
        self.n_unknown = int(self._term_uses[positions < 0].sum())
        return ontology.terms, positions

    def _batch_bounds(self) -> list[int]:
        sizes = np.zeros(self.n_proteins, np.int64)
        for run in self._runs:
            sizes[run.proteins] += np.diff(run.starts)
        # A protein also costs a fixed amount, for the ancestors that it will gain.
        ends = np.cumsum(sizes + BATCH_ROWS // BATCH_PROTEINS)
        cuts = np.flatnonzero(np.diff(ends // BATCH_ROWS)) + 1
        return [0, *cuts.tolist(), self.n_proteins]
