import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.utils.estimator_checks import check_estimator

from hierfast.learn.scaling import Scaling, column_statistics, unit_rows
from tests.learn.contract import toy_data

X, Y = toy_data()
Y = sparse.csr_array(Y > 0)


def test_units_and_origins_do_not_matter():
    moved = X * np.logspace(-150, 200, 6) + [0, 0, 1e-6, 0, 0, 0]
    np.testing.assert_allclose(
        Scaling(0.5).fit_transform(moved, Y), Scaling(0.5).fit_transform(X, Y), atol=1e-4
    )


def test_an_outlier_leaves_the_other_proteins_apart():
    wild = X.copy()
    wild[0, 0] = 1e9
    assert Scaling().fit_transform(wild)[1:, 0].std() > 0.5


def test_missing_values_and_columns_that_never_varied_give_zero():
    gappy = np.c_[X, np.full(len(X), np.nan), np.ones(len(X))]
    gappy[::2, 0] = np.nan
    scaled = Scaling(0.5).fit(gappy, Y).transform([[np.nan, 1, 1, 1, 1, 1, 5, 5]])
    np.testing.assert_array_equal(scaled[0] == 0, [1, 0, 0, 0, 0, 0, 1, 1])


def test_narrow_sparse_features_equal_dense_ones():
    stored = sparse.csr_array(X * (X > 0))
    np.testing.assert_array_equal(
        Scaling().fit_transform(stored), Scaling().fit(stored.toarray()).transform(stored)
    )


def test_wide_sparse_features_stay_sparse_and_untouched():
    wide = sparse.random_array((len(X), 3000), density=0.01, format="csr", rng=0)
    wide.data[0] = np.nan
    before, scaling = wide.data.copy(), Scaling().fit(wide)
    scaled = scaling.transform(wide)
    assert (scaled.nnz, scaled.data[0]) == (wide.nnz, 0)
    np.testing.assert_array_equal(scaling.transform(wide.toarray()).toarray(), scaled.toarray())
    np.testing.assert_array_equal(wide.data, before)


def test_relevance_favours_what_explains_the_labels_and_treats_noise_alike():
    ratios = Scaling(0.5).fit(X, Y).weights_ / Scaling().fit(X).weights_
    assert ratios[4] == pytest.approx(ratios[5])
    assert ratios[:3].min() > 2 * ratios[4]


def test_rows_stop_growing_with_the_width_whether_dense_or_sparse(rng):
    def mean_square(features):
        return (Scaling().fit_transform(features) ** 2).sum() / features.shape[0]

    wide = sparse.random_array((50, 3000), density=0.01, format="csr", rng=0)
    assert mean_square(X) == pytest.approx(X.shape[1], rel=1e-4)  # as if standardised
    assert mean_square(wide) == pytest.approx(mean_square(rng.normal(size=(50, 500))), rel=1e-4)
    assert mean_square(wide) < 500 / 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_passes_the_checks_of_scikit_learn():
    check_estimator(Scaling())


def test_unit_rows_are_standardised_or_normalised_as_by_scikit_learn():
    gappy = np.c_[np.where(X > 2, np.nan, X), np.ones(len(X))]
    expected = np.nan_to_num(StandardScaler().fit_transform(gappy)) / 6**0.5
    np.testing.assert_allclose(unit_rows(gappy, *column_statistics(gappy)), expected, atol=1e-12)
    assert abs(unit_rows(gappy, *column_statistics(gappy), limit=1)).max() == 1 / 6**0.5
    counts, weights = X * (X > 0), np.arange(1.0, 7)
    found = unit_rows(sparse.csr_array(counts), np.zeros(6), weights)
    np.testing.assert_allclose(found.toarray(), normalize(counts * weights))
