"""Dense sweeps.

Float32, 550 MB, shuffled columns, two threads, value checks on, into a separate `out`. The copy is
`np.copyto` on two threads. On all 43,558 terms of GO, the scores are random.
"""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import hierfast as hf
from benchmarks import inputs, peers
from hierfast import _kernels

SWEEPS = ["htd", "max", "tpr", "tpr-w", "hbayes", "blend", "and", "or", "tpr-tau"]


def bind(ontology, scores, terms):
    out = scores.copy("K")
    return partial(hf.reconcile, scores, ontology, terms=terms, out=out, n_jobs=2), scores, out


@pytest.fixture(scope="module", params=["5,872 real terms", "all of GO"])
def case(request, go, flat):
    return bind(go, *inputs.large_matrix(flat, None if request.param != "all of GO" else go))


@pytest.mark.parametrize("method", SWEEPS)
@pytest.mark.case("`{method}`, {case}", "a copy", goal=1.5)
def test_copy(versus, case, method):
    reconcile, scores, out = case
    versus(partial(reconcile, method), partial(peers.copy, scores, out))


@pytest.mark.case("`tpr-w` over descendants, {case}", "a copy", goal=1.5)
def test_copy_descendant_tpr(versus, case):
    reconcile, scores, out = case
    versus(partial(reconcile, "tpr-w", positive="descendants"), partial(peers.copy, scores, out))


@pytest.mark.case("`isotonic`, 5,872 real terms", "a copy", goal=None)
def test_copy_isotonic(versus, go, flat):
    reconcile, scores, out = bind(go, *inputs.large_matrix(flat))
    versus(reconcile, partial(peers.copy, scores, out))


@pytest.mark.parametrize("method", ["htd", "tpr-w"])
@pytest.mark.case(
    "`{method}`, {case}", "a Numba `prange` loop", goal={"all of GO": 1 / 9, ...: 1 / 5}
)
def test_numba(versus, go, case, method):
    loop = peers.htd if method == "htd" else peers.tpr_w
    reconcile, scores, out = case
    graph = peers.column_graph(go, reconcile.keywords["terms"])
    loop(scores, out, *graph)
    expected = out[:4].copy()
    versus(partial(reconcile, method), partial(loop, scores, out, *graph), rounds=3)
    np.testing.assert_allclose(out[:4], expected, atol=1e-6)


@pytest.mark.parametrize("build", ["avx2", "baseline"])
@pytest.mark.case("`tpr-w`, {build} build, {case}", "a copy", goal=1.5)
def test_copy_narrower_build(versus, case, build, monkeypatch):
    if build not in _kernels.available():
        pytest.skip(f"This machine cannot run {build}.")
    monkeypatch.setattr(_kernels, "instruction_set", build)
    reconcile, scores, out = case
    versus(partial(reconcile, "tpr-w"), partial(peers.copy, scores, out))


@pytest.mark.case("`tpr-w`, Fortran order, {case}", "a copy", goal=1.5)
def test_copy_fortran_order(versus, go, case):
    reconcile, scores, out = bind(go, np.asfortranarray(case[1]), case[0].keywords["terms"])
    versus(partial(reconcile, "tpr-w"), partial(peers.copy, scores, out))


@pytest.mark.parametrize("method", ["tpr-w", "isotonic"])
@pytest.mark.case("`{method}`, {case}: memory beyond input and output")
def test_extra_memory(report, case, method):
    reconcile = (
        partial(case[0], method)
        if method == "tpr-w"
        else partial(
            hf.reconcile,
            case[1][:64],
            case[0].args[1],
            terms=case[0].keywords["terms"],
            out=case[2][:64],
            n_jobs=2,
        )
    )
    reconcile()
    tracemalloc.start()
    reconcile()
    report(f"{tracemalloc.get_traced_memory()[1] / 2e6:.1f} MB a thread")
    tracemalloc.stop()


@pytest.mark.case("`tpr-w`, float64, 5,872 real terms", "a copy", goal=1.5)
def test_copy_float64(versus, go, flat):
    reconcile, scores, out = bind(go, *inputs.large_matrix(flat, dtype=np.float64))
    versus(partial(reconcile, "tpr-w"), partial(peers.copy, scores, out))


@pytest.mark.case("`tpr-w`, the 1,363 FunCat classes", "a copy", goal=1.5)
def test_copy_funcat(versus, data, flat):
    funcat = hf.read_ontology(data / "public/formats/funcat-2.1_scheme")
    reconcile, scores, out = bind(funcat, *inputs.large_matrix(flat, funcat))
    versus(partial(reconcile, "tpr-w"), partial(peers.copy, scores, out))


@pytest.mark.case("`tpr-w`, one protein", "the Numba loop", goal=None)
def test_numba_one_protein(versus, go, flat):
    row, terms = flat.values[:1], list(flat.terms)
    graph, out = peers.column_graph(go, terms), row.copy()
    ours = partial(hf.reconcile, row[0], go, "tpr-w", terms=terms)
    versus(ours, partial(peers.tpr_w, row, out, *graph), rounds=2000)


@pytest.mark.case("TPR-W as a user's `Rule`, {case}", "the Numba loop", goal=1.3)
def test_numba_user_rule(versus, go, case):
    def tpr_w(score, children):
        total, count = np.float32(0), 0
        for child in children:
            if child > 0.5:
                total += child
                count += 1
        return 0.5 * score + 0.5 * total / count if count else score

    reconcile, scores, out = case
    loop = partial(peers.tpr_w, scores, out, *peers.column_graph(go, reconcile.keywords["terms"]))
    versus(partial(reconcile, hf.Rule(tpr_w)), loop, rounds=3)
