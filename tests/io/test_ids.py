import numpy as np
import pandas as pd
import pytest

from hierfast import InputError, Scores, read_scores, write_scores
from hierfast.io.ids import read_ids

IDS = ("G:1", "G:2", "G:3")
TEXTS = {
    "descriptions": "# terms\nG:1 root\nG:2 left, upper\nG:3\n",
    "any heading": "mine\nG:1\nG:2\nG:3\n",
    "one line": "G:1,G:2,G:3\n",
    "second column": "name\tterm\nroot\tG:1\nleft part\tG:2\nright\tG:3\n",
    "write.table": '"x"\n"1" "G:1"\n"2" "G:2"\n"3" "G:3"\n',
    "write.table, no header": '"1" "G:1"\n"2" "G:2"\n"3" "G:3"\n',
    "write.table, no row names": '"V1"\n"G:1"\n"G:2"\n"G:3"\n',
    "write.table, no quotes": "term name\n2 G:1 a\n5 G:2 b\n7 G:3 c\n",
    "write.csv": '"","x"\n"1","G:1"\n"2","G:2"\n"3","G:3"\n',
}


@pytest.mark.parametrize("expected", [3, None])
@pytest.mark.parametrize("kind", TEXTS)
def test_lists(saved, kind, expected):
    for path in saved(TEXTS[kind]):
        assert read_ids(path, expected) == IDS


@pytest.mark.parametrize("ids", [IDS, ("7157", "007", "12"), ("my P1", "my P2", "my P3")])
@pytest.mark.parametrize("name", [None, "term", "protein_id"])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("sep", ",\t")
def test_saved_by_pandas(write, ids, name, index, header, sep):
    text = pd.Series(ids, name=name).to_csv(index=index, header=header, sep=sep)
    assert read_ids(write(text), 3) == ids


@pytest.mark.parametrize("text", ["ORF\nP1\nP2\n", "gene_name,seq_id\na,P1\nb,P2\n"])
def test_the_headings_of_other_tables_count(write, text):
    assert read_ids(write(text)) == ("P1", "P2")


def test_a_header_never_stands_in_for_a_missing_id(write):
    assert read_ids(write("term\nG:1\nG:2\n"), 3) == ("G:1", "G:2")


@pytest.mark.parametrize(
    "ids",
    [["a b", "a c"], ["P1;P2", "P3,P4"], ["#1", 'a "b"'], ["id", "x"], ["x", "0"], ["0", "1"]],
)
def test_ids_beside_npy_read_back(tmp_path, ids):
    write_scores(Scores(np.eye(2), ids, ids), tmp_path / "x.npy")
    scores = read_scores(tmp_path / "x.npy")
    assert scores.proteins == scores.terms == tuple(ids)


def test_an_id_that_no_line_can_hold(tmp_path):
    with pytest.raises(InputError, match="line break"):
        write_scores(Scores([[1]], ["a\nb"], ["G:1"]), tmp_path / "x.npy")


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_ids_given_as_lists(tmp_path, name):
    np.save(tmp_path / "x.npy", np.ones((1, 3)))
    np.savez(tmp_path / "x.npz", scores=np.ones((1, 3)))
    scores = read_scores(tmp_path / name, terms=list(IDS), proteins=["P1"])
    assert (scores.proteins, scores.terms) == (("P1",), IDS)
