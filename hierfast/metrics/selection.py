"""Which reconciler is best on these scores, judged on proteins that it was not tuned on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from hierfast.methods import Method, get_method
from hierfast.metrics.measures import Floats, Sum, measure, merit, resampled, sign_of
from hierfast.metrics.report import TITLES
from hierfast.metrics.settings import Settings
from hierfast.metrics.text import format_table

GRIDS: dict[str, Sequence[Any]] = {
    "w": (0.5, 0.1, 0.3, 0.7, 0.9),
    "threshold": (0.5, 0.25, 0.1, None),
    "alpha": (1, 2, 4, 8, 16),
    "tau": (0.5, 0.2, 0.8),
}
"""The values tried for each parameter. A tie goes to the first, which is the default."""

_RESAMPLES = 5000
_ROUNDING = 1e-9


def candidates(method: str | Method) -> list[Method]:
    """A method object as it is, or a named method with every combination from `GRIDS`."""
    if isinstance(method, Method):
        return [method]
    tuned = [field.name for field in get_method(method).parameters() if field.name in GRIDS]
    return [
        get_method(method, **dict(zip(tuned, values, strict=True)))
        for values in product(*map(GRIDS.__getitem__, tuned))
    ]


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

    def offer(self, candidate: Method | None, sums: Floats, without: int | None = None) -> None:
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

    def score(sums: Floats) -> Floats:
        values = measure(sums, settings.metric, settings.norm)
        mean: Floats = np.average(
            values, axis=-1, weights=(sums[..., 0, Sum.PROTEINS] > 0) + 1e-300
        )
        return mean

    def gains(scores: Floats) -> Floats:
        return sign_of(settings.metric) * (scores[..., 1:] - scores[..., :1])

    def against_first(*runs: CrossValidation) -> tuple[Floats, Floats, Floats]:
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
    values = {field: getattr(method, field.name) for field in method.parameters()}
    return " ".join(
        f"{field.name}={value}"
        for field, value in values.items()
        if isinstance(value, str | float | int | None)
        and (field.name in GRIDS or value != field.default)
    )
