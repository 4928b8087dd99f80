import numpy as np
from numpy.typing import NDArray

def log_loss(
    log_odds: NDArray[np.float32], signed_weights: NDArray[np.float32], second: NDArray[np.float32]
) -> NDArray[np.float64]: ...

class Searches:
    trials: NDArray[np.float32]
    gradients: NDArray[np.float32]
    diagonals: NDArray[np.float32]
    models: NDArray[np.float32]
    def __init__(self, start: NDArray[np.float64], penalty: NDArray[np.float32]) -> None: ...
    def advance(
        self, terms: NDArray[np.intp], losses: NDArray[np.float64]
    ) -> NDArray[np.float64]: ...
