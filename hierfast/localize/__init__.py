"""Subcellular localization: one or several locations for each protein, from its GO terms."""

from hierfast.localize.base import (
    Locator,
    Measures,
    adaptive_margin,
    adaptive_probability,
    best_location,
    measure,
    positive_locations,
)
from hierfast.localize.baselines import (
    AdaBoostMH,
    BinaryRelevance,
    ClassifierChains,
    CompressiveSensing,
    EntropyTree,
    LabelPowerset,
    RankSVM,
)
from hierfast.localize.evaluation import CrossValidationResult, Tuned, hold_out
from hierfast.localize.examples import Examples
from hierfast.localize.linear import ADSVM, GOASVM, MGOASVM, MPLRLoc
from hierfast.localize.model import LocationModel
from hierfast.localize.vectors import GOVectors, TermWeights, slim_locations

__all__ = [
    "ADSVM",
    "GOASVM",
    "MGOASVM",
    "AdaBoostMH",
    "BinaryRelevance",
    "ClassifierChains",
    "CompressiveSensing",
    "CrossValidationResult",
    "EntropyTree",
    "Examples",
    "GOVectors",
    "LabelPowerset",
    "LocationModel",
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
