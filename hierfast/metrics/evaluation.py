"""Scores predictions against the truth, directly or as a scikit-learn scorer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from inspect import signature
from numbers import Integral
from typing import Any

import numpy as np

from hierfast.core.checks import require_choice
from hierfast.core.containers import Annotations, Scores, TermMatrix, is_lazy, numbered_ids
from hierfast.core.files import is_path
from hierfast.core.protein_ids import ProteinIndex
from hierfast.errors import InputError
from hierfast.io.scores import open_scores
from hierfast.metrics.benchmark import METRICS, Benchmark, Settings, make_benchmark
from hierfast.metrics.curves import count_curves, random_partition
from hierfast.metrics.details import binned_rankings
from hierfast.metrics.measures import sign_of
from hierfast.metrics.ranks import mean_of_defined
from hierfast.metrics.report import Report
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import as_input, is_dict_of_terms, is_frame, unwrap

_PER_ASPECT = [f"{how}{what}" for how in ("", "micro_") for what in ("auroc", "average_precision")]
_HIERARCHICAL = ["hf_leaf", "hf_set", "h_loss", "h_loss_normalised"]


def evaluate(
    predictions: Any,
    truth: Any,
    ontology: Ontology,
    *,
    terms: Iterable[str] | None = None,
    ia: Any = None,
    known: Any = None,
    terms_of_interest: Iterable[str] | None = None,
    preset: str | None = None,
    bootstrap: int = 0,
    binned: bool = False,
    client: Any = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    **settings: Any,
) -> Report:
    """Compute the CAFA metrics for each aspect, and on request many others.

    Parameters
    ----------
    predictions : anything that `reconcile` takes, or a path
        Scores from 0 to 1. A file is streamed, and a Dask array reduced over its chunks.
    truth : Annotations, data frame, dict, matrix or path
        Matched to the predictions by protein id; a plain matrix, by position.
    ontology : Ontology
    terms : sequence of str, optional
        The id of each column of plain matrices.
    ia : mapping or path, optional
        Each term's information accretion, for the weighted metrics.
    known : like `truth`, optional
        Terms known beforehand. They and their ancestors count neither for nor against.
    terms_of_interest : iterable of str, optional
        Count only these terms.
    preset : {"cafa5", "lafa"}, optional
        The settings of that challenge; any given below override them.
    bootstrap : int
        How many resamples of the proteins to draw for `Report.intervals`.
    binned : bool
        Also count `Report.binned`: per-term rankings that need no second look at the scores.
    client : distributed.Client, optional
        A cluster to score a file's batches on.
    random_state : int or None
    n_jobs : int, optional
    propagation : {"max", "fill", "none"}
        "max" gives a term its best descendant's score if that is higher; "fill" gives
        only unscored terms their best child's.
    norm : {"cafa", "pred", "gt"}
        "cafa" averages precision over the proteins with a prediction and the rest over
        all; "pred" averages everything over the former, and "gt" over the latter.
    step : float, default 0.01
        Between thresholds.
    roots : bool, default True
        Whether the roots count.
    max_terms : int, optional
        Keep each protein's best so many terms in each aspect, before propagating.
    metric : {"f", "s", "f_micro", "f_w", "s_w", "f_micro_w"}
        The one behind `Report.score`.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> evaluate([[0.9, 0.8, 0.1], [0.9, 0.4, 0.3]], [[1, 1, 0], [1, 0, 1]], toy)
    aspect  proteins   Fmax  threshold  coverage   Smin
    all            2  0.909       0.11     1.000  0.500
    Mean Fmax: 0.9091
    """
    # A file is streamed, unless the labels are a bare matrix that must match its rows.
    streams = is_path(predictions) and (
        is_path(truth)
        or isinstance(truth, TermMatrix)
        or is_dict_of_terms(truth)
        or is_frame(truth)
    )
    given = None if streams else as_input(predictions, ontology, terms, lazy=True)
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
    if given is not None:
        return score_against(benchmark, given.scores, bootstrap, random_state, binned)
    with open_scores(predictions, ontology, terms=terms) as source:
        return score_against(benchmark, source.batches, bootstrap, random_state, binned, client)


def score_against(
    benchmark: Benchmark,
    scores: Scores | Iterable[Scores],
    bootstrap: int = 0,
    seed: int | None = 0,
    binned: bool = False,
    client: Any = None,
) -> Report:
    """Evaluate `scores`, or batches of them, on a prepared `benchmark`."""
    if not isinstance(bootstrap, Integral) or isinstance(bootstrap, bool) or bootstrap < 0:
        raise InputError(f"bootstrap is {bootstrap!r}. Give a number of resamples, such as 1000.")
    groups = random_partition(benchmark, seed=seed) if bootstrap else None
    index = ProteinIndex(benchmark.truth.proteins)
    scores = (
        index.rename_rows(scores) if isinstance(scores, Scores) else index.rename_batches(scores)
    )
    curves = count_curves(benchmark, scores, groups, binned=binned, client=client)
    in_memory = scores if isinstance(scores, Scores) and not is_lazy(scores.values) else None
    report = Report(benchmark, curves.sums, in_memory, bootstrap, seed)
    report.binned = None if curves.bins is None else binned_rankings(benchmark, curves.bins)
    return report


def scorer(ontology: Ontology, metric: str | None = None, **options: Any) -> "_Scorer":
    """A ``scoring=`` for scikit-learn's searches, from an estimator's ``predict_proba``.

    Parameters
    ----------
    ontology : Ontology
    metric : str, optional
        One of `evaluate`'s, by default the preset's or "f"; "auroc" or
        "average_precision", also with "micro_" in front; or, at the threshold 0.5,
        "hf_leaf", "hf_set", "h_loss" or "h_loss_normalised". It is averaged over the
        aspects, and negated if it is a distance or a loss.
    **options
        For `evaluate`. Give `terms` unless the labels are a data frame or have a column
        for each of ``ontology.terms``.
    """
    if metric is not None:
        require_choice("metric", metric, *METRICS, *_PER_ASPECT, *_HIERARCHICAL)
        options["metric"] = metric if metric in METRICS else "f"
    # A search turns errors into NaN scores, so what can be checked is checked now.
    changes = {name: options[name] for name in options.keys() - signature(evaluate).parameters}
    settings = Settings.of(options.get("preset"), **changes)
    settings.require_ia(options.get("ia"))
    reusable = {name: list(it) if isinstance(it, Iterator) else it for name, it in options.items()}
    return _Scorer(ontology, metric or settings.metric, reusable)


@dataclass(frozen=True, repr=False)
class _Scorer:
    ontology: Ontology
    metric: str
    options: dict[str, Any]

    def __repr__(self) -> str:
        return f"scorer({self.metric!r})"

    def __call__(self, estimator: Any, features: Any, labels: Any) -> float:
        scores = estimator.predict_proba(features)
        if isinstance(scores, list):  # one array a term, with a column for each class seen
            seen = zip(scores, estimator.classes_, strict=True)
            scores = np.column_stack([it[:, classes > 0].sum(axis=1) for it, classes in seen])
        options = self.options
        if is_frame(labels):  # a fold's rows match by position, whatever its index
            matrix = unwrap(labels, self.ontology)
            labels, options = matrix.values, {"terms": matrix.terms} | options
        own_terms = getattr(estimator, "classes_", ())
        if isinstance(own_terms, np.ndarray) and all(term in self.ontology for term in own_terms):
            # The scores' columns are those that the estimator names, whatever the labels' are.
            rows, options = numbered_ids(0, len(scores)), dict(options)
            terms = options.pop("terms", None)
            scores = Scores(scores, rows, own_terms.tolist())
            labels = Annotations(labels, rows, self.ontology.terms if terms is None else terms)
        report = evaluate(scores, labels, self.ontology, **options)
        if self.metric in METRICS:
            return sign_of(self.metric) * report.score
        table = report.per_aspect() if self.metric in _PER_ASPECT else report.hierarchical()
        return (-1 if "loss" in self.metric else 1) * mean_of_defined(table[self.metric].to_numpy())
