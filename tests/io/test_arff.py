import numpy as np
import pytest
from scipy import sparse

import hierfast as hf
from hierfast.io.arff import read_arff

FEATURES = """% A comment
@RELATION 'toy%s'
@ATTRIBUTE 'heat, 5%% shock' numeric %% another
@attribute colour {red, 'pale blue'}
@attribute bound{0,1}
""".replace("% A", "%% A")
NAMES = ("heat, 5% shock", "colour=red", "colour=pale blue", "bound")
X = [[0.5, 0, 1, 1], [np.nan, np.nan, np.nan, 0], [0, 1, 0, 0]]
FUNCAT = "@attribute class hierarchical 01,01/01,01/10/03,02\n@data\n"
FLAGS = "@attribute b {1,0}\n@attribute a numeric\n@data\n"


def labels_of(data):
    return [" ".join(np.compress(row, data.ontology.terms)) for row in data.Y]


def assert_features(data, is_sparse):
    assert sparse.issparse(data.X) == is_sparse
    np.testing.assert_array_equal(data.X.toarray() if is_sparse else data.X, X)
    assert data.feature_names == NAMES


@pytest.mark.parametrize("block", [1, 1 << 20])
@pytest.mark.parametrize(
    "rows",
    [
        "0.5,'pale blue',1,01/10/03@02\n?,?,0,01/01\n0,red,0,02\n",
        ".5, \"pale blue\" ,1,\t'01/10/03@02' % note\n% note\n?,?,0,01/01@01\n0,red,0,02\n",
        "{0 .5,1 'pale blue',2 1,3 01/10/03@02}\n{0 ?, 1 ?, 3 01/01}\n{3 02}\n",
        "{1 .5,2 'pale blue',3 1,4 01/10/03@02}\n{1 ?, 2 ?, 4 01/01}\n{4 02}\n",
    ],
)
def test_funcat(saved, monkeypatch, rows, block):
    monkeypatch.setattr("hierfast.io.arff._BLOCK_BYTES", block)
    for path in saved(FEATURES % "" + FUNCAT + rows):
        data = read_arff(path)
        assert_features(data, rows[0] == "{")
        assert labels_of(data) == ["01 02 01.10 01.10.03", "01 01.01", "02"]


def test_go_is_a_graph_under_root(write):
    edges = "root/GO1,GO1/GO2,GO1/GO3,GO2/GO4,GO3/GO4"
    data = read_arff(write(f"@attribute x real\n@attribute c hierarchical {edges}\n@data\n1,GO4\n"))
    assert data.ontology.parents("GO4") == ("GO2", "GO3")
    assert labels_of(data) == ["root GO1 GO2 GO3 GO4"]


def test_other_trees_keep_their_paths(write):
    data = read_arff(write("@attribute x real\n@attribute c hierarchical 1/1,2/1\n@data\n1,2/1\n"))
    assert labels_of(data) == ["2 2/1"]


@pytest.mark.parametrize(
    "rows",
    [
        "0.5,'pale blue',1,1,1\n?,?,0,0,0\n0,red,0,1,0\n",
        "{0 .5,1 'pale blue',2 1,4 1}\n{0 ?,1 ?,3 0}\n{}\n",
        "0.5,'pale blue',1,1,1\n{0 ?,1 ?,3 0}\n{ }\n",
    ],
)
def test_labels_by_count_or_xml(write, rows):
    xml = '<labels xmlns="http://mulan.sourceforge.net/labels"><label name="b"/><label name="a"/>'
    beside = write(xml + "</labels>", "toy.xml")
    for data in (
        read_arff(write(FEATURES % ": -C -2" + FLAGS + rows)),
        read_arff(write(FEATURES % "" + FLAGS + rows, "toy-train.arff")),
        read_arff(write(FEATURES % ": -C 1" + FLAGS + rows), labels=beside),
    ):
        assert_features(data, "{" in rows)
        assert labels_of(data) == ["a b", "", "b"]


def test_first_labels_and_text_attributes(write, caplog):
    text = "@relation 'x: -C 1'\n@attribute a {no,yes}\n@attribute id string\n@attribute x real\n"
    data = read_arff(write(text + "@data\nyes,'P 1',2\nno,P2,3\n"))
    assert (data.X.tolist(), data.Y.tolist()) == ([[2], [3]], [[1], [0]])
    assert "left out 1 attribute of text or dates: id" in caplog.text


def test_nested_mulan_labels_are_a_hierarchy(write):
    xml = write('<labels><label name="a"><label name="b"/></label></labels>', "labels")
    assert labels_of(read_arff(write(FEATURES % "" + FLAGS + "{}\n"), labels=xml)) == ["a b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no @data"),
        ("protein,a\nP1,1\n", "line 1.*no ARFF declaration"),
        ("@attribute bag relational\n@data\n", "line 1.*no ARFF declaration"),
        (FEATURES % "" + FUNCAT, "no rows"),
        (FEATURES % "" + FUNCAT + "1,red,0,02\n\n1,red", "line 10: expected 4 values"),
        (FEATURES % "" + FUNCAT + "1,red,0,02,{2}\n", "line 8.*no weight"),
        (FEATURES % "" + FUNCAT + "1,red,0,03\n", "line 8: the class '03'"),
        (FEATURES % "" + FUNCAT + "1,red,0,?\n", r"line 8: the class '\?'"),
        (FEATURES % "" + FUNCAT + "1,pink,0,02\n", "line 8: colour is 'pink'"),
        (FEATURES % "" + FUNCAT + "inf,red,0,02\n", "line 8: heat.* is 'inf'"),
        (FEATURES % "" + FUNCAT + ",red,0,02\n", "line 8: heat.* is ''"),
        (FEATURES % "" + FLAGS + "{}\n", "which attributes are labels"),
        (FEATURES % " -C 9" + FLAGS + "{}\n", "-C 9, but has 5"),
        (FEATURES % " -C -2" + FLAGS + "{0 1,4 1", "line 9: expected"),
        (FEATURES % " -C -2" + FLAGS + "{5 1}", "line 9: give indices from 0 to 4"),
        (FEATURES % " -C -2" + FLAGS + "{0 1,0 2}", "line 9: give indices"),
        (FEATURES % " -C -2" + FLAGS + "{3 ?}", "line 9: the label b is neither"),
        (FEATURES % " -C 2" + FLAGS + "{}", "line 9: the label colour is neither"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(hf.InputError, match=message):
        read_arff(write(text))


@pytest.mark.parametrize(
    ("xml", "message"),
    [("<labels", "not XML"), ("<a/>", "no labels"), ('<a><label name="z"/></a>', "labels z")],
)
def test_wrong_xml(write, xml, message):
    with pytest.raises(hf.InputError, match=message):
        read_arff(write(FEATURES % "" + FLAGS + "{}\n"), labels=write(xml, "labels"))


def test_real_files(real_data):
    folder = real_data / "public"
    train, test = (
        read_arff(folder / f"yeast-hmc/pheno_FUN.{s}.arff.gz") for s in ("train", "test")
    )
    assert (train.X.shape, train.Y.shape) == ((656, 276), (656, 455))
    assert (train.feature_names, train.ontology.terms) == (test.feature_names, test.ontology.terms)
    scheme = hf.read_ontology(folder / "formats/funcat-2.1_scheme")
    assert {*train.ontology.edges} <= {*scheme.edges}
    virus = read_arff(folder / "localization/VirusGO.arff.gz")
    assert (virus.X.shape, virus.Y.sum()) == ((207, 749), 252)
