"""Micro average precision on the yeast benchmarks, beside the published figures.

    python -m benchmarks.yeast [learner ...] [--sets cellcycle_FUN ...]

Each learner's parameters are chosen on the valid split. It is then fitted on train and valid
together, and scored on test once.
"""

import argparse
from functools import partial

import numpy as np
from scipy.sparse import csr_array, vstack
from sklearn.model_selection import ParameterGrid

from benchmarks.inputs import DATA
from hierfast import learn
from hierfast.io.arff import read_arff
from hierfast.metrics import rank_terms

ROOTS = {"root", "GO0003674", "GO0005575", "GO0008150"}

# Wehrmann et al. (ICML 2018, table 4), and the README of C-HMCNN.
COLUMNS = ("Clus-HMC", "Clus-Ens", "HMC-LMLP", "HMCN-F", "C-HMCNN")
PUBLISHED = {
    "cellcycle_FUN": (0.172, 0.227, 0.207, 0.252, 0.255),
    "eisen_FUN": (0.204, 0.271, 0.245, 0.298, 0.306),
    "gasch1_FUN": (0.205, 0.267, 0.236, 0.284, 0.286),
    "cellcycle_GO": (0.357, 0.387, None, 0.400, 0.413),
    "eisen_GO": (0.380, 0.433, None, 0.440, 0.455),
}

# By name: the published column, a factory that takes the ontology, and what to try.
LEARNERS = {
    "tree": (
        "Clus-HMC",
        partial(learn.HierarchicalTree, random_state=0),
        list(ParameterGrid({"significance": [0.001, 0.005, 0.01, 0.05, 0.1, 0.125]})),
    ),
    "forest": (
        "Clus-Ens",
        partial(learn.HierarchicalForest, n_estimators=500, random_state=0),
        [
            sizes | kind
            for sizes in ParameterGrid({"max_features": ["sqrt", 0.3], "min_samples_leaf": [3, 5]})
            for kind in ({"splitter": "best"}, {"splitter": "random", "bootstrap": False})
        ],
    ),
    "auto": ("C-HMCNN", partial(learn.AutoEnsemble, random_state=0), [{}]),
    "network": ("C-HMCNN", partial(learn.MultitaskNetwork, random_state=0), [{}]),
    "hmc-lmlp": ("HMC-LMLP", partial(learn.HMCLMLP, random_state=0), [{}]),
    # These have no published figures here, and stand beside the nearest in kind.
    "kernel-ridge": ("Clus-Ens", partial(learn.HierarchicalKernelRidge, random_state=0), [{}]),
    "nearest": ("Clus-Ens", learn.NearestProfiles, [{"n_neighbors": k} for k in (40, 100, 250)]),
    "htd-multi": ("HMC-LMLP", partial(learn.HTDMulti, random_state=0), [{}]),
    "htd-perlev": ("HMC-LMLP", partial(learn.HTDPerLevel, random_state=0), [{}]),
    "hmc-lp": ("HMC-LMLP", partial(learn.HMCLabelPowerset, random_state=0), [{}]),
}


def load(name, data=DATA):
    """The train, valid and test splits of a set."""
    folder = data / "public" / "yeast-hmc"
    return [read_arff(folder / f"{name}.{part}.arff.gz") for part in ("train", "valid", "test")]


def joined(*splits):
    """The features and labels of several splits together."""
    return np.vstack([split.X for split in splits]), vstack([csr_array(s.Y) for s in splits])


def micro_precision(split, scores):
    """Micro average precision over every term but the roots."""
    kept = [column for column, term in enumerate(split.ontology.terms) if term not in ROOTS]
    return float(rank_terms(split.Y[:, kept], scores[:, kept], "micro").average_precision)


def evaluate(factory, grid, train, valid, test):
    """The score on `test` of the parameters that do best on `valid`, and those parameters."""

    def score(parameters, known, new):
        model = factory(train.ontology).set_params(**parameters).fit(*joined(*known))
        return micro_precision(new, model.predict_proba(new.X))

    best = max(grid, key=lambda it: score(it, [train], valid)) if len(grid) > 1 else grid[0]
    return score(best, [train, valid], test), best


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("learners", nargs="*", help=f"any of {', '.join(LEARNERS)}; all by default")
    parser.add_argument("--sets", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    arguments = parser.parse_args()
    if unknown := set(arguments.learners) - set(LEARNERS):
        parser.error(f"no learner {', '.join(sorted(unknown))}: choose from {', '.join(LEARNERS)}")
    if not DATA.is_dir():
        parser.error(f"no data in {DATA}: set HIERFAST_DATA to its folder")
    print(
        f"{'set':<15}{'learner':<14}{'ours':<7}{'published':<17}{'difference':<12}chosen on valid"
    )
    for name in arguments.sets:
        splits = load(name)
        for learner in arguments.learners or LEARNERS:
            column, factory, grid = LEARNERS[learner]
            ours, best = evaluate(factory, grid, *splits)
            theirs = PUBLISHED[name][COLUMNS.index(column)]
            beside = f"{theirs:.3f} {column:<11}{ours - theirs:+.3f}" if theirs else ""
            chosen = ", ".join(f"{key}={value!r}" for key, value in best.items())
            print(f"{name:<15}{learner:<14}{ours:<7.3f}{beside:<29}{chosen}", flush=True)


if __name__ == "__main__":
    main()
