"""CAFA, term-centric and hierarchical metrics. `hierfast.evaluate` is the way in."""

from hierfast.metrics.measures import rank_terms
from hierfast.metrics.report import Report

__all__ = ["Report", "rank_terms"]
