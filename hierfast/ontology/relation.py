"""A relation among numbered terms, as compressed sparse rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from hierfast._kernels import graph
from hierfast.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Indices = NDArray[np.int32]

MAX_PAIRS = 100_000_000
"""The most (term, ancestor) pairs that are ever listed. All of GO has 640,000."""


@dataclass(frozen=True, eq=False)
class Relation:
    """A relation among numbered terms, such as their parents, in compressed sparse rows.

    Parameters
    ----------
    indptr, indices : ndarray of int32
        Term ``i`` is related to ``indices[indptr[i]:indptr[i + 1]]``, which ascend.
        Both arrays are made read-only.
    """

    indptr: Indices
    indices: Indices

    def __post_init__(self) -> None:
        self.indptr.flags.writeable = self.indices.flags.writeable = False

    def __reduce__(self) -> tuple[type[Relation], tuple[Indices, Indices]]:
        return Relation, (self.indptr, self.indices)

    @classmethod
    def from_pairs(cls, terms: ArrayLike, related: ArrayLike, n_terms: int) -> Relation:
        """Relate ``terms[k]`` to ``related[k]``. A repeated pair counts once."""
        keys = np.sort(np.asarray(terms, np.int64) * n_terms + np.asarray(related, np.int64))
        rows, indices = np.divmod(keys[np.diff(keys, prepend=-1) > 0], n_terms)
        indptr = np.append(0, np.bincount(rows, minlength=n_terms).cumsum())
        return cls(indptr.astype(np.int32), indices.astype(np.int32))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, term: int) -> Indices:
        return self.indices[self.indptr[term] : self.indptr[term + 1]]

    @property
    def counts(self) -> Indices:
        """How many terms each term is related to."""
        return np.diff(self.indptr)

    @property
    def row_indices(self) -> Indices:
        """The term that each entry of `indices` belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.counts)

    def to_csr(self, dtype: DTypeLike = bool) -> csr_array:
        """The square SciPy matrix with a 1 at each related pair."""
        from scipy.sparse import csr_array

        ones = np.ones(len(self.indices), dtype)
        return csr_array((ones, self.indices, self.indptr), (len(self), len(self)))

    def inverse(self) -> Relation:
        """Children for parents, descendants for ancestors, and the other way round."""
        return Relation(*graph.inverse(self))

    def take(self, terms: NDArray[np.integer]) -> Relation:
        """The pairs among `terms`, each renumbered by its position in that array."""
        position = np.full(len(self), -1)
        position[terms] = np.arange(len(terms))
        rows, related = position[self.row_indices], position[self.indices]
        kept = (rows >= 0) & (related >= 0)
        return Relation.from_pairs(rows[kept], related[kept], len(terms))

    def among(self, terms: NDArray[np.integer]) -> Relation:
        """Like `take` for parents, but paths through the other terms become edges."""
        kept = np.zeros(len(self), np.uint8)
        kept[terms] = 1
        arrays = graph.reach(self, kept, 1 - kept, MAX_PAIRS)
        if arrays is None:
            raise _too_many_pairs()
        return Relation(*arrays).take(terms)

    def transitive(self) -> Relation:
        """Ancestors, given parents."""
        if (ancestors := self.transitive_within(MAX_PAIRS)) is None:
            raise _too_many_pairs()
        return ancestors

    def transitive_within(self, n_pairs: int) -> Relation | None:
        """Like `transitive`, but None if that has more than so many pairs."""
        every = np.ones(len(self), np.uint8)
        arrays = graph.reach(self, every, every, min(n_pairs, MAX_PAIRS))
        return arrays and Relation(*arrays).inverse().inverse()  # which sorts each term's list

    def reachable(self, term: int) -> list[int]:
        """Everything that one or more steps from `term` lead to, ascending."""
        found: set[int] = set()
        frontier = [term]
        while frontier:
            fresh = set(self[frontier.pop()].tolist()) - found
            found |= fresh
            frontier += fresh
        return sorted(found)


def _too_many_pairs() -> InputError:
    return InputError(
        f"These terms have more than {MAX_PAIRS:,} (term, ancestor) pairs, which is the "
        "limit. Use fewer terms, or a method that needs only parents and children."
    )
