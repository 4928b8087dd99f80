"""What every reconciler is, and the registry of those that have a name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import Field, dataclass, fields, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hierfast import _kernels
from hierfast.errors import InputError, ParameterError, choices, examples
from hierfast.ontology import Ontology
from hierfast.ontology.plan import Plan, as_ids

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step
    from hierfast.labelled import Labelled

PerTerm = ArrayLike | Mapping[str, float]
"""One value for all terms, one for each column, or a mapping from term id to value."""

Record = NDArray[np.float64]
"""For each protein: its rounds of messages, and the last change if it did not converge."""

METHODS: dict[str, type[Method]] = {}
"""The methods that need only scores, by name. Subclassing `Method` with a `name` adds to it."""

LEARNED_METHODS: dict[str, type[Method]] = {}
"""Likewise, the methods that must be fitted first."""


@dataclass(frozen=True)
class Method(ABC):
    """A reconciler with its parameters."""

    name: ClassVar[str]
    any_range: ClassVar[bool] = False
    """Whether dense scores may lie outside [0, 1]."""
    learns: ClassVar[bool] = False
    """Whether it must be given held-out scores through `fit` before it runs."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            (LEARNED_METHODS if cls.learns else METHODS)[cls.name] = cls

    @property
    def cost(self) -> int:
        """Roughly the time for a score, in copies. It sizes the chunks of work."""
        return 1

    @property
    def overhead(self) -> int:
        """In the same unit, the most time for a protein however few scores it has."""
        return 0

    @classmethod
    def parameters(cls) -> list[Field[Any]]:
        """The fields that a user sets."""
        return [field for field in fields(cls) if field.repr]

    def fit(
        self,
        scores: Any,
        Y: Any,
        ontology: Ontology,
        terms: Sequence[str] | None = None,
        *,
        annotated: NDArray[np.bool_] | None = None,
        n_jobs: int | None = None,
    ) -> Method:
        """The method ready to run, given held-out `scores` and their closed CSR labels.

        Both have a column for each of `terms`. `annotated` has one for each aspect, in
        alphabetical order, and says which proteins count in it; by default all do.
        """
        return self

    @abstractmethod
    def steps(self, job: Job) -> list[Step]:
        """The kernels that make up the method, in order."""

    def recording_steps(self, job: Job, record: Record | None) -> list[Step]:
        """The same steps, of which any that pass messages also fill in `record`."""
        return job.steps_of(self)


def all_methods() -> dict[str, type[Method]]:
    return METHODS | LEARNED_METHODS


def get_method(method: str | Method, **parameters: Any) -> Method:
    """The method of this name with these parameters, or a method object changed by them."""
    if isinstance(method, Method):
        kind = type(method)
    elif found := all_methods().get(str(method).lower().replace("_", "-")):
        kind = found
    elif callable(method):
        raise InputError("Give a method object, such as TPRW(), or your own function in a Rule.")
    else:
        raise InputError(f"Unknown method {method!r}. {choices(method, all_methods())}")
    known = [field.name for field in kind.parameters()]
    for parameter in parameters.keys() - known:
        raise ParameterError(
            f"The method {getattr(kind, 'name', kind.__name__)!r} has no parameter {parameter!r}. "
            + (choices(parameter, known) if known else "It takes none.")
        )
    return replace(method, **parameters) if isinstance(method, Method) else kind(**parameters)


def require_fraction(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} is {value!r}. Give one number from 0 to 1.")


def require_choice(name: str, value: object, *known: str) -> None:
    if value not in known:
        raise InputError(f"{name} is {value!r}. {choices(value, known)}")


class Job:
    """The terms and the precision that a method is about to run on."""

    def __init__(
        self, ontology: Ontology, plan: Plan, dtype: np.dtype[Any], table: Labelled | None = None
    ) -> None:
        """`table` is a long table as the user gave it, whose columns are not the plan's."""
        self._table = table
        self.ontology = ontology
        self.plan = plan
        self.dtype = dtype
        self.kernels = _kernels.sweeps(dtype)

    def steps_of(self, method: Method) -> list[Step]:
        """The steps of `method`, kept for the next call unless a parameter can change."""
        if all(isinstance(value, str | Real | None) for value in vars(method).values()):
            return self.plan.remember((self.kernels, method), lambda: method.steps(self))
        return method.steps(self)

    def per_term(self, name: str, given: PerTerm, low: float, high: float) -> NDArray[np.float64]:
        """The parameter `name` for each slot, checked to lie in [low, high]."""
        plan = self.plan
        try:
            values = np.asarray(
                [value for _, value in given.items()] if hasattr(given, "items") else given, float
            )
        except (TypeError, ValueError):
            raise InputError(f"{name} must be numbers, not {given!r:.60}.") from None
        columns = plan.columns if self._table is None else self._table.terms
        if hasattr(given, "items"):
            slots = self._slots_of(as_ids(key for key, _ in given.items()))
            self._require_all(name, slots)
        elif values.shape == (len(columns),):
            slots = plan.column_terms if self._table is None else self._slots_of(columns)
        elif values.ndim == 0:
            slots, values = plan.slots, np.full(len(plan.slots), values)
        else:
            raise InputError(
                f"{name} has shape {values.shape}, but there are {len(columns):,} columns. "
                "Give one value, one for each column, or a mapping from term id to value."
            )
        slots, values = slots[slots >= 0], values[slots >= 0]
        for value in values[~((low <= values) & (values <= high))]:
            raise InputError(f"{name} must lie from {low:g} to {high:g}, but holds {value:g}.")
        # Ids that meet in one term keep the larger value, as their scores do, and the
        # ancestors that a long table gains take a typical one.
        by_slot = np.full(len(plan.slots), np.nan)
        np.fmax.at(by_slot, slots, values)
        by_slot[np.isnan(by_slot)] = np.median(values) if len(values) else high
        return by_slot

    def scored_slots(self) -> NDArray[np.int32]:
        """All slots or, for a long table, those that it has a score for."""
        if self._table is None:
            return self.plan.slots
        slots = self._slots_of(self._table.terms)[np.unique(self._table.values.indices)]
        return np.extract(slots >= 0, slots)

    def cost_of(self, method: Method) -> int:
        """The time for a score of a dense matrix, in copies."""
        return method.cost + method.overhead // len(self.plan.columns)

    def _slots_of(self, ids: Sequence[str]) -> NDArray[np.int32]:
        return self.plan.term_slots[self.ontology.locate(ids)]

    def _require_all(self, name: str, slots: NDArray[np.int32]) -> None:
        plan, missing = self.plan, np.setdiff1d(self.scored_slots(), slots)
        if len(missing):
            ids = [plan.columns[column] for column in plan.slot_columns[missing]]
            raise InputError(f"{name} has no value for {examples(ids)}. Give one a term.")
