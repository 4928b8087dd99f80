"""The ground truth, prepared once for any number of predictions."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hierfast.errors import InputError, examples
from hierfast.labelled import Annotations, Places, Scores, on_whole_ontology
from hierfast.methods.dense import working_dtype
from hierfast.methods.method import Job
from hierfast.methods.sparse import SparseSweep
from hierfast.metrics.settings import Settings
from hierfast.ontology import Ontology
from hierfast.ontology.plan import plan_for
from hierfast.ranking import at_least, trimmed

_BATCH_SCORES = 1 << 22


def annotated_aspects(labels: Any, ontology: Ontology) -> Any:
    """Protein x aspect code: whether the boolean `labels` over ``ontology.terms`` have any."""
    aspects, codes = ontology.aspect_codes
    return labels @ (codes[:, None] == np.arange(len(aspects)))


def no_shared_protein(scored: Collection[str], annotated: Collection[str]) -> InputError:
    return InputError(
        f"The scores ({examples(scored) or 'none'}) and the truth ({examples(annotated)}) "
        "share no protein. Use the same ids in both."
    )


@dataclass(frozen=True, eq=False)
class Benchmark:
    """What predictions are scored against.

    Attributes
    ----------
    truth : Annotations
        Closed upwards, over ``ontology.terms``.
    known : csr_array or None
        The pairs to leave out, closed upwards, with the rows and columns of `truth`.
    of_interest : ndarray of bool or None
        The terms to keep.
    weights : ndarray or None
        Each term's information accretion.
    """

    ontology: Ontology
    truth: Annotations
    settings: Settings
    known: Any = None
    of_interest: NDArray[np.bool_] | None = None
    weights: NDArray[np.float64] | None = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        self.settings.require_ia(self.weights)
        if not self.aspects:
            raise InputError("The truth has no annotation left to score against.")

    @cached_property
    def term_aspects(self) -> NDArray[np.int32]:
        """Each term's aspect code, or -1 if it is not evaluated."""
        kept = (self.ontology.depths > 0) | self.settings.roots
        if self.of_interest is not None:
            kept &= self.of_interest
        return np.where(kept, self.ontology.aspect_codes[1], -1).astype(np.int32)

    @cached_property
    def to_find(self) -> Any:
        """The true pairs that are not known."""
        return self.truth.values if self.known is None else self.truth.values > self.known

    @cached_property
    def true_weights(self) -> NDArray[np.float64]:
        """Protein x aspect x (plain, weighted): the weight to find, or -1 outside the benchmark.

        A protein belongs to each aspect in which it is annotated. With known terms or
        terms of interest, the annotation must be to an evaluated term that has weight.
        """
        aspects, codes = self.ontology.aspect_codes
        in_aspect = self.term_aspects[:, None] == np.arange(len(aspects))
        weights = np.ones(len(codes)) if self.weights is None else self.weights

        def weigh(labels: Any) -> NDArray[np.float64]:
            return np.stack([labels @ (in_aspect * w) for w in (1.0, weights[:, None])], axis=2)

        totals = weigh(self.to_find)
        if self._is_partial:
            totals[weigh(self.truth.values) == 0] = -1
        else:
            totals[~annotated_aspects(self.truth.values, self.ontology)] = -1
        return totals

    @cached_property
    def members(self) -> NDArray[np.bool_]:
        """Protein x aspect: whether it belongs."""
        return self.true_weights[:, :, 0] >= 0

    @property
    def counted(self) -> NDArray[np.bool_]:
        """Whether a protein is among those that means are taken over, like `true_weights`.

        As in the partial-knowledge evaluator, one with nothing left to find is not,
        though its false predictions count.
        """
        return self.true_weights > 0 if self._is_partial else self.true_weights >= 0

    @property
    def _is_partial(self) -> bool:
        return self.known is not None or self.of_interest is not None

    @cached_property
    def aspects(self) -> dict[str, int]:
        """The code of each aspect that has proteins; "all" where terms have no namespace."""
        used = self.counted[:, :, 0].sum(axis=0)
        names = self.ontology.aspect_codes[0]
        return {name or "all": code for code, name in enumerate(names) if used[code]}

    @cached_property
    def terms_to_find(self) -> Places:
        """The evaluated terms that some protein has still to be given."""
        return np.flatnonzero((self.to_find.sum(axis=0) > 0) & (self.term_aspects >= 0))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {protein: row for row, protein in enumerate(self.truth.proteins)}

    def prepare(self, scores: Scores, floor: float = 0) -> Iterator[tuple[Places, Any]]:
        """The truth's rows and their capped and propagated predictions, a batch at a time.

        Scores below `floor` are of no interest to the caller, and may be left out.
        """
        rows = np.fromiter(map(self._rows.get, scores.proteins, repeat(-1)), np.intp)
        width = scores.values.nnz // max(len(rows), 1) if scores.is_sparse else len(scores.terms)
        step = _BATCH_SCORES // (width + 64) + 1
        if not scores.is_sparse:
            plan_for(self.ontology, scores.terms)  # checks and reports the columns, once
        scores.require_within(0, 1)
        shared = np.flatnonzero(rows >= 0)
        for start in range(0, len(shared), step):
            chosen, batch = shared[start : start + step], scores
            if len(chosen) < len(rows):
                proteins = [scores.proteins[row] for row in chosen]
                batch = Scores(scores.values[chosen], proteins, scores.terms)
            yield rows[chosen], self._propagated(batch, floor)

    def _propagated(self, scores: Scores, floor: float) -> Any:
        ontology, settings = self.ontology, self.settings
        filling = settings.propagation == "fill"
        floor = 0 if filling else floor  # under "fill", even a low score hides what is below it
        listed = at_least(scores, 0 if scores.is_sparse else floor)
        job = Job(ontology, plan_for(ontology), working_dtype(listed.values.dtype))
        listed = on_whole_ontology(listed, ontology, report=False)
        pairs = trimmed(listed, ontology, settings.max_terms, per_aspect=True, floor=floor).values
        if settings.propagation == "none":
            return pairs
        sweep = SparseSweep(job, pairs, scores.proteins, filling, self.n_jobs)
        return sweep.run([] if filling else [job.kernels.BottomUp()])

    def with_settings(self, **changes: Any) -> Benchmark:
        return replace(self, settings=replace(self.settings, **changes))
