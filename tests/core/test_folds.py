import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import LeaveOneOut, ShuffleSplit

import hierfast as hf
from hierfast.core.folds import (
    Folds,
    cross_predict,
    distinct_rows,
    group_batches,
    group_numbers,
    make_folds,
    sample_groups,
)

GROUPS = np.random.default_rng(0).permutation(np.repeat(np.arange(41), [60, *[1, 2, 3, 4] * 10]))
X = Y = np.arange(240)[:, None] % 2


def test_each_row_is_predicted_from_the_other_folds():
    values = np.array([1, 10, 100, 1000, 10_000])

    def predict(train, test):
        return np.full(len(test), values[train].sum()), np.column_stack([test > 2, test > 0])

    sums, flags = cross_predict(predict, Folds(np.array([1, 0, 2, 0, 1])))
    assert sums.tolist() == [1110, 10_101, 11_011, 10_101, 1110]
    assert flags.dtype == bool
    assert flags.sum(axis=1).tolist() == [0, 1, 1, 2, 2]


def test_given_folds_keep_their_training_rows():
    given = [([3, 2], [0, 1]), ([0], [2, 3])]
    folds = make_folds(iter(given), X[:4], Y[:4])
    assert [(train.tolist(), test.tolist()) for train, test in folds] == given


def test_leaving_one_out_stores_no_training_rows():
    folds = make_folds(LeaveOneOut(), X, Y)
    assert (len(folds), folds.training) == (len(X), {})


@pytest.mark.parametrize("cv", [ShuffleSplit(), [], [(range(240), range(240))], "five", 1])
def test_refuses_folds_that_do_not_hold_each_protein_out_once(cv):
    with pytest.raises(hf.InputError):
        make_folds(cv, X, Y)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([1, 2], "for each of 3"),
        (["a", None, "b"], "no group"),
        (np.array(["a", np.nan, "b"], object), "no group"),
        ([1, np.nan, 2], "no group"),
        ([7, 7, 7], "nothing to hold out"),
    ],
)
def test_refuses_bad_groups(groups, message):
    with pytest.raises(hf.InputError, match=message):
        group_numbers(groups, 3)


@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, sparse.csc_array])
def test_distinct_rows(kind):
    firsts, inverse = distinct_rows(
        kind([[0, 1], [0, 2], [1, 0], [0, 1], [np.nan, 0], [np.nan, 0]])
    )
    assert (firsts.tolist(), inverse.tolist()) == ([0, 1, 2, 4], [0, 1, 2, 0, 3, 3])


@pytest.mark.parametrize("seed", range(5))
def test_a_draw_takes_group_batches_and_leaves_the_giants(seed):
    drawn = sample_groups(GROUPS, 30, np.random.default_rng(seed))
    assert 30 <= drawn.sum() < 34
    assert not np.isin(GROUPS[drawn], GROUPS[~drawn]).any()


def test_blocks_hold_each_protein_once_and_each_group_whole():
    parts = group_batches(GROUPS, 16)
    np.testing.assert_array_equal(np.sort(np.concatenate(parts)), np.arange(len(GROUPS)))
    assert sum(len(set(GROUPS[rows])) for rows in parts) == 41
    assert sorted(map(len, parts))[-2] < 20
