"""Estimators that learn consistent scores from features, in scikit-learn's interface."""

from hierfast.learn.auto import AutoEnsemble
from hierfast.learn.base import HierarchicalEstimator
from hierfast.learn.cascade import CascadedLogistic
from hierfast.learn.classifier import HierarchicalClassifier
from hierfast.learn.diamond import search
from hierfast.learn.early_fusion import Concatenation, fuse_networks
from hierfast.learn.evidence import evidence_weights
from hierfast.learn.folds import OutOfFold, out_of_fold
from hierfast.learn.forest import HierarchicalForest, HierarchicalTree
from hierfast.learn.homology import clusters, transfer
from hierfast.learn.kernel_fusion import KernelSum
from hierfast.learn.kmers import kmer_counts
from hierfast.learn.late_fusion import LateFusion
from hierfast.learn.logistic import AllTermsLogistic, fit_logistic
from hierfast.learn.multiclass import HMCLabelPowerset, HTDMulti, HTDPerLevel
from hierfast.learn.nearest import NearestProfiles
from hierfast.learn.network import GaussianField, HTDNet, NeighbourVote
from hierfast.learn.neural import HMCLMLP, MultitaskNetwork
from hierfast.learn.reconciler import Reconciler
from hierfast.learn.ridge import HierarchicalKernelRidge
from hierfast.learn.splits import MultilabelStratifiedKFold

__all__ = [
    "HMCLMLP",
    "AllTermsLogistic",
    "AutoEnsemble",
    "CascadedLogistic",
    "Concatenation",
    "GaussianField",
    "HMCLabelPowerset",
    "HTDMulti",
    "HTDNet",
    "HTDPerLevel",
    "HierarchicalClassifier",
    "HierarchicalEstimator",
    "HierarchicalForest",
    "HierarchicalKernelRidge",
    "HierarchicalTree",
    "KernelSum",
    "LateFusion",
    "MultilabelStratifiedKFold",
    "MultitaskNetwork",
    "NearestProfiles",
    "NeighbourVote",
    "OutOfFold",
    "Reconciler",
    "clusters",
    "evidence_weights",
    "fit_logistic",
    "fuse_networks",
    "kmer_counts",
    "out_of_fold",
    "search",
    "transfer",
]
