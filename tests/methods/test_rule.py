"""Rules of the user's own. Each new function or dtype costs a compilation, so they are shared."""

import numba
import numpy as np
import pytest

import hierfast as hf
from hierfast import _kernels
from tests import graphs, naive
from tests.graphs import TANGLE, assert_identical, from_text, random_scores, sparse, with_gaps
from tests.variants import assert_close, each_precision


def highest(score, children):
    for child in children:
        score = max(score, child)
    return score


def decaying(score, descendants, levels):
    """TPR in which a descendant's weight falls linearly with its depth."""
    total, weight = score, 1.0
    for k in range(len(descendants)):
        if descendants[k] > 0.5:
            share = max(0, 1 - levels[k] / 4)
            total, weight = total + share * descendants[k], weight + share
    return total / weight


def towards_parents(score, parents, w=0.75):
    return w * score + (1 - w) * parents.mean()


def damped(score, ancestors):
    return score * (1 - 0.001 * len(ancestors))


def by_python(rule, scores, ontology):
    """Call the rule's functions as they are, term by term."""
    graph, rows = naive.Graph.of(ontology), []
    for row in scores:
        p = {i: score for i, score in zip(ontology, row, strict=True) if not np.isnan(score)}
        q = naive.fill(graph, p)
        for function, order in [(rule.bottom_up, graph.upwards), (rule.top_down, graph.downwards)]:
            if function is None:
                continue
            related = getattr(graph, function.__code__.co_varnames[1])
            for i in order:
                if i not in p and function is rule.bottom_up:
                    q[i] = max((q[j] for j in graph.children[i]), default=0)
                elif related[i]:
                    levels = [abs(ontology.depth(i) - ontology.depth(j)) for j in related[i]]
                    results = np.array([q[j] for j in related[i]])
                    q[i] = function(q[i], results, *[levels] * (function is decaying))
        q = naive.htd(graph, q)
        rows.append([*map(naive.fill(graph, {i: q[i] for i in p}).get, ontology)])
    return rows


each_rule = pytest.mark.parametrize(
    "rule",
    [hf.Rule(decaying), hf.Rule(top_down=damped), hf.Rule(decaying, towards_parents)],
    ids=["bottom-up", "top-down", "both"],
)


@graphs.each_of(graphs.SMALL)
@each_rule
def test_equals_plain_python(rule, ontology):
    scores = random_scores(ontology, 3)
    result = hf.reconcile(scores, ontology, rule)
    assert_close(result, by_python(rule, scores, ontology))
    graphs.assert_consistent(result, ontology)


@graphs.each_of(graphs.SMALL)
@each_rule
def test_equals_plain_python_on_sparse_scores(rule, ontology):
    scores = with_gaps(random_scores(ontology, 5))
    result = hf.reconcile(sparse(scores), ontology, rule).toarray()
    assert_close(result, by_python(rule, scores, ontology))
    graphs.assert_consistent(result, ontology)


@each_precision
def test_can_restate_a_built_in_method(dtype):
    scores = graphs.real_scores(40, dtype)
    result = hf.reconcile(scores, graphs.GO, hf.Rule(highest), n_jobs=3)
    assert_identical(result, hf.reconcile(scores, graphs.GO, "max"))


def test_absent_as_zero_equals_dense_exactly():
    scores, rule = sparse(with_gaps(random_scores(TANGLE))), hf.Rule(decaying)
    result = hf.reconcile(scores, TANGLE, rule, absent="zero")
    assert_identical(result.toarray(), hf.reconcile(scores.toarray(), TANGLE, rule))


def test_builds_and_the_order_of_columns_do_not_change_a_bit(monkeypatch, rng):
    scores, rule = random_scores(TANGLE), hf.Rule(decaying, towards_parents)
    expected = hf.reconcile(scores, TANGLE, rule)
    for name in _kernels.available():
        monkeypatch.setattr(_kernels, "instruction_set", name)
        order = rng.permutation(len(TANGLE))
        result = hf.reconcile(scores[:, order], TANGLE, rule, terms=np.array(TANGLE.terms)[order])
        assert_identical(result, expected[:, order])


def test_may_be_compiled_already():
    assert (
        hf.reconcile([0.1, 0.9], from_text("ab"), hf.Rule(numba.njit(highest))).tolist()
        == [0.9] * 2
    )


def test_sees_an_outer_variable_change():
    toy, constant = from_text("ab"), 0.25
    rule = hf.Rule(lambda score, children: constant)
    assert hf.reconcile([0, 0], toy, rule)[0] == 0.25
    constant = 0.75
    assert hf.reconcile([0, 0], toy, rule)[0] == 0.75


def uses_an_object(score, children):
    return score * TANGLE.depth("0")


def forgets_to_return(score, children):
    if score > 0.5:
        return score


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (None, "needs a function"),
        ("max", "needs a function"),
        (max, "must be a plain Python function"),
        (lambda score: score, r"takes \(score\). It must take"),
        (lambda score, children: children, "must always return one number"),
        (forgets_to_return, "forgets_to_return must always return one number"),
        (uses_an_object, r"cannot compile the rule uses_an_object: .*TANGLE.*test_rule.py.*line"),
    ],
)
def test_a_rule_that_cannot_be_used_gets_a_short_error(function, message):
    with pytest.raises(hf.InputError, match=message) as error:
        hf.reconcile([0.1, 0.2], from_text("ab"), hf.Rule(function))
    assert len(str(error.value).splitlines()) <= 3


def goes_wrong(score, children):
    if score == 0.1:
        return children[5]
    if score == 0.2:
        raise ValueError
    if score == 0.3:
        return np.nan
    return score + 1 if score == 0.4 else score


@pytest.mark.filterwarnings("error")  # Numba prints the traceback of an exception that escapes
@pytest.mark.parametrize("kind", [np.asarray, sparse], ids=["dense", "sparse"])
@pytest.mark.parametrize("trigger", [0.1, 0.2, 0.3, 0.4], ids=["index", "raise", "NaN", "range"])
def test_a_rule_that_fails_while_it_runs_names_the_term(trigger, kind):
    scores = np.full((19, 3), 0.5)
    scores[17, 1] = trigger
    with pytest.raises(hf.InputError, match="At term b, the rule"):
        hf.reconcile(kind(scores), from_text("abc"), hf.Rule(goes_wrong))
