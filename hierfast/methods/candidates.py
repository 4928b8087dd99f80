"""What the rescoring methods start from: scores on one scale, term frequencies and candidates.

A *candidate* is a pair that some predictor scores once propagated, or whose term is *common*.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression
from scipy.sparse import csr_array

from hierfast.core.containers import LARGEST_SCORE, Doubles, Floats, Mask, Positions, Scores
from hierfast.core.propagation import annotated_aspects, is_sole_root, propagate_matrix
from hierfast.core.ranking import filter_pairs, row_indices, values_at, with_values
from hierfast.core.sweep import result_dtype
from hierfast.errors import InputError, examples
from hierfast.ontology import Ontology
from hierfast.ontology.plan import plan_for

BLOCK_PROTEINS = 128
MAX_PROTEINS = 4000
"""Fitting draws this many at random if there are more."""

MIN_PRECISION = 0.005
"""Scores that are right less often than this count as none."""

PRIOR_PROTEINS = 20
"""The weight of the reference in the held-out proteins' frequencies."""

_COMMON_FREQUENCY, _COMMON_COUNT, _MAX_COMMON = 0.01, 5, 1500
_QUANTILES = np.linspace(0, 1, 33)
_SCALE_VALUES = 1 << 20  # that a scale is fitted on
_RANK_WEIGHT = 0.3


class Source(NamedTuple):
    """A predictor's dense or CSR scores, and each column's position in the ontology, or -1."""

    values: Any
    positions: NDArray[np.int32]

    @classmethod
    def of(cls, scores: Scores, ontology: Ontology) -> Source:
        return cls(scores.values, plan_for(ontology, scores.terms).column_positions)

    def above(self, cutoff: float, rows: slice | Positions, n_terms: int) -> Any:
        """The pairs of these `rows` that score more than `cutoff`, over the ontology's terms."""
        values = self.values[rows]
        if isinstance(values, np.ndarray):
            kept = (values > np.float64(cutoff)) & (self.positions >= 0)
            data, columns = values[kept], np.broadcast_to(self.positions, kept.shape)[kept]
            indptr = np.append(0, np.count_nonzero(kept, axis=1).cumsum())
        else:
            kept = (values.data > np.float64(cutoff)) & (self.positions[values.indices] >= 0)
            values = filter_pairs(values, kept)
            data, columns, indptr = values.data, self.positions[values.indices], values.indptr
        return csr_array((data.astype(float), columns, indptr), (values.shape[0], n_terms))


@dataclass(frozen=True, eq=False)
class Scale:
    """An increasing map that gives one predictor's scores a common meaning.

    It is linear between `knots`, where it takes the `levels`. Scores up to `cutoff` count as none.
    `is_unit` says that the held-out scores lay from 0 to 1, so that all later ones must.
    """

    knots: Doubles
    levels: Doubles
    cutoff: float
    is_unit: bool

    @classmethod
    def fit(cls, source: Source, labels: Any, annotated: Mask, ontology: Ontology) -> Scale:
        """Map a score mostly to its precision, and partly to its rank, which breaks the ties."""
        values = source.values if isinstance(source.values, np.ndarray) else source.values.data
        lowest, highest = float(values.min(initial=0)), float(values.max(initial=0))
        cutoff, is_unit = -LARGEST_SCORE if lowest < 0 else 0.0, lowest >= 0 and highest <= 1
        sample = slice(None, None, values.size // _SCALE_VALUES + 1)
        pairs = source.above(cutoff, sample, len(ontology))
        rows, terms = row_indices(pairs), pairs.indices
        counts = annotated[sample][rows, ontology.aspect_codes[1][terms]]
        counts &= ~is_sole_root(ontology)[terms]
        scores, is_true = pairs.data[counts], values_at(labels[sample], rows, terms)[counts]
        if not is_true.any():
            return cls(np.array([lowest, max(highest, 1)]), np.array([0.0, 1]), cutoff, is_unit)
        quantiles = [
            np.quantile(it, _QUANTILES, method="lower") for it in (scores, scores[is_true])
        ]
        knots = np.unique(quantiles)
        bins = knots.searchsorted(scores)
        sizes = np.bincount(bins)
        precision = isotonic_regression(np.bincount(bins, is_true) / sizes, weights=sizes).x
        first = int(np.argmax(precision >= MIN_PRECISION))
        ranks = sizes[first:].cumsum() / sizes[first:].sum()
        levels = (1 - _RANK_WEIGHT) * precision[first:] / precision[-1] + _RANK_WEIGHT * ranks
        cutoff = float(knots[first - 1]) if first else cutoff
        return cls(knots[first:], np.minimum(levels, 1), cutoff, is_unit)

    @property
    def bounds(self) -> tuple[float, float]:
        return (0, 1) if self.is_unit else (-LARGEST_SCORE, LARGEST_SCORE)

    def unchanged(self) -> Scale:
        """The scale that leaves scores as they are if they lie from 0 to 1, or else this one."""
        ends = np.array([0.0, 1])
        return Scale(ends, ends, MIN_PRECISION, is_unit=True) if self.is_unit else self

    def pairs(self, source: Source, rows: slice | Positions, n_terms: int) -> Any:
        """The mapped scores of these `rows`, as a CSR array over the ontology's terms."""
        pairs = source.above(self.cutoff, rows, n_terms)
        return with_values(pairs, np.interp(pairs.data, self.knots, self.levels).astype(np.float32))

    def to_unit(self, scores: Any) -> Any:
        """Map dense or CSR `scores`, unless they lie from 0 to 1 already."""
        if self.is_unit:
            return scores
        if not isinstance(scores, np.ndarray):
            return with_values(scores, self.to_unit(scores.data))
        mapped = np.interp(scores, self.knots, self.levels) * (scores > np.float64(self.cutoff))
        return mapped.astype(result_dtype(scores.dtype))


@dataclass(frozen=True, eq=False)
class Frequencies:
    """The share of the proteins annotated in its aspect that has each of `terms`.

    The first `n_common` of `terms` are common. `reference` is 0 in an aspect that has none.
    """

    terms: tuple[str, ...]
    n_common: int
    reference: Floats
    held_out: Floats

    def require_terms_of(self, ontology: Ontology, method: str) -> None:
        if self.terms and not self.over(ontology).held_out.any():
            raise InputError(
                f"The method {method!r} was fitted on other terms ({examples(self.terms)}) than "
                f"these ({examples(ontology.terms)}). Fit it on scores for the same terms."
            )

    def over(self, ontology: Ontology) -> TermTable:
        """The frequencies by position in `ontology`, which may be another release."""
        return plan_for(ontology).cached(self, lambda: TermTable(self, ontology))


class TermTable:
    """`Frequencies`, and what follows from them, for each term of an ontology.

    `common` has the position of each common term, or -1, and `common_index` is its inverse.
    """

    def __init__(self, frequencies: Frequencies, ontology: Ontology) -> None:
        positions = ontology.locate(frequencies.terms).astype(np.intp)
        both = np.zeros((2, len(ontology) + 1), np.float32)  # the last column takes unknown ids
        for row, values in zip(both, (frequencies.reference, frequencies.held_out), strict=True):
            np.maximum.at(row, positions, values)
        self.reference, self.held_out = both[:, :-1]
        self.common = positions[: frequencies.n_common]
        index = np.full(len(ontology) + 1, frequencies.n_common)
        index[self.common] = np.arange(frequencies.n_common)
        self.common_index = index[:-1]
        self.is_common = self.common_index < frequencies.n_common
        self.is_root = is_sole_root(ontology)
        # A root stands for its own parent.
        children, parents = ontology.parent_csr.row_indices, ontology.parent_csr.indices
        order = np.argsort(-self.held_out[parents], kind="stable")
        self.rarest_parent = np.arange(len(ontology))
        self.rarest_parent[children[order]] = parents[order]


def is_common(reference: Floats, counts: Any, n_annotated: Any) -> Mask:
    """Whether a term is common in the `reference`, or by its `counts` among held-out proteins."""
    least = np.maximum(_COMMON_FREQUENCY * n_annotated, _COMMON_COUNT)
    return np.asarray((reference >= _COMMON_FREQUENCY) | (counts >= least))


@dataclass(frozen=True, eq=False)
class Block:
    """A few proteins' scores from each predictor, as CSR arrays over the ontology's terms."""

    given: list[Any]
    propagated: list[Any]
    known: Any
    ontology: Ontology

    @classmethod
    def of(
        cls,
        sources: Sequence[Source],
        scales: Sequence[Scale],
        known: Any,
        rows: slice,
        ontology: Ontology,
    ) -> Block:
        given = [
            scale.pairs(it, rows, len(ontology)) for it, scale in zip(sources, scales, strict=True)
        ]
        propagated = [propagate_matrix(scores, ontology, n_jobs=1) for scores in given]
        known = csr_array(given[0].shape) if known is None else known[rows]
        known = known.astype(np.float32)
        for scores in *propagated, known:
            scores.sort_indices()
        return cls(given, propagated, known, ontology)

    def candidates(self, table: TermTable, is_covered: Mask) -> Any:
        """The candidate pairs among the terms that are covered, with the sum of their scores."""
        n_rows, n_terms = self.known.shape
        common = np.flatnonzero(table.is_common & is_covered).astype(np.int32)
        indptr = np.arange(n_rows + 1, dtype=np.int32) * len(common)
        tiny = np.full(indptr[-1], 1e-30, np.float32)  # a sum drops zeros
        everywhere = csr_array((tiny, np.tile(common, n_rows), indptr), (n_rows, n_terms))
        scored = reduce(add, self.propagated)
        return everywhere + filter_pairs(scored, is_covered[scored.indices])


@dataclass(frozen=True, eq=False)
class HeldOutData:
    """What a rescorer is fitted on. The CSR arrays have the ontology's columns.

    `labels` include the `known` terms. `annotated` says which proteins count in each aspect.
    """

    sources: list[Source]
    labels: Any
    annotated: Mask
    reference: Any
    known: Any
    ontology: Ontology
    n_jobs: int | None

    @classmethod
    def of(
        cls,
        scores: Sequence[Scores],
        labels: Any,
        ontology: Ontology,
        annotated: Mask | None,
        reference: Any,
        known: Any,
        n_jobs: int | None,
    ) -> HeldOutData:
        for it in scores:
            it.require_within()
        if annotated is None:
            annotated = annotated_aspects(labels if known is None else labels > known, ontology)
        rows = np.flatnonzero(annotated.any(axis=1))
        rows = np.random.default_rng(0).permutation(rows)[:MAX_PROTEINS]
        sources = [Source.of(it, ontology) for it in scores]
        return cls(
            [source._replace(values=source.values[rows]) for source in sources],
            (labels if known is None else labels + known)[rows].sorted_indices(),
            annotated[rows],
            csr_array((0, len(ontology)), dtype=bool) if reference is None else reference,
            None if known is None else known[rows],
            ontology,
            n_jobs,
        )

    @cached_property
    def scales(self) -> tuple[Scale, ...]:
        arguments = self.labels, self.annotated, self.ontology
        return tuple(Scale.fit(source, *arguments) for source in self.sources)

    @cached_property
    def predicted_aspects(self) -> tuple[str, ...]:
        """The aspects in which some predictor scores, and some protein counts."""
        names, codes = self.ontology.aspect_codes
        is_predicted = np.zeros(len(names), bool)
        for values, positions in self.sources:
            used = values.any(axis=0) if isinstance(values, np.ndarray) else values.indices
            is_predicted[codes[np.extract(positions[used] >= 0, positions[used])]] = True
        return tuple(names[at] for at in np.flatnonzero(is_predicted & self.annotated.any(axis=0)))

    @cached_property
    def counts(self) -> tuple[Positions, Positions]:
        """For each term, the proteins that have it, and those that count in its aspect."""
        codes, labels = self.ontology.aspect_codes[1], self.labels
        counted = self.annotated[row_indices(labels), codes[labels.indices]]
        counts = np.bincount(labels.indices[counted], minlength=len(codes))
        return counts, self.annotated.sum(axis=0)[codes]

    @cached_property
    def frequencies(self) -> Frequencies:
        codes, (counts, n_annotated) = self.ontology.aspect_codes[1], self.counts
        totals = annotated_aspects(self.reference, self.ontology).sum(axis=0)[codes]
        reference = np.bincount(self.reference.indices, minlength=len(codes)) / np.maximum(
            totals, 1
        )
        held_out = (counts + PRIOR_PROTEINS * reference) / (n_annotated + PRIOR_PROTEINS)
        common = is_common(reference, counts, n_annotated)
        order = np.lexsort((-np.maximum(reference, held_out), ~common))
        order = order[held_out[order] > 0]
        return Frequencies(
            tuple(self.ontology.terms[at] for at in order.tolist()),
            min(int(common.sum()), _MAX_COMMON),
            reference[order].astype(np.float32),
            held_out[order].astype(np.float32),
        )
