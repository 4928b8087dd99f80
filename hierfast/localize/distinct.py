"""Many proteins have the same GO vector, and solvers need each vector only once."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hierfast.localize.rules import Doubles, Sets


@dataclass(frozen=True, eq=False)
class Distinct:
    """Training proteins, grouped by their vector.

    Attributes
    ----------
    vectors : CSR array of shape (n_vectors, n_features)
    places : ndarray of shape (n_proteins,)
        Each protein's row of `vectors`.
    positives, negatives : ndarray of shape (n_locations, n_vectors)
        How many proteins with the vector are at the location, and how many are not.
    """

    vectors: Any
    places: NDArray[np.intp]
    positives: Doubles
    negatives: Doubles

    @classmethod
    def of(cls, X: Any, Y: Sets) -> Self:
        """Group `checked_vectors` and their labels."""
        numbers: dict[bytes, int] = {}
        rows = (
            X.indices[start:stop].tobytes() + X.data[start:stop].tobytes()
            for start, stop in pairwise(X.indptr.tolist())
        )
        places = np.array([numbers.setdefault(row, len(numbers)) for row in rows])
        vectors = X[np.unique(places, return_index=True)[1]]

        positives = np.array([np.bincount(places, labels) for labels in Y.T], np.float64)
        return cls(vectors, places, positives, np.bincount(places) - positives)

    def removals(self, labels: Sets) -> tuple[NDArray[np.intp], Sets, NDArray[np.intp]]:
        """The different ways to leave a protein out of one location, while both classes remain.

        Returns their vectors and labels, and each protein's way. One that is alone in its class
        gets some other's.
        """
        keys = 2 * self.places + labels
        has_company = np.bincount(labels)[labels.astype(np.intp)] > 1
        ways = np.unique(keys[has_company])
        return ways // 2, ways % 2 == 1, np.searchsorted(ways, keys).clip(max=len(ways) - 1)
