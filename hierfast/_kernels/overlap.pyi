from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfast.ontology import Relation

def best_overlap(leaves: Any, others: Any, ancestors: Relation) -> NDArray[np.float64]: ...
def first_misses(
    wanted: Any, given: Any, parents: Relation, costs: NDArray[np.float64]
) -> NDArray[np.float64]: ...
