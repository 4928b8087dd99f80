import numpy as np
import pytest

from hierfast import InputError
from hierfast.core.containers import Network
from hierfast.io.networks import read_network


def edges(network):
    pairs = network.values.tocoo()
    named = zip(*(np.take(network.proteins, end) for end in pairs.coords), pairs.data, strict=True)
    assert (network.values != network.values.T).nnz == 0
    return {(one, other): weight for one, other, weight in named if one <= other}


@pytest.mark.parametrize(
    "text",
    [
        "007\tNA\t0.5\nNA\tP3\t2\n",
        "007 NA .5\nNA 007 .5\nP3 NA 2\nNA P3 2\nP3 P3 1\n",
        "# a note\nsource,target,weight\n007,NA,0.5\nP3,NA,2e0\nP3,NA,1\n007,P3,0\n",
        "Pairs,,\nprotein1,protein2,weight\n007,NA,0.5\nprotein1,protein2,weight\nNA,P3,2\n",
        "a;b;w\n007;NA;0,5\nNA;P3;2\n",
        "protein1 protein2 coexpression combined_score\n007 NA 1 0.5\nNA P3 0 2\n",
        "#node1\tnode2\thomology\tcombined_score\n007\tNA\t1\t0.5\nNA\tP3\t0\t2\n",
        "id,weight,from,to\n1,0.5,007,NA\n2,2,NA,P3\n",
        "#No\tEntrez Interactor A\tEntrez Interactor B\tScore\n1\t007\tNA\t.5\n2\tNA\tP3\t2\n",
        ",0,1,2\n0,007,NA,0.5\n1,NA,P3,2\n",
        '"from" "to" "weight"\n"1" "007" "NA" 0.5\n"2" "NA" "P3" 2\n',
    ],
)
def test_weighted_edges(saved, text):
    for path in saved(text):
        assert edges(read_network(path)) == {("007", "NA"): 0.5, ("NA", "P3"): 2}


@pytest.mark.parametrize(
    "header", ["", "gene_a gene_b\n", "left right\n", "V1 V2\n", "0 1\n", "# two columns\n"]
)
def test_unweighted_edges(saved, header):
    for path in saved(header + "P1 P2\nP3 P4\nP4 P3\n"):
        assert edges(read_network(path)) == {("P1", "P2"): 1, ("P3", "P4"): 1}


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n2 3\n",
        ",0,1\n0,0,1\n1,2,3\n",
        "0 1 2\n3 4 1\n",
        "SRC KIT\nFOS JUN\n",
        "gene1 gene2\ngene3 gene4\n",
    ],
)
def test_a_first_edge_is_no_header(write, text):
    assert len(edges(read_network(write(text)))) == 2


def test_weights_can_be_named_or_ignored(write):
    path = write("bait prey pcc pubmed\nP1 P2 0.5 123\n")
    assert edges(read_network(path, weight="pcc")) == {("P1", "P2"): 0.5}
    assert edges(read_network(path, weight=False)) == {("P1", "P2"): 1}
    with pytest.raises(InputError, match=r"no column 'pc'.*'pcc'"):
        read_network(path, weight="pc")
    with pytest.raises(InputError, match="named twice"):
        read_network(path, weight="bait")


def test_loops_and_conflicts_are_reported_but_both_directions_are_not(write, caplog):
    read_network(write("A B 1\nB A 1\n"))
    assert not caplog.text
    network = read_network(write("A B 1\nB A 2\nC C 1\n"))
    assert "1 self-loop: C" in caplog.text
    assert "1 edge with several: A B" in caplog.text
    assert network.has(["B", "C", "D"]).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no edges"),
        ("source target\n", "no edges"),
        ("A B\nC\n", "line 2: expected a protein and a neighbour"),
        ("A B 1\nC D\n", "line 2.*and a weight"),
        ("A B 1\nC D nan\n", "line 2.*finite number"),
        ("A B 1\n\nC D -1\n", "line 3: the weight is -1"),
        ("A pp B\nC pp D\n", "not two proteins and a weight"),
        ("A,B,0,5\n", "not two proteins and a weight"),
        ("source target\n1 2 0.5\n2 3 0.25\n", "numbers under no heading"),
        ("A\tB\t900\nA\tC\t1,200\n", "line 2: the weight is '1,200'"),
        ("A;B;0,5\nA;C;1.200\n", "line 2: the weight is '1.200'"),
        ("gene1 gene2 pvalue\nA B 0.01\n", "numbers under pvalue"),
        ("A B\n" * 30 + "C D 0.5\n", "line 31.*more fields"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=message):
        read_network(write(text))


def test_a_matrix_is_made_symmetric_and_checked():
    assert edges(Network([[5, 1], [3, 0]], ["A", "B"])) == {("A", "B"): 3}
    for values, proteins, message in [
        ([[0, -1], [0, 0]], ["A", "B"], "negative"),
        ([[0, np.nan], [0, 0]], ["A", "B"], "not finite"),
        ([[0, 1], [1, 0]], ["A", "A"], "Duplicate id: A"),
        ([[0, 1]], ["A", "B"], "shape"),
    ]:
        with pytest.raises(InputError, match=message):
            Network(values, proteins)


def test_real_networks(real_data):
    folder = real_data / "public/yeast-networks"
    assert len(read_network(folder / "Biogrid.edges.tsv.gz").proteins) == 4527
    assert read_network(folder / "Hu-2007.txt.gz").values.nnz == 2 * 14826
