"""Checks of the learners' numeric parameters."""

from numbers import Integral, Real

from hierfast.errors import InputError


def require_count(name: str, value: object, least: int = 1) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} is {value!r}. Give a whole number from {least} up.")


def require_positive(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 1e-15 <= float(value) <= 1e15):
        raise InputError(f"{name} is {value!r}. Give a positive number, from 1e-15 to 1e15.")
