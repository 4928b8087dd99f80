"""Against what other programs gave: see tests/data/reference/README.md."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hierfast as hf
from tests import naive

FOLDER = Path(__file__).parents[1] / "data" / "reference"
ONTOLOGY = hf.Ontology.from_edges(pd.read_table(FOLDER / "input_edges.tsv.gz").to_numpy())

STORED = {
    "htd": ("htd", {}),
    "max": ("max", {}),
    "and": ("and", {}),
    "or": ("or", {}),
    "tpr_descendants_tau": ("tpr-tau", {"tau": 0.3}),
    "isotonic_exact": ("isotonic", {}),
    **{
        f"tpr_{positive}_{name}": (method, options | {"positive": positive})
        for positive in ("children", "descendants")
        for name, method, options in [
            ("threshold", "tpr", {"threshold": 0.3}),
            ("threshold-free", "tpr", {"threshold": None}),
            ("weighted-threshold", "tpr-w", {"threshold": 0.3, "w": 0.6}),
            ("weighted-threshold-free", "tpr-w", {"threshold": None, "w": 0.6}),
        ]
    },
}


def read(name):
    return pd.read_table(FOLDER / f"{name}.tsv.gz", index_col=0)[list(ONTOLOGY.terms)].to_numpy()


@pytest.mark.parametrize("reconcile", [hf.reconcile, naive.reconcile], ids=["hierfast", "naive"])
@pytest.mark.parametrize("name", STORED)
def test_equals_the_stored_result(name, reconcile):
    method, parameters = STORED[name]
    result = reconcile(read("input_scores"), ONTOLOGY, method, **parameters)
    np.testing.assert_allclose(result, read(name), rtol=0, atol=1e-9)


def test_gpav_has_about_the_stored_error():
    scores = read("input_scores")
    least, ours, theirs = (
        ((result - scores) ** 2).sum(1)
        for result in (read("isotonic_exact"), hf.reconcile(scores, ONTOLOGY, "gpav"), read("gpav"))
    )
    assert (least - 1e-9 <= ours).all()
    assert (ours <= 1.1 * theirs).all()
    assert ours.sum() <= 1.03 * theirs.sum()


def test_every_stored_result_is_used():
    names = {file.name.removesuffix(".tsv.gz") for file in FOLDER.glob("*.tsv.gz")}
    assert names == {*STORED, "gpav", "input_edges", "input_scores"}
