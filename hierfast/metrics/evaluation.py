"""Scores predictions against the truth, directly or as a scikit-learn scorer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from hierfast.core.checks import require_choice
from hierfast.core.containers import Annotations, Scores, TermMatrix, is_lazy, numbered_ids
from hierfast.core.files import FilePath, is_path
from hierfast.core.protein_ids import ProteinIndex
from hierfast.errors import InputError
from hierfast.io.scores import open_scores
from hierfast.metrics.benchmark import (
    METRICS,
    Benchmark,
    MaxTerms,
    Norm,
    Propagation,
    Settings,
    TermWeights,
    make_benchmark,
)
from hierfast.metrics.curves import count_curves, random_partition
from hierfast.metrics.measures import mean_of_defined, sign_of
from hierfast.metrics.report import Report
from hierfast.ontology import Ontology
from hierfast.transforms.inputs import (
    LabelsLike,
    ScoresLike,
    as_input,
    is_dict_of_terms,
    is_frame,
    unwrap,
)

if TYPE_CHECKING:
    from distributed import Client

_PER_ASPECT = [f"{how}{what}" for how in ("", "micro_") for what in ("auroc", "average_precision")]
_HIERARCHICAL = ["hf_leaf", "hf_set", "h_loss", "h_loss_normalised"]


def evaluate(
    predictions: ScoresLike | FilePath,
    truth: LabelsLike | FilePath,
    ontology: Ontology,
    *,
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
    bootstrap: int = 0,
    binned: bool = False,
    client: "Client | None" = None,
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> Report:
    """Compute the CAFA metrics for each aspect, and on request many others.

    Parameters
    ----------
    predictions : path, array-like, data frame or Scores
        Scores from 0 to 1. A file is streamed, and a Dask array is reduced over its chunks.
    truth : path, array-like, data frame, dict or Annotations
        The true terms. Proteins are matched by id, or by position in a plain matrix.
    ontology : Ontology
        The hierarchy of the terms.
    terms : sequence of str, optional
        The id of each column of plain matrices.
    ia : mapping, data frame, array-like or path, optional
        Each term's information accretion, for the weighted metrics.
    known : path, array-like, data frame, dict or Annotations, optional
        Terms known beforehand. They and their ancestors count neither for nor against.
    terms_of_interest : iterable of str or path, optional
        Count only these terms.
    preset : {"cafa5", "lafa"}, optional
        That challenge's settings replace the defaults of the next six parameters. As in the
        challenge, replaced ids are dropped, and aspects without predictions count in the mean.
    propagation : {"max", "fill", "none"}, default "max"
        With "max", a term gets its best descendant's score if that is higher. With "fill",
        only an unscored term gets its best child's score.
    norm : {"cafa", "pred", "gt"}, default "cafa"
        With "cafa", precision is averaged over the proteins with a prediction, and the rest
        over all. "pred" averages everything over the former, and "gt" over the latter.
    step : float, default 0.01
        The distance between thresholds.
    roots : bool, default True
        Whether the roots count.
    max_terms : int or None, optional
        Keep only so many of a protein's best terms in each aspect, before propagating.
        By default the preset's limit applies, if there is one. None means no limit.
    metric : {"f", "s", "f_micro", "f_w", "s_w", "f_micro_w"}, default "f"
        The metric of `Report.score`.
    bootstrap : int
        How many resamples of the proteins to draw for `Report.intervals`.
    binned : bool
        Whether to compute `Report.binned`, per-term rankings that also work on a stream.
    client : distributed.Client, optional
        A cluster on which to score the batches of a file.
    random_state : int or None
        The seed of the bootstrap.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.

    Returns
    -------
    Report
        The metrics at every threshold. Printing it gives a summary.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> evaluate([[0.9, 0.8, 0.1], [0.9, 0.4, 0.3]], [[1, 1, 0], [1, 0, 1]], toy)
    aspect  proteins   Fmax  threshold  coverage   Smin
    all            2  0.909       0.11     1.000  0.500
    Mean Fmax: 0.9091
    """
    settings = Settings.of(
        preset, max_terms, propagation=propagation, norm=norm, step=step, roots=roots, metric=metric
    )
    ontology = settings.ontology_for(ontology)
    # A file is streamed, unless the labels are a plain matrix that must match its rows.
    has_ids = isinstance(truth, TermMatrix) or is_dict_of_terms(truth) or is_frame(truth)
    streams = is_path(predictions) and (has_ids or is_path(truth))
    given = None if streams else as_input(predictions, ontology, terms, lazy=True)
    benchmark = make_benchmark(
        truth, ontology, settings, given, ia, known, terms_of_interest, n_jobs
    )
    if given is not None:
        return score_against(benchmark, given.scores, bootstrap, random_state, binned)
    assert is_path(predictions)
    with open_scores(predictions, ontology, terms=terms) as source:
        return score_against(benchmark, source.batches, bootstrap, random_state, binned, client)


def score_against(
    benchmark: Benchmark,
    scores: Scores | Iterable[Scores],
    bootstrap: int = 0,
    seed: int | None = 0,
    binned: bool = False,
    client: "Client | None" = None,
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
    return Report(benchmark, curves, in_memory, bootstrap, seed)


def scorer(
    ontology: Ontology,
    metric: str | None = None,
    *,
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
    n_jobs: int | None = None,
) -> Callable[[Any, Any, Any], float]:
    """Make a ``scoring=`` for scikit-learn's searches, which evaluates ``predict_proba``.

    Parameters
    ----------
    ontology : Ontology
        The hierarchy of the terms.
    metric : str, optional
        One of `evaluate`'s, by default the preset's or "f"; "auroc" or
        "average_precision", also with "micro_" in front; or, at the threshold 0.5,
        "hf_leaf", "hf_set", "h_loss" or "h_loss_normalised".
    terms : sequence of str, optional
        The id of each column of the labels. It is needed unless they are a data frame or have
        a column for each of ``ontology.terms``.
    ia, known, terms_of_interest, preset, propagation, norm, step, roots, max_terms : optional
        As in `evaluate`.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.

    Returns
    -------
    callable
        ``scorer(estimator, X, Y)`` gives the metric's mean over the aspects, negated if it is a
        distance or a loss.
    """
    # A search turns errors into NaN scores, so what can be checked is checked now.
    if metric is not None:
        require_choice("metric", metric, *METRICS, *_PER_ASPECT, *_HIERARCHICAL)
    cafa = "f" if metric in _PER_ASPECT + _HIERARCHICAL else metric
    settings = Settings.of(
        preset, max_terms, propagation=propagation, norm=norm, step=step, roots=roots, metric=cafa
    )
    settings.require_ia(ia)
    scope = {"terms": terms, "ia": ia, "known": known, "terms_of_interest": terms_of_interest}
    # Every fold reads these again, so an iterator becomes a list.
    options = {name: list(it) if isinstance(it, Iterator) else it for name, it in scope.items()}
    return _Scorer(ontology, metric or settings.metric, options | asdict(settings), n_jobs)


@dataclass(frozen=True, repr=False)
class _Scorer:
    ontology: Ontology
    metric: str
    options: dict[str, Any]
    """Keyword arguments for `evaluate`."""
    n_jobs: int | None

    def __repr__(self) -> str:
        return f"scorer({self.metric!r})"

    def __call__(self, estimator: Any, features: Any, labels: Any) -> float:
        scores = estimator.predict_proba(features)
        if isinstance(scores, list):  # one array a term, with a column for each class seen
            seen = zip(scores, estimator.classes_, strict=True)
            scores = np.column_stack([it[:, classes > 0].sum(axis=1) for it, classes in seen])
        options = dict(self.options)
        terms = options.pop("terms")
        if is_frame(labels):  # a fold's rows match by position, whatever its index
            matrix = unwrap(labels, self.ontology)
            labels, terms = matrix.values, matrix.terms if terms is None else terms
        own_terms = getattr(estimator, "classes_", ())
        if isinstance(own_terms, np.ndarray) and all(term in self.ontology for term in own_terms):
            # The estimator names the columns of its scores, which may differ from the labels'.
            rows = numbered_ids(0, len(scores))
            scores = Scores(scores, rows, own_terms.tolist())
            labels = Annotations(labels, rows, self.ontology.terms if terms is None else terms)
            terms = None
        report = evaluate(scores, labels, self.ontology, terms=terms, n_jobs=self.n_jobs, **options)
        if self.metric in METRICS:
            # Every aspect counts, or a search would favour a model that skips the hardest.
            return sign_of(self.metric) * float(np.mean([*report.optimum(self.metric).values()]))
        table = report.per_aspect() if self.metric in _PER_ASPECT else report.hierarchical()
        return sign_of(self.metric) * mean_of_defined(table[self.metric].to_numpy())
