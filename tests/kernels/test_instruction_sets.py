import numpy as np
import pytest

from hierfast import _kernels
from tests.graphs import TANGLE, assert_identical, random_scores
from tests.process import python
from tests.variants import each_precision, each_variant

SHOW_BUILD = """
import sys, hierfast as hf
hf.reconcile([0.1, 0.2], hf.Ontology.from_edges([("a", "b")]))
print(hf.instruction_set, *(name for name in sys.modules if ".sweeps_" in name))
"""


@each_precision
@each_variant
def test_every_build_gives_the_same_bits(variant, dtype, monkeypatch, rng):
    uniform = random_scores(TANGLE)
    extremes = rng.choice([0, 1e-42, 1e-8, 0.5, 1], uniform.shape)
    scores = np.vstack([uniform, uniform.round(1), extremes]).astype(dtype)
    expected = variant.fast(scores, TANGLE)
    for name in _kernels.available():
        monkeypatch.setattr(_kernels, "instruction_set", name)
        assert f"sweeps_{name}_" in _kernels.sweeps(scores.dtype).__name__
        assert_identical(variant.fast(scores, TANGLE), expected)


@pytest.mark.parametrize("wanted", ["", *_kernels.available()])
def test_the_environment_forces_a_build_or_else_the_widest_runs(wanted):
    name = wanted or _kernels.available()[0]
    shown = python("-c", SHOW_BUILD, HIERFAST_ISA=wanted).stdout
    assert shown.split() == [name, f"hierfast._kernels.sweeps_{name}_64"]


def test_a_build_that_cannot_run_is_refused():
    message = python("-c", "import hierfast", HIERFAST_ISA="mmx").stderr.splitlines()[-1]
    assert "HIERFAST_ISA is 'mmx'" in message
    assert "baseline" in message
