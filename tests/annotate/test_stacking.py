"""How `train` combines its sources: cases that can be worked out by hand, and a fitted stack."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

import hierfast as hf
from hierfast.annotate.stacking import SourceOutput, TermScores, combine, final_scores
from hierfast.annotate.validation import HeldOut
from hierfast.core.propagation import is_sole_root
from hierfast.methods import Stack

TOY = hf.Ontology.from_edges([("root", "a"), ("root", "b")])
# The last reference protein is not annotated in this aspect.
LABELS = {"all": csr_array(np.array([[1, 1, 0], [1, 1, 0], [1, 0, 1], [0, 0, 0]], bool))}
FLAT = hf.Ontology.from_edges([("root", f"t{k}") for k in range(12)])
N_FAMILIES = 400


def matrix(*rows):
    return csr_array(np.array(rows, np.float32))


def test_a_held_out_protein_sees_neither_itself_nor_unannotated_neighbours():
    output = SourceOutput(matrix([3, 4, 1, 9], [3, 4, 1, 9]))
    held_out = HeldOut(np.array([0, 1]), [output], folds=np.array([0, 0, 1, 1]))
    (hidden,) = held_out.outputs_hiding(whole_fold=np.array([False, True]))
    assert hidden.neighbours(LABELS["all"]).toarray().tolist() == [[0, 4, 1, 0], [0, 0, 1, 0]]


def test_neighbours_give_two_votes_and_their_closeness():
    scores = TermScores.of(SourceOutput(matrix([2, 0, 1, 0]), matrix([0.8, 0, 0.4, 0])), LABELS)
    plain, sharp, closeness = (it.toarray()[0] for part in scores for it in part)
    np.testing.assert_allclose([plain, sharp], [[1, 2 / 3, 1 / 3], [1, 256 / 257, 1 / 257]], 1e-5)
    np.testing.assert_allclose(closeness / closeness[1], [1, 1, 0.5], 1e-3)


def test_without_a_stack_the_mean_is_over_the_sources_that_have_the_protein():
    neighbours = SourceOutput(matrix([1, 0, 1, 0], [0, 0, 0, 0]))
    classifier = SourceOutput(probabilities=matrix([0, 0.9, 0], [0, 0, 0.3]))
    means = combine([TermScores.of(it, LABELS) for it in (neighbours, classifier)], None, TOY)
    np.testing.assert_allclose(means.toarray(), [[0.5, 0.7, 0.25], [0, 0, 0.3]], atol=1e-6)


def test_masking_hides_proteins_in_every_matrix():
    output = SourceOutput(matrix([1], [2]), matrix([0.5], [0.6]), matrix([0.1], [0.2]))
    masked = output.masked(np.array([False, True]))
    assert masked.is_present.tolist() == [False, True]
    assert masked.identity.toarray().tolist() == [[0], [pytest.approx(0.6)]]


def test_final_scores_are_consistent_rounded_and_not_tiny():
    scores = final_scores(matrix([0.2, 0.60008, 0.004]), TOY, n_jobs=1)
    np.testing.assert_array_equal(scores.toarray(), np.float32([[0.4, 0.4, 0]]))


def test_a_root_is_informative_if_its_aspect_has_several():
    assert is_sole_root(TOY).tolist() == [True, False, False]
    assert not is_sole_root(hf.Ontology.from_edges([("one", "a"), ("other", "b")])).any()


def tables(classes, proteins, copies=1):
    """One table that mostly tells the `classes`, and two that tell nothing."""
    random = np.random.default_rng(len(proteins))
    noise = random.normal(0, 0.3, (3, len(classes), 12))
    noise[0] += np.eye(12)[classes]
    values = np.tile(noise, (1, copies, 1))
    names = "good", "noise", "more noise"
    return {name: hf.Features(it, proteins) for name, it in zip(names, values, strict=True)}


@pytest.fixture(scope="module")
def fitted():
    """A model of twins, which form clusters, and what its stack was given."""
    twins = [f"{copy}{k:03}" for copy in "AB" for k in range(N_FAMILIES)]
    classes, calls = np.arange(N_FAMILIES) % 12, []
    # Each family also has a term of its own, which tells it in the stack's labels.
    own = [("root", f"own{k}") for k in range(N_FAMILIES)]
    ontology = hf.Ontology.from_edges([*(("root", term) for term in FLAT.terms[1:]), *own])
    known = {it: [f"t{classes[int(it[1:])]}", f"own{int(it[1:])}"] for it in twins}

    def fit_sources(self, sources, labels, ontology, original=Stack.fit_sources, **options):
        calls.append((labels, options["reference"]))
        return original(self, sources, labels, ontology, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Stack, "fit_sources", fit_sources)
        patch.setattr("hierfast.annotate.training._MAX_HELD_OUT", N_FAMILIES * 3 // 2)
        model = hf.train(ontology, known, embeddings=tables(classes, twins, copies=2), n_jobs=1)
    columns = ontology.locate([term for _, term in own])
    return model, *(it[:, columns].sum(axis=0) for it in calls[0])


def test_no_cluster_serves_twice(fitted):
    model, in_stack, in_reference = fitted
    assert in_stack.max() == 1
    assert in_reference.any()
    assert not in_reference[in_stack > 0].any()
    n_others = np.count_nonzero(in_stack + in_reference == 0)
    assert n_others <= model.validation.n_proteins["all"] <= 2 * n_others
    assert max(model.validation.fmax["all"].values()) < 0.67  # a family's own term is never found


def test_the_stack_beats_the_mean_and_needs_no_useless_source(fitted):
    classes, proteins = np.arange(240) % 12, [f"new{k}" for k in range(240)]
    model, new = fitted[0], tables(classes, proteins)
    truth = {protein: [f"t{k}"] for protein, k in zip(proteins, classes, strict=True)}

    def fmax(model, embeddings):
        scores = hf.predict(model, embeddings=embeddings).scores
        return hf.evaluate(scores, truth, model.ontology, roots=False).fmax["all"]

    assert fmax(model, new) > fmax(replace(model, stack=None), new) + 0.02
    assert fmax(model, {"good": new["good"]}) > fmax(model, new) - 0.03


def test_the_stack_scores_no_protein_without_data(fitted):
    found = hf.predict(fitted[0], embeddings=tables([0], ["new"]), proteins=["new", "absent"])
    assert (np.diff(found.scores.values.indptr) > 0).tolist() == [True, False]


def test_a_stack_for_other_sources_is_damaged(fitted, tmp_path):
    replace(fitted[0], sources=fitted[0].sources[1:]).save(tmp_path / "model")
    with pytest.raises(hf.InputError, match="damaged"):
        hf.read_model(tmp_path / "model")
