"""Estimators that learn consistent scores from features, in scikit-learn's interface."""

from hierfast.learn.base import HierarchicalEstimator
from hierfast.learn.diamond import search
from hierfast.learn.ensemble.auto import AutoEnsemble
from hierfast.learn.ensemble.nearest import NearestProfiles
from hierfast.learn.ensemble.ridge import HierarchicalKernelRidge
from hierfast.learn.evidence import evidence_weights
from hierfast.learn.folds import OutOfFold, out_of_fold
from hierfast.learn.fusion.early import Concatenation, fuse_networks
from hierfast.learn.fusion.kernels import KernelSum
from hierfast.learn.fusion.late import LateFusion
from hierfast.learn.homology import clusters, transfer
from hierfast.learn.kmers import kmer_counts
from hierfast.learn.multiclass.estimators import HMCLabelPowerset, HTDMulti, HTDPerLevel
from hierfast.learn.networks.estimators import GaussianField, HTDNet, NeighbourVote
from hierfast.learn.neural.estimators import HMCLMLP, MultitaskNetwork
from hierfast.learn.per_term.cascade import CascadedLogistic
from hierfast.learn.per_term.classifier import HierarchicalClassifier
from hierfast.learn.per_term.logistic import AllTermsLogistic, fit_logistic
from hierfast.learn.reconciler import Reconciler
from hierfast.learn.splits import MultilabelStratifiedKFold
from hierfast.learn.trees.forest import HierarchicalForest, HierarchicalTree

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
