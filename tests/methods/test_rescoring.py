"""The stack and the frequency blend."""

import logging
from dataclasses import replace

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.special import expit, logit

import hierfast as hf
from hierfast._kernels.stacking import N_FEATURES, N_HIDDEN, describe, run_networks
from hierfast.core.perceptron import Perceptron
from hierfast.core.propagation import propagate_matrix
from hierfast.methods.candidates import Block, HeldOutData
from hierfast.methods.stacking import Context, Examples, _fmax_shares, _profiles, _standardised
from tests.graphs import TANGLE, assert_consistent, assert_identical

EDGES = [("root", f"g{k}") for k in range(6)] + [(f"g{k % 6}", f"t{k}") for k in range(30)]
TREE = hf.Ontology.from_edges(EDGES)
LEAVES = np.array([term[0] == "t" for term in TREE.terms])
IDS = [f"P{k}" for k in range(1600)]
FIT, NEW = IDS[:800], IDS[800:]


def make_truth(seed=0):
    """Each protein is of one of eight families, each with likely terms of its own."""
    families = np.random.default_rng(0).random((8, len(TREE))) < 0.15
    rng = np.random.default_rng(seed)
    chances = np.where(families[rng.integers(8, size=len(IDS))], 0.8, 0.02) * LEAVES
    return hf.propagate(rng.random(chances.shape) < chances, TREE) > 0


LABELS = make_truth()
TRUTH = hf.Annotations(LABELS, IDS, TREE.terms)


def predictor(seed, signal=1.5):
    """Noisy scores, each term's with a bias of its own."""
    rng = np.random.default_rng(seed)
    logits = signal * LABELS + rng.normal(-1, 1, len(TREE)) + rng.standard_normal(LABELS.shape)
    return hf.Scores(expit(logits), IDS, TREE.terms)


def fmax(scores, **options):
    return hf.evaluate(scores, TRUTH.align(NEW), TREE, roots=False, **options).score


def stacked(*sources, method="stack", **options):
    fitted = hf.fit_method(method, [it.align(FIT) for it in sources], TRUTH, TREE, **options)
    return hf.reconcile([it.align(NEW) for it in sources], TREE, fitted, known=options.get("known"))


@pytest.fixture(scope="module")
def stack():
    return hf.fit_method("stack", predictor(1).align(FIT), TRUTH, TREE)


def test_it_beats_the_blend_and_is_consistent_and_calibrated(stack):
    result = hf.reconcile(predictor(1).align(NEW), TREE, stack)
    assert fmax(result) > fmax(stacked(predictor(1), method="frequency-blend")) + 0.1
    assert_consistent(result.values, TREE)
    tenths = np.minimum(result.values * 10, 9).astype(int).ravel()
    errors = np.bincount(tenths, (result.values - LABELS[800:]).ravel()) / np.bincount(tenths)
    assert abs(errors[np.bincount(tenths) >= 500]).max() < 0.06


@pytest.mark.parametrize("change", [logit, lambda p: 300 * p**3])
def test_any_increasing_scale_does_as_well(change):
    scores = predictor(1)
    changed = hf.Scores(change(scores.values), IDS, TREE.terms)
    assert fmax(stacked(changed)) == pytest.approx(fmax(stacked(scores)), abs=0.01)


def test_plain_annotations_gain_terms_that_they_never_name():
    named = LABELS & LEAVES & (np.arange(len(TREE)) % 2 == 0)
    scores = hf.Scores(csr_array(named.astype(float)), IDS, TREE.terms)
    result = stacked(scores)
    assert result.values[:, LEAVES & ~named.any(axis=0)].max() > 0.5
    assert result.values.data.min() >= 0.01
    assert fmax(result) > fmax(scores.align(NEW)) + 0.03


def test_scores_on_another_scale_than_the_fitted_are_refused(stack):
    with pytest.raises(hf.InputError, match=r"\d, but the held-out scores lay from 0 to 1"):
        hf.reconcile(logit(predictor(1).values), TREE, stack)
    with pytest.raises(hf.InputError, match="Fill in missing"):
        hf.reconcile(predictor(1).values * np.nan, TREE, stack)


@pytest.mark.parametrize("change", [logit, lambda p: 300 * p])
def test_probabilities_for_a_fit_on_raw_scores_are_refused(change):
    raw = hf.Scores(change(predictor(1).values), IDS, TREE.terms)
    method = hf.fit_method("stack", raw, TRUTH, TREE)
    hf.reconcile(raw, TREE, method)
    with pytest.raises(hf.InputError, match="on the scale that was fitted"):
        hf.reconcile(predictor(1), TREE, method)


def test_an_ontology_with_other_aspects_is_refused(stack):
    renamed = replace(stack, model=replace(stack.model, aspects=("function",)))
    with pytest.raises(hf.InputError, match="none of the aspects"):
        hf.reconcile(predictor(1), TREE, renamed)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_plain_annotations_gains_scores(stack, kind):
    pairs = {"protein": ["P1", "P1", "P2"], "term": ["t0", "t7", "t3"]}
    expected = hf.reconcile(kind(pairs | {"score": [1.0] * 3}), TREE, stack)
    assert hf.reconcile(kind(pairs), TREE, stack).equals(expected)


def test_two_predictors_beat_each_and_a_useless_one_does_no_harm():
    one, other = fmax(stacked(predictor(1))), fmax(stacked(predictor(2)))
    assert fmax(stacked(predictor(1), predictor(2))) > max(one, other) + 0.02
    assert fmax(stacked(predictor(1), predictor(3, signal=0))) > one - 0.02


def test_predictors_may_differ_in_proteins_and_terms():
    sources = [predictor(1), predictor(2).align(IDS[::2], TREE.terms[10:])]
    method = hf.fit_method("stack", sources, TRUTH.align(FIT), TREE)
    result = hf.reconcile(sources, TREE, method)
    assert fmax(result.align(NEW)) > fmax(stacked(predictor(1)))
    with pytest.raises(hf.InputError, match="fitted on 2 predictors, and is given 1"):
        hf.reconcile(sources[0], TREE, method)


def test_a_protein_may_lack_a_predictor_that_all_held_out_ones_had():
    weak, strong = predictor(1), predictor(2, signal=4)
    method = hf.fit_method("stack", [weak, strong], TRUTH.align(FIT), TREE)
    result = hf.reconcile([weak.align(NEW), strong.align(NEW[:1])], TREE, method)
    assert fmax(result) > fmax(hf.reconcile(weak.align(NEW), TREE, "max"))


def test_other_methods_average_a_list():
    sources = [predictor(1), predictor(2)]
    expected = hf.reconcile(hf.average(sources, TREE), TREE, "tpr").values
    assert_identical(hf.reconcile(sources, TREE, "tpr").values, expected)


def test_known_terms_are_certain_and_help_with_the_others():
    shown = LABELS & LEAVES & (np.random.default_rng(5).random(LABELS.shape) < 0.5)
    known, weak = hf.Annotations(shown, IDS, TREE.terms), predictor(1, signal=0.5)
    result = stacked(weak, known=known)
    assert (result.values[hf.propagate(shown, TREE)[800:] > 0] == 1).all()
    assert fmax(result, known=known) > fmax(stacked(weak), known=known) + 0.05


@pytest.mark.parametrize(
    ("scores", "method", "message"),
    [
        (predictor(1), "max", "cannot use known terms"),
        (predictor(1).values, None, "the scores have none"),
        (pd.DataFrame(predictor(1).values, columns=TREE.terms), None, "share no protein"),
        (predictor(1).align(["P7"]), None, "share no protein"),
    ],
)
def test_known_terms_are_never_ignored(stack, scores, method, message):
    with pytest.raises(hf.InputError, match=message):
        hf.reconcile(scores, TREE, method or stack, known={"P1": ["t0"]})


@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        (predictor(1).align(IDS[:40]), "no aspect has 50"),
        (hf.Scores(0.1 + 0.8 * LABELS, IDS, TREE.terms), "too small"),
    ],
)
def test_with_nothing_to_gain_it_is_isotonic_and_says_so(scores, reason, caplog):
    with caplog.at_level(logging.WARNING):
        method = hf.fit_method("stack", scores, TRUTH, TREE)
    assert any("does what isotonic does" in it and reason in it for it in caplog.messages)
    new = predictor(2).values
    assert_identical(hf.reconcile(new, TREE, method), hf.reconcile(new, TREE))


def test_shuffled_labels_gain_nothing_over_the_frequencies():
    shuffled = hf.Scores(np.random.default_rng(0).permutation(predictor(1).values), IDS, TREE.terms)
    frequencies = stacked(shuffled, method="frequency-blend", weight=1)
    assert fmax(stacked(shuffled)) < fmax(frequencies) + 0.01


def test_the_reference_never_holds_the_truth():
    others = hf.Annotations(make_truth(1), [f"R{k}" for k in IDS], TREE.terms)
    both = hf.Annotations(np.vstack([make_truth(1), LABELS]), [*others.proteins, *IDS], TREE.terms)
    one, two = (
        hf.fit_method("stack", predictor(1), TRUTH, TREE, reference=it) for it in (others, both)
    )
    assert one.model.frequencies.reference.max() == 1
    assert_identical(one.model.networks, two.model.networks)


def test_the_blend_by_hand():
    toy = hf.Ontology.from_edges([("a", "b"), ("a", "c")])
    labels = np.array([[1, 1, 0]] * 15 + [[1, 0, 1]] * 5)
    reference = {"R1": ["b"], "R2": ["b"], "R3": ["b"], "R4": ["c"]}
    scores = np.full((20, 3), 0.5)
    blend = hf.fit_method("frequency-blend", scores, labels, toy, reference=reference, weight=0.2)
    assert hf.reconcile([0.1, 0.5, 0], toy, blend) == pytest.approx([0.6, 0.55, 0.05])


def test_dask_and_files_give_what_memory_gives(stack, tmp_path):
    scores = predictor(1)
    expected = hf.reconcile(scores.values, TREE, stack)
    lazy = hf.reconcile(da.from_array(scores.values, (300, -1)), TREE, stack)
    assert_identical(lazy.compute(), expected)
    hf.write_scores(scores, tmp_path / "in.npy")
    tally = hf.reconcile_file(tmp_path / "in.npy", tmp_path / "out.npy", TREE, stack)
    assert_identical(np.load(tmp_path / "out.npy"), expected)
    assert (tally.violations_before, tally.violations_after) == (
        len(hf.violations(scores, TREE)),
        0,
    )


def test_an_aspect_that_was_not_learned_is_left_to_isotonic():
    terms = [*TREE.terms, "x", "y"]
    edges = np.array([list(map(terms.index, edge)) for edge in [*EDGES, ("x", "y")]])
    two = hf.Ontology(terms, *edges.T, aspects=["main"] * len(TREE) + ["other"] * 2)
    scores = hf.Scores(np.hstack([predictor(1).values, [[0.2, 0.6]] * len(IDS)]), IDS, terms)
    for sources in [scores], [scores, scores]:
        method = hf.fit_method("stack", sources, TRUTH, two)
        assert method.model.aspects == ("main",)
        result = hf.reconcile(sources, two, method).align(["P0"], ["x", "y"])
        assert result.values.sum() == pytest.approx(0.8 if len(sources) == 1 else 1.2)


def test_features_against_their_definitions(rng):
    given = (rng.random((5, len(TANGLE))) * (rng.random((5, len(TANGLE))) < 0.2)).astype("f4")
    own, is_root = propagate_matrix(given, TANGLE), TANGLE.depths == 0
    found = np.empty((N_FEATURES, own.size), "f4")
    graph = TANGLE.parent_csr, np.zeros(len(TANGLE), "i4"), is_root.view("u1"), 1
    describe(csr_array(np.ones_like(own)), csr_array(given), csr_array(own), *graph, found)
    for (row, term), features in zip(np.ndindex(own.shape), found.T, strict=True):
        name, score, counted = TANGLE.terms[term], own[row, term], own[row, ~is_root]
        parents, children = (
            own[row, TANGLE.locate(relatives(name))]
            for relatives in (TANGLE.parents, TANGLE.children)
        )
        expected = [given[row, term], score, score**0.5, score / max(counted.max(), 1e-3)]
        expected += [parents.min(initial=1), children.max(initial=0), children.sum() ** 0.5]
        assert features == pytest.approx([*expected, counted.max(), np.log1p(counted.sum())], 1e-5)


def test_the_compiled_networks_are_perceptrons(rng):
    networks = [Perceptron((7, N_HIDDEN, 1)) for _ in range(2)]
    for network in networks:
        network.values[:] = rng.standard_normal(len(network.values))
    X, which, found = rng.random((9, 7), "f4"), np.arange(9, dtype="i4") % 2, np.empty(9, "f4")
    run_networks(X.T.copy(), which, np.array([it.values for it in networks]), found)
    expected = [networks[k].log_odds(row[None])[0, 0] for k, row in zip(which, X, strict=True)]
    assert found == pytest.approx(expected, abs=1e-5)


def test_the_context_of_a_training_protein_ignores_its_own_labels():
    data = HeldOutData.of([predictor(1)], TRUTH.values, TREE, None, None, None, 1)
    table = data.frequencies.over(TREE)
    block = Block.of(data.sources, data.scales, None, slice(None), TREE)
    profiles = _profiles(block, table, False)
    context, left_out = Context.fit(profiles, data, table)
    X = _standardised(profiles, context.column_scales).toarray().astype(float)
    Y = data.labels[:, table.common].toarray()
    penalty = 2 * X.var(axis=0).sum()
    others = X[1:] - X[1:].mean(axis=0)
    weights = np.linalg.solve(others.T @ others + penalty * np.eye(X.shape[1]), others.T @ Y[1:])
    expected = (X[0] - X[1:].mean(axis=0)) @ weights + Y[1:].mean(axis=0)
    is_root = table.is_root[table.common]
    assert left_out[0, ~is_root] == pytest.approx(expected[~is_root], abs=0.012)
    assert abs(context.predict(profiles)[0] - left_out[0]).max() > 0.005


def test_the_shares_of_fmax_have_fmax_as_their_mean():
    scores, kept = propagate_matrix(predictor(1).values, TREE), TREE.depths > 0
    labels = LABELS[:, kept]
    rows = np.arange(len(IDS)).repeat(kept.sum())
    examples = Examples(None, labels.ravel(), np.ones(labels.size), rows, None, None, None)
    shares = _fmax_shares(scores[:, kept].ravel(), examples, labels.sum(axis=1), labels.any(axis=1))
    report = hf.evaluate(scores, LABELS, TREE, roots=False, step=0.01)
    assert shares.mean() == pytest.approx(report.score, abs=1e-6)
