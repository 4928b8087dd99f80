import numpy as np
import pytest
from scipy import sparse

from hierfast.learn.scaling import Scaling
from tests.learn.contract import toy_data

X, Y = toy_data()
Y = sparse.csr_array(Y > 0)


def test_units_and_origins_do_not_matter():
    moved = X * np.logspace(-150, 200, 6) + [0, 0, 1e-6, 0, 0, 0]
    np.testing.assert_allclose(Scaling(moved, Y, 0.5)(moved), Scaling(X, Y, 0.5)(X), atol=1e-4)


def test_an_outlier_leaves_the_other_proteins_apart():
    wild = X.copy()
    wild[0, 0] = 1e9
    assert Scaling(wild, Y)(wild)[1:, 0].std() > 0.5


def test_missing_values_and_columns_that_never_varied_give_zero():
    gappy = np.c_[X, np.full(len(X), np.nan), np.ones(len(X))]
    gappy[::2, 0] = np.nan
    scaled = Scaling(gappy, Y, 0.5)([[np.nan, 1, 1, 1, 1, 1, 5, 5]] * np.ones((1, 1)))
    np.testing.assert_array_equal(scaled[0] == 0, [1, 0, 0, 0, 0, 0, 1, 1])


def test_narrow_sparse_features_equal_dense_ones():
    stored = sparse.csr_array(X * (X > 0))
    np.testing.assert_array_equal(Scaling(stored, Y)(stored), Scaling(stored.toarray(), Y)(stored))


def test_wide_sparse_features_stay_sparse_and_untouched():
    wide = sparse.random_array((len(X), 3000), density=0.01, format="csr", rng=0)
    wide.data[0] = np.nan
    before, scaling = wide.data.copy(), Scaling(wide, Y)
    scaled = scaling(wide)
    assert (scaled.nnz, scaled.data[0]) == (wide.nnz, 0)
    assert (scaled**2).sum(axis=1).mean() == pytest.approx(100, rel=1e-4)
    np.testing.assert_array_equal(scaling(wide.toarray()).toarray(), scaled.toarray())
    np.testing.assert_array_equal(wide.data, before)


def test_relevance_favours_what_explains_the_labels_and_treats_noise_alike():
    ratios = Scaling(X, Y, 0.5).weights / Scaling(X, Y).weights
    assert ratios[4] == pytest.approx(ratios[5])
    assert ratios[:3].min() > 2 * ratios[4]
