"""Learns an aspect's stacker from held-out proteins, and measures it on them.

A new protein may have a close relative in the reference or none, so each held-out protein
is looked at twice: *near*, with only itself taken out of the reference, and *far*, with
its whole fold taken out, and so its sequence cluster.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import vstack
from scipy.special import expit

from hierfast.learn.annotator.findings import (
    Candidates,
    Finding,
    Places,
    Reference,
    candidates,
    identities,
)
from hierfast.learn.annotator.scoring import BATCH_PROTEINS, as_matrix, consistent, tempered
from hierfast.learn.annotator.stacker import Stacker, fit_stacker
from hierfast.learn.annotator.validation import NO_HIT, Curves, identity_bands
from hierfast.learn.sparse_rows import firsts, values_at
from hierfast.learn.tasks import run_tasks
from hierfast.ontology import Ontology

_N_PAIRS = 80_000  # near the reference, and as many far from it
_PARTIAL_SHARE = 0.6


@dataclass(frozen=True)
class HeldOut:
    """The `findings` for some `rows` of the reference, whose `labels` are in one aspect."""

    ontology: Ontology
    labels: Any
    folds: Places
    rows: Places
    halves: Places
    findings: Sequence[Finding]
    random: np.random.Generator
    n_jobs: int | None

    @cached_property
    def _near(self) -> Reference:
        return Reference(self.labels, np.arange(len(self.folds)))

    @cached_property
    def _far(self) -> Reference:
        return Reference(self.labels, self.folds)

    @cached_property
    def _stackers(self) -> list[Stacker]:
        """For each half, the stacker that learned from the other."""
        samples = [
            sample
            for reference in (self._near, self._far)
            for findings, cases, share in self._views()
            for sample in self._samples(findings, reference, cases, share)
        ]
        inputs, truth, halves = map(np.concatenate, zip(*samples, strict=True))
        tasks = [
            (inputs[halves != half], truth[halves != half], seed)
            for half, seed in enumerate(self.random.spawn(2))
        ]
        return list(run_tasks(fit_stacker, tasks, self.n_jobs))

    def _views(self) -> Iterator[tuple[Sequence[Finding], Places, float]]:
        """Findings to learn from, for which proteins, and their share of the pairs.

        A new protein may lack any of the sources, so some are hidden in all views but the first.
        """
        n_sources, n_rows = len(self.findings), len(self.rows)
        yield self.findings, np.arange(n_rows), 1
        if n_sources > 1:
            alone = np.eye(n_sources, dtype=bool)[..., None].repeat(n_rows, axis=2)
            some = self.random.random((n_sources - 2, n_sources, n_rows)) < 0.5
            for shown in (masks := [*alone, *some]):
                cases = np.sort(self.random.permutation(n_rows)[:BATCH_PROTEINS])
                seen = list(map(Finding.only, self.findings, shown))
                yield seen, cases, _PARTIAL_SHARE / len(masks)

    def _samples(
        self, findings: Sequence[Finding], reference: Reference, cases: Places, share: float
    ) -> Iterator[tuple[NDArray[Any], ...]]:
        """The inputs, truth and half of pairs drawn from these `cases`."""
        for part, pairs in self._batches(findings, reference, cases):
            rows = part[pairs.rows]
            truth = values_at(self.labels, self.rows[rows], pairs.terms)
            # Fmax is a mean over proteins: a miss costs one over the number of true terms,
            # and a false alarm about one over the number of predicted ones.
            n_true = np.diff(self.labels.indptr)[self.rows[rows]]
            n_predicted = 1 + np.bincount(pairs.rows, expit(pairs.inputs[:, 0]))[pairs.rows]
            chances = 1 / np.where(truth, n_true, n_predicted)
            chances *= _N_PAIRS * share * len(part) / len(cases) / max(chances.sum(), 1)
            taken = self.random.random(len(rows)) < chances
            yield pairs.inputs[taken], truth[taken], self.halves[rows[taken]]

    @property
    def stacker(self) -> Stacker:
        return self._stackers[0].averaged_with(self._stackers[1])

    def curves(self) -> Iterator[Curves]:
        """Far from the reference: with each source alone, and then with all."""
        nobody = np.zeros(len(self.rows), bool)
        for source in self.findings:
            alone = [found if found is source else found.only(nobody) for found in self.findings]
            yield self._curves(self._scores(alone, self._far))
        yield self._curves(self._far_scores)

    def by_identity(self, threshold: float, cluster_identity: float) -> Iterator[dict[str, Any]]:
        """Precision and recall by the best hit of the first source.

        Hits at the clusters' identity and above are only to be had near the reference.
        """
        far, near = map(self._best_identities, (self._far, self._near))
        is_close = (near >= cluster_identity) & (far < cluster_identity)
        cases = np.append(np.arange(len(far)), np.flatnonzero(is_close))
        close_scores = self._scores(self.findings, self._near)[np.flatnonzero(is_close)]
        scores = vstack([self._far_scores, close_scores], "csr")
        for band, is_inside in identity_bands(np.append(far, near[is_close])):
            if len(inside := np.flatnonzero(is_inside)):
                curves = self._curves(scores[inside], cases[inside])
                yield {"best hit": band, "proteins": len(inside), **curves.at(threshold)}

    def _best_identities(self, reference: Reference) -> NDArray[Any]:
        hits = reference.neighbours(self.findings[0].similarity, self.rows)
        return np.where(np.diff(hits.indptr), firsts(identities(self.findings[0], hits)), NO_HIT)

    @cached_property
    def _far_scores(self) -> Any:
        return self._scores(self.findings, self._far)

    def _scores(self, findings: Sequence[Finding], reference: Reference) -> Any:
        blocks = []
        for part, pairs in self._batches(findings, reference, np.arange(len(self.rows))):
            by_half = [stacker(pairs.inputs) for stacker in self._stackers]
            values = tempered(
                pairs, np.choose(self.halves[part][pairs.rows], by_half), self.ontology
            )
            scores = as_matrix(pairs, values, (len(part), len(self.ontology)))
            blocks.append(consistent(scores, self.ontology, self.n_jobs))
        return vstack(blocks, "csr")

    def _batches(
        self, findings: Sequence[Finding], reference: Reference, cases: Places
    ) -> Iterator[tuple[Places, Candidates]]:
        for part in np.split(cases, range(BATCH_PROTEINS, len(cases), BATCH_PROTEINS)):
            yield part, candidates([it[part] for it in findings], reference, self.rows[part])

    def _curves(self, scores: Any, cases: Places | slice = slice(None)) -> Curves:
        return Curves(scores, self.labels[self.rows[cases]], self.ontology, self.n_jobs)
