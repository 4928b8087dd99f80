"""Find out which reconciler suits the user's scores."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from hierfast.api.evaluation.benchmark import make_benchmark
from hierfast.api.fit_method import fitter, scored_rows
from hierfast.api.reconcile import reconcile
from hierfast.api.truth import Predictions
from hierfast.errors import InputError
from hierfast.labelled import Scores
from hierfast.methods import METHODS, Method
from hierfast.methods.method import all_methods
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.curves import Groups, count_batch, to_sums
from hierfast.metrics.measures import Floats
from hierfast.metrics.selection import Comparison, CrossValidation, candidates, conclude
from hierfast.metrics.settings import Settings
from hierfast.ontology import Ontology

DEFAULT_METHODS = (*METHODS, "bayes-net", "bplr", "meta-integration")
"""Those that learn are fitted for every fold, so only one of each family runs unasked."""


def compare(
    scores: Any,
    truth: Any,
    ontology: Ontology,
    methods: Iterable[str | Method] | None = None,
    *,
    folds: int = 5,
    terms: Iterable[str] | None = None,
    ia: Any = None,
    known: Any = None,
    terms_of_interest: Iterable[str] | None = None,
    preset: str | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: Callable[[Sequence[Any]], Iterable[Any]] = iter,
    **settings: Any,
) -> Comparison:
    """Measure what each reconciler gains over the flat `scores` on held-out proteins.

    Each method's parameters, and each aspect's decision threshold, are chosen on the
    other folds, and a method that learns is fitted on those alone, even if it was fitted
    before. The flat scores are judged as they are, with only their unscored
    ancestors filled in. The gains come with paired bootstrap intervals. Only proteins
    that have both scores and annotations take part.

    Parameters
    ----------
    methods : iterable of str or Method, optional
        A name is tuned; an object keeps its parameters. "all" is every method. By default,
        those that need only scores, and "bayes-net", "bplr" and "meta-integration".
    folds : int
    progress : callable
        Wraps the list of runs, as ``tqdm`` does.

    The other parameters are those of `evaluate`, whose `metric` is the one compared.
    """
    given = Predictions.of(scores, ontology, terms)
    benchmark = make_benchmark(
        truth,
        ontology,
        Settings.of(preset, **settings),
        given,
        ia=ia,
        known=known,
        terms_of_interest=terms_of_interest,
        n_jobs=n_jobs,
    )
    names = [methods] if isinstance(methods, str | Method) else list(methods or DEFAULT_METHODS)
    names = list(all_methods()) if names == ["all"] else names
    runs = [(k, candidate) for k, name in enumerate(names) for candidate in candidates(name)]
    benchmark = _on_scored_proteins(benchmark, given.scores)
    judged = given.scores.align(benchmark.truth.proteins)
    groups = Groups.dealt(benchmark, seed=random_state)
    if not isinstance(folds, Integral) or not 2 <= folds <= groups.count:
        raise InputError(f"folds is {folds!r}. Give a number from 2 to {groups.count}.")
    # "fill" changes no given score. On consistent scores "max" does the same, and faster.
    filling, closing = (benchmark.with_settings(propagation=how) for how in ("fill", "max"))

    def sums_of(method: Method | None, predictions: Scores) -> Floats:
        if method is not None:
            predictions = reconcile(predictions, ontology, method, n_jobs=n_jobs)
        judge = filling if method is None else closing
        sums = to_sums(judge, groups, count_batch(judge, groups, predictions))
        return sums[:, list(benchmark.aspects.values())]

    def enter(run: CrossValidation, method: Method | None, predictions: Scores) -> None:
        if method is None or not method.learns:
            run.offer(method, sums_of(method, predictions))
            return
        # Each fold's thresholds come from its own fit too: any other fit has seen its labels.
        fit = fit_on(predictions)
        for fold in range(folds):
            fitted = fit(method, np.flatnonzero(groups.of_protein % folds != fold))
            run.offer(fitted, sums_of(fitted, predictions), without=fold)
        run.winner = method

    def fit_on(predictions: Scores) -> Callable[[Method, Any], Method]:
        in_order = predictions.align(judged.proteins)
        return fitter(in_order, benchmark.truth, ontology, "unscored", n_jobs)

    def on_shuffled(method: Method | None) -> CrossValidation:
        ids = np.random.default_rng(random_state).permutation(judged.proteins).tolist()
        control = CrossValidation(benchmark.settings, folds)
        enter(control, method, replace(judged, proteins=ids))
        return control

    flat, *tried = (CrossValidation(benchmark.settings, folds) for _ in range(len(names) + 1))
    enter(flat, None, judged)
    for k, candidate in progress(runs):
        enter(tried[k], candidate, judged)
    found = conclude(flat, tried, on_shuffled, benchmark.settings, random_state)
    if found.best and found.best.learns:
        return replace(found, best=fit_on(judged)(found.best, slice(None)))
    return found


def _on_scored_proteins(benchmark: Benchmark, scores: Scores) -> Benchmark:
    """No method can help the others. They would shrink every gain and skew the thresholds."""
    truth, known = benchmark.truth, benchmark.known
    rows = scored_rows(truth, benchmark.members.any(axis=1), scores, "Comparing")
    return replace(
        benchmark,
        truth=truth.align(truth.proteins[row] for row in rows),
        known=None if known is None else known[rows],
    )
