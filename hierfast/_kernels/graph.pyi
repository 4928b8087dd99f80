import numpy as np
from numpy.typing import NDArray

from hierfast.ontology.relation import Indices, Relation

def inverse(relation: Relation) -> tuple[Indices, Indices]: ...
def depths(children: Relation) -> Indices: ...
def reach(
    parents: Relation, listed: NDArray[np.uint8], crossed: NDArray[np.uint8], limit: int
) -> tuple[Indices, Indices] | None: ...
