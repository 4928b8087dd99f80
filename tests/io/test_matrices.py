import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from hierfast import InputError, Ontology, Scores, read_scores, write_scores

TERMS = ("X:1", "X:2")
VALUES = [[0.5, 0.25], [0.0, 1.0]]
WIDE = "protein\tX:1\tX:2\n007\t0.5\t0.25\nNA\t0\t1\n"

NAMED = {
    "tabs": WIDE,
    "aligned": "# scores\nid   X:1  X:2\n007  .5   2.5e-1\n# more\nNA   0    1\n",
    "title": "My scores\n\n" + WIDE,
    "remarks": "X:1,note,protein,X:2,length\n0.5,good,007,0.25,90\n0,,NA,1,70\n",
    "commented header": "#" + WIDE,
    "pandas": ",X:1,X:2\n007,0.5,0.25\nNA,0.0,1.0\n",
    "pandas, numbered": ",name,X:1,X:2\n0,P7,0.5,0.25\n1,P8,0.0,1.0\n",
    "pandas, saved twice": ",Unnamed: 0,X:1,X:2\n0,007,0.5,0.25\n1,NA,0.0,1.0\n",
    "pandas, reset": "index,orf,X:1,X:2\n0,007,0.5,0.25\n1,NA,0.0,1.0\n",
    "R": '"X:1" "X:2"\n"007" 0.5 0.25\n"NA" 0 1\n',
    "R, decimal commas": '"X:1" "X:2"\n"007" 0,5 0,25\n"NA" 0,0 1,0\n',
    "R, numbered": '"protein" "X.1" "X.2"\n"1" "007" 0.5 0.25\n"2" "NA" 0 1\n',
    "Excel": "sep=;\nprotein;X:1;X:2;\n007;0,5;0,25;\nNA;0;1;\n;;;\n",
}


def contents(scores):
    return scores.proteins, scores.terms, scores.values.tolist()


@pytest.mark.parametrize("kind", NAMED)
def test_wide_tables(saved, kind):
    proteins = ("P7", "P8") if "P7" in NAMED[kind] else ("007", "NA")
    for path in saved(NAMED[kind]):
        scores = read_scores(path, Ontology.from_edges([TERMS]))
        assert contents(scores) == (proteins, TERMS, VALUES)


@pytest.mark.parametrize(
    ("header", "terms"), [("# X:1,X:2", TERMS), ("01,01.10", ("01", "01.10")), ("a,b", ("a", "b"))]
)
def test_rows_without_ids_are_numbered(write, header, terms):
    scores = read_scores(write(header + "\n0.5,0.25\n0,1\n"))
    assert contents(scores) == (("0", "1"), terms, VALUES)


@pytest.mark.parametrize("name", [None, "gene_id"])
def test_numbers_in_the_index_of_a_parquet_file_are_its_proteins(tmp_path, name):
    pd.DataFrame(VALUES, pd.Index([7157, 12], name=name), TERMS).to_parquet(
        tmp_path / "x", index=True
    )
    assert contents(read_scores(tmp_path / "x")) == (("7157", "12"), TERMS, VALUES)


def test_the_index_of_a_filtered_parquet_file_is_no_term(tmp_path):
    frame = pd.DataFrame(VALUES, [7, 2], TERMS).assign(protein=["P1", "P2"])
    frame.to_parquet(tmp_path / "x", index=True)
    assert contents(read_scores(tmp_path / "x")) == (("P1", "P2"), TERMS, VALUES)


def test_a_row_of_means_in_a_parquet_file(tmp_path):
    pd.DataFrame(VALUES, ["P1", "mean"], TERMS).to_parquet(tmp_path / "x")
    with pytest.raises(InputError, match="row called 'mean'"):
        read_scores(tmp_path / "x")


def test_labels_under_a_commented_header(write):
    assert contents(read_scores(write("#id X:1 X:2\nP1 1 0\n"))) == (("P1",), TERMS, [[1, 0]])


def test_blocks_keep_rows_and_line_numbers(write, monkeypatch):
    monkeypatch.setattr("hierfast.io.text.BLOCK_BYTES", 20)
    text = "protein,X:1\n" + "".join(f"P{k},{k}\n" for k in range(50))
    assert read_scores(write(text)).values.ravel().tolist() == list(range(50))
    with pytest.raises(InputError, match="line 52"):
        read_scores(write(text + "P50,\n"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no scores"),
        (b"P1,0.5,0.25\nP2,0,1\n", "Put a header of term ids"),
        (b"protein,X:1\nP1,0,5\n", "line 2: expected a protein id and 1 value,"),
        (b"protein,X:1,X:2\nP1,NA,1\n", "line 2.*P1 has 'NA' under X:1"),
        (b"protein,X:1\nP1,0.5\nGrand Total,0.5\n", "row called 'Grand Total'"),
        (b'protein,X:1\n"",1\n', "line 2: expected a protein id"),
        (b'protein,X:1\nP1,1\nP2,"', "line 3"),
        (WIDE[:-3].encode(), "line 3.*truncated"),
        (gzip.compress(WIDE.encode())[:-9], "truncated"),
        (WIDE.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(write, content, message):
    with pytest.raises(InputError, match=message):
        read_scores(write(content))


@pytest.mark.parametrize("name", ["x.tsv", "x.csv", "x.csv.gz", "x.npz", "x.npy"])
@pytest.mark.parametrize("n_proteins", [0, 1, 6])
def test_round_trip(tmp_path, name, n_proteins):
    odd = ["007", "END", "=1+1", "#1", 'a "b", c', "é"]
    proteins = ["007", "END", "NA", "sp|P1|A", "P2", "é"] if name == "x.npy" else odd
    values = np.random.default_rng(0).random((n_proteins, 2))
    scores = Scores(values, proteins[:n_proteins], TERMS)
    write_scores(scores, tmp_path / name)
    assert contents(read_scores(tmp_path / name)) == contents(scores)


def test_repeated_columns_leave_no_file(tmp_path):
    with pytest.raises(InputError, match="Two columns would be called 'a'"):
        write_scores(Scores(VALUES, ["P1", "P2"], ["a", "a"]), tmp_path / "x.tsv")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), (">f8", "F")])
def test_npy_with_terms(tmp_path, saved, dtype, order):
    np.save(tmp_path / "x.npy", np.array(VALUES, dtype, order=order))
    for terms in saved("X:1\nX:2\n"):
        assert contents(read_scores(tmp_path / "x.npy", terms=terms)) == (("0", "1"), TERMS, VALUES)


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_truncated_arrays(tmp_path, name):
    path = tmp_path / name
    write_scores(Scores(VALUES, ["P1", "P2"], TERMS), path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="truncated"):
        read_scores(path)


def test_an_archive_may_hold_ids_as_bytes_but_no_scores_as_text(tmp_path):
    np.savez(tmp_path / "x.npz", scores=[[1]], terms=[b"X:1"], proteins=["é".encode()])
    assert contents(read_scores(tmp_path / "x.npz")) == (("é",), ("X:1",), [[1]])
    np.savez(tmp_path / "x.npz", scores=[["1"]], terms=["X:1"])
    with pytest.raises(InputError, match="not numbers"):
        read_scores(tmp_path / "x.npz")


def test_a_gzipped_pipe_through_the_command(write):
    command = ["hierfast", "reconcile", write("X:1 X:2\n"), "-", "-o", "-", "--method", "htd"]
    done = subprocess.run(
        [sys.executable, "-m", *command], input=gzip.compress(WIDE.encode()), capture_output=True
    )
    assert done.stdout == b"protein\tX:1\tX:2\n007\t0.5\t0.25\nNA\t0.0\t0.0\n"
