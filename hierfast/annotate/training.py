"""Learns to annotate proteins from their sequences, embeddings, features and networks.

A new protein may have a close relative in the reference or none, so each held-out protein
is looked at twice: *near*, with only itself taken out of the reference, and *far*, with
its whole fold taken out, and so its sequence cluster.
"""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array, vstack
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from hierfast.annotate.data import Data, named_tables
from hierfast.annotate.model import Annotator
from hierfast.annotate.sources import Homology, Kmers, Linear, Source, Table
from hierfast.annotate.stacking import (
    BATCH_PROTEINS,
    N_NEIGHBOURS,
    Candidates,
    Finding,
    Places,
    Reference,
    Stacker,
    as_matrix,
    candidates,
    consistent,
    fit_stacker,
    identities,
    tempered,
)
from hierfast.annotate.validation import (
    ENSEMBLE,
    NO_HIT,
    Curves,
    Validation,
    identity_bands,
    is_sole_root,
)
from hierfast.core.checks import require_fraction
from hierfast.core.containers import (
    Annotations,
    Features,
    concat_batches,
    get_indexer,
)
from hierfast.core.files import is_path
from hierfast.core.parallel import run_tasks
from hierfast.core.protein_ids import ProteinIndex
from hierfast.core.ranking import filter_pairs, first_values, values_at
from hierfast.errors import InputError, examples
from hierfast.io.annotations import open_annotations
from hierfast.io.fasta import Sequences, read_fasta
from hierfast.io.gaf import Filter
from hierfast.io.hits import read_hits
from hierfast.learn.folds import MultilabelStratifiedKFold
from hierfast.learn.sequences import by_aspect, clusters, find_diamond, require_subjects
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import as_annotations
from hierfast.transforms.propagate import propagate

_N_PAIRS = 80_000  # near the reference, and as many far from it
_PARTIAL_SHARE = 0.6

_N_FOLDS = 5
_ENOUGH_HELD_OUT = 10_000
_DEEP_SEARCH = 4 * N_NEIGHBOURS  # leaves enough once a protein's own fold is taken out

logger = logging.getLogger(__name__)

_RESERVED = (Homology.name, Kmers.name, ENSEMBLE, "aspect", "proteins", "threshold")


@dataclass(frozen=True)
class HeldOut:
    """The `findings` for some `rows` of the reference, whose `labels` are in one aspect."""

    ontology: Ontology
    labels: Any
    folds: Places
    rows: Places
    halves: Places
    findings: Sequence[Finding]
    random: np.random.Generator
    n_jobs: int | None

    @cached_property
    def _near(self) -> Reference:
        return Reference(self.labels, np.arange(len(self.folds)))

    @cached_property
    def _far(self) -> Reference:
        return Reference(self.labels, self.folds)

    @cached_property
    def _stackers(self) -> list[Stacker]:
        """For each half, the stacker that learned from the other."""
        samples = [
            sample
            for reference in (self._near, self._far)
            for findings, cases, share in self._views()
            for sample in self._samples(findings, reference, cases, share)
        ]
        inputs, truth, halves = map(np.concatenate, zip(*samples, strict=True))
        tasks = [
            (inputs[halves != half], truth[halves != half], seed)
            for half, seed in enumerate(self.random.spawn(2))
        ]
        return list(run_tasks(fit_stacker, tasks, self.n_jobs))

    def _views(self) -> Iterator[tuple[Sequence[Finding], Places, float]]:
        """Findings to learn from, for which proteins, and their share of the pairs.

        A new protein may lack any of the sources, so some are hidden in all views but the first.
        """
        n_sources, n_rows = len(self.findings), len(self.rows)
        yield self.findings, np.arange(n_rows), 1
        if n_sources > 1:
            alone = np.eye(n_sources, dtype=bool)[..., None].repeat(n_rows, axis=2)
            some = self.random.random((n_sources - 2, n_sources, n_rows)) < 0.5
            for shown in (masks := [*alone, *some]):
                cases = np.sort(self.random.permutation(n_rows)[:BATCH_PROTEINS])
                seen = list(map(Finding.only, self.findings, shown))
                yield seen, cases, _PARTIAL_SHARE / len(masks)

    def _samples(
        self, findings: Sequence[Finding], reference: Reference, cases: Places, share: float
    ) -> Iterator[tuple[NDArray[Any], ...]]:
        """The inputs, truth and half of pairs drawn from these `cases`."""
        for part, pairs in self._batches(findings, reference, cases):
            rows = part[pairs.rows]
            truth = values_at(self.labels, self.rows[rows], pairs.terms)
            # Fmax is a mean over proteins: a miss costs one over the number of true terms,
            # and a false alarm about one over the number of predicted ones.
            n_true = np.diff(self.labels.indptr)[self.rows[rows]]
            n_predicted = 1 + np.bincount(pairs.rows, expit(pairs.inputs[:, 0]))[pairs.rows]
            chances = 1 / np.where(truth, n_true, n_predicted)
            chances *= _N_PAIRS * share * len(part) / len(cases) / max(chances.sum(), 1)
            taken = self.random.random(len(rows)) < chances
            yield pairs.inputs[taken], truth[taken], self.halves[rows[taken]]

    @property
    def stacker(self) -> Stacker:
        return self._stackers[0].averaged_with(self._stackers[1])

    def curves(self) -> Iterator[Curves]:
        """Far from the reference: with each source alone, and then with all."""
        nobody = np.zeros(len(self.rows), bool)
        for source in self.findings:
            alone = [found if found is source else found.only(nobody) for found in self.findings]
            yield self._curves(self._scores(alone, self._far))
        yield self._curves(self._far_scores)

    def by_identity(self, threshold: float, cluster_identity: float) -> Iterator[dict[str, Any]]:
        """Precision and recall by the best hit of the first source.

        Hits at the clusters' identity and above are only to be had near the reference.
        """
        far, near = map(self._best_identities, (self._far, self._near))
        is_close = (near >= cluster_identity) & (far < cluster_identity)
        cases = np.append(np.arange(len(far)), np.flatnonzero(is_close))
        close_scores = self._scores(self.findings, self._near)[np.flatnonzero(is_close)]
        scores = vstack([self._far_scores, close_scores], "csr")
        for band, is_inside in identity_bands(np.append(far, near[is_close])):
            if len(inside := np.flatnonzero(is_inside)):
                curves = self._curves(scores[inside], cases[inside])
                yield {"best hit": band, "proteins": len(inside), **curves.at(threshold)}

    def _best_identities(self, reference: Reference) -> NDArray[Any]:
        hits = reference.neighbours(self.findings[0].similarity, self.rows)
        return np.where(
            np.diff(hits.indptr), first_values(identities(self.findings[0], hits)), NO_HIT
        )

    @cached_property
    def _far_scores(self) -> Any:
        return self._scores(self.findings, self._far)

    def _scores(self, findings: Sequence[Finding], reference: Reference) -> Any:
        blocks = []
        for part, pairs in self._batches(findings, reference, np.arange(len(self.rows))):
            by_half = [stacker(pairs.inputs) for stacker in self._stackers]
            values = tempered(
                pairs, np.choose(self.halves[part][pairs.rows], by_half), self.ontology
            )
            scores = as_matrix(pairs, values, (len(part), len(self.ontology)))
            blocks.append(consistent(scores, self.ontology, self.n_jobs))
        return vstack(blocks, "csr")

    def _batches(
        self, findings: Sequence[Finding], reference: Reference, cases: Places
    ) -> Iterator[tuple[Places, Candidates]]:
        for part in np.split(cases, range(BATCH_PROTEINS, len(cases), BATCH_PROTEINS)):
            yield part, candidates([it[part] for it in findings], reference, self.rows[part])

    def _curves(self, scores: Any, cases: Places | slice = slice(None)) -> Curves:
        return Curves(scores, self.labels[self.rows[cases]], self.ontology, self.n_jobs)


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


def train(
    ontology: Ontology,
    annotations: Any,
    *,
    sequences: Sequences | None = None,
    hits: Any = None,
    embeddings: Any = None,
    features: Any = None,
    networks: Any = None,
    evidence: Collection[str] | None = None,
    taxa: Collection[int | str] | None = None,
    since: date | str | None = None,
    before: date | str | None = None,
    cluster_identity: float = 0.5,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    announce: Callable[[str], object] = logger.info,
) -> Annotator:
    """Train a model for `predict` on any combination of sources, and validate it.

    Proteins are matched by id, and may be missing from some sources. A protein trains and
    validates only the aspects in which it has a term below the root.

    Parameters
    ----------
    ontology : Ontology
    annotations : path, Annotations, data frame or dict
    sequences : path, list of paths or mapping, optional
        FASTA, or each protein's sequence. It gives homology, by DIAMOND, and k-mers.
    hits : path or Hits, optional
        Your own search of these proteins against themselves, in place of DIAMOND's.
    embeddings, features, networks : optional
        A path, `Features` or a `Network`; a list of those; or a mapping from names to them.
    evidence, taxa, since, before : optional
        Filters for a file of annotations, as in `read_annotations`.
    cluster_identity : float
        Proteins linked by hits of this identity are held out together.
    random_state : int or None
    n_jobs : int, optional
    announce : callable
        Is told of each stage.
    """
    require_fraction("cluster_identity", cluster_identity)
    if sequences is not None and hits is None:
        find_diamond()
    kinds, tables = {}, dict[str, Features]()
    for kind, given in {
        "embeddings": embeddings,
        "features": features,
        "networks": networks,
    }.items():
        for name, table in named_tables(kind, given).items():
            name = f"{name} {kind}" if name in (*_RESERVED, *tables) else name
            kinds[name], tables[name] = kind, table
    data = Data(
        None if sequences is None else read_fasta(sequences),
        read_hits(hits) if is_path(hits) else hits,
        tables,
    )
    if not (covered := data.coverage()):
        raise InputError("Nothing to learn from. Give sequences, embeddings, features or networks.")
    known, codes = set().union(*covered.values()), Counter[str]()
    known.update(data.hits.subjects if data.hits else ())
    wanted = Filter(evidence, taxa, since, before)
    if is_path(annotations):
        with open_annotations(annotations, ontology, known, wanted, codes=codes) as batches:
            annotations = concat_batches(batches)
    elif wanted != Filter():
        raise InputError("Only a file of annotations can be filtered. Filter as you read it.")
    reference = _reference(as_annotations(annotations, ontology), known, ontology)
    _check_coverage(covered, reference.proteins)
    if data.hits:
        require_subjects(data.hits, reference.proteins)
    training = Training(
        ontology,
        reference.proteins,
        reference.values,
        data.spelt_as(reference.proteins),
        kinds,
        cluster_identity,
        np.random.default_rng(random_state),
        n_jobs,
        announce,
    )
    return training.run(dict(sorted(codes.items(), key=lambda item: (-item[1], item[0]))))


def _reference(annotations: Annotations, known: set[str], ontology: Ontology) -> Annotations:
    """The closed labels of the `known` proteins, by id, in the aspects where they say anything."""
    spelt = ProteinIndex(known).rename(annotations.proteins)
    proteins = sorted(known.intersection(spelt))
    places = get_indexer(proteins, spelt)
    pairs = places[places >= 0], np.flatnonzero(places >= 0)
    spellings = csr_array((np.ones(len(pairs[0]), bool), pairs), (len(proteins), len(places)))
    given = spellings @ annotations.values
    telling = filter_pairs(given, ~is_sole_root(ontology)[given.indices])
    rows = np.flatnonzero(np.diff(telling.indptr))
    labels = propagate(telling[rows], ontology).sorted_indices()
    return Annotations(labels, [proteins[row] for row in rows.tolist()], ontology.terms)


def _check_coverage(covered: Mapping[str, Collection[str]], annotated: Sequence[str]) -> None:
    for name, proteins in covered.items():
        if (n_shared := int((ProteinIndex(proteins).find(annotated) >= 0).sum())) < 2:
            raise InputError(
                f"{'Only one' if n_shared else 'None'} of the proteins in {name} "
                f"({examples(proteins) or 'there are none'}) is annotated. Use the same ids in "
                "both, and check the filters on the annotations."
            )
        if n_shared < len(annotated):
            logger.warning(
                "%s: has %s of the %s annotated proteins",
                name,
                f"{n_shared:,}",
                f"{len(annotated):,}",
            )
