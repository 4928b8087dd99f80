"""The networks and ensembles that `benchmarks.yeast` scores, and what it tries for each."""

from functools import partial

from hierfast.learn.ensemble.auto import AutoEnsemble
from hierfast.learn.ensemble.nearest import NearestProfiles
from hierfast.learn.ensemble.ridge import HierarchicalKernelRidge
from hierfast.learn.multiclass.estimators import HMCLabelPowerset, HTDMulti, HTDPerLevel
from hierfast.learn.neural.estimators import HMCLMLP, MultitaskNetwork

# The last five have no published figures here, and stand beside the nearest in kind.
LEARNERS = {
    "auto": ("C-HMCNN", partial(AutoEnsemble, random_state=0), [{}]),
    "network": ("C-HMCNN", partial(MultitaskNetwork, random_state=0), [{}]),
    "hmc-lmlp": ("HMC-LMLP", partial(HMCLMLP, random_state=0), [{}]),
    "kernel-ridge": ("Clus-Ens", partial(HierarchicalKernelRidge, random_state=0), [{}]),
    "nearest": ("Clus-Ens", NearestProfiles, [{"n_neighbors": k} for k in (40, 100, 250)]),
    "htd-multi": ("HMC-LMLP", partial(HTDMulti, random_state=0), [{}]),
    "htd-perlev": ("HMC-LMLP", partial(HTDPerLevel, random_state=0), [{}]),
    "hmc-lp": ("HMC-LMLP", partial(HMCLabelPowerset, random_state=0), [{}]),
}
