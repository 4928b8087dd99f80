"""How message passing fared on each protein."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hierfast.api.reconcile import reconcile
from hierfast.api.truth import Predictions
from hierfast.api.watched import Watched
from hierfast.errors import InputError, counted
from hierfast.methods import Method, get_method
from hierfast.ontology import Ontology


@dataclass(frozen=True, eq=False, repr=False)
class Convergence:
    """What `convergence` found, with a value for each protein.

    Attributes
    ----------
    proteins : tuple of str
    rounds : ndarray of int
        The most that any of the protein's networks took.
    change : ndarray of float
        0 if all converged, and otherwise the most that the last round moved a probability.
    """

    proteins: tuple[str, ...]
    rounds: NDArray[np.int64]
    change: NDArray[np.float64]

    @property
    def converged(self) -> NDArray[np.bool_]:
        return np.equal(self.change, 0)

    def __repr__(self) -> str:
        rest = f"; the rest still move by up to {self.change.max(initial=0):.2g}"
        return (
            f"<Convergence: {self.converged.sum():,} of {counted(len(self.rounds), 'protein')}, "
            f"in at most {counted(int(self.rounds[self.converged].max(initial=0)), 'round')}"
            f"{rest * (not self.converged.all())}>"
        )


def convergence(
    scores: Any,
    ontology: Ontology,
    method: Method,
    *,
    terms: Iterable[str] | None = None,
    absent: Literal["unscored", "zero"] = "unscored",
    n_jobs: int | None = None,
    **parameters: Any,
) -> Convergence:
    """Run a fitted `method` as `reconcile` would, and report on its message passing."""
    method = get_method(method, **parameters)
    if not method.learns:
        raise InputError(f"{method!r} passes no messages. Give a method from fit_method.")
    given = Predictions.of(scores, ontology, terms).scores
    watched = Watched.on(len(given.proteins), method)
    reconcile(given, ontology, watched, absent=absent, n_jobs=n_jobs)
    rounds, change = watched.record.T
    return Convergence(tuple(given.proteins), rounds.astype(np.int64), change)
