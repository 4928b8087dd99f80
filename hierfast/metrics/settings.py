"""How an evaluation is run, and the settings of the public challenges."""

from __future__ import annotations

from dataclasses import dataclass, fields
from decimal import Decimal
from functools import cached_property
from math import ceil
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from hierfast.errors import InputError, ParameterError, choices
from hierfast.methods.method import require_choice

METRICS = ("f", "s", "f_micro", "f_w", "s_w", "f_micro_w")
"""What can be maximised over the thresholds, or for ``s`` minimised. ``_w`` is weighted."""

PRESETS: dict[str, dict[str, Any]] = {
    "cafa5": {"propagation": "fill", "step": 0.001, "max_terms": 500, "metric": "f_w"},
    "lafa": {"propagation": "fill", "roots": False, "metric": "f_micro_w"},
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The choices that `hierfast.evaluate` documents."""

    propagation: Literal["max", "fill", "none"] = "max"
    norm: Literal["cafa", "pred", "gt"] = "cafa"
    step: float = 0.01
    roots: bool = True
    max_terms: int | None = None
    metric: str = "f"

    def __post_init__(self) -> None:
        require_choice("propagation", self.propagation, "max", "fill", "none")
        require_choice("norm", self.norm, "cafa", "pred", "gt")
        require_choice("metric", self.metric, *METRICS)
        if not (isinstance(self.step, Real) and 1e-5 <= self.step < 1):
            raise InputError(f"step is {self.step!r}. Give a number from 0.00001 to below 1.")
        most: object = self.max_terms
        if most is not None and not (isinstance(most, Integral) and int(most) > 0):
            raise InputError(f"max_terms is {most!r}. Give a whole number from 1 up.")

    @classmethod
    def of(cls, preset: str | None, **changes: Any) -> Settings:
        """The settings of `preset`, or the defaults, with `changes`."""
        if preset is not None:
            require_choice("preset", preset, *PRESETS)
        known = [field.name for field in fields(cls)]
        for name in changes.keys() - known:
            raise ParameterError(f"There is no setting {name!r}. {choices(name, known)}")
        return cls(**PRESETS.get(preset or "", {}) | changes)

    def require_ia(self, ia: object) -> None:
        """Refuse a weighted metric without its weights."""
        if ia is None and self.metric.endswith("_w"):
            raise InputError(
                f"The metric {self.metric} is weighted by information accretion. "
                "Give that with ia= or --ia; `hierfast ia` computes it."
            )

    @cached_property
    def thresholds(self) -> NDArray[np.float64]:
        """The multiples of `step` below 1, each the float nearest to its decimal."""
        step = Decimal(str(self.step))
        return np.array([float(k * step) for k in range(1, ceil(1 / step))])
