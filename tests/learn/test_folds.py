import numpy as np
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold, ShuffleSplit

import hierfast as hf
from hierfast.learn.folds import OutOfFold, make_folds, out_of_fold
from hierfast.learn.logistic import AllTermsLogistic
from tests.learn.contract import TOY, toy_data

X, Y = toy_data()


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


@pytest.mark.parametrize("cv", [ShuffleSplit(), [], [(range(240), range(240))], "five", 1])
def test_refuses_folds_that_do_not_hold_each_protein_out_once(cv):
    with pytest.raises(hf.InputError):
        make_folds(cv, X, Y)
