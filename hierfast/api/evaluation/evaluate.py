"""Score predictions against the truth."""

import logging
from collections.abc import Iterable
from functools import reduce
from numbers import Integral
from operator import add
from typing import Any

from hierfast.api.arrays import is_frame
from hierfast.api.evaluation.benchmark import make_benchmark
from hierfast.api.labelled import is_dict_of_terms
from hierfast.api.truth import Predictions
from hierfast.errors import InputError
from hierfast.io.files import is_path
from hierfast.io.scores import open_scores
from hierfast.labelled import Labelled, Scores, is_lazy
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.bins import binned_rankings
from hierfast.metrics.curves import Counts, Groups, count_batch, to_sums
from hierfast.metrics.report import Report
from hierfast.metrics.settings import Settings
from hierfast.ontology import Ontology
from hierfast.scale.workers import in_order

logger = logging.getLogger(__name__)

_GROUPS_FOR_THREADS = 16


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
        is_path(truth) or isinstance(truth, Labelled) or is_dict_of_terms(truth) or is_frame(truth)
    )
    given = None if streams else Predictions.of(predictions, ontology, terms, lazy=True)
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
    groups = (
        Groups.dealt(benchmark, seed=seed)
        if bootstrap
        else Groups.dealt(benchmark, _GROUPS_FOR_THREADS)
    )
    shared, in_memory = (benchmark, groups, binned), None
    if not isinstance(scores, Scores):
        counts = reduce(add, in_order(_count, shared, scores, client))
    elif is_lazy(scores.values):
        from hierfast.scale.chunks import reduce_rows

        counts = reduce_rows(_count, shared, scores)
    else:
        counts, in_memory = _count(shared, scores), scores
    n_scored, n_proteins = sum(map(len, counts.rows)), len(benchmark.truth.proteins)
    if 0 < n_scored < n_proteins / 2:
        logger.warning(
            "Only %s of the truth's %s proteins have predictions. The others lower the recall.",
            f"{n_scored:,}",
            f"{n_proteins:,}",
        )
    report = Report(benchmark, to_sums(benchmark, groups, counts), in_memory, bootstrap, seed)
    report.binned = binned_rankings(benchmark, counts.bins) if binned else None
    return report


def _count(shared: tuple[Benchmark, Groups, bool], batch: Scores) -> Counts:
    benchmark, groups, binned = shared
    return count_batch(benchmark, groups, batch, binned)
