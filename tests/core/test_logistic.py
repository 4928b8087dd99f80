import numpy as np
from sklearn.linear_model import LogisticRegression

from hierfast.core.logistic import fit_shrunk


def test_reaches_the_optimum_of_scikit_learn(rng):
    design, weights = 5 * rng.normal(size=(2, 3, 200)), rng.uniform(0.1, 3, 200)
    truth = design[:, 0] + rng.normal(size=(2, 200)) > 0
    found = fit_shrunk(design, truth, np.zeros(3), 2.0, weights)
    peer = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-8)
    expected = [peer.fit(X.T, y, weights).coef_[0] for X, y in zip(design, truth, strict=True)]
    np.testing.assert_allclose(found, expected, atol=5e-3)
