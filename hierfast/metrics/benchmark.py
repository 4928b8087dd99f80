"""The ground truth and the settings of an evaluation, prepared once for any predictions."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from itertools import filterfalse, repeat
from math import ceil
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hierfast.core.checks import require_choice, require_count
from hierfast.core.containers import (
    Annotations,
    Doubles,
    Mask,
    Positions,
    Scores,
    check_unique,
    expand_to_ontology,
)
from hierfast.core.files import FilePath, is_path
from hierfast.core.propagation import annotated_aspects, propagate_matrix
from hierfast.core.protein_ids import ProteinIndex, report_unmatched
from hierfast.core.ranking import at_least, keep_top
from hierfast.core.sweep import FillAbsent, Sweep
from hierfast.errors import InputError, examples
from hierfast.io.lookups import read_term_values
from hierfast.ontology import Ontology
from hierfast.ontology.ontology import report_matches
from hierfast.ontology.plan import as_ids, plan_for
from hierfast.transforms.inputs import Input, LabelsLike, Shaped, is_frame
from hierfast.transforms.propagate import read_truth, slim_terms

Propagation = Literal["max", "fill", "none"]
Norm = Literal["cafa", "pred", "gt"]
MaxTerms = int | Literal["preset"] | None
TermWeights = Mapping[str, float] | Shaped | ArrayLike | FilePath

METRICS = ("f", "s", "f_micro", "f_w", "s_w", "f_micro_w")
"""What can be maximised over the thresholds, or for ``s`` minimised. ``_w`` is weighted."""

PRESETS: dict[str, dict[str, Any]] = {
    "cafa5": {"propagation": "fill", "step": 0.001, "max_terms": 500, "metric": "f_w"},
    "lafa": {"propagation": "fill", "roots": False, "metric": "f_micro_w"},
}

_BATCH_SCORES = 1 << 22

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The choices that `hierfast.evaluate` documents."""

    propagation: Propagation = "max"
    norm: Norm = "cafa"
    step: float = 0.01
    roots: bool = True
    max_terms: int | None = None
    metric: str = "f"
    preset: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        require_choice("propagation", self.propagation, "max", "fill", "none")
        require_choice("norm", self.norm, "cafa", "pred", "gt")
        require_choice("metric", self.metric, *METRICS)
        if not (isinstance(self.step, Real) and 1e-5 <= self.step < 1):
            raise InputError(f"step is {self.step!r}. Give a number from 0.00001 to below 1.")
        if self.max_terms is not None:
            require_count("max_terms", self.max_terms)

    @classmethod
    def of(
        cls, preset: str | None = None, max_terms: MaxTerms = "preset", **changes: Any
    ) -> Settings:
        """Take the settings of `preset`, or the defaults, with those `changes` that are not None.

        For `max_terms`, None is a setting of its own: it lifts the preset's limit.
        """
        if preset is not None:
            require_choice("preset", preset, *PRESETS)
        changes = {name: value for name, value in changes.items() if value is not None}
        if max_terms != "preset":
            changes["max_terms"] = max_terms
        return cls(**PRESETS.get(preset or "", {}) | changes, preset=preset)

    def ontology_for(self, ontology: Ontology) -> Ontology:
        """The ontology to read the inputs with. No challenge follows ``replaced_by``."""
        return ontology.without_replacements if self.preset else ontology

    def require_ia(self, ia: object) -> None:
        """Refuse a weighted metric without its weights."""
        if ia is None and self.metric.endswith("_w"):
            raise InputError(
                f"The metric {self.metric} is weighted by information accretion. "
                "Give that with ia= or --ia; `hierfast ia` computes it."
            )

    @cached_property
    def thresholds(self) -> Doubles:
        """The multiples of `step` below 1, each the float nearest to its decimal."""
        step = Decimal(str(self.step))
        return np.array([float(k * step) for k in range(1, ceil(1 / step))])


@dataclass(frozen=True, eq=False)
class Benchmark:
    """The truth that predictions are scored against, and the rules for scoring them.

    Attributes
    ----------
    truth : Annotations
        The propagated labels, over ``ontology.terms``.
    known : csr_array or None
        The propagated pairs to leave out, with the rows and columns of `truth`.
    of_interest : ndarray of bool or None
        Whether each term is to be evaluated.
    weights : ndarray or None
        Each term's information accretion.
    """

    ontology: Ontology
    truth: Annotations
    settings: Settings
    known: Any = None
    of_interest: Mask | None = None
    weights: Doubles | None = None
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
    def true_weights(self) -> Doubles:
        """The number and the total weight of the terms to find, by protein and aspect.

        The shape is (n_proteins, n_aspects, 2), and -1 marks an aspect in which a protein is
        not evaluated, because it has no annotation there. With known terms or terms of
        interest, it needs an annotation to an evaluated term whose weight is above 0.
        """
        aspects, codes = self.ontology.aspect_codes
        in_aspect = self.term_aspects[:, None] == np.arange(len(aspects))
        weights = np.ones(len(codes)) if self.weights is None else self.weights

        def weigh(labels: Any) -> Doubles:
            return np.stack([labels @ (in_aspect * w) for w in (1.0, weights[:, None])], axis=2)

        totals = weigh(self.to_find)
        if self._is_partial:
            totals[weigh(self.truth.values) == 0] = -1
        else:
            totals[~annotated_aspects(self.truth.values, self.ontology)] = -1
        return totals

    @cached_property
    def members(self) -> Mask:
        """Whether each protein is evaluated in each aspect."""
        return self.true_weights[:, :, 0] >= 0

    @property
    def counted(self) -> Mask:
        """Whether a protein counts in the denominators of the means, shaped like `true_weights`.

        As in cafaeval-protea, a protein with nothing left to find does not, although its
        false predictions count.
        """
        return self.true_weights > 0 if self._is_partial else self.true_weights >= 0

    @property
    def _is_partial(self) -> bool:
        """Whether proteins count by the rules of cafaeval-protea, which LAFA always uses."""
        is_restricted = self.known is not None or self.of_interest is not None
        return is_restricted or self.settings.preset == "lafa"

    @cached_property
    def aspects(self) -> dict[str, int]:
        """The code of each aspect that has proteins; "all" where terms have no namespace."""
        used = self.counted[:, :, 0].sum(axis=0)
        names = self.ontology.aspect_codes[0]
        return {name or "all": code for code, name in enumerate(names) if used[code]}

    @cached_property
    def terms_to_find(self) -> Positions:
        """The evaluated terms that are true, and not known, for at least one protein."""
        return np.flatnonzero((self.to_find.sum(axis=0) > 0) & (self.term_aspects >= 0))

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of each protein of the truth."""
        return {protein: row for row, protein in enumerate(self.truth.proteins)}

    def prepare(self, scores: Scores, floor: float = 0) -> Iterator[tuple[Positions, Any]]:
        """Yield batches of the truth's row indices, and their capped and propagated scores.

        Scores below `floor` are of no interest to the caller, and may be left out.
        """
        rows = np.fromiter(map(self.rows.get, scores.proteins, repeat(-1)), np.intp)
        width = scores.values.nnz // max(len(rows), 1) if scores.is_sparse else len(scores.terms)
        step = _BATCH_SCORES // (width + 64) + 1
        if not scores.is_sparse:
            plan_for(self.ontology, scores.terms)  # checks and reports the columns, once
        scores.require_within(0, 1)
        matched = np.flatnonzero(rows >= 0)
        for start in range(0, len(matched), step):
            chosen, batch = matched[start : start + step], scores
            if len(chosen) < len(rows):
                proteins = [scores.proteins[row] for row in chosen]
                batch = Scores(scores.values[chosen], proteins, scores.terms)
            yield rows[chosen], self._propagated(batch, floor)

    def _propagated(self, scores: Scores, floor: float) -> Any:
        ontology, settings = self.ontology, self.settings
        filling = settings.propagation == "fill"
        floor = 0 if filling else floor  # even a low score keeps "fill" from filling its term
        listed = at_least(scores, 0 if scores.is_sparse else floor)
        listed = expand_to_ontology(listed, ontology, report=False)
        pairs = keep_top(listed, ontology, settings.max_terms, per_aspect=True, floor=floor).values
        if settings.propagation == "none":
            return pairs
        if not filling:
            return propagate_matrix(pairs, ontology, proteins=scores.proteins, n_jobs=self.n_jobs)
        sweep = Sweep(pairs, ontology, proteins=scores.proteins, n_jobs=self.n_jobs)
        return sweep.apply(FillAbsent())


def make_benchmark(
    truth: LabelsLike | FilePath,
    ontology: Ontology,
    settings: Settings,
    scores: Input | None = None,
    ia: TermWeights | None = None,
    known: LabelsLike | FilePath | None = None,
    terms_of_interest: Iterable[str] | FilePath | None = None,
    n_jobs: int | None = None,
) -> Benchmark:
    """Read the arguments of `evaluate`. Labels without ids take those of the `scores`."""
    labels = read_truth(truth, ontology, scores, n_jobs)
    check_unique(labels.proteins)
    known_pairs = None
    if known is not None:
        earlier = read_truth(known, ontology, scores, n_jobs)
        earlier = ProteinIndex(labels.proteins).rename_rows(earlier)
        if earlier.proteins and set(earlier.proteins).isdisjoint(labels.proteins):
            logger.warning(
                "The known terms change nothing: their proteins (%s) are not in the truth.",
                examples(earlier.proteins),
            )
        else:
            others = list(filterfalse(set(labels.proteins).__contains__, earlier.proteins))
            report_unmatched(others, "with known terms had no truth", level=logging.INFO)
        known_pairs = earlier.align(labels.proteins).values
    of_interest = None
    if terms_of_interest is not None:
        wanted = slim_terms(ontology, terms_of_interest, "terms_of_interest")
        of_interest = np.zeros(len(ontology), bool)
        of_interest[ontology.locate(wanted)] = True
    weights = None if ia is None else _weights(ia, ontology, scores)
    return Benchmark(ontology, labels, settings, known_pairs, of_interest, weights, n_jobs)


def _weights(ia: Any, ontology: Ontology, scores: Input | None) -> Doubles:
    """Give each of ``ontology.terms`` its value in `ia`, or 0 if it has none."""
    given: Any = read_term_values(ia) if is_path(ia) else ia
    if is_frame(given) and given.shape[1] == 2:
        given = dict(zip(*(given[name] for name in given.columns), strict=True))
    if is_path(ia):
        ids, values = tuple(given), list(given.values())
    elif hasattr(given, "items"):
        ids, values = as_ids(given.keys()), [value for _, value in given.items()]
    else:
        columns = scores.terms_if(np.size(given)) if scores else None
        ids, values = tuple(columns or ontology.terms), given
    numbers = np.asarray(values, float)
    if numbers.shape != (len(ids),) or not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise InputError("ia needs one number from 0 up for each term: a mapping by id, or a file.")
    indices = ontology.locate(ids)
    report_matches(
        ontology, ids, indices, np.ones_like(indices), unit="value", action="dropped", source="IA"
    )
    weights = np.zeros(len(ontology) + 1)  # unknown ids, at index -1, land in the extra one
    weights[indices] = numbers
    for k in np.flatnonzero(np.bincount(indices + 1)[indices + 1] > 1).tolist():
        if ontology.terms[indices[k]] == ids[k]:  # a term's own value wins over an old id's
            weights[indices[k]] = numbers[k]
    return weights[:-1]
