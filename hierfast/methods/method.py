"""What every reconciler is, and the registry of those that have a name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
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

PerTerm = ArrayLike | Mapping[str, float]
"""One value for all terms, one for each column, or a mapping from term id to value."""

METHODS: dict[str, type[Method]] = {}
"""Every built-in method by name. Subclassing `Method` with a `name` adds to it."""


@dataclass(frozen=True)
class Method(ABC):
    """A reconciler with its parameters."""

    name: ClassVar[str]
    any_range: ClassVar[bool] = False
    """Whether dense scores may lie outside [0, 1]."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            METHODS[cls.name] = cls

    @property
    def cost(self) -> int:
        """Roughly the time for a score, in copies. It sizes the chunks of work."""
        return 1

    @abstractmethod
    def steps(self, job: Job) -> list[Step]:
        """The kernels that make up the method, in order."""


def get_method(method: str | Method, **parameters: Any) -> Method:
    """The method of this name with these parameters, or a method object changed by them."""
    if isinstance(method, Method):
        kind = type(method)
    elif (key := str(method).lower().replace("_", "-")) in METHODS:
        kind = METHODS[key]
    else:
        raise InputError(f"Unknown method {method!r}. {choices(method, METHODS)}")
    known = [field.name for field in fields(kind)]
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

    def __init__(self, ontology: Ontology, plan: Plan, dtype: np.dtype[Any]) -> None:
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
        if hasattr(given, "items"):
            slots = plan.term_slots[self.ontology.locate(as_ids(key for key, _ in given.items()))]
            missing = np.setdiff1d(plan.slots, slots)
            if len(missing):
                ids = [plan.columns[column] for column in plan.slot_columns[missing]]
                raise InputError(f"{name} has no value for {examples(ids)}. Give one a term.")
        elif values.shape == (len(plan.columns),):
            slots = plan.column_terms
        elif values.ndim == 0:
            slots, values = plan.slots, np.full(len(plan.slots), values)
        else:
            raise InputError(
                f"{name} has shape {values.shape}, but there are {len(plan.columns):,} columns. "
                "Give one value, one for each column, or a mapping from term id to value."
            )
        slots, values = slots[slots >= 0], values[slots >= 0]
        for value in values[~((low <= values) & (values <= high))]:
            raise InputError(f"{name} must lie from {low:g} to {high:g}, but holds {value:g}.")
        # Ids that meet in one term keep the larger value, as their scores do.
        by_slot = np.full(len(plan.slots), low, float)
        np.maximum.at(by_slot, slots, values)
        return by_slot
