"""Logistic regression for the terms that are frequent enough, each in its own aspect."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack
from scipy.special import expit, logit

from hierfast.learn.annotator.findings import LEAST_SCORE, Floats, Places
from hierfast.learn.per_term.logistic import fit_logistic

_C = 10.0  # for features whose rows have a length of about 1
_TOLERANCE = 1e-3
_LEAST_POSITIVES = 5
_MOST_WEIGHTS = 1 << 25
_MOST_PRODUCTS = 1 << 36  # stored features times terms, which is the work of one step
_BLOCK_SCORES = 1 << 22


@dataclass(frozen=True)
class Linear:
    """A column of `coef` for each of `terms`, which are places among `n_terms`."""

    terms: Places
    n_terms: int
    coef: Floats
    intercept: Floats

    def __post_init__(self) -> None:
        if not self.coef.shape[1:] == self.intercept.shape == self.terms.shape:
            raise ValueError("the weights do not fit their terms")
        if not ((self.terms >= 0) & (self.terms < self.n_terms)).all():
            raise ValueError("a weight is for no term")

    @classmethod
    def fit(
        cls,
        features: Any,
        labels: Mapping[str, Any],
        rows: NDArray[np.bool_],
        least_frequency: float,
        n_jobs: int | None,
    ) -> Linear:
        """Learn from these `rows`: in each aspect of `labels`, from those annotated in it.

        If there is no room for all terms, the most frequent are taken.
        """
        own_rows = [np.flatnonzero(rows & (np.diff(own.indptr) > 0)) for own in labels.values()]
        tasks = [(own[taken], taken) for own, taken in zip(labels.values(), own_rows, strict=True)]
        counts = np.array([own.sum(axis=0) for own, _ in tasks])
        least = np.array([[max(_LEAST_POSITIVES, least_frequency * len(r))] for r in own_rows])
        counts[counts < least] = 0
        room = min(_MOST_WEIGHTS // features.shape[1], _MOST_PRODUCTS // max(features.size, 1))
        counts[:, np.argsort(-counts.sum(axis=0), kind="stable")[room:]] = 0
        terms = np.flatnonzero(counts.any(axis=0))
        coef = np.zeros((features.shape[1], len(terms)), np.float32)
        intercept = np.zeros(len(terms), np.float32)
        for (own, taken), is_own in zip(tasks, counts[:, terms] > 0, strict=True):
            if is_own.any():
                weights, intercept[is_own] = fit_logistic(
                    features[taken], own[:, terms[is_own]], C=_C, tol=_TOLERANCE, n_jobs=n_jobs
                )
                coef[:, is_own] = weights.T
        return cls(terms, counts.shape[1], coef, intercept)

    def __call__(self, features: Any, present: NDArray[np.bool_]) -> Any:
        """The probabilities that reach `LEAST_SCORE`, for the rows that are `present`."""
        step, blocks = _BLOCK_SCORES // max(len(self.terms), 1) + 1, []
        for start in range(0, max(len(present), 1), step):
            odds = features[start : start + step] @ self.coef + self.intercept
            kept = (odds >= logit(LEAST_SCORE)) & present[start : start + step, None]
            rows, columns = np.nonzero(kept)
            pairs = expit(odds[kept]), (rows, self.terms[columns])
            blocks.append(csr_array(pairs, (len(odds), self.n_terms)))
        return vstack(blocks, format="csr")
