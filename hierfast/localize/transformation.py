"""Multi-label methods that turn the problem into ordinary ones, for comparison.

Where they take an `estimator`, it is any scikit-learn classifier with ``predict_proba`` that
takes sparse input, and by default ``LogisticRegression``.
"""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge, orthogonal_mp
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.utils import check_random_state

from hierfast.errors import InputError
from hierfast.learn.parameters import require_count, require_positive
from hierfast.localize.base import LEAST, Locator, LogOddsLocator, log_odds
from hierfast.localize.rules import Doubles, Sets


class BinaryRelevance(LogOddsLocator):
    """One classifier for each location, blind to the others."""

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def _fit(self, X: Any, Y: Sets) -> None:
        self.model_ = MultiOutputClassifier(_classifier(self.estimator)).fit(X, Y)

    def _scores(self, X: Any) -> Doubles:
        return log_odds(np.column_stack([p[:, 1] for p in self.model_.predict_proba(X)]))


class LabelPowerset(Locator):
    """One class for each set of locations seen in training; predicts the likeliest set.

    A location's score is the log of the ratio of the likeliest sets with it and without it.
    """

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def _fit(self, X: Any, Y: Sets) -> None:
        self.sets_, classes = np.unique(Y, axis=0, return_inverse=True)
        self.model_ = _classifier(self.estimator).fit(X, classes.ravel())

    def _scores(self, X: Any) -> Doubles:
        logs = np.log(self.model_.predict_proba(X).clip(LEAST))
        logs[np.arange(len(logs)), logs.argmax(axis=1)] += 1e-9  # a tie must not mix two sets
        return np.column_stack(
            [logs[:, has].max(axis=1) - logs[:, ~has].max(axis=1) for has in self.sets_.T]
        )


class ClassifierChains(LogOddsLocator):
    """Each location's classifier also sees the labels of those before it in a random order.

    With `n_chains` above 1, it is an ensemble of chains, and averages their probabilities.
    """

    def __init__(self, estimator: Any = None, *, n_chains: int = 10, random_state: Any = 0) -> None:
        self.estimator = estimator
        self.n_chains = n_chains
        self.random_state = random_state

    def _fit(self, X: Any, Y: Sets) -> None:
        require_count("n_chains", self.n_chains)
        random = check_random_state(self.random_state)
        orders = (random.permutation(Y.shape[1]).tolist() for _ in range(self.n_chains))
        chains = (ClassifierChain(_classifier(self.estimator), order=order) for order in orders)
        self.chains_ = [chain.fit(X, Y.astype(np.int8)) for chain in chains]

    def _scores(self, X: Any) -> Doubles:
        return log_odds(np.mean([chain.predict_proba(X) for chain in self.chains_], axis=0))


class CompressiveSensing(Locator):
    """Ridge regression on random projections of the labels, decoded by matching pursuit.

    A location's score is its recovered value less a half.

    Parameters
    ----------
    n_components : int, optional
        The projections; by default, three for every four locations.
    alpha : float
        The ridge penalty.
    random_state : int, RandomState or None
    """

    def __init__(
        self, n_components: int | None = None, *, alpha: float = 1.0, random_state: Any = 0
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.random_state = random_state

    def _fit(self, X: Any, Y: Sets) -> None:
        size = -(-3 * Y.shape[1] // 4) if self.n_components is None else self.n_components
        require_count("n_components", size)
        require_positive("alpha", self.alpha)
        code = check_random_state(self.random_state).normal(size=(size, Y.shape[1]))
        self.code_ = code / np.linalg.norm(code, axis=0)
        self.sparsity_ = min(size, int(Y.sum(axis=1).max()))
        self.model_ = Ridge(self.alpha).fit(X, Y @ self.code_.T)

    def _scores(self, X: Any) -> Doubles:
        coded = self.model_.predict(X).reshape(X.shape[0], -1)
        with warnings.catch_warnings():  # fewer locations than the most may explain a protein
            warnings.filterwarnings("ignore", "Orthogonal matching pursuit ended prematurely")
            labels = orthogonal_mp(self.code_, coded.T, n_nonzero_coefs=self.sparsity_)
        return np.asarray(labels.reshape(-1, X.shape[0]).T - 0.5)


def _classifier(estimator: Any) -> Any:
    if estimator is None:
        return LogisticRegression(max_iter=1000)
    if not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"{estimator!r} has no predict_proba. Wrap it in CalibratedClassifierCV, or use "
            "MGOASVM for binary relevance with SVMs."
        )
    return clone(estimator)
