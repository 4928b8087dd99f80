"""Loads the compiled sweeps that suit this processor."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hierfast._kernels import cpu

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Sweeps


def available() -> list[str]:
    """The instruction sets that were built and that run here, widest first."""
    return [name for name in cpu.instruction_sets() if find_spec(f"{__name__}.sweeps_{name}_32")]


def _choose() -> str:
    usable = available()
    wanted = os.environ.get("HIERFAST_ISA", "").lower() or usable[0]
    if wanted not in usable:
        raise ImportError(
            f"HIERFAST_ISA is {wanted!r}, but this machine runs only {', '.join(usable)}. "
            "Set it to one of those, or unset it."
        )
    return wanted


instruction_set = _choose()


@cache
def _load(name: str, bits: int) -> Sweeps:
    return cast("Sweeps", import_module(f"{__name__}.sweeps_{name}_{bits}"))


def sweeps(dtype: np.dtype[Any]) -> Sweeps:
    """The build of the sweeps that computes in `dtype`, float32 or float64."""
    return _load(instruction_set, 8 * dtype.itemsize)
