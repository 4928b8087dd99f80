"""Learns to annotate proteins from their sequences, embeddings, features and networks.

Training has three steps:

1. Cluster similar proteins, and split the clusters into folds.
2. Fit each source on all proteins, and get its out-of-fold output for the held-out ones.
3. In each aspect, fit the stacker on those outputs, and validate it.
"""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack
from scipy.sparse.csgraph import connected_components
from scipy.special import expit
from sklearn.base import BaseEstimator

from hierfast.annotate import stacking
from hierfast.annotate.classifiers import check_estimators, fit_classifier, make_tasks
from hierfast.annotate.model import Annotator, Validation
from hierfast.annotate.sources import (
    HomologySource,
    Inputs,
    KmerSource,
    Source,
    Tables,
    TableSource,
    read_tables,
)
from hierfast.annotate.stacking import BATCH_PROTEINS, Candidates, ReferenceLabels, SourceOutput
from hierfast.core.batches import progress, row_slices
from hierfast.core.checks import require_fraction
from hierfast.core.containers import (
    Annotations,
    Doubles,
    Features,
    Floats,
    Mask,
    Positions,
    concat_batches,
    get_indexer,
)
from hierfast.core.files import FilePath, is_path
from hierfast.core.folds import Folds, distinct_rows
from hierfast.core.parallel import run_tasks
from hierfast.core.perceptron import Perceptron
from hierfast.core.propagation import propagate_matrix
from hierfast.core.protein_ids import ProteinIndex, no_shared_protein
from hierfast.core.ranking import filter_pairs, first_values, values_at
from hierfast.core.versions import current_versions
from hierfast.errors import InputError
from hierfast.io.annotations import open_annotations
from hierfast.io.fasta import Sequences, read_fasta
from hierfast.io.hits import Hits, read_hits
from hierfast.io.records import Filter
from hierfast.io.text import Columns
from hierfast.learn.sequences import by_aspect, clusters, find_diamond, require_subjects
from hierfast.metrics.curves import ThresholdCurves, threshold_curves
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import LabelsLike, as_annotations

logger = logging.getLogger(__name__)

_ENSEMBLE = "ensemble"
# The headings of the validation report, which no table may have as its name.
_RESERVED = (HomologySource.name, KmerSource.name, _ENSEMBLE, "aspect", "proteins", "threshold")

_N_FOLDS = 5
_MAX_HELD_OUT = 10_000  # proteins that each aspect needs
_HELD_OUT_NEIGHBOURS = 4 * stacking.N_NEIGHBOURS  # enough once a protein's own fold is hidden
_N_PAIRS = 80_000  # that the stacker learns from with all sources, for each way of holding out
_MASKED_FRACTION = 0.6  # of that number, added with some of the sources hidden
_IDENTITY_BOUNDS = (0, 30, 40, 50, 70, 90, 100)
_NO_HIT = -1.0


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
        The seed of the folds, of the stacker, and of any estimator that has no seed.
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
    labels = filter_pairs(labels, ~stacking.is_sole_root(ontology)[labels.indices])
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

        names = [*(source.name for source in sources), _ENSEMBLE]
        stackers, n_proteins, fmax, thresholds, by_identity = {}, {}, {}, {}, []
        for aspect, labels in progress(self._labels.items(), verbose, "aspects"):
            logger.info("Stacking and validating %s", aspect)
            own = np.flatnonzero(np.diff(labels.indptr)[held_out])
            own_outputs = [output[own] for output in outputs]
            trainer = _StackerTrainer(self, labels, folds, held_out[own], halves[own], own_outputs)
            best = [curves.best("f", ties="middle") for curves in trainer.curves()]
            stackers[aspect], n_proteins[aspect] = stacking.mean_stacker(trainer.stackers), len(own)
            fmax[aspect] = {name: it.value.item() for name, it in zip(names, best, strict=True)}
            thresholds[aspect] = best[-1].threshold.item()
            if isinstance(sources[0], HomologySource):
                bands = trainer.by_identity(best[-1].position.item())
                by_identity += [{"aspect": aspect} | band for band in bands]
        validation = Validation(evidence, n_proteins, fmax, thresholds, by_identity)
        proteins, labels = self.reference.proteins, self.reference.values
        return Annotator(self.ontology, proteins, labels, fitted, stackers, validation)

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


@dataclass
class _StackerTrainer:
    """Fits and validates the stacker of one aspect, which has these `labels`.

    `rows` are the reference proteins that are held out, and `outputs` are the sources' out-of-fold
    outputs for them. Each of their two `halves` is validated by a stacker fitted on the other.

    A new protein may or may not have a close relative in the reference. So the stacker sees each
    held-out protein twice: with only itself hidden from the reference, and with its whole fold
    hidden, which includes its cluster.
    """

    parent: _Trainer
    labels: csr_array
    folds: Positions
    rows: Positions
    halves: Positions
    outputs: Sequence[SourceOutput]

    def __post_init__(self) -> None:
        self._without_self = ReferenceLabels(self.labels, np.arange(len(self.folds)))
        self._without_fold = ReferenceLabels(self.labels, self.folds)
        self.stackers = self._fit()
        self._ensemble_scores = self._scores(self.outputs, self._without_fold)

    def _fit(self) -> list[Perceptron]:
        """For each half, the stacker that learned from the other."""
        samples = [
            sample
            for reference in (self._without_self, self._without_fold)
            for outputs, queries, fraction in self._source_subsets()
            for sample in self._sample_pairs(outputs, reference, queries, fraction * _N_PAIRS)
        ]
        features, truth, halves = map(np.concatenate, zip(*samples, strict=True))
        tasks = [
            (features[halves != half], truth[halves != half], random)
            for half, random in enumerate(self.parent.random.spawn(2))
        ]
        return list(run_tasks(stacking.fit_stacker, tasks, self.parent.n_jobs))

    def curves(self) -> Iterator[ThresholdCurves]:
        """The curves with whole folds hidden: for each source alone, and then for all."""
        nobody = np.zeros(len(self.rows), bool)
        for shown in self.outputs:
            alone = [it if it is shown else it.masked(nobody) for it in self.outputs]
            yield self._evaluate(self._scores(alone, self._without_fold), self.rows)
        yield self._evaluate(self._ensemble_scores, self.rows)

    def by_identity(self, threshold_index: int) -> Iterator[dict[str, Any]]:
        """Precision and recall by the identity of the best hit, which the first source gives.

        Hiding a fold hides all hits from the clusters' identity up. A protein that has such a
        hit is therefore counted again, with only itself hidden.
        """
        distant, close = map(self._best_identities, (self._without_fold, self._without_self))
        bound = self.parent.cluster_identity
        again = np.flatnonzero((close >= bound) & (distant < bound))
        close_scores = self._scores(self.outputs, self._without_self)[again]
        scores = vstack([self._ensemble_scores, close_scores], "csr")
        rows = np.append(self.rows, self.rows[again])
        for band, is_inside in _identity_bands(np.append(distant, close[again])):
            if len(inside := np.flatnonzero(is_inside)):
                curves = self._evaluate(scores[inside], rows[inside])
                n_predicted, precision, recall = (
                    curves.measure(name)[0, threshold_index].item() for name in ("n", "pr", "rc")
                )
                yield {
                    "best hit": band,
                    "proteins": len(inside),
                    "precision": precision if n_predicted else None,
                    "recall": recall,
                }

    def _source_subsets(self) -> Iterator[tuple[Sequence[SourceOutput], Positions, float]]:
        """Outputs to learn from, each with some indices into `rows` and a fraction of `_N_PAIRS`.

        A new protein may lack any source, so after all sources together comes each one alone,
        and then random subsets.
        """
        n_sources, n_rows, random = len(self.outputs), len(self.rows), self.parent.random
        yield self.outputs, np.arange(n_rows), 1
        if n_sources > 1:
            alone = np.eye(n_sources, dtype=bool)[..., None].repeat(n_rows, axis=2)
            masks = [*alone, *(random.random((n_sources - 2, n_sources, n_rows)) < 0.5)]
            for mask in masks:
                queries = np.sort(random.permutation(n_rows)[:BATCH_PROTEINS])
                outputs = list(map(SourceOutput.masked, self.outputs, mask))
                yield outputs, queries, _MASKED_FRACTION / len(masks)

    def _sample_pairs(
        self,
        outputs: Sequence[SourceOutput],
        reference: ReferenceLabels,
        queries: Positions,
        n_pairs: float,
    ) -> Iterator[tuple[Floats, Mask, Positions]]:
        """The features, the truth and the half of about `n_pairs` random candidates, in batches."""
        for batch, pairs in self._candidates(outputs, reference, queries):
            rows = self.rows[batch][pairs.rows]
            truth = values_at(self.labels, rows, pairs.terms)
            # Fmax is a mean over proteins. A missed term costs one over the number of true terms,
            # and a wrong one about one over the number of predicted terms.
            n_true = np.diff(self.labels.indptr)[rows]
            n_predicted = 1 + np.bincount(pairs.rows, expit(pairs.features[:, 0]))[pairs.rows]
            chances = 1 / np.where(truth, n_true, n_predicted)
            chances *= n_pairs * len(batch) / len(queries) / max(chances.sum(), 1)
            taken = self.parent.random.random(len(rows)) < chances
            yield pairs.features[taken], truth[taken], self.halves[batch][pairs.rows[taken]]

    def _candidates(
        self, outputs: Sequence[SourceOutput], reference: ReferenceLabels, queries: Positions
    ) -> Iterator[tuple[Positions, Candidates]]:
        for part in row_slices(len(queries), step=BATCH_PROTEINS):
            batch = queries[part]
            own = [output[batch] for output in outputs]
            yield batch, stacking.find_candidates(own, reference, self.rows[batch])

    def _scores(self, outputs: Sequence[SourceOutput], reference: ReferenceLabels) -> Any:
        """The final CSR scores of `rows`, each from the stacker fitted on the other half."""
        blocks, ontology = [], self.parent.ontology
        for batch, pairs in self._candidates(outputs, reference, np.arange(len(self.rows))):
            by_half = [stacking.stacker_probabilities(it, pairs.features) for it in self.stackers]
            probabilities = np.choose(self.halves[batch][pairs.rows], by_half)
            scores = pairs.to_matrix(stacking.shrink_low_confidence(pairs, probabilities, ontology))
            blocks.append(stacking.final_scores(scores, ontology, self.parent.n_jobs))
        return vstack(blocks, "csr")

    def _evaluate(self, scores: csr_array, rows: Positions) -> ThresholdCurves:
        ontology, labels = self.parent.ontology, self.labels[rows]
        # Roots count only in an aspect that has several.
        roots = not stacking.is_sole_root(ontology)[labels.indices].any()
        return threshold_curves(scores, labels, ontology, roots=roots, n_jobs=self.parent.n_jobs)

    def _best_identities(self, reference: ReferenceLabels) -> Doubles:
        homology = self.outputs[0]
        hits = reference.neighbours(homology.similarity, self.rows)
        return np.where(np.diff(hits.indptr), first_values(homology.identity_with(hits)), _NO_HIT)


def _identity_bands(identities: Doubles) -> Iterator[tuple[str, Mask]]:
    """The name of each band of best-hit `identities`, and whether each identity lies in it."""
    yield "no hit", identities == _NO_HIT
    yield "not known", identities == 0
    percent = np.where(identities > 0, np.minimum((identities * 100).round(3), 99), -1)
    for low, high in pairwise(_IDENTITY_BOUNDS):
        yield f"{low}-{high}%", (low <= percent) & (percent < high)
