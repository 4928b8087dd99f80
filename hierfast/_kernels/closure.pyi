import numpy as np
from numpy.typing import NDArray

from hierfast.ontology.plan import Plan
from hierfast.ontology.relation import Indices, Relation

class Closer:
    def __init__(self, plan: Plan, ancestors: Relation | None) -> None: ...
    def run(
        self,
        indptr: NDArray[np.int64],
        indices: Indices,
        first_protein: int,
        counts: NDArray[np.int64],
        out_indices: Indices,
    ) -> tuple[int, int]: ...
