"""Measures a new model on held-out proteins, and finds its thresholds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from hierfast.annotate.model import Validation
from hierfast.annotate.sources import HomologySource, Source
from hierfast.annotate.stacking import (
    BATCH_PROTEINS,
    SourceOutput,
    TermScores,
    combine,
    final_scores,
)
from hierfast.core.batches import progress
from hierfast.core.containers import Doubles, Mask, Positions
from hierfast.core.parallel import map_rows
from hierfast.core.propagation import is_sole_root
from hierfast.core.ranking import filter_pairs, first_values, row_indices
from hierfast.methods import Stack
from hierfast.metrics.curves import ThresholdCurves, threshold_curves
from hierfast.ontology import Ontology

ENSEMBLE = "ensemble"

_IDENTITY_BOUNDS = (0, 30, 40, 50, 70, 90, 100)
_NO_HIT = -1.0


@dataclass(frozen=True)
class HeldOut:
    """The sources' out-of-fold `outputs` for some `rows` of the reference, which has these `folds`.

    The outputs still list every neighbour, even the protein itself.
    """

    rows: Positions
    outputs: Sequence[SourceOutput]
    folds: Positions

    def __getitem__(self, kept: Positions) -> HeldOut:
        return HeldOut(self.rows[kept], [output[kept] for output in self.outputs], self.folds)

    def outputs_hiding(self, whole_fold: Mask | bool) -> list[SourceOutput]:
        """The outputs without each protein's hit on itself, or on its `whole_fold`."""
        whole_fold = np.broadcast_to(whole_fold, len(self.rows))

        def hide(output: SourceOutput) -> SourceOutput:
            if (near := output.similarity) is None:
                return output
            at = row_indices(near)
            is_in_fold = self.folds[near.indices] == self.folds[self.rows[at]]
            is_hidden = np.where(whole_fold[at], is_in_fold, near.indices == self.rows[at])
            return replace(output, similarity=filter_pairs(near, ~is_hidden))

        return list(map(hide, self.outputs))


@dataclass(frozen=True)
class Validator:
    """Scores held-out proteins as `predict` would, from the reference's `labels` by aspect."""

    ontology: Ontology
    labels: Mapping[str, csr_array]
    stack: Stack | None
    cluster_identity: float
    n_jobs: int | None

    def report(
        self,
        held_out: HeldOut,
        is_unseen: Mask,
        sources: Sequence[Source],
        evidence: Mapping[str, int],
        verbose: int,
    ) -> Validation:
        """In an aspect that the stack has learned, only a protein that `is_unseen` by it counts."""
        learned = [name or "all" for name in self.stack.model.aspects] if self.stack else []
        counts = {
            aspect: (np.diff(labels.indptr)[held_out.rows] > 0)
            & (is_unseen | (aspect not in learned))
            for aspect, labels in self.labels.items()
        }
        used = np.flatnonzero(np.any(list(counts.values()), axis=0))
        held_out, nobody = held_out[used], np.zeros(len(used), bool)
        outputs = held_out.outputs_hiding(whole_fold=True)
        subsets = {
            source.name: [it if it is shown else it.masked(nobody) for it in outputs]
            for source, shown in zip(sources, outputs, strict=True)
        } | {ENSEMBLE: outputs}
        scores = {
            name: self._scores(subsets[name]) for name in progress(subsets, verbose, "scores")
        }

        n_proteins, fmax, thresholds, by_identity = {}, {}, {}, []
        for aspect, labels in self.labels.items():
            own = np.flatnonzero(counts[aspect][used])
            best = {
                name: self._curves(it[own], labels[held_out.rows[own]]).best("f", ties="middle")
                for name, it in scores.items()
            }
            n_proteins[aspect], thresholds[aspect] = len(own), best[ENSEMBLE].threshold.item()
            fmax[aspect] = {name: it.value.item() for name, it in best.items()}
            if isinstance(sources[0], HomologySource):
                position = best[ENSEMBLE].position.item()
                bands = self._by_identity(held_out[own], scores[ENSEMBLE][own], labels, position)
                by_identity += [{"aspect": aspect} | band for band in bands]
        return Validation(evidence, n_proteins, fmax, thresholds, by_identity)

    def _by_identity(
        self, held_out: HeldOut, scores: Any, labels: csr_array, threshold_index: int
    ) -> Iterator[dict[str, Any]]:
        """Precision and recall by the identity of the best hit, which the first source gives.

        The `scores` are with whole folds hidden, and so all hits from the clusters' identity up.
        A protein that has such a hit is therefore counted again, with only itself hidden.
        """
        distant, close = (
            _best_identities(held_out.outputs_hiding(whole_fold)[0], labels)
            for whole_fold in (True, False)
        )
        again = np.flatnonzero((close >= self.cluster_identity) & (distant < self.cluster_identity))
        if len(again):
            close_scores = self._scores(held_out[again].outputs_hiding(whole_fold=False))
            scores = vstack([scores, close_scores], "csr")
        rows = np.append(held_out.rows, held_out.rows[again])
        for band, is_inside in _identity_bands(np.append(distant, close[again])):
            if len(inside := np.flatnonzero(is_inside)):
                curves = self._curves(scores[inside], labels[rows[inside]])
                n_predicted, precision, recall = (
                    curves.measure(name)[0, threshold_index].item() for name in ("n", "pr", "rc")
                )
                yield {
                    "best hit": band,
                    "proteins": len(inside),
                    "precision": precision if n_predicted else None,
                    "recall": recall,
                }

    def _scores(self, outputs: Sequence[SourceOutput]) -> Any:
        def score(rows: slice) -> csr_array:
            sources = [TermScores.of(output[rows], self.labels) for output in outputs]
            return final_scores(combine(sources, self.stack, self.ontology), self.ontology, 1)

        return map_rows(score, len(outputs[0].is_present), self.n_jobs, BATCH_PROTEINS)

    def _curves(self, scores: csr_array, labels: csr_array) -> ThresholdCurves:
        # Roots count only in an aspect that has several.
        roots = not is_sole_root(self.ontology)[labels.indices].any()
        return threshold_curves(scores, labels, self.ontology, roots=roots, n_jobs=self.n_jobs)


def _best_identities(homology: SourceOutput, labels: csr_array) -> Doubles:
    hits = homology.neighbours(labels)
    return np.where(np.diff(hits.indptr), first_values(homology.identity_with(hits)), _NO_HIT)


def _identity_bands(identities: Doubles) -> Iterator[tuple[str, Mask]]:
    """The name of each band of best-hit `identities`, and whether each identity lies in it."""
    yield "no hit", identities == _NO_HIT
    yield "not known", identities == 0
    percent = np.where(identities > 0, np.minimum((identities * 100).round(3), 99), -1)
    for low, high in pairwise(_IDENTITY_BOUNDS):
        yield f"{low}-{high}%", (low <= percent) & (percent < high)
