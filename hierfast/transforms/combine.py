"""Bring scores from different sources onto one scale, and average them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast.core.batches import batches, map_batches, stacked
from hierfast.core.checks import require_choice
from hierfast.core.containers import Scores, places_of, row_slices
from hierfast.core.sweep import result_dtype
from hierfast.errors import InputError
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import as_scores
from hierfast.transforms.propagate import are_ids, closed_upwards, propagate

_GRID = 1024


def normalise(
    scores: Any,
    ontology: Ontology,
    method: Literal["max", "quantile"] = "max",
    *,
    per_term: bool = True,
    terms: Iterable[str] | None = None,
) -> Any:
    """Bring raw scores, such as margins or bit scores, into [0, 1], keeping their order.

    Parameters
    ----------
    scores : anything that `reconcile` takes
        Of sparse scores, only the stored ones count.
    ontology : Ontology
    method : {"max", "quantile"}
        "max" divides by the largest score, after shifting negative scores up to 0.
        "quantile" first gives every term the same distribution, the mean of them all.
    per_term : bool
        For "max": scale each term by itself, or all by one factor.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b")])
    >>> normalise([[8, -2], [2, 2]], toy)
    array([[1.  , 0.  ],
           [0.25, 1.  ]])
    """
    require_choice("method", method, "max", "quantile")
    given = as_scores(scores, ontology, terms)
    raw, dtype = given.scores, result_dtype(given.scores.values.dtype)
    raw.require_within()
    if method == "quantile":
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

    return given.like(replace(raw, values=map_batches(scaled, raw)))


def _ranges(scores: Scores) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each term's lowest score, or 0 if that is lower, and its highest."""
    low, high = np.zeros(len(scores.terms)), np.full(len(scores.terms), -np.inf)
    for batch in batches(scores):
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
    sources: Sequence[Any],
    ontology: Ontology,
    *,
    weights: Sequence[float] | None = None,
    n_jobs: int | None = None,
) -> Scores:
    """The mean of several predictors' scores, over all their proteins and terms.

    Each source is closed upwards first. A pair that it then lacks counts as 0, unless
    it lacks the protein or the term altogether: then it has no say. That can leave
    violations, so `reconcile` the result. It is dense if every source is.
    """
    if not isinstance(sources, Sequence):
        raise InputError("Give the sources to average as a list.")
    shares = np.ones(len(sources)) if weights is None else np.asarray(weights, float)
    if (
        not len(sources)
        or shares.shape != (len(sources),)
        or not (np.isfinite(shares) & (shares > 0)).all()
    ):
        raise InputError("Give at least one source of scores, and a positive weight for each.")
    unwrapped = [as_scores(source, ontology) for source in sources]
    given = [source.scores for source in unwrapped]
    named = all(are_ids(source.unwrapped.proteins) for source in unwrapped)
    if not named and len({s.proteins for s in given}) > 1:
        raise InputError(
            "Sources are matched by protein id, and one has none. "
            "Label it with hierfast.Scores(values, proteins, terms)."
        )
    proteins = tuple(dict.fromkeys(chain.from_iterable(scores.proteins for scores in given)))
    places = [places_of(proteins, scores.proteins) for scores in given]
    covered = [_terms_covered(scores, ontology) for scores in given]
    dtype = np.result_type(*(result_dtype(scores.values.dtype) for scores in given), np.float32)
    is_sparse = any(scores.is_sparse for scores in given)
    used = np.flatnonzero(np.any(covered, axis=0))

    def mean_of(part: slice) -> Any:
        total = csr_array((len(proteins[part]), len(ontology)))
        for scores, rows, share in zip(given, places, shares, strict=True):
            own = rows[part][rows[part] >= 0]
            batch = Scores(scores.values[own], [scores.proteins[row] for row in own], scores.terms)
            total += share * closed_upwards(batch, ontology, n_jobs).align(proteins[part]).values
        pairs = total.tocoo()
        say = sum(
            share * ((rows[part] >= 0)[pairs.row] & has_term[pairs.col])
            for rows, share, has_term in zip(places, shares, covered, strict=True)
        )
        total.data = np.minimum(total.data / say, 1).astype(dtype)
        return total if is_sparse else total[:, used].toarray()

    parts = row_slices(len(proteins), sum(scores.values.size for scores in given))
    terms = ontology.terms if is_sparse else [ontology.terms[at] for at in used]
    return Scores(stacked(map(mean_of, parts), len(proteins)), proteins, terms)


def _terms_covered(scores: Scores, ontology: Ontology) -> NDArray[np.bool_]:
    """Which of the ontology's terms `scores` has for any protein, once closed upwards."""
    places = ontology.locate(scores.terms)
    if scores.is_sparse:
        places = places[np.bincount(scores.values.indices, minlength=len(places)) > 0]
    used = np.zeros(len(ontology), bool)
    used[places[places >= 0]] = True
    covered: NDArray[np.bool_] = propagate(used, ontology)
    return covered
