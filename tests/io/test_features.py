import gzip
from zipfile import ZipFile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from hierfast import InputError, read_scores
from hierfast.core.containers import Features
from hierfast.io.features import read_features

VALUES, PROTEINS = np.array([[0.5, np.nan], [np.nan, -2], [1, 3]]), ("007", "NA", "P3")


def assert_features(features, names):
    np.testing.assert_array_equal(features.values, VALUES)
    assert (features.proteins, features.names) == (PROTEINS, tuple(names))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("protein\ta\tb\n007\t0.5\t\nNA\t\t-2\nP3\t1\t3\n", "ab"),
        ("# a note\nORF,a,b\n007,.5,?\nNA,NaN,-2e0\nP3,1,3\n", "ab"),
        ("id;a;b;;\n007;0,5;#N/A;;\nNA;;-2;;\nP3;1;3;;\n", "ab"),
        ('"a" "b"\n"007" 0.5 NA\n"NA" NA -2\n"P3"  1  3\n', "ab"),
        (",protein,a,b\n0,007,0.5,\n1,NA,,-2\n2,P3,1,3\n", "ab"),
        (",0,1\n007,0.5,\nNA,,-2\nP3,1,3\n", "01"),
        ("name,0,1\n007,0.5,\nname,0,1\nNA,,-2\nP3,1,3\n", "01"),
        ("007 0.5 NA\nNA NA -2\nP3 1 3\n", "01"),
    ],
)
def test_wide_tables(saved, text, names):
    for path in saved(text):
        assert_features(read_features(path), names)


@pytest.mark.parametrize(
    "text", ["0.5 nan\nnan -2\n1 3\n", "0,1\n0.5,\n,-2\n1,3\n", ",0,1\n0,0.5,\n1,,-2\n2,1,3\n"]
)
def test_a_table_of_numbers_takes_ids(write, text):
    assert_features(read_features(write(text), ids=PROTEINS), "01")


@pytest.mark.parametrize(
    ("text", "names", "values"),
    [
        ("protein,a,b\nP1,True,FALSE\nP2,False,TRUE\n", "ab", [[1, 0], [0, 1]]),
        ("gene_name,0,7\nP1,1,2\nP2,3,4\n", "07", [[1, 2], [3, 4]]),
        ("id\ta\tb\nP1\t1,250\t0,5\nP2\t3\t4\n", "ab", [[1.25, 0.5], [3, 4]]),
    ],
)
def test_booleans_time_points_and_decimal_commas(write, text, names, values):
    features = read_features(write(text))
    assert (features.names, features.values.tolist()) == (tuple(names), values)


@pytest.mark.parametrize("read", [read_features, read_scores])
def test_a_zip_archive_of_other_files(tmp_path, read):
    with ZipFile(tmp_path / "x", "w") as archive:
        archive.writestr("scores", "text")
    with pytest.raises(InputError, match="holds the arrays scores"):
        read(tmp_path / "x")


@pytest.mark.parametrize("heading", ["entrez", "entrezgene_id", "ncbi_id", "taxID"])
def test_numeric_ids_after_row_numbers(write, heading):
    features = read_features(write(f",{heading},lipid\n0,7157,3\n1,1,4\n"))
    assert (features.proteins, features.names) == (("7157", "1"), ("lipid",))


def test_a_list_whose_later_rows_are_empty(write):
    assert read_features(write("P1\tPF1;PF2;\nP2\t\n")).names == ("PF1", "PF2")


def test_one_column_of_numbers_is_wide(write):
    features = read_features(write("protein length\nP1 100\nP2 250\n"))
    assert (features.values.tolist(), features.names) == ([[100], [250]], ("length",))


@pytest.mark.parametrize(
    "text",
    [
        "007\tPF2\nNA\tPF1\n007\tPF1\n007\tPF1\n",
        "Domains\nprotein\tfeature\n007\tPF1\nNA\tPF1\n007\tPF2\n",
        "protein,feature\n007,PF1\nNA,PF1\n007,PF2\n",
        "Entry\tPfam\n007\tPF1;PF2;\nP3\t\nNA\tPF1;\n",
        "protein domain start end\n007 PF1 5 80\nNA PF1 1 70\n007 PF2 90 200\n",
        ",protein,feature\n0,007,PF1\n1,NA,PF1\n2,007,PF2\n",
    ],
)
def test_lists(saved, text):
    for path in saved(text):
        features = read_features(path)
        assert (features.proteins, features.names) == (("007", "NA"), ("PF1", "PF2"))
        assert features.values.toarray().tolist() == [[1, 1], [1, 0]]


@pytest.mark.parametrize("header", ["", "protein feature count\n"])
def test_a_list_may_have_values(write, header):
    features = read_features(write(header + "P1 a 2\nP2 b -0.5\n"))
    assert features.values.toarray().tolist() == [[2, 0], [0, -0.5]]


@pytest.mark.parametrize("text", ["protein feature\nP1 7\nP2 9\n", "P1 7\nP2 9\nP1 9\n"])
def test_a_list_may_number_its_features(write, text):
    assert read_features(write(text)).names == ("7", "9")


def test_numpy_files(tmp_path, write):
    np.save(tmp_path / "x.npy", VALUES.astype(np.float16))
    with pytest.raises(InputError, match=r"x\.proteins\.txt"):
        read_features(tmp_path / "x.npy")
    with pytest.raises(InputError, match="2 protein ids"):
        read_features(tmp_path / "x.npy", ids=["P1", "P2"])
    ids = write("\n".join(PROTEINS), "x.proteins.txt")
    assert_features(read_features(tmp_path / "x.npy"), "01")
    assert read_features(tmp_path / "x.npy").values.dtype == np.float32
    zipped = write(gzip.compress((tmp_path / "x.npy").read_bytes()))
    assert_features(read_features(zipped, ids=ids), "01")

    np.savez(tmp_path / "a.npz", embeddings=VALUES, ids=PROTEINS, names=["a", "b"])
    assert_features(read_features(tmp_path / "a.npz"), "ab")
    with pytest.raises(InputError, match="its own proteins"):
        read_features(tmp_path / "a.npz", ids=PROTEINS[::-1])
    np.savez(tmp_path / "b.npz", **dict(zip(PROTEINS, VALUES, strict=True)))
    assert_features(read_features(tmp_path / "b.npz"), "01")
    sparse.save_npz(tmp_path / "c.npz", sparse.csc_matrix(VALUES))
    np.testing.assert_array_equal(
        read_features(tmp_path / "c.npz", ids=ids).values.toarray(), VALUES
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"P1": np.ones((5, 2)), "P2": np.ones((7, 2))}, "one matrix"),
        ({"x": VALUES, "ids": np.array(PROTEINS, object)}, "Python objects"),
    ],
)
def test_unusable_arrays(tmp_path, arrays, message):
    np.savez(tmp_path / "x.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_features(tmp_path / "x.npz")


def test_parquet_files(tmp_path):
    def through(columns):
        pl.DataFrame(columns).write_parquet(tmp_path / "x")
        return read_features(tmp_path / "x")

    pd.DataFrame(VALUES, PROTEINS, ["a", "b"]).to_parquet(tmp_path / "x")
    assert_features(read_features(tmp_path / "x"), "ab")
    for vectors in (VALUES, VALUES.tolist()):
        assert_features(through({"id": PROTEINS, "e": vectors}), ["e_0", "e_1"])
    assert through({"id": ["A", "B"], "e": [[1.0], None]}).has(["A", "B"]).tolist() == [True, False]
    assert through({"id": ["A", "A"], "pfam": ["x", "y"]}).values.toarray().tolist() == [[1, 1]]
    with pytest.raises(InputError, match="differ in length"):
        through({"id": ["A", "B"], "e": [[1.0], [1.0, 2.0]]})
    with pytest.raises(InputError, match="'organism' does not hold numbers"):
        through({"id": ["A"], "organism": ["yeast"], "mass": [2]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no features"),
        ("protein,a,b\n", "no features"),
        ("protein,a,b\nP1,1,2\nP2,1", "line 3: expected a protein id and 2 values"),
        ("protein,a,b\nP1,1,2\nP2,1,2,3\n", "line 3: expected"),
        ("protein,a,b\nP1,1,2\n,1,2\n", "line 3: expected"),
        ("protein,a,b\nP1,1,2\nP2,1,high\n", "line 3: P2 has 'high' under b"),
        ("Entry\tMass\tpI\nP1\t950\t6.5\nP2\t43,653\t7\n", "line 3: P2 has '43,653' under Mass"),
        ("id;mass;pI\nP1;43.653;6,5\n", "line 2: P1 has '43.653' under mass"),
        ("protein,a\nP1,1\nTOTAL,1\n", "row called 'TOTAL'"),
        ("protein,a,b\nP1,1,inf\n", "b of protein P1 is infinite"),
        ("protein,a,b\nP1,1,2\nP1,1,3\n", "Duplicate id: P1"),
        ("protein,organism,mass\nP1,yeast,2\n", "both text and numbers"),
        ("0.5,1\n0.25,2\n", "does not name its proteins"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=message):
        read_features(write(text))


def test_alignment_marks_what_is_lacking():
    dense = Features([[1, 2], [np.nan, np.nan]], ["A", "B"], ["x", "y"])
    aligned = dense.align(["C", "A"], ["y", "z"])
    np.testing.assert_array_equal(aligned.values, [[np.nan, np.nan], [2, np.nan]])
    assert dense.has(["A", "B", "C"]).tolist() == [True, False, False]
    listed = Features(sparse.coo_array([[1, 2]]), ["A"], ["x", "y"]).align(["C", "A"], ["y", "z"])
    assert listed.values.toarray().tolist() == [[0, 0], [2, 0]]
    assert listed.has(["A", "C"]).tolist() == [True, False]


def test_real_domains(real_data):
    assert read_features(real_data / "human/pfam.tsv.gz").values.nnz == 26690
