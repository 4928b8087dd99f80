"""Results for each term and level, and the measures that need one fixed threshold."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack

from hierfast.labelled import Scores, take
from hierfast.methods.dense import result_dtype
from hierfast.methods.method import require_fraction
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.hierarchical import hierarchical_measures, sweep_of
from hierfast.metrics.measures import f_measure, ratio
from hierfast.metrics.ranks import Ranking, rank_terms
from hierfast.ranking import filter_pairs


class Details:
    """The propagated `scores` of the benchmark's proteins, all in memory."""

    def __init__(self, benchmark: Benchmark, scores: Scores) -> None:
        self._benchmark = benchmark
        self._dtype: Any = result_dtype(scores.values.dtype)
        rows, parts = zip(*benchmark.prepare(scores), strict=True)
        found = np.concatenate(rows)
        places = np.full(len(benchmark.truth.proteins), -1)
        places[found] = np.arange(len(found))
        self._scores = take(vstack(parts, format="csr"), places)
        self._per_term: dict[tuple[float, float], pl.DataFrame] = {}

    def per_term(self, threshold: float, recall: float) -> pl.DataFrame:
        """Kept once made, since the results by level and by aspect start from it."""
        require_fraction("threshold", threshold)
        require_fraction("recall", recall)
        if (threshold, recall) not in self._per_term:
            self._per_term[threshold, recall] = self._rank_each_term(threshold, recall)
        return self._per_term[threshold, recall].clone()

    def _rank_each_term(self, threshold: float, recall: float) -> pl.DataFrame:
        ontology, frames = self._benchmark.ontology, []
        for aspect, terms, truth, scores, known in self._aspects():
            predicted = self._predicted(scores, threshold)
            n_true, n_predicted, hits = (
                m.sum(axis=0) for m in (truth, predicted, predicted * truth)
            )
            used = np.flatnonzero(n_true + n_predicted)
            precision, found = ratio(hits, n_predicted)[used], ratio(hits, n_true)[used]
            columns = {
                "aspect": aspect,
                "term": [ontology.terms[term] for term in terms[used]],
                "name": [ontology.names[term] for term in terms[used]],
                "depth": ontology.depths[terms[used]],
                "positives": n_true[used],
                "predicted": n_predicted[used],
                "precision": precision,
                "recall": found,
                "f": f_measure(precision, found),
                **_rank(truth[:, used], scores[:, used], known[:, used], None, recall)._asdict(),
            }
            frames.append(pl.DataFrame(columns).fill_nan(None))
        return pl.concat(frames)

    def micro(self, recall: float) -> dict[str, Ranking]:
        return {
            aspect: _rank(truth, scores, known, "micro", recall)
            for aspect, _, truth, scores, known in self._aspects()
        }

    def hierarchical(self, threshold: float) -> pl.DataFrame:
        benchmark, ontology = self._benchmark, self._benchmark.ontology
        closed = sweep_of(self._predicted(self._scores, threshold), ontology).close()
        ancestors, rows = ontology.parent_csr.transitive(), []
        for aspect, code in benchmark.aspects.items():
            predicted, true = (
                filter_pairs(part, ontology.aspect_codes[1][part.indices] == code)
                for part in (
                    m[benchmark.members[:, code]] for m in (closed, benchmark.truth.values)
                )
            )
            rows.append(
                {"aspect": aspect, **hierarchical_measures(predicted, true, ontology, ancestors)}
            )
        return pl.DataFrame(rows)

    def _predicted(self, scores: Any, threshold: float) -> Any:
        require_fraction("threshold", threshold)
        return scores >= max(self._dtype.type(threshold), np.finfo(self._dtype).smallest_subnormal)

    def _aspects(self) -> Iterator[tuple[Any, ...]]:
        """Each aspect's name, terms, truth, scores and known pairs."""
        benchmark = self._benchmark
        known = (
            csr_array(self._scores.shape, dtype=bool)
            if benchmark.known is None
            else benchmark.known
        )
        scores = self._scores - self._scores * known
        for aspect, code in benchmark.aspects.items():
            rows, terms = benchmark.members[:, code], np.flatnonzero(benchmark.term_aspects == code)
            yield aspect, terms, *(m[rows][:, terms] for m in (benchmark.to_find, scores, known))


def _rank(truth: Any, scores: Any, known: Any, average: Any, recall: float) -> Ranking:
    return rank_terms(truth, scores, average, recall=recall, n_left_out=known.sum(axis=0))
