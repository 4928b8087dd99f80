"""AUROC and average precision for scores that are seen only once, from their histograms."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hierfast.labelled import Places
from hierfast.metrics.benchmark import Benchmark

N_BINS = 256
_WIDEST_LOGIT = 12


def count_bins(benchmark: Benchmark, rows: Places, predictions: Any) -> NDArray[np.int64]:
    """Term with positives x (all, positive) x bin. Bins are even on the logit scale."""
    terms = benchmark.terms_to_find
    place = np.full(len(benchmark.ontology), -1)
    place[terms] = np.arange(len(terms))
    if benchmark.known is not None:
        predictions = predictions - predictions * benchmark.known[rows]
    counts = []
    for pairs in predictions.tocoo(), (predictions * benchmark.to_find[rows]).tocoo():
        belongs = benchmark.members[rows[pairs.row], benchmark.term_aspects[pairs.col]]
        kept = belongs & (place[pairs.col] >= 0) & (pairs.data > 0)
        scores = pairs.data[kept].astype(float).clip(1e-9, 1 - 1e-9)
        position = (np.log(scores / (1 - scores)) / _WIDEST_LOGIT + 1) * (N_BINS // 2)
        cells = place[pairs.col[kept]] * N_BINS + position.clip(1, N_BINS - 1).astype(int)
        counts.append(np.bincount(cells, minlength=len(terms) * N_BINS).reshape(-1, N_BINS))
    return np.stack(counts, axis=1)


def binned_rankings(benchmark: Benchmark, counts: NDArray[np.int64]) -> pl.DataFrame:
    """Scores in one bin count as tied. Bin 0 gets the pairs that had no score."""
    ontology, terms = benchmark.ontology, benchmark.terms_to_find
    codes, belongs = benchmark.term_aspects[terms], benchmark.members
    n_cases = belongs.sum(axis=0)[codes]
    if benchmark.known is not None:
        n_cases -= (benchmark.known.T @ belongs.astype(np.int64))[terms, codes]
    n_true = benchmark.to_find.sum(axis=0)[terms]
    cases, true = counts[:, 0].astype(float), counts[:, 1].astype(float)
    cases[:, 0], true[:, 0] = n_cases - cases.sum(axis=1), n_true - true.sum(axis=1)
    false = cases - true
    wins = (true * (false.cumsum(axis=1) - false / 2)).sum(axis=1)
    precision = true[:, ::-1].cumsum(axis=1) / cases[:, ::-1].cumsum(axis=1).clip(1)
    names = {code: name for name, code in benchmark.aspects.items()}
    columns = {
        "aspect": [names[code] for code in codes.tolist()],
        "term": [ontology.terms[term] for term in terms],
        "positives": n_true,
        "binned_auroc": wins / np.where(n_cases > n_true, n_true * (n_cases - n_true), np.nan),
        "binned_average_precision": (true[:, ::-1] * precision).sum(axis=1) / n_true,
    }
    return pl.DataFrame(columns).fill_nan(None)
