"""Finds out which reconciler suits the user's scores, by cross-validation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import MISSING, dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from hierfast.core.containers import Doubles, Scores
from hierfast.core.protein_ids import ProteinIndex
from hierfast.errors import InputError
from hierfast.methods import METHODS, Method
from hierfast.methods.method import all_methods, get_candidates
from hierfast.metrics.benchmark import Benchmark, Settings, make_benchmark
from hierfast.metrics.curves import count_curves, random_partition
from hierfast.metrics.measures import Sum, measure, merit, resampled, sign_of
from hierfast.metrics.report import TITLES, format_table
from hierfast.ontology import Ontology
from hierfast.transforms.fit import fitter, scored_rows
from hierfast.transforms.inputs import as_input
from hierfast.transforms.reconcile import reconcile

_RESAMPLES = 5000
_ROUNDING = 1e-9

DEFAULT_METHODS = (*METHODS, "bayes-net", "bplr", "meta-integration")
"""Those that learn are fitted for every fold, so only one of each family runs unasked."""


candidates = get_candidates  # only until learn/reconciler.py imports it from there


class CrossValidation:
    """Keeps, for each fold, the candidate and thresholds that do best on the other folds.

    Attributes
    ----------
    held_out : ndarray of group x aspect x (plain, weighted) x Sum
        Each group's sums under the choice that was made without it.
    winner : Method or None
        The best candidate on all proteins, which is the one to use.
    """

    def __init__(self, settings: Settings, n_folds: int) -> None:
        self.held_out = np.empty(0)
        self.winner: Method | None = None
        self._settings, self._n_folds = settings, n_folds
        self._records = np.full(n_folds + 1, -np.inf)

    def offer(self, candidate: Method | None, sums: Doubles, without: int | None = None) -> None:
        """A candidate that was fitted `without` one fold competes for that fold only."""
        if not self.held_out.size:
            self.held_out = np.zeros_like(sums[:, :, 0])
        folds = np.arange(len(sums)) % self._n_folds
        totals = np.stack([sums[k :: self._n_folds].sum(axis=0) for k in range(self._n_folds)])
        for fold, record in enumerate(self._records):  # the last fold is empty
            if without not in (None, fold):
                continue
            others = totals[np.arange(self._n_folds) != fold].sum(axis=0)
            merits = merit(others, self._settings.metric, self._settings.norm)
            reached = merits.max(axis=1).mean()
            if reached > record + _ROUNDING:
                self._records[fold] = reached
                chosen = sums[:, range(len(merits)), merits.argmax(axis=1)]
                self.held_out[folds == fold] = chosen[folds == fold]
                self.winner = candidate if fold == self._n_folds else self.winner


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `hierfast.compare` found.

    Attributes
    ----------
    table : polars.DataFrame
        For each method, best first: its parameters, its held-out score, and its gain
        over the flat scores with an interval. ``better`` says that this lies above 0
        and that the scores are `informative`.
    flat : float
        The flat scores' held-out score.
    best : Method or None
        The tuned method with the largest real gain, or None if there is none. One that
        learns has been fitted on all the proteins.
    metric : str
    informative : bool
        Whether the top method does worse once the scores are shuffled among the proteins.
        If not, its gain only reflects that general terms are more often true.
    """

    table: pl.DataFrame
    flat: float
    best: Method | None
    metric: str
    informative: bool = True

    def __repr__(self) -> str:
        headings = [
            "method",
            "parameters",
            f"held-out {TITLES[self.metric]}",
            "gain",
            "95% interval",
        ]
        rows = [["flat", "", f"{self.flat:.4f}", "", ""]] + [
            [name, tuned, f"{score:.4f}", f"{gain:+.4f}", f"{low:+.4f} to {high:+.4f}"]
            for name, tuned, score, gain, low, high, _ in self.table.rows()
        ]
        table = format_table([dict(zip(headings, row, strict=True)) for row in rows], n_left=2)
        verdict = "No method is really better than the flat scores: no interval lies above 0."
        if not self.informative:
            verdict = (
                "No method is really better: the top one does about as well with the scores\n"
                "shuffled among the proteins. Check that the rows carry the right ids."
            )
        for name, tuned, *_ in self.table.filter("better").head(1).rows():
            verdict = (
                f"Best of those really better than the flat scores: {name} {tuned}".strip() + "."
            )
        return f"{table}\n{verdict}"


def conclude(
    flat: CrossValidation,
    tried: list[CrossValidation],
    on_shuffled: Callable[[Method | None], CrossValidation],
    settings: Settings,
    seed: int | None,
) -> Comparison:
    """Bootstrap all methods on the same resamples.

    The intervals are widened (Bonferroni) so that all hold together 95% of the time.
    Even noise gains from the hierarchy, so the top method must also beat its own run
    `on_shuffled` scores.
    """

    def score(sums: Doubles) -> Doubles:
        values = measure(sums, settings.metric, settings.norm)
        mean: Doubles = np.average(
            values, axis=-1, weights=(sums[..., 0, Sum.PROTEINS] > 0) + 1e-300
        )
        return mean

    def gains(scores: Doubles) -> Doubles:
        return sign_of(settings.metric) * (scores[..., 1:] - scores[..., :1])

    def against_first(*runs: CrossValidation) -> tuple[Doubles, Doubles, Doubles]:
        held_out = np.stack([run.held_out for run in runs], axis=1)
        drawn = [gains(score(sums)) for sums in resampled(held_out, _RESAMPLES, seed)]
        tail = 0.025 / len(tried)
        low, high = np.quantile(np.concatenate(drawn), [tail, 1 - tail], axis=0)
        return score(held_out.sum(axis=0)), low, high

    scores, low, high = against_first(flat, *tried)
    order = np.argsort(-gains(scores), kind="stable")
    top = tried[order[0]]
    informative = bool(against_first(on_shuffled(top.winner), top)[1][0] > _ROUNDING)
    better = (low > _ROUNDING) & informative
    winners = [run.winner for run in tried if run.winner]
    table = pl.DataFrame(
        {
            "method": [getattr(method, "name", type(method).__name__) for method in winners],
            "parameters": list(map(_describe, winners)),
            "score": scores[1:],
            "gain": gains(scores),
            "low": low,
            "high": high,
            "better": better,
        }
    )
    best = next((winners[k] for k in order if better[k]), None)
    return Comparison(table[order], float(scores[0]), best, settings.metric, informative)


def _describe(method: Method) -> str:
    """The tuned parameters, and any others that are plain and not the default."""
    values = [(it, getattr(method, it.name)) for it in method.parameters()]
    return " ".join(
        f"{it.name}={value}"
        for it, value in values
        if isinstance(value, str | float | int | None)
        and (it.grid or value != getattr(type(method), it.name, MISSING))
    )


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
    given = as_input(scores, ontology, terms)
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
    matched = ProteinIndex(benchmark.truth.proteins).rename_rows(given.scores)
    benchmark = _on_scored_proteins(benchmark, matched)
    judged = matched.align(benchmark.truth.proteins)
    groups = random_partition(benchmark, seed=random_state)
    if not isinstance(folds, Integral) or not 2 <= folds <= groups.max() + 1:
        raise InputError(f"folds is {folds!r}. Give a number from 2 to {groups.max() + 1}.")
    # "fill" changes no given score. On consistent scores "max" does the same, and faster.
    filling, closing = (benchmark.with_settings(propagation=how) for how in ("fill", "max"))

    def sums_of(method: Method | None, predictions: Scores) -> Doubles:
        if method is not None:
            predictions = reconcile(predictions, ontology, method, n_jobs=n_jobs)
        judge = filling if method is None else closing
        return count_curves(judge, predictions, groups).sums

    def enter(run: CrossValidation, method: Method | None, predictions: Scores) -> None:
        if method is None or not method.learns:
            run.offer(method, sums_of(method, predictions))
            return
        # Each fold's thresholds come from its own fit too: any other fit has seen its labels.
        fit = fit_on(predictions)
        for fold in range(folds):
            fitted = fit(method, np.flatnonzero(groups % folds != fold))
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
