"""Find out which reconciler suits the user's scores."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any

from hierfast.api.labelled import as_scores
from hierfast.api.reconcile import reconcile
from hierfast.api.truth import is_path, make_benchmark
from hierfast.errors import InputError
from hierfast.io.sources import read_scores
from hierfast.labelled import Scores
from hierfast.methods import METHODS, Method
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.curves import Floats, Groups, count_sums
from hierfast.metrics.selection import Comparison, CrossValidation, candidates, conclude
from hierfast.metrics.settings import Settings
from hierfast.ontology import Ontology

_LEAST_PROTEINS = 20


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
    other folds. The flat scores are judged as they are, with only their unscored
    ancestors filled in. The gains come with paired bootstrap intervals.

    Parameters
    ----------
    methods : iterable of str or Method, optional
        By default all. A name is tuned; an object keeps its parameters.
    folds : int
    progress : callable
        Wraps the list of runs, as ``tqdm`` does.

    The other parameters are those of `evaluate`, whose `metric` is the one compared.
    """
    given = as_scores(read_scores(scores, ontology) if is_path(scores) else scores, ontology, terms)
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
    names = [methods] if isinstance(methods, str | Method) else list(methods or METHODS)
    runs = [(k, candidate) for k, name in enumerate(names) for candidate in candidates(name)]
    groups = Groups.dealt(benchmark, seed=random_state)
    if not isinstance(folds, Integral) or not 2 <= folds <= groups.count:
        raise InputError(f"folds is {folds!r}. Give a number from 2 to {groups.count}.")

    def sums_of(judge: Benchmark, predictions: Scores) -> Floats:
        return count_sums(judge, [predictions], groups)[:, list(benchmark.aspects.values())]

    flat, *tried = (CrossValidation(benchmark.settings, folds) for _ in range(len(names) + 1))
    flat.offer(None, sums_of(benchmark.with_settings(propagation="fill"), given.scores))
    in_truth = set(benchmark.truth.proteins)
    judged = given.scores.align(
        [protein for protein in given.scores.proteins if protein in in_truth]
    )
    if len(judged.proteins) < _LEAST_PROTEINS:
        raise InputError(
            f"Only {len(judged.proteins)} proteins have both scores and annotations. "
            f"Telling methods apart takes at least {_LEAST_PROTEINS}."
        )
    for k, candidate in progress(runs):
        tried[k].offer(
            candidate, sums_of(benchmark, reconcile(judged, ontology, candidate, n_jobs=n_jobs))
        )
    return conclude(flat, tried, benchmark.settings, random_state)
