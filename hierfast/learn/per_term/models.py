"""One fitted model a term. A term without a model responds with NaN."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from hierfast.errors import InputError, counted
from hierfast.labelled import Places
from hierfast.learn.base import Floats
from hierfast.learn.per_term.examples import Examples
from hierfast.learn.per_term.logistic import AllTermsLogistic
from hierfast.learn.progress import shown
from hierfast.learn.tasks import run_tasks

logger = logging.getLogger(__name__)


_FEW = 10  # with fewer examples of a class, an estimator may refuse a term
_NEIGHBOURS = 5


def fit_models(
    estimator: Any, X: Any, examples: Examples, response: str, n_jobs: int | None, verbose: int
) -> "SharedModel | SeparateModels":
    """Fit all terms at once if the estimator can, and otherwise a clone for each."""
    if isinstance(estimator, AllTermsLogistic) and examples.sampling.resample != "smote":
        model = clone(estimator).set_params(n_jobs=n_jobs, verbose=verbose)
        return SharedModel(model.fit(X, examples.labels, examples))
    n_terms = examples.labels.shape[1]
    tasks = ((estimator, X, examples, term, response) for term in range(n_terms))
    # Processes, as libsvm and liblinear share one random generator among threads.
    fits = list(shown(run_tasks(_fit_term, tasks, n_jobs, "processes"), verbose, "terms", n_terms))
    if refusals := [fit for fit in fits if isinstance(fit, ValueError)]:
        if not any(isinstance(fit, tuple) for fit in fits):
            raise refusals[0]
        terms = counted(len(refusals), "rare term")
        logger.warning(
            "The estimator refused %s, which score their frequency: %s", terms, refusals[0]
        )
    models, columns = zip(*(f if isinstance(f, tuple) else (None, None) for f in fits), strict=True)
    return SeparateModels(models, columns, response)


@dataclass(frozen=True)
class SharedModel:
    estimator: AllTermsLogistic

    def respond(self, X: Any, n_jobs: int | None) -> Floats:
        margins = self.estimator.decision_function(X)
        margins[:, ~self.estimator.coef_.any(axis=1)] = np.nan
        return margins


@dataclass(frozen=True)
class SeparateModels:
    estimators: tuple[Any, ...]
    columns: tuple[Places | None, ...]
    """Of a precomputed kernel, those that each term was fitted on."""
    response: str

    def respond(self, X: Any, n_jobs: int | None) -> Floats:
        result = np.full((X.shape[0], len(self.estimators)), np.nan, np.float32)
        terms = [term for term, model in enumerate(self.estimators) if model is not None]
        tasks = ((self.estimators[term], X, self.columns[term], self.response) for term in terms)
        for column, term in zip(run_tasks(_respond, tasks, n_jobs), terms, strict=True):
            result[:, term] = column
        return result


def _respond(model: Any, X: Any, columns: Places | None, response: str) -> Any:
    values = getattr(model, response)(X if columns is None else X[:, columns])
    return values if values.ndim == 1 else values[:, -1]


def _fit_term(
    estimator: Any, X: Any, examples: Examples, term: int, response: str
) -> tuple[Any, Places | None] | ValueError | None:
    labels, copies, weights = examples.sample(term)
    n_rarer = np.bincount(labels[copies > 0], minlength=2).min()
    if not n_rarer:
        return None
    rows, random = np.repeat(np.arange(len(labels)), copies), examples.random(term)
    columns = rows if get_tags(estimator).input_tags.pairwise else None
    if examples.sampling.resample == "smote":
        features = _smote(X, rows, np.flatnonzero(copies * labels), random)
    else:
        features = X[rows] if columns is None else X[np.ix_(rows, rows)]
    y = labels[rows].astype(int)
    model, options = seeded(estimator, random), {}
    if (weights[rows] != 1).any():
        options[_weight_parameter(model)] = weights[rows]
    try:
        model.fit(features, y[:, None] if isinstance(model, AllTermsLogistic) else y, **options)
        if n_rarer < _FEW:
            _respond(model, X[:1], columns, response)  # too few neighbours show only now
    except ValueError as refusal:
        if n_rarer >= _FEW:
            raise
        return refusal
    return model, columns


def _smote(X: Any, rows: Places, positives: Places, random: np.random.Generator) -> Any:
    """``X[rows]``, with each repeat moved part of the way to a near positive.

    Chawla et al. (2002).
    """
    repeats = np.flatnonzero(np.diff(rows, prepend=-1) == 0)
    partners, shares = rows.copy(), np.zeros(len(rows), X.dtype)
    if (k := min(_NEIGHBOURS, len(positives) - 1)) and len(repeats):
        near = NearestNeighbors(n_neighbors=k).fit(X[positives]).kneighbors(return_distance=False)
        picks = near[positives.searchsorted(rows[repeats]), random.integers(k, size=len(repeats))]
        partners[repeats], shares[repeats] = positives[picks], random.random(len(repeats))
    ends = np.tile(np.arange(len(rows)), 2), np.r_[rows, partners]
    places: Any = tuple(end.astype(np.int32) for end in ends)  # libsvm takes no wider indices
    return csr_array((np.r_[1 - shares, shares], places), (len(rows), X.shape[0])) @ X


def seeded(estimator: Any, random: np.random.Generator) -> Any:
    """A clone whose unset seeds, however deep, are drawn from `random`."""
    unset = [
        name
        for name, value in sorted(estimator.get_params().items())
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return clone(estimator).set_params(**{name: int(random.integers(2**31)) for name in unset})


def _weight_parameter(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    if hasattr(estimator, "refit"):  # a search passes its arguments on
        return _weight_parameter(estimator.estimator)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{type(estimator).__name__} takes no sample_weight. Leave out class_weight and "
            "weights; resample= balances the classes for any estimator."
        )
    return "sample_weight"
