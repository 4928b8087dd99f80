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
    "isotonic_exact": ("isotonic", {}),
    **{
        f"tpr_{positive}_{name}": (method, options)
        for positive in ("children",)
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
