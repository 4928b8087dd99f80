"""How well a model did on proteins that it had not seen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfast.core.containers import Annotations, Scores, numbered_ids
from hierfast.learn.reconciler import middle_best
from hierfast.metrics.benchmark import Benchmark, Settings
from hierfast.metrics.curves import Groups, count_batch, to_sums
from hierfast.metrics.measures import measures
from hierfast.metrics.report import format_table
from hierfast.ontology import Ontology

ENSEMBLE = "ensemble"
NO_HIT = -1.0

_IDENTITY_BOUNDS = (0, 30, 40, 50, 70, 90, 100)


@dataclass(frozen=True, repr=False)
class Validation:
    """Figures from held-out proteins, each judged in the aspects in which it is annotated.

    Attributes
    ----------
    evidence : mapping
        The number of annotations with each evidence code; empty if they had none.
    n_proteins : mapping
        The held-out proteins of each aspect.
    fmax : mapping
        By aspect, then by source and ``"ensemble"``. Whole sequence clusters were held out.
    thresholds : mapping
        Where the ensemble reached each aspect's Fmax.
    by_identity : sequence of mappings
        Precision and recall at those thresholds, by the identity of a protein's best hit.
    """

    evidence: Mapping[str, int]
    n_proteins: Mapping[str, int]
    fmax: Mapping[str, Mapping[str, float]]
    thresholds: Mapping[str, float]
    by_identity: Sequence[Mapping[str, Any]]

    def __repr__(self) -> str:
        codes = ", ".join(f"{code} {count:,}" for code, count in self.evidence.items())
        fmax = [
            {"aspect": aspect, "proteins": f"{self.n_proteins[aspect]:,}"}
            | {name: f"{value:.3f}" for name, value in figures.items()}
            | {"threshold": f"{self.thresholds[aspect]:.2f}"}
            for aspect, figures in self.fmax.items()
        ]
        parts = [
            f"Evidence codes used: {codes or 'the annotations give none, so all were used'}",
            f"Fmax on held-out proteins:\n{format_table(fmax)}",
        ]
        if self.by_identity:
            rows = [{key: _cell(it) for key, it in row.items()} for row in self.by_identity]
            title = "At the threshold, by the identity of the best annotated hit:"
            parts.append(f"{title}\n{format_table(rows, n_left=2)}")
        else:
            parts.append(
                "Without sequences, close relatives could not be held out together. Expect less "
                "on proteins that have none among the annotated ones."
            )
        return "\n\n".join(parts)


def _cell(value: str | float | None) -> str:
    if isinstance(value, str | None):
        return value or "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


class Curves:
    """CAFA's measures at each threshold, for CSR `scores` and `labels` in one aspect."""

    def __init__(self, scores: Any, labels: Any, ontology: Ontology, n_jobs: int | None) -> None:
        ids = numbered_ids(0, labels.shape[0])
        roots_differ = not is_sole_root(ontology)[labels.indices].any()
        settings = Settings(roots=roots_differ, propagation="none")
        truth = Annotations(labels, ids, ontology.terms)
        benchmark = Benchmark(ontology, truth, settings, n_jobs=n_jobs)
        groups = Groups.dealt(benchmark, 16)
        counts = count_batch(benchmark, groups, Scores(scores, ids, ontology.terms))
        (code,) = benchmark.aspects.values()
        self._measures = measures(to_sums(benchmark, groups, counts)[:, code].sum(0), False, "cafa")
        self._thresholds = settings.thresholds

    @property
    def fmax(self) -> float:
        return float(self._measures["f"].max())

    @property
    def threshold(self) -> float:
        """The middle one of those at which Fmax is reached."""
        return float(self._thresholds[middle_best(self._measures["f"])])

    def at(self, threshold: float) -> dict[str, float | None]:
        place = np.abs(self._thresholds - threshold).argmin()
        covered, precision, recall = (float(self._measures[k][place]) for k in ("n", "pr", "rc"))
        return {"precision": precision if covered else None, "recall": recall}


def is_sole_root(ontology: Ontology) -> NDArray[np.bool_]:
    """Whether a term is its aspect's only root, and so says nothing about a protein."""
    codes, is_root = ontology.aspect_codes[1], ontology.depths == 0
    return np.asarray(is_root & (np.bincount(codes, is_root)[codes] == 1))


def identity_bands(identities: NDArray[Any]) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    """The name of each band of best-hit `identities`, and whether each lies in it."""
    yield "no hit", identities == NO_HIT
    yield "not known", identities == 0
    percent = np.where(identities > 0, np.minimum((identities * 100).round(3), 99), -1)
    for low, high in pairwise(_IDENTITY_BOUNDS):
        yield f"{low}-{high}%", (low <= percent) & (percent < high)
