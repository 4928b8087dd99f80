"""Learns to annotate proteins from their sequences, embeddings, features and networks.

Training has three steps:

1. Cluster similar proteins, and split the clusters into folds.
2. Fit each source on all proteins, and get its out-of-fold output for the held-out ones.
3. Fit the stack on the outputs for half of those clusters, and validate it on the others.
"""

import logging
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components
from sklearn.base import BaseEstimator

from hierfast.annotate import stacking
from hierfast.annotate.classifiers import check_estimators, fit_classifier, make_tasks
from hierfast.annotate.model import Annotator
from hierfast.annotate.sources import (
    HomologySource,
    Inputs,
    KmerSource,
    Source,
    Tables,
    TableSource,
    read_tables,
)
from hierfast.annotate.stacking import SourceOutput, TermScores
from hierfast.annotate.validation import ENSEMBLE, HeldOut, Validator
from hierfast.core.batches import progress
from hierfast.core.checks import require_fraction
from hierfast.core.containers import (
    Annotations,
    Features,
    Mask,
    Positions,
    concat_batches,
    get_indexer,
)
from hierfast.core.files import FilePath, is_path
from hierfast.core.folds import Folds, distinct_rows
from hierfast.core.propagation import is_sole_root, propagate_matrix
from hierfast.core.protein_ids import ProteinIndex, no_shared_protein
from hierfast.core.ranking import filter_pairs
from hierfast.core.versions import current_versions
from hierfast.errors import InputError
from hierfast.io.annotations import open_annotations
from hierfast.io.fasta import Sequences, read_fasta
from hierfast.io.hits import Hits, read_hits
from hierfast.io.records import Filter
from hierfast.io.text import Columns
from hierfast.learn.sequences import by_aspect, clusters, find_diamond, require_subjects
from hierfast.methods import Stack
from hierfast.methods.candidates import MAX_PROTEINS
from hierfast.methods.stacking import MIN_PROTEINS
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import LabelsLike, as_annotations

logger = logging.getLogger(__name__)

# The headings of the validation report, which no table may have as its name.
_RESERVED = (HomologySource.name, KmerSource.name, ENSEMBLE, "aspect", "proteins", "threshold")

_N_FOLDS = 5
_MAX_HELD_OUT = 10_000  # proteins that each aspect needs
_HELD_OUT_NEIGHBOURS = 4 * stacking.N_NEIGHBOURS  # enough once a protein's own fold is hidden
_MASKED_FRACTION = 0.3  # of the stack's proteins, which it sees with only some of the sources


def train(
    ontology: Ontology,
    annotations: FilePath | LabelsLike,
    *,
    sequences: Sequences | None = None,
    hits: Hits | FilePath | None = None,
    embeddings: Tables | None = None,
    features: Tables | None = None,
    networks: Tables | None = None,
    estimators: Mapping[str, BaseEstimator] | None = None,
    evidence: Collection[str] | None = None,
    taxa: Collection[int | str] | None = None,
    since: date | str | None = None,
    before: date | str | None = None,
    format: str | None = None,
    columns: Columns | None = None,
    cluster_identity: float = 0.5,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Annotator:
    """Train a model for `predict` on any combination of inputs, and validate it.

    Proteins are matched by id, and may be missing from some inputs. A protein trains and
    validates only the aspects in which it has a term below the root. Each stage is logged at
    the level INFO.

    Parameters
    ----------
    ontology : Ontology
        The terms to learn.
    annotations : path, Annotations, data frame or dict
        The known terms of the proteins. They need not be propagated.
    sequences : path, list of paths or mapping, optional
        FASTA files, or each protein's sequence. They give two sources: ``"homology"``, by
        DIAMOND's search, and ``"k-mers"``.
    hits : path or Hits, optional
        Your own search of these proteins against themselves, in place of DIAMOND's.
    embeddings, features, networks : path, Features, Network, list or mapping, optional
        One table, a list of them, or a mapping from names to them. Each is a source. Without a
        mapping, a file is named by its stem and any other table by the parameter.
    estimators : mapping from str to estimator, optional
        For a table or ``"k-mers"``, a multi-label classifier in scikit-learn's interface to use
        in place of logistic regression. It is cloned for each aspect and fold, and gets scaled
        features without missing values. Its ``ontology``, if it has one, is filled in.
    evidence, taxa, since, before : optional
        Filters for a file of annotations, as in `read_annotations`.
    format, columns : optional
        How to read that file, as in `read_annotations`.
    cluster_identity : float, default 0.5
        Proteins linked by hits of this identity are held out together.
    random_state : int or None, default 0
        The seed of the folds, of the stack's proteins, and of any estimator that has no seed.
    n_jobs : int, optional
        The number of threads, by default all cores.
    verbose : int, default 0
        If not 0, show progress bars.

    Returns
    -------
    Annotator
        The model. Its ``validation`` tells how well it did on held-out proteins.
    """
    require_fraction("cluster_identity", cluster_identity)
    if searches := sequences is not None and hits is None:
        find_diamond()
    kinds, tables = {}, dict[str, Features]()
    given = {"embeddings": embeddings, "features": features, "networks": networks}
    for kind, items in given.items():
        for name, table in read_tables(kind, items).items():
            name = f"{name} {kind}" if name in (*_RESERVED, *tables) else name
            kinds[name], tables[name] = kind, table
    estimators = {} if estimators is None else estimators
    check_estimators(estimators, [*tables, *([] if sequences is None else [KmerSource.name])])
    inputs = Inputs(
        None if sequences is None else read_fasta(sequences),
        hits if isinstance(hits, Hits | None) else read_hits(hits),
        tables,
    )
    wanted = Filter(evidence, taxa, since, before)
    reference, codes = _read_reference(
        annotations, inputs, wanted, ontology, format=format, columns=columns
    )
    inputs = inputs.matched_to(reference.proteins)
    sources: list[Source] = []
    if sequences is not None or hits is not None:
        own_sequences = list(inputs.sequences_of(reference.proteins).values())
        sources.append(HomologySource(reference.proteins, own_sequences))
    if sequences is not None:
        sources.append(KmerSource())
    sources += [TableSource.from_inputs(*it, inputs, reference.proteins) for it in kinds.items()]
    random = np.random.default_rng(random_state)
    trainer = _Trainer(ontology, reference, inputs, estimators, cluster_identity, random, n_jobs)
    model = trainer.fit(sources, codes, verbose)
    return replace(model, versions=current_versions(ontology, used_diamond=searches))


def _read_reference(
    annotations: Any, inputs: Inputs, wanted: Filter, ontology: Ontology, **reading: Any
) -> tuple[Annotations, dict[str, int]]:
    """The annotated proteins of the `inputs`, and how often each evidence code was used.

    The proteins are sorted and have the inputs' ids. Their labels are propagated, and are empty
    in an aspect where they have only the root.
    """
    by_input: dict[str, Collection[str]] = {}  # under the names that messages give the inputs
    if inputs.sequences is not None:
        by_input["the sequences"] = list(compress(inputs.sequences, inputs.sequences.values()))
    if inputs.hits is not None:
        by_input["the hits' queries"] = inputs.hits.proteins
    for name, table in inputs.tables.items():
        by_input[name] = list(compress(table.proteins, table.has(table.proteins)))
    if not by_input:
        raise InputError("Nothing to learn from. Give sequences, embeddings, features or networks.")
    known, codes = set().union(*by_input.values()), Counter[str]()
    known.update(inputs.hits.subjects if inputs.hits else ())
    if is_path(annotations):
        with open_annotations(
            annotations, ontology, known, wanted, codes=codes, **reading
        ) as batches:
            annotations = concat_batches(batches)
    elif any(reading.values()):
        raise InputError("Only a file of annotations has a format or columns. Leave them out.")
    elif wanted != Filter():
        raise InputError("Only a file of annotations can be filtered. Filter as you read it.")
    annotations = as_annotations(annotations, ontology)

    # Several ids in the annotations may match one protein, which then gets the terms of all.
    matched = ProteinIndex(known).rename(annotations.proteins)
    proteins = sorted(known.intersection(matched))
    rows = get_indexer(proteins, matched)
    pairs = rows[rows >= 0], np.flatnonzero(rows >= 0)
    merge = csr_array((np.ones(len(pairs[0]), bool), pairs), (len(proteins), len(rows)))
    labels = merge @ annotations.values
    labels = filter_pairs(labels, ~is_sole_root(ontology)[labels.indices])
    is_annotated = np.diff(labels.indptr) > 0
    proteins = list(compress(proteins, is_annotated))
    _check_coverage(by_input, proteins)
    if inputs.hits:
        require_subjects(inputs.hits, proteins)
    labels = propagate_matrix(labels[np.flatnonzero(is_annotated)], ontology).sorted_indices()
    counts = dict(sorted(codes.items(), key=lambda item: (-item[1], item[0])))
    return Annotations(labels, proteins, ontology.terms), counts


def _check_coverage(by_input: Mapping[str, Collection[str]], annotated: Sequence[str]) -> None:
    hint = "Check the filters on the annotations too."
    for name, proteins in by_input.items():
        if not (n_shared := np.count_nonzero(ProteinIndex(proteins).find(annotated) >= 0)):
            names = f"ids in {name}", "annotated ids that any input has"
            raise InputError(f"{no_shared_protein(proteins, annotated, names)} {hint}")
        if n_shared == 1:
            raise InputError(
                f"Only one of the proteins in {name} is annotated. Use the same ids in both. {hint}"
            )
        if n_shared < len(annotated):
            counts = f"{n_shared:,}", f"{len(annotated):,}"
            logger.warning("%s: has %s of the %s annotated proteins", name, *counts)


@dataclass(frozen=True)
class _Trainer:
    """The three steps of training, on the propagated labels of the `reference`."""

    ontology: Ontology
    reference: Annotations
    inputs: Inputs
    estimators: Mapping[str, BaseEstimator]
    cluster_identity: float
    random: np.random.Generator
    n_jobs: int | None

    def fit(self, sources: Sequence[Source], evidence: dict[str, int], verbose: int) -> Annotator:
        groups = self._cluster(sources)
        n_folds, seed = min(_N_FOLDS, groups.max() + 1), int(self.random.integers(1 << 31))
        folds = Folds.stratified(self.reference.values, n_folds, groups, seed).of_row
        # Up to `_MAX_HELD_OUT` proteins an aspect, from as few folds as possible, sorted by fold.
        order = np.lexsort((self.random.permutation(len(folds)), folds))
        needed = [np.flatnonzero(np.diff(it.indptr)[order]) for it in self._labels.values()]
        held_out = order[np.unique(np.concatenate([it[:_MAX_HELD_OUT] for it in needed]))]
        fitted, outputs = [], []
        for source in progress(sources, verbose, "sources"):
            source, output = self._fit_source(source, folds, held_out, seed)
            fitted.append(source)
            outputs.append(output)
        halves = self.random.permutation(np.arange(len(held_out)) % 2)
        halves = halves[np.unique(groups[held_out], return_inverse=True)[1]]  # of whole clusters

        data = HeldOut(held_out, outputs, folds)
        stack = self._fit_stack(data, groups, may_learn=halves == 0)
        logger.info("Validating")
        validator = Validator(
            self.ontology, self._labels, stack, self.cluster_identity, self.n_jobs
        )
        validation = validator.report(data, halves == 1, sources, evidence, verbose)
        proteins, labels = self.reference.proteins, self.reference.values
        return Annotator(self.ontology, proteins, labels, fitted, {}, validation, stack=stack)

    @cached_property
    def _labels(self) -> dict[str, csr_array]:
        return by_aspect(self.reference.values, self.ontology)

    def _cluster(self, sources: Sequence[Source]) -> Positions:
        """Number the groups of proteins with similar sequences or the very same embedding."""
        proteins = self.reference.proteins
        everyone = np.arange(len(proteins))
        links: Any = eye_array(len(proteins), format="csr")

        def same_key(rows: Positions, keys: Any) -> csr_array:
            """A link from each of `rows` to the first one that has the same key."""
            first: dict[object, int] = {}
            firsts = list(map(first.setdefault, keys, rows.tolist()))
            return csr_array((np.ones(len(rows)), (rows, firsts)), links.shape)

        for source in sources:
            if isinstance(source, HomologySource):
                logger.info("Clustering the sequences")
                hits = source.hits(self.inputs, proteins, self.n_jobs, sensitive=False)
                links += same_key(everyone, clusters(hits, self.cluster_identity).tolist())
                links += same_key(everyone, [it or k for k, it in enumerate(source.sequences)])
            elif isinstance(source, TableSource) and source.is_dense_embedding:
                links += same_key(source.rows, distinct_rows(source.points)[1].tolist())
        n_groups, groups = connected_components(links, directed=False)
        if n_groups == 1:
            raise InputError(
                "All annotated proteins are in one cluster of similar sequences, so none can be "
                "held out. Add other families, or raise --cluster-identity."
            )
        return np.asarray(groups, np.intp)

    def _fit_source(
        self, source: Source, folds: Positions, held_out: Positions, seed: int
    ) -> tuple[Source, SourceOutput]:
        """The source fitted on all proteins, and its out-of-fold output for `held_out`."""

        def apply(trained: Source, rows: Positions) -> SourceOutput:
            queries = [self.reference.proteins[row] for row in rows]
            return trained.apply(self.inputs, queries, _HELD_OUT_NEIGHBOURS, self.n_jobs)

        if isinstance(source, HomologySource):
            logger.info("Finding the homologs of %s held-out proteins", f"{len(held_out):,}")
            return source, apply(source, held_out)
        logger.info("Learning from %s", source.name)
        estimator, ontology = self.estimators.get(source.name), self.ontology
        features, is_present = source.features(self.inputs, self.reference.proteins)

        def fitted(is_training: Mask) -> Source:
            tasks = make_tasks(features, self._labels, is_training, source.min_frequency)
            classifier = fit_classifier(estimator, features, tasks, ontology, seed, self.n_jobs)
            return replace(source, classifier=classifier)

        outputs = [
            apply(fitted(is_present & (folds != fold)), held_out[folds[held_out] == fold])
            for fold in np.unique(folds[held_out])
        ]
        return fitted(is_present), SourceOutput.concat(outputs)

    def _fit_stack(self, held_out: HeldOut, groups: Positions, may_learn: Mask) -> Stack | None:
        """Fit the stack on held-out proteins that it `may_learn`. None if it gains nothing.

        The stack checks itself by leaving out one protein at a time. So it gets one protein of
        each cluster, and term frequencies from the clusters that are not held out.
        """
        shuffled = self.random.permutation(np.flatnonzero(may_learn))
        firsts = np.unique(groups[held_out.rows[shuffled]], return_index=True)[1]
        if len(firsts) < MIN_PROTEINS:
            logger.info("Taking the sources' mean, as there are too few clusters for the stack")
            return None
        logger.info("Fitting the stack")
        sample = held_out[shuffled[np.sort(firsts)[:MAX_PROTEINS]]]
        # A new protein may or may not have a close relative, and may lack any of the sources.
        outputs = sample.outputs_hiding(self.random.random(len(sample.rows)) < 0.5)
        is_shown = self._random_subsets(len(outputs), len(sample.rows))
        masked = map(SourceOutput.masked, outputs, is_shown)
        sources = [TermScores.of(output, self._labels) for output in masked]
        labels = self.reference.values
        stack = Stack().fit_sources(
            stacking.as_predictors(sources, self.ontology),
            labels[sample.rows],
            self.ontology,
            reference=labels[np.flatnonzero(~np.isin(groups, groups[held_out.rows]))],
            n_jobs=self.n_jobs,
        )
        return stack if stack.model.aspects else None

    def _random_subsets(self, n_sources: int, n_proteins: int) -> Mask:
        """Whether each source is shown for each protein. Most have all, and none has none."""
        chances = self.random.random(n_proteins) / 2
        chances[self.random.random(n_proteins) >= _MASKED_FRACTION] = 1
        draws = self.random.random((n_sources, n_proteins))
        return np.asarray(draws <= np.maximum(chances, draws.min(axis=0)))
