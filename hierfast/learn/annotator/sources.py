"""The kinds of data that a model learns from, each as it is kept in the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from hierfast.io.hits import Hits
from hierfast.learn.annotator.data import Data
from hierfast.learn.annotator.findings import Finding, Floats
from hierfast.learn.annotator.linear import Linear
from hierfast.learn.annotator.table import Table
from hierfast.learn.diamond import search
from hierfast.learn.kmers import kmer_counts

_TERMINUS = 30  # residues; about the length of a signal peptide


@dataclass(frozen=True)
class Homology:
    """The reference proteins and their sequences, which are empty if they were not given."""

    name: ClassVar[str] = "homology"

    proteins: Sequence[str]
    sequences: Sequence[str]

    def hits(self, data: Data, queries: Sequence[str], n_jobs: int | None, **options: Any) -> Hits:
        """The user's hits if there are any, and otherwise DIAMOND's."""
        if data.hits is not None:
            return data.hits.matched(queries, self.proteins)
        reference = dict(zip(self.proteins, self.sequences, strict=True))
        return search(data.sequences_of(queries), reference, n_jobs=n_jobs, **options)

    def find(self, data: Data, queries: Sequence[str], n: int, n_jobs: int | None) -> Finding:
        hits = self.hits(data, queries, n_jobs, max_hits=n)
        unknown = csr_array(hits.values.shape, dtype=np.float32)
        return Finding(hits.values, unknown if hits.identity is None else hits.identity)


@dataclass(frozen=True)
class Kmers:
    """A linear model of a sequence's residues, their pairs, its two ends and its length."""

    name: ClassVar[str] = "k-mers"
    least_frequency: ClassVar[float] = 0.01  # composition says nothing of rarer terms

    linear: Linear | None = None

    def features(self, data: Data, proteins: Sequence[str]) -> tuple[Floats, NDArray[np.bool_]]:
        sequences = list(data.sequences_of(proteins).values())
        lengths = np.fromiter(map(len, sequences), np.float32, len(sequences))
        ends = [[s[part] for s in sequences] for part in (np.s_[:_TERMINUS], np.s_[-_TERMINUS:])]
        counts = [kmer_counts(sequences, 1), kmer_counts(sequences, 2)]
        counts += [kmer_counts(end, 1) for end in ends]
        blocks = [np.sqrt(normalize(block, "l1").toarray()) for block in counts]
        return np.column_stack([*blocks, np.log1p(lengths) / 4]), counts[0].sum(axis=1) > 0

    def find(self, data: Data, queries: Sequence[str], n: int, n_jobs: int | None) -> Finding:
        assert self.linear
        return Finding(probabilities=self.linear(*self.features(data, queries)))


Source = Homology | Kmers | Table
