from typing import Any

import numpy as np
from numpy.typing import NDArray

class Machine:
    converged: bool
    weights: NDArray[np.float64]
    intercept: float
    def __init__(
        self,
        vectors: Any,
        positive: NDArray[np.float64],
        negative: NDArray[np.float64],
        tolerance: float,
    ) -> None: ...
    def train(self, work: int) -> None: ...
    def resume_without(
        self, whole: Machine, vector: int, positive: float, negative: float
    ) -> None: ...
    def score(self, vector: int) -> float: ...
    def needs(self, vector: int, positive: float, negative: float) -> bool: ...

class Ranker:
    weights: memoryview
    def __init__(
        self, vectors: Any, n_locations: int, pairs: NDArray[np.int32], costs: NDArray[np.float64]
    ) -> None: ...
    def sweep(self, order: NDArray[np.int64], slack: float) -> tuple[int, float]: ...
