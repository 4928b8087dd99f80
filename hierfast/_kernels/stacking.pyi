import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast.ontology.relation import Indices, Relation

N_HIDDEN: int
N_FEATURES: int

def describe(
    candidates: csr_array,
    given: csr_array,
    propagated: csr_array,
    parent_relation: Relation,
    aspect_of: Indices,
    is_root: NDArray[np.uint8],
    n_aspects: int,
    out: NDArray[np.float32],
) -> None: ...
def run_networks(
    features: NDArray[np.float32],
    network_of: Indices,
    networks: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None: ...
