"""The reconcilers. Give `hierfast.reconcile` one of these objects, or its `name`."""

from hierfast.methods.bounds import HTD, Blend, Max
from hierfast.methods.hbayes import HBayes
from hierfast.methods.method import METHODS, Method, get_method
from hierfast.methods.products import And, Or
from hierfast.methods.projection import GPAV, KL, MAP, Isotonic
from hierfast.methods.rule import Rule
from hierfast.methods.true_path import TPR, TPRW, TPRTau

__all__ = [
    "GPAV",
    "HTD",
    "KL",
    "MAP",
    "METHODS",
    "TPR",
    "TPRW",
    "And",
    "Blend",
    "HBayes",
    "Isotonic",
    "Max",
    "Method",
    "Or",
    "Rule",
    "TPRTau",
    "get_method",
]
