"""The base class of the reconcilers, their parameters, and the registry of their names."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hierfast.core.checks import require_choice
from hierfast.core.sweep import Job, Operation
from hierfast.errors import InputError, ParameterError, choices
from hierfast.ontology import Ontology

if TYPE_CHECKING:
    from scipy.sparse import sparray

    from hierfast._kernels.protocol import Step

Record = NDArray[np.float64]
"""For each protein: its rounds of messages, and the last change if it did not converge."""

METHODS: dict[str, type[Method]] = {}
"""The methods that need only scores, by name. Subclassing `Method` with a `name` adds to it."""

LEARNED_METHODS: dict[str, type[Method]] = {}
"""Likewise, the methods that must be fitted first."""


class Parameter(NamedTuple):
    """A method's field, with its annotation as `type` and the rest as given to `parameter`."""

    name: str
    type: str
    help: str = ""
    grid: Sequence[object] = ()
    choices: Sequence[str] = ()
    check: Callable[[str, Any], None] | None = None

    @property
    def is_flag(self) -> bool:
        """Whether its option on the command line takes no value."""
        return self.type == "bool"

    def parse(self, text: str, read_term_values: Callable[[str], Mapping[str, float]]) -> object:
        """Convert an option's text to None, a number or, for a `PerTerm`, a file's values.

        Any other text stays as it is, for the method to accept or refuse.
        """
        if self.choices:
            return text
        if text.lower() == "none":
            return None
        try:
            return int(text) if self.type == "int" else float(text)
        except ValueError:
            return read_term_values(text) if "PerTerm" in self.type else text


def parameter(
    default: object,
    help: str,
    *,
    grid: Sequence[object] = (),
    choices: Sequence[str] = (),
    check: Callable[[str, Any], None] | None = None,
) -> Any:
    """Declare a field of a method, for the command line, `hierfast.compare` and tuning.

    `help` describes its option on the command line. Tuning tries the values in `grid`, and a tie
    goes to the first, so put the default there. Its value must be one of any `choices`, and
    ``check(name, value)`` raises `InputError` for a bad one.
    """
    metadata = {"help": help, "grid": grid, "choices": choices, "check": check}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Method(Operation):
    """A reconciler with its parameters.

    Attributes
    ----------
    name : str
        What `hierfast.reconcile` and the command line call it.
    learns : bool
        Whether it must be given held-out scores through `fit` before it runs.
    """

    name: ClassVar[str]
    learns: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            (LEARNED_METHODS if cls.learns else METHODS)[cls.name] = cls

    def __post_init__(self) -> None:
        for it in self.parameters():
            if it.choices:
                require_choice(it.name, getattr(self, it.name), *it.choices)
            if it.check:
                it.check(it.name, getattr(self, it.name))

    @classmethod
    def parameters(cls) -> tuple[Parameter, ...]:
        """List the fields that a user sets.

        Returns
        -------
        tuple of Parameter
            Each has a ``name``, a ``type``, a ``help`` text, a ``grid`` and ``choices``.
        """
        return _parameters_of(cls)

    def candidates(self) -> list[Self]:
        """List the variants of this method among which tuning chooses.

        Returns
        -------
        list of Method
            A copy for every combination of values from the parameters' grids.
        """
        grids: dict[str, Sequence[Any]] = {it.name: it.grid for it in self.parameters() if it.grid}
        settings = (dict(zip(grids, values, strict=True)) for values in product(*grids.values()))
        return [replace(self, **setting) for setting in settings]

    def fit(
        self,
        scores: ArrayLike | sparray,
        Y: ArrayLike | sparray,
        ontology: Ontology,
        terms: Sequence[str] | None = None,
        *,
        annotated: NDArray[np.bool_] | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Learn from held-out scores, if the method has anything to learn.

        Parameters
        ----------
        scores : dense or sparse matrix of shape (n_proteins, n_columns)
            Scores from 0 to 1, by a model that was not trained on these proteins.
        Y : dense or sparse matrix of shape (n_proteins, n_columns)
            Their 0/1 labels, propagated to the ancestors.
        ontology : Ontology
            The hierarchy of the terms.
        terms : sequence of str, optional
            The id of each column, by default ``ontology.terms``.
        annotated : bool ndarray of shape (n_proteins, n_aspects), optional
            Which proteins count in each aspect, in alphabetical order. By default all do.
        n_jobs : int, optional
            The number of threads.

        Returns
        -------
        Method
            A fitted copy, or the method itself if it does not learn.
        """
        return self

    def recording_steps(self, job: Job, record: Record | None) -> list[Step]:
        """List the kernels to run, of which any that pass messages also fill in `record`."""
        return job.steps_of(self)


@cache
def _parameters_of(kind: type[Method]) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(it.name, getattr(it.type, "__name__", str(it.type)), **it.metadata)
        for it in fields(kind)
        if it.repr
    )


def all_methods() -> dict[str, type[Method]]:
    """Return every registered method by name."""
    return METHODS | LEARNED_METHODS


def get_method(method: str | Method, **parameters: Any) -> Method:
    """Make the method of this name, or a copy of a method object with other parameters.

    Parameters
    ----------
    method : str or Method
        A key of `METHODS` or `LEARNED_METHODS`, or an object.
    **parameters
        The method's own parameters.

    Returns
    -------
    Method
        The method with those parameters.
    """
    if isinstance(method, Method):
        kind = type(method)
    elif found := all_methods().get(str(method).lower().replace("_", "-")):
        kind = found
    elif callable(method):
        raise InputError("Give a method object, such as TPRW(), or your own function in a Rule.")
    else:
        raise InputError(f"Unknown method {method!r}. {choices(method, all_methods())}")
    known = [it.name for it in kind.parameters()]
    for name in parameters.keys() - known:
        raise ParameterError(
            f"The method {getattr(kind, 'name', kind.__name__)!r} has no parameter {name!r}. "
            + (choices(name, known) if known else "It takes none.")
        )
    return replace(method, **parameters) if isinstance(method, Method) else kind(**parameters)


def get_candidates(method: str | Method) -> list[Method]:
    """Return what tuning tries: a named method over its grid, or a method object as it is."""
    return [method] if isinstance(method, Method) else get_method(method).candidates()
