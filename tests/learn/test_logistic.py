import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import hierfast as hf
from hierfast._kernels.logistic import log_loss
from hierfast.learn.logistic import AllTermsLogistic, fit_logistic
from tests.learn.contract import failed_checks


def problem(n_proteins=300, n_features=8, n_terms=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_proteins, n_features))
    scores = X @ rng.normal(size=(n_features, n_terms)) + rng.logistic(size=(n_proteins, n_terms))
    return X, scores > np.quantile(scores, np.linspace(0.3, 0.99, n_terms), axis=0).diagonal()


def objective(X, y, coef, intercept, C, weights):
    margins = (X @ coef + intercept) * np.where(y, 1, -1)
    return C * weights @ np.logaddexp(0, -margins) + coef @ coef / 2


def assert_optimal(X, Y, result, C=1.0, weights=1.0):
    for y, w, *ours in zip(Y.T, np.broadcast_to(weights, Y.shape).T * 1.0, *result, strict=True):
        exact = LogisticRegression(C=C, solver="newton-cholesky", tol=1e-10).fit(X, y, w)
        least = objective(X, y, exact.coef_[0], exact.intercept_[0], C, w)
        assert objective(X, y, *ours, C, w) < least * (1 + 1e-4)


FEATURES = {
    "plain": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "badly scaled": lambda X: X * np.geomspace(1e-4, 1e5, 8) + np.geomspace(1e4, 1, 8),
    "correlated": lambda X: X + 30 * X[:, :1],
    "constant and repeated": lambda X: np.c_[X, X, np.ones(len(X)), np.zeros(len(X))],
    "outliers": lambda X: np.exp(3 * X),
    "filled sparse": lambda X: sparse.csc_matrix(X + 5),
    "sparse": lambda X: sparse.csr_array(np.c_[X * (X > 1), np.eye(len(X))[:, :50]]),
    "raw sparse": lambda X: sparse.csr_array(
        np.c_[X[:, 0] * 50 + 1e3, 1e3 * X * (X > 1), np.eye(len(X))[:, :50]]
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize("kind", FEATURES)
def test_reaches_the_objective_of_scikit_learn(kind, C):
    X, Y = problem()
    X = FEATURES[kind](X)
    assert_optimal(X, Y, fit_logistic(X, sparse.csr_array(Y), C=C), C)


def test_weights_in_every_form():
    X, Y = problem()
    weights = np.random.default_rng(1).integers(0, 4, Y.shape)
    weights[Y] = 5
    for given in (weights, sparse.coo_array(weights), lambda terms: weights[:, terms]):
        assert_optimal(X, Y, fit_logistic(X, Y, weights=given), weights=weights)
    assert_optimal(X, Y, fit_logistic(X, Y, weights=weights[:, 0]), weights=weights[:, :1])


def test_equal_columns_share_a_model_unless_their_weights_differ():
    X, Y = problem()
    Y, weights = Y[:, [0, 0, 0, 1]], np.ones((len(Y), 4))
    weights[::2, 2] = 0
    result = fit_logistic(X, Y, weights=weights)
    np.testing.assert_array_equal(result[0][0], result[0][1])
    assert_optimal(X, Y, result, weights=weights)


def test_terms_with_one_class_or_no_example():
    X, _ = problem()
    Y = np.tile([0, 1, 1], (len(X), 1))
    model = AllTermsLogistic().fit(X, Y, sample_weight=np.tile([1, 1, 0], (len(X), 1)))
    np.testing.assert_allclose(model.predict_proba(X[:1]), [[0, 1, 0.5]], atol=1e-6)


def test_a_warm_start_goes_on_where_a_fit_stopped(caplog):
    X, Y = problem()
    X = FEATURES["badly scaled"](X)
    fit_logistic(X, Y, start=fit_logistic(X, Y, tol=1e-7), tol=1e-5, max_iter=1)
    assert not caplog.text
    fit_logistic(X, Y, max_iter=1)
    assert "5 terms did not converge" in caplog.text


def test_any_n_jobs_gives_the_same_bits():
    X, Y = problem(n_terms=300)
    one, many = (AllTermsLogistic(n_jobs=n).fit(X, Y) for n in (1, 3))
    np.testing.assert_array_equal(one.coef_, many.coef_)
    assert (one.predict(X) == Y).mean() > 0.85


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"C": 0}, "C is 0"),
        ({"max_iter": 0.5}, "max_iter"),
        ({"weights": np.ones(3)}, "shape"),
        ({"weights": -np.ones(300)}, "negative"),
        ({"weights": np.full(300, np.nan)}, "NaN"),
        ({"start": (np.ones((5, 7)), np.ones(5))}, "start"),
    ],
)
def test_refuses_bad_arguments(arguments, message):
    with pytest.raises(hf.InputError, match=message):
        fit_logistic(*problem(), **arguments)


def test_a_nearly_separable_term_with_outliers_is_finished(caplog):
    X, Y = problem(600, 30, 3)
    X = np.exp(3 * X)
    model = AllTermsLogistic(max_iter=150).fit(X, Y)
    assert model.n_iter_.max() > 91  # so L-BFGS alone did not
    assert not caplog.text
    assert_optimal(X, Y, (model.coef_, model.intercept_))


@pytest.mark.parametrize("n_terms", [1, 4, 7])
def test_the_kernel_follows_the_formulas(n_terms):
    rng = np.random.default_rng(0)
    z, signed = rng.normal(size=(2, 1001, n_terms)).astype(np.float32)
    z *= np.geomspace(1e-3, 1e2, len(z), dtype=np.float32)[:, None]
    first, second, against = z.copy(), np.empty_like(z), -np.sign(signed) * z.astype(float)
    losses = log_loss(first, signed, second)
    close = {"rtol": 1e-6, "atol": 1e-14}
    np.testing.assert_allclose(losses, (abs(signed) * np.logaddexp(0, against)).sum(0), **close)
    np.testing.assert_allclose(first, -signed * expit(against), **close)
    np.testing.assert_allclose(second, abs(signed) * expit(against) * expit(-against), **close)


@pytest.mark.filterwarnings("ignore")
def test_passes_the_applicable_checks_of_scikit_learn():
    inapplicable = {
        "check_decision_proba_consistency",  # it gives its labels as a vector
        "check_sample_weight_equivalence_on_dense_data",  # these ask for double precision
        "check_sample_weight_equivalence_on_sparse_data",
    }
    assert failed_checks(AllTermsLogistic(), inapplicable) == {}
