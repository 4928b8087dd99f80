from dataclasses import dataclass

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import ExtraTreeClassifier

import hierfast as hf
from hierfast.learn.per_term import CascadedLogistic, HierarchicalClassifier
from hierfast.methods import HTD, TPRW, HBayes, Isotonic, get_method
from hierfast.methods.method import all_methods
from tests.learn.contract import TOY, Contract, toy_data

X, Y = toy_data()
NEW, TRUTH = toy_data(seed=1)
EXACT = LogisticRegression(solver="newton-cholesky", tol=1e-10)


def fitted(estimator=None, *, data=(X, Y), weights=None, **parameters):
    model = HierarchicalClassifier(TOY, estimator, **{"n_jobs": 1} | parameters)
    return model.fit(*data, weights=weights)


def has(term):
    return Y[:, TOY.index(term)] > 0


class TestDefault(Contract):
    grid = {"negatives": ["basic", "parent"]}  # noqa: RUF012

    def make(self, ontology):
        return HierarchicalClassifier(ontology)


class TestAnyEstimator(Contract):
    grid = {"estimator__C": [0.1, 1]}  # noqa: RUF012

    def make(self, ontology):
        return HierarchicalClassifier(ontology, LogisticRegression(), n_jobs=1)


class TestCascade(Contract):
    grid = {"C": [0.1, 1]}  # noqa: RUF012

    def make(self, ontology):
        return CascadedLogistic(ontology)

    def test_multiplies_models_fitted_on_those_with_all_parents(self):
        expected = 1
        for term in "abdf":
            rows = np.all([has(parent) for parent in TOY.parents(term)], axis=0)
            expected *= EXACT.fit(X[rows], has(term)[rows]).predict_proba(NEW)[:, 1]
        scores = self.make(TOY).fit(X, Y).predict_proba(NEW)
        np.testing.assert_allclose(scores[:, TOY.index("f")], expected, atol=2e-3)


@pytest.mark.parametrize("estimator", [None, EXACT])
@pytest.mark.parametrize(
    ("negatives", "term", "rows"),
    [
        ("basic", "d", has("r")),
        ("parent", "d", has("a") | has("b")),
        ("parent", "a", has("r")),
        ("all-parents", "d", has("a") & has("b")),
        ("exclusive", "f", has("f") | ~(has("a") | has("b"))),
        ("exclusive", "a", has("r")),
    ],
)
def test_a_term_learns_from_its_negatives(estimator, negatives, term, rows):
    scores = fitted(estimator, negatives=negatives).flat_proba(NEW)[:, TOY.index(term)]
    expected = EXACT.fit(X[rows], has(term)[rows]).predict_proba(NEW)[:, 1]
    np.testing.assert_allclose(scores, expected, atol=3e-3)


def test_not_annotations_are_negatives_for_the_term_and_below():
    denied = np.zeros_like(Y)
    denied[:60, TOY.index("d")] = 1
    named = hf.Annotations(
        Y[:, ::-1], list(map(str, range(len(Y)))), TOY.terms[::-1], denied[:, ::-1]
    )
    scores = fitted(data=(X, named), negatives="parent").flat_proba(NEW)[:, TOY.index("f")]
    is_denied = np.arange(len(Y)) < 60
    rows, labels = has("d") | is_denied, has("f") & ~is_denied
    expected = EXACT.fit(X[rows], labels[rows]).predict_proba(NEW)[:, 1]
    np.testing.assert_allclose(scores, expected, atol=3e-3)


@pytest.mark.filterwarnings("ignore")  # the search cannot split a single positive
@pytest.mark.parametrize(
    "estimator", [None, GridSearchCV(make_pipeline("passthrough", EXACT), {}, cv=2)]
)
def test_weights_reach_the_estimator(estimator):
    stored = sparse.coo_array(Y)
    stored.data = np.arange(stored.nnz) % 3 / 2  # a stored 0 leaves the example out
    dense, column = stored.toarray() + (Y == 0), TOY.index("c")
    balanced = np.where(has("c"), 0.5 / has("c").mean(), 0.5 / (~has("c")).mean())
    for options, weights in [
        ({"weights": stored}, dense[:, column]),
        ({"weights": dense, "class_weight": {1: 3}}, dense[:, column] * (1 + 2 * has("c"))),
        ({"weights": dense[:, 0]}, dense[:, 0]),
        ({"class_weight": "balanced"}, balanced),
    ]:
        expected = EXACT.fit(X, has("c"), weights).predict_proba(NEW)[:, 1]
        scores = fitted(estimator, **options).flat_proba(NEW)[:, column]
        np.testing.assert_allclose(scores, expected, atol=3e-3)


@pytest.mark.parametrize("resample", ["under", "over", "smote"])
def test_resampling_reaches_the_ratio(resample):
    model = fitted(KNeighborsClassifier(1), resample=resample, ratio=0.8)
    seen = model.models_.estimators[model.learned_ontology_.index("e")]
    n_true, n_siblings = has("e").sum(), (has("b") > has("e")).sum()
    n_false, fresh = len(Y) - n_true, np.unique(seen._fit_X, axis=0)
    expected = {
        "under": [round(n_true / 0.8), n_true],
        "over": [n_false, round(0.8 * n_false)],
        "smote": [n_false, max(n_true, round(0.8 * n_siblings))],
    }
    assert np.bincount(seen._y).tolist() == expected[resample]
    assert (len(fresh) < len(seen._y)) == (resample == "over")
    assert fitted(resample=resample).score(NEW, TRUTH) > 0.8


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_smote_makes_positives_between_positives(kind):
    model = fitted(KNeighborsClassifier(1), data=(kind(X), Y), resample="smote", ratio=3)
    seen = model.models_.estimators[model.learned_ontology_.index("f")]
    made = sparse.csr_array(seen._fit_X).toarray()[seen._y == 1]
    assert len(np.unique(made, axis=0)) == 3 * (has("d") > has("f")).sum() > has("f").sum()
    assert made[:, 3].min() > 1.2  # as for every real one


def test_calibration_mends_distorted_scores():
    def loss(*estimator, **parameters):
        scores = fitted(*estimator, **parameters).predict_proba(NEW)
        return log_loss(TRUTH.ravel(), scores.ravel())

    assert loss(RidgeClassifier()) < loss(RidgeClassifier(), calibrate=False) / 2
    assert loss(class_weight={1: 50}, calibrate=True) < loss(class_weight={1: 50}) / 1.5


@pytest.mark.parametrize("negatives", ["basic", "parent"])
def test_a_precomputed_kernel_equals_the_features(negatives):
    expected = fitted(SVC(kernel="linear"), negatives=negatives).predict_proba(NEW)
    model = HierarchicalClassifier(TOY, SVC(kernel="precomputed"), n_jobs=1)
    search = GridSearchCV(model, {"negatives": [negatives]}, cv=2, error_score="raise")
    scores = search.fit(X @ X.T, Y).predict_proba(NEW @ X.T)
    np.testing.assert_allclose(scores, expected, atol=5e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("negatives", ["basic", "all-parents", "exclusive"])
@pytest.mark.parametrize(
    "estimator", [None, LinearSVC(), KNeighborsClassifier(), CalibratedClassifierCV(EXACT, cv=2)]
)
def test_terms_with_one_example_or_no_negatives_just_work(estimator, negatives):
    labels = Y.copy()
    labels[:, TOY.index("f")] = has("d")
    model = fitted(estimator, data=(X, labels), negatives=negatives, calibrate=True)
    scores = model.predict_proba(NEW)
    assert scores[:, TOY.index("o")].mean() < 0.05
    np.testing.assert_allclose(scores[:, TOY.index("f")], scores[:, TOY.index("d")], atol=0.05)


def test_missing_values_go_to_an_estimator_that_takes_them():
    holed = np.where(np.arange(X.size).reshape(X.shape) % 7, X, np.nan)
    model = fitted(HistGradientBoostingClassifier(max_iter=3), data=(holed, Y))
    assert model.score(NEW, TRUTH) > 0.7


def test_conditional_scores_reach_each_method_as_it_needs_them():
    flat = fitted(negatives="parent").flat_proba(NEW)
    for given, meant in [
        (HTD(), HTD()),
        (TPRW(), TPRW()),
        (HBayes(alpha=2), HBayes(alpha=2, conditional=True)),
        ("isotonic", "and"),
    ]:
        model = fitted(negatives="parent", method=given)
        expected = hf.reconcile(flat[:, model.learned_], model.learned_ontology_, meant)
        np.testing.assert_allclose(model.predict_proba(NEW)[:, model.learned_], expected, atol=1e-6)


@pytest.mark.parametrize("method", all_methods())
def test_every_method_runs(method):
    model = fitted(method=method, threshold="per-term")
    assert type(model.method_) is type(get_method(method))
    assert (model.predict(NEW) == TRUTH).mean() > 0.85


def test_a_parameter_may_follow_the_terms_of_the_whole_ontology():
    weights = np.arange(1, len(TOY) + 1) ** 3
    forms = weights, dict(zip(TOY.terms, weights, strict=True)), None
    array, mapping, plain = (fitted(method=Isotonic(weights=w)).predict_proba(NEW) for w in forms)
    np.testing.assert_array_equal(array, mapping)
    assert (array != plain).any()


def test_a_method_that_learns_sees_only_held_out_scores():
    seen = []

    @dataclass(frozen=True)
    class Spy(HTD):
        learns = True

        def fit(self, scores, Y, ontology, terms=None, **options):
            seen.append(np.mean(scores == Y.toarray()))
            return HTD()

    groups = np.arange(len(Y)) // 2
    twins = np.random.default_rng(0).normal(size=X.shape)[groups], Y[groups]
    model = HierarchicalClassifier(TOY, KNeighborsClassifier(1), method=Spy(), n_jobs=1)
    assert model.fit(*twins, groups=groups).method_ == HTD()
    model.fit(*twins)
    assert seen[0] + 0.1 < seen[1]


def test_a_dask_cluster_takes_the_training():
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"resample": "under", "negatives": "parent"}
    with distributed.Client(n_workers=1, threads_per_worker=2, **local) as client:

        def n_tasks():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        for estimator in (None, ExtraTreeClassifier()):
            before = n_tasks()
            with joblib.parallel_config(backend="dask"):
                model = fitted(estimator, n_jobs=None, **options)
            assert n_tasks() > before
            expected = fitted(estimator, **options).predict_proba(NEW)
            np.testing.assert_array_equal(model.predict_proba(NEW), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"negatives": "parents"}, "Did you mean 'parent'"),
        ({"resample": True}, "resample"),
        ({"class_weight": {2: 2}}, "class_weight"),
        ({"ratio": 0}, "ratio"),
        ({"calibrate": "sigmoid"}, "calibrate"),
        ({"method": "tpr-x"}, "Unknown method"),
        ({"threshold": 2}, "threshold"),
        ({"metric": "auc"}, "metric"),
        ({"weights": np.ones(3)}, "shape"),
        ({"weights": -sparse.csr_array(Y)}, "negative"),
        ({"estimator": "svm"}, "scikit-learn classifier"),
        ({"estimator": StandardScaler()}, "gives no scores"),
        ({"estimator": SVC(kernel="precomputed")}, "square"),
        (
            {"estimator": SVC(kernel="precomputed"), "resample": "smote", "data": (X @ X.T, Y)},
            "SMOTE",
        ),
        ({"estimator": KNeighborsClassifier(), "class_weight": "balanced"}, "no sample_weight"),
    ],
)
def test_refuses_bad_parameters(options, message):
    with pytest.raises(hf.InputError, match=message):
        fitted(**options)


def test_an_estimators_own_error_is_not_hidden():
    with pytest.raises(ValueError, match="'C' parameter"):
        fitted(LinearSVC(C=-1), data=(X[:12], Y[:12]))
