import numpy as np
import pytest

from hierfast import InputError
from hierfast.io.hits import read_hits

ROWS = [("Q1", "S1", 58.0, 264), ("Q1", "007", 100.0, 90.5), ("Q2", "S1", 30.0, 45)]
NAMES = "qseqid sseqid pident length mismatch gapopen qstart qend sstart send evalue bitscore"


def twelve(rows=ROWS):
    return "".join(
        f"{q}\t{s}\t{i}\t245\t9\t2\t1\t243\t1\t244\t4.7e-89\t{b}\n" for q, s, i, b in rows
    )


def three(rows=ROWS):
    return "".join(f"{q}\t{s}\t{b}\n" for q, s, _, b in rows)


def check(hits, identity=True):
    assert (hits.proteins, hits.subjects) == (("Q1", "Q2"), ("S1", "007"))
    np.testing.assert_array_equal(hits.values.toarray(), [[264, 90.5], [45, 0]])
    if identity:
        np.testing.assert_allclose(hits.identity.toarray(), [[0.58, 1], [0.3, 0]], rtol=1e-6)
    else:
        assert hits.identity is None


@pytest.mark.parametrize(("text", "identity"), [(twelve(), True), (three(), False)])
def test_every_way_of_saving(saved, text, identity):
    for path in saved(text):
        check(read_hits(path), identity)


@pytest.mark.parametrize(
    "text",
    [
        twelve().replace("\t", ","),
        twelve().replace("\t", ";").replace(".", ","),
        twelve().replace("\t264", "\t 264"),
        twelve().replace("\n", "\tA description, with blanks\n"),
        twelve().replace("S1", "sp|S1|NAME_HUMAN"),
        twelve().replace("S1", "sp|S1|NAME_HUMAN", 1),
        NAMES.replace(" ", "\t") + "\n" + twelve(),
        "# BLASTP 2.14\n# Query: Q1\n" + twelve() + "# BLAST processed 2 queries\n",
        twelve([(q, s, identity / 100, bits) for q, s, identity, bits in ROWS]),
        twelve([*ROWS, ("Q1", "S1", 99.0, 30)]),
        twelve([("Q1", "S1", 99.0, 30), *ROWS]),
    ],
)
def test_variants_of_twelve_columns(write, monkeypatch, text):
    monkeypatch.setattr("hierfast.io.hits._SORTED_ROWS", 1)
    check(read_hits(write(text)))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("bit score,evalue,sseqid,qseqid", "{3},1e-9,{1},{0}"),
        ("target,query,bits", "{1},{0},{3}"),
        (",0,1,2", "7,{0},{1},{3}"),
        ("V1,V2,V3", "7,{0},{1},{3}"),
        ("protein1,protein2,score", "{0},{1},{3}"),
    ],
)
def test_a_header_says_where_the_columns_are(write, header, row):
    check(read_hits(write("\n".join([header, *(row.format(*it) for it in ROWS)]))), False)


def test_the_transcripts_of_a_gene_give_it_their_best_hit(write):
    rows = [("G00001.1", "G00002.1", 30, 50), ("G00001.1", "G00002.2", 60, 90), ("Q", "x", 9, 40)]
    hits = read_hits(write(twelve(rows))).matched(["G00001", "G00001.2", "Q"], ["y", "G00002"])
    np.testing.assert_array_equal(hits.values.toarray(), [[0, 90], [0, 0], [0, 0]])
    np.testing.assert_allclose(hits.identity.data, [0.6])


@pytest.mark.parametrize("text", ["", "# 0 hits found\n", "query\tsubject\tbits\n"])
def test_a_search_may_find_nothing(write, text):
    assert read_hits(write(text)).align(["Q1"], ["S1"]).values.nnz == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Q1\tS1\t58\t264\n", "4 columns"),
        (twelve() + "Q3\tS1\t30\t24", "line 4"),
        (three() + "Q3\tS1\tmany\n", "line 4"),
        (three() + "Q3\tS1\tnan\n", "line 4"),
        ("Q3\tS1\tn/a\n" + three(), "line 1"),
        ("Q1\tS1\t1e-50\nQ2\tS1\t0.001\n", "E-values"),
        ("query\ttarget\tpident\n" + three(), "'pident' where the bit score"),
        ("qseqid\tsseqid\tevalue\n" + three(), "bit score"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=message):
        read_hits(write(text))
