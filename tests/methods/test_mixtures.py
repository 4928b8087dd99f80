import numpy as np
import pytest
from scipy.optimize import minimize

import hierfast as hf
from hierfast.methods import BPLR, TPRW, MetaIntegration, SelectPerTerm, get_method
from tests import graphs
from tests.graphs import TANGLE
from tests.methods.samples import held_out
from tests.variants import assert_close

SCORES, LABELS = held_out(TANGLE, signal=3)
MEMBERS = ["htd", "max", "and", "isotonic", TPRW(w=0.3, positive="descendants")]
RESULTS = np.array([hf.reconcile(SCORES, TANGLE, member) for member in MEMBERS])


def test_each_term_takes_its_best_method_and_a_rare_one_the_best_overall():
    errors = ((RESULTS - LABELS) ** 2).sum(axis=1)
    best = np.where(LABELS.sum(axis=0) < 5, errors.sum(axis=1).argmin(), errors.argmin(axis=0))
    assert len(set(best)) > 2
    expected = hf.reconcile(RESULTS[best, :, range(len(TANGLE))].T, TANGLE)
    method = SelectPerTerm(methods=MEMBERS).fit(SCORES, LABELS, TANGLE)
    assert_close(hf.reconcile(SCORES, TANGLE, method), expected)


def test_the_weights_have_the_least_squared_error():
    least = minimize(
        lambda w: ((np.tensordot(w, RESULTS, 1) - LABELS) ** 2).mean(),
        np.full(5, 0.2),
        bounds=[(0, 1)] * 5,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    )
    method = MetaIntegration(methods=MEMBERS).fit(SCORES, LABELS, TANGLE)
    result = hf.reconcile(SCORES, TANGLE, method)
    np.testing.assert_allclose(result, np.tensordot(least.x, RESULTS, 1), atol=1e-5)


@pytest.mark.parametrize("member", MEMBERS, ids=str)
def test_one_member_gives_its_own_result_on_sparse_scores(member):
    method = MetaIntegration(methods=[member]).fit(SCORES, LABELS, TANGLE)
    scores = graphs.sparse(graphs.with_gaps(SCORES))
    assert_close(*(hf.reconcile(scores, TANGLE, it).toarray() for it in (method, member)))


def test_a_member_that_learns_is_judged_on_proteins_that_it_has_not_seen(monkeypatch):
    sizes, learn = [], BPLR.learn
    monkeypatch.setattr(BPLR, "learn", lambda *given: sizes.append(len(given[1])) or learn(*given))
    noise = np.random.default_rng(0).random((30, 400))
    flat = hf.Ontology.from_edges([], terms=range(400))
    labels = np.random.default_rng(1).random(noise.shape) < 0.5
    # Always 0.5 is the best that can be done, and only a fit to these very labels beats it.
    method = MetaIntegration(methods="htd,bplr").fit(0.5 + noise / 1e3, labels, flat)
    assert method.model.weights[0, 0] > 0.8
    assert sizes == [20, 20, 20, 30]


@pytest.mark.parametrize(
    ("methods", "message"), [([], "Give a list"), (3, "Give a list"), ("hdt", "htd")]
)
def test_bad_methods(methods, message):
    with pytest.raises(hf.InputError, match=message):
        SelectPerTerm(methods=methods)


def test_the_members_of_a_fitted_mixture_stay():
    method = SelectPerTerm(methods="htd max").fit(SCORES, LABELS, TANGLE)
    with pytest.raises(hf.InputError, match="cannot change"):
        get_method(method, methods="max htd")
