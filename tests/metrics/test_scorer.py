import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier

import hierfast as hf
from tests.metrics.samples import WIDE, labels, noisy

TRUTH, TERMS = labels(60), WIDE.terms[::-1]
SCORES = noisy(TRUTH)
ECHO = SimpleNamespace(predict_proba=np.asarray)


@pytest.mark.parametrize("columns", [TERMS, None])
def test_in_a_grid_search(columns):
    frame = pd.DataFrame(TRUTH[:, ::-1].astype(int), columns=columns)
    frame.iloc[:, 0] = 0  # so that a term has only one class
    options = {} if columns else {"terms": TERMS}
    search = GridSearchCV(
        KNeighborsClassifier(),
        {"n_neighbors": [30, 3]},
        scoring={name: hf.scorer(WIDE, name, **options) for name in ("f", "s", "auroc", "h_loss")},
        refit="f",
        cv=KFold(2, shuffle=True, random_state=0),
        error_score="raise",
    ).fit(noisy(TRUTH, 0.8), frame)
    for name in search.scoring:
        assert search.cv_results_[f"rank_test_{name}"].tolist() == [2, 1]


def test_values_are_the_reports():
    report = hf.evaluate(SCORES, TRUTH, WIDE)
    expected = {
        None: report.score,
        "s": -np.mean(list(report.smin.values())),
        "micro_average_precision": report.per_aspect()["micro_average_precision"].mean(),
        "hf_leaf": report.hierarchical()["hf_leaf"].mean(),
        "h_loss": -report.hierarchical()["h_loss"].mean(),
    }
    found = {metric: hf.scorer(WIDE, metric)(ECHO, SCORES, TRUTH) for metric in expected}
    assert found == pytest.approx(expected)


def test_a_preset_brings_its_metric_and_survives_pickling():
    options = {"preset": "lafa", "ia": np.arange(len(WIDE))}
    scorer = pickle.loads(pickle.dumps(hf.scorer(WIDE, terms=iter(WIDE), **options)))
    assert scorer(ECHO, SCORES, TRUTH) == hf.evaluate(SCORES, TRUTH, WIDE, **options).score


@pytest.mark.parametrize("options", [{"metric": "fmax"}, {"metric": "f_w"}, {"step": 2}])
def test_mistakes_show_before_the_search(options):
    with pytest.raises(hf.InputError):
        hf.scorer(WIDE, **options)
