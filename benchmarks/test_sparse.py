"""Sparse scores and long tables."""

import subprocess
import sys
from functools import partial

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array, eye_array

import hierfast as hf
from benchmarks import inputs
from hierfast.io.formats import Source
from hierfast.io.scores import open_scores

POLARS = """
import polars as pl, sys
pl.read_csv(sys.argv[1], separator="\\t", has_header=False).write_csv(sys.argv[2], separator="\\t")
"""


@pytest.fixture(scope="module")
def swissprot(data, go):
    return hf.read_annotations(data / "swissprot/all_terms.tsv.gz", go).values


@pytest.fixture(scope="module")
def table(flat, tmp_path_factory):
    return inputs.write_long_table(flat, tmp_path_factory.mktemp("long") / "scores.tsv", 8)


@pytest.mark.case(
    "Closing 4.5 million Swiss-Prot annotations",
    "SciPy's product with a ready ancestor matrix",
    goal=1 / 3,
)
def test_closure_against_scipy(versus, go, swissprot):
    above = go.parent_csr.transitive()
    strict = csr_array(
        (np.ones(len(above.indices), bool), above.indices, above.indptr), (len(go),) * 2
    )
    ancestors = (strict + eye_array(len(go), dtype=bool)).tocsr()
    versus(partial(hf.propagate, swissprot, go, n_jobs=2), lambda: swissprot @ ancestors, rounds=15)
    assert hf.propagate(swissprot, go).nnz == (swissprot @ ancestors).nnz


@pytest.mark.case("Sparse `tpr-w` on them, random scores", "our dense path", goal=1 / 5)
def test_sparse_against_dense(versus, go, swissprot):
    scores = swissprot.astype(np.float32)
    scores.data = np.random.default_rng(0).random(scores.nnz, np.float32)
    dense = scores[:3200].toarray()
    reconcile = partial(hf.reconcile, ontology=go, method="tpr-w", n_jobs=2)
    peer = partial(reconcile, dense, out=dense.copy())
    versus(partial(reconcile, scores), peer, rounds=5, scale=scores.shape[0] / len(dense))


@pytest.mark.case(
    "5.1 million rows, file to file, `tpr-w`", "Polars reading and writing them", goal=3
)
def test_long_table_against_polars(versus, go, table):
    out = table.with_name("out.tsv")

    def ours():
        with open_scores(table, go) as source:
            fixed = (hf.reconcile(batch, go, "tpr-w", n_jobs=2) for batch in source.batches)
            hf.write_scores(Source(fixed, "long"), out, go)

    def peer():
        pl.read_csv(table, separator="\t", has_header=False).write_csv(out, separator="\t")

    versus(ours, peer, rounds=5)


@pytest.mark.case("The same as whole processes, ours reading GO too", "Polars", goal=3)
def test_long_table_command_against_polars(versus, obo, table):
    out = table.with_name("out.tsv")
    ours = [sys.executable, "-m", "hierfast", "reconcile", obo, table, "-o", out, "-m", "tpr-w"]
    run = partial(subprocess.run, check=True, capture_output=True)
    versus(partial(run, ours), partial(run, [sys.executable, "-c", POLARS, table, out]), rounds=5)
