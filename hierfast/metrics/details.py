"""Results for each term and level, and the measures that need one fixed threshold."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from hierfast.core.checks import require_fraction
from hierfast.core.containers import Positions, Scores
from hierfast.core.propagation import propagate_matrix
from hierfast.core.ranking import filter_pairs
from hierfast.core.sweep import result_dtype
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.measures import f_measure, hierarchical_measures, ratio
from hierfast.metrics.ranks import Ranking, rank_one, rank_terms, scores_at

_BLOCK_PAIRS = 1 << 22


class _Block(NamedTuple):
    """CSC matrices over `terms`. The `known` pairs are in neither `truth` nor `scores`."""

    terms: Positions
    truth: Any
    scores: Any
    known: Any


class Details:
    """The propagated `scores` of the benchmark's proteins, all in memory.

    They stay in batches, since one pass over all of them would ignore Ctrl-C.
    """

    def __init__(self, benchmark: Benchmark, scores: Scores) -> None:
        self._benchmark = benchmark
        self._dtype: Any = result_dtype(scores.values.dtype)
        self._batches = list(benchmark.prepare(scores))
        scored = np.concatenate([rows for rows, _ in self._batches])
        missed = np.setdiff1d(np.arange(len(benchmark.truth.proteins)), scored)
        nothing = csr_array((len(missed), len(benchmark.ontology)), dtype=self._batches[0][1].dtype)
        self._batches.append((missed, nothing))
        self._rows = np.append(scored, missed)
        self._per_term: dict[tuple[float, float], pl.DataFrame] = {}

    def per_term(self, threshold: float, recall: float) -> pl.DataFrame:
        """Kept once made, since the results by level and by aspect start from it."""
        require_fraction("threshold", threshold)
        require_fraction("recall", recall)
        if (threshold, recall) not in self._per_term:
            self._per_term[threshold, recall] = pl.concat(
                self._judge_terms(aspect, block, threshold, recall)
                for aspect, code in self._benchmark.aspects.items()
                for block in self._by_terms(code)
            )
        return self._per_term[threshold, recall].clone()

    def micro(self, code: int, recall: float) -> Ranking:
        """How well all the pairs of an aspect are ranked together."""
        positives, stored, n_cases = [], [], 0
        for terms, truth, scores, known in self._by_proteins(code):
            positives.append(scores_at(scores, *truth.nonzero()))
            stored.append(scores.data)
            n_cases += truth.shape[0] * len(terms) - known.nnz
        return rank_one(np.concatenate(positives), map(np.sort, stored), n_cases, recall)

    def hierarchical(self, threshold: float) -> pl.DataFrame:
        require_fraction("threshold", threshold)
        benchmark, ontology = self._benchmark, self._benchmark.ontology
        predicted = vstack([self._predicted(part, threshold) for _, part in self._batches], "csr")
        sets = propagate_matrix(predicted, ontology), benchmark.truth.values[self._rows]
        ancestors, rows = ontology.parent_csr.transitive(), []
        for aspect, code in benchmark.aspects.items():
            predicted, true = (
                filter_pairs(part, ontology.aspect_codes[1][part.indices] == code)
                for part in (matrix[benchmark.members[self._rows, code]] for matrix in sets)
            )
            rows.append(
                {"aspect": aspect, **hierarchical_measures(predicted, true, ontology, ancestors)}
            )
        return pl.DataFrame(rows)

    def _judge_terms(
        self, aspect: str, block: _Block, threshold: float, recall: float
    ) -> pl.DataFrame:
        ontology, (terms, truth, scores, known) = self._benchmark.ontology, block
        predicted = self._predicted(scores, threshold)
        n_true, n_predicted, hits = (m.sum(axis=0) for m in (truth, predicted, predicted * truth))
        used = np.flatnonzero(n_true + n_predicted)
        precision, found = ratio(hits, n_predicted)[used], ratio(hits, n_true)[used]
        ranking = rank_terms(
            truth[:, used], scores[:, used], recall=recall, n_left_out=known.sum(axis=0)[used]
        )
        columns = {
            "aspect": pl.repeat(aspect, len(used), eager=True),
            "term": pl.Series([ontology.terms[term] for term in terms[used]], dtype=pl.String),
            "name": pl.Series([ontology.names[term] for term in terms[used]], dtype=pl.String),
            "depth": ontology.depths[terms[used]],
            "positives": n_true[used],
            "predicted": n_predicted[used],
            "precision": precision,
            "recall": found,
            "f": f_measure(precision, found),
        }
        return pl.DataFrame(columns | ranking._asdict()).fill_nan(None)

    def _predicted(self, scores: Any, threshold: float) -> Any:
        return scores >= max(self._dtype.type(threshold), np.finfo(self._dtype).smallest_subnormal)

    def _by_proteins(self, code: int) -> Iterator[_Block]:
        """An aspect's part of each batch."""
        benchmark = self._benchmark
        terms, known = np.flatnonzero(benchmark.term_aspects == code), benchmark.known
        if known is None:
            known = csr_array(benchmark.to_find.shape, dtype=bool)
        for rows, predictions in self._batches:
            belongs = benchmark.members[rows, code]
            truth, left_out = (
                m[rows[belongs]][:, terms].tocsc() for m in (benchmark.to_find, known)
            )
            scores = predictions[belongs][:, terms].tocsc()
            yield _Block(
                terms, truth, scores - scores * left_out if known.nnz else scores, left_out
            )

    def _by_terms(self, code: int) -> Iterator[_Block]:
        """All of an aspect's proteins, for some of its terms at a time."""
        (terms, *_), *matrices = zip(*self._by_proteins(code), strict=True)
        pairs_before = sum(scores.indptr[:-1].astype(np.int64) for scores in matrices[1])
        cuts = np.flatnonzero(np.diff(pairs_before // _BLOCK_PAIRS)) + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(terms)]):
            parts = ([part[:, start:stop] for part in matrix] for matrix in matrices)
            yield _Block(terms[start:stop], *(vstack(it, "csc") for it in parts))


def binned_rankings(benchmark: Benchmark, counts: NDArray[np.int64]) -> pl.DataFrame:
    """Scores in one bin count as tied. Bin 0 gets the pairs that had no score."""
    ontology, terms = benchmark.ontology, benchmark.terms_to_find
    codes, belongs = benchmark.term_aspects[terms], benchmark.members
    n_cases = belongs.sum(axis=0)[codes]
    if benchmark.known is not None:
        n_cases -= (benchmark.known.T @ belongs.astype(np.int64))[terms, codes]
    n_true = benchmark.to_find.sum(axis=0)[terms]
    cases, true = counts.astype(float)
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
