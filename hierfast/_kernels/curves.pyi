from typing import Any

import numpy as np
from numpy.typing import NDArray

class Counter:
    def __init__(
        self,
        truth: Any,
        known: Any,
        aspects: NDArray[np.int32],
        weights: NDArray[np.float64],
        true_weights: NDArray[np.float64],
        n_bins: int,
    ) -> None: ...
    def add(
        self,
        predictions: Any,
        scores: NDArray[Any],
        thresholds: NDArray[Any],
        work: NDArray[np.int64],
        changes: NDArray[np.float64],
    ) -> None: ...
