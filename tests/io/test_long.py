import gzip

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from hierfast import InputError, Scores, read_ontology, read_scores, write_scores
from hierfast.io import pairs
from tests.io.samples import TOY, rows

ROWS = [("007", "G:2", 0.64), ("NA", "G:4", 0.001)]
TEXTS = {
    "tabs": "007\tG:2\t.64\nNA\tG:4\t1e-3\n",
    "aligned": "# by me\n007   G:2  0.64\n# more\n NA   G:4  0.001\n",
    "decimal commas": "protein;term;score\n007;G:2;0,64\nNA;G:4;0,001\n;;\n",
    "extra columns": "007,G:2,0.64,1,a b\nNA,G:4,0.001,2\n",
    "reordered": "gene_name,raw_score,GO_id,score,protein_id\nx,7,G:2,.64,007\ny,8,G:4,.001,NA\n",
    "commented header": "# protein term rank score\n007 G:2 1 0.64\nNA G:4 2 0.001\n",
    "comment like a header": "# GO protein scores\n007 G:2 0.64\nNA G:4 0.001\n",
    "pandas": ",protein,term,score\n0,007,G:2,0.64\n1,NA,G:4,0.001\n",
    "pandas, unnamed": "0,1,2\n007,G:2,0.64\nNA,G:4,0.001\n",
    "pandas, unnamed with index": ",0,1,2\n0,NA,G:4,0.001\n1,007,G:2,0.64\n",
    "R": '"protein" "term" "score"\n"1" "007" "G:2" 0.64\n"2" "NA" "G:4" 0.001\n',
    "R, melted": '"","Var1","Var2","value"\n"1","007","G:2",0.64\n"2","NA","G:4",0.001\n',
    "R, unnamed": "V1\tV2\tV3\n007\tG:2\t0.64\nNA\tG:4\t0.001\n",
    "CAFA": "AUTHOR a\nMODEL 1\nKEYWORDS x, y.\nACCURACY 1 PR=0.7; RC=0.3\n007\tG:2\t0.64\n"
    "007\tText\t0.5\tsome words\nNA G:4 0.001\nEND\n",
    "repeats": "007\tG:2\t0.1\nNA\tG:4\t0.001\n007\tG:2\t0.64\n007\tG:2\t0.2\n",
}


@pytest.mark.parametrize("ontology", [TOY, None])
@pytest.mark.parametrize("kind", TEXTS)
def test_long_tables(saved, kind, ontology):
    for path in saved(TEXTS[kind]):
        assert rows(read_scores(path, ontology)) == ROWS


def test_old_and_unknown_ids_are_reported(write, caplog):
    scores = read_scores(write("P1 G:9 0.5\nP1 G:4 0.2\nP1 G:7 0.9\n"), TOY)
    assert rows(scores) == [("P1", "G:4", 0.5)]
    assert "G:9 -> G:4" in caplog.text
    assert "dropped 1 row" in caplog.text


def test_repeated_logits_keep_their_maximum(write):
    scores = read_scores(write("P1 G:2 -3\nP1 G:2 2\nP1 G:3 -1\n"))
    assert rows(scores) == [("P1", "G:2", 2), ("P1", "G:3", -1)]


@pytest.mark.parametrize("text", ["x^1\tG:2\t0.5\n", "protein\tG:2\nx^1\t0.5\n"])
def test_text_that_starts_like_zlib(write, text):
    assert rows(read_scores(write(text))) == [("x^1", "G:2", 0.5)]


def test_whole_scores_before_the_ids(write):
    assert rows(read_scores(write("score,protein,term\n1,7,G:2,note\n"))) == [("7", "G:2", 1)]


def test_protein_groups_between_commas(write):
    assert rows(read_scores(write("P1;P2,G:2,0.5\n"))) == [("P1;P2", "G:2", 0.5)]


def test_proteins_named_like_cafa_keywords(write):
    assert read_scores(write("END G:2 1\nMODEL G:2 1\nEND\n")).proteins == ("END", "MODEL")


def test_joined_files_with_byte_order_marks(write):
    assert read_scores(write("\ufeffP1\tG:2\t0.5\n" * 30)).proteins == ("P1",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("P1\tG:2\t0.5\nP2\tG:2", "line 2.*truncated"),
        ("P1\tG:2\t0.5\n \tG:2\t0.5\n", "line 2: expected a protein"),
        ("P1\tG:2\tNaN\n", "line 1.*P1 for term G:2"),
        ("P1\tG:2\t50%\n", "line 1.*'50%'"),
        ("protein,term,score\nP1,G:2,0,5\n", "line 2: commas may both"),
        ("P1,G:2,1\n" * 30 + "P1,G:3,0,5\n", "line 31: commas may both"),
        ("protein,term,blast_score,net_score\nP1,G:2,1,0\n", "input.*could both be the score"),
        ("P1\tG:9\t-0.5\nP1\tG:4\t0.5\n", "P1 has G:4 twice, once with the negative value -0.5"),
        ("protein,term,p_value\nP1,G:2,0.001\n", "'p_value' is low for the best terms"),
        ("P1\tHP:2\t0.5\n", "right ontology"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=message):
        read_scores(write(text), TOY)


def test_shuffled_rows_across_blocks_and_batches(write, monkeypatch):
    monkeypatch.setattr("hierfast.io.text.BLOCK_BYTES", 200)
    for name, size in [("MEMORY_ROWS", 40), ("BATCH_ROWS", 32), ("BATCH_PROTEINS", 8)]:
        monkeypatch.setattr(pairs, name, size)
    random = np.random.default_rng(0)
    given = [(f"P{k}", term, random.random()) for k in range(30) for term in TOY]
    text = "".join("{}\t{}\t{}\n".format(*given[k]) for k in random.permutation(len(given)))
    assert rows(read_scores(write(text), TOY)) == sorted(given)
    with pytest.raises(InputError, match="line 121"):
        read_scores(write(text + "P1\tG:1\tx\n"), TOY)


@pytest.mark.parametrize("name", ["x.tsv", "x.csv.gz", "x.parquet"])
@pytest.mark.parametrize("names", [False, True])
def test_round_trip(tmp_path, name, names):
    proteins = ["PAR1", "007", "END", "AUTHOR", "sep=1", "=1+1", "#1", 'a "b", c', "é"]
    scores = Scores(csr_array(np.random.default_rng(0).random((9, 4)) ** 9), proteins, TOY.terms)
    write_scores(scores, tmp_path / name, TOY, names=names)
    assert rows(read_scores(tmp_path / name, TOY)) == rows(scores)


def test_written_best_first_with_ancestors_first_and_no_zeros(tmp_path):
    scores = Scores(np.float32([[0.1, 0, 0.1, 0.7]]), ["P1"], ["G:4", "G:3", "G:2", "G:1"])
    write_scores(scores, tmp_path / "x.tsv", TOY, layout="long")
    assert (tmp_path / "x.tsv").read_text() == "P1\tG:1\t0.7\nP1\tG:2\t0.1\nP1\tG:4\t0.1\n"


@pytest.mark.parametrize(("most", "n_notes"), [(11, 1), (12, 0)])
def test_many_rows_are_announced(tmp_path, monkeypatch, caplog, most, n_notes):
    monkeypatch.setattr("hierfast.io.formats.tables.MANY_ROWS", most)
    write_scores(Scores(np.ones((3, 4)), list("PQR"), TOY.terms), tmp_path / "x", layout="long")
    assert caplog.text.count("about 12 rows. --min-score") == n_notes


def test_wide_parquet(tmp_path, write):
    scores = Scores(np.float32([[0.5, 0.25]]), ["007"], ["G:2", "G:1"])
    write_scores(scores, tmp_path / "x.parquet")
    data = (tmp_path / "x.parquet").read_bytes()
    assert rows(read_scores(write(gzip.compress(data)))) == rows(scores)
    with pytest.raises(InputError, match="truncated"):
        read_scores(write(data[:-9]))


def test_parquet_with_numbers_for_proteins(tmp_path):
    pl.DataFrame({"score": [0.5], "term": ["G:2"], "gene": [7157]}).write_parquet(tmp_path / "x")
    assert rows(read_scores(tmp_path / "x")) == [("7157", "G:2", 0.5)]


def test_a_real_cafa_file(real_data):
    go = read_ontology(real_data / "go/go-2022-07-01.obo.gz")
    found = rows(read_scores(real_data / "public/formats/ateam_1_9606_go.txt", go))
    assert len(found) == 43
    assert ("T96060020120", "GO:0006355", 0.49) in found
