import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold

import hierfast as hf
from hierfast import learn
from hierfast.learn.folds import MultilabelStratifiedKFold, OutOfFold, out_of_fold
from hierfast.learn.logistic import AllTermsLogistic
from tests.learn.contract import TOY, toy_data

X, Y = toy_data()
RARE = np.random.default_rng(0).random((600, 60)) < np.geomspace(0.3, 0.005, 60)
GROUPS = np.random.default_rng(0).permutation(np.repeat(np.arange(41), [60, *[1, 2, 3, 4] * 10]))


class KernelVote(BaseEstimator):
    def fit(self, K, Y):
        self.labels_ = Y
        return self

    def predict_proba(self, K):
        return K @ self.labels_

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags


def test_equals_a_loop_over_the_folds():
    expected = np.vstack(
        [AllTermsLogistic().fit(X[a], Y[a]).predict_proba(X[b]) for a, b in KFold(3).split(X)]
    )
    named = hf.Annotations(Y, list(map(str, range(len(Y)))), TOY.terms)
    for labels in (Y, sparse.coo_array(Y), named):
        np.testing.assert_array_equal(
            out_of_fold(AllTermsLogistic(), X, labels, KFold(3)), expected
        )


def test_a_protein_never_sees_its_own_group():
    groups = np.arange(len(Y)) // 4
    kernel = 1.0 * (groups[:, None] == groups)
    assert out_of_fold(KernelVote(), kernel, Y).any()
    assert not out_of_fold(KernelVote(), kernel, Y, groups=groups).any()


def test_the_pipeline_step_holds_out_only_while_it_is_fitted():
    step = OutOfFold(KernelVote())
    assert not step.fit_transform(np.eye(len(Y)), Y).any()
    np.testing.assert_array_equal(step.transform(np.eye(len(Y))), Y)


@pytest.mark.parametrize(
    "model",
    [
        learn.MultitaskNetwork(max_iter=30, random_state=0),
        learn.HierarchicalKernelRidge(random_state=0),
        learn.NearestProfiles(n_neighbors=5),
        learn.HierarchicalForest(min_samples_leaf=1, random_state=0),
    ],
)
def test_held_out_scores_know_nothing_of_a_groups_labels(model, rng):
    groups = np.arange(450) % 150
    X, Y = rng.normal(size=(150, 20))[groups], (rng.random((150, 3)) < 0.5)[groups]

    def likeness(**given):
        scores = model.set_params(oob_score=True).fit(X, Y, **given).oob_decision_function_
        return np.corrcoef(scores.ravel(), Y.ravel())[0, 1]

    assert likeness() > 0.4
    assert likeness(groups=np.char.add("cluster ", groups.astype(str))) < 0.2


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_that_ignores_the_groups_is_refused(rng):
    X, Y = rng.random((len(GROUPS), 2)), rng.random((len(GROUPS), 2)) < 0.5
    with pytest.raises(hf.InputError, match="splits a group"):
        learn.out_of_fold(learn.AllTermsLogistic(), X, Y, KFold(3), groups=GROUPS)


def folds_of(splitter, labels=RARE, groups=None):
    folds = np.full(labels.shape[0], -1)
    for fold, (train, test) in enumerate(splitter.split(labels, labels, groups)):
        assert sorted([*train, *test]) == list(range(len(folds)))
        assert (folds[test] == -1).all()
        folds[test] = fold
    assert folds.min() == 0
    return folds


def spread_of(folds):
    return np.ptp([RARE[folds == fold].sum(axis=0) for fold in range(5)], axis=0).mean()


def test_spreads_terms_and_proteins_evenly():
    folds = folds_of(MultilabelStratifiedKFold())
    assert spread_of(folds) < spread_of(folds_of(KFold())) / 3
    assert np.ptp(np.bincount(folds)) <= 6


def test_the_seed_alone_decides_whether_dense_or_sparse():
    folds = folds_of(MultilabelStratifiedKFold(random_state=1))
    assert (
        folds == folds_of(MultilabelStratifiedKFold(random_state=1), sparse.coo_array(RARE))
    ).all()
    assert (folds != folds_of(MultilabelStratifiedKFold(random_state=2))).any()


def test_groups_stay_together():
    groups = np.random.default_rng(0).geometric(0.02, len(RARE)).astype(str)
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
        folds_of(MultilabelStratifiedKFold(), groups=np.arange(len(RARE)) % 2)
    with pytest.raises(hf.InputError, match="need the labels"):
        next(MultilabelStratifiedKFold().split(RARE))
