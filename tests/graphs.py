"""The awkward graphs that every method is tried on, and scores for them."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.sparse import csr_array

import hierfast as hf

DEMO = Path(hf.__file__).with_name("data")


def from_text(paths):
    """An ontology of one-letter terms: "abd acd" is the diamond a > b, c > d."""
    edges = [edge for path in paths.split() for edge in pairwise(path)]
    return hf.Ontology.from_edges(edges, terms=set(paths) - {" "})


def chain(n_terms):
    return hf.Ontology.from_edges(pairwise(range(n_terms)))


def star(n_leaves):
    return hf.Ontology.from_edges(("hub", leaf) for leaf in range(n_leaves))


def random_dag(n_terms, most_parents, seed=0, reach=None):
    """A tree if `most_parents` is 1. A short `reach` back to the parents makes it deep."""
    rng = np.random.default_rng(seed)
    return hf.Ontology.from_edges(
        (parent, child)
        for child in range(1, n_terms)
        for parent in rng.integers(
            max(0, child - (reach or child)), child, rng.integers(most_parents) + 1
        )
    )


TREES = {
    "single term": from_text("a"),
    "chain": chain(9),
    "star": star(37),
    "forest": from_text("abc bd ae fg fh i"),
    "tree": random_dag(45, 1),
}
SMALL = TREES | {
    "diamond": from_text("abd acd"),
    "skip edge": from_text("abcd ad bd ae"),
    "shared leaves": from_text("ad bd cd ae be cf"),
    "deep": random_dag(70, 2, reach=3),
    "tangle": random_dag(53, 4),
}
TANGLE = SMALL["tangle"]
GO = hf.read_ontology(DEMO / "go.obo.gz")
GO_SCORES = hf.read_scores(DEMO / "scores.npz").align(terms=GO.terms).values
GO_SCORES.flags.writeable = False


def each_of(graphs):
    return pytest.mark.parametrize("ontology", graphs.values(), ids=graphs)


@st.composite
def dags(draw, most_terms=12, most_parents=3):
    """Any DAG, with ids in no particular order."""
    ids = draw(st.permutations(range(draw(st.integers(1, most_terms)))))
    edges = [
        (parent, child)
        for place, child in enumerate(ids[1:], 1)
        for parent in draw(st.lists(st.sampled_from(ids[:place]), max_size=most_parents))
    ]
    return hf.Ontology.from_edges(edges, terms=ids)


seeds = st.integers(0, 2**32 - 1)


def random_scores(terms, n_proteins=19, dtype=np.float64, seed=0):
    """Uniform scores. 19 rows fill one tile of the widest kind and start another."""
    return np.random.default_rng(seed).random((n_proteins, len(terms))).astype(dtype)


def real_scores(n_proteins, dtype=np.float64):
    """Predictions for `GO`, nudged so that rounding never has a tie to decide."""
    scores = np.resize(GO_SCORES, (n_proteins, len(GO)))
    return (0.999 * scores + 1e-4 * random_scores(GO, n_proteins)).astype(dtype)


def assert_consistent(scores, ontology):
    """No child outscores its parent, by however little."""
    parents, children = ontology.child_csr.row_indices, ontology.child_csr.indices
    assert (scores[:, parents] >= scores[:, children]).all()


def assert_identical(actual, expected):
    """The same shape, dtype and bits."""
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.tobytes() == expected.tobytes()


def with_gaps(scores, seed=0):
    """NaN in place of a few of the first row's scores, and of most of the last row's."""
    chance = np.linspace(0.1, 0.9, len(scores))[:, np.newaxis]
    return np.where(np.random.default_rng([seed, 1]).random(scores.shape) < chance, np.nan, scores)


def sparse(scores):
    """Store everything but NaN, zeros included."""
    stored = ~np.isnan(scores)
    return csr_array((scores[stored], stored.nonzero()), scores.shape)
