"""What a run learns about its proteins only by seeing every batch."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import IO

import numpy as np
from numpy.typing import NDArray

from hierfast.core.containers import Annotations, TermMatrix
from hierfast.core.protein_ids import ProteinIndex, no_shared_protein, report_unmatched
from hierfast.errors import InputError, examples


def refuse_repeats(proteins: Sequence[str], source: str) -> None:
    if len(set(proteins)) < len(proteins):
        repeated = [it for it, times in Counter(proteins).items() if times > 1]
        raise InputError(
            f"{source} has more than one row for {examples(repeated)}. Keep one row a protein."
        )


class ProteinLog:
    """The ids of each batch. They wait in `stream`, and only their hashes are in memory."""

    def __init__(self, stream: IO[bytes], source: str) -> None:
        self._stream, self._source = stream, source
        self._hashes = bytearray()
        for proteins in self:  # those of the run that this one resumes
            self._hashes += _hashes(proteins).data

    def __iter__(self) -> Iterator[list[str]]:
        self._stream.seek(0)
        return map(json.loads, self._stream)

    def add(self, proteins: Sequence[str]) -> None:
        """Refuse a protein that is twice in this batch."""
        self._stream.write(json.dumps(proteins).encode() + b"\n")
        self._refuse_repeats(hashes := _hashes(proteins), proteins)
        self._hashes += hashes.data

    def require_unique(self) -> None:
        """Refuse a protein that is in two batches."""
        self._refuse_repeats(np.frombuffer(self._hashes, np.int64), chain.from_iterable(self))

    def _refuse_repeats(self, hashes: NDArray[np.int64], proteins: Iterable[str]) -> None:
        hashes.sort()
        if shared := set(hashes[1:][hashes[1:] == hashes[:-1]][:1000].tolist()):
            refuse_repeats([it for it in proteins if hash(it) in shared], self._source)


def _hashes(proteins: Sequence[str]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, proteins), np.int64, len(proteins))


class ForbiddenProteins:
    """Follows which of the proteins that `forbidden` names have been seen."""

    def __init__(self, forbidden: Annotations) -> None:
        pairs = forbidden.values if forbidden.negatives is None else forbidden.negatives
        self._index, self._has_bans = ProteinIndex(forbidden.proteins), np.diff(pairs.indptr) > 0
        self.seen: set[int] = set()
        self._others: Sequence[str] = ()

    @property
    def is_unmatched(self) -> bool:
        """Whether there are bans and no protein has matched, as with ids of another kind."""
        return not self.seen and bool(self._has_bans.any())

    def see(self, proteins: Sequence[str]) -> list[int]:
        """Take note of `proteins`, and return the positions of those that are named."""
        positions = self._index.find(proteins)
        found: list[int] = positions[positions >= 0].tolist()
        self.seen.update(found)
        self._others = self._others or proteins[:4]
        return found

    def look_ahead(self, batches: Iterable[TermMatrix]) -> None:
        """Read until a protein matches, and fail if none does, before there is any output."""
        for batch in batches:
            self.see(batch.proteins)
            if not self.is_unmatched:
                return
        self.require_match()

    def require_match(self) -> None:
        if self.is_unmatched:
            raise no_shared_protein(self._others, self._index.ids, ("input", "forbidden pairs"))

    def report(self) -> int:
        """Log and count the proteins whose bans were never applied."""
        is_missed = self._has_bans.copy()
        is_missed[list(self.seen)] = False
        missed = list(compress(self._index.ids, is_missed))
        report_unmatched(missed, "with forbidden terms did not occur in the input")
        return len(missed)


@dataclass
class OutsideSlim:
    """The proteins that reach no term of a slim: their number, and the first few."""

    count: int = 0
    first: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, slimmed: TermMatrix) -> "OutsideSlim":
        ids = list(compress(slimmed.proteins, (slimmed.values != 0).sum(axis=1) == 0))
        return cls(len(ids), ids[:4])

    def __add__(self, other: "OutsideSlim") -> "OutsideSlim":
        return OutsideSlim(self.count + other.count, (self.first + other.first)[:4])

    def report(self) -> None:
        report_unmatched(self.first, "reached no slim term", count=self.count)
