"""The reconcilers. Give `hierfast.reconcile` one of these objects, or its `name`."""

from hierfast.methods.bounds import HTD, Max
from hierfast.methods.hbayes import HBayes
from hierfast.methods.method import METHODS, Method, get_method
from hierfast.methods.projection import Isotonic
from hierfast.methods.true_path import TPR, TPRW

__all__ = ["HTD", "METHODS", "TPR", "TPRW", "HBayes", "Isotonic", "Max", "Method", "get_method"]
