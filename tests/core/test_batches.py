"""Functions that take a matrix in batches give what they give on all of it at once."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import hierfast as hf
from hierfast.core.containers import iter_batches
from hierfast.metrics import benchmark
from tests.metrics.samples import WIDE, labels, noisy

IDS = [f"P{k}" for k in range(40)]
VALUES = noisy(labels(40)) * (noisy(labels(40), seed=2) > 0.3)
CALLS = {
    "select": lambda scores: hf.select(scores, WIDE, min_score=0.3, most_specific=True, top=3),
    "forbid": lambda scores: hf.forbid(scores, WIDE, dict(zip(IDS[::2], WIDE, strict=False))),
    "slim": lambda scores: hf.to_slim(scores, WIDE, WIDE.terms[3:9]),
    "max": lambda scores: hf.normalise(scores, WIDE),
    "quantile": lambda scores: hf.normalise(scores, WIDE, "quantile"),
    "average": lambda scores: hf.average([scores.align(IDS[:25], WIDE.terms[4:]), scores], WIDE),
}


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_batches_change_nothing(monkeypatch, kind, call):
    scores = hf.Scores(kind(VALUES.copy()), IDS, WIDE.terms)
    whole = call(scores)
    monkeypatch.setattr("hierfast.core.batches.BATCH_VALUES", 100)
    assert len(list(iter_batches(scores))) > 3
    parts = call(scores)
    assert (parts.proteins, parts.is_sparse) == (whole.proteins, scores.is_sparse)
    assert sorted(parts.to_frame().rows()) == sorted(whole.to_frame().rows())
    assert (csr_array(scores.values).toarray() == VALUES).all()


def test_a_bad_score_in_a_late_batch_is_found_even_outside_the_truth(monkeypatch):
    monkeypatch.setattr(benchmark, "_BATCH_SCORES", 100)
    values = VALUES.copy()
    values[-1, 0] = 2
    with pytest.raises(hf.InputError, match="protein P39"):
        hf.evaluate(hf.Scores(values, IDS, WIDE.terms), {"P0": [WIDE.terms[0]]}, WIDE)
