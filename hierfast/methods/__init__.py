"""The reconcilers. Give `hierfast.reconcile` one of these objects, or its `name`.

To add one, subclass `Method` with a `name` and declare its fields with `parameter`. That
registers it, and the exports, the command line and tuning all follow from the registry.
"""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from hierfast.methods.bayesian import *
from hierfast.methods.method import (
    LEARNED_METHODS as LEARNED_METHODS,
    METHODS as METHODS,
    Method as Method,
    get_method as get_method,
)
from hierfast.methods.mixtures import *
from hierfast.methods.passes import *
from hierfast.methods.projection import *
from hierfast.methods.rescoring import *
from hierfast.methods.rule import Rule as Rule

if not TYPE_CHECKING:  # a type checker cannot compute this list, and follows the imports instead
    __all__ = ["LEARNED_METHODS", "METHODS", "Method", "Rule", "get_method"]
    __all__ += [kind.__name__ for kind in (METHODS | LEARNED_METHODS).values()]

    def __dir__():
        return __all__
