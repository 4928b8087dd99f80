"""What every reconciler is, and the registry of those that have a name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import Field, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from hierfast.core.sweep import Job, Operation
from hierfast.errors import InputError, ParameterError, choices
from hierfast.ontology import Ontology

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


Record = NDArray[np.float64]
"""For each protein: its rounds of messages, and the last change if it did not converge."""

METHODS: dict[str, type[Method]] = {}
"""The methods that need only scores, by name. Subclassing `Method` with a `name` adds to it."""

LEARNED_METHODS: dict[str, type[Method]] = {}
"""Likewise, the methods that must be fitted first."""


@dataclass(frozen=True)
class Method(Operation):
    """A reconciler with its parameters."""

    name: ClassVar[str]
    learns: ClassVar[bool] = False
    """Whether it must be given held-out scores through `fit` before it runs."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            (LEARNED_METHODS if cls.learns else METHODS)[cls.name] = cls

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
