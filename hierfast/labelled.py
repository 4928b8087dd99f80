"""Matrices that know their proteins and terms."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Scores:
    values: Any
    proteins: tuple[str, ...]
    terms: tuple[str, ...]
