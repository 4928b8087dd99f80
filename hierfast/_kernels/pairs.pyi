from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfast.ontology.relation import Indices

def group(
    proteins: Indices, terms: Indices, scores: NDArray[Any], n_proteins: int, n_terms: int
) -> tuple[NDArray[Any], Indices, NDArray[np.int64]]: ...
def rank(
    indptr: NDArray[np.int64], indices: Indices, scores: NDArray[Any], precedence: Indices
) -> None: ...
def trim(
    indptr: NDArray[np.int64],
    indices: Indices,
    scores: NDArray[Any],
    precedence: Indices,
    groups: Indices,
    floor: float,
    most: int,
) -> tuple[NDArray[Any], Indices, NDArray[np.int64]]: ...
