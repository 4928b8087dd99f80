"""Methods that learn.

Two threads, 5,872 terms, real scores. A call of one round also weighs the evidence and projects.
"""

from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter

import numba
import numpy as np
import pytest
from scipy.special import logit

import hierfast as hf
from benchmarks import inputs
from hierfast.methods import BPLRF, LEARNED_METHODS
from hierfast.methods.belief_network import EvidenceCurves
from hierfast.methods.learned import TermwiseMethod
from hierfast.transforms.fit import convergence, fit_method

TERMWISE = [name for name, kind in LEARNED_METHODS.items() if issubclass(kind, TermwiseMethod)]

N_PROTEINS = 2048
ROUNDS = 5


@numba.njit(parallel=True)
def propagate(ratios, beliefs, leaks, first_input, first_output, outputs, n_rounds):
    """The same messages, a protein at a time."""
    one, most = np.float32(1), np.float32(1e18)
    for row in numba.prange(len(ratios)):
        forward, backward = np.empty(len(outputs), np.float32), np.ones(len(outputs), np.float32)
        before = np.empty(len(leaks), np.float32)
        for turn in range(n_rounds + 1):
            for i in range(len(leaks) - 1 if turn else -1, -1, -1):
                ratio, odds, later = ratios[row, i], leaks[i], np.float32(0)
                for k in range(first_output[i], first_output[i + 1]):
                    ratio = min(max(ratio * backward[outputs[k]], one / most), most)
                for edge in range(first_input[i], first_input[i + 1]):
                    before[edge - first_input[i]] = odds
                    odds = min(odds + forward[edge] * (one + odds), most)
                for edge in range(first_input[i + 1] - 1, first_input[i] - 1, -1):
                    odds = min(later + before[edge - first_input[i]] * (one + later), most)
                    backward[edge] = ratio * (one + odds) / (one + ratio * odds)
                    later = min(later + forward[edge] * (one + later), most)
            for i in range(len(leaks)):
                odds = leaks[i]
                for edge in range(first_input[i], first_input[i + 1]):
                    odds = min(odds + forward[edge] * (one + odds), most)
                odds = min(max(odds * ratios[row, i], one / most), most)
                for k in range(first_output[i], first_output[i + 1]):
                    odds = min(max(odds * backward[outputs[k]], one / most), most)
                for k in range(first_output[i], first_output[i + 1]):
                    forward[outputs[k]] = min(odds / backward[outputs[k]], most)
                beliefs[row, i] = odds / (one + odds)


@pytest.fixture(scope="module")
def fit(data, go, flat):
    truth = hf.read_annotations(data / "human/human.gaf.gz", go).align(flat.proteins)
    return partial(fit_method, scores=flat, truth=truth, ontology=go, n_jobs=2)


@pytest.fixture(scope="module")
def scores(flat):
    return inputs.noisy(np.resize(flat.values, (N_PROTEINS, len(flat.terms))), 0.1)


@pytest.fixture(scope="module")
def reconcile(go, flat, scores):
    return partial(hf.reconcile, scores, go, terms=flat.terms, out=scores.copy(), n_jobs=2)


@pytest.mark.parametrize("name", ["bayes-net", "bpal", "bplr", "hier-mb", "hier-bfs"])
@pytest.mark.case(
    "`{name}`, one round", "`tpr-w`", goal={"hier-mb": None, "hier-bfs": None, ...: 15}
)
def test_one_round_tpr_w(versus, fit, reconcile, name):
    """More than a round: the call also weighs the evidence, starts the messages and projects."""
    versus(partial(reconcile, fit(name, max_rounds=1)), partial(reconcile, "tpr-w"), rounds=5)


@dataclass(frozen=True, kw_only=True)
class Unprojected(BPLRF):
    def steps(self, job):
        return super().steps(job)[:1]


@pytest.mark.case(
    "Five rounds of messages", "a per-protein Numba loop, handed its evidence", goal=1 / 5
)
def test_rounds_numba(versus, fit, reconcile, flat, scores):
    """Numba is handed its evidence ready, in the order of the nodes."""
    method = fit(Unprojected(max_rounds=ROUNDS, tolerance=0))
    prior, terms = method.model.prior, np.take(method.model.terms, method.model.prior.terms)
    curves = EvidenceCurves(*method.model.evidence[prior.terms].T)
    x = logit(hf.Scores(scores, range(N_PROTEINS), flat.terms).align(terms=terms).values)
    levels = curves.level + curves.slope * (x.clip(-16.118, 16.118) - curves.centre)
    ratios = np.exp(levels.clip(-16, 16)).astype(np.float32, order="C")
    beliefs = np.empty_like(ratios)
    graph = prior.leaks.astype(np.float32), prior.first_input, *vars(prior.outputs).values()
    peer = partial(propagate, ratios, beliefs, *graph, ROUNDS)
    peer()
    versus(partial(reconcile, method), peer, rounds=3)
    ours = hf.Scores(reconcile(method), range(N_PROTEINS), flat.terms).align(terms=terms)
    assert (np.abs(ours.values - beliefs) < 1e-3).mean() > 0.999


@pytest.mark.parametrize("name", TERMWISE)
@pytest.mark.case("`{name}`, to convergence", "`tpr-w`", goal=None)
def test_converged_tpr_w(versus, report, fit, reconcile, go, flat, name):
    start = perf_counter()
    method = fit(name)
    seconds = perf_counter() - start
    versus(partial(reconcile, method), partial(reconcile, "tpr-w"), rounds=3)
    rounds = np.median(convergence(flat, go, method).rounds)
    report(f"median {rounds:.0f} rounds, fitted in {seconds:.2f} s")


@pytest.mark.parametrize("name", TERMWISE)
@pytest.mark.case("Fitting `{name}` on all of GO")
def test_fit_all_go(report, data, go, flat, name):
    truth = hf.read_annotations(data / "human/human.gaf.gz", go).align(flat.proteins)
    everywhere = flat.align(terms=go.terms)
    everywhere = replace(everywhere, values=inputs.noisy(everywhere.values.clip(1e-4), 1))
    start = perf_counter()
    fit_method(name, everywhere, truth, go, n_jobs=2)
    report(f"{perf_counter() - start:.2f} s for {len(flat.proteins)} proteins")
