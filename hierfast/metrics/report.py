"""The results of an evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from hierfast.core.checks import require_choice
from hierfast.core.containers import Doubles, Scores
from hierfast.errors import InputError
from hierfast.metrics.benchmark import METRICS, Benchmark
from hierfast.metrics.measures import Sum, measures, merit, resampled, sign_of
from hierfast.metrics.ranks import Ranking

if TYPE_CHECKING:
    from hierfast.metrics.details import Details

TITLES = {
    "f": "Fmax",
    "s": "Smin",
    "f_micro": "micro F",
    "f_w": "wFmax",
    "s_w": "wSmin",
    "f_micro_w": "micro wF",
}
_PER_TERM = ["precision", "recall", "f", "auroc", "average_precision", "precision_at_recall"]


class Report:
    """What `hierfast.evaluate` found. Tables are Polars data frames.

    Attributes
    ----------
    aspects : list of str
    metrics : list of str
        The metrics that can be asked for; those weighted by IA end in ``_w``.
    settings : Settings
    binned : polars.DataFrame or None
        If asked for, each term's AUROC and average precision from 256 bins of scores.
    """

    binned: pl.DataFrame | None = None

    def __init__(
        self,
        benchmark: Benchmark,
        sums: Doubles,
        scores: Scores | None = None,
        bootstrap: int = 0,
        seed: int | None = 0,
    ) -> None:
        self.aspects = list(benchmark.aspects)
        self.metrics = [m for m in METRICS if benchmark.weights is not None or not m.endswith("_w")]
        self.settings = benchmark.settings
        self._benchmark, self._scores = benchmark, scores
        self._sums = sums
        self._total = self._sums.sum(axis=0)
        self._bootstrap, self._seed = bootstrap, seed

    @property
    def score(self) -> float:
        """The best value of ``settings.metric``, averaged over the aspects."""
        return float(np.mean(list(self.optimum(self.settings.metric).values())))

    @property
    def fmax(self) -> dict[str, float]:
        """The highest protein-averaged F-measure, by aspect."""
        return self.optimum("f")

    @property
    def smin(self) -> dict[str, float]:
        """The least semantic distance by aspect: in bits given IA, and otherwise in terms."""
        return self.optimum("s_w" if "s_w" in self.metrics else "s")

    def optimum(self, metric: str) -> dict[str, float]:
        """The best value of `metric` over the thresholds, by aspect."""
        values = sign_of(metric) * self._merit(self._total, metric).max(axis=-1) + 0.0
        return dict(zip(self.aspects, values.tolist(), strict=True))

    @property
    def curves(self) -> pl.DataFrame:
        """A row for each aspect and threshold that predicts anything, in cafaeval's columns."""
        return self._table.filter(np.isfinite(self._merit(self._total, "f")).ravel())

    def best(self, metric: str | None = None) -> pl.DataFrame:
        """Each aspect's row at the best threshold for `metric`, and its highest coverage."""
        metric = metric or self.settings.metric
        merits = self._merit(self._total, metric)
        firsts = np.arange(len(merits)) * merits.shape[1]
        coverage = self._table["cov_w" if metric.endswith("_w") else "cov"].gather(firsts)
        rows: pl.DataFrame = self._table[firsts + merits.argmax(axis=1)]
        return rows.with_columns(cov_max=coverage)

    @cached_property
    def intervals(self) -> pl.DataFrame:
        """95% bootstrap intervals over proteins, for each metric's optimum and aspect."""
        if not self._bootstrap:
            raise InputError("Intervals need resamples: call evaluate with bootstrap=1000.")
        draws: dict[str, list[Doubles]] = {metric: [] for metric in self.metrics}
        for totals in resampled(self._sums, self._bootstrap, self._seed):
            is_drawn = totals[:, :, 0, 0, Sum.PROTEINS] > 0
            for metric, found in draws.items():
                best = sign_of(metric) * self._merit(totals, metric).max(axis=-1)
                found.append(np.where(is_drawn, best, np.nan))
        rows = []
        for metric, found in draws.items():
            for (aspect, value), drawn in zip(
                self.optimum(metric).items(), np.concatenate(found).T, strict=True
            ):
                low, high = np.nanquantile(drawn, [0.025, 0.975]).tolist()
                rows.append(
                    {"aspect": aspect, "metric": metric, "value": value, "low": low, "high": high}
                )
        return pl.DataFrame(rows)

    def per_term(self, threshold: float = 0.5, recall: float = 0.5) -> pl.DataFrame:
        """Each term that is true or predicted: precision, recall and F at `threshold`,
        then AUROC, average precision and the best precision that reaches `recall`.

        A term is judged on the proteins of its aspect. Undefined values are null.
        """
        return self._details.per_term(threshold, recall)

    def per_level(self, threshold: float = 0.5, recall: float = 0.5) -> pl.DataFrame:
        """The means of `per_term` at each depth, over the terms that have positives."""
        return self._means(["aspect", "depth"], threshold, recall).sort("aspect", "depth")

    def per_aspect(self, threshold: float = 0.5, recall: float = 0.5) -> pl.DataFrame:
        """The macro means of `per_term` for each aspect, and the micro rankings."""
        means = self._means(["aspect"], threshold, recall)
        micro = [
            (aspect, *map(float, self._details.micro(code, recall)))
            for aspect, code in self._benchmark.aspects.items()
        ]
        names = ["aspect", *(f"micro_{name}" for name in Ranking._fields)]
        table = pl.DataFrame(micro, names, orient="row").fill_nan(None)
        return means.join(table, "aspect", maintain_order="left")

    def hierarchical(self, threshold: float = 0.5) -> pl.DataFrame:
        """Hierarchical precision, recall and F, and the H-loss, for each aspect.

        ``_leaf`` measures compare the most specific terms' paths, and ``_set`` measures
        (Kiritchenko's) the whole sets. They use all terms, roots and known ones too.
        """
        return self._details.hierarchical(threshold)

    def to_dict(self) -> dict[str, Any]:
        """The settings, the score and the best rows, as plain types for JSON."""
        found = {
            "settings": asdict(self.settings),
            "score": self.score,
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
                "proteins": f"{self._total[k, 0, 0, Sum.PROTEINS]:,.0f}",
                TITLES[chosen]: cells[chosen][k],
                "threshold": f"{best['tau']:g}",
                "coverage": f"{best['cov' + suffix]:.3f}",
                **{TITLES[metric]: texts[k] for metric, texts in cells.items()},
            }
            for k, best in enumerate(self.best().to_dicts())
        ]
        return f"{format_table(rows)}\nMean {TITLES[chosen]}: {self.score:.4f}"

    def _merit(self, sums: Doubles, metric: str) -> Doubles:
        require_choice("metric", metric, *self.metrics)
        return merit(sums, metric, self.settings.norm)

    @cached_property
    def _table(self) -> pl.DataFrame:
        thresholds = self.settings.thresholds
        columns: dict[str, Any] = {
            "ns": [aspect for aspect in self.aspects for _ in thresholds],
            "tau": np.tile(thresholds, len(self.aspects)),
        }
        for suffix in ["", "_w"] if "f_w" in self.metrics else [""]:
            found = measures(self._total, bool(suffix), self.settings.norm)
            columns |= {name + suffix: values.ravel() for name, values in found.items()}
        return pl.DataFrame(columns)

    def _means(self, keys: list[str], threshold: float, recall: float) -> pl.DataFrame:
        terms = self.per_term(threshold, recall).filter(pl.col("positives") > 0)
        return terms.group_by(keys, maintain_order=True).agg(
            pl.len().alias("terms"), pl.mean(*_PER_TERM)
        )

    @cached_property
    def _details(self) -> Details:
        from hierfast.metrics.details import Details

        if self._scores is None:
            raise InputError("These results need all scores at once. Pass read_scores(path).")
        return Details(self._benchmark, self._scores)


def format_table(rows: Sequence[dict[str, str]], n_left: int = 1) -> str:
    """Rows under their keys, with all but the first `n_left` columns flush right."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(widths[k]) if k < n_left else cell.rjust(widths[k])
            for k, cell in enumerate(line)
        ).rstrip()
        for line in lines
    )
