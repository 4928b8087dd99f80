"""The message-passing engine and its priors, against enumeration."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from scipy.sparse import csr_array
from scipy.special import logsumexp

import hierfast as hf
from hierfast.methods import BayesNet, HierMB, belief_network as neighbourhoods
from hierfast.methods.belief_network import EvidenceCurves
from hierfast.transforms.fit import convergence
from tests import graphs, naive
from tests.graphs import TANGLE, each_of, from_text, random_dag, random_scores
from tests.methods.samples import fitted, held_out, log_ratios
from tests.variants import assert_close, each_precision

GLOBAL = ["bayes-net", "bpal", "bpalf", "bplr", "bplrf"]
WITHOUT_LOOPS = {
    "single term": from_text("a"),
    "chain": graphs.chain(9),
    "star": graphs.star(7),
    "forest": from_text("abc bd ae fg fh i"),
    "tree": random_dag(12, 1),
    "several parents": from_text("ad bd cd def ge ch"),
    "skip edges": from_text("abcd ad bd ae"),
}


def enumerated(method, ontology, scores, terms=None):
    terms, graph = terms or ontology.terms, naive.Graph.of(ontology)
    labels = [set(np.compress(row, ontology.terms).tolist()) for row in held_out(ontology)[1]]
    local = {"hier-mb": naive.blanket, "hier-bfs": naive.nearest}.get(method.name)
    rows = []
    for row in np.exp(log_ratios(method.model, scores.astype(float), terms)):
        ratios = dict(zip(terms, row, strict=True))
        if local:
            found = naive.local_posterior(graph, labels, ratios, local)
        else:
            found = naive.posterior(graph, labels, ratios, method.name in ("bpal", "bplr"))
        rows.append([found[term] for term in terms])
    return hf.reconcile(rows, ontology, terms=terms)


@each_of(WITHOUT_LOOPS)
@pytest.mark.parametrize("name", [*GLOBAL, "hier-mb"])
def test_equals_enumeration_without_loops(name, ontology):
    if name == "hier-mb" and ontology is WITHOUT_LOOPS["skip edges"]:
        ontology = from_text("abcd ae")  # the reference would take skip edges into the blanket
    method, scores = fitted(name, ontology, tolerance=0), random_scores(ontology, 3, np.float32)
    expected = enumerated(method, ontology, scores)
    for dtype in (np.float32, np.float64):
        assert_close(hf.reconcile(scores.astype(dtype), ontology, method), expected)


@pytest.mark.parametrize("name", ["bayes-net", "bpal"])
@given(ontology=graphs.dags(9, most_parents=1), seed=graphs.seeds)
def test_one_round_is_exact_on_any_forest(name, ontology, seed):
    method, scores = fitted(name, ontology, max_rounds=1), random_scores(ontology, 2, seed=seed)
    assert_close(hf.reconcile(scores, ontology, method), enumerated(method, ontology, scores))


def test_breadth_first_networks_equal_enumeration():
    ontology = graphs.chain(33)  # its ids sort as text, so "10" comes before "8"
    method, scores = fitted("hier-bfs", ontology), random_scores(ontology, 1)
    assert_close(hf.reconcile(scores, ontology, method), enumerated(method, ontology, scores))


@pytest.mark.parametrize(
    ("ours", "reference"),
    [(neighbourhoods.blankets, naive.blanket), (neighbourhoods.nearest, naive.nearest)],
)
@each_of(graphs.SMALL)
def test_neighbourhoods(ours, reference, ontology):
    members, homes = ours(ontology.parent_csr, ontology.terms)
    graph = naive.Graph.of(ontology)
    for term, home in zip(ontology, homes, strict=True):
        assert {ontology.terms[i] for i in members[home]} == reference(graph, term)


@pytest.mark.parametrize("name", ["bayes-net", "bplr"])
def test_a_term_without_a_column_is_unobserved(name):
    ontology, terms = WITHOUT_LOOPS["forest"], list("hdcai")
    method, scores = fitted(name, ontology), random_scores(terms, 3)
    result = hf.reconcile(scores, ontology, method, terms=terms)
    assert_close(result, enumerated(method, ontology, scores, terms))


@pytest.mark.parametrize(
    ("name", "mean", "worst"), [("bayes-net", 0.002, 0.06), ("bplr", 0.002, 0.11)]
)
def test_the_error_on_small_dags_is_what_the_docs_say(name, mean, worst):
    errors = []
    for seed in range(20):
        ontology = random_dag(10, 3, seed)
        method, scores = fitted(name, ontology), held_out(ontology, 5, seed + 1)[0]
        errors += [hf.reconcile(scores, ontology, method) - enumerated(method, ontology, scores)]
    assert np.abs(errors).mean() == pytest.approx(mean, abs=5e-4)
    assert np.abs(errors).max() == pytest.approx(worst, abs=5e-3)


@each_precision
@pytest.mark.parametrize("name", ["bplr", "bplrf"])
def test_is_exact_for_426_children_and_extreme_evidence(name, dtype, rng):
    star = graphs.star(426)
    method = fitted(name, star)
    steepest = np.tile(EvidenceCurves(slope=1).rows(), (len(star), 1))
    method = replace(method, model=replace(method.model, evidence=steepest))
    scores = np.vstack(
        [np.zeros(427), np.ones(427), np.eye(427)[:2], 1 - np.eye(427)[:2], rng.random((3, 427))]
    ).astype(dtype)
    labels, ratios = held_out(star)[1], log_ratios(method.model, scores.astype(float), star.terms)
    hub, leaves = labels[:, 0], labels[:, 1:]

    def log_chances(cases):
        return np.log([(~cases).sum(axis=0) + 1, cases.sum(axis=0) + 1]) - np.log(len(cases) + 2)

    # Three cases: the hub is off, it is on with no leaf, or it is on with some leaf.
    no, yes = log_chances(leaves[hub] if name == "bplr" else leaves)
    off, on = log_chances(hub if name == "bplr" else hub[~leaves.any(axis=1)])
    each = np.logaddexp(no, yes + ratios[:, 1:])
    free, none = each.sum(axis=1), no.sum()
    some = free + np.log(-np.expm1(none - free)) + ratios[:, 0]
    weight = on if name == "bplr" else 0
    cases = [off + none * (name == "bplrf") + 0 * free, on + none + ratios[:, 0], weight + some]
    total = logsumexp(cases, axis=0)
    leaf = yes + ratios[:, 1:] - each + (free + ratios[:, 0] + weight - total)[:, None]
    expected = np.column_stack([1 - np.exp(cases[0] - total), np.exp(leaf)])
    tolerance = 2e-5 if dtype == np.float32 else 1e-8
    np.testing.assert_allclose(hf.reconcile(scores, star, method), expected, atol=tolerance)


def test_reports_convergence():
    method, scores = fitted("bayes-net", TANGLE), held_out(TANGLE, 40, 1)[0]
    found = convergence(scores, TANGLE, method)
    assert found.converged.all()
    assert (
        repr(found) == f"<Convergence: 40 of 40 proteins, in at most {found.rounds.max()} rounds>"
    )
    limit = int(np.median(found.rounds))
    cut = convergence(scores, TANGLE, method, max_rounds=limit)
    assert 0 < cut.converged.sum() < 40
    assert cut.converged.tolist() == (found.rounds <= limit).tolist()
    assert cut.change[~cut.converged].min() > method.tolerance
    assert "still move" in repr(cut)
    with pytest.raises(hf.InputError, match="passes no messages"):
        convergence(scores, TANGLE, "htd")


@pytest.mark.parametrize(
    "parameters",
    [{"max_rounds": 0}, {"max_rounds": 2.5}, {"max_rounds": 10**12}, {"tolerance": -1}],
)
def test_bad_parameters(parameters):
    with pytest.raises(hf.InputError, match=next(iter(parameters))):
        BayesNet(**parameters)


def test_too_many_nodes_are_refused():
    star = graphs.star(5000)
    scores, labels = held_out(star, 5)
    with pytest.raises(hf.InputError, match="limit is 20,000,000"):
        HierMB().fit(scores, csr_array(labels), star)
