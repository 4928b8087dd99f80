"""What holds for every method that learns."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array

import hierfast as hf
from hierfast import _kernels
from hierfast.learn.per_term import HierarchicalClassifier
from hierfast.methods import LEARNED_METHODS, METHODS, BayesNet, get_method
from hierfast.stream.resume import fingerprint
from tests import graphs
from tests.graphs import TANGLE, assert_consistent, assert_identical, random_scores
from tests.methods.samples import TERMWISE, each_learner, fitted, held_out
from tests.variants import each_precision

SCORES, LABELS = held_out(TANGLE)


def test_the_registry_keeps_the_two_kinds_apart():
    assert {kind.learns for kind in METHODS.values()} == {False}
    assert [kind.learns for kind in LEARNED_METHODS.values()] == [True] * 11


@each_learner
def test_says_how_to_fit_it(name):
    method = get_method(name)
    method.fit(SCORES, csr_array(LABELS), TANGLE)  # gives a copy
    with pytest.raises(hf.InputError, match=rf"fit_method\('{name}'.*--fit-on"):
        hf.reconcile(SCORES, TANGLE, method)


@pytest.mark.parametrize("name", [*TERMWISE, "stack"])
def test_lowers_the_error_of_independent_noise(name):
    method = get_method(name).fit(*held_out(TANGLE, 400), TANGLE)
    scores, labels = held_out(TANGLE, 200, seed=1)
    ours, plain = (hf.reconcile(scores, TANGLE, it) for it in (method, "isotonic"))
    assert ((ours - labels) ** 2).mean() < 0.7 * ((plain - labels) ** 2).mean()


@each_precision
@each_learner
def test_is_consistent_and_in_range_whatever_it_was_fitted_on(name, dtype, rng):
    for ontology in [graphs.SMALL[key] for key in ("single term", "forest", "deep")]:
        scores, labels = held_out(ontology, 20)
        extremes = rng.choice([0, 1e-42, 1e-8, 0.5, 1], scores.shape)
        for seen, truth in [(labels, labels), (0 * scores, labels), (extremes, scores > -1)]:
            method = get_method(name).fit(seen, csr_array(truth), ontology)
            result = hf.reconcile(np.vstack([scores, extremes]).astype(dtype), ontology, method)
            assert_consistent(result, ontology)
            assert 0 <= result.min() <= result.max() <= 1


@each_precision
@each_learner
def test_gives_the_same_bits_however_it_is_run(name, dtype, monkeypatch):
    # A tight tolerance takes some proteins into the damped rounds.
    tight = {"tolerance": 1e-7} if issubclass(LEARNED_METHODS[name], BayesNet) else {}
    method, scores = fitted(name, TANGLE, **tight), random_scores(TANGLE, 35, dtype)
    expected = np.array([hf.reconcile(row, TANGLE, method) for row in scores])
    monkeypatch.setattr("hierfast.core.sweep._INLINE_WORK", 1)
    for build in _kernels.available():
        monkeypatch.setattr(_kernels, "instruction_set", build)
        assert_identical(hf.reconcile(scores, TANGLE, method, n_jobs=2), expected)


@each_learner
def test_ignores_the_order_of_the_columns(name, rng):
    first, second = (rng.permutation(len(TANGLE)) for _ in range(2))
    terms = np.array(TANGLE.terms)
    method = get_method(name).fit(SCORES[:, first], LABELS[:, first], TANGLE, terms[first])
    shuffled = hf.reconcile(SCORES[:, second], TANGLE, method, terms=terms[second])
    assert_identical(shuffled, hf.reconcile(SCORES, TANGLE, fitted(name, TANGLE))[:, second])


@each_learner
def test_fits_the_same_on_any_threads_and_on_sparse_scores(name, monkeypatch):
    monkeypatch.setattr("hierfast.methods.learned.BLOCK_SCORES", 700)
    one = get_method(name).fit(SCORES, LABELS, TANGLE, n_jobs=1)
    two = get_method(name).fit(csr_array(SCORES), LABELS, TANGLE, n_jobs=2)
    assert fingerprint(one) == fingerprint(two)


@each_learner
def test_pickles_and_has_a_fingerprint_of_what_it_learned(name):
    method = fitted(name, TANGLE)
    copy = pickle.loads(pickle.dumps(method))
    assert_identical(hf.reconcile(SCORES, TANGLE, copy), hf.reconcile(SCORES, TANGLE, method))
    other = method.fit(SCORES[1:], LABELS[1:], TANGLE)
    assert fingerprint(copy) == fingerprint(method) != fingerprint(other)


@pytest.mark.parametrize("name", TERMWISE)
def test_sparse_rows_gain_only_their_ancestors_and_stand_alone(name):
    method = fitted(name, TANGLE)
    scores = graphs.sparse(graphs.with_gaps(random_scores(TANGLE)))
    result = hf.reconcile(scores, TANGLE, method).toarray()
    alone = [hf.reconcile(scores[[row]], TANGLE, method).toarray()[0] for row in range(len(result))]
    assert_identical(result, np.array(alone))
    assert_consistent(result, TANGLE)
    assert not result[hf.reconcile(scores, TANGLE, "max").toarray() == 0].any()
    full = hf.reconcile(csr_array(SCORES), TANGLE, method).toarray()
    assert_identical(full, hf.reconcile(SCORES, TANGLE, method))


def test_to_a_network_a_pair_that_is_not_stored_scores_zero():
    tree = graphs.TREES["tree"]
    method, (scores, labels) = fitted("bplr", tree), held_out(tree, 20, 1)
    result = hf.reconcile(csr_array(scores * labels), tree, method).toarray()
    assert_identical(result, hf.reconcile(scores * labels, tree, method) * labels)


def test_a_new_term_is_only_projected(caplog):
    old, new = graphs.from_text("abc"), graphs.from_text("abc ad")
    method = fitted("bplr", old)
    result = hf.reconcile([0.9, 0.5, 0.5, 0.001], new, method, terms=list("abcd"))
    assert result.tolist() == [*hf.reconcile([0.9, 0.5, 0.5], old, method), 0.001]
    assert "nothing about 1 term: d" in caplog.text
    with pytest.raises(hf.InputError, match="fitted on other terms"):
        hf.reconcile([0.5], new, method, terms=["d"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scores": SCORES[:, 1:]}, "a column for each of 53"),
        ({"Y": LABELS[1:]}, "a row for each protein"),
        ({"scores": SCORES * 2}, "from 0 to 1"),
        ({"scores": SCORES * np.nan}, "nan"),
        ({"scores": SCORES.astype(str)}, "real numbers"),
        ({"Y": LABELS * 0}, "nothing to fit"),
        ({"annotated": LABELS}, "annotated has shape"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(hf.InputError, match=message):
        get_method("bpal").fit(**{"scores": SCORES, "Y": LABELS, "ontology": TANGLE} | changes)


@pytest.mark.parametrize("name", ["bpal", "test-and-select"])
def test_a_classifier_fits_it_on_its_out_of_fold_scores(name):
    model = HierarchicalClassifier(TANGLE, method=name, random_state=0).fit(SCORES, LABELS)
    assert set(model.method_.model.terms) == set(model.learned_ontology_.terms)
    assert_consistent(pickle.loads(pickle.dumps(model)).predict_proba(SCORES), TANGLE)
