"""Forests.

Equal settings on two threads: 50 trees on GO and 200 on FunCat, `max_features="sqrt"`,
`min_samples_leaf=5`. Precision is micro average precision on the test split.
"""

import pickle

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import hierfast as hf
from benchmarks import yeast
from hierfast.learn.forest import HierarchicalForest

EQUAL = {"max_features": "sqrt", "min_samples_leaf": 5, "random_state": 0, "n_jobs": 2}


@pytest.fixture(scope="module", params=["cellcycle_GO", "cellcycle_FUN"])
def case(request, data):
    name, n_trees = request.param, 50 if request.param.endswith("GO") else 200
    train, valid, test = yeast.load(name, data)
    X, Y = yeast.joined(train, valid)
    ours = HierarchicalForest(train.ontology, n_estimators=n_trees, **EQUAL)
    return ours, RandomForestRegressor(n_trees, **EQUAL), X, Y.toarray(), test


@pytest.mark.case(
    "Fitting, {case}", "`RandomForestRegressor`", goal={"cellcycle_GO": 1 / 20, ...: 1 / 8}
)
def test_forest_fit_against_scikit_learn(versus, report, case):
    ours, peer, X, Y, test = case
    versus(lambda: ours.fit(X, Y), lambda: peer.fit(X, Y), rounds=1)
    own = yeast.micro_precision(test, ours.predict_proba(test.X))
    other = yeast.micro_precision(test, peer.predict(test.X))
    smaller = len(pickle.dumps(peer)) / len(pickle.dumps(ours))
    report(f"precision {own:.4f} against {other:.4f}; {smaller:.0f}x smaller")
    assert own > other - 0.003  # about the spread between seeds
    assert smaller > 10


@pytest.mark.case("Predicting, {case}", "`RandomForestRegressor`")
def test_forest_predict_against_scikit_learn(versus, case):
    ours, peer, X, Y, test = case
    if not hasattr(peer, "estimators_"):
        ours.fit(X, Y)
        peer.fit(X, Y)
    versus(lambda: ours.predict_proba(test.X), lambda: peer.predict(test.X))


@pytest.mark.case(
    "Sparse human domains, all of GO", "a quarter of the proteins, for each protein", goal=2
)
def test_forest_on_all_human_domains_against_a_quarter(versus, data, go):
    """Time for each protein. Sparse features give deep trees, which could make it 4x."""
    annotations = hf.read_annotations(data / "human/human.gaf.gz", go)
    X = hf.read_features(data / "human/pfam.tsv.gz").align(annotations.proteins).values
    Y, quarter = annotations.values, np.arange(0, X.shape[0], 4)
    model = HierarchicalForest(go, n_estimators=50, random_state=0, n_jobs=2)
    versus(lambda: model.fit(X, Y), lambda: model.fit(X[quarter], Y[quarter]), rounds=2, scale=4)
