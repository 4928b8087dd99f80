"""Fits the sources, and learns from held-out proteins how far to trust each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components

from hierfast.errors import InputError
from hierfast.learn.annotator.data import Data
from hierfast.learn.annotator.findings import N_NEIGHBOURS, Finding, Places
from hierfast.learn.annotator.held_out import HeldOut
from hierfast.learn.annotator.linear import Linear
from hierfast.learn.annotator.model import Annotator
from hierfast.learn.annotator.sources import Homology, Kmers, Source
from hierfast.learn.annotator.table import Table
from hierfast.learn.annotator.validation import ENSEMBLE, Validation
from hierfast.learn.homology import by_aspect, clusters
from hierfast.learn.splits import MultilabelStratifiedKFold
from hierfast.ontology import Ontology

_N_FOLDS = 5
_ENOUGH_HELD_OUT = 10_000
_DEEP_SEARCH = 4 * N_NEIGHBOURS  # leaves enough once a protein's own fold is taken out


@dataclass(frozen=True)
class Training:
    """The closed `labels` of the annotated `proteins`, and their `data`.

    `kinds` gives the kind of each table, and `announce` is told of each stage.
    """

    ontology: Ontology
    proteins: Sequence[str]
    labels: Any
    data: Data
    kinds: Mapping[str, str]
    cluster_identity: float
    random: np.random.Generator
    n_jobs: int | None
    announce: Callable[[str], object]

    def run(self, evidence: Mapping[str, int]) -> Annotator:
        sources = list(self._sources())
        groups = self._clusters(sources)
        folds = self._folds(groups)
        rows = self._held_out_rows(folds)
        fitted, findings = zip(*(self._fit(source, folds, rows) for source in sources), strict=True)
        # The stackers are judged on the half of the clusters that they did not learn from.
        halves = self.random.permutation(np.arange(len(rows)) % 2)
        halves = halves[np.unique(groups[rows], return_inverse=True)[1]]
        stackers, sizes, fmax, thresholds, by_identity = {}, {}, {}, {}, []
        for aspect, labels in self._by_aspect.items():
            self.announce(f"Stacking and validating {aspect}")
            own = np.flatnonzero(np.diff(labels.indptr)[rows])
            held_out = HeldOut(
                self.ontology,
                labels,
                folds,
                rows[own],
                halves[own],
                [finding[own] for finding in findings],
                self.random,
                self.n_jobs,
            )
            names = [*(source.name for source in sources), ENSEMBLE]
            curves = dict(zip(names, held_out.curves(), strict=True))
            stackers[aspect], sizes[aspect] = held_out.stacker, len(own)
            fmax[aspect] = {name: found.fmax for name, found in curves.items()}
            thresholds[aspect] = curves[ENSEMBLE].threshold
            if isinstance(sources[0], Homology):
                bands = held_out.by_identity(thresholds[aspect], self.cluster_identity)
                by_identity += [{"aspect": aspect} | band for band in bands]
        validation = Validation(evidence, sizes, fmax, thresholds, by_identity)
        return Annotator(self.ontology, self.proteins, self.labels, fitted, stackers, validation)

    @cached_property
    def _by_aspect(self) -> dict[str, Any]:
        return by_aspect(self.labels, self.ontology)

    def _sources(self) -> Iterator[Source]:
        data = self.data
        if data.sequences is not None or data.hits is not None:
            yield Homology(self.proteins, list(data.sequences_of(self.proteins).values()))
        if data.sequences is not None:
            yield Kmers()
        for name, kind in self.kinds.items():
            yield Table.of(name, kind, data, self.proteins)

    def _clusters(self, sources: Sequence[Source]) -> NDArray[Any]:
        """Proteins go together if they have similar sequences, or the very same embedding."""
        n_proteins, kinships = len(self.proteins), []
        everyone = np.arange(n_proteins)
        for source in sources:
            if isinstance(source, Homology):
                self.announce("Clustering the sequences")
                hits = source.hits(self.data, self.proteins, self.n_jobs, sensitive=False)
                kinships.append((everyone, clusters(hits, self.cluster_identity).tolist()))
                kinships.append((everyone, [s or k for k, s in enumerate(source.sequences)]))
            elif isinstance(source, Table) and source.is_embedding:
                kinships.append((source.rows, [hash(row.tobytes()) for row in source.points]))
        links = eye_array(n_proteins, format="csr")
        for rows, keys in kinships:
            first: dict[Any, int] = {}
            kin = list(map(first.setdefault, keys, rows.tolist()))
            links = links + csr_array((np.ones(len(kin)), (rows, kin)), links.shape)
        return np.asarray(connected_components(links, directed=False)[1])

    def _folds(self, groups: NDArray[Any]) -> Places:
        if not groups.any():
            raise InputError(
                "All annotated proteins are in one cluster of similar sequences, so none can be "
                "held out. Add other families, or raise --cluster-identity."
            )
        seed, folds = int(self.random.integers(1 << 31)), np.empty(len(groups), np.intp)
        splitter = MultilabelStratifiedKFold(min(_N_FOLDS, groups.max() + 1), random_state=seed)
        for fold, (_, rows) in enumerate(splitter.split(groups, self.labels, groups)):
            folds[rows] = fold
        return folds

    def _held_out_rows(self, folds: Places) -> Places:
        """By fold: as few folds as give every aspect enough proteins, or else all."""
        rows = np.argsort(folds * len(folds) + self.random.permutation(len(folds)))
        is_needed = np.zeros(len(rows), bool)
        for labels in self._by_aspect.values():
            is_needed[np.flatnonzero(np.diff(labels.indptr)[rows])[:_ENOUGH_HELD_OUT]] = True
        return rows[is_needed]

    def _fit(self, source: Source, folds: Places, rows: Places) -> tuple[Source, Finding]:
        """The source fitted on all proteins, and what it finds for `rows` without their folds."""
        if isinstance(source, Homology):
            self.announce(f"Finding the homologs of {len(rows):,} held-out proteins")
            return source, self._find(source, rows)
        self.announce(f"Learning from {source.name}")
        features, present = source.features(self.data, self.proteins)

        def without(fold: int) -> Source:
            taken = present & (folds != fold)
            linear = Linear.fit(
                features, self._by_aspect, taken, source.least_frequency, self.n_jobs
            )
            return replace(source, linear=linear)

        found = [self._find(without(k), rows[folds[rows] == k]) for k in np.unique(folds[rows])]
        return without(-1), Finding.stacked(found)

    def _find(self, source: Source, rows: Places) -> Finding:
        queries = [self.proteins[row] for row in rows]
        return source.find(self.data, queries, _DEEP_SEARCH, self.n_jobs)
