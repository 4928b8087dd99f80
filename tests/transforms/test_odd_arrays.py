"""No array crashes the interpreter, and its layout in memory never changes a result."""

from functools import cache
from pathlib import Path
from traceback import extract_tb

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import hierfast as hf
from hierfast import learn, localize
from hierfast.core.containers import as_dense
from hierfast.metrics import rank_terms
from tests.learn.contract import TOY, toy_data

N = len(TOY)  # square, so that the same matrix serves as scores, features and a network
Y = toy_data(N)[1].astype(float)
X = np.random.default_rng(0).integers(0, 4, (N, N)) / 4
IDS = [f"P{k}" for k in range(N)]


def labelled(values):
    return hf.Scores(values, IDS[: values.shape[0]], TOY.terms)


def written(values, path):
    hf.write_scores(labelled(values), path, TOY)
    return hf.read_scores(path, TOY)


@cache
def bayes_net():
    return hf.fit_method("bayes-net", np.tile(X, (3, 1)), np.tile(Y, (3, 1)), TOY)


def on_network(learner):
    return lambda m, _: (
        learner(TOY, network=hf.Network(m, IDS)).fit(IDS[:7], Y[:7]).predict_proba(IDS)
    )


CALLS = {
    "isotonic": (X, lambda m, _: hf.reconcile(m, TOY)),
    "tpr": (X, lambda m, _: hf.reconcile(labelled(m), TOY, "tpr", positive="descendants")),
    "bayes-net": (X, lambda m, _: hf.reconcile(m, TOY, bayes_net())),
    "violations": (X, lambda m, _: np.array([v[3:] for v in hf.violations(m, TOY)])),
    "select": (X, lambda m, _: hf.select(m, TOY, top=2, most_specific=True)),
    "forbid": (X, lambda m, _: hf.forbid(m, TOY, ["a"])),
    "to_slim": (X, lambda m, _: hf.to_slim(m, TOY, ["a", "b"])),
    "normalise": (X, lambda m, _: hf.normalise(m, TOY, "quantile")),
    "average": (X, lambda m, _: hf.average([m, m], TOY)),
    "evaluate": (X, lambda m, _: hf.evaluate(m, Y, TOY).to_dict()),
    "long table": (X, lambda m, folder: written(m, folder / "x.tsv")),
    "parquet": (X, lambda m, folder: written(m, folder / "x.parquet")),
    "npy": (X, lambda m, folder: written(m, folder / "x.npy")),
    "cafa": (X, lambda m, folder: hf.write_cafa(labelled(m), folder / "x.tsv", TOY)),
    "features": (X, lambda m, _: hf.Features(m, IDS).align(IDS[::-1])),
    "vote": (X, on_network(learn.NeighbourVote)),
    "field": (X, on_network(learn.GaussianField)),
    "rank_terms": (X, lambda m, _: np.array(rank_terms(Y, m))),
    "weights": (X, lambda m, _: learn.AllTermsLogistic().fit(X, Y, m).predict_proba(X)),
    "propagate": (Y, lambda m, _: hf.propagate(m, TOY)),
    "truth": (Y, lambda m, _: hf.evaluate(X, m, TOY).to_dict()),
    "accretion": (Y, lambda m, _: hf.information_accretion(m, TOY)),
    "negatives": (Y, lambda m, _: hf.propagate(hf.Annotations(Y, IDS, TOY.terms, m), TOY)),
}
ESTIMATORS = {
    "forest": (learn.HierarchicalForest(TOY, n_estimators=2, random_state=0), "predict_proba"),
    "classifier": (learn.HierarchicalClassifier(TOY), "predict_proba"),
    "logistic": (learn.AllTermsLogistic(), "predict_proba"),
    "neural": (learn.MultitaskNetwork(TOY, max_iter=2, cv=2, random_state=0), "predict_proba"),
    "ridge": (learn.HierarchicalKernelRidge(TOY, random_state=0), "predict_proba"),
    "svm": (localize.MGOASVM(), "decision_function"),
    "mplr": (localize.MPLRLoc(theta=1), "decision_function"),
}
for name, (model, method) in ESTIMATORS.items():

    def fitted(features, labels, model=model, method=method):
        return getattr(clone(model).fit(features, labels), method)

    plain = cache(lambda fitted=fitted: fitted(X, Y))
    CALLS[f"{name} features"] = X, lambda m, _, fitted=fitted: fitted(m, Y)(X)
    CALLS[f"{name} labels"] = Y, lambda m, _, fitted=fitted: fitted(X, m)(X)
    CALLS[f"{name} new"] = X, lambda m, _, plain=plain: plain()(m)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def strided(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


def backwards(array):
    return np.flip(np.flip(array).copy())


def swapped(array):
    return array.astype(array.dtype.newbyteorder())


def csr(values, **changes):
    """`values` with some of the arrays changed, behind SciPy's back."""
    matrix = sparse.csr_array(values)
    for name, change in changes.items():
        setattr(matrix, name, change(getattr(matrix, name)))
    return matrix


def unsorted(values):
    mirrored = sparse.csr_array(values[:, ::-1])
    return sparse.csr_array((mirrored.data, N - 1 - mirrored.indices, mirrored.indptr), (N, N))


def with_value(array, place, value):
    array = array.copy()
    array.flat[place] = value
    return array


def stray(values, kind, index):
    matrix = sparse.csr_array(values).asformat(kind)
    (matrix.col if kind == "coo" else matrix.indices)[0] = index
    return matrix


DENSE = [read_only, unaligned, strided, backwards, swapped, np.asfortranarray]
SPARSE = [
    *(lambda m, it=it: csr(m, data=it, indices=it, indptr=it) for it in DENSE[:4]),
    lambda m: csr(m, indices=np.int64, indptr=np.int64),
    unsorted,
    sparse.csc_matrix,
    sparse.dok_array,
]
MALFORMED = [
    lambda m: stray(m, "csr", 10**9),
    lambda m: stray(m, "csr", -1),
    lambda m: stray(m, "csc", 10**9),
    lambda m: stray(m, "coo", 10**9),
    lambda m: csr(m, indptr=lambda it: with_value(it, 1, 10**9)),
    lambda m: csr(0 * m, indptr=lambda it: with_value(it, 1, 10**9)),
]
EXTREME = [
    *(lambda m, it=it: with_value(m, 1, it) for it in (np.nan, np.inf, -1, 1e308, 5e-324)),
    *(lambda m, it=it: csr(with_value(m, 1, it)) for it in (np.nan, -1, 1e308)),
    lambda m: m[:0],
    lambda m: csr(m[:0]),
    lambda m: m[:, :0],
    lambda m: csr(0 * m),
    lambda m: m.astype(np.float16),
    lambda m: m.astype(np.longdouble),
    lambda m: csr(m.astype(np.int8)),
    lambda m: np.broadcast_to(1.0, m.shape),
    lambda m: sparse.csr_array((np.full(3 * N, 0.25), [1] * 3 * N, np.arange(N + 1) * 3), m.shape),
]

# Files and features keep what they were given, and a term without positives has no ranking.
MAY_GIVE_NAN = {"long table", "parquet", "npy", "features", "rank_terms"}

each_call = pytest.mark.parametrize(("values", "call"), CALLS.values(), ids=CALLS)


def assert_same(result, expected):
    result, expected = (
        it if isinstance(it, dict) else getattr(it, "values", it) for it in (result, expected)
    )
    if hasattr(expected, "toarray"):
        result, expected = result.toarray(), expected.toarray()
    if isinstance(expected, np.ndarray):
        np.testing.assert_allclose(result, expected, atol=1e-5)
    else:
        np.testing.assert_equal(result, expected)


@each_call
@pytest.mark.parametrize(("plain", "layouts"), [(np.array, DENSE), (csr, SPARSE)], ids="ds")
def test_the_layout_does_not_matter(values, call, plain, layouts, tmp_path):
    expected = call(plain(values), tmp_path)
    for layout in layouts:
        assert_same(call(layout(values), tmp_path), expected)


@each_call
def test_a_sparse_matrix_that_points_outside_itself_is_refused(values, call, tmp_path):
    for malformed in MALFORMED:
        with pytest.raises(hf.InputError, match="outside its shape"):
            call(malformed(values), tmp_path)


def is_refusal(error):
    """Whether we, or scikit-learn's checks of its input, raised `error` on purpose."""
    origin = Path(extract_tb(error.__traceback__)[-1].filename)
    return isinstance(error, hf.InputError) or origin.parts[-3:-1] == ("sklearn", "utils")


def numbers_in(result):
    if isinstance(result, dict):
        return [result["score"]] if "score" in result else list(result.values())
    result = getattr(result, "values", result)
    return [] if result is None else as_dense(result)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.filterwarnings("ignore")
def test_extremes_give_a_finite_result_or_a_refusal(name, tmp_path):
    values, call = CALLS[name]
    for extreme in EXTREME:
        try:
            result = call(extreme(values), tmp_path)
        except ValueError as error:
            if not is_refusal(error):
                raise
        else:
            assert name in MAY_GIVE_NAN or np.isfinite(numbers_in(result)).all()
