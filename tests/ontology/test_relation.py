import numpy as np
import pytest

from hierfast import InputError
from hierfast.ontology import Relation, relation

# A diamond, 0 > 1, 2 > 3, with one edge given twice, and a lone term.
PARENTS = Relation.from_pairs([3, 3, 1, 2, 3], [2, 1, 0, 0, 2], 5)


def lists(related):
    return [related[term].tolist() for term in range(len(related))]


def test_pairs_are_sorted_and_distinct():
    assert lists(PARENTS) == [[], [0], [0], [1, 2], []]
    assert PARENTS.counts.tolist() == [0, 1, 1, 2, 0]
    assert PARENTS.row_indices.tolist() == [1, 2, 3, 3]


def test_inverse():
    assert lists(PARENTS.inverse()) == [[1, 2], [3], [3], [], []]


def test_take_forgets_the_paths_that_among_keeps():
    kept = np.array([3, 0, 1])
    assert lists(PARENTS.take(kept)) == [[2], [], [1]]
    assert lists(PARENTS.among(kept)) == [[1, 2], [], [1]]


def test_transitive():
    ancestors = [[], [0], [0], [0, 1, 2], []]
    assert lists(PARENTS.transitive()) == ancestors
    assert lists(PARENTS.transitive_within(5)) == ancestors
    assert PARENTS.transitive_within(4) is None
    assert list(map(PARENTS.reachable, range(5))) == ancestors


def test_no_pairs():
    assert lists(Relation.from_pairs([], [], 2).transitive()) == [[], []]


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(relation, "MAX_PAIRS", 4)
    with pytest.raises(InputError, match="more than 4"):
        PARENTS.transitive()
