"""Finds and counts the places where scores break the hierarchy."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hierfast.core.containers import Scores
from hierfast.core.sweep import Absent, Job, Operation, Sweep
from hierfast.methods import Method
from hierfast.methods.method import Record
from hierfast.methods.rescoring import Rescorer
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import ScoresLike, unwrap
from hierfast.transforms.reconcile import reconcile

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


class Violation(NamedTuple):
    """A child that outscores its parent.

    Attributes
    ----------
    protein : str or int
        The protein's id or, if it has none, its row.
    parent, child : str
        The ids of the two terms.
    parent_score, child_score : float
        Their scores.
    """

    protein: Any
    parent: str
    child: str
    parent_score: float
    child_score: float


@dataclass(frozen=True)
class _CountViolations(Operation):
    counts: NDArray[np.int64]

    any_range = True

    def steps(self, job: Job) -> list[Step]:
        return [job.kernels.CountViolations(self.counts)]


class Violations:
    """The edges on which a child outscores its parent, as `violations` finds them.

    ``len`` counts them, and iterating yields each as a `Violation`, one protein at a time.

    Attributes
    ----------
    per_protein : ndarray of shape (n_proteins,)
        How many each protein has.
    n_edges : int
        The edges among the scored terms, counting those through unscored ones.
    """

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self.n_edges = len(sweep.job.plan.parents.indices)
        self.per_protein = np.zeros(sweep.scores.shape[0], np.int64)
        sweep.inspect(_CountViolations(self.per_protein))

    def __len__(self) -> int:
        return int(self.per_protein.sum())

    def __repr__(self) -> str:
        proteins = f"{np.count_nonzero(self.per_protein):,} of {len(self.per_protein):,} proteins"
        return f"<Violations: {len(self):,} in {proteins}>"

    def __iter__(self) -> Iterator[Violation]:
        plan, proteins = self._sweep.job.plan, self._sweep.proteins
        parents, children = plan.children.row_indices, plan.children.indices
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
    scores: ScoresLike,
    ontology: Ontology,
    *,
    terms: Iterable[str] | None = None,
    n_jobs: int | None = None,
    absent: Absent = "unscored",
) -> Violations:
    """Count and list the edges on which a child outscores its parent.

    Parameters
    ----------
    scores : array-like, data frame or Scores
        Anything that `reconcile` takes.
    ontology : Ontology
        The hierarchy of the terms.
    terms : sequence of str, optional
        The id of each column, as in `reconcile`.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.
    absent : {"unscored", "zero"}
        What an ancestor means that sparse scores lack, as in `reconcile`.

    Returns
    -------
    Violations
        Their number, in all and for each protein, and a way to list them.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> found = violations([[0.4, 0.8, 0.1], [0.9, 0.8, 0.1]], toy)
    >>> len(found), list(found)
    (1, [Violation(protein=0, parent='a', child='b', parent_score=0.4, child_score=0.8)])
    """
    return Violations(unwrap(scores, ontology).sweep(ontology, terms, absent, n_jobs))


@dataclass(frozen=True)
class Monitored(Method):
    """`method`, noting each protein's violations before and after it, and its convergence."""

    method: Method
    violations: NDArray[np.int64]
    record: Record

    @classmethod
    def on(cls, n_proteins: int, method: Method) -> Monitored:
        return cls(method, np.zeros((2, n_proteins), np.int64), np.zeros((n_proteins, 2)))

    @property
    def any_range(self) -> bool:  # type: ignore[override]
        return self.method.any_range

    @property
    def relative_cost(self) -> int:
        return self.method.relative_cost

    @property
    def overhead(self) -> int:
        return self.method.overhead

    def rescore(self, sweep: Sweep) -> Any:
        return self.method.rescore(sweep)

    def steps(self, job: Job) -> list[Step]:
        before, after = map(job.kernels.CountViolations, self.violations)
        return [before, *self.method.recording_steps(job, self.record), after]


@dataclass(frozen=True)
class Tally:
    """What reconciling a file did to its proteins. Tallies add up.

    Attributes
    ----------
    n_proteins : int
        The proteins that were reconciled.
    violations_before, violations_after : int
        The edges on which a child outscored its parent.
    n_restricted : int
        The proteins that had forbidden terms of their own.
    columns : str
        A bit for each column with a result, in hexadecimal.
    n_unconverged : int
        The proteins whose messages still moved in the last round that the method allows.
    """

    n_proteins: int = 0
    violations_before: int = 0
    violations_after: int = 0
    n_restricted: int = 0
    columns: str = "0"
    n_unconverged: int = 0

    @property
    def n_terms(self) -> int:
        """The number of terms with a result."""
        return int(self.columns, 16).bit_count()

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.n_proteins + other.n_proteins,
            self.violations_before + other.violations_before,
            self.violations_after + other.violations_after,
            self.n_restricted + other.n_restricted,
            f"{int(self.columns, 16) | int(other.columns, 16):x}",
            self.n_unconverged + other.n_unconverged,
        )

    def __repr__(self) -> str:
        return (
            f"<Tally: {self.n_proteins:,} proteins, {self.n_terms:,} terms, violations "
            f"{self.violations_before:,} before and {self.violations_after:,} after>"
        )


def reconcile_counting(
    batch: Scores, ontology: Ontology, method: Method, absent: Absent, n_jobs: int | None
) -> tuple[Scores, Tally]:
    """Reconcile `batch`, and count its violations in the same pass."""
    monitored = Monitored.on(len(batch.proteins), method)
    result: Scores = reconcile(batch, ontology, monitored, absent=absent, n_jobs=n_jobs)
    used = np.full(len(result.terms), not result.is_sparse)
    if result.is_sparse:
        used[result.values.indices] = True
    before, after = monitored.violations.sum(axis=1).tolist()
    if isinstance(method, Rescorer):  # whose steps never see the given scores
        given = replace(batch, values=method.model.scales[0].to_unit(batch.values))
        before = len(violations(given, ontology, absent=absent, n_jobs=n_jobs))
    columns = np.packbits(used).tobytes().hex()
    n_unconverged = int(np.count_nonzero(monitored.record[:, 1]))
    return result, Tally(len(batch.proteins), before, after, 0, columns, n_unconverged)
