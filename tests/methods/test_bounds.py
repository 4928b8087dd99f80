import numpy as np
import pytest

import hierfast as hf
from tests.graphs import TANGLE, assert_identical, from_text, random_scores
from tests.variants import assert_close, each_precision

DIAMOND = from_text("abd acd")


@pytest.mark.parametrize(
    ("method", "expected"),
    [("and", [1 / 2, 1 / 4, 1 / 4, 1 / 16]), ("or", [15 / 16, 3 / 4, 3 / 4, 1 / 2])],
)
def test_a_term_reached_by_two_paths_counts_once(method, expected):
    assert_close(hf.reconcile([0.5] * 4, DIAMOND, method), expected)


@each_precision
def test_or_keeps_tiny_scores_accurate(dtype):
    result = hf.reconcile(np.full(4, 1e-20, dtype), DIAMOND, "or")
    np.testing.assert_allclose(result, [4e-20, 2e-20, 2e-20, 1e-20], rtol=1e-6)


@pytest.mark.parametrize(("w", "method"), [(0, "htd"), (1, "max")])
def test_blend_runs_from_htd_to_max(w, method):
    scores = random_scores(TANGLE)
    assert_identical(
        hf.reconcile(scores, TANGLE, "blend", w=w), hf.reconcile(scores, TANGLE, method)
    )
