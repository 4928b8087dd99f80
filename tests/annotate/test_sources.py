"""How tables are named, matched and scaled."""

import numpy as np
from scipy.sparse import csr_array

import hierfast as hf
from hierfast.annotate.sources import Inputs, KmerSource, TableSource, read_tables

IDS = ["P00001", "P00002", "P00003"]


def source_of(values):
    inputs = Inputs(tables={"t": hf.Features(values, IDS, list("xyz"))})
    return TableSource.from_inputs("t", "features", inputs, ["absent", *IDS])


def test_tables_are_named_by_mapping_file_or_kind(tmp_path):
    (path := tmp_path / "pfam.v2.tsv").write_text("P00001\tPF00001\nP00002\tPF00002\n")
    table = hf.Features([[1]], ["sp|P00001|NAME"])
    assert read_tables("features", None) == {}
    assert list(read_tables("features", [path, table])) == ["pfam", "features"]
    assert list(read_tables("features", [table, table])) == ["features 1", "features 2"]
    assert read_tables("features", {"own": table})["own"].proteins == ("P00001",)


def test_inputs_find_proteins_under_other_forms_of_their_ids():
    inputs = Inputs({"P00001.2": "MKV"}, tables={"t": hf.Features([[1], [2]], ["DB:P00002", "Q"])})
    assert inputs.sequences_of(IDS[:2]) == {"P00001": "MKV", "P00002": ""}
    np.testing.assert_array_equal(inputs.matched_to(IDS[:2]).tables["t"].values, [[np.nan], [1]])


def test_dense_tables_lose_constant_columns_and_are_standardised():
    source = source_of([[0, 7, 10], [2, 7, np.nan], [1, 7, 30]])
    assert (source.columns, source.rows.tolist()) == (["x", "z"], [1, 2, 3])
    z_scores = [[-(1.5**0.5), -1], [1.5**0.5, 0], [0, 1]]
    np.testing.assert_allclose(source.points * 2**0.5, z_scores, atol=1e-6)


def test_sparse_tables_weigh_rare_features_more():
    source = source_of(csr_array([[1, 0, 1], [1, 0, 0], [1, 0, 0]]))
    assert source.columns == ["x", "z"]
    points = source.points.toarray()
    assert points[0, 1] > points[0, 0]
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 1, atol=1e-6)


def test_k_mers_tell_the_ends_of_a_sequence_apart():
    inputs = Inputs({"one": "A" * 30 + "C" * 30, "other": "C" * 30 + "A" * 30, "unknown": "XX"})
    features, is_present = KmerSource().features(inputs, ["one", "other", "unknown", "absent"])
    assert is_present.tolist() == [True, True, False, False]
    np.testing.assert_array_equal(features[0, :20], features[1, :20])
    assert np.linalg.norm(features[0] - features[1]) > 1.9
