import pickle

import networkx as nx
import pytest
from hypothesis import given, settings, strategies as st

from hierfast import CycleError, InputError, Ontology

IDS = "hcafbged"
some_ids = st.sampled_from(IDS)
dags = st.lists(
    st.lists(some_ids, min_size=2, max_size=2, unique=True).map(
        lambda ends: tuple(sorted(ends, key=IDS.index))
    )
)
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def both(edges):
    graph = nx.DiGraph(edges)
    graph.add_nodes_from(IDS)
    return Ontology.from_edges(edges, terms=list(IDS)), graph


@seeded
@given(dags)
def test_walks_equal_networkx(edges):
    ontology, graph = both(edges)
    levels = list(map(sorted, nx.topological_generations(graph)))
    assert list(ontology) == [term for level in levels for term in level]
    assert list(ontology.roots) == levels[0]
    assert sorted(ontology.edges) == sorted(set(edges))
    for term in ontology:
        assert term in levels[ontology.depth(term)]
        assert set(ontology.parents(term)) == set(graph.predecessors(term))
        assert set(ontology.children(term)) == set(graph.successors(term))
        assert set(ontology.ancestors(term)) == nx.ancestors(graph, term)
        assert set(ontology.descendants(term)) == nx.descendants(graph, term)


@seeded
@given(dags, st.sets(some_ids, min_size=1))
def test_a_subset_joins_terms_through_those_left_out(edges, kept):
    ontology, graph = both(edges)
    joined = {
        (a, b)
        for a in kept
        for b in kept - {a}
        if nx.has_path(graph.subgraph({*IDS} - kept | {a, b}), a, b)
    }
    assert set(ontology.subset(kept).edges) == joined


@pytest.fixture
def go():
    aspects = ["biological_process", "biological_process", "molecular_function"]
    return Ontology(list("abc"), [0], [1], aspects=aspects, aliases={"old": "b"}, obsolete=["gone"])


def test_look_up(go):
    assert go.locate(["b", "old", "gone", "never"]).tolist() == [2, 2, -1, -1]
    assert go.parents("old") == ("a",)
    with pytest.raises(KeyError, match="obsolete"):
        go.index("gone")
    with pytest.raises(KeyError, match="not in this ontology"):
        go.index("never")


def test_aspects(go):
    assert go.subset(aspect="bp").resolve("old") == "b"
    assert go.subset(["b", "c"], aspect="MFO").terms == ("c",)
    with pytest.raises(InputError, match="no aspect 'CC'"):
        go.subset(aspect="CC")


def test_one_id_is_not_taken_for_its_letters(go):
    with pytest.raises(InputError, match="Put it in a list"):
        go.subset("ab")


def test_arrays_are_read_only(go):
    copy = pickle.loads(pickle.dumps(go))
    assert copy.edges == go.edges
    for array in go.depths, go.parent_csr.indices, go.child_csr.indptr, copy.parent_csr.indices:
        assert not array.flags.writeable


def test_a_long_chain():
    chain = Ontology.from_edges((k, k + 1) for k in range(20_000))
    assert chain.depth("20000") == len(chain.ancestors("20000")) == 20_000


@pytest.mark.parametrize(
    ("edges", "error", "message"),
    [
        ([], InputError, "needs 1 to"),
        (["ab"], InputError, "not an edge"),
        ([(None, "a")], InputError, "lacks an end"),
        ([(float("nan"), "a")], InputError, "lacks an end"),
        ([("a", "a")], CycleError, "a is_a a"),
        ([("b", "c"), ("a", "b"), ("b", "a", "part_of")], CycleError, ": b is_a a part_of b"),
    ],
)
def test_bad_edges(edges, error, message):
    with pytest.raises(error, match=message):
        Ontology.from_edges(edges)
