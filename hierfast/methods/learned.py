"""What the reconcilers that learn from held-out scores share."""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from hierfast.core.sweep import Job
from hierfast.errors import InputError, counted, examples
from hierfast.methods.method import Method, Record
from hierfast.methods.projection import Isotonic
from hierfast.ontology import Ontology

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step
    from hierfast.methods.evidence import HeldOut

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class LearnedMethod(Method):
    """A reconciler that is fitted first, and whose result `Isotonic` makes consistent.

    Attributes
    ----------
    model
        What `fit` learned, or None. It knows its ``terms`` by id, so it serves any
        columns, and other releases of the ontology.
    """

    learns = True

    model: Any = field(default=None, repr=False)

    @abstractmethod
    def learn(self, held: HeldOut) -> Any:
        """The `model`."""

    @abstractmethod
    def _step(self, job: Job, slots: NDArray[np.int32], record: Record | None) -> Step:
        """What comes before the projection. The model's terms are at `slots`, or at -1."""

    @property
    def relative_cost(self) -> int:
        return Isotonic().relative_cost

    def fit(
        self,
        scores: Any,
        Y: Any,
        ontology: Ontology,
        terms: Sequence[str] | None = None,
        *,
        annotated: NDArray[np.bool_] | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        from hierfast.methods.evidence import HeldOut

        return self.fitted(HeldOut.checked(scores, Y, ontology, terms, annotated, n_jobs))

    def fitted(self, held: HeldOut) -> Self:
        """A copy that has learned from `held`, and from nothing else."""
        return replace(self, model=self.learn(held))

    def steps(self, job: Job) -> list[Step]:
        return self.recording_steps(job, None)

    def recording_steps(self, job: Job, record: Record | None) -> list[Step]:
        if self.model is None:
            raise InputError(
                f"The method {self.name!r} learns from held-out scores, and is not fitted. Use "
                f"the result of hierfast.fit_method({self.name!r}, scores, truth, ontology), "
                "or give --fit-on SCORES TRUTH on the command line."
            )
        slots = job.plan.cached(self.model.terms, lambda: self._locate(job))
        return [self._step(job, slots, record), *job.steps_of(Isotonic())]

    def _locate(self, job: Job) -> NDArray[np.int32]:
        plan, terms = job.plan, self.model.terms
        slots = plan.term_slots[job.ontology.locate(terms)]
        if slots.max() < 0:
            raise InputError(
                f"The method {self.name!r} was fitted on other terms ({examples(terms)}) than "
                f"these ({examples(plan.columns)}). Fit it on scores for the same terms."
            )
        if len(others := np.setdiff1d(job.scored_slots(), slots)):
            logger.warning(
                "%s has learned nothing about %s: %s",
                self.name,
                counted(len(others), "term"),
                examples([plan.columns[column] for column in plan.slot_columns[others]]),
            )
        return slots
