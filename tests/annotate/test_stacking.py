"""The stacker and its features, on cases that can be worked out by hand."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import expit, logit

import hierfast as hf
from hierfast.annotate.stacking import (
    ReferenceLabels,
    SourceOutput,
    final_scores,
    find_candidates,
    fit_stacker,
    mean_stacker,
    shrink_low_confidence,
    stacker_probabilities,
)
from hierfast.core.propagation import is_sole_root

TOY = hf.Ontology.from_edges([("root", "a"), ("root", "b")])
# The last reference protein is not annotated in this aspect.
LABELS = csr_array(np.array([[1, 1, 0], [1, 1, 0], [1, 0, 1], [0, 0, 0]], bool))


def matrix(*rows):
    return csr_array(np.array(rows, np.float32))


def test_a_query_sees_neither_its_own_group_nor_unannotated_neighbours():
    reference, similarity = ReferenceLabels(LABELS, np.array([0, 0, 1, 1])), matrix([3, 4, 1, 9])
    assert reference.neighbours(similarity, None).indices.tolist() == [1, 0, 2]
    assert reference.neighbours(similarity, np.array([0])).indices.tolist() == [2]


def test_frequencies_leave_out_the_group_of_the_query():
    reference, terms = ReferenceLabels(LABELS, np.array([0, 0, 1, 1])), np.array([1, 1])
    assert reference.frequencies(terms, None).tolist() == [2.5 / 4, 2.5 / 4]
    assert reference.frequencies(terms, np.array([0, 2])).tolist() == [0.5 / 2, 2.5 / 3]


def test_the_first_feature_is_the_mean_over_the_sources_that_have_the_protein():
    neighbours = SourceOutput(matrix([1, 0, 1, 0], [0, 0, 0, 0]))
    classifier = SourceOutput(probabilities=matrix([0, 0.9, 0], [0.01, 0, 0.3]))
    pairs = find_candidates([neighbours, classifier], ReferenceLabels(LABELS))
    means = pairs.to_matrix(expit(pairs.features[:, 0])).toarray()
    np.testing.assert_allclose(means, [[0.5, 0.7, 0.25], [0, 0, 0.3]], atol=1e-6)
    np.testing.assert_allclose(pairs.source_scores, [[1, 0.5, 0.5, 0], [0, 0.9, 0, 0.3]])


def test_masking_hides_proteins_in_every_matrix():
    output = SourceOutput(matrix([1], [2]), matrix([0.5], [0.6]), matrix([0.1], [0.2]))
    masked = output.masked(np.array([False, True]))
    assert masked.is_present.tolist() == [False, True]
    assert masked.identity.toarray().tolist() == [[0], [pytest.approx(0.6)]]


def test_a_stacker_corrects_the_mean_only_where_it_has_data(rng):
    features = np.c_[np.full(400, logit(0.3)), rng.normal(size=400)].astype(np.float32)
    truth = features[:, 1] > 0
    untrained, fitted = (fit_stacker(features[:n], truth[:n], rng) for n in (0, 400))
    np.testing.assert_allclose(stacker_probabilities(untrained, features), 0.3, atol=1e-3)
    assert np.mean((stacker_probabilities(fitted, features) > 0.5) == truth) > 0.95
    odds = [logit(stacker_probabilities(it, features * 0.1)) for it in (untrained, fitted)]
    joint = stacker_probabilities(mean_stacker([untrained, fitted]), features * 0.1)
    np.testing.assert_allclose(joint, expit(np.mean(odds, axis=0)), atol=1e-4)


def test_only_doubtful_proteins_are_shrunk():
    output = SourceOutput(probabilities=matrix([1, 1, 0], [1, 0.25, 0.25]))
    pairs = find_candidates([output], ReferenceLabels(LABELS))
    shrunk = pairs.to_matrix(shrink_low_confidence(pairs, pairs.source_scores[0], TOY))
    np.testing.assert_allclose(shrunk.toarray(), [[1, 1, 0], [0.5, 0.125, 0.125]])


def test_final_scores_are_consistent_rounded_and_not_tiny():
    scores = final_scores(matrix([0.2, 0.60008, 0.004]), TOY, n_jobs=1)
    np.testing.assert_array_equal(scores.toarray(), np.float32([[0.4, 0.4, 0]]))


def test_a_root_is_informative_if_its_aspect_has_several():
    assert is_sole_root(TOY).tolist() == [True, False, False]
    assert not is_sole_root(hf.Ontology.from_edges([("one", "a"), ("other", "b")])).any()
