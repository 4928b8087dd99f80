"""Which terms make up each Bayesian network.

Each function takes the terms' parents and ids. It gives a relation from each network
to its terms, and for each term the network that answers for it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.csgraph import connected_components

from hierfast.errors import InputError
from hierfast.ontology.relation import Indices, Relation

Cover = tuple[Relation, Indices]

MAX_NODES = 20_000_000
NEAREST = 30


def components(parents: Relation, ids: Sequence[str]) -> Cover:
    """One network for each connected part of the hierarchy."""
    count, homes = connected_components(as_matrix(parents), directed=False)
    members = Relation.from_pairs(homes, np.arange(len(ids)), len(ids))
    return Relation(members.indptr[: count + 1], members.indices), homes


def blankets(parents: Relation, ids: Sequence[str]) -> Cover:
    """A term with its Markov blanket, which is its children, parents and siblings.

    The network's edges point upwards, so a term's siblings are its co-parents there.
    """
    _require_room(int((parents.inverse().counts.astype(np.int64) ** 2).sum()) + 2 * len(ids))
    up = as_matrix(parents)
    near = (eye_array(len(ids), dtype=bool) + up + up.T + up @ up.T).tocoo()
    return Relation.from_pairs(near.row, near.col, len(ids)), np.arange(len(ids), dtype=np.int32)


def nearest(parents: Relation, ids: Sequence[str]) -> Cover:
    """The first 30 terms of a breadth-first search from a term, with neighbours in id order."""
    _require_room(NEAREST * len(ids))
    up = as_matrix(parents)
    neighbours = [sorted(row, key=ids.__getitem__)[:NEAREST] for row in (up + up.T).tolil().rows]
    found, sizes = [], []
    for term in range(len(ids)):
        queue = [term]
        for visited in queue:
            queue += [other for other in neighbours[visited] if other not in queue]
            if len(queue) >= NEAREST:
                break
        found += queue[:NEAREST]
        sizes.append(min(len(queue), NEAREST))
    homes = np.arange(len(ids), dtype=np.int32)
    return Relation.from_pairs(homes.repeat(sizes), found, len(ids)), homes


def as_matrix(relation: Relation) -> Any:
    ones = np.ones(len(relation.indices), bool)
    return csr_array((ones, relation.indices, relation.indptr), (len(relation), len(relation)))


def _require_room(n_nodes: int) -> None:
    if n_nodes > MAX_NODES:
        raise InputError(
            f"A network for each of these terms takes about {n_nodes:,} nodes, and the limit is "
            f"{MAX_NODES:,}. Use fewer terms, or bayes-net, which has one node a term."
        )
