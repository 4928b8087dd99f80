"""`Contract` for the estimators whose `X` is a list of protein ids."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.neighbors import kneighbors_graph
from sklearn.utils import estimator_checks

import hierfast as hf
from hierfast.core.containers import Features, Network
from hierfast.learn.pipeline import out_of_fold
from tests.learn.contract import TOY, toy_data

X, Y = toy_data(600)
IDS = np.array([f"P{k}" for k in range(len(X))])
TRAIN, TEST = slice(0, 400), slice(400, None)
NETWORK = Network(kneighbors_graph(X[:, :4], 10), IDS)

# Each source knows about other terms, and lacks other proteins.
SOURCES = {
    "dense": Features(X[:, [0, 1, 4]] * [1, 1000, 1] + 50, IDS).align(np.delete(IDS, np.s_[1::10])),
    "sparse": Features(sparse.csr_array(X[:, [2]] > np.linspace(-2, 2, 9)), IDS),
    "network": Network(kneighbors_graph(X[:, [3]], 10), IDS).align(np.delete(IDS, np.s_[2::10])),
}


class ContractById:
    least_precision = 0.75
    grid = None
    """A parameter with two values to search."""

    def make(self, ontology):
        raise NotImplementedError

    def fitted(self, labels=Y[TRAIN], **parameters):
        return self.make(TOY).set_params(**parameters).fit(IDS[TRAIN], labels)

    def test_learns_consistent_scores(self):
        model = self.fitted()
        scores = model.predict_proba(IDS[TEST])
        assert (type(scores), scores.shape) == (np.ndarray, Y[TEST].shape)
        for result in (scores, model.predict(IDS[TEST])):
            np.testing.assert_array_equal(hf.reconcile(result, TOY, "htd"), result)
        assert (scores[:, TOY.locate(["r", "n"])] == [1, 0]).all()
        assert model.score(IDS[TEST], Y[TEST]) > self.least_precision

    def test_ids_and_labels_come_in_any_form(self):
        model = self.fitted()
        expected = model.predict_proba(IDS[TEST])
        for ids in (IDS[TEST].tolist(), IDS[TEST, None], pd.Series(IDS[TEST])):
            np.testing.assert_array_equal(model.predict_proba(ids), expected)
        np.testing.assert_allclose(model.predict_proba(IDS[[402, 401]]), expected[[2, 1]], 1e-5)
        named = hf.Annotations(Y[::-1, ::-1], IDS[::-1], TOY.terms[::-1])
        for labels in (sparse.coo_matrix(Y[TRAIN]), named):
            np.testing.assert_array_equal(self.fitted(labels).predict_proba(IDS[TEST]), expected)
        assert model.score(IDS[TEST], named) == model.score(IDS[TEST], Y[TEST])

    def test_an_unknown_protein_scores_about_the_frequencies(self):
        scores = self.fitted().predict_proba(["unknown"])[0]
        np.testing.assert_allclose(scores, Y[TRAIN].mean(axis=0), atol=0.1)

    def test_any_n_jobs_and_pickling_give_the_same_scores(self):
        one, many = self.fitted(n_jobs=1), pickle.loads(pickle.dumps(self.fitted(n_jobs=3)))
        np.testing.assert_array_equal(one.predict_proba(IDS), many.predict_proba(IDS))

    def test_shows_progress_only_on_request(self, capsys):
        self.fitted().predict_proba(IDS[TEST])
        assert capsys.readouterr().err == ""
        self.fitted(verbose=1).predict_proba(IDS[TEST])
        assert "100%" in capsys.readouterr().err

    def test_works_under_a_search_and_in_cross_validation(self):
        search = GridSearchCV(self.make(TOY), self.grid, cv=2, error_score="raise")
        assert search.fit(IDS[TRAIN], Y[TRAIN]).score(IDS[TEST], Y[TEST]) > self.least_precision
        model, labels = self.fitted(), cross_val_predict(self.make(TOY), IDS, Y, cv=3)
        np.testing.assert_array_equal(labels[TEST], model.predict(IDS[TEST]))
        scores = out_of_fold(model, IDS, Y, KFold(3))
        np.testing.assert_array_equal(scores[TEST], model.predict_proba(IDS[TEST]))

    @pytest.mark.parametrize(
        ("ids", "labels", "message"),
        [
            (X, Y, "list of protein ids"),
            (np.char.lower(IDS), Y, "none of the training proteins"),
            (IDS[[0, 1, 0]], Y[:3], "Duplicate id: P0"),
            (IDS, Y[:, :3], "3 columns"),
            (IDS, hf.Annotations(Y[1:], IDS[1:], TOY.terms), "lack P0"),
        ],
    )
    def test_refusals(self, ids, labels, message):
        with pytest.raises(hf.InputError, match=message):
            self.make(TOY).fit(ids, labels)

    @pytest.mark.parametrize(
        "check",
        [
            estimator_checks.check_estimator_cloneable,
            estimator_checks.check_estimator_repr,
            estimator_checks.check_get_params_invariance,
            estimator_checks.check_no_attributes_set_in_init,
            estimator_checks.check_parameters_default_constructible,
            estimator_checks.check_set_params,
            estimator_checks.check_valid_tag_types,
        ],
    )
    def test_passes_the_checks_of_scikit_learn_that_need_no_features(self, check):
        check("estimator", self.make(None))
