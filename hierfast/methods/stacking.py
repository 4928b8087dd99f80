"""The stack's model: the features of a candidate pair, and the networks that score it."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse import hstack, vstack

from hierfast._kernels.stacking import N_FEATURES, N_HIDDEN, describe, run_networks
from hierfast.core.batches import row_slices
from hierfast.core.containers import Doubles, Floats, Mask, Positions, take
from hierfast.core.folds import Folds
from hierfast.core.logistic import fit_sigmoids
from hierfast.core.parallel import map_threads, one_blas_thread
from hierfast.core.perceptron import Perceptron, fit_classifier
from hierfast.core.ranking import filter_pairs, row_indices, values_at, with_values
from hierfast.methods.candidates import (
    BLOCK_PROTEINS,
    PRIOR_PROTEINS,
    Block,
    Frequencies,
    HeldOutData,
    Scale,
    TermTable,
    is_common,
)
from hierfast.ontology import Ontology
from hierfast.ontology.relation import Indices

logger = logging.getLogger(__name__)

MIN_PROTEINS = 50
"""An aspect with fewer annotated proteins is not learned."""

_N_TERM_FEATURES = 6  # two each for the context, the reference and the held-out frequencies
_RIDGE = 2  # the penalty, in mean squared lengths of a profile
_TOLERATED_LOSS = 0.002  # in one aspect's Fmax, for the sake of its calibration
_SWAP_EVERY = 3  # of so many proteins, one trains with the context of another
_HIDE_EVERY = 5  # and one without one of several predictors
_CALIBRATION_PAIRS = 100_000
_N_THRESHOLDS = 100


@dataclass(frozen=True, eq=False)
class BlendModel:
    """What `FrequencyBlend` has learned."""

    scales: tuple[Scale, ...]
    frequencies: Frequencies
    aspects: tuple[str, ...]

    @property
    def n_sources(self) -> int:
        return len(self.scales)

    def probabilities(self, block: Block, weight: float) -> Any:
        table = self.frequencies.over(block.ontology)
        pairs = block.candidates(table, _numbers(self.aspects, block.ontology) >= 0)
        frequency = np.where(table.reference > 0, table.reference, table.held_out)[pairs.indices]
        mixed = (1 - weight) / self.n_sources * pairs.data + weight * frequency
        return with_values(pairs, np.minimum(mixed, 1))


@dataclass(frozen=True, eq=False)
class Context:
    """A ridge regression that predicts each common term from a protein's whole profile.

    The *profile* is its propagated scores for the common terms of all aspects. So the regression
    learns which terms go together, and which ones a predictor confuses.
    """

    column_scales: Floats
    weights: Floats
    intercepts: Floats

    @classmethod
    def fit(cls, profiles: Any, data: HeldOutData, table: TermTable) -> tuple[Context, Floats]:
        """Also return each protein's predictions by the regression that leaves it out."""
        mean, mean_square = profiles.mean(axis=0), profiles.power(2).mean(axis=0)
        deviation = np.sqrt(np.maximum(mean_square - mean**2, 0))
        column_scales = ((deviation + 0.05) ** -0.5).astype(np.float32)
        used = np.flatnonzero(mean > 0)
        X = _standardised(profiles, column_scales)[:, used].toarray()
        Y = data.labels[:, table.common].toarray().astype(np.float32)
        weights = np.zeros((profiles.shape[1], Y.shape[1]), np.float32)
        intercepts, left_out = table.held_out[table.common], np.zeros_like(Y)

        def fit_aspect(code: int) -> None:
            rows = np.flatnonzero(data.annotated[:, code])
            columns = np.flatnonzero(data.ontology.aspect_codes[1][table.common] == code)
            centre, truth = X[rows].mean(axis=0), Y[np.ix_(rows, columns)]
            design, targets = X[rows] - centre, truth - intercepts[columns]
            gram = design.T @ design
            gram[np.diag_indices_from(gram)] += _RIDGE * np.trace(gram) / len(rows) + 1e-3
            solver = solve(gram, design.T, assume_a="pos", check_finite=False)
            leverage = np.einsum("ij,ji->i", design, solver) + 1 / (len(rows) + PRIOR_PROTEINS)
            weights[np.ix_(used, columns)] = found = solver @ targets
            errors = (targets - design @ found) / (1 - leverage[:, None])
            left_out[np.ix_(rows, columns)] = truth - errors
            intercepts[columns] -= centre @ found

        codes = _learnable(data) if len(used) else []
        map_threads(fit_aspect, zip(codes), data.n_jobs)
        return cls(column_scales, weights, intercepts), left_out

    def predict(self, profiles: Any) -> Floats:
        scaled = _standardised(profiles, self.column_scales)
        return np.asarray(scaled @ self.weights + self.intercepts)


@dataclass(frozen=True, eq=False)
class StackModel:
    """What `Stack` has learned. Each row of `networks` serves one of the `aspects`."""

    scales: tuple[Scale, ...]
    frequencies: Frequencies
    takes_known: bool
    context: Context | None
    aspects: tuple[str, ...]
    networks: Floats

    @property
    def n_sources(self) -> int:
        return len(self.scales)

    def probabilities(self, block: Block) -> Any:
        table = self.frequencies.over(block.ontology)
        network_of = _numbers(self.aspects, block.ontology)
        pairs = block.candidates(table, network_of >= 0)
        if self.context is None:
            return pairs
        context = self.context.predict(_profiles(block, table, self.takes_known))
        features = _features(block, pairs, table, context, self.takes_known)
        scores = np.empty(pairs.nnz, np.float32)
        run_networks(features, network_of.take(pairs.indices), self.networks, scores)
        scores = _sigmoid(scores)
        scores[table.is_root.take(pairs.indices)] = 1
        return with_values(pairs, scores)


def _sigmoid(log_odds: Floats) -> Floats:
    """By way of NumPy's exponential, which is vectorised, unlike SciPy's `expit`."""
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-30, 30))))


def _numbers(aspects: Collection[str], ontology: Ontology) -> Any:
    """For each term, the position of its aspect among `aspects`, or -1."""
    names, codes = ontology.aspect_codes
    numbers = {name: number for number, name in enumerate(aspects)}
    return np.array([numbers.get(name, -1) for name in names], np.int32).take(codes)


def _profiles(block: Block, table: TermTable, takes_known: bool) -> Any:
    """The roots of the scores for the common terms. Over two predictors share one profile."""
    parts = block.propagated
    if len(parts) > 2:
        parts = [reduce(add, parts) / np.float32(len(parts))]
    parts = [take(part, None, table.common) for part in parts + [block.known] * takes_known]
    return hstack(parts, "csr").sqrt()


def _standardised(profiles: Any, column_scales: Floats) -> Any:
    """Weigh down the terms that vary most, and the proteins with the most terms."""
    values, rows = profiles.data * column_scales[profiles.indices], row_indices(profiles)
    lengths = np.sqrt(np.bincount(rows, values**2))
    return with_values(profiles, values * ((lengths + 0.3) ** -0.5).astype(np.float32)[rows])


def _features(
    block: Block, pairs: Any, table: TermTable, context: Floats, takes_known: bool
) -> Floats:
    """A column for each of `pairs`. Saved networks rely on the order of the rows."""
    sources = list(zip(block.given, block.propagated, strict=True))
    sources += [(block.known, block.known)] * takes_known
    features = np.empty((_N_TERM_FEATURES + N_FEATURES * len(sources), pairs.nnz), np.float32)
    terms = pairs.indices.astype(np.intp)
    features[:2] = _context_features(context, pairs, table)
    for at, frequency in (2, table.reference), (4, table.held_out):
        by_term = _frequency_features(frequency, frequency.take(table.rarest_parent))
        by_term.take(terms, axis=1, out=features[at : at + 2], mode="clip")
    names, codes = block.ontology.aspect_codes
    graph = block.ontology.parent_csr, codes, table.is_root.view(np.uint8), len(names)
    for k, (given, propagated) in enumerate(sources):
        describe(pairs, given, propagated, *graph, features[_N_TERM_FEATURES + k * N_FEATURES :])
    return features


def _context_features(context: Floats, pairs: Any, table: TermTable) -> Floats:
    """The context's prediction for each of `pairs`, or 0 for a rare term, and its log-odds."""
    padded = np.pad(context.clip(0, 1), [(0, 0), (0, 1)])
    cells = row_indices(pairs) * padded.shape[1] + table.common_index.take(pairs.indices)
    predicted = padded.take(cells)
    return np.array([predicted, _log_odds(predicted, 0.02)])


def _frequency_features(own: Floats, parent: Floats) -> Floats:
    """The log-odds of a term, and its frequency given its rarest parent."""
    return np.array([_log_odds(own, 1e-4), np.minimum((own + 1e-5) / (parent + 1e-4), 1)])


def _log_odds(probabilities: Floats, margin: float) -> Floats:
    return np.log((probabilities + margin) / (1 + margin - probabilities))


class Examples(NamedTuple):
    """Candidate pairs with their labels. Each stands for `weights` of its kind."""

    features: Floats
    is_true: Mask
    weights: Floats
    rows: Positions
    aspects: Indices
    baseline: Floats
    """The predictors' mean score, propagated."""
    training_context: Floats
    """The context's features, which for some proteins are those of another protein.

    The context misleads for a protein of a kind that was not held out, such as another taxon's.
    Training on these teaches the network to trust the scores where the two disagree.
    """

    @classmethod
    def join(cls, parts: Iterable[Examples]) -> Examples:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def select(self, kept: Mask) -> Examples:
        fields: list[Any] = [field[kept] for field in self]
        return Examples(*fields)


class Lesson(NamedTuple):
    """An aspect's network, and the cross-validated gain in Fmax with its variance."""

    network: Floats
    gain: float
    variance: float


def fit_stack(data: HeldOutData) -> StackModel:
    """Fit a network for each aspect, and keep them if they beat the scores as they are."""
    codes = _learnable(data)
    model = partial(StackModel, data.scales, data.frequencies, data.known is not None)
    reason = f"no aspect has {MIN_PROTEINS} annotated proteins and scores"
    if codes:
        with one_blas_thread():
            context, examples = _context_and_examples(data)
            arguments = [(examples.select(examples.aspects == it), data, it) for it in codes]
            lessons = map_threads(_learn_aspect, arguments, data.n_jobs)
        _, gains, variances = zip(*lessons, strict=True)
        if sum(gains) > 2 * sum(variances) ** 0.5:
            kept = [k for k, gain in enumerate(gains) if gain > -_TOLERATED_LOSS]
            aspects = tuple(data.ontology.aspect_codes[0][codes[k]] for k in kept)
            for name in sorted(set(data.predicted_aspects) - set(aspects)):
                logger.info("In %s the stack gains nothing, and does what isotonic does.", name)
            networks = np.array([lessons[k].network for k in kept])
            return model(context, aspects, networks)
        reason = f"its gain in Fmax, {np.mean(gains):+.3f}, is too small to be sure of"
    logger.warning("The stack does what isotonic does, because %s.", reason)
    return model(None, (), np.empty((0, 0), np.float32))


def _learnable(data: HeldOutData) -> list[int]:
    codes = map(data.ontology.aspect_codes[0].index, data.predicted_aspects)
    return [code for code in codes if data.annotated[:, code].sum() >= MIN_PROTEINS]


def _context_and_examples(data: HeldOutData) -> tuple[Context, Examples]:
    table = data.frequencies.over(data.ontology)
    slices = row_slices(len(data.annotated), step=BLOCK_PROTEINS)
    arguments = [(data.sources, data.scales, data.known, rows, data.ontology) for rows in slices]
    blocks = map_threads(Block.of, arguments, data.n_jobs)
    blocks = _with_gaps(blocks) if len(data.sources) > 1 else blocks
    profiles = vstack([_profiles(block, table, data.known is not None) for block in blocks], "csr")
    context, left_out = Context.fit(profiles, data, table)
    tasks = [(data, it, rows, left_out[rows]) for it, rows in zip(blocks, slices, strict=True)]
    return context, Examples.join(map_threads(_examples, tasks, data.n_jobs))


def _with_gaps(blocks: list[Block]) -> list[Block]:
    """Hide from some proteins a predictor that nearly all have, as a new protein may lack it."""
    has_scores = np.hstack([[np.diff(it.indptr) > 0 for it in block.given] for block in blocks])
    complete = np.flatnonzero(has_scores.mean(axis=1) > 0.9)
    if not len(complete):
        return blocks
    hidden = np.full(BLOCK_PROTEINS, -1)
    hidden[::_HIDE_EVERY] = np.resize(complete, len(hidden[::_HIDE_EVERY]))

    def hide(sources: list[Any]) -> list[Any]:
        return [filter_pairs(it, hidden[row_indices(it)] != k) for k, it in enumerate(sources)]

    return [replace(it, given=hide(it.given), propagated=hide(it.propagated)) for it in blocks]


def _examples(data: HeldOutData, block: Block, part: slice, context: Floats) -> Examples:
    """Describe the pairs of a `block` as if their own labels had never been counted.

    All true pairs are kept, and a sample of the false ones that favours the likely.
    """
    table, codes = data.frequencies.over(data.ontology), data.ontology.aspect_codes[1]
    labels, (counts, n_annotated) = data.labels[part], data.counts
    pairs = block.candidates(table, np.isin(codes, _learnable(data)) & ~table.is_root)
    pairs = filter_pairs(pairs, data.annotated[part][row_indices(pairs), codes[pairs.indices]])
    rows, terms = row_indices(pairs), pairs.indices
    is_true, baseline = values_at(labels, rows, terms), pairs.data / len(block.given)
    swapped = context.copy()
    swapped[::_SWAP_EVERY] = np.roll(context, 1, axis=0)[::_SWAP_EVERY]
    swapped = _context_features(swapped, pairs, table)
    hint = np.max([baseline, swapped[0], _context_features(context, pairs, table)[0]], axis=0)
    rate = np.where(is_true, 1, np.minimum(0.05 + 4 * hint, 1))
    kept = np.random.default_rng(part.start).random(len(rate)) < rate
    kept &= values_at(block.known, rows, terms) == 0
    # A pair that is a candidate only thanks to its own label would always be true.
    stays_common = is_common(table.reference[terms], counts[terms] - is_true, n_annotated[terms])
    kept &= stays_common | (baseline > 1e-20)

    rows, terms, pairs = rows[kept], terms[kept], filter_pairs(pairs, kept)
    features = _features(block, pairs, table, context, data.known is not None)
    share = 1 / (n_annotated[terms] + PRIOR_PROTEINS)
    own, parent = (
        np.maximum(table.held_out[it] - share * values_at(labels, rows, it), 0)
        for it in (terms, table.rarest_parent[terms])
    )
    features[4:6] = _frequency_features(own, parent)
    return Examples(
        features=features.T,
        is_true=is_true[kept],
        weights=(1 / rate[kept]).astype(np.float32),
        rows=rows + part.start,
        aspects=codes[terms],
        baseline=baseline[kept],
        training_context=swapped.T[kept],
    )


def _learn_aspect(examples: Examples, data: HeldOutData, code: int) -> Lesson:
    features, is_true, weights, rows, _, baseline, training_context = examples
    table, random = data.frequencies.over(data.ontology), np.random.default_rng(code)
    new = data.labels if data.known is None else data.labels > data.known
    n_true = new @ ((data.ontology.aspect_codes[1] == code) & ~table.is_root).astype(float)
    if min(np.bincount(rows % 2, is_true, 2)) == 0:
        return Lesson(np.empty(0, np.float32), -_TOLERATED_LOSS, 0)
    # Fmax averages over proteins, so those with many terms should not decide everything.
    emphasis = weights / np.sqrt(np.maximum(n_true, 1))[rows]

    training_features = np.hstack([training_context, features[:, 2:]])

    def fit(train: Positions) -> Perceptron:
        return fit_classifier(training_features, is_true, emphasis, train, N_HIDDEN, random)

    held_out = np.empty(len(rows), np.float32)
    for train, test in Folds(rows % 2):
        held_out[test] = fit(train)(features[test])[:, 0]
    arguments = examples, n_true, data.annotated[:, code]
    gains = _fmax_shares(held_out, *arguments) - _fmax_shares(baseline, *arguments)

    network, sample = fit(np.arange(len(rows))), random.permutation(len(rows))[:_CALIBRATION_PAIRS]
    log_odds = network.log_odds(features[sample])[:, 0]
    slope, offset = fit_sigmoids(log_odds, is_true[sample], weights[sample])
    output_weights, bias = network.layers()[-1]
    output_weights *= slope
    bias[:] = slope * bias + offset
    return Lesson(network.values, gains.mean(), gains.var() / len(gains))


def _fmax_shares(scores: Floats, examples: Examples, n_true: Doubles, counts: Mask) -> Doubles:
    """For each protein that `counts`, a number such that their mean is Fmax.

    F is linearised at its best threshold, so the numbers' variance gives its standard error.
    """
    bins = _N_THRESHOLDS - np.minimum(scores * _N_THRESHOLDS, _N_THRESHOLDS).astype(np.intp)
    cells, shape = examples.rows * (_N_THRESHOLDS + 1) + bins, (len(n_true), _N_THRESHOLDS + 1)
    right, predicted = (
        np.bincount(cells, it, shape[0] * shape[1]).reshape(shape)[counts, :-1].cumsum(axis=1)
        for it in (examples.is_true, examples.weights)
    )
    precisions, recalls = (
        right / np.maximum(predicted, 1),
        right / np.maximum(n_true[counts, None], 1),
    )
    coverage = np.maximum((predicted > 0).mean(axis=0), 1e-12)
    precision, recall = precisions.mean(axis=0) / coverage, recalls.mean(axis=0) + 1e-12
    best = np.argmax(precision * recall / (precision + recall))
    p, r = precision[best], recall[best]
    own_precision = p + (precisions[:, best] - p * (predicted[:, best] > 0)) / coverage[best]
    return np.asarray(2 * (r**2 * own_precision + p**2 * recalls[:, best]) / (p + r) ** 2)
