"""GO vectors, and that no protein's location leaks into its own score."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.pipeline import make_pipeline

import hierfast as hf
from hierfast.io.hits import Hits
from hierfast.localize import MGOASVM, GOVectors, TermWeights, hold_out, slim_locations
from tests.io.samples import rows
from tests.localize.samples import counts, ranked_hits, term_counts

REFERENCE = {"P12345": [2, 12, 12], "B": [], "R": [1, 10], "C": [5, 14], "D": [3, 13], "E": [2]}
HITS = {"P12345": ["P12345", "unknown", "B", "R", "C", "D"], "E": ["D"], "new": ["B"]}


def vectors(go, proteins, hits=HITS, identical=(), **options):
    model = GOVectors(term_counts(go, **REFERENCE), go, ranked_hits(hits, identical), **options)
    found = model.fit_transform(proteins).toarray()
    return [{int(t[3:]): v for t, v in zip(model.terms_, row, strict=True) if v} for row in found]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {12: 2}),
        ({"frequency": False}, {12: 1}),
        ({"ancestors": True}, {12: 2, 11: 2}),
        ({"chapter_protocol": True}, {2: 1, 12: 2}),
        ({"source": "homologs"}, {5: 1, 14: 1}),
        ({"source": "homologs", "ancestors": True}, {5: 1, 4: 1, 3: 1, 14: 1, 11: 1}),
        ({"source": "homologs", "chapter_protocol": True}, {2: 1, 12: 2}),
        ({"source": "homologs", "n_homologs": 8}, {5: 0.5, 14: 0.5, 3: 0.5, 13: 0.5}),
        (
            {"source": "homologs", "n_homologs": 2, "fusion": [3, 1]},
            {5: 0.75, 14: 0.75, 3: 0.25, 13: 0.25},
        ),
        ({"source": "both"}, {12: 1, 5: 0.5, 14: 0.5}),
        ({"source": "both", "fusion": [3, 1]}, {12: 1.5, 5: 0.25, 14: 0.25}),
        ({"source": "either"}, {12: 2}),
    ],
    ids=str,
)
def test_each_option(go, options, expected):
    assert vectors(go, ["P12345"], **options) == [expected]


@pytest.mark.parametrize("source", ["both", "either"])
def test_a_missing_vector_has_no_weight(go, source):
    assert vectors(go, ["E", "new", "absent"], source=source) == [{3: 1, 13: 1}, {}, {}]


def test_new_proteins_keep_to_the_terms_of_training_and_pass_on_to_a_homolog_with_some(go):
    hits = ranked_hits({"train": ["D"], "new": ["C", "D"]})
    model = GOVectors(term_counts(go, **REFERENCE), go, hits, source="homologs").fit(["train"])
    assert set(model.get_feature_names_out()) == {"GO:3", "GO:13"}
    assert model.transform(["new"]).toarray().tolist() == [[1, 1]]


@pytest.mark.parametrize(
    "spelling",
    ["sp|P12345|X_HUMAN", "UniProtKB:P12345", "AF-P12345-F1", "p12345.3", "UniRef90_P12345"],
)
def test_a_self_hit_is_known_in_any_spelling(go, spelling):
    hits = {spelling: ["P12345", "D"]}
    assert vectors(go, [spelling], hits, source="both") == [{12: 1, 3: 0.5, 13: 0.5}]


def test_an_isoform_takes_neither_terms_nor_hits_from_its_protein(go):
    hits = {"P12345-2": ["P12345", "D"], "P12345": ["C"]}
    assert vectors(go, ["P12345-2", "P12345-3"], hits, source="both") == [{3: 1, 13: 1}, {}]


def test_a_protein_without_hits_gets_none_from_a_namesake(go):
    ids = ["fly|g1", "worm|g1", "AT1G01010.1", "AT1G01010.2"]
    hits = {"fly|g1": ["D"], "AT1G01010.1": ["D"]}
    assert vectors(go, ids, hits, source="homologs") == [{3: 1, 13: 1}, {}] * 2


@pytest.mark.parametrize("subjects", [["C", "D"], ["D", "C"]])
def test_of_equally_good_hits_the_first_id_wins(go, subjects):
    hits = Hits(csr_array([[50.0, 50.0]]), ["new"], subjects)
    model = GOVectors(term_counts(go, **REFERENCE), go, hits, source="homologs").fit(["new"])
    assert set(model.terms_) == {"GO:5", "GO:14"}


def test_a_search_that_found_nothing_gives_empty_vectors(go):
    known, hits = term_counts(go, **REFERENCE), Hits(csr_array((0, 0)), (), ())
    model = GOVectors(known, go, hits, source="homologs", terms=["GO:2"]).fit([])
    assert model.transform(["new"]).toarray().tolist() == [[0]]


def test_an_identical_sequence_is_the_protein_itself(go):
    given = ["mine"], {"mine": ["C", "D"]}, {("mine", "C")}
    assert vectors(go, *given, source="homologs") == [{3: 1, 13: 1}]
    assert vectors(go, *given, source="homologs", identical_hits=True) == [{5: 1, 14: 1}]


@pytest.mark.parametrize("alias", ["{}", "gene {}"])
@pytest.mark.parametrize("source", ["own", "homologs", "both", "either"])
def test_a_held_out_score_is_blind_to_the_location_of_its_protein(go, rng, source, alias):
    ids = [f"X{k}" for k in range(16)]
    components, processes = rng.integers(2, 5, 16), rng.integers(12, 16, 16)
    lists = {alias.format(it): [it, *rng.permutation(ids[::3])] for it in ids}
    hits = ranked_hits(lists, {(alias.format(it), it) for it in ids})
    if source == "own":
        lists = ids

    def first_scores(location, **options):
        components[0] = location
        known = term_counts(
            go, **dict(zip(ids, zip(components, processes, strict=True), strict=True))
        )
        step = GOVectors(known, go, hits, source=source, n_homologs=2, **options)
        Y = components[:, None] == [2, 3, 4]
        folds = [(np.arange(8, 16), np.arange(8)), (np.arange(8), np.arange(8, 16))]
        return hold_out(make_pipeline(step, MGOASVM()), list(lists), Y, folds).scores[0]

    np.testing.assert_array_equal(first_scores(2), first_scores(3))
    assert (first_scores(2, chapter_protocol=True) != first_scores(3, chapter_protocol=True)).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "homolog"}, "Did you mean"),
        ({"n_homologs": 0}, "n_homologs"),
        ({"source": "both", "fusion": [1]}, "2 positive"),
        ({"source": "homologs", "hits": {"other": ["C"]}}, "same kind of id"),
    ],
)
def test_bad_options_are_refused(go, options, message):
    with pytest.raises(hf.InputError, match=message):
        vectors(go, ["P12345"], **options)


def test_an_ontology_must_say_which_terms_are_components(go):
    bare = hf.Ontology.from_edges(go.edges)
    with pytest.raises(hf.InputError, match="cellular components"):
        vectors(bare, ["P12345"])


def test_a_slim_gives_the_nearest_components(go):
    known = term_counts(go, A=[5, 12], B=[5, 3], C=[1, 12])
    found = slim_locations(known, go, go.slims["places"])
    assert rows(found) == [("A", "GO:4"), ("B", "GO:3"), ("B", "GO:4")]
    assert (found.proteins, found.terms) == (("A", "B"), ("GO:2", "GO:3", "GO:4"))


def test_term_weights():
    X, Y = counts()
    X[:, 0] = 0
    phi = np.abs(np.corrcoef(X[:, 1:].T > 0, Y.T)[:15, 15:]).max(axis=1)
    idf = 1 + np.log(61 / (1 + (X[:, 1:] > 0).sum(axis=0)))
    for weighting, weights in {"none": np.ones(15), "idf": idf, "phi": np.sqrt(phi)}.items():
        found = TermWeights(weighting).fit(X, Y).transform(np.ones((1, 16))).toarray()
        np.testing.assert_allclose(found[0], np.r_[0, weights] / np.linalg.norm(weights))
