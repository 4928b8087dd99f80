"""Subcellular localization: one or several locations for each protein, from its GO terms."""

from hierfast.localize.adaptation import AdaBoostMH, EntropyTree
from hierfast.localize.base import Locator
from hierfast.localize.components import slim_locations
from hierfast.localize.evaluation import HeldOut, hold_out
from hierfast.localize.logistic import MPLRLoc
from hierfast.localize.measures import Measures, measure
from hierfast.localize.rank_svm import RankSVM
from hierfast.localize.rules import (
    adaptive_margin,
    adaptive_probability,
    best_location,
    positive_locations,
)
from hierfast.localize.svm import ADSVM, GOASVM, MGOASVM
from hierfast.localize.transformation import (
    BinaryRelevance,
    ClassifierChains,
    CompressiveSensing,
    LabelPowerset,
)
from hierfast.localize.tuning import Tuned
from hierfast.localize.vectors import GOVectors
from hierfast.localize.weighting import TermWeights

__all__ = [
    "ADSVM",
    "GOASVM",
    "MGOASVM",
    "AdaBoostMH",
    "BinaryRelevance",
    "ClassifierChains",
    "CompressiveSensing",
    "EntropyTree",
    "GOVectors",
    "HeldOut",
    "LabelPowerset",
    "Locator",
    "MPLRLoc",
    "Measures",
    "RankSVM",
    "TermWeights",
    "Tuned",
    "adaptive_margin",
    "adaptive_probability",
    "best_location",
    "hold_out",
    "measure",
    "positive_locations",
    "slim_locations",
]
