"""Fits the reconcilers that learn, and reports how their message passing converges."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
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
from hierfast.methods.rescoring import Rescorer
from hierfast.ontology import Ontology
from hierfast.transforms.combine import all_proteins, as_sources, weighted_mean
from hierfast.transforms.inputs import LabelsLike, ScoresLike, as_input, unwrap
from hierfast.transforms.propagate import read_truth
from hierfast.transforms.reconcile import aligned_sources, reconcile
from hierfast.transforms.violations import Monitored

MIN_PROTEINS = 20

Fitter = Callable[[Method, Positions | slice], Method]


def fit_method(
    method: str | Method,
    scores: ScoresLike | FilePath | Sequence[ScoresLike | FilePath],
    truth: LabelsLike | FilePath,
    ontology: Ontology,
    *,
    reference: LabelsLike | FilePath | None = None,
    known: LabelsLike | FilePath | None = None,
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
        The held-out scores, in any form that `evaluate` takes, or a list of several predictors'.
        The stack learns to weigh those, and most other methods take their `average`.
    truth : path, array-like, data frame, dict or Annotations
        The proteins' true terms.
    ontology : Ontology
        The hierarchy of the terms.
    reference : path, data frame, dict or Annotations, optional
        For the stack: annotations of many proteins, which give the terms' frequencies. Those of
        the proteins in `truth` are left out.
    known : path, data frame, dict or Annotations, optional
        For the stack: the terms that the proteins were known to have before `truth`.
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
        Ready for `reconcile`, `reconcile_file` and `save_method`.
    """
    method = get_method(method, **parameters)
    if not isinstance(method, Rescorer) and not (reference is None and known is None):
        raise InputError(f"{method!r} cannot use a reference or known terms. Fit 'stack'.")
    if not method.learns:
        return method
    inputs = as_sources(scores, ontology, terms)
    labels = read_truth(truth, ontology, inputs[0], n_jobs)
    index = ProteinIndex(labels.proteins)
    sources = [index.rename_rows(given.scores) for given in inputs]
    rows = scored_rows(labels, labels.values.sum(axis=1) > 0, all_proteins(sources), "Fitting")
    labels = labels.align(labels.proteins[row] for row in rows)
    if reference is not None:
        reference = read_truth(reference, ontology, n_jobs=n_jobs)
    if known is not None:
        known = index.rename_rows(read_truth(known, ontology, inputs[0], n_jobs))
        if known.proteins and set(labels.proteins).isdisjoint(known.proteins):
            raise no_shared_protein(known.proteins, labels.proteins, ("known terms", "truth"))
        known = known.align(labels.proteins)
    return fitter(sources, labels, ontology, absent, n_jobs, reference, known)(method, slice(None))


def scored_rows(
    truth: Annotations, is_annotated: Any, scored: Sequence[str], purpose: str
) -> list[int]:
    """The annotated rows of `truth` whose proteins are among the `scored`, in order of id."""
    is_scored = get_indexer(scored, truth.proteins) >= 0
    if not is_scored.any():
        raise no_shared_protein(scored, truth.proteins)
    rows = sorted(np.flatnonzero(is_annotated & is_scored).tolist(), key=truth.proteins.__getitem__)
    if len(rows) < MIN_PROTEINS:
        raise InputError(
            f"Only {len(rows)} proteins have both scores and annotations. "
            f"{purpose} takes at least {MIN_PROTEINS}."
        )
    missed = list(compress(truth.proteins, is_annotated & ~is_scored))
    report_unmatched(missed, f"of the truth had no scores, which leaves {len(rows):,}")
    others = list(filterfalse(set(truth.proteins).__contains__, scored))
    report_unmatched(others, "with scores had no truth", level=logging.INFO)
    return rows


def fitter(
    sources: Sequence[Scores],
    truth: Annotations,
    ontology: Ontology,
    absent: Absent,
    n_jobs: int | None,
    reference: Annotations | None = None,
    known: Annotations | None = None,
) -> Fitter:
    """A function that fits a method on some rows of the propagated `truth`.

    `sources` have the ids of `truth`, and `known` has its rows. Only a `Rescorer` uses `known` and
    the `reference`, from which the proteins of `truth` are left out.
    """
    frequent = None
    if reference is not None:
        own = ProteinIndex(truth.proteins).find(reference.proteins)
        frequent = reference.values[own < 0]

    @cache
    def termwise() -> Fitter:
        mean = sources[0] if len(sources) == 1 else weighted_mean(sources, ontology, n_jobs=n_jobs)
        return _termwise_fitter(mean.align(truth.proteins), truth, ontology, absent, n_jobs)

    def fit(method: Method, rows: Positions | slice) -> Method:
        if not isinstance(method, Rescorer):
            return termwise()(method, rows)
        proteins = [truth.proteins[row] for row in np.arange(len(truth.proteins))[rows]]
        return method.fit_sources(
            aligned_sources(sources, proteins),
            truth.values[rows],
            ontology,
            reference=frequent,
            known=None if known is None else known.values[rows],
            n_jobs=n_jobs,
        )

    return fit


def _termwise_fitter(
    scores: Scores, truth: Annotations, ontology: Ontology, absent: Absent, n_jobs: int | None
) -> Fitter:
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
