"""A stack from file to file: small batches, several predictors, known terms and weights."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import logit

import hierfast as hf
from hierfast.stream import predictors
from tests.graphs import from_text
from tests.methods.samples import biased
from tests.stream.conftest import after_each_batch, assert_same, interrupt

GRAPH = from_text("abdf acd aeg eh xy")
SCORES, LABELS = biased(GRAPH)
IDS = [f"P{k}" for k in range(len(SCORES))]
TRUTH = hf.Annotations(csr_array(LABELS), IDS, GRAPH.terms)
NOISE = np.random.default_rng(1).standard_normal(SCORES.shape)
SOURCES = {
    "unit.tsv": hf.Scores(csr_array(SCORES * (SCORES > 0.3), dtype="f4"), IDS, GRAPH.terms),
    "logits.npz": hf.Scores(
        LABELS + NOISE + np.linspace(-2, 2, len(GRAPH)), IDS, GRAPH.terms
    ).align(IDS[:50:-1]),
    "logits.tsv": hf.Scores(csr_array(logit(SCORES), dtype="f4"), IDS, GRAPH.terms),
}
each_input = pytest.mark.parametrize("names", [*SOURCES, "logits.npz unit.tsv"])


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.setattr(predictors, "BATCH_PROTEINS", 32)
    monkeypatch.chdir(tmp_path)
    for name, scores in SOURCES.items():
        if scores.is_sparse:  # `write_scores` refuses a long table of negative scores
            scores.to_frame().write_csv(name, separator="\t")
        else:
            hf.write_scores(scores, name)


def assert_close(path, expected):
    found = hf.read_scores(path, GRAPH).align(expected.proteins, expected.terms)
    assert abs(csr_array(found.values) - csr_array(expected.values)).max() < 1e-6


@each_input
@pytest.mark.parametrize("n_fitted", [100, 400], ids=["too few", "enough"])
def test_files_give_what_memory_does(names, n_fitted):
    paths, known = names.split(), {"P70": ["f"], "P399": ["y"]}
    method = hf.fit_method("stack", paths, TRUTH.align(IDS[60 : n_fitted + 5]), GRAPH)
    assert bool(method.model.aspects) == (n_fitted == 400)
    tally = hf.reconcile_file(paths, "out.tsv", GRAPH, method, known=known)
    assert_close("out.tsv", hf.reconcile(paths, GRAPH, method, known=known))
    assert tally.violations_before > 0 == tally.violations_after
    assert hf.read_scores("out.tsv").align(["P70"], ["f"]).values.sum() == 1


@each_input
def test_forbidden_terms_stay_out(names):
    method = hf.fit_method("stack", paths := names.split(), TRUTH, GRAPH)
    bans = {"forbidden": {"P70": ["b"]}, "forbidden_terms": ["e"]}
    hf.reconcile_file(paths, "out.tsv", GRAPH, method, known={"P70": ["f"]}, **bans)
    found = hf.read_scores("out.tsv", GRAPH)
    assert found.align(["P70"], ["b", "d", "f"]).values.sum() == 0
    assert found.align(terms=["e", "g", "h"]).values.sum() == 0
    assert found.align(["P70"], ["c"]).values.sum() > 0


@pytest.mark.parametrize("paths", [["unit.tsv"], ["logits.npz", "unit.tsv"]])
def test_resumes_in_small_batches_with_the_same_model_only(paths):
    hf.save_method(method := hf.fit_method("stack", paths, TRUTH, GRAPH), "model")
    known, seen = {"P70": ["f"]}, []
    interrupt(paths, "out.tsv", GRAPH, hf.load_method("model"), known=known)
    other = replace(method, model=replace(method.model, networks=method.model.networks / 2))
    for changed, terms in (other, known), (method, {"P70": ["g"]}):
        with pytest.raises(hf.InputError, match="the method changed"):
            hf.reconcile_file(paths, "out.tsv", GRAPH, changed, known=terms, resume=True)
    with after_each_batch(seen.append):
        hf.reconcile_file(
            paths, "out.tsv", GRAPH, hf.load_method("model"), known=known, resume=True
        )
    assert seen[:2] == [64, 96]
    assert_close("out.tsv", hf.reconcile(paths, GRAPH, method, known=known))


def test_several_predictors_on_a_cluster(client):
    method = hf.fit_method("stack", paths := ["logits.npz", "unit.tsv"], TRUTH, GRAPH)
    hf.reconcile_file(paths, "out.tsv", GRAPH, method, client=client)
    assert_close("out.tsv", hf.reconcile(paths, GRAPH, method))


def test_known_terms_must_match_a_protein_unless_there_are_many_species(tmp_path, caplog):
    method = hf.fit_method("stack", "unit.tsv", TRUTH, GRAPH)
    with pytest.raises(hf.InputError, match="share no protein"):
        hf.reconcile_file("unit.tsv", "out.tsv", GRAPH, method, known={"other": ["f"]})
    assert not (tmp_path / "out.tsv").exists()
    (tmp_path / "list").write_text("unit.tsv\t9606\n")
    hf.reconcile_species("list", "out", GRAPH, method, known={"other": ["f"]})
    assert "unit.tsv has known terms" in caplog.text


def test_weights_reach_the_average():
    hf.write_scores(other := hf.Scores(1 - SCORES, IDS, GRAPH.terms), "other.npz")
    paths = ["unit.tsv", "other.npz"]
    hf.reconcile_file(paths, "out.npz", GRAPH, source_weights=[3, 1])
    mean = hf.average([hf.read_scores("unit.tsv", GRAPH), other], GRAPH, weights=[3, 1])
    assert_same("out.npz", hf.reconcile(mean, GRAPH), GRAPH)
