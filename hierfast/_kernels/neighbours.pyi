from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

WIDTH: int

def add_votes(edges: Any, labels: Any, votes: Floats, start: int) -> None: ...
def multiply(edges: Any, tile: Floats, out: Floats, start: int) -> None: ...
def descend(x: Floats, r: Floats, p: Floats, Sp: Floats, energy: Floats) -> None: ...
