"""The prior over the labels: Bayesian networks of leaky OR nodes, and the terms in each.

Each function takes the terms' parents and ids. It gives a relation from each network
to its terms, and for each term the network that answers for it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import eye_array
from scipy.sparse.csgraph import connected_components

from hierfast.errors import InputError
from hierfast.methods.evidence import HeldOut
from hierfast.ontology.relation import Indices, Relation

Cover = tuple[Relation, Indices]

MAX_NODES = 20_000_000
NEAREST = 30

Neighbourhoods = Callable[[Relation, Sequence[str]], Cover]


def components(parents: Relation, ids: Sequence[str]) -> Cover:
    """One network for each connected part of the hierarchy."""
    count, homes = connected_components(parents.to_csr(), directed=False)
    members = Relation.from_pairs(homes, np.arange(len(ids)), len(ids))
    return Relation(members.indptr[: count + 1], members.indices), homes


def blankets(parents: Relation, ids: Sequence[str]) -> Cover:
    """A term with its Markov blanket, which is its children, parents and siblings.

    The network's edges point upwards, so a term's siblings are its co-parents there.
    """
    _require_room(int((parents.inverse().counts.astype(np.int64) ** 2).sum()) + 2 * len(ids))
    up = parents.to_csr()
    near = (eye_array(len(ids), dtype=bool) + up + up.T + up @ up.T).tocoo()
    return Relation.from_pairs(near.row, near.col, len(ids)), np.arange(len(ids), dtype=np.int32)


def nearest(parents: Relation, ids: Sequence[str]) -> Cover:
    """The first 30 terms of a breadth-first search from a term, with neighbours in id order."""
    _require_room(NEAREST * len(ids))
    up = parents.to_csr()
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


def _require_room(n_nodes: int) -> None:
    if n_nodes > MAX_NODES:
        raise InputError(
            f"A network for each of these terms takes about {n_nodes:,} nodes, and the limit is "
            f"{MAX_NODES:,}. Use fewer terms, or bayes-net, which has one node a term."
        )


@dataclass(frozen=True, eq=False)
class Network:
    """Connected networks side by side, each with its nodes in topological order.

    A node is on if any of its inputs is, and otherwise with the odds of its leak. In an
    upward prior, on means that the term holds and the inputs are its children. A downward
    prior is the mirror image: on means that it does not hold, and the inputs are its parents.

    Attributes
    ----------
    negated : bool
        Whether the prior is a downward one.
    starts : ndarray of shape (n_networks + 1,)
        Each network's first node.
    terms, answers, leaks : ndarray of shape (n_nodes,)
        Each node's term, whether its belief is that term's result, and its leak.
    first_input : ndarray of shape (n_nodes + 1,)
        Edges are numbered by the node that they lead to; this is each node's first.
    outputs : Relation
        The edges that leave each node.
    """

    negated: bool
    starts: Indices
    terms: Indices
    answers: NDArray[np.uint8]
    leaks: NDArray[np.float64]
    first_input: Indices
    outputs: Relation

    @classmethod
    def fit(cls, held: HeldOut, neighbourhoods: Neighbourhoods, *, negated: bool) -> Network:
        """Over ``held.terms``. The structure is kept for the next fit on the same terms."""

        def lay_out() -> Network:
            parents = _direct(held.plan.parents.among(held.slots))
            return cls._on(parents, neighbourhoods(parents, held.terms), negated)

        network = held.plan.cached((neighbourhoods, negated, held.terms), lay_out)
        return replace(network, leaks=network._count_leaks(held))

    @classmethod
    def _on(cls, parents: Relation, cover: Cover, negated: bool) -> Network:
        members, homes = cover
        owners, terms, n_nodes = members.row_indices, members.indices, len(members.indices)
        keys = owners.astype(np.int64) * len(parents) + terms  # ascending
        above = parents.to_csr()[terms].tocoo()
        wanted = keys[above.row] - terms[above.row] + above.col
        places = keys.searchsorted(wanted)  # in range, as a parent comes before its child
        inside = keys[places] == wanted
        sources, targets = places[inside], above.row[inside]
        starts, answers = members.indptr, homes[terms] == owners
        if not negated:  # turned end to end, children come first
            sources, targets = n_nodes - 1 - targets, n_nodes - 1 - sources
            starts, terms, answers = n_nodes - starts[::-1], terms[::-1].copy(), answers[::-1]
        inputs = Relation.from_pairs(targets, sources, n_nodes)
        edges = np.argsort(inputs.indices, kind="stable").astype(np.int32)
        outputs = Relation(inputs.inverse().indptr, edges)
        return cls(
            negated, starts, terms, answers.astype(np.uint8), np.empty(0), inputs.indptr, outputs
        )

    def _count_leaks(self, held: HeldOut) -> NDArray[np.float64]:
        """Among the proteins with no input on: those that are on, plus 1, over the rest, plus 1.

        A term's proteins are bits, so one operation serves 64 of them.
        """
        packed = held.map_blocks(lambda _, *classes: np.packbits(classes, axis=2))
        bits = np.pad(np.concatenate(packed, axis=1), [(0, 0), (0, 0), (0, -len(held) % 64 // 8)])
        words = bits.view(np.uint64).transpose(2, 0, 1)
        sources = np.empty_like(self.outputs.indices)
        sources[self.outputs.indices] = self.terms[self.outputs.row_indices]
        fed = np.flatnonzero(np.diff(self.first_input))
        counts, forced = np.ones((2, len(self.terms))), np.zeros(len(self.terms), np.uint64)
        for word in words:
            states = np.ascontiguousarray(word[::-1] if self.negated else word)
            forced[fed] = np.bitwise_or.reduceat(states[0].take(sources), self.first_input[fed])
            counts += np.bitwise_count(states.take(self.terms, axis=1) & ~forced)
        leaks: NDArray[np.float64] = counts[0] / counts[1]
        return leaks


def _direct(parents: Relation) -> Relation:
    """Without the edges that a longer path implies, which add loops and change no probability."""
    up = parents.to_csr()
    direct = (up > up @ parents.transitive().to_csr()).tocoo()
    return Relation.from_pairs(direct.row, direct.col, len(parents))
