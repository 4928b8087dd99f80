import gzip

import pytest

from hierfast import CycleError, InputError, read_ontology

OBO = r"""format-version: 1.2
default-namespace: process

[Term]
id: X:1
name: root ! a comment
subset: slim
def: "an open quote [
[Term]
id: X:2 {source="y"}
name: 5\, 6-di{hydro}! {source="y"}
alt_id: X:20
is_a: X:1 {source="y"} ! root
is_a: X:1
relationship: part_of X:1
is_obsolete: false

[Typedef]
id: part_of
is_a: X:1

[Term]
id: X:3
relationship: part_of X:20 ! through an alt_id
relationship: regulates X:1
relationship: part_of X:4
is_a: X:99
is_a: X:1 {gci_relation="part_of", gci_filler="Y:1"}

[Instance]
id: I:1

[Term]
id: X:4
namespace: function

[Term]
id: X:5
is_obsolete: true
replaced_by: X:6

[Term]
id: X:6
is_obsolete: true
replaced_by: X:3

[Term]
id: X:7
is_obsolete: true
replaced_by: X:2
replaced_by: X:3
"""


def test_terms_and_edges(saved):
    for path in saved(OBO):
        go = read_ontology(path)
        assert go.terms == ("X:1", "X:4", "X:2", "X:3")
        assert go.edges == [("X:1", "X:2"), ("X:2", "X:3")]
        assert go.names == ("root", "", "5, 6-di{hydro}!", "")
        assert go.aspects == ("process", "function", "process", "process")
        assert go.slims == {"slim": ("X:1",)}
        assert [go.resolve(old) for old in ("X:20", "X:5", "X:6")] == ["X:2", "X:3", "X:3"]
        assert go.obsolete == {"X:7"}


def test_dropped_edges_are_counted(write, caplog):
    read_ontology(write(OBO))
    assert [message.partition(": dropped ")[2] for message in caplog.messages] == [
        "1 edge to an unknown or obsolete parent: X:3 is_a X:99",
        "1 edge across namespaces: X:3 part_of X:4",
        "1 edge with a gci_ modifier: X:3 is_a X:1",
    ]


def test_relations(write):
    assert read_ontology(write(OBO), relations="regulates").edges == [("X:1", "X:3")]
    with pytest.raises(InputError, match="Did you mean 'regulates'"):
        read_ontology(write(OBO), relations=["regulate"])


def test_an_alt_id_of_two_live_terms_stands_for_neither(write):
    go = read_ontology(write("[Term]\nid: a\nalt_id: x\n[Term]\nid: b\nalt_id: x\n"))
    assert "x" not in go
    assert go.obsolete == {"x"}


def test_a_definition_may_go_on_after_a_backslash(saved):
    text = '[Term]\nid: a\ncomment: C:\\\n[Term]\nid: b\ndef: "long" \\\n[PMID:1]\nis_a: a\n'
    for path in saved(text):
        assert read_ontology(path).edges == [("a", "b")]


def test_a_cycle_is_listed_and_can_be_broken(write):
    path = write("[Term]\nid: a\nis_a: b\n[Term]\nid: b\nrelationship: part_of a\n")
    with pytest.raises(CycleError, match="a is_a b part_of a"):
        read_ontology(path)
    assert read_ontology(path, drop_edges=[("a", "b")]).edges == [("b", "a")]
    with pytest.raises(InputError, match="there is none"):
        read_ontology(path, drop_edges=[("a", "c")])
    with pytest.raises(InputError, match="list of"):
        read_ontology(path, drop_edges=("a", "b"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no terms"),
        ("format-version: 1.2\n", "no terms"),
        ("[Term]\nid: a\n[Term]\nname: b\n", "line 3.* 0 ids"),
        ("[Term]\nid: a\nid: b\n", "line 1.* 2 ids"),
        ("[Term]\nid: a\n[Ter", "line 3.*truncated"),
        ("[Term]\nid: a\nis_a: b\nis_a: c\nis_a: d\n", "truncated"),
        (gzip.compress(OBO.encode())[:-20], "truncated"),
        ("[Term]\nid: a\nname: é\n".encode("latin-1"), "line 3: not UTF-8"),
        (OBO.encode("utf-16"), "not UTF-8"),
        ("<?xml version='1.0'?>", "OWL"),
    ],
    ids=lambda value: repr(value)[:20] if isinstance(value, str) else "bytes",
)
def test_refusals(write, content, message):
    with pytest.raises(InputError, match=message):
        read_ontology(write(content))


def test_all_of_go(real_data):
    go = read_ontology(real_data / "go/go-2022-07-01.obo.gz")
    assert (len(go), len(go.edges), go.depths.max()) == (43_558, 77_055, 18)
    assert len(go.parent_csr.transitive().indices) + len(go) == 638_630
    assert go.name("GO:0005634") == "nucleus"


@pytest.mark.parametrize(
    ("name", "n_terms", "n_roots"),
    [
        ("goslim_generic.obo", 149, 3),
        ("hpo.obo.gz", 12_226, 1),
        ("funcat-2.1_scheme", 1_363, 27),
        ("enzclass.txt", 300, 6),
    ],
)
def test_published_files(real_data, name, n_terms, n_roots):
    ontology = read_ontology(real_data / "public/formats" / name)
    assert (len(ontology), len(ontology.roots)) == (n_terms, n_roots)


def test_the_version_is_the_data_version_and_outlives_a_subset(tmp_path):
    path, term = tmp_path / "x.obo", "[Term]\nid: A:1\n"
    path.write_text(f"format-version: 1.2\ndata-version: releases/2024-01-17\n\n{term}")
    ontology = read_ontology(path)
    assert ontology.version == ontology.subset(["A:1"]).version == "releases/2024-01-17"
    assert "version" not in ontology.arguments()  # older releases must load a saved ontology
    path.write_text(term)
    assert read_ontology(path).version == ""
