import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import nnls
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import average_precision_score
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import hierfast as hf
from hierfast.core.containers import Features, Network
from hierfast.learn.forest import HierarchicalForest
from hierfast.learn.per_term import HierarchicalClassifier
from hierfast.learn.sources import Concatenation, KernelSum, fuse_networks
from tests.learn.by_id import IDS, SOURCES, TEST, TRAIN, X, Y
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


KNOWN, QUERIES = IDS[:150], [*IDS[140:160], "unknown"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("hierfast.learn.sources._BLOCK_CELLS", 10_000)


def naive(name, function, queries):
    step, has = Concatenation({name: SOURCES[name]}).fit(KNOWN), SOURCES[name].has
    kernel = function(step.transform(queries), step.transform(KNOWN))
    return kernel * np.outer(has(queries), has(KNOWN))


def test_equals_the_weighted_mean_of_normalised_kernels():
    kernels = {"dense": "rbf", "sparse": lambda A, B: 7 * (A @ B.T).toarray() ** 2}
    step = KernelSum(SOURCES, kernel=kernels, weights={"dense": 2}).fit(KNOWN)
    expected = (
        2 * naive("dense", lambda A, B: rbf_kernel(A, B, gamma=1), QUERIES)
        + naive("sparse", cosine_similarity, QUERIES) ** 2
        + naive("network", cosine_similarity, QUERIES)
    )
    np.testing.assert_allclose(step.transform(QUERIES), expected / 4, atol=1e-6)


def test_a_precomputed_kernel_is_matched_by_id():
    given = Features(X[::-1] @ X[::-1].T, IDS[::-1], IDS[::-1])
    step = pickle.loads(pickle.dumps(KernelSum({"k": given}, kernel="precomputed").fit(KNOWN)))
    expected = np.pad(cosine_similarity(X[140:160], X[:150]), [(0, 1), (0, 0)])
    np.testing.assert_allclose(step.transform(QUERIES), expected, atol=1e-12)


def test_learned_weights_fit_the_centred_kernels_to_the_labels():
    def centred(kernel):
        n, others = len(kernel), 1 - np.eye(len(kernel))
        sums = (kernel * others).sum(axis=0)
        means = (sums + sums[:, None] - sums.sum() / (n - 1)) / (n - 2)
        return ((kernel - means) * others).ravel()

    kernels = [centred(naive(name, cosine_similarity, KNOWN)) for name in SOURCES]
    expected = nnls(np.transpose(kernels), centred(1.0 * Y[:150] @ Y[:150].T))[0]
    found = KernelSum(SOURCES, weights="alignment").fit(KNOWN, Y[:150]).weights_
    np.testing.assert_allclose([*found.values()], expected / expected.sum(), atol=1e-5)


def test_noise_gets_little_weight_and_the_sum_beats_each_source(rng):
    sources = SOURCES | {"noise": Features(rng.normal(size=(len(IDS), 20)), IDS)}
    assert KernelSum(sources, weights="alignment").fit(IDS, Y).weights_["noise"] < 0.05

    def precision(chosen):
        model = make_pipeline(
            KernelSum(chosen, weights="alignment"), KernelRidge(kernel="precomputed")
        )
        return average_precision_score(Y[:, 1:7], cross_val_predict(model, IDS, Y[:, 1:7], cv=2))

    assert precision(sources) > 0.1 + max(precision({name: it}) for name, it in SOURCES.items())


def test_feeds_a_hierarchical_svm():
    model = make_pipeline(
        KernelSum(SOURCES), HierarchicalClassifier(TOY, SVC(kernel="precomputed"))
    )
    assert model.fit(IDS[:300], Y[:300]).score(IDS[300:], Y[300:]) > 0.8


def test_refuses_a_kernel_that_is_too_large(monkeypatch):
    monkeypatch.setattr("hierfast.learn.sources.MAX_CELLS", 150**2)
    with pytest.raises(hf.InputError, match="600 by 600"):
        KernelSum(SOURCES).fit(IDS)
    with pytest.raises(hf.InputError, match="600 by 150"):
        KernelSum(SOURCES).fit(KNOWN).transform(IDS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "rfb"}, "Did you mean 'rbf'"),
        ({"kernel": "precomputed"}, "named by its proteins"),
        ({"weights": "alignment"}, "labels for each"),
        ({"weights": "learn"}, "weights is 'learn'"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(hf.InputError, match=message):
        KernelSum(SOURCES, **options).fit(KNOWN)
