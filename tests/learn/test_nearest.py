import numpy as np

from hierfast.learn.ensemble import NearestProfiles
from tests.learn.contract import Contract, toy_data


class TestNearestProfiles(Contract):
    grid = {"n_neighbors": [10, 20]}  # noqa: RUF012
    test_shows_progress_only_on_request = None  # fitting only stores the proteins

    def make(self, ontology):
        return NearestProfiles(ontology, n_neighbors=15)


def test_a_protein_gets_the_vote_of_the_others():
    X, Y = toy_data(300)
    model = NearestProfiles(n_neighbors=7, oob_score=True).fit(X, Y)
    points = model.scaling_(X)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    for protein, scores in enumerate(model.oob_decision_function_):
        alike = np.delete(points @ points[protein], protein)
        weights = np.maximum(alike - np.sort(alike)[-7] + 1e-3, 0) ** 2
        expected = np.average(np.delete(Y, protein, axis=0), axis=0, weights=weights)
        np.testing.assert_allclose(scores, expected, atol=1e-4)


def test_ties_share_the_vote():
    model = NearestProfiles(n_neighbors=1).fit([[0], [0], [0], [0], [1]], [[1], [0], [0], [0], [1]])
    np.testing.assert_allclose(model.predict_proba([[0]]), 0.25)
