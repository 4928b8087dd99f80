"""Find where scores break the hierarchy."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from hierfast.api.arrays import unwrap
from hierfast.ontology import Ontology

if TYPE_CHECKING:
    from hierfast.methods.dense import DenseSweep
    from hierfast.methods.sparse import SparseSweep


class Violation(NamedTuple):
    """A child that outscores its parent. `protein` is an id, or else a row number."""

    protein: Any
    parent: str
    child: str
    parent_score: float
    child_score: float


class Violations:
    """The edges on which a child outscores its parent.

    ``len`` counts them, and iterating lists them, one protein at a time.

    Attributes
    ----------
    per_protein : ndarray of shape (n_proteins,)
    n_edges : int
        The edges among the scored terms, counting those through unscored ones.
    """

    def __init__(self, sweep: "DenseSweep | SparseSweep") -> None:
        self._sweep = sweep
        self.n_edges = len(sweep.job.plan.parents.indices)
        self.per_protein = np.zeros(sweep.scores.shape[0], np.int64)
        sweep.run([sweep.job.kernels.CountViolations(self.per_protein)])

    def __len__(self) -> int:
        return int(self.per_protein.sum())

    def __repr__(self) -> str:
        proteins = f"{np.count_nonzero(self.per_protein):,} of {len(self.per_protein):,} proteins"
        return f"<Violations: {len(self):,} in {proteins}>"

    def __iter__(self) -> Iterator[Violation]:
        plan, proteins = self._sweep.job.plan, self._sweep.proteins
        parents, children = plan.children.owners, plan.children.indices
        ids = [plan.columns[column] for column in plan.slot_columns]
        for row in np.flatnonzero(self.per_protein).tolist():
            scores = self._sweep.by_slot(row)
            protein = row if proteins is None else proteins[row]
            for edge in np.flatnonzero(scores[children] > scores[parents]):
                parent, child = parents[edge], children[edge]
                yield Violation(
                    protein, ids[parent], ids[child], float(scores[parent]), float(scores[child])
                )


def violations(
    scores: Any,
    ontology: Ontology,
    *,
    terms: Iterable[str] | None = None,
    n_jobs: int | None = None,
    absent: Literal["unscored", "zero"] = "unscored",
) -> Violations:
    """Count and list the edges on which a child outscores its parent.

    The arguments are those of `reconcile`.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> found = violations([[0.4, 0.8, 0.1], [0.9, 0.8, 0.1]], toy)
    >>> len(found), list(found)
    (1, [Violation(protein=0, parent='a', child='b', parent_score=0.4, child_score=0.8)])
    """
    return Violations(unwrap(scores, ontology).sweep(ontology, terms, absent=absent, n_jobs=n_jobs))
