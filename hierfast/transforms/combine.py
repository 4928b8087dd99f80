"""Bring scores from different sources onto one scale, and average them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast.core.batches import concat, row_slices
from hierfast.core.checks import require_choice
from hierfast.core.containers import Scores, get_indexer, iter_batches, map_batches, refuse_negative
from hierfast.core.propagation import propagate_matrix, propagate_to_ontology
from hierfast.core.protein_ids import no_shared_protein, report_unmatched, unite_ids
from hierfast.core.sweep import result_dtype
from hierfast.errors import InputError
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import (
    Input,
    Numbers,
    SameKind,
    ScoresLike,
    as_input,
    is_source_list,
)

_GRID = 1024


def normalise(
    scores: SameKind | Numbers,
    ontology: Ontology,
    method: Literal["max", "quantile", "sigmoid"] = "max",
    *,
    per_term: bool = True,
    terms: Iterable[str] | None = None,
) -> SameKind:
    """Bring raw scores, such as logits or bit scores, into [0, 1], keeping their order.

    Parameters
    ----------
    scores : array-like, data frame or Scores
        Anything that `reconcile` takes. Of sparse scores, only the stored ones count.
    ontology : Ontology
        The hierarchy of the terms.
    method : {"max", "quantile", "sigmoid"}
        "max" divides by the largest score, and refuses negative ones. "quantile" gives every
        term the same distribution, the mean of them all, and then rescales that. "sigmoid" is
        ``1 / (1 + exp(-score))``, for logits and margins.
    per_term : bool
        For "max": scale each term by itself, or all by one factor.
    terms : sequence of str, optional
        The id of each column, as in `reconcile`.

    Returns
    -------
    array, data frame or Scores
        The kind that was given.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b")])
    >>> normalise([[8, 0], [2, 2]], toy)
    array([[1.  , 0.  ],
           [0.25, 1.  ]])
    >>> normalise([0, -2], toy, "sigmoid").round(2)
    array([0.5 , 0.12])
    """
    require_choice("method", method, "max", "quantile", "sigmoid")
    given = as_input(scores, ontology, terms)
    raw, dtype = given.scores, result_dtype(given.scores.values.dtype)
    if method == "sigmoid":
        return cast(SameKind, given.like(map_batches(_sigmoid, raw)))
    raw.require_within()
    if method == "max":
        refuse_negative(raw, "Scaling by the maximum needs scores from 0 up")
    else:
        raw = replace(raw, values=_with_same_distribution(raw))
    low, high = _ranges(raw)
    if method == "quantile" or not per_term:
        low[:], high[:] = low.min(), high.max()
    span = np.where(high > low, high - low, 1)

    def scaled(batch: Scores) -> Any:
        matrix = batch.values
        if not batch.is_sparse:
            return ((matrix - low) / span).astype(dtype)
        values = (matrix.data - low[matrix.indices]) / span[matrix.indices]
        return csr_array((values.astype(dtype), matrix.indices, matrix.indptr), matrix.shape)

    return cast(SameKind, given.like(map_batches(scaled, raw)))


def _sigmoid(scores: Scores) -> Any:
    scores.require_within(-np.inf, np.inf)  # masked logits are infinite
    result = scores.values.astype(result_dtype(scores.values.dtype))
    values = result.data if scores.is_sparse else result
    with np.errstate(over="ignore"):
        np.reciprocal(1 + np.exp(-values), out=values)
    return result


def _ranges(scores: Scores) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each term's lowest score, or 0 if that is lower, and its highest."""
    low, high = np.zeros(len(scores.terms)), np.full(len(scores.terms), -np.inf)
    for batch in iter_batches(scores):
        matrix = batch.values
        for extreme, found in (np.minimum, low), (np.maximum, high):
            if batch.is_sparse:
                extreme.at(found, matrix.indices, matrix.data.astype(np.float64))
            elif len(matrix):
                extreme(found, extreme.reduce(matrix), out=found)
    return low, high


def _with_same_distribution(scores: Scores) -> Any:
    """Quantile normalisation. Tied scores share the quantile of their mean rank."""
    matrix = map_batches(lambda batch: batch.values.astype(np.float64), scores)
    if scores.is_sparse:
        matrix = matrix.tocsc()
    views = np.split(matrix.data, matrix.indptr[1:-1]) if scores.is_sparse else matrix.T
    columns = [column for column in views if len(column)]
    most = max(map(len, columns), default=0)
    grid = np.linspace(0, 1, most if most * len(columns) <= 4 * matrix.size else _GRID)
    reference = np.zeros_like(grid)
    for column in columns:
        levels, which, counts = np.unique(column, return_inverse=True, return_counts=True)
        reference += np.interp(grid, np.linspace(0, 1, len(column)), levels.repeat(counts))
        ranks = counts.cumsum() - (counts + 1) / 2
        column[:] = ranks[which] / (len(column) - 1) if len(column) > 1 else 0.5
    for column in columns:
        column[:] = np.interp(column, grid, reference / len(columns))
    return matrix


def average(
    sources: Sequence[ScoresLike],
    ontology: Ontology,
    *,
    weights: Sequence[float] | None = None,
    n_jobs: int | None = None,
) -> Scores:
    """Take the mean of several predictors' scores, over all their proteins and terms.

    Each source is propagated first. A pair that it then lacks counts as 0, unless it lacks
    the protein or the term's whole aspect: then it is left out of that mean. Every source must
    share a protein with another.

    Parameters
    ----------
    sources : sequence of Scores or data frames
        Each predictor's scores. They are matched by protein id and term id.
    ontology : Ontology
        The hierarchy of the terms.
    weights : sequence of float, optional
        A positive weight for each source. By default they are equal.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.

    Returns
    -------
    Scores
        Dense if every source is dense.
    """
    if not isinstance(sources, Sequence):
        raise InputError("Give the sources to average as a list.")
    factors = np.ones(len(sources)) if weights is None else np.asarray(weights, float)
    if (
        not len(sources)
        or factors.shape != (len(sources),)
        or not (np.isfinite(factors) & (factors > 0)).all()
    ):
        raise InputError("Give at least one source of scores, and a positive weight for each.")
    given = [source.scores for source in as_sources(list(sources), ontology, several=True)]
    return weighted_mean(given, ontology, factors, n_jobs)


def as_sources(
    data: Any, ontology: Ontology, terms: Iterable[str] | None = None, *, several: bool = False
) -> list[Input]:
    """One predictor's scores, or a list of them, in which each protein then has one id."""
    if not (several or is_source_list(data)):
        return [as_input(data, ontology, terms)]
    terms = None if terms is None else tuple(terms)
    inputs = [as_input(source, ontology, terms) for source in data]
    if not all(source.has_protein_ids for source in inputs):
        if len({source.scores.proteins for source in inputs}) > 1:
            raise InputError(
                "Sources are matched by protein id, and one has none. "
                "Label it with hierfast.Scores(values, proteins, terms)."
            )
        return inputs
    proteins, names = unite_ids([source.scores.proteins for source in inputs])
    _check_overlap(proteins, np.array([get_indexer(own, proteins) >= 0 for own in names]))
    return [replace(source, proteins=own) for source, own in zip(inputs, names, strict=True)]


def all_proteins(sources: Iterable[Scores]) -> tuple[str, ...]:
    """The ids of the proteins that any of `sources` scores, in order of appearance."""
    return tuple(dict.fromkeys(chain.from_iterable(scores.proteins for scores in sources)))


def weighted_mean(
    given: Sequence[Scores], ontology: Ontology, weights: Any = None, n_jobs: int | None = None
) -> Scores:
    """`average`, for sources from `as_sources`."""
    proteins, factors = all_proteins(given), np.ones(len(given)) if weights is None else weights
    positions = [get_indexer(scores.proteins, proteins) for scores in given]
    covered = [_terms_covered(scores, ontology) for scores in given]
    dtype = np.result_type(*(result_dtype(scores.values.dtype) for scores in given), np.float32)
    is_sparse = any(scores.is_sparse for scores in given)
    used = np.flatnonzero(np.any(covered, axis=0))
    aspects = ontology.aspect_codes[1]
    in_own_aspects = [np.isin(aspects, aspects[has_term]) for has_term in covered]

    def mean_of(part: slice) -> Any:
        total = csr_array((len(proteins[part]), len(ontology)))
        for scores, rows, factor in zip(given, positions, factors, strict=True):
            own = rows[part][rows[part] >= 0]
            batch = Scores(scores.values[own], [scores.proteins[row] for row in own], scores.terms)
            refuse_negative(batch, "It would rank below an unscored term's 0")
            total += (
                factor * propagate_to_ontology(batch, ontology, n_jobs).align(proteins[part]).values
            )
        pairs = total.tocoo()
        total_weight = sum(
            factor * ((rows[part] >= 0)[pairs.row] & has_say[pairs.col])
            for rows, factor, has_say in zip(positions, factors, in_own_aspects, strict=True)
        )
        total.data = np.minimum(total.data / total_weight, 1).astype(dtype)
        return total if is_sparse else total[:, used].toarray()

    parts = row_slices(len(proteins), sum(scores.values.size for scores in given))
    terms = ontology.terms if is_sparse else [ontology.terms[at] for at in used]
    return Scores(concat(map(mean_of, parts), len(proteins)), proteins, terms)


def _check_overlap(proteins: Sequence[str], is_scored: NDArray[np.bool_]) -> None:
    """Refuse a source, a row of `is_scored`, that shares no protein. Report the unshared ones."""
    if len(is_scored) == 1:
        return
    n_sources = is_scored.sum(axis=0)
    for k, is_own in enumerate(is_scored):
        if not (is_own & (n_sources > 1)).any():
            own, others = list(compress(proteins, is_own)), list(compress(proteins, ~is_own))
            raise no_shared_protein(own, others, (f"scores of source {k + 1}", "other scores"))
    lacking = list(compress(proteins, n_sources < len(is_scored)))
    report_unmatched(lacking, "had scores from only some of the sources")


def _terms_covered(scores: Scores, ontology: Ontology) -> NDArray[np.bool_]:
    """Which of the ontology's terms `scores` has for any protein, once propagated."""
    positions = ontology.locate(scores.terms)
    if scores.is_sparse:
        positions = positions[np.bincount(scores.values.indices, minlength=len(positions)) > 0]
    used = np.zeros(len(ontology), bool)
    used[positions[positions >= 0]] = True
    return np.asarray(propagate_matrix(used[np.newaxis], ontology)[0])
