"""Reconcilers whose steps are the user's own functions, compiled with Numba."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from hierfast.core.sweep import Job
from hierfast.errors import InputError
from hierfast.methods.method import Method

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


@dataclass(frozen=True)
class Rule(Method):
    """A method of your own, as plain functions that Numba can compile.

    Each function takes a term's score and an array of the results of its related
    terms, and returns the term's result, from 0 to 1. A term with no related terms
    keeps its score. A top-down minimum follows, so the outcome is always consistent.

    On sparse input, a term with nothing stored at or below it stays 0.

    Parameters
    ----------
    bottom_up : function, optional
        ``f(score, children)``, run from the leaves up. If the second parameter is
        called ``descendants``, it gets all of them. An optional third gets how many
        levels of depth each related term is away.
    top_down : function, optional
        ``f(score, parents)``, or ``ancestors``, run afterwards from the roots down.

    Examples
    --------
    >>> import hierfast as hf
    >>> def halfway(score, children):
    ...     return max(score, (score + children.max()) / 2)
    >>> toy = hf.Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> hf.reconcile([0.25, 0.75, 0.1], toy, hf.Rule(bottom_up=halfway))
    array([0.5, 0.5, 0.1])
    """

    relative_cost = 32

    bottom_up: Callable[..., float] | None = None
    top_down: Callable[..., float] | None = None

    def __post_init__(self) -> None:
        given = [rule for rule in (self.bottom_up, self.top_down) if rule is not None]
        if not given or not all(map(callable, given)):
            raise InputError("A Rule needs a function for bottom_up, for top_down or for both.")

    def steps(self, job: Job) -> list[Step]:
        depths = job.ontology.depths[job.plan.term_indices]
        steps = []
        for function, near, far in [
            (self.bottom_up, "children", "descendants"),
            (self.top_down, "parents", "ancestors"),
        ]:
            if function:
                compiled, parameter = _compile_rule(function, job.dtype)
                related = getattr(job.plan, far if parameter == far else near)
                steps.append(job.kernels.UserRule(compiled, related, depths, near == "children"))
        return [*steps, job.kernels.TopDown()]


def _compile_rule(rule: Callable[..., float], dtype: np.dtype[Any]) -> tuple[Any, str]:
    """Return the callback for csrc/sweeps/user_rule.pxi, and the second parameter's name."""
    function = getattr(rule, "py_func", rule)
    if not inspect.isfunction(function):
        raise InputError(f"A rule must be a plain Python function, not {rule!r}.")
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.default is p.empty]
    if len(names) not in (2, 3):
        raise InputError(
            f"The rule {function.__name__} takes ({', '.join(names)}). It must take a score, "
            "an array of the related terms' results and, optionally, their levels."
        )
    # Numba freezes the outer variables into its code, so other values need a new compilation.
    outer = inspect.getclosurevars(function)
    constants = tuple(
        value.tobytes() if isinstance(value, np.ndarray) else repr(value)
        for value in (*outer.globals.values(), *outer.nonlocals.values())
    )
    return _compile(function, dtype, len(names) == 3, constants), names[1]


@lru_cache(maxsize=64)
def _compile(
    function: Callable[..., float], dtype: np.dtype[Any], with_levels: bool, _key: Hashable
) -> Any:
    """Compile `function` with a loop over the proteins of a tile. `_key` only serves the cache."""
    numba = import_module("numba")  # slow to import, so only once a rule runs
    errors = numba.core.errors
    real, types, carray = numba.from_dtype(dtype), numba.types, numba.carray
    rule = numba.njit(function, error_model="numpy", boundscheck=True, forceinline=True)
    if with_levels:
        call = rule
    else:
        call = numba.njit(lambda score, related, _: rule(score, related), inline="always")

    def each_lane(scores: Any, rows: Any, levels: Any, lanes: int) -> bool:
        for lane in range(rows.shape[1]):
            if lanes >> lane & 1:
                result = call(scores[lane], rows[:, lane], levels)
                if not 0 <= result <= 1:
                    return False
                scores[lane] = result
        return True

    compiled = numba.njit(each_lane)

    def callback(scores: Any, related: Any, levels: Any, n: int, width: int, lanes: int) -> Any:
        try:
            return compiled(scores, carray(related, (n, width)), carray(levels, n), lanes)
        except Exception:
            return False

    pointers = map(types.CPointer, (real, real, types.int32))
    signature = types.intc(*pointers, types.intc, types.intc, types.uintc)
    try:
        # The rule is compiled alone first, so that an error points to the user's code.
        arguments = (real, real[:], types.int32[::1])[: 2 + with_levels]
        omitted = map(types.Omitted, function.__defaults__ or ())
        rule.compile((*arguments, *omitted))
        if not isinstance(rule.nopython_signatures[0].return_type, types.Number | types.Boolean):
            raise InputError(f"The rule {function.__name__} must always return one number.")
        return numba.cfunc(signature)(callback)
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        raise InputError(
            f"Numba cannot compile the rule {function.__name__}: {_summarise(error)}\n"
            "A rule may use numbers, loops, math, NumPy and other Numba functions."
        ) from None


def _summarise(error: Exception) -> str:
    """Extract the cause and the location from Numba's long report."""
    lines = [line for line in re.sub(r"\x1b\[\d*m", "", str(error)).splitlines() if line.strip()]
    cause = next((line for line in lines if not line.startswith("Failed in")), "")
    location = next((line for line in lines if line.startswith('File "')), "").rstrip(":")
    return f"{cause.strip()} {location}"
