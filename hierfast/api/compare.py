"""Find out which reconciler suits the user's scores."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from hierfast.api.labelled import as_scores
from hierfast.api.reconcile import reconcile
from hierfast.api.truth import make_benchmark
from hierfast.errors import InputError, examples
from hierfast.io.files import is_path
from hierfast.io.sources import read_scores
from hierfast.labelled import Scores, places_of
from hierfast.methods import METHODS, Method
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.curves import Floats, Groups, count_batch, to_sums
from hierfast.metrics.selection import Comparison, CrossValidation, candidates, conclude
from hierfast.metrics.settings import Settings
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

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
    ancestors filled in. The gains come with paired bootstrap intervals. Only proteins
    that have both scores and annotations take part.

    Parameters
    ----------
    methods : iterable of str or Method, optional
        By default all. A name is tuned; an object keeps its parameters.
    folds : int
    progress : callable
        Wraps the list of runs, as ``tqdm`` does.

    The other parameters are those of `evaluate`, whose `metric` is the one compared.
    """
    if is_path(scores):
        scores, terms = read_scores(scores, ontology, terms=terms), None
    given = as_scores(scores, ontology, terms)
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

    def on_shuffled(method: Method | None) -> CrossValidation:
        ids = np.random.default_rng(random_state).permutation(judged.proteins).tolist()
        control = CrossValidation(benchmark.settings, folds)
        control.offer(method, sums_of(method, replace(judged, proteins=ids)))
        return control

    flat, *tried = (CrossValidation(benchmark.settings, folds) for _ in range(len(names) + 1))
    flat.offer(None, sums_of(None, judged))
    for k, candidate in progress(runs):
        tried[k].offer(candidate, sums_of(candidate, judged))
    return conclude(flat, tried, on_shuffled, benchmark.settings, random_state)


def _on_scored_proteins(benchmark: Benchmark, scores: Scores) -> Benchmark:
    """No method can help the others. They would shrink every gain and skew the thresholds."""
    truth, known = benchmark.truth, benchmark.known
    is_annotated = (benchmark.true_weights[:, :, 0] >= 0).any(axis=1)
    is_scored = places_of(truth.proteins, scores.proteins) >= 0
    if not is_scored.any():
        raise InputError(
            f"The scores ({examples(scores.proteins)}) and the truth "
            f"({examples(truth.proteins)}) share no protein. Use the same ids in both."
        )
    rows = sorted(np.flatnonzero(is_annotated & is_scored).tolist(), key=truth.proteins.__getitem__)
    if len(rows) < _LEAST_PROTEINS:
        raise InputError(
            f"Only {len(rows)} proteins have both scores and annotations. "
            f"Telling methods apart takes at least {_LEAST_PROTEINS}."
        )
    if len(rows) < is_annotated.sum():
        logger.warning(
            "Comparing on the %s of %s annotated proteins that have scores.",
            f"{len(rows):,}",
            f"{is_annotated.sum():,}",
        )
    return replace(
        benchmark,
        truth=truth.align(truth.proteins[row] for row in rows),
        known=None if known is None else known[rows],
    )
