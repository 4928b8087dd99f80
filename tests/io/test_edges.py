import networkx as nx
import pytest

from hierfast import InputError, read_ontology

EDGE_LISTS = {
    "tabs": "X:1\tX:2\nX:2\tX:3\n",
    "repeats, comments": "# edges\nX:1 X:2\nX:1  X:2\nX:2 X:3\n",
    "weights": "X:1 X:2 0,5\nX:2 X:3 1\n",
    "relations": "X:1,X:2,subClassOf\nX:2,X:3,part of\nX:1,X:3,regulates\n",
    "sentences": "X:3 adjacent_to X:1\nX:2 is_a X:1\nX:3 part_of X:2\n",
    "Excel": "sep=;\nChild ID;Parent ID;\nX:2;X:1;\n;;\nX:3;X:2;\n",
    "source, target": "source,target,weight\nX:1,X:2,1\nX:2,X:3,2\n",
    "R": '"parent" "child"\n"1" "X:1" "X:2"\n"2" "X:2" "X:3"\n',
    "pandas": "\tparent\tchild\trelation\n0\tX:1\tX:2\tis_a\n1\tX:2\tX:3\tis_a\n",
    "table of terms": "go_id,name,parent\nX:1,top,\nX:2,middle,X:1\nX:3,low,X:2\n",
    "root under NA": "parent\tchild\nNA\tX:1\n\tX:1\nX:1\tX:2\nX:2\tX:3\n",
}


@pytest.mark.parametrize("kind", EDGE_LISTS)
def test_edge_lists(saved, kind):
    for path in saved(EDGE_LISTS[kind]):
        ontology = read_ontology(path)
        assert ontology.terms == ("X:1", "X:2", "X:3")
        assert ontology.edges == [("X:1", "X:2"), ("X:2", "X:3")]


@pytest.mark.parametrize(
    "edge",
    [
        ("01.10", "1.1"),
        ("root", "a"),
        ("01", "01.01"),
        ("1.1.-.-", "1.1.1.-"),
        ("superkingdom", "subkingdom"),
        ("parent1", "child1"),
        ("cell part", "cell wall"),
    ],
)
def test_ids_are_text(write, edge):
    assert read_ontology(write(",".join(edge))).edges == [edge]


@pytest.mark.parametrize(
    ("text", "root"),
    [
        ("".join(f"t{k} top\n" for k in range(10)), "top"),
        ("GO:0005634 GO:0005575\n", "GO:0005575"),
        ("1.1 1\n1.1.2 1.1\n", "1"),
        ("kinase enzyme\nprotease enzyme\nenzyme function\nbinding function\n", "function"),
    ],
)
def test_edges_from_child_to_parent_are_known_by_their_shape(write, caplog, text, root):
    assert read_ontology(write(text)).roots == (root,)
    assert "read the edges as 'child parent'" in caplog.text


def test_a_relation_includes_its_kinds(write):
    path = write("b positively_regulates a\nc negatively_regulates a\nd is_a a\n")
    assert read_ontology(path, relations=["regulates"]).children("a") == ("b", "c")


def test_unfollowed_edges_are_counted(write, caplog):
    read_ontology(write(EDGE_LISTS["relations"]))
    assert "1 edge of a relation that is not followed: X:3 regulates X:1" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b\nb c\nc\n", "line 3: expected a parent and a child"),
        ("id,name\n1,metabolism\n1.01,amino acids\n", "does not say which columns"),
        ("child,relation\nb,is_a\n", "does not say which columns"),
        ("child,parents\nX:3,X:1|X:2\n", "line 2: a cell has several ids"),
        ("GO:0003677 GO:0003676\nGO:0003676 GO:0005488\n", "the parent or the child first"),
        ("a x\nb x\nc y\nd y\nd x\nx z\ny z\n", "the parent or the child first"),
        ("a c\nb c\n", "the parent or the child first"),
        ("a b regulates\n", "no edge of is_a or part_of"),
        ("01 a\n01.01 b\n1.2 c\n", "line 3.*not a FunCat class"),
        ("1.-.-.- a\n1.1.-.- b\n2.7 c\n", "line 3.*not an EC class"),
        ("1.-.-.- a\n1.-.2.- b\n", "line 2.*not an EC class"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(InputError, match=message):
        read_ontology(write(text))


@pytest.mark.parametrize(
    "text",
    [
        "# FunCat\n01 metabolism\n01.10.03 5' ends, caps\n",
        'id,name,note\n01,metabolism,x\n,,\n01.10.03,"5\' ends, caps",\n',
        '"01" "metabolism"\n"01.10.03" "5\' ends, caps"\n',
    ],
)
def test_funcat(saved, text):
    for path in saved(text):
        funcat = read_ontology(path)
        assert funcat.edges == [("01", "01.10"), ("01.10", "01.10.03")]
        assert funcat.names == ("metabolism", "", "5' ends, caps")


def test_funcat_leaves_of_four_parts_are_not_ec_classes(write):
    assert read_ontology(write("01.01.03.01\n01.01.03.02\n")).roots == ("01",)


@pytest.mark.parametrize(
    "text",
    ["ENZYME classes\n1. -. -.-  Oxidoreductases.\n1. 1.99.-  Others.\n", "EC:1.1.99.-\tOthers\n"],
)
def test_ec(saved, text):
    for path in saved(text):
        ec = read_ontology(path)
        assert ec.edges == [("1.-.-.-", "1.1.-.-"), ("1.1.-.-", "1.1.99.-")]
        assert ec.name("EC:1.1.99") == "Others"


def test_networkx():
    assert read_ontology(nx.DiGraph([(1, 2)])).edges == [("1", "2")]
    with pytest.raises(InputError, match="undirected"):
        read_ontology(nx.Graph([(1, 2)]))


def test_obonet_graphs_point_upwards(caplog):
    graph = nx.MultiDiGraph()
    graph.add_edges_from([("b", "a", "is_a"), ("b", "c", "part_of"), ("c", "a", "regulates")])
    graph.add_node("b", namespace="process", alt_id="old")
    graph.add_node("c", namespace="function")
    ontology = read_ontology(graph)
    assert ontology.edges == [("a", "b")]
    assert ontology.resolve("old") == "b"
    assert "1 edge across namespaces" in caplog.text
