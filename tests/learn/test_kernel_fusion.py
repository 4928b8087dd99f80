import pickle

import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import average_precision_score
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import hierfast as hf
from hierfast.core.containers import Features
from hierfast.learn.early_fusion import Concatenation, KernelSum
from hierfast.learn.per_term import HierarchicalClassifier
from tests.learn.by_id import IDS, SOURCES, X, Y
from tests.learn.contract import TOY

TRAIN, QUERIES = IDS[:150], [*IDS[140:160], "unknown"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("hierfast.learn.early_fusion._BLOCK_CELLS", 10_000)


def naive(name, function, queries):
    step, has = Concatenation({name: SOURCES[name]}).fit(TRAIN), SOURCES[name].has
    kernel = function(step.transform(queries), step.transform(TRAIN))
    return kernel * np.outer(has(queries), has(TRAIN))


def test_equals_the_weighted_mean_of_normalised_kernels():
    kernels = {"dense": "rbf", "sparse": lambda A, B: 7 * (A @ B.T).toarray() ** 2}
    step = KernelSum(SOURCES, kernel=kernels, weights={"dense": 2}).fit(TRAIN)
    expected = (
        2 * naive("dense", lambda A, B: rbf_kernel(A, B, gamma=1), QUERIES)
        + naive("sparse", cosine_similarity, QUERIES) ** 2
        + naive("network", cosine_similarity, QUERIES)
    )
    np.testing.assert_allclose(step.transform(QUERIES), expected / 4, atol=1e-6)


def test_a_precomputed_kernel_is_matched_by_id():
    given = Features(X[::-1] @ X[::-1].T, IDS[::-1], IDS[::-1])
    step = pickle.loads(pickle.dumps(KernelSum({"k": given}, kernel="precomputed").fit(TRAIN)))
    expected = np.pad(cosine_similarity(X[140:160], X[:150]), [(0, 1), (0, 0)])
    np.testing.assert_allclose(step.transform(QUERIES), expected, atol=1e-12)


def test_learned_weights_fit_the_centred_kernels_to_the_labels():
    def centred(kernel):
        n, others = len(kernel), 1 - np.eye(len(kernel))
        sums = (kernel * others).sum(axis=0)
        means = (sums + sums[:, None] - sums.sum() / (n - 1)) / (n - 2)
        return ((kernel - means) * others).ravel()

    kernels = [centred(naive(name, cosine_similarity, TRAIN)) for name in SOURCES]
    expected = nnls(np.transpose(kernels), centred(1.0 * Y[:150] @ Y[:150].T))[0]
    found = KernelSum(SOURCES, weights="alignment").fit(TRAIN, Y[:150]).weights_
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
    monkeypatch.setattr("hierfast.learn.early_fusion.MAX_CELLS", 150**2)
    with pytest.raises(hf.InputError, match="600 by 600"):
        KernelSum(SOURCES).fit(IDS)
    with pytest.raises(hf.InputError, match="600 by 150"):
        KernelSum(SOURCES).fit(TRAIN).transform(IDS)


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
        KernelSum(SOURCES, **options).fit(TRAIN)
