from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import hierfast as hf
from hierfast.learn.folds import OutOfFold
from hierfast.learn.logistic import AllTermsLogistic
from hierfast.learn.reconciler import Reconciler
from hierfast.methods import TPRW
from hierfast.methods.method import all_methods, get_candidates
from tests.learn.contract import TOY, toy_data

X, Y = toy_data()
SCORES = 0.15 * Y + np.random.default_rng(0).random(Y.shape) * np.linspace(0.2, 0.6, len(TOY))
THRESHOLDS = np.arange(1, 100) / 100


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
