"""Everything that happens to a batch of scores between reading and writing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import hierfast as hf
from hierfast.api.files.tally import Tally, reconcile_counting
from hierfast.labelled import Annotations, Scores
from hierfast.methods import Method
from hierfast.ontology import Ontology


@dataclass(frozen=True)
class Pipeline:
    """Forbid, reconcile, map to a slim, select. The fields are those functions' arguments."""

    ontology: Ontology
    method: Method
    absent: Literal["unscored", "zero"] = "unscored"
    forbidden: Annotations | None = None
    forbidden_terms: Sequence[str] = ()
    slim: Sequence[str] | None = None
    min_score: float = 0
    most_specific: bool = False
    top: int | None = None
    per_aspect: bool = False
    cafa: bool = False
    """Whether to close the result upwards, as a submission must be."""
    n_jobs: int | None = None

    @property
    def selects(self) -> bool:
        return bool(self.min_score or self.most_specific or self.top)

    @cached_property
    def restricted(self) -> frozenset[str]:
        """The proteins that have forbidden terms of their own."""
        return frozenset(self.forbidden.proteins if self.forbidden else ())

    def apply(self, batch: Scores) -> tuple[Scores, Tally]:
        ontology, n_jobs = self.ontology, self.n_jobs
        n_restricted = len(self.restricted.intersection(batch.proteins))

        def allowed(scores: Scores) -> Scores:
            if n_restricted:
                scores = hf.forbid(scores, ontology, self.forbidden)
            if self.forbidden_terms:
                scores = hf.forbid(scores, ontology, self.forbidden_terms)
            return scores

        batch, tally = reconcile_counting(
            allowed(batch), ontology, self.method, absent=self.absent, n_jobs=n_jobs
        )
        if self.method.learns:  # to it, a score of 0 is only evidence
            batch = allowed(batch)
        if self.slim is not None:
            batch = hf.to_slim(batch, ontology, self.slim, n_jobs=n_jobs)
        if self.selects:
            batch = hf.select(
                batch,
                ontology,
                min_score=self.min_score,
                most_specific=self.most_specific,
                top=self.top,
                per_aspect=self.per_aspect,
                n_jobs=n_jobs,
            )
        if self.cafa:
            from hierfast.api.propagate import closed_upwards

            batch = closed_upwards(batch, ontology, n_jobs)
        return batch, replace(tally, n_restricted=n_restricted)
