from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import hierfast as hf
from hierfast import learn
from hierfast.learn.logistic import AllTermsLogistic
from hierfast.learn.pipeline import MultilabelStratifiedKFold, OutOfFold, Reconciler, out_of_fold
from hierfast.methods import TPRW
from hierfast.methods.method import all_methods, get_candidates
from tests.learn.contract import TOY, toy_data

X, Y = toy_data()
RARE = np.random.default_rng(0).random((600, 60)) < np.geomspace(0.3, 0.005, 60)
GROUPS = np.random.default_rng(0).permutation(np.repeat(np.arange(41), [60, *[1, 2, 3, 4] * 10]))
SCORES = 0.15 * Y + np.random.default_rng(0).random(Y.shape) * np.linspace(0.2, 0.6, len(TOY))
THRESHOLDS = np.arange(1, 100) / 100


class KernelVote(BaseEstimator):
    def fit(self, K, Y):
        self.labels_ = Y
        return self

    def predict_proba(self, K):
        return K @ self.labels_

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags


def test_equals_a_loop_over_the_folds():
    expected = np.vstack(
        [AllTermsLogistic().fit(X[a], Y[a]).predict_proba(X[b]) for a, b in KFold(3).split(X)]
    )
    named = hf.Annotations(Y, list(map(str, range(len(Y)))), TOY.terms)
    for labels in (Y, sparse.coo_array(Y), named):
        np.testing.assert_array_equal(
            out_of_fold(AllTermsLogistic(), X, labels, KFold(3)), expected
        )


def test_a_protein_never_sees_its_own_group():
    groups = np.arange(len(Y)) // 4
    kernel = 1.0 * (groups[:, None] == groups)
    assert out_of_fold(KernelVote(), kernel, Y).any()
    assert not out_of_fold(KernelVote(), kernel, Y, groups=groups).any()


def test_the_pipeline_step_holds_out_only_while_it_is_fitted():
    step = OutOfFold(KernelVote())
    assert not step.fit_transform(np.eye(len(Y)), Y).any()
    np.testing.assert_array_equal(step.transform(np.eye(len(Y))), Y)


@pytest.mark.parametrize(
    "model",
    [
        learn.MultitaskNetwork(max_iter=30, random_state=0),
        learn.HierarchicalKernelRidge(random_state=0),
        learn.NearestProfiles(n_neighbors=5),
        learn.HierarchicalForest(min_samples_leaf=1, random_state=0),
    ],
)
def test_held_out_scores_know_nothing_of_a_groups_labels(model, rng):
    groups = np.arange(450) % 150
    X, Y = rng.normal(size=(150, 20))[groups], (rng.random((150, 3)) < 0.5)[groups]

    def likeness(**given):
        scores = model.set_params(oob_score=True).fit(X, Y, **given).oob_decision_function_
        return np.corrcoef(scores.ravel(), Y.ravel())[0, 1]

    assert likeness() > 0.4
    assert likeness(groups=np.char.add("cluster ", groups.astype(str))) < 0.2


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_that_ignores_the_groups_is_refused(rng):
    X, Y = rng.random((len(GROUPS), 2)), rng.random((len(GROUPS), 2)) < 0.5
    with pytest.raises(hf.InputError, match="splits a group"):
        learn.out_of_fold(learn.AllTermsLogistic(), X, Y, KFold(3), groups=GROUPS)


def folds_of(splitter, labels=RARE, groups=None):
    folds = np.full(labels.shape[0], -1)
    for fold, (train, test) in enumerate(splitter.split(labels, labels, groups)):
        assert sorted([*train, *test]) == list(range(len(folds)))
        assert (folds[test] == -1).all()
        folds[test] = fold
    assert folds.min() == 0
    return folds


def spread_of(folds):
    return np.ptp([RARE[folds == fold].sum(axis=0) for fold in range(5)], axis=0).mean()


def test_spreads_terms_and_proteins_evenly():
    folds = folds_of(MultilabelStratifiedKFold())
    assert spread_of(folds) < spread_of(folds_of(KFold())) / 3
    assert np.ptp(np.bincount(folds)) <= 6


def test_the_seed_alone_decides_whether_dense_or_sparse():
    folds = folds_of(MultilabelStratifiedKFold(random_state=1))
    assert (
        folds == folds_of(MultilabelStratifiedKFold(random_state=1), sparse.coo_array(RARE))
    ).all()
    assert (folds != folds_of(MultilabelStratifiedKFold(random_state=2))).any()


def test_groups_stay_together():
    groups = np.random.default_rng(0).geometric(0.02, len(RARE)).astype(str)
    folds = folds_of(MultilabelStratifiedKFold(), groups=groups)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.bincount(folds).min() > 100


@pytest.mark.parametrize("labels", [np.zeros((5, 2)), np.ones((5, 2)), np.eye(5)])
def test_no_fold_is_empty(labels):
    assert sorted(folds_of(MultilabelStratifiedKFold(), labels)) == list(range(5))


def test_refuses_what_it_cannot_split():
    with pytest.raises(hf.InputError, match="n_splits"):
        MultilabelStratifiedKFold(1)
    with pytest.raises(hf.InputError, match="2 groups cannot fill 5"):
        folds_of(MultilabelStratifiedKFold(), groups=np.arange(len(RARE)) % 2)
    with pytest.raises(hf.InputError, match="need the labels"):
        next(MultilabelStratifiedKFold().split(RARE))


def f_by_term(predicted):
    return 2 * (predicted * Y).sum(axis=0) / np.maximum(predicted.sum(axis=0) + Y.sum(axis=0), 1)


def test_equals_reconcile_on_any_columns():
    frame = pd.DataFrame(SCORES[:, :5], columns=list("fdrce"))
    expected = hf.reconcile(frame, TOY, TPRW(w=0.3))
    step = Reconciler(TOY, TPRW(w=0.3))
    pd.testing.assert_frame_equal(
        step.set_output(transform="pandas").fit_transform(frame), expected
    )
    step = Reconciler(TOY, TPRW(w=0.3), terms=list("fdrce"))
    np.testing.assert_array_equal(step.fit_transform(frame.to_numpy()), expected)


@pytest.mark.parametrize("metric", ["f_micro", "f_macro"])
@pytest.mark.parametrize("threshold", [0.3, "tuned"])
def test_tuning_finds_what_a_search_does(metric, threshold):
    def merit(labels):
        micro = 2 * (labels * Y).sum() / (labels.sum() + Y.sum())
        return micro if metric == "f_micro" else f_by_term(labels).mean()

    results = [hf.reconcile(SCORES, TOY, method) for method in get_candidates("tpr-w")]
    tried = THRESHOLDS if threshold == "tuned" else [threshold]
    best = max(merit(result >= cut) for result in results for cut in tried)
    step = Reconciler(TOY, "tpr-w", threshold=threshold, metric=metric).fit(SCORES, Y)
    assert merit(step.predict(SCORES)) == pytest.approx(best)


def test_each_frequent_term_gets_its_best_threshold():
    step = Reconciler(TOY, threshold="per-term").fit(SCORES, Y)
    scores, frequent = step.transform(SCORES), Y.sum(axis=0) >= 5
    best = np.max([f_by_term(scores >= cut) for cut in THRESHOLDS], axis=0)
    np.testing.assert_allclose(f_by_term(scores >= step.threshold_)[frequent], best[frequent])
    common = Reconciler(TOY, threshold="tuned").fit(SCORES, Y).threshold_
    assert set(step.threshold_[~frequent]) == {common}
    assert (hf.reconcile(step.predict(SCORES), TOY, "htd") == step.predict(SCORES)).all()


@pytest.mark.parametrize("method", all_methods())
def test_the_order_of_the_columns_changes_nothing_that_is_learned(method):
    columns = [TOY.index(term) for term in "fdbace"]
    results = []
    for order in (columns, columns[::-1]):
        step = Reconciler(TOY, method, terms=[TOY.terms[k] for k in order], threshold="tuned")
        results.append(step.fit(SCORES[:, order], Y[:, order]).transform(SCORES[:, order]))
    np.testing.assert_allclose(results[0], results[1][:, ::-1], atol=1e-6)


def test_ends_a_pipeline_under_a_search():
    pipeline = make_pipeline(
        OutOfFold(AllTermsLogistic(), cv=2), Reconciler(TOY, threshold="tuned")
    )
    search = GridSearchCV(
        pipeline, {"reconciler__method": ["htd", "tpr"]}, cv=2, error_score="raise"
    )
    new, truth = toy_data(seed=1)
    assert f1_score(truth, search.fit(X, Y).predict(new), average="micro") > 0.85


@pytest.mark.filterwarnings("ignore")
def test_passes_the_applicable_checks_of_scikit_learn():
    results = check_estimator(Reconciler(None), on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    failed.pop("check_fit_score_takes_y")  # it scores against one column of class numbers
    failed.pop("check_pipeline_consistency")
    assert failed == {}


def test_refuses_to_learn_without_labels_or_terms():
    with pytest.raises(hf.InputError, match="learned from labels"):
        Reconciler(TOY, "tpr-w").fit(SCORES)
    with pytest.raises(hf.InputError, match="terms="):
        Reconciler(TOY).fit(SCORES[:, :3])


def test_each_aspect_gets_a_threshold_that_reaches_its_fmax():
    folder = Path(hf.__file__).parent / "data"
    go = hf.read_ontology(folder / "go.obo.gz")
    flat = hf.read_scores(folder / "scores.npz")
    go = go.subset(flat.terms)
    truth = hf.read_annotations(folder / "truth.tsv.gz", go).align(flat.proteins)
    step = Reconciler(go, "htd", terms=flat.terms, threshold="tuned").fit(flat.values, truth)
    scores, labels = (
        hf.evaluate(hf.Scores(values, flat.proteins, flat.terms), truth, go)
        for values in (step.transform(flat.values), step.predict(flat.values).astype(float))
    )
    assert len(set(step.threshold_)) > 1
    assert labels.fmax == pytest.approx(scores.fmax)
