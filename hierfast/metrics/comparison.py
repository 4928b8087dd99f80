"""Finds out which reconciler suits the user's scores, by cross-validation."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
import polars as pl

from hierfast.core.batches import progress
from hierfast.core.containers import Annotations, Doubles, Positions, Scores, find_bad_score
from hierfast.core.files import FilePath
from hierfast.core.folds import Folds
from hierfast.core.protein_ids import ProteinIndex
from hierfast.core.ranking import with_values
from hierfast.core.versions import current_versions
from hierfast.errors import InputError
from hierfast.methods import METHODS, Method
from hierfast.methods.method import all_methods, get_candidates
from hierfast.methods.rescoring import FrequencyBlend, Rescorer
from hierfast.metrics.benchmark import (
    Benchmark,
    MaxTerms,
    Norm,
    Propagation,
    Settings,
    TermWeights,
    make_benchmark,
)
from hierfast.metrics.curves import ThresholdCurves, count_curves, random_partition
from hierfast.metrics.measures import Sum, bootstrap_totals, measure, sign_of
from hierfast.metrics.report import TITLES, format_table, note_on_mean
from hierfast.ontology import Ontology
from hierfast.transforms.combine import all_proteins, as_sources, weighted_mean
from hierfast.transforms.fit import Fitter, fitter, scored_rows
from hierfast.transforms.inputs import LabelsLike, ScoresLike
from hierfast.transforms.propagate import read_truth
from hierfast.transforms.reconcile import combine_sources, reconcile

DEFAULT_METHODS = (*METHODS, "bayes-net", "bplr", "meta-integration", "frequency-blend", "stack")
"""A method that learns is fitted for every fold, so only one of each family runs by default."""

_RESAMPLES = 5000
_ROUNDING = 1e-9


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
        The metric that was compared.
    informative : bool
        Whether the top method does worse once the scores are shuffled among the proteins.
        If not, its gain only reflects that general terms are more often true.
    averaged, unscored : tuple of str
        The aspects that the scores are means of, and those without predictions. Only a preset
        counts the latter.
    versions : dict
        The versions of hierfast and of the ontology.
    """

    table: pl.DataFrame
    flat: float
    best: Method | None
    metric: str
    informative: bool = True
    averaged: tuple[str, ...] = ()
    unscored: tuple[str, ...] = ()
    versions: dict[str, str | None] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Convert the results to plain types, for JSON.

        Returns
        -------
        dict
            The versions, the metric and its aspects, the flat score and the rows of `table`.
        """
        return {
            "versions": self.versions,
            "metric": self.metric,
            "averaged": list(self.averaged),
            "flat": self.flat,
            "informative": self.informative,
            "methods": self.table.to_dicts(),
        }

    def __repr__(self) -> str:
        title = f"held-out {TITLES[self.metric]}"
        headings = ["method", "parameters", title, "gain", "95% interval"]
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
            best = f"{name} {tuned}".strip()
            verdict = f"Best of those really better than the flat scores: {best}."
        return f"{table}{note_on_mean(self.averaged, self.unscored)}\n{verdict}"


def compare(
    scores: ScoresLike | FilePath | Sequence[ScoresLike | FilePath],
    truth: LabelsLike | FilePath,
    ontology: Ontology,
    methods: str | Method | Iterable[str | Method] | None = None,
    *,
    reference: LabelsLike | FilePath | None = None,
    folds: int = 5,
    terms: Iterable[str] | None = None,
    ia: TermWeights | None = None,
    known: LabelsLike | FilePath | None = None,
    terms_of_interest: Iterable[str] | FilePath | None = None,
    preset: str | None = None,
    propagation: Propagation | None = None,
    norm: Norm | None = None,
    step: float | None = None,
    roots: bool | None = None,
    max_terms: MaxTerms = "preset",
    metric: str | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> Comparison:
    """Measure what each reconciler gains over the flat scores on held-out proteins.

    For each fold, a method's parameters and each aspect's threshold are chosen on the other
    folds. A method that learns is fitted on those too, even if it was fitted before. Only
    proteins that have both scores and annotations take part.

    Parameters
    ----------
    scores : path, array-like, data frame or Scores
        Flat scores from a model that was not trained on these proteins, or a list of several
        predictors' scores. "stack" and "frequency-blend" get those separately, and on any scale.
        The flat scores, which the other methods get, are their `average`.
    truth : path, array-like, data frame, dict or Annotations
        The true terms.
    ontology : Ontology
        The hierarchy of the terms.
    methods : str, Method or iterable of them, optional
        A name is tuned, an object keeps its parameters, and "all" is every method. By default,
        those that need only scores, "bayes-net", "bplr", "meta-integration", "frequency-blend"
        and "stack".
    reference : path, data frame, dict or Annotations, optional
        Annotations that give "stack" and "frequency-blend" the terms' frequencies. Those of the
        compared proteins are left out.
    folds : int
        The number of folds.
    terms, ia, known, terms_of_interest, preset : optional
        As in `evaluate`. The stack also learns from the `known` terms.
    propagation : {"max", "fill", "none"}, optional
        It has no effect: the flat scores always get only their unscored ancestors filled in.
    norm, step, roots, max_terms : optional
        As in `evaluate`.
    metric : {"f", "s", "f_micro", "f_w", "s_w", "f_micro_w"}, optional
        The metric to compare, by default the preset's or "f".
    random_state : int or None
        The seed of the folds and of the bootstrap.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.
    verbose : int
        If not 0, show a progress bar.

    Returns
    -------
    Comparison
        Each method's gain with a paired bootstrap interval, and the best method.
    """
    settings = Settings.of(
        preset, max_terms, propagation=propagation, norm=norm, step=step, roots=roots, metric=metric
    )
    ontology = settings.ontology_for(ontology)
    inputs = as_sources(scores, ontology, terms)
    benchmark = make_benchmark(
        truth, ontology, settings, inputs[0], ia, known, terms_of_interest, n_jobs
    )
    names = [methods] if isinstance(methods, str | Method) else list(methods or DEFAULT_METHODS)
    names = list(all_methods()) if names == ["all"] else names
    runs = [(k, candidate) for k, name in enumerate(names) for candidate in get_candidates(name)]
    index = ProteinIndex(benchmark.truth.proteins)
    sources = [index.rename_rows(given.scores) for given in inputs]
    benchmark = _on_scored_proteins(benchmark, all_proteins(sources))
    sources = _of_proteins(sources, benchmark.truth.proteins)
    if not all(isinstance(candidate, Rescorer) for _, candidate in runs):
        for source in sources:
            source.require_within(0, 1)
    groups = random_partition(benchmark, seed=random_state)
    if not isinstance(folds, Integral) or not 2 <= folds <= groups.max() + 1:
        raise InputError(f"folds is {folds!r}. Give a number from 2 to {groups.max() + 1}.")
    # "fill" changes no given score. On consistent scores "max" does the same, and faster.
    for_flat, for_reconciled = (
        replace(benchmark, settings=replace(settings, propagation=how)) for how in ("fill", "max")
    )
    others = None if reference is None else read_truth(reference, ontology, n_jobs=n_jobs)
    trial = _Trial(sources, for_reconciled, others, groups, folds)

    def on_shuffled(method: Method) -> FoldSearch:
        shuffled, control = trial.shuffled(random_state), FoldSearch(folds)
        shuffled.enter(method, control)
        if isinstance(method, Rescorer):  # a fold where the stack gives up would lower the bar
            shuffled.enter(FrequencyBlend(weight=1), control)
        return control

    baseline, *searches = (FoldSearch(folds) for _ in range(len(names) + 1))
    flat = count_curves(for_flat, trial.flat, groups)
    baseline.update(None, flat)
    for k, candidate in progress(runs, verbose, "runs"):
        trial.enter(candidate, searches[k])
    found = _summarise(baseline, searches, on_shuffled, flat, random_state)
    found = replace(found, versions=current_versions(ontology))
    if found.best and found.best.learns:
        return replace(found, best=trial.fit(found.best, slice(None)))
    return found


def _on_scored_proteins(benchmark: Benchmark, proteins: Sequence[str]) -> Benchmark:
    """Proteins without scores would shrink all gains and skew the thresholds."""
    rows = scored_rows(benchmark.truth, benchmark.members.any(axis=1), proteins, "Comparing")
    labels = benchmark.truth.align(benchmark.truth.proteins[row] for row in rows)
    known = None if benchmark.known is None else benchmark.known[rows]
    return replace(benchmark, truth=labels, known=known)


def _of_proteins(sources: Iterable[Scores], proteins: Sequence[str]) -> list[Scores]:
    """Each source's rows for those of the `proteins` that it has."""
    return [it.align(filter(set(it.proteins).__contains__, proteins)) for it in sources]


def _within_unit(scores: Scores) -> Scores:
    """Replace scores that leave the range from 0 to 1 by their ranks.

    The ranks are on a log scale, because the best threshold may pass only a few of the pairs.
    """
    if not find_bad_score(scores.values, 0, 1):
        return scores
    scores.require_within()
    values = scores.values.data if scores.is_sparse else scores.values
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    n_as_high = counts[::-1].cumsum()[::-1]
    ranks = (1 - 0.9 * np.log(n_as_high) / np.log1p(values.size))[level]
    if values.min() >= 0:  # 0 then means that there is no score
        ranks *= values > 0
    return replace(scores, values=with_values(scores.values, ranks) if scores.is_sparse else ranks)


@dataclass(frozen=True, eq=False)
class _Trial:
    """Runs methods on the predictors' scores for the proteins of a benchmark, fold by fold."""

    sources: list[Scores]
    benchmark: Benchmark
    reference: Annotations | None
    groups: Positions
    n_folds: int

    @cached_property
    def flat(self) -> Scores:
        """The only predictor's scores, or the average of several."""
        benchmark, sources = self.benchmark, list(map(_within_unit, self.sources))
        if len(sources) > 1:
            sources = [weighted_mean(sources, benchmark.ontology, n_jobs=benchmark.n_jobs)]
        return sources[0].align(benchmark.truth.proteins)

    @cached_property
    def fit(self) -> Fitter:
        truth, ontology = self.benchmark.truth, self.benchmark.ontology
        n_jobs = self.benchmark.n_jobs
        return fitter(
            self.sources, truth, ontology, "unscored", n_jobs, self.reference, self._known
        )

    def shuffled(self, seed: int | None) -> Self:
        """Give all of a protein's scores to another protein. Its known terms stay with it."""
        proteins = self.benchmark.truth.proteins
        other = dict(zip(proteins, np.random.default_rng(seed).permutation(proteins), strict=True))
        moved = [replace(it, proteins=[other[own] for own in it.proteins]) for it in self.sources]
        return replace(self, sources=moved)

    def enter(self, method: Method, search: "FoldSearch") -> None:
        """Let `method` compete in the `search`."""
        if isinstance(method, Rescorer):
            # It can recall the proteins that it was fitted on, so its thresholds and its weight
            # come from the other folds' held-out scores. Each protein is then rescored only once.
            search.update(method, count_curves(self.benchmark, self._held_out(method), self.groups))
        elif method.learns:
            # Each fold's thresholds come from its own fit too: any other fit has seen its labels.
            for fold, (train, _) in enumerate(self._folds):
                fitted = self.fit(method, train)
                search.update(fitted, self._curves(fitted), only_fold=fold)
            search.best = method
        else:
            search.update(method, self._curves(method))

    @property
    def _folds(self) -> Folds:
        return Folds(self.groups % self.n_folds)

    @cached_property
    def _known(self) -> Annotations | None:
        truth, pairs = self.benchmark.truth, self.benchmark.known
        return None if pairs is None else Annotations(pairs, truth.proteins, truth.terms)

    @cached_property
    def _blend_models(self) -> list[Any]:
        """They do not depend on the blend's weight."""
        return self._models(FrequencyBlend())

    def _models(self, method: Rescorer) -> list[Any]:
        with _without_remarks():
            return [cast(Rescorer, self.fit(method, train)).model for train, _ in self._folds]

    def _curves(self, method: Method) -> ThresholdCurves:
        benchmark = self.benchmark
        reconciled = reconcile(self.flat, benchmark.ontology, method, n_jobs=benchmark.n_jobs)
        return count_curves(benchmark, reconciled, self.groups)

    def _held_out(self, method: Rescorer) -> Iterator[Scores]:
        """Yield each fold's scores from the fit on the other folds."""
        ontology, n_jobs = self.benchmark.ontology, self.benchmark.n_jobs
        models = self._blend_models if isinstance(method, FrequencyBlend) else self._models(method)
        for model, (_, test) in zip(models, self._folds, strict=True):
            fitted = replace(method, model=model, known=self._known)
            sources = _of_proteins(self.sources, [self.benchmark.truth.proteins[it] for it in test])
            if len(sources) == 1:
                yield reconcile(sources[0], ontology, fitted, n_jobs=n_jobs)
            else:
                combined = combine_sources(sources, ontology, fitted, n_jobs)
                yield reconcile(combined, ontology, n_jobs=n_jobs)


@contextmanager
def _without_remarks() -> Iterator[None]:
    """What the stack says of one fold, or of shuffled scores, would mislead."""
    logger = logging.getLogger("hierfast.methods.stacking")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


class FoldSearch:
    """Keeps, for each fold, the candidate and the thresholds that do best on the other folds.

    Group ``k`` of the curves belongs to fold ``k % n_folds``. `held_out` has each group's sums
    under the choice that was made without its fold, and `best` is the best candidate on all
    proteins, which is the one to use.
    """

    def __init__(self, n_folds: int) -> None:
        self.held_out = np.empty(0)
        self.best: Method | None = None
        self._n_folds = n_folds
        # An extra, empty fold stands for the choice on all proteins.
        self._best_merits = np.full(n_folds + 1, -np.inf)

    def update(
        self, candidate: Method | None, curves: ThresholdCurves, only_fold: int | None = None
    ) -> None:
        """Let `candidate` compete for every fold, or `only_fold` if it was fitted on the others."""
        sums, metric, n_folds = curves.sums, curves.settings.metric, self._n_folds
        if not self.held_out.size:
            self.held_out = np.zeros_like(sums[:, :, 0])
        totals = np.stack([sums[fold::n_folds].sum(axis=0) for fold in range(n_folds)])
        for fold in range(n_folds + 1) if only_fold is None else [only_fold]:
            optimum = replace(curves, sums=totals[np.arange(n_folds) != fold]).best(metric)
            reached = sign_of(metric) * optimum.value.mean()
            if reached <= self._best_merits[fold] + _ROUNDING:
                continue
            self._best_merits[fold] = reached
            if fold == n_folds:
                self.best = candidate
            else:
                aspects = np.arange(sums.shape[1])
                self.held_out[fold::n_folds] = sums[fold::n_folds, aspects, optimum.position]


def _summarise(
    baseline: FoldSearch,
    searches: list[FoldSearch],
    on_shuffled: Callable[[Method], FoldSearch],
    flat: ThresholdCurves,
    seed: int | None,
) -> Comparison:
    """Bootstrap the gains of all methods on the same resamples, and pick the best method.

    The intervals are widened (Bonferroni) so that all hold together 95% of the time.
    Even noise gains from the hierarchy, so the top method must also beat its own result
    on shuffled scores.
    """
    settings, is_averaged = flat.settings, np.isin(list(flat.aspects), flat.averaged)

    def score(sums: Doubles) -> Doubles:
        """The mean over those aspects of which a resample has any protein."""
        weights = ((sums[..., 0, Sum.PROTEINS] > 0) + 1e-300) * is_averaged
        values = measure(sums, settings.metric, settings.norm)
        return np.asarray(np.average(values, axis=-1, weights=weights))

    def gains(scores: Doubles) -> Doubles:
        return sign_of(settings.metric) * (scores[..., 1:] - scores[..., :1])

    def against_first(*runs: FoldSearch) -> tuple[Doubles, Doubles, Doubles]:
        """The score of each run, and the bounds on the others' gains over the first."""
        held_out = np.stack([run.held_out for run in runs], axis=1)
        drawn = [gains(score(sums)) for sums in bootstrap_totals(held_out, _RESAMPLES, seed)]
        tail = 0.025 / len(searches)
        low, high = np.quantile(np.concatenate(drawn), [tail, 1 - tail], axis=0)
        return score(held_out.sum(axis=0)), low, high

    methods = [search.best for search in searches if search.best]
    scores, low, high = against_first(baseline, *searches)
    order = np.argsort(-gains(scores), kind="stable")
    _, low_over_shuffled, _ = against_first(on_shuffled(methods[order[0]]), searches[order[0]])
    informative = bool(low_over_shuffled[0] > _ROUNDING)
    better = (low > _ROUNDING) & informative
    table = pl.DataFrame(
        {
            "method": [getattr(method, "name", type(method).__name__) for method in methods],
            "parameters": list(map(_describe, methods)),
            "score": scores[1:],
            "gain": gains(scores),
            "low": low,
            "high": high,
            "better": better,
        }
    )
    best = next((methods[k] for k in order if better[k]), None)
    aspects = tuple(flat.averaged), flat.unscored
    return Comparison(table[order], float(scores[0]), best, settings.metric, informative, *aspects)


def _describe(method: Method) -> str:
    """List the tuned parameters, and any other text or number that is not the default."""
    values = [(it, getattr(method, it.name)) for it in method.parameters()]
    return " ".join(
        f"{it.name}={value}"
        for it, value in values
        if isinstance(value, str | float | int | None)
        and (it.grid or value != getattr(type(method), it.name, MISSING))
    )
