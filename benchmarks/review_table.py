"""Table 2 of Valentini (2014) again, on the yeast networks BioGRID and STRING.

    python -m benchmarks.review_table [--sets Biogrid STRING]

A gene's features are its row of the network. Each of five folds is scored by models fitted on
the other four, where three inner folds choose C, alpha, w and the thresholds.
"""

import argparse
import logging

import numpy as np
from scipy.sparse import csr_array

import hierfast as hf
from benchmarks.inputs import DATA
from hierfast.core.folds import cross_predict, make_folds
from hierfast.io.networks import read_network
from hierfast.learn.base import propagated_labels
from hierfast.learn.logistic import AllTermsLogistic
from hierfast.learn.per_term import HierarchicalClassifier
from hierfast.learn.pipeline import Reconciler
from hierfast.methods import TPR, HBayes
from hierfast.metrics import rank_terms
from hierfast.metrics.measures import hierarchical_measures, ratio
from hierfast.metrics.report import format_table

# The reconciler and the threshold. A method given by name has its parameters tuned.
ENSEMBLES = {
    "HTD": ("htd", 0.5),
    "HTD-CS": ("htd", "tuned"),
    "HB": (HBayes(), 0.5),
    "HB-CS": ("hbayes", 0.5),
    "TPR": (TPR(), 0.5),
    "TPR-W": ("tpr-w", "tuned"),
}
COLUMNS = ("FLAT", *ENSEMBLES, "FLAT, tuned")
PUBLISHED = {
    "Biogrid": (0.2643, 0.3759, 0.4160, 0.3385, 0.4183, 0.3902, 0.4367),
    "STRING": (0.2203, 0.2677, 0.3135, 0.2138, 0.3007, 0.2801, 0.3048),
}
STRENGTHS = (0.1, 1, 10)


def load(name):
    """Features, labels, and FunCat without its root."""
    folder = DATA / "public/yeast-networks"
    annotations = hf.read_annotations(folder / f"{name}.funcat.tsv.gz")
    classes = [term for term in annotations.terms if term != "00"]
    edges = [(term.rpartition(".")[0], term) for term in classes if "." in term]
    funcat = hf.Ontology.from_edges(edges, terms=classes)
    network = read_network(folder / f"{name}.edges.tsv.gz").align(annotations.proteins)
    return network.values, propagated_labels(annotations.align(terms=classes), funcat), funcat


def predictions(X, Y, new, funcat, negatives):
    """The 0/1 labels of the `new` genes, as genes x `COLUMNS` x classes."""
    conditional, inner = negatives == "parent", make_folds(3, X, Y)

    def flat(C, train, features):
        model = HierarchicalClassifier(funcat, AllTermsLogistic(C), negatives=negatives)
        return model.fit(X[train], Y[train]).flat_proba(features)

    def merit(scores):
        marginal = hf.reconcile(scores, funcat, "and") if conditional else scores
        return rank_terms(Y, marginal, "macro").average_precision

    tried = {C: cross_predict(lambda a, b, C=C: flat(C, a, X[b]), inner) for C in STRENGTHS}
    C = max(tried, key=lambda C: merit(tried[C]))
    scores = flat(C, slice(None), new)
    options = {"metric": "f_macro", "conditional": conditional}
    steps = [Reconciler(funcat, m, threshold=t, **options) for m, t in ENSEMBLES.values()]
    steps.append(Reconciler(None, "htd", threshold="tuned", **options))  # with no hierarchy
    return np.stack([scores >= 0.5, *(it.fit(tried[C], Y).predict(scores) for it in steps)], axis=1)


def measures(labels, Y, funcat):
    """The classes' mean F, and the leaf-based hierarchical F, for which FLAT is propagated."""
    hits = Y.multiply(labels).sum(axis=0)
    propagated = propagated_labels(csr_array(labels), funcat)
    by_gene = hierarchical_measures(propagated, Y, funcat, funcat.parent_csr.transitive())
    return ratio(2 * hits, labels.sum(axis=0) + Y.sum(axis=0)).mean(), by_gene["hf_leaf"]


def results(name, negatives):
    """Both measures for each of `COLUMNS`, over the five folds' predictions together."""
    X, Y, funcat = load(name)
    labels = cross_predict(
        lambda train, test: predictions(X[train], Y[train], X[test], funcat, negatives),
        make_folds(5, X, Y),
    )
    return np.transpose([measures(labels[:, k], Y, funcat) for k in range(len(COLUMNS))])


def row(name, negatives, values):
    cells = [f"{value:.3f}" for value in values] + [""]
    return {"data": name, "negatives": negatives} | dict(zip(COLUMNS, cells, strict=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    logging.getLogger("hierfast").setLevel(logging.ERROR)
    per_class, hierarchical = [], []
    for name in parser.parse_args().sets:
        per_class.append(row(name, "published", PUBLISHED[name]))
        for negatives in ("basic", "parent"):
            for table, values in zip(
                (per_class, hierarchical), results(name, negatives), strict=True
            ):
                table.append(row(name, negatives, values))
    for title, table in [("Mean per-class F", per_class), ("Hierarchical F", hierarchical)]:
        print(f"{title}\n{format_table(table, n_left=2)}\n")


if __name__ == "__main__":
    main()
