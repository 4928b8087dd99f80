"""Everything that happens to a batch of scores between reading and writing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import hierfast as hf
from hierfast.api.files.tally import Tally, reconcile_counting
from hierfast.labelled import Annotations, Scores
from hierfast.methods import Method
from hierfast.ontology import Ontology

if TYPE_CHECKING:  # it loads SciPy, which a dense run does not need
    from hierfast.api.forbid import Bans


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
    def bans(self) -> "Bans | None":
        if self.forbidden is None and not self.forbidden_terms:
            return None
        from hierfast.api.forbid import Bans

        return Bans(self.ontology, self.forbidden_terms, self.forbidden)

    def apply(self, batch: Scores) -> tuple[Scores, Tally]:
        ontology, n_jobs = self.ontology, self.n_jobs
        batch, tally = reconcile_counting(
            self._allowed(batch), ontology, self.method, absent=self.absent, n_jobs=n_jobs
        )
        if self.bans:
            tally = replace(tally, n_restricted=self.bans.count_met(batch.proteins))
        if self.method.learns:  # to it, a score of 0 is only evidence
            batch = self._allowed(batch)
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
        return batch, tally

    def _allowed(self, batch: Scores) -> Scores:
        return replace(batch, values=self.bans.apply(batch)) if self.bans else batch
