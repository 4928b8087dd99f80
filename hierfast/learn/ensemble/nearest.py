"""A vote among the proteins whose features are most alike."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import safe_sparse_dot

from hierfast.labelled import Places
from hierfast.learn.base import Floats
from hierfast.learn.blocks import stacked
from hierfast.learn.parameters import require_count
from hierfast.learn.scaling import ScaledEstimator
from hierfast.ontology import Ontology

_TIE = 1e-3  # neighbours as near as the last one share its vote, whatever their order


class NearestProfiles(ScaledEstimator):
    """The weighted mean of the labels of the nearest proteins, by cosine similarity.

    A neighbour weighs the square of how far its similarity exceeds the last neighbour's.
    Features may be sparse, of any scale, and NaN where a value is missing.

    Parameters
    ----------
    ontology : Ontology or None
    n_neighbors : int
    relevance : float from 0 to 1
        How strongly features are weighted by what they explain of the labels.
    oob_score : bool
        Keep the leave-one-out scores.
    n_jobs
    """

    def __init__(
        self,
        ontology: Ontology | None = None,
        *,
        n_neighbors: int = 40,
        relevance: float = 0.25,
        oob_score: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.ontology = ontology
        self.n_neighbors = n_neighbors
        self.relevance = relevance
        self.oob_score = oob_score
        self.n_jobs = n_jobs

    def _learn(self, X: Any, Y: Any, groups: Places) -> Floats | None:
        require_count("n_neighbors", self.n_neighbors)
        profiles = normalize(X, copy=False).T
        self.profiles_ = profiles.tocsr() if self.scaling_.is_sparse else profiles
        self.labels_ = Y.astype(np.float32)

        def left_out(rows: slice) -> Floats:
            return self._block_scores(X[rows], groups[rows, None] == groups)

        return stacked(left_out, Y.shape, self.n_jobs) if self.oob_score else None

    def _block_scores(self, X: Any, barred: Any = None) -> Floats:
        """`barred` marks, for each protein, the training proteins that may not vote for it."""
        weights = safe_sparse_dot(normalize(X), self.profiles_, dense_output=True)
        farthest = weights.min(axis=1, keepdims=True)
        if barred is not None:
            weights[barred] = -np.inf
        last = max(weights.shape[1] - self.n_neighbors, 0)
        weights -= np.maximum(np.partition(weights, last, axis=1)[:, [last]], farthest) - _TIE
        votes = normalize(csr_array(np.maximum(weights, 0, out=weights)).power(2), "l1")
        return np.asarray((votes @ self.labels_).toarray())
