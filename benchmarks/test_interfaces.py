"""Other shapes and interfaces.

Random float32 scores on ontologies and sizes that nothing was tuned on. A command is a whole
process on the demo's data, beside a process that only imports the libraries it needs.
"""

import gzip
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hierfast as hf
from benchmarks import peers
from benchmarks.process import HIERFAST, Process

ONTOLOGIES = {"HPO": "hpo.obo.gz", "FunCat": "funcat-2.1_scheme"}
DEMO = Path(hf.__file__).with_name("data")
OBO, SCORES, TRUTH = (DEMO / name for name in ("go.obo.gz", "scores.npz", "truth.tsv.gz"))
COMMANDS = {
    "reconcile": [OBO, SCORES, "-o", "{}/out.npz"],
    "check": [OBO, "{}/consistent.npz"],
    "evaluate": [OBO, SCORES, TRUTH],
    "propagate": [OBO, TRUTH, "-o", "{}/out.tsv"],
    "ia": [OBO, TRUTH, "-o", "{}/out.tsv"],
}


@pytest.mark.parametrize(
    ("name", "n_proteins"),
    [("HPO", 1), ("HPO", 17), ("HPO", 1001), ("HPO", 70_001), ("FunCat", 1), ("FunCat", 10_007)],
)
@pytest.mark.case(
    "`tpr-w`, {name}, {n_proteins:,} rows", "a copy", goal={1: None, 17: None, ...: 1.5}
)
def test_odd_shapes(versus, data, name, n_proteins):
    ontology = hf.read_ontology(data / "public/formats" / ONTOLOGIES[name])
    rows = np.random.default_rng(0).random((min(n_proteins, 1001), len(ontology)), np.float32)
    scores = np.resize(rows, (n_proteins, len(ontology)))
    out, is_small = scores.copy(), n_proteins < 100
    copy = partial(np.copyto, out, scores) if is_small else partial(peers.copy, scores, out)
    ours = partial(hf.reconcile, scores, ontology, "tpr-w", out=out, n_jobs=2)
    versus(ours, copy, rounds=200 if is_small else 5)


@pytest.mark.parametrize("library", ["pandas", "Polars"])
@pytest.mark.case("`tpr-w`, a {library} frame of 10,240 rows", "the same as an array", goal=1.5)
def test_frames(versus, go, flat, library):
    scores, terms = np.tile(flat.values, (20, 1)), list(flat.terms)
    frame = (
        pd.DataFrame(scores, columns=terms) if library == "pandas" else pl.DataFrame(scores, terms)
    )
    reconcile = partial(hf.reconcile, ontology=go, method="tpr-w")
    versus(partial(reconcile, frame), partial(reconcile, scores, terms=terms), rounds=5)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.case("`hierfast {command}`", "importing NumPy, SciPy and Polars", goal=1.5)
def test_commands(versus, data, tmp_path, command):
    hf.reconcile_file(SCORES, tmp_path / "consistent.npz", hf.read_ontology(OBO))
    ours = Process(*HIERFAST, command, *(str(part).format(tmp_path) for part in COMMANDS[command]))
    versus(ours, Process(sys.executable, "-c", "import scipy.sparse, polars"), rounds=3)


@pytest.mark.case("`read_fasta`, 51,597 proteins, gzipped", "unzipping it", goal=2)
def test_read_fasta(versus, data):
    path = data / "swissprot/train_sequences.fasta.gz"
    versus(partial(hf.read_fasta, path), lambda: gzip.decompress(path.read_bytes()), rounds=5)


@pytest.mark.case("`read_hits`, 85,418 rows, gzipped", "Polars", goal=3)
def test_read_hits(versus, data):
    path = data / "swissprot/test_vs_train.diamond.tsv.gz"
    versus(
        partial(hf.read_hits, path), partial(pl.read_csv, path, separator="\t", has_header=False)
    )
