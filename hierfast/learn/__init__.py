"""Estimators that learn consistent scores from features, in scikit-learn's interface."""

from hierfast.learn.base import HierarchicalEstimator
from hierfast.learn.ensemble import AutoEnsemble, LateFusion
from hierfast.learn.examples import evidence_weights
from hierfast.learn.forest import HierarchicalForest, HierarchicalTree
from hierfast.learn.logistic import AllTermsLogistic, fit_logistic
from hierfast.learn.multiclass import HMCLabelPowerset, HTDMulti, HTDPerLevel
from hierfast.learn.networks import GaussianField, HTDNet, NeighbourVote
from hierfast.learn.neural import HMCLMLP, MultitaskNetwork
from hierfast.learn.per_term import CascadedLogistic, HierarchicalClassifier
from hierfast.learn.pipeline import MultilabelStratifiedKFold, OutOfFold, Reconciler, out_of_fold
from hierfast.learn.sequences import clusters, kmer_counts, search, transfer
from hierfast.learn.similarity import HierarchicalKernelRidge, NearestProfiles
from hierfast.learn.sources import Concatenation, KernelSum, fuse_networks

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
