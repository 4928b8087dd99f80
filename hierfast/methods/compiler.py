"""Compiles a user's rule with Numba, into the form that csrc/sweeps/rule.pxi calls."""

import inspect
import re
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from hierfast.errors import InputError

_numba: Any = numba


def compile_rule(rule: Callable[..., float], dtype: np.dtype[Any]) -> tuple[Any, str]:
    """The compiled callback, and the name of the rule's second parameter."""
    function = getattr(rule, "py_func", rule)
    if not inspect.isfunction(function):
        raise InputError(f"A rule must be a plain Python function, not {rule!r}.")
    parameters = inspect.signature(function).parameters.values()
    names = [p.name for p in parameters if p.default is p.empty]
    if len(names) not in (2, 3):
        raise InputError(
            f"The rule {function.__name__} takes ({', '.join(names)}). It must take a score, "
            "an array of the related terms' results and, if it likes, their levels."
        )
    return _compile(function, dtype, len(names) == 3, _constants(function)), names[1]


def _constants(function: Callable[..., float]) -> Hashable:
    """Numba freezes the outer variables that a function reads, so they are part of its key."""
    outer = inspect.getclosurevars(function)
    return tuple(
        value.tobytes() if isinstance(value, np.ndarray) else repr(value)
        for value in (*outer.globals.values(), *outer.nonlocals.values())
    )


@lru_cache(maxsize=64)
def _compile(
    function: Callable[..., float], dtype: np.dtype[Any], with_levels: bool, _key: Hashable
) -> Any:
    real, types, carray = _numba.from_dtype(dtype), _numba.types, _numba.carray
    rule = _numba.njit(function, error_model="numpy", boundscheck=True, forceinline=True)
    if with_levels:
        call = rule
    else:
        call = _numba.njit(lambda score, related, _: rule(score, related), inline="always")

    def each_lane(scores: Any, rows: Any, levels: Any, lanes: int) -> bool:
        for lane in range(rows.shape[1]):
            if lanes >> lane & 1:
                result = call(scores[lane], rows[:, lane], levels)
                if not 0 <= result <= 1:
                    return False
                scores[lane] = result
        return True

    compiled = _numba.njit(each_lane)

    def callback(scores: Any, related: Any, levels: Any, n: int, width: int, lanes: int) -> Any:
        try:
            return compiled(scores, carray(related, (n, width)), carray(levels, n), lanes)
        except Exception:
            return False

    pointers = map(types.CPointer, (real, real, types.int32))
    signature = types.intc(*pointers, types.intc, types.intc, types.uintc)
    try:
        # Called alone first, its errors speak of the user's code and not of ours.
        arguments = (real, real[:], types.int32[::1])[: 2 + with_levels]
        omitted = map(types.Omitted, function.__defaults__ or ())
        rule.compile((*arguments, *omitted))
        if not isinstance(rule.nopython_signatures[0].return_type, types.Number | types.Boolean):
            raise InputError(f"The rule {function.__name__} must always return one number.")
        return _numba.cfunc(signature)(callback)
    except (NumbaError, UnsupportedBytecodeError) as error:
        raise InputError(
            f"Numba cannot compile the rule {function.__name__}: {_gist(error)}\n"
            "A rule may use numbers, loops, math, NumPy and other Numba functions."
        ) from None


def _gist(error: Exception) -> str:
    """The cause and the place, out of Numba's long report."""
    lines = [line for line in re.sub(r"\x1b\[\d*m", "", str(error)).splitlines() if line.strip()]
    cause = next((line for line in lines if not line.startswith("Failed in")), "")
    place = next((line for line in lines if line.startswith('File "')), "").rstrip(":")
    return f"{cause.strip()} {place}"
