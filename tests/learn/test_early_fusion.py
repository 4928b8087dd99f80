import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import hierfast as hf
from hierfast.core.containers import Features, Network
from hierfast.learn.early_fusion import Concatenation, fuse_networks
from hierfast.learn.forest import HierarchicalForest
from tests.learn.by_id import IDS, SOURCES, TEST, TRAIN, Y
from tests.learn.contract import TOY

ONE = Network([[0, 10, 30], [0, 0, 0], [0, 0, 0]], [*"ABC"])
OTHER = Network([[0, 1, 1], [0, 0, 0], [0, 0, 0]], [*"BAD"])


@pytest.mark.parametrize(
    ("how", "weights", "expected"),
    [
        ("sum", None, [1.5, 1.5, 1]),
        ("sum", {"one": 2}, [2, 3, 1]),
        ("union", None, [1, 1.5, 1]),
        ("intersection", None, [0.5, 0, 0]),
        ("intersection", {"other": 0}, [0.5, 1.5, 0]),
    ],
)
def test_networks(how, weights, expected):
    fused = fuse_networks({"one": ONE, "other": OTHER}, how, weights=weights)
    assert fused.proteins == tuple("ABCD")
    np.testing.assert_allclose(fused.values[[0, 0, 1], [1, 2, 3]], expected)
    assert fused.values.nnz == 2 * np.count_nonzero(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"how": "onion"}, "Did you mean 'union'"),
        ({"weights": {"one": -1}}, "weights is"),
        ({"weights": {"one": 0}}, "not all of them 0"),
        ({"weights": [1]}, "weights is"),
        ({"weights": {"two": 1}}, "names two"),
        ({"networks": SOURCES}, "Only networks"),
    ],
)
def test_network_refusals(options, message):
    with pytest.raises(hf.InputError, match=message):
        fuse_networks(**{"networks": {"one": ONE}} | options)


def test_each_kind_of_source_is_normalised_on_the_training_proteins():
    nan, half = np.nan, 0.5**0.5
    dense = Features([[1, 0.1, nan, 10], [3, 0.1, nan, 30], [9, 5, 1, nan]], [*"ABC"], [*"wxyz"])
    listed = Features(sparse.csr_array([[3, 4, nan]]), ["B"])
    sources = {"dense": dense, "listed": listed, "network": OTHER}
    step = Concatenation(sources, weights={"listed": 4}).fit(["A", "B"])
    expected = [
        [half, 0, 0, half, 1.2, 1.6, 0, *[3**-0.5] * 3],
        [7 * half, *[0] * 9],
        [*[0] * 7, half, 0, half],
    ]
    np.testing.assert_allclose(step.transform([*"BCD"]).toarray(), expected)
    assert step.get_feature_names_out()[[0, -1]].tolist() == ["dense__w", "network__D"]
    assert type(Concatenation({"dense": dense}).fit_transform(["A", "B"])) is np.ndarray
    assert dense.values[0, 0] == 1
    assert np.isnan(listed.values[0, 2])


def test_concatenation_starts_a_pipeline():
    forest = HierarchicalForest(TOY, n_estimators=10, max_features=1.0, random_state=0)
    pipeline = make_pipeline(Concatenation(SOURCES), forest)
    grid = {"concatenation__sources": [{"dense": SOURCES["dense"]}, SOURCES]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(IDS[TRAIN], Y[TRAIN])
    assert search.best_index_ == 1
    assert pickle.loads(pickle.dumps(search)).score(IDS[TEST], Y[TEST]) > 0.8
    with pytest.raises(hf.InputError, match="order of X"):
        pipeline.fit(IDS[::-1], hf.Annotations(Y, IDS, TOY.terms))
