import numpy as np
import pytest

import hierfast as hf
from hierfast.learn.examples import evidence_weights

GO = hf.Ontology.from_edges([("GO:1", "GO:2"), ("GO:2", "GO:3")])
ROWS = [
    ("P1", "", "GO:3", "IEA"),
    ("P1", "", "GO:2", "IDA"),
    ("P2", "", "GO:3", "IEA"),
    ("P2", "", "GO:1", "IBA"),
    ("P3", "NOT", "GO:3", "IDA"),
    ("P4", "", "GO:3", "IDA"),
]


@pytest.fixture
def gaf(tmp_path):
    line = "DB\t{}\tx\t{}\t{}\tREF:1\t{}\t\tP\t\t\tprotein\ttaxon:1\t20200101\tDB\n"
    (path := tmp_path / "a.gaf").write_text("".join(line.format(*row) for row in ROWS))
    return path


def test_a_pair_has_its_best_evidence(gaf):
    codes = {"IEA": 0.25, "experimental": 2, "ISS": 0.75}
    weights = evidence_weights(gaf, GO, ["P2", "P1", "P3", "P9"], codes, others=0.5)
    expected = [[0.5, 0.25, 0.25], [2, 2, 0.25], [0, 0, 0], [0, 0, 0]]
    np.testing.assert_array_equal(weights.toarray(), expected)
    assert weights.nnz == 6


@pytest.mark.parametrize("codes", [{"IEA": -1}, {"electronic": 0.5}])
def test_refuses_bad_codes_and_weights(gaf, codes):
    with pytest.raises(hf.InputError):
        evidence_weights(gaf, GO, ["P1"], codes)


@pytest.mark.parametrize("order", [1, -1])
def test_a_code_of_its_own_overrules_experimental(gaf, order):
    codes = dict([("experimental", 2), ("IDA", 0.5)][::order])
    np.testing.assert_array_equal(evidence_weights(gaf, GO, "P4", codes).toarray(), [[0.5] * 3])


def test_without_codes_every_annotation_weighs_the_same(gaf):
    np.testing.assert_array_equal(evidence_weights(gaf, GO, "P1", {}, others=3).data, [3] * 3)


def test_a_table_needs_a_column_of_codes(tmp_path):
    (path := tmp_path / "a.csv").write_text("protein,term,evidence\nP1,GO:2,IEA\n")
    assert evidence_weights(path, GO, "P1", {"IEA": 0.5}).toarray().tolist() == [[0.5, 0.5, 0]]
    path.write_text("protein,term\nP1,GO:2\n")
    with pytest.raises(hf.InputError, match="no column 'evidence'"):
        evidence_weights(path, GO, "P1", {"IEA": 0.5})


def test_refuses_ids_that_the_file_lacks(gaf):
    with pytest.raises(hf.InputError, match="annotates none of TP53"):
        evidence_weights(gaf, GO, ["TP53"], {"IEA": 0.5})
    gaf.write_text("")
    with pytest.raises(hf.InputError, match="holds no annotations"):
        evidence_weights(gaf, GO, ["P1"], {"IEA": 0.5})
