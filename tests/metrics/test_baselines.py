import numpy as np
import pytest

import hierfast as hf
from hierfast.io.lookups import read_term_values
from tests.metrics.samples import TWO, WIDE, labels


def test_ia_equals_its_formula():
    truth = labels(60)
    expected = {}
    for k, term in enumerate(WIDE):
        with_parents = truth[:, WIDE.locate(WIDE.parents(term))].all(axis=1).sum()
        bits = -np.log2((truth[:, k].sum() + 1) / (with_parents + 1))
        expected[term] = bits if WIDE.parents(term) else 0
    assert hf.information_accretion(truth, WIDE) == pytest.approx(expected)


def test_ia_of_the_human_annotations(real_data):
    go = hf.read_ontology(real_data / "go/go-2022-07-01.obo.gz")
    found = hf.information_accretion(real_data / "human/human.gaf.gz", go)
    assert found == pytest.approx(read_term_values(real_data / "human/ia.tsv.gz"), abs=1e-6)


def test_naive_scores_are_frequencies_within_the_aspect():
    annotations = {"P": ["d"], "Q": ["b"], "R": ["a"], "S": ["a", "z"]}
    scores = hf.naive_scores(annotations, TWO, ["T1", "T2"]).align(terms=list("abcdyz"))
    assert scores.values.tolist() == [[1, 0.5, 0, 0.25, 1, 1]] * 2
    common = hf.naive_scores(annotations, TWO, "T1", min_score=0.5)
    assert (common.proteins, set(common.terms)) == (("T1",), set("abyz"))
    assert hf.evaluate(common, {"T1": ["b"]}, TWO).score == 1


def test_nothing_to_count():
    with pytest.raises(hf.InputError, match="no annotations"):
        hf.information_accretion({}, TWO)
