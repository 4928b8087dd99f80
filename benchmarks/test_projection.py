"""Projections.

One thread, and 512 proteins on 5,872 terms unless stated. OSQP runs to 1e-6 on every 16th protein,
and only its solve is timed. The awkward inputs are uniform noise and random 0 and 1 on all of GO
(4 proteins; its top tenth is sparser), and a reversed chain, the same with skip edges, and a star,
of 100,000 terms.
"""

from functools import partial

import numpy as np
import pytest

import hierfast as hf
from benchmarks import inputs, peers

ROUNDS = 5


@pytest.mark.parametrize("noise", [0, 1], ids=["real", "noisy"])
@pytest.mark.case(
    "`isotonic`, real scores with N(0, {noise}) on the logits", "OSQP", goal={0: 1 / 300, 1: 1 / 50}
)
def test_osqp(versus, go, flat, noise):
    scores = inputs.noisy(flat.values, noise)
    sample = scores[::16]
    solvers = peers.osqp_solvers(go, flat.terms, np.tile(sample, (4, 1)))  # a fresh one each round

    def solve_sample():
        for _ in sample:
            solvers.pop().solve(raise_error=True)

    ours = partial(hf.reconcile, scores, go, terms=flat.terms, n_jobs=1)
    versus(ours, solve_sample, rounds=3, scale=16)


@pytest.mark.parametrize("weights", ["equal", "unequal"])
@pytest.mark.case(
    "`gpav`, with N(0, 1) on the logits and {weights} weights", "`isotonic`", goal=1 / 3
)
def test_gpav_against_isotonic(versus, go, flat, weights):
    spread = np.random.default_rng(0).random(len(flat.terms)) * (weights == "unequal")
    scores = inputs.noisy(flat.values, 1)
    reconcile = partial(hf.reconcile, scores, go, terms=flat.terms, weights=1 + spread, n_jobs=1)
    versus(partial(reconcile, "gpav"), partial(reconcile, "isotonic"))


def awkward(kind, n, go):
    random, rising = np.random.default_rng(0), np.linspace(0, 1, n)
    if kind in ("uniform", "ties"):
        part = go.subset(go.terms[: len(go) * n // 100_000])
        return part, random.integers(0, 2 if kind == "ties" else 2**30, (4, len(part)))
    steps = [1, 2] if kind == "ladder" else [1]
    edges = [(0 if kind == "star" else i - s, i) for i in range(n) for s in steps if i >= s]
    graph = hf.Ontology.from_edges(edges)
    return graph, random.random(n) ** 9 if kind == "star" else rising


@pytest.mark.parametrize("kind", ["uniform", "ties", "chain", "ladder", "star"])
@pytest.mark.case("`isotonic`, awkward: {kind}", "a tenth of the terms, for each term", goal=2)
def test_isotonic_against_ten_tenths(versus, go, kind):
    (large, many), (small, few) = awkward(kind, 100_000, go), awkward(kind, 10_000, go)
    ours, tenth = (partial(hf.reconcile, *pair, n_jobs=1) for pair in [(many, large), (few, small)])
    versus(ours, tenth, ROUNDS, scale=10)
