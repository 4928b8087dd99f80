"""Counts violations in the same pass that removes them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from hierfast.api.reconcile import reconcile
from hierfast.api.watched import Watched
from hierfast.labelled import Scores
from hierfast.methods import Method
from hierfast.ontology import Ontology


@dataclass(frozen=True)
class Tally:
    """What reconciling did to some proteins. Tallies add up."""

    n_proteins: int = 0
    violations_before: int = 0
    violations_after: int = 0
    n_restricted: int = 0
    """The proteins that had forbidden terms of their own."""
    columns: str = "0"
    """A bit for each column with a result, in hexadecimal."""
    n_unconverged: int = 0
    """The proteins whose messages still moved in the last round that the method allows."""

    @property
    def n_terms(self) -> int:
        return int(self.columns, 16).bit_count()

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.n_proteins + other.n_proteins,
            self.violations_before + other.violations_before,
            self.violations_after + other.violations_after,
            self.n_restricted + other.n_restricted,
            f"{int(self.columns, 16) | int(other.columns, 16):x}",
            self.n_unconverged + other.n_unconverged,
        )

    def __repr__(self) -> str:
        return (
            f"<Tally: {self.n_proteins:,} proteins, {self.n_terms:,} terms, violations "
            f"{self.violations_before:,} before and {self.violations_after:,} after>"
        )


def reconcile_counting(
    batch: Scores, ontology: Ontology, method: Method, **options: Any
) -> tuple[Scores, Tally]:
    watched = Watched.on(len(batch.proteins), method)
    result: Scores = reconcile(batch, ontology, watched, **options)
    used = np.full(len(result.terms), not result.is_sparse)
    if result.is_sparse:
        used[result.values.indices] = True
    before, after = watched.violations.sum(axis=1).tolist()
    columns = np.packbits(used).tobytes().hex()
    n_unconverged = int(np.count_nonzero(watched.record[:, 1]))
    return result, Tally(len(batch.proteins), before, after, 0, columns, n_unconverged)
