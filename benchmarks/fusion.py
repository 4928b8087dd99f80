"""Fused sources against single ones, on held-out proteins: ``python -m benchmarks.fusion``.

A fifth of the proteins is the test set. With ``--valid`` it is left out, and a fifth of the
rest is scored instead: settings are chosen there.
"""

import argparse
import logging

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline

import hierfast as hf
from benchmarks.inputs import DATA
from hierfast.core.containers import Features
from hierfast.io.fasta import read_fasta
from hierfast.learn.ensemble import LateFusion
from hierfast.learn.logistic import AllTermsLogistic
from hierfast.learn.networks import GaussianField, HTDNet, NeighbourVote
from hierfast.learn.sequences import kmer_counts
from hierfast.learn.sources import Concatenation, KernelSum, fuse_networks
from hierfast.learn.stacking import RULES
from hierfast.metrics import rank_terms

NETWORKS = {
    "BioGRID": "Biogrid.edges.tsv.gz",
    "STRING": "STRING.edges.tsv.gz",
    "Costanzo": "Costanzo-2016.txt.gz",
    "Hu": "Hu-2007.txt.gz",
}
LEAST_HUMAN_PROTEINS = 100


def yeast():
    """BioGRID's genes with their FunCat classes, and four networks."""
    folder = DATA / "public/yeast-networks"
    labels = hf.read_annotations(folder / "Biogrid.funcat.tsv.gz")
    funcat = hf.read_ontology(DATA / "public/formats/funcat-2.1_scheme")
    funcat = funcat.subset(term for term in labels.terms if term != "00")
    sources = {name: hf.read_network(folder / file) for name, file in NETWORKS.items()}
    return funcat, labels.align(terms=funcat.terms), sources


def human():
    """Experimental molecular functions, two kinds of domain, and the sequences' composition."""
    go = hf.read_ontology(DATA / "go/go-2022-07-01.obo.gz")
    labels = hf.read_annotations(DATA / "human/human.gaf.gz", go, evidence="experimental")
    labels, functions = hf.propagate(labels, go), go.subset(aspect="MF")
    # Protein binding alone, from interaction screens, says nothing about a function.
    telling = labels.align(terms={*functions} - {"GO:0005515", *go.ancestors("GO:0005515")})
    labels = labels.align(np.compress(telling.values.sum(axis=1), labels.proteins), functions.terms)
    is_common = labels.values.sum(axis=0) >= LEAST_HUMAN_PROTEINS
    functions = functions.subset({*np.compress(is_common, functions.terms)} - {*functions.roots})
    sequences = read_fasta(DATA / "human/sequences.fasta.gz")
    counts = [kmer_counts(sequences.values(), k).toarray() for k in (1, 2)]
    fractions = np.hstack([np.sqrt(it / np.maximum(it.sum(axis=1)[:, None], 1)) for it in counts])
    sources = {
        "Pfam": hf.read_features(DATA / "human/pfam.tsv.gz"),
        "PROSITE": hf.read_features(DATA / "human/prosite.tsv.gz"),
        "Sequences": Features(fractions, tuple(sequences)),
    }
    return functions, labels.align(terms=functions.terms), sources


def models(ontology, sources):
    """A title, a fused model and, for each kind of learner, a model for each source alone."""
    are_networks = sources.keys() == NETWORKS.keys()
    learners = {
        "late, stacking": lambda chosen: LateFusion(ontology, sources=chosen),
        "concatenation": lambda chosen: make_pipeline(
            Concatenation(chosen), AllTermsLogistic(C=10, tol=1e-4)
        ),
        "kernel sum": lambda chosen: make_pipeline(KernelSum(chosen), Ridge()),
    }
    for learner in (NeighbourVote, GaussianField, HTDNet) if are_networks else ():
        learners[f"network sum, {learner.__name__}"] = lambda chosen, learner=learner: learner(
            ontology, network=fuse_networks(chosen)
        )
    for title, make in learners.items():
        yield title, make(sources), {name: make({name: it}) for name, it in sources.items()}
    for rule in [*RULES][1:]:
        yield f"late, {rule}", LateFusion(ontology, sources=sources, rule=rule), {}
    aligned = KernelSum(sources, weights="alignment")
    yield "kernel sum, learned", make_pipeline(aligned, Ridge()), {}
    for how in ("union", "intersection") if are_networks else ():
        network = fuse_networks(sources, how)
        yield f"network {how}, GaussianField", GaussianField(ontology, network=network), {}


class Ridge(BaseEstimator):
    """Kernel ridge regression on the labels less their frequencies."""

    def fit(self, kernel, Y):
        self.prior_ = Y.mean(axis=0)
        self.model_ = KernelRidge(alpha=1, kernel="precomputed").fit(kernel, Y - self.prior_)
        return self

    def predict_proba(self, kernel):
        return np.clip(self.model_.predict(kernel) + self.prior_, 0, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--valid", action="store_true", help="score a validation set")
    parser.add_argument("--only", choices=["yeast", "human"])
    options = parser.parse_args()
    logging.getLogger("hierfast").setLevel(logging.ERROR)
    for load in (yeast, human):
        if options.only in (None, load.__name__):
            compare(*load(), options.valid)


def split(n_proteins, valid):
    train = np.random.default_rng(0).permutation(n_proteins)
    for _ in range(1 + valid):
        test, train = np.split(train, [len(train) // 5])
    return train, test


def compare(ontology, labels, sources, valid):
    ids, Y = np.array(labels.proteins), labels.values.toarray()
    train, test = split(len(ids), valid)

    def scores_of(model):
        scores = model.fit(ids[train], Y[train]).predict_proba(ids[test])
        return hf.reconcile(scores, ontology, "htd")

    def cell(scores):
        micro, macro = (
            rank_terms(Y[test], scores, how).average_precision for how in ("micro", "macro")
        )
        return f"{micro:.3f} / {macro:.3f}"

    print(f"\n{len(train):,} + {len(test):,} proteins, {len(ontology):,} terms. Micro / macro AP.")
    print(
        "| Method | Fused |",
        *(f"{name} ({it.has(ids).mean():.0%}) |" for name, it in sources.items()),
    )
    print("|---" * (2 + len(sources)) + "|")
    for title, fused, singles in models(ontology, sources):
        cells = [cell(scores_of(model)) for model in (fused, *singles.values())]
        print(
            "|",
            " | ".join([title, *cells, *[""] * (1 + len(sources) - len(cells))]),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
