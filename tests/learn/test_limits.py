"""The learners refuse what is past their limits before they train or fill the memory."""

from tests.process import assert_refused_under_a_cap

SETUP = """
from scipy.sparse import eye_array
from hierfast.learn import *
from hierfast.localize import MPLRLoc
from hierfast.localize.evaluation import hold_out

def unique(n, width=None):
    return eye_array(n, width, format="csr")

def star(n):
    return hf.Ontology.from_edges([("a", "b"), *(("b", f"c{k}") for k in range(n - 2))])

ids = [f"P{k}" for k in range(32_000)]
X = np.random.default_rng(0).random((len(ids), 2))
Y = X > 0.5
HierarchicalKernelRidge().fit(X[:99], Y[:99])  # BLAS sets addresses aside
"""
REFUSALS = {
    "MultitaskNetwork().fit(unique(99, 262_000), Y[:99])": "67,108,864",
    # Only the last level is too large, and the first would train for ever.
    "HMCLMLP(star(9000), hidden_layer_sizes=(8000,), max_iter=10**9)"
    ".fit(X[:9000], unique(9000))": "67,108,864",
    "HTDMulti(star(16_500)).fit(X[:16_500], unique(16_500))": "268,435,456",
    "HTDPerLevel().fit(X[:16_500], unique(16_500))": "268,435,456",
    "HMCLabelPowerset().fit(X[:16_500], unique(16_500))": "268,435,456",
    "HierarchicalKernelRidge(n_components=16_385).fit(X, Y)": "16,384",
    "KernelSum({'a': hf.Features(X, ids)}, weights='alignment').fit(ids, Y)": "1,000,000,000",
    "KernelSum({'a': hf.Features(X, ids)}).fit(ids[:20_000]).transform(ids * 2)": "1,000,000,000",
    "Reconciler(star(7000), 'hier-mb').fit(np.eye(9, 7000), unique(9, 7000))": "20,000,000",
    "kmer_counts(['MKV'], 7)": "from 1 to 6",
    "hold_out(MPLRLoc(), X[:8193], Y[:8193] | [True, False], 'loo')": "8,192",
}


def test_refusals_under_a_memory_cap():
    assert_refused_under_a_cap(SETUP, REFUSALS, OMP_NUM_THREADS="1")
