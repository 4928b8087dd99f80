"""The reconcilers. Give `hierfast.reconcile` one of these objects, or its `name`."""

from hierfast.methods.bayesian import BPAL, BPALF, BPLR, BPLRF, BayesNet, HierBFS, HierMB
from hierfast.methods.bounds import HTD, And, Blend, Max, Or
from hierfast.methods.hbayes import HBayes
from hierfast.methods.method import LEARNED_METHODS, METHODS, Method, get_method
from hierfast.methods.mixtures import MetaIntegration, SelectPerTerm
from hierfast.methods.projection import GPAV, KL, MAP, Isotonic
from hierfast.methods.rule import Rule
from hierfast.methods.true_path import TPR, TPRW, TPRTau

__all__ = [
    "BPAL",
    "BPALF",
    "BPLR",
    "BPLRF",
    "GPAV",
    "HTD",
    "KL",
    "LEARNED_METHODS",
    "MAP",
    "METHODS",
    "TPR",
    "TPRW",
    "And",
    "BayesNet",
    "Blend",
    "HBayes",
    "HierBFS",
    "HierMB",
    "Isotonic",
    "Max",
    "MetaIntegration",
    "Method",
    "Or",
    "Rule",
    "SelectPerTerm",
    "TPRTau",
    "get_method",
]
