import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import KFold

import hierfast as hf
from hierfast import learn
from hierfast.learn.folds import distinct_rows, group_numbers, some_groups, whole_groups

GROUPS = np.random.default_rng(0).permutation(np.repeat(np.arange(41), [60, *[1, 2, 3, 4] * 10]))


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
def test_refusals(groups, message):
    with pytest.raises(hf.InputError, match=message):
        group_numbers(groups, 3)


@pytest.mark.parametrize("kind", [np.array, np.asfortranarray, sparse.csc_array])
def test_distinct_rows(kind):
    firsts, places = distinct_rows(kind([[0, 1], [0, 2], [1, 0], [0, 1], [np.nan, 0], [np.nan, 0]]))
    assert (firsts.tolist(), places.tolist()) == ([0, 1, 2, 4], [0, 1, 2, 0, 3, 3])


@pytest.mark.parametrize("seed", range(5))
def test_a_draw_takes_whole_groups_and_leaves_the_giants(seed):
    drawn = some_groups(GROUPS, 30, np.random.default_rng(seed))
    assert 30 <= drawn.sum() < 34
    assert not np.isin(GROUPS[drawn], GROUPS[~drawn]).any()


def test_blocks_hold_each_protein_once_and_each_group_whole():
    parts = whole_groups(GROUPS, 16)
    np.testing.assert_array_equal(np.sort(np.concatenate(parts)), np.arange(len(GROUPS)))
    assert sum(len(set(GROUPS[rows])) for rows in parts) == 41
    assert sorted(map(len, parts))[-2] < 20
