import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold

import hierfast as hf
from hierfast.learn.folds import MultilabelStratifiedKFold

Y = np.random.default_rng(0).random((600, 60)) < np.geomspace(0.3, 0.005, 60)


def folds_of(splitter, labels=Y, groups=None):
    folds = np.full(labels.shape[0], -1)
    for fold, (train, test) in enumerate(splitter.split(labels, labels, groups)):
        assert sorted([*train, *test]) == list(range(len(folds)))
        assert (folds[test] == -1).all()
        folds[test] = fold
    assert folds.min() == 0
    return folds


def spread_of(folds):
    return np.ptp([Y[folds == fold].sum(axis=0) for fold in range(5)], axis=0).mean()


def test_shares_out_terms_and_proteins_evenly():
    folds = folds_of(MultilabelStratifiedKFold())
    assert spread_of(folds) < spread_of(folds_of(KFold())) / 3
    assert np.ptp(np.bincount(folds)) <= 6


def test_the_seed_alone_decides_whether_dense_or_sparse():
    folds = folds_of(MultilabelStratifiedKFold(random_state=1))
    assert (folds == folds_of(MultilabelStratifiedKFold(random_state=1), sparse.coo_array(Y))).all()
    assert (folds != folds_of(MultilabelStratifiedKFold(random_state=2))).any()


def test_groups_stay_together():
    groups = np.random.default_rng(0).geometric(0.02, len(Y)).astype(str)
    folds = folds_of(MultilabelStratifiedKFold(), groups=groups)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert np.bincount(folds).min() > 100


@pytest.mark.parametrize("labels", [np.zeros((5, 2)), np.ones((5, 2)), np.eye(5)])
def test_no_fold_is_empty(labels):
    assert sorted(folds_of(MultilabelStratifiedKFold(), labels)) == list(range(5))


def test_refuses_what_it_cannot_split():
    with pytest.raises(hf.InputError, match="n_splits"):
        MultilabelStratifiedKFold(1)
    with pytest.raises(hf.InputError, match="2 groups cannot fill 5"):
        folds_of(MultilabelStratifiedKFold(), groups=np.arange(len(Y)) % 2)
    with pytest.raises(hf.InputError, match="need the labels"):
        next(MultilabelStratifiedKFold().split(Y))
