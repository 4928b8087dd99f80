"""Checks of parameters, each with the message that a user sees."""

from __future__ import annotations

from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from hierfast.errors import InputError, choices

if TYPE_CHECKING:
    pass


def require_fraction(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} is {value!r}. Give one number from 0 to 1.")


def require_choice(name: str, value: object, *known: str) -> None:
    if value not in known:
        raise InputError(f"{name} is {value!r}. {choices(value, known)}")


def require_count(name: str, value: object, least: int = 1) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} is {value!r}. Give a whole number from {least} up.")


def require_positive(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 1e-15 <= float(value) <= 1e15):
        raise InputError(f"{name} is {value!r}. Give a positive number, from 1e-15 to 1e15.")


def require_weights(weights: Any, shape: tuple[int, int], *, allow_zeros: bool = False) -> None:
    """One weight a protein, or a dense or sparse matrix of the labels' `shape`."""
    if weights.shape not in (shape, shape[:1]):
        raise InputError(f"The weights have shape {weights.shape}. Give {shape[:1]} or {shape}.")
    if not 0 <= weights.min() <= weights.max() <= 1e15:
        raise InputError("A weight is negative, NaN or too large. Give 0 to 1e15.")
    if not allow_zeros and not weights.max():
        raise InputError("Every weight is zero. Give some examples a weight.")
