"""Ontologies with two aspects, and predictions on them."""

import numpy as np
import polars as pl

import hierfast as hf
from tests.graphs import random_dag

# In X, a is above b and c, and b is above d. In Y, y is above z.
TWO = hf.Ontology(list("abcdyz"), [0, 0, 1, 4], [1, 2, 3, 5], aspects=list("XXXXYY"))


def _twins(graph):
    parents, children = graph.child_csr.row_indices, graph.child_csr.indices
    return hf.Ontology(
        [f"{aspect}:{term}" for aspect in "XY" for term in graph],
        [*parents, *parents + len(graph)],
        [*children, *children + len(graph)],
        aspects=[aspect for aspect in "XY" for _ in graph],
    )


WIDE = _twins(random_dag(15, 2))


def labels(n_proteins, density=0.08, seed=0):
    """Propagated labels on `WIDE`. Some proteins lack an aspect."""
    drawn = np.random.default_rng(seed).random((n_proteins, len(WIDE))) < density
    return hf.propagate(drawn, WIDE)


def noisy(truth, signal=0.3, seed=1):
    """Inconsistent scores with two decimals, so that many tie or lie on a threshold."""
    return (signal * truth + (1 - signal) * np.random.default_rng(seed).random(truth.shape)).round(
        2
    )


def table(text):
    """Sparse scores on `TWO` from "P1 d 0.5, P2 z 0.1"."""
    rows = [(p, t, float(s)) for p, t, s in map(str.split, text.split(","))]
    return pl.DataFrame(rows, ["protein", "term", "score"], orient="row")
