"""The classifiers that score terms from a source's features: the built-in one, or the user's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, clone

from hierfast.annotate.stacking import MIN_CANDIDATE_SCORE
from hierfast.core.batches import BATCH_VALUES, concat, row_slices
from hierfast.core.containers import Floats, Mask, Positions, as_dense
from hierfast.errors import InputError, choices
from hierfast.learn.base import MultilabelClassifier
from hierfast.learn.logistic import fit_logistic
from hierfast.ontology import Ontology

_C = 10.0  # for features whose rows have a length of about 1
_TOLERANCE = 1e-3
_MIN_POSITIVES = 5
_MAX_WEIGHTS = 1 << 25
_MAX_PRODUCTS = 1 << 36  # stored features times terms, which is the work of one solver step


class Task(NamedTuple):
    """What to learn in one aspect: some `terms`, from the `rows` that are annotated in it."""

    rows: Positions
    terms: Positions
    labels: csr_array


def make_tasks(
    features: Any, labels: Mapping[str, csr_array], is_training: Mask, min_frequency: float
) -> list[Task]:
    """A task for each aspect of `labels`, with the terms that have enough examples.

    If those are too many for the memory or the time of a linear model, the rarest are left out.
    """
    rows = [np.flatnonzero(is_training & (np.diff(it.indptr) > 0)) for it in labels.values()]
    matrices = [matrix[own] for matrix, own in zip(labels.values(), rows, strict=True)]
    counts = np.array([matrix.sum(axis=0) for matrix in matrices])
    counts[counts < [[max(_MIN_POSITIVES, min_frequency * len(own))] for own in rows]] = 0
    max_terms = min(_MAX_WEIGHTS // features.shape[1], _MAX_PRODUCTS // max(features.size, 1))
    counts[:, np.argsort(-counts.sum(axis=0), kind="stable")[max_terms:]] = 0
    return [
        Task(own, terms, matrix[:, terms])
        for own, terms, matrix in zip(rows, map(np.flatnonzero, counts), matrices, strict=True)
        if len(terms)
    ]


@dataclass(frozen=True)
class TermClassifier(ABC):
    """Scores some `terms`, which are indices into an ontology of `n_terms`."""

    terms: Positions
    n_terms: int

    def __post_init__(self) -> None:
        if not ((self.terms >= 0) & (self.terms < self.n_terms)).all():
            raise ValueError("a classifier is for a term that does not exist")

    @abstractmethod
    def _log_odds(self, features: Any, n_jobs: int | None) -> Floats:
        """A dense matrix with a column for each of `terms`."""

    def probabilities(self, features: Any, is_present: Mask, n_jobs: int | None) -> Any:
        """As CSR, those that reach `MIN_CANDIDATE_SCORE`, for the proteins that have features."""
        blocks = []
        for part in row_slices(len(is_present), step=BATCH_VALUES // max(len(self.terms), 1) + 1):
            log_odds = self._log_odds(features[part], n_jobs)
            kept = (log_odds >= logit(MIN_CANDIDATE_SCORE)) & is_present[part, None]
            rows, columns = np.nonzero(kept)
            pairs = expit(log_odds[kept]), (rows, self.terms[columns])
            blocks.append(csr_array(pairs, (len(log_odds), self.n_terms)))
        return concat(blocks, len(is_present))


@dataclass(frozen=True)
class LogisticClassifier(TermClassifier):
    """A logistic regression for each term, with `coef` of shape (n_features, len(terms))."""

    coef: Floats
    intercept: Floats

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.coef.shape[1:] == self.intercept.shape == self.terms.shape:
            raise ValueError("the weights do not fit their terms")

    def _log_odds(self, features: Any, n_jobs: int | None) -> Floats:
        return np.asarray(features @ self.coef + self.intercept)


@dataclass(frozen=True)
class EstimatorClassifier(TermClassifier):
    """Fitted clones of a scikit-learn estimator, one for each aspect.

    Each of the `estimators` scores its `columns`, which are indices into `terms`. Every training
    protein had the remaining terms, so those score 1.
    """

    estimators: Sequence[BaseEstimator]
    columns: Sequence[Positions]

    def _log_odds(self, features: Any, n_jobs: int | None) -> Floats:
        result = np.full((features.shape[0], len(self.terms)), np.inf, np.float32)
        for estimator, columns in zip(self.estimators, self.columns, strict=True):
            if hasattr(estimator, "predict_proba"):
                scores = _with_threads(estimator, n_jobs).predict_proba(features)
                result[:, columns] = logit(_label_scores(scores, len(columns)).clip(0, 1))
            else:
                scores = estimator.decision_function(features)
                result[:, columns] = _label_scores(scores, len(columns))
        return result


def fit_classifier(
    estimator: BaseEstimator | None,
    features: Any,
    tasks: Sequence[Task],
    ontology: Ontology,
    seed: int,
    n_jobs: int | None,
) -> TermClassifier:
    """Learn each of the `tasks` with a clone of `estimator`, or else by logistic regression."""
    terms = np.sort(np.concatenate([np.arange(0), *(task.terms for task in tasks)]))
    if estimator is None:
        coef = np.zeros((features.shape[1], len(terms)), np.float32)
        intercept = np.zeros(len(terms), np.float32)
        for task in tasks:
            own = terms.searchsorted(task.terms)
            weights, intercept[own] = fit_logistic(
                features[task.rows], task.labels, C=_C, tol=_TOLERANCE, n_jobs=n_jobs
            )
            coef[:, own] = weights.T
        return LogisticClassifier(terms, len(ontology), coef, intercept)

    estimators, columns = [], []
    for task in tasks:
        if not len(varying := task.terms[task.labels.sum(axis=0) < len(task.rows)]):
            continue
        subset = ontology.subset(ontology.terms[term] for term in varying)
        ordered = ontology.locate(subset.terms)  # the subset has its own order
        labels = task.labels[:, task.terms.searchsorted(ordered)]
        if not isinstance(estimator, MultilabelClassifier):
            labels = as_dense(labels).astype(np.int8)
        model = _with_threads(_prepared(estimator, subset, seed), n_jobs)
        try:
            estimators.append(model.fit(features[task.rows], labels))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{type(estimator).__name__} could not be fitted: {error}\nIt must take a "
                "matrix of labels (OneVsRestClassifier makes any classifier do so), and "
                "sparse features if the table is sparse."
            ) from error
        columns.append(terms.searchsorted(ordered))
    return EstimatorClassifier(terms, len(ontology), estimators, columns)


def check_estimators(estimators: Mapping[str, BaseEstimator], sources: Sequence[str]) -> None:
    """Refuse what is not a scikit-learn classifier with scores, for one of the `sources`."""
    if not isinstance(estimators, Mapping):
        raise InputError("estimators must say which source each is for: {'name': estimator}.")
    for name, estimator in estimators.items():
        if name not in sources:
            remedy = choices(name, sources) if sources else "Give embeddings or features."
            raise InputError(f"There is no source {name!r} that takes an estimator. {remedy}")
        has_scores = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
        if isinstance(estimator, type) or not (has_scores and hasattr(estimator, "get_params")):
            raise InputError(
                f"The estimator for {name!r} is {estimator!r}. Give an instance of a scikit-learn "
                "classifier that has predict_proba or decision_function."
            )


def _prepared(estimator: BaseEstimator, ontology: Ontology, seed: int) -> BaseEstimator:
    """A clone that has this `ontology` wherever it takes one, and this `seed` where it has none."""
    changes: dict[str, object] = {}
    for name, value in estimator.get_params().items():
        if (parameter := name.rpartition("__")[2]) == "ontology":
            changes[name] = ontology
        elif parameter == "random_state" and value is None:
            changes[name] = seed
    return clone(estimator).set_params(**changes)


def _with_threads(estimator: BaseEstimator, n_jobs: int | None) -> BaseEstimator:
    """Our own estimators use the call's threads. In others, `n_jobs` may mean processes."""
    if isinstance(estimator, MultilabelClassifier) and hasattr(estimator, "n_jobs"):
        return copy(estimator).set_params(n_jobs=n_jobs)
    return estimator


def _label_scores(scores: Any, n_labels: int) -> Floats:
    """Any of scikit-learn's forms of multi-label scores, as a matrix with a column a label."""
    if isinstance(scores, list):  # a matrix for each label, with a column for each class
        return np.column_stack([it[:, -1] for it in scores])
    # A single label is taken for a binary problem, which gives a vector or two columns.
    return np.asarray(as_dense(scores).reshape(scores.shape[0], -1)[:, -n_labels:])
