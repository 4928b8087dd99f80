"""Several labels as one multiclass problem, and the model that solves it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils import get_tags

from hierfast.errors import InputError
from hierfast.labelled import Places
from hierfast.learn.base import Floats
from hierfast.learn.groups import distinct_rows
from hierfast.learn.per_term.models import seeded
from hierfast.learn.rows import rows_of
from hierfast.learn.tasks import one_blas_thread

MAX_CELLS = 1 << 28
"""The most examples times classes, as classifiers keep several arrays of that size."""

_FEWEST = 10  # with fewer examples, an estimator may refuse, and has little to add


@dataclass(frozen=True)
class Problem:
    """Protein ``rows[i]`` is an example of ``classes[i]``. A protein may come several times."""

    rows: Places
    classes: Places
    meanings: Any
    """Of shape (n_classes, n_terms): what each class adds to each term's score."""

    def __post_init__(self) -> None:
        if len(self.rows) * (n_classes := len(np.unique(self.classes))) > MAX_CELLS:
            raise InputError(
                f"One model would have {len(self.rows):,} examples of {n_classes:,} classes, and "
                f"the limit is {MAX_CELLS:,} for their product. Use fewer proteins or terms, or "
                "HierarchicalClassifier."
            )


def single_labels(labels: Any, rows: Places) -> Problem:
    """A class for each term, and a last one for none. `labels` are those of `rows`.

    Terms share a probability of 1 though a protein may have several, so scores are that
    probability times the examples per protein.
    """
    (owners, terms), n_terms = labels.nonzero(), labels.shape[1]
    bare = np.flatnonzero(np.diff(labels.indptr) == 0)
    classes = np.r_[terms, np.full(len(bare), n_terms)]
    meanings = eye_array(n_terms + 1, n_terms, format="csr") * (len(classes) / len(rows))
    return Problem(rows[np.r_[owners, bare]], classes, meanings)


def label_sets(labels: Any) -> Problem:
    """A class for each set of terms that occurs."""
    firsts, classes = distinct_rows(labels)
    return Problem(np.arange(len(classes)), classes, csr_array(labels[firsts], dtype=float))


@dataclass(frozen=True)
class Choice:
    """A fitted classifier, or the classes' `shares` where there was too little to learn."""

    estimator: Any
    shares: NDArray[np.float64]
    meanings: Any
    columns: Places | None = None
    """Of a precomputed kernel, those that the estimator was fitted on."""

    def probabilities(self, X: Any) -> NDArray[np.float64]:
        """Of shape (n_proteins, n_classes). Margins go through a softmax."""
        result, model = np.tile(self.shares, (X.shape[0], 1)), self.estimator
        if model is None:
            return result
        X = X if self.columns is None else X[:, self.columns]
        if hasattr(model, "predict_proba"):
            seen = model.predict_proba(X)
        elif hasattr(model, "decision_function"):
            margins = model.decision_function(X)
            seen = softmax(np.outer(margins, [0, 1]) if margins.ndim == 1 else margins, axis=1)
        else:
            seen = model.predict(X)[:, None] == model.classes_
        result[:, model.classes_] = seen
        return result

    def scores(self, X: Any) -> Floats:
        """Of shape (n_proteins, n_terms)."""
        return np.asarray(self.probabilities(X) @ self.meanings, np.float32)


def fit_choice(estimator: Any, X: Any, problem: Problem, seed: int) -> Choice:
    rows, classes, meanings = problem.rows, problem.classes, problem.meanings
    shares = np.bincount(classes, minlength=meanings.shape[0]) / len(classes)
    if len(classes) < _FEWEST or shares.max() == 1:
        return Choice(None, shares, meanings)
    columns = rows if get_tags(estimator).input_tags.pairwise else None
    model = seeded(estimator, np.random.default_rng(seed))
    with warnings.catch_warnings():
        # So many classes look like a regression target to scikit-learn.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return Choice(model.fit(rows_of(X, rows, columns), classes), shares, meanings, columns)


def best_C(estimator: Any, X: Any, problem: Problem) -> float:
    """The inverse penalty with the least Brier score on every fourth protein."""
    if (held := problem.rows % 4 == 0).all() or not held.any():
        return 1
    rest = Problem(problem.rows[~held], problem.classes[~held], problem.meanings)

    def error_of(C: float) -> float:
        choice = fit_choice(clone(estimator).set_params(C=C), X, rest, 0)
        errors = choice.probabilities(X[problem.rows[held]])
        errors[np.arange(len(errors)), problem.classes[held]] -= 1
        return float((errors**2).sum())

    with one_blas_thread():
        return min((0.003, 0.015, 0.1, 1), key=error_of)
