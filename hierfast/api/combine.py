"""Bring scores from different sources onto one scale, and average them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast.api.labelled import as_scores
from hierfast.api.propagate import closed_upwards, propagate
from hierfast.api.truth import are_ids
from hierfast.errors import InputError
from hierfast.labelled import Scores, places_of
from hierfast.methods.dense import result_dtype
from hierfast.methods.method import require_choice
from hierfast.ontology import Ontology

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
    raw, matrix = given.scores, given.scores.values
    raw.require_within()
    values = (matrix.data if raw.is_sparse else matrix.ravel()).astype(np.float64)
    columns = matrix.indices if raw.is_sparse else np.tile(np.arange(len(raw.terms)), len(matrix))
    if method == "quantile":
        _give_same_distribution(values, _members(matrix))
    groups = columns if method == "max" and per_term else np.zeros_like(columns)
    low, high = np.zeros((2, len(raw.terms)))
    np.minimum.at(low, groups, values)
    values -= low[groups]
    np.maximum.at(high, groups, values)
    scaled = (values / np.where(high > 0, high, 1)[groups]).astype(result_dtype(matrix.dtype))
    if raw.is_sparse:
        return given.like(
            replace(raw, values=csr_array((scaled, columns, matrix.indptr), matrix.shape))
        )
    return given.like(replace(raw, values=scaled.reshape(matrix.shape)))


def _members(matrix: Any) -> list[Any]:
    """Where each term's scores are among those that `matrix` stores, if it has any."""
    if isinstance(matrix, np.ndarray):
        n_terms = matrix.shape[1] if len(matrix) else 0
        return [np.arange(term, matrix.size, n_terms) for term in range(n_terms)]
    places = np.arange(len(matrix.data))
    by_term = csr_array((places, matrix.indices, matrix.indptr), matrix.shape).tocsc()
    return [member for member in np.split(by_term.data, by_term.indptr[1:-1]) if len(member)]


def _give_same_distribution(values: NDArray[np.float64], members: list[Any]) -> None:
    """Quantile normalisation in place. Tied scores share the quantile of their mean rank."""
    most = max(map(len, members), default=0)
    grid = np.linspace(0, 1, most if most * len(members) <= 4 * len(values) else _GRID)
    reference = np.zeros_like(grid)
    for member in members:
        _, which, counts = np.unique(values[member], return_inverse=True, return_counts=True)
        reference += np.interp(grid, np.linspace(0, 1, len(member)), np.sort(values[member]))
        ranks = counts.cumsum() - (counts + 1) / 2
        values[member] = ranks[which] / (len(member) - 1) if len(member) > 1 else 0.5
    for member in members:
        values[member] = np.interp(values[member], grid, reference / len(members))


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
    total = csr_array((len(proteins), len(ontology)))
    for scores, share in zip(given, shares, strict=True):
        total += share * closed_upwards(scores, ontology, n_jobs).align(proteins).values
    pairs, say = total.tocoo(), np.zeros(total.nnz)
    covered = [_terms_covered(scores, ontology) for scores in given]
    for scores, share, has_term in zip(given, shares, covered, strict=True):
        say += share * (
            (places_of(proteins, scores.proteins) >= 0)[pairs.row] & has_term[pairs.col]
        )
    dtype = np.result_type(*(result_dtype(scores.values.dtype) for scores in given), np.float32)
    total.data = np.minimum(total.data / say, 1).astype(dtype)
    mean = Scores(total, proteins, ontology.terms)
    if any(scores.is_sparse for scores in given):
        return mean
    mean = mean.align(terms=[ontology.terms[i] for i in np.flatnonzero(np.any(covered, axis=0))])
    return replace(mean, values=mean.values.toarray())


def _terms_covered(scores: Scores, ontology: Ontology) -> NDArray[np.bool_]:
    """Which of the ontology's terms `scores` has for any protein, once closed upwards."""
    places = ontology.locate(scores.terms)
    if scores.is_sparse:
        places = places[np.bincount(scores.values.indices, minlength=len(places)) > 0]
    used = np.zeros(len(ontology), bool)
    used[places[places >= 0]] = True
    covered: NDArray[np.bool_] = propagate(used, ontology)
    return covered
