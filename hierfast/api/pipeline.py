"""Everything that happens to a batch of scores between reading and writing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import hierfast as hf
from hierfast.api.tally import Tally
from hierfast.errors import InputError, examples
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
    n_jobs: int | None = None
    tally: Tally = field(default_factory=Tally)

    @property
    def selects(self) -> bool:
        return bool(self.min_score or self.most_specific or self.top)

    def run(self, batches: Iterable[Scores]) -> Iterator[Scores]:
        restricted = set(self.forbidden.proteins) if self.forbidden else set()
        met = not restricted
        for batch in batches:
            if restricted and not restricted.isdisjoint(batch.proteins):
                batch, met = hf.forbid(batch, self.ontology, self.forbidden), True
            yield self._apply(batch)
        if not met:
            raise InputError(
                f"The forbidden terms are for proteins like {examples(sorted(restricted))}, which "
                "the scores do not have. Use the same ids in both."
            )

    def _apply(self, batch: Scores) -> Scores:
        ontology, n_jobs = self.ontology, self.n_jobs
        if self.forbidden_terms:
            batch = hf.forbid(batch, ontology, self.forbidden_terms)
        batch = self.tally.reconcile(
            batch, ontology, self.method, absent=self.absent, n_jobs=n_jobs
        )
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
        return batch
