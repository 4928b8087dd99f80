"""Fits the reconcilers that learn, and reports how their message passing converges."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hierfast.core.containers import Annotations, Places, Scores, places_of, take
from hierfast.core.propagation import annotated_aspects, no_shared_protein
from hierfast.core.sweep import SparseSweep
from hierfast.errors import InputError, counted
from hierfast.methods import Method, get_method
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import unwrap
from hierfast.transforms.propagate import Predictions, closed_labels
from hierfast.transforms.reconcile import reconcile
from hierfast.transforms.violations import Watched

logger = logging.getLogger(__name__)

LEAST_PROTEINS = 20


def fit_method(
    method: str | Method,
    scores: Any,
    truth: Any,
    ontology: Ontology,
    *,
    terms: Iterable[str] | None = None,
    absent: Literal["unscored", "zero"] = "unscored",
    n_jobs: int | None = None,
    **parameters: Any,
) -> Method:
    """Fit `method` on `scores` from a model that was not trained on these proteins.

    Proteins are matched by id, and each counts only in the aspects in which it is annotated.

    Parameters
    ----------
    method : str or Method
        A name from `hierfast.methods.LEARNED_METHODS`, or an object, which stays as it is.
    scores, truth
        Files, or anything else that `evaluate` takes.

    The other parameters are those of `reconcile`.

    Returns
    -------
    Method
        Ready for `reconcile` and `reconcile_file`. It can be pickled.
    """
    method = get_method(method, **parameters)
    if not method.learns:
        return method
    given = Predictions.of(scores, ontology, terms)
    labels = closed_labels(truth, ontology, given, n_jobs)
    rows = scored_rows(labels, labels.values.sum(axis=1) > 0, given.scores, "Fitting")
    labels = labels.align(labels.proteins[row] for row in rows)
    fit = fitter(given.scores.align(labels.proteins), labels, ontology, absent, n_jobs)
    return fit(method, slice(None))


def scored_rows(truth: Annotations, is_annotated: Any, scores: Scores, purpose: str) -> list[int]:
    """The annotated rows of `truth` that have scores, in order of id."""
    is_scored = places_of(truth.proteins, scores.proteins) >= 0
    if not is_scored.any():
        raise no_shared_protein(scores.proteins, truth.proteins)
    rows = sorted(np.flatnonzero(is_annotated & is_scored).tolist(), key=truth.proteins.__getitem__)
    if len(rows) < LEAST_PROTEINS:
        raise InputError(
            f"Only {len(rows)} proteins have both scores and annotations. "
            f"{purpose} takes at least {LEAST_PROTEINS}."
        )
    if len(rows) < is_annotated.sum():
        logger.warning(
            "%s on the %s of %s annotated proteins that have scores.",
            purpose,
            f"{len(rows):,}",
            f"{is_annotated.sum():,}",
        )
    return rows


def fitter(
    scores: Scores, truth: Annotations, ontology: Ontology, absent: str, n_jobs: int | None
) -> Callable[[Method, Places | slice], Method]:
    """A function that fits a method on some rows of `scores` and of the closed `truth`."""
    scores.require_within(0, 1)
    values, terms = scores.values, scores.terms
    sweep = unwrap(scores, ontology).sweep(ontology, None, absent=absent, n_jobs=n_jobs)
    if isinstance(sweep, SparseSweep):
        # A long table gains its ancestors, with the scores that the method will see there.
        used = np.unique(sweep.close().indices)
        values, terms = sweep.run([])[:, used], [ontology.terms[at] for at in used.tolist()]
    labels = take(truth.values, None, ontology.locate(terms).astype(np.intp))
    annotated = annotated_aspects(truth.values, ontology)
    return lambda method, rows: method.fit(
        values[rows], labels[rows], ontology, terms, annotated=annotated[rows], n_jobs=n_jobs
    )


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
