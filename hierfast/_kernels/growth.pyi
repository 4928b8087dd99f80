from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Columns: ...

class DenseColumns(Columns):
    def __init__(self, values: NDArray[np.float64], ranks: NDArray[np.int32]) -> None: ...

class SparseColumns(Columns):
    def __init__(
        self,
        values: NDArray[np.float64],
        features: NDArray[np.int32],
        proteins: NDArray[np.int32],
        starts: NDArray[np.int64],
        ranks: NDArray[np.int64],
        n_features: int,
    ) -> None: ...

class Grower:
    def __init__(
        self,
        columns: Columns,
        labels: Any,
        term_weights: NDArray[np.float64],
        limits: Any,
        pause: Callable[[], None],
    ) -> None: ...
    def grow(
        self, weights: NDArray[np.float64], seed: int
    ) -> tuple[bytes, bytes, bytes, bytes]: ...
