"""The results of an evaluation, as tables by threshold, protein, term, level and aspect."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from hierfast.core.checks import require_choice, require_fraction
from hierfast.core.containers import Doubles, Positions, Scores
from hierfast.core.propagation import most_specific, propagate_matrix
from hierfast.core.ranking import filter_pairs
from hierfast.core.sweep import result_dtype
from hierfast.core.versions import current_versions
from hierfast.errors import InputError
from hierfast.metrics.benchmark import METRICS, Benchmark
from hierfast.metrics.curves import Optimum, ThresholdCurves
from hierfast.metrics.measures import (
    COLUMNS,
    Ranking,
    Sum,
    bootstrap_totals,
    f_measure,
    hierarchical_measures,
    merit,
    rank_one,
    rank_terms,
    ratio,
    scores_at,
    sign_of,
)
from hierfast.ontology import Ontology

Threshold = float | Literal["best"]

TITLES = {
    "f": "Fmax",
    "s": "Smin",
    "f_micro": "micro F",
    "f_w": "wFmax",
    "s_w": "wSmin",
    "f_micro_w": "micro wF",
}
_PER_TERM = ["precision", "recall", "f", "auroc", "average_precision", "precision_at_recall"]

_BLOCK_PAIRS = 1 << 22


class _Block(NamedTuple):
    """Three CSC matrices over some `terms`. The `known` pairs are removed from the other two."""

    terms: Positions
    truth: Any
    scores: Any
    known: Any


class Report:
    """What `hierfast.evaluate` found. Tables are Polars data frames.

    Attributes
    ----------
    aspects : list of str
        The aspects that have annotated proteins.
    averaged : list of str
        The aspects that `score` is the mean of: those with any prediction, or under a preset all.
    metrics : list of str
        The metrics that can be asked for; those weighted by IA end in ``_w``.
    settings : Settings
        The settings that were used, after the preset was applied.
    binned : polars.DataFrame or None
        If asked for, each term's AUROC and average precision from 256 bins of scores.
    """

    def __init__(
        self,
        benchmark: Benchmark,
        curves: ThresholdCurves,
        scores: Scores | None = None,
        bootstrap: int = 0,
        seed: int | None = 0,
    ) -> None:
        self.aspects, self.averaged = list(benchmark.aspects), curves.averaged
        self.metrics = [m for m in METRICS if benchmark.weights is not None or not m.endswith("_w")]
        self.settings = benchmark.settings
        self.binned = None if curves.bins is None else _binned_rankings(benchmark, curves.bins)
        self._benchmark, self._curves, self._scores = benchmark, curves, scores
        self._bootstrap, self._seed = bootstrap, seed
        self._per_term: dict[tuple[Threshold, float], pl.DataFrame] = {}

    @property
    def score(self) -> float:
        """The best value of ``settings.metric``, as a mean over the `averaged` aspects."""
        optimum = self.optimum(self.settings.metric)
        return float(np.mean([optimum[aspect] for aspect in self.averaged]))

    @property
    def fmax(self) -> dict[str, float]:
        """The highest protein-averaged F-measure, by aspect."""
        return self.optimum("f")

    @property
    def smin(self) -> dict[str, float]:
        """The least semantic distance by aspect: in bits given IA, and otherwise in terms."""
        return self.optimum("s_w" if "s_w" in self.metrics else "s")

    def optimum(self, metric: str) -> dict[str, float]:
        """Find the best value of a metric over the thresholds.

        Parameters
        ----------
        metric : str
            One of `metrics`.

        Returns
        -------
        dict
            The value in each aspect.
        """
        return dict(zip(self.aspects, self._optimum(metric).value.tolist(), strict=True))

    @property
    def curves(self) -> pl.DataFrame:
        """A row for each aspect and threshold that predicts anything, in cafaeval's columns."""
        merits = merit(self._curves.total, "f", self.settings.norm)
        return self._table.filter(np.isfinite(merits).ravel())

    def best(self, metric: str | None = None) -> pl.DataFrame:
        """Select each aspect's row of `curves` at its best threshold, the first if several tie.

        Parameters
        ----------
        metric : str, optional
            One of `metrics`, by default ``settings.metric``.

        Returns
        -------
        polars.DataFrame
            The rows, with the coverage at the lowest threshold as ``cov_max``.
        """
        metric = metric or self.settings.metric
        positions = self._optimum(metric).position
        firsts = np.arange(len(self.aspects)) * len(self.settings.thresholds)
        coverage = self._table["cov_w" if metric.endswith("_w") else "cov"].gather(firsts)
        rows: pl.DataFrame = self._table[firsts + positions]
        return rows.with_columns(cov_max=coverage)

    @cached_property
    def intervals(self) -> pl.DataFrame:
        """95% bootstrap intervals over proteins, for each metric's optimum and aspect."""
        if not self._bootstrap:
            raise InputError("Intervals need resamples: call evaluate with bootstrap=1000.")
        draws: dict[str, list[Doubles]] = {metric: [] for metric in self.metrics}
        for totals in bootstrap_totals(self._curves.sums, self._bootstrap, self._seed):
            is_drawn = totals[:, :, 0, 0, Sum.PROTEINS] > 0
            for metric, found in draws.items():
                best = sign_of(metric) * merit(totals, metric, self.settings.norm).max(axis=-1)
                found.append(np.where(is_drawn, best, np.nan))
        rows = []
        for metric, found in draws.items():
            bounds = np.nanquantile(np.concatenate(found), [0.025, 0.975], axis=0).T.tolist()
            for (aspect, value), interval in zip(self.optimum(metric).items(), bounds, strict=True):
                rows.append((aspect, metric, value, *interval))
        return pl.DataFrame(rows, ["aspect", "metric", "value", "low", "high"], orient="row")

    def per_protein(self, threshold: Threshold = "best") -> pl.DataFrame:
        """List each protein's errors, in each aspect in which it is evaluated.

        Parameters
        ----------
        threshold : float or "best"
            As in `per_term`.

        Returns
        -------
        polars.DataFrame
            The numbers of right, wrong and missed terms (``tp``, ``fp`` and ``fn``), precision
            and recall, which are null where undefined, and the most specific ``wrong`` and
            ``missed`` terms, joined by "|".
        """
        thresholds = self._thresholds(threshold)
        tables = (self._list_errors(aspect, thresholds[aspect]) for aspect in self.aspects)
        return pl.concat(tables).sort("protein", "aspect")

    def calibration(self) -> pl.DataFrame:
        """Compare the scores with how often they are right, in each tenth of their range.

        Returns
        -------
        polars.DataFrame
            For each aspect and tenth, from ``low`` to below ``high``: the number of ``pairs``
            that score above 0, their ``mean_score``, and their ``precision``, the fraction that
            is true. The last tenth includes 1.
        """
        edges, tables = np.arange(11) / 10, []
        for aspect, code in self._benchmark.aspects.items():
            sums = np.zeros((3, 10))
            for _, truth, scores, _ in self._by_proteins(code):
                given, true = (it.data[it.data > 0] for it in (scores, scores * truth))
                for total, values, weights in zip(
                    sums, (given, given, true), (None, given, None), strict=True
                ):
                    tenths = edges[1:-1].astype(self._dtype).searchsorted(values, "right")
                    total += np.bincount(tenths, weights, 10)
            mean_score, precision = sums[1:] / np.where(sums[0], sums[0], np.nan)
            columns = {
                "aspect": aspect,
                "low": edges[:-1],
                "high": edges[1:],
                "pairs": sums[0].astype(np.int64),
                "mean_score": mean_score,
                "precision": precision,
            }
            tables.append(pl.DataFrame(columns))
        return pl.concat(tables).fill_nan(None)

    def per_term(self, threshold: Threshold = 0.5, recall: float = 0.5) -> pl.DataFrame:
        """Measure each term that is true or predicted, on the proteins of its aspect.

        Parameters
        ----------
        threshold : float or "best"
            The score from which a term counts as predicted. "best" is each aspect's own, as in
            `best`.
        recall : float
            The recall that ``precision_at_recall`` must reach.

        Returns
        -------
        polars.DataFrame
            Precision, recall and F at `threshold`, then AUROC, average precision and the best
            precision at `recall` or more. Undefined values are null.
        """
        thresholds = self._thresholds(threshold)
        require_fraction("recall", recall)
        if (threshold, recall) not in self._per_term:  # `per_level` and `per_aspect` use it too
            self._per_term[threshold, recall] = pl.concat(
                self._measure_terms(aspect, block, thresholds[aspect], recall)
                for aspect, code in self._benchmark.aspects.items()
                for block in self._by_terms(code)
            )
        return self._per_term[threshold, recall].clone()

    def per_level(self, threshold: Threshold = 0.5, recall: float = 0.5) -> pl.DataFrame:
        """Average `per_term` at each depth, over the terms that have positives.

        Parameters
        ----------
        threshold, recall : optional
            As in `per_term`.

        Returns
        -------
        polars.DataFrame
            A row for each aspect and depth.
        """
        return self._means(["aspect", "depth"], threshold, recall).sort("aspect", "depth")

    def per_aspect(self, threshold: Threshold = 0.5, recall: float = 0.5) -> pl.DataFrame:
        """Average `per_term` in each aspect, and also rank all of its pairs together.

        Parameters
        ----------
        threshold, recall : optional
            As in `per_term`.

        Returns
        -------
        polars.DataFrame
            A row for each aspect, with the macro averages and the ``micro_`` rankings.
        """
        means = self._means(["aspect"], threshold, recall)
        micro = [
            (aspect, *map(float, self._rank_all_pairs(code, recall)))
            for aspect, code in self._benchmark.aspects.items()
        ]
        names = ["aspect", *(f"micro_{name}" for name in Ranking._fields)]
        table = pl.DataFrame(micro, names, orient="row").fill_nan(None)
        return means.join(table, "aspect", maintain_order="left")

    def hierarchical(self, threshold: Threshold = 0.5) -> pl.DataFrame:
        """Compute hierarchical precision, recall and F, and the H-loss.

        They use all terms, including roots and known ones.

        Parameters
        ----------
        threshold : float or "best"
            The score from which a term counts as predicted. "best" is each aspect's own, as in
            `best`.

        Returns
        -------
        polars.DataFrame
            A row for each aspect. The ``_leaf`` measures compare the paths of the most specific
            terms, and the ``_set`` measures (Kiritchenko's) compare the whole sets.
        """
        thresholds = self._thresholds(threshold)
        benchmark, ontology = self._benchmark, self._benchmark.ontology
        proteins = np.concatenate([rows for rows, _ in self._batches])
        ancestors, rows = ontology.parent_csr.transitive(), []
        for aspect, code in benchmark.aspects.items():
            parts = [self._predicted(part, thresholds[aspect]) for _, part in self._batches]
            sets = (
                propagate_matrix(vstack(parts, "csr"), ontology),
                benchmark.truth.values[proteins],
            )
            predicted, true = (
                filter_pairs(part, ontology.aspect_codes[1][part.indices] == code)
                for part in (matrix[benchmark.members[proteins, code]] for matrix in sets)
            )
            measures = hierarchical_measures(predicted, true, ontology, ancestors)
            rows.append({"aspect": aspect, **measures})
        return pl.DataFrame(rows)

    def to_dict(self) -> dict[str, Any]:
        """Convert the main results to plain types, for JSON.

        Returns
        -------
        dict
            The versions, the settings, the score and its aspects, each metric's best rows and
            any intervals.
        """
        found = {
            "versions": current_versions(self._benchmark.ontology),
            "settings": asdict(self.settings),
            "score": self.score,
            "averaged": self.averaged,
            "best": {metric: self.best(metric).to_dicts() for metric in self.metrics},
        }
        return found | ({"intervals": self.intervals.to_dicts()} if self._bootstrap else {})

    def __repr__(self) -> str:
        chosen = self.settings.metric
        weighted = ["f_w", "s_w"] if "f_w" in self.metrics else ["s"]
        cells = {
            metric: [f"{value:.3f}" for value in self.optimum(metric).values()]
            for metric in dict.fromkeys([chosen, "f", *weighted])
        }
        if self._bootstrap:
            for k, (*_, low, high) in enumerate(self.intervals.filter(metric=chosen).rows()):
                cells[chosen][k] += f" ({low:.3f}-{high:.3f})"
        suffix = "_w" * chosen.endswith("_w")
        rows = [
            {
                "aspect": best["ns"],
                "proteins": f"{self._curves.total[k, 0, 0, Sum.PROTEINS]:,.0f}",
                TITLES[chosen]: cells[chosen][k],
                "threshold": f"{best['tau']:g}",
                "coverage": f"{best['cov' + suffix]:.3f}",
                **{TITLES[metric]: texts[k] for metric, texts in cells.items()},
            }
            for k, best in enumerate(self.best().to_dicts())
        ]
        mean = f"Mean {TITLES[chosen]}: {self.score:.4f}"
        return f"{format_table(rows)}\n{mean}{note_on_mean(self.averaged, self._curves.unscored)}"

    def _optimum(self, metric: str) -> Optimum:
        require_choice("metric", metric, *self.metrics)
        return self._curves.best(metric)

    def _thresholds(self, threshold: Threshold) -> dict[str, float]:
        if threshold == "best":
            return dict(self.best().select("ns", "tau").rows())
        require_fraction("threshold", threshold)
        return dict.fromkeys(self.aspects, threshold)

    @cached_property
    def _table(self) -> pl.DataFrame:
        thresholds = self.settings.thresholds
        columns: dict[str, Any] = {
            "ns": [aspect for aspect in self.aspects for _ in thresholds],
            "tau": np.tile(thresholds, len(self.aspects)),
        }
        for suffix in ["", "_w"] if "f_w" in self.metrics else [""]:
            columns |= {it + suffix: self._curves.measure(it + suffix).ravel() for it in COLUMNS}
        return pl.DataFrame(columns)

    def _means(self, keys: list[str], threshold: Threshold, recall: float) -> pl.DataFrame:
        terms = self.per_term(threshold, recall).filter(pl.col("positives") > 0)
        groups = terms.group_by(keys, maintain_order=True)
        return groups.agg(pl.len().alias("terms"), pl.mean(*_PER_TERM))

    @cached_property
    def _batches(self) -> list[tuple[Positions, csr_array]]:
        """Rows of the truth and their propagated scores, in batches that let Ctrl-C through."""
        if self._scores is None:
            raise InputError("These results need all scores at once. Pass read_scores(path).")
        benchmark = self._benchmark
        batches = list(benchmark.prepare(self._scores))
        scored = np.concatenate([rows for rows, _ in batches])
        missed = np.setdiff1d(np.arange(len(benchmark.truth.proteins)), scored)
        nothing = csr_array((len(missed), len(benchmark.ontology)), dtype=batches[0][1].dtype)
        return [*batches, (missed, nothing)]

    def _rank_all_pairs(self, code: int, recall: float) -> Ranking:
        positives, stored, n_cases = [], [], 0
        for terms, truth, scores, known in self._by_proteins(code):
            positives.append(scores_at(scores, *truth.nonzero()))
            stored.append(scores.data)
            n_cases += truth.shape[0] * len(terms) - known.nnz
        return rank_one(np.concatenate(positives), map(np.sort, stored), n_cases, recall)

    def _measure_terms(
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

    def _list_errors(self, aspect: str, threshold: float) -> pl.DataFrame:
        benchmark, code = self._benchmark, self._benchmark.aspects[aspect]
        rows = np.concatenate([rows[benchmark.members[rows, code]] for rows, _ in self._batches])
        blocks = [
            (block.truth, self._predicted(block.scores, threshold))
            for block in self._by_proteins(code)
        ]
        true, predicted = (vstack(parts, "csr") for parts in zip(*blocks, strict=True))
        terms = np.flatnonzero(benchmark.term_aspects == code)
        tp, fp, fn = pl.col("tp"), pl.col("fp"), pl.col("fn")
        wrong, missed = predicted > true, true > predicted
        columns = {
            "protein": pl.Series(benchmark.truth.proteins, dtype=pl.String).gather(rows),
            "aspect": aspect,
            "threshold": float(threshold),
            "tp": (predicted * true).sum(axis=1),
            "fp": wrong.sum(axis=1),
            "fn": missed.sum(axis=1),
        }
        return pl.DataFrame(columns).with_columns(
            precision=(tp / (tp + fp)).fill_nan(None),
            recall=(tp / (tp + fn)).fill_nan(None),
            wrong=_most_specific_ids(wrong, terms, benchmark.ontology),
            missed=_most_specific_ids(missed, terms, benchmark.ontology),
        )

    @property
    def _dtype(self) -> Any:
        """That of the given scores. Thresholds are rounded to it, as the scores were."""
        assert self._scores is not None
        return result_dtype(self._scores.values.dtype)

    def _predicted(self, scores: Any, threshold: float) -> Any:
        """A score of 0 is never predicted."""
        return scores >= max(self._dtype.type(threshold), np.finfo(self._dtype).smallest_subnormal)

    def _by_proteins(self, code: int) -> Iterator[_Block]:
        """Yield one aspect's proteins and terms from each batch."""
        benchmark = self._benchmark
        terms, known = np.flatnonzero(benchmark.term_aspects == code), benchmark.known
        if known is None:
            known = csr_array(benchmark.to_find.shape, dtype=bool)
        for rows, predictions in self._batches:
            is_member = benchmark.members[rows, code]
            truth, left_out = (
                m[rows[is_member]][:, terms].tocsc() for m in (benchmark.to_find, known)
            )
            scores = predictions[is_member][:, terms].tocsc()
            scores = scores - scores * left_out if known.nnz else scores
            yield _Block(terms, truth, scores, left_out)

    def _by_terms(self, code: int) -> Iterator[_Block]:
        """Yield all of an aspect's proteins, for some of its terms at a time."""
        (terms, *_), *matrices = zip(*self._by_proteins(code), strict=True)
        pairs_before = sum(scores.indptr[:-1].astype(np.int64) for scores in matrices[1])
        cuts = np.flatnonzero(np.diff(pairs_before // _BLOCK_PAIRS)) + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(terms)]):
            parts = ([part[:, start:stop] for part in matrix] for matrix in matrices)
            yield _Block(terms[start:stop], *(vstack(it, "csc") for it in parts))


def _most_specific_ids(labels: Any, terms: Positions, ontology: Ontology) -> pl.Series:
    """Join the ids of each row's most specific `labels`, whose columns are these `terms`."""
    shape = labels.shape[0], len(ontology)
    whole = csr_array((labels.data, terms[labels.indices], labels.indptr), shape)
    leaves = most_specific(whole, ontology)
    ids = [ontology.terms[term] for term in leaves.indices.tolist()]
    rows = ["|".join(sorted(ids[start:stop])) for start, stop in pairwise(leaves.indptr.tolist())]
    return pl.Series(rows, dtype=pl.String)


def note_on_mean(averaged: Sequence[str], unscored: Sequence[str]) -> str:
    """A further line on how the aspects without predictions entered a mean, if there are any."""
    if not unscored:
        return ""
    rule = "includes" if unscored[0] in averaged else "leaves out"
    return f"\nThe mean {rule} the aspects without predictions: {', '.join(unscored)}."


def format_table(rows: Sequence[dict[str, str]], n_left: int = 1) -> str:
    """Lay out `rows` under their keys. All but the first `n_left` columns are right-aligned."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(widths[k]) if k < n_left else cell.rjust(widths[k])
            for k, cell in enumerate(line)
        ).rstrip()
        for line in lines
    )


def _binned_rankings(benchmark: Benchmark, counts: NDArray[np.int64]) -> pl.DataFrame:
    """Rank each term from its histogram, with a bin as a tie. Bin 0 takes the unscored pairs."""
    ontology, terms = benchmark.ontology, benchmark.terms_to_find
    codes, is_member = benchmark.term_aspects[terms], benchmark.members
    n_cases = is_member.sum(axis=0)[codes]
    if benchmark.known is not None:
        n_cases -= (benchmark.known.T @ is_member.astype(np.int64))[terms, codes]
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
