"""Fits the reconcilers that learn, and reports how their message passing converges."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import compress, filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfast.core.containers import Annotations, Positions, Scores, get_indexer, take
from hierfast.core.files import FilePath
from hierfast.core.propagation import annotated_aspects
from hierfast.core.protein_ids import ProteinIndex, no_shared_protein, report_unmatched
from hierfast.core.sweep import Absent, FillAbsent
from hierfast.errors import InputError, counted
from hierfast.methods import Method, get_method
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import LabelsLike, ScoresLike, as_input, unwrap
from hierfast.transforms.propagate import read_truth
from hierfast.transforms.reconcile import reconcile
from hierfast.transforms.violations import Monitored

MIN_PROTEINS = 20


def fit_method(
    method: str | Method,
    scores: ScoresLike | FilePath,
    truth: LabelsLike | FilePath,
    ontology: Ontology,
    *,
    terms: Iterable[str] | None = None,
    absent: Absent = "unscored",
    n_jobs: int | None = None,
    **parameters: object,
) -> Method:
    """Fit a reconciler on scores from a model that was not trained on these proteins.

    Proteins are matched by id, and each counts only in the aspects in which it is annotated.

    Parameters
    ----------
    method : str or Method
        A name from `hierfast.methods.LEARNED_METHODS`, or an object, which stays as it is.
    scores : path, array-like, data frame or Scores
        The held-out scores, in any form that `evaluate` takes.
    truth : path, array-like, data frame, dict or Annotations
        The proteins' true terms.
    ontology : Ontology
        The hierarchy of the terms.
    terms : sequence of str, optional
        The id of each column, as in `reconcile`.
    absent : {"unscored", "zero"}
        What an ancestor means that sparse scores lack, as in `reconcile`.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.
    **parameters
        The method's own parameters.

    Returns
    -------
    Method
        Ready for `reconcile` and `reconcile_file`. It can be pickled.
    """
    method = get_method(method, **parameters)
    if not method.learns:
        return method
    given = as_input(scores, ontology, terms)
    labels = read_truth(truth, ontology, given, n_jobs)
    matched = ProteinIndex(labels.proteins).rename_rows(given.scores)
    rows = scored_rows(labels, labels.values.sum(axis=1) > 0, matched, "Fitting")
    labels = labels.align(labels.proteins[row] for row in rows)
    fit = fitter(matched.align(labels.proteins), labels, ontology, absent, n_jobs)
    return fit(method, slice(None))


def scored_rows(truth: Annotations, is_annotated: Any, scores: Scores, purpose: str) -> list[int]:
    """The annotated rows of `truth` that have scores, in order of id."""
    is_scored = get_indexer(scores.proteins, truth.proteins) >= 0
    if not is_scored.any():
        raise no_shared_protein(scores.proteins, truth.proteins)
    rows = sorted(np.flatnonzero(is_annotated & is_scored).tolist(), key=truth.proteins.__getitem__)
    if len(rows) < MIN_PROTEINS:
        raise InputError(
            f"Only {len(rows)} proteins have both scores and annotations. "
            f"{purpose} takes at least {MIN_PROTEINS}."
        )
    missed = list(compress(truth.proteins, is_annotated & ~is_scored))
    report_unmatched(missed, f"of the truth had no scores, which leaves {len(rows):,}")
    others = list(filterfalse(set(truth.proteins).__contains__, scores.proteins))
    report_unmatched(others, "with scores had no truth", level=logging.INFO)
    return rows


def fitter(
    scores: Scores, truth: Annotations, ontology: Ontology, absent: Absent, n_jobs: int | None
) -> Callable[[Method, Positions | slice], Method]:
    """A function that fits a method on some rows of `scores` and of the propagated `truth`."""
    scores.require_within(0, 1)
    values, terms = scores.values, scores.terms
    sweep = unwrap(scores, ontology).sweep(ontology, None, absent, n_jobs)
    if sweep.is_sparse:
        # A long table gains its ancestors, with the scores that the method will see there.
        used = np.unique(sweep.with_ancestors().indices)
        values, terms = (
            sweep.apply(FillAbsent())[:, used],
            [ontology.terms[at] for at in used.tolist()],
        )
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
        Their ids.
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
        """Whether all of each protein's networks converged."""
        return np.equal(self.change, 0)

    def __repr__(self) -> str:
        rest = f"; the rest still move by up to {self.change.max(initial=0):.2g}"
        return (
            f"<Convergence: {self.converged.sum():,} of {counted(len(self.rounds), 'protein')}, "
            f"in at most {counted(int(self.rounds[self.converged].max(initial=0)), 'round')}"
            f"{rest * (not self.converged.all())}>"
        )


def convergence(
    scores: ScoresLike | FilePath,
    ontology: Ontology,
    method: Method,
    *,
    terms: Iterable[str] | None = None,
    absent: Absent = "unscored",
    n_jobs: int | None = None,
    **parameters: object,
) -> Convergence:
    """Run a fitted method as `reconcile` would, and report on its message passing.

    Parameters
    ----------
    scores : path, array-like, data frame or Scores
        A file, or anything that `reconcile` takes.
    ontology : Ontology
        The hierarchy of the terms.
    method : Method
        What `fit_method` returned.
    terms : sequence of str, optional
        The id of each column, as in `reconcile`.
    absent : {"unscored", "zero"}
        What an ancestor means that sparse scores lack, as in `reconcile`.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.
    **parameters
        Changes to the method's parameters.

    Returns
    -------
    Convergence
        The rounds that each protein took, and whether they were enough.
    """
    method = get_method(method, **parameters)
    if not method.learns:
        raise InputError(f"{method!r} passes no messages. Give a method from fit_method.")
    given = as_input(scores, ontology, terms).scores
    monitored = Monitored.on(len(given.proteins), method)
    reconcile(given, ontology, monitored, absent=absent, n_jobs=n_jobs)
    rounds, change = monitored.record.T
    return Convergence(tuple(given.proteins), rounds.astype(np.int64), change)
