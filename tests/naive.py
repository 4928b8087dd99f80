"""Slow, obvious references, written from each method's definition and not from its kernel.

Each takes a `Graph` and one protein's scores ``p``, a dict by term, and gives such a dict.
A term that ``p`` lacks is unscored, as an absent pair of a sparse matrix is.
"""

from functools import cached_property
from graphlib import TopologicalSorter
from itertools import product
from math import prod
from statistics import fmean

import networkx as nx
import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, logit


class Graph:
    def __init__(self, parents):
        self.parents = parents
        self.downwards = list(TopologicalSorter(parents).static_order())
        self.upwards = self.downwards[::-1]
        self.edges = [(parent, term) for term in parents for parent in parents[term]]
        self.children = {term: [] for term in parents}
        for parent, child in self.edges:
            self.children[parent].append(child)

    @classmethod
    def of(cls, ontology):
        return cls({term: ontology.parents(term) for term in ontology})

    @cached_property
    def ancestors(self):
        return _reachable(self.parents, self.downwards)

    @cached_property
    def descendants(self):
        return _reachable(self.children, self.upwards)

    def among(self, kept):
        """Two `kept` terms are joined when some path between them has no kept term inside."""
        nearest = {}
        for i in self.downwards:
            nearest[i] = {k for j in self.parents[i] for k in ([j] if j in kept else nearest[j])}
        return Graph({i: sorted(nearest[i]) for i in self.downwards if i in kept})


def _reachable(neighbours, order):
    found = {}
    for i in order:
        found[i] = {k for j in neighbours[i] for k in (j, *found[j])}
    return {i: sorted(terms) for i, terms in found.items()}


def at(parameter, term):
    return parameter[term] if isinstance(parameter, dict) else parameter


def fill(graph, p):
    """Give each unscored term its highest child's value."""
    q = {}
    for i in graph.upwards:
        q[i] = p[i] if i in p else max((q[j] for j in graph.children[i]), default=0)
    return q


def htd(graph, p):
    p, q = fill(graph, p), {}
    for i in graph.downwards:
        q[i] = min([p[i], *(q[j] for j in graph.parents[i])])
    return q


def maximum(graph, p):
    p = fill(graph, p)
    return {i: max(p[j] for j in [i, *graph.descendants[i]]) for i in p}


def blend(graph, p, w=0.5):
    high, low = maximum(graph, p), htd(graph, p)
    return {i: w * high[i] + (1 - w) * low[i] for i in p}


def conjunction(graph, p):
    return {i: prod(p.get(j, 1) for j in [i, *graph.ancestors[i]]) for i in p}


def disjunction(graph, p):
    return {i: 1 - prod(1 - p.get(j, 0) for j in [i, *graph.descendants[i]]) for i in p}


def _true_path(graph, p, lift, top_down):
    b = {}
    for i in graph.upwards:
        b[i] = lift(i, b) if i in p else max((b[j] for j in graph.children[i]), default=0)
    if top_down == "htd":
        return htd(graph, b)
    return REFERENCES[top_down](graph, {i: b[i] for i in p})


def tpr(graph, p, w=None, threshold=0.5, accuracy=1, positive="children", top_down="htd"):
    def lift(i, b):
        below = getattr(graph, positive)[i]
        phi = [j for j in below if b[j] > (p[i] if threshold is None else at(threshold, j))]
        if not phi:
            return p[i]
        mean = fmean([b[j] for j in phi], [at(accuracy, j) for j in phi])
        return (p[i] + len(phi) * mean) / (1 + len(phi)) if w is None else w * p[i] + (1 - w) * mean

    return _true_path(graph, p, lift, top_down)


def tpr_w(graph, p, w=0.5, **options):
    return tpr(graph, p, w, **options)


def tpr_tau(graph, p, tau=0.5, top_down="htd"):
    def lift(i, b):
        children = set(graph.children[i])
        near, far = (
            fmean([p[i], *(b[j] for j in terms if b[j] > p[i])])
            for terms in (children, set(graph.descendants[i]) - children)
        )
        return tau * near + (1 - tau) * far

    return _true_path(graph, p, lift, top_down)


def hbayes(graph, p, alpha=1, conditional=False, costs="normalised"):
    p = fill(graph, p)
    if not conditional:
        q = htd(graph, p)
        p = {i: q[i] and q[i] / min((q[j] for j in graph.parents[i]), default=1) for i in q}
    h, local = {}, {}
    for i in graph.upwards:
        below = graph.children[i]
        m = sum(h[j] / len(graph.parents[j] if costs == "uniform" else below) for j in below)
        c = 2 / (1 + at(alpha, i))
        yes, no = c * (1 - p[i]) + p[i] * m, (2 - c) * p[i]
        h[i], local[i] = min(yes, no), float(yes <= no)
    return htd(graph, local)


def isotonic(graph, p, weights=1):
    """Add the violated edges to the problem, and solve its parts, until none is left."""
    edges, q, imposed = graph.among(p).edges, dict(p), nx.DiGraph()
    while violated := [(i, j) for i, j in edges if q[j] > q[i] and not imposed.has_edge(i, j)]:
        imposed.add_edges_from(violated)
        for part in nx.weakly_connected_components(imposed):
            if any(i in part for i, _ in violated):
                q |= _project(list(imposed.edges(sorted(part))), p, weights)
    return q


def _project(edges, p, weights):
    """Non-negative least squares on the dual, which has one multiplier an edge."""
    terms = sorted({term for edge in edges for term in edge})
    root = np.sqrt([at(weights, i) for i in terms])
    constraints = np.zeros((len(terms), len(edges)))
    for number, (parent, child) in enumerate(edges):
        constraints[[terms.index(parent), terms.index(child)], number] = 1, -1
    matrix, scaled = constraints / root[:, None], root * [p[i] for i in terms]
    multipliers, _ = nnls(matrix, -scaled, maxiter=50 * len(edges))
    return dict(zip(terms, (scaled + matrix @ multipliers) / root, strict=True))


def gpav(graph, p, weights=1):
    """One order among many: only on trees do they all give the same result."""
    graph, block = graph.among(p), {}

    def mean(terms):
        return fmean([p[i] for i in terms], [at(weights, i) for i in terms])

    for i in graph.upwards:
        merged = [i]
        while below := [block[k] for j in merged for k in graph.children[j] if k not in merged]:
            highest = max(below, key=mean)
            if mean(highest) <= mean(merged):
                break
            merged = merged + highest
        block |= dict.fromkeys(merged, merged)
    return {i: mean(block[i]) for i in p}


def _pooled_logits(graph, p):
    return isotonic(graph, {i: logit(min(max(p[i], 1e-7), 1 - 1e-7)) for i in p})


def kl(graph, p):
    return {i: expit(z) for i, z in _pooled_logits(graph, p).items()}


def most_probable(graph, p):
    return {i: float(z > 0) for i, z in _pooled_logits(graph, p).items()}


def labellings(graph):
    """Every consistent way to give each term 0 or 1."""
    for labels in product([0, 1], repeat=len(graph.downwards)):
        y = dict(zip(graph.downwards, labels, strict=True))
        if all(y[parent] >= y[child] for parent, child in graph.edges):
            yield y


REFERENCES = {
    "htd": htd,
    "max": maximum,
    "and": conjunction,
    "or": disjunction,
    "blend": blend,
    "tpr": tpr,
    "tpr-w": tpr_w,
    "tpr-tau": tpr_tau,
    "hbayes": hbayes,
    "isotonic": isotonic,
    "gpav": gpav,
    "kl": kl,
    "map": most_probable,
}


def reconcile(scores, ontology, method, terms=None, **parameters):
    """The reference for each row of `scores`, in which NaN marks an absent pair."""
    terms = terms or ontology.terms
    graph, rows = Graph.of(ontology).among(set(terms)), []
    for row in np.asarray(scores).tolist():
        p = {term: score for term, score in zip(terms, row, strict=True) if not np.isnan(score)}
        q = REFERENCES[method](graph, p, **parameters)
        q = fill(graph, {term: q[term] for term in p})
        rows.append([q[term] for term in terms])
    return np.array(rows, float)


def posterior(graph, labels, ratios, downward=False):
    """Each term's probability, summed over every labelling.

    `labels` are sets of terms, from which the prior's rates are counted. `ratios` has the
    likelihood ratio of each observed term.
    """

    def is_forced(i, held):
        if downward:
            return not held.issuperset(graph.parents[i])
        return not held.isdisjoint(graph.children[i])

    rates = {}
    for i in graph.parents:
        free = [i in held for held in labels if not is_forced(i, held)]
        rates[i] = (sum(free) + 1) / (len(free) + 2)

    def chance(i, held):
        rate = float(not downward) if is_forced(i, held) else rates[i]
        return rate * ratios.get(i, 1) if i in held else 1 - rate

    labellings = [frozenset()]
    for i in graph.downwards:
        labellings += [held | {i} for held in labellings if held.issuperset(graph.parents[i])]
    weights = {held: prod(chance(i, held) for i in graph.parents) for held in labellings}
    total = sum(weights.values())
    return {i: sum(w for held, w in weights.items() if i in held) / total for i in graph.parents}


def blanket(graph, i):
    siblings = (k for j in graph.parents[i] for k in graph.children[j])
    return {i, *graph.parents[i], *graph.children[i], *siblings}


def nearest(graph, i, most=30):
    queue = [i]
    for j in queue:
        queue += sorted({*graph.parents[j], *graph.children[j]} - set(queue))
    return set(queue[:most])


def local_posterior(graph, labels, ratios, neighbourhood):
    """Each term's `posterior` in the part of the graph that ``neighbourhood(graph, i)`` gives."""

    def part(kept):
        return Graph({i: [j for j in graph.parents[i] if j in kept] for i in kept})

    return {i: posterior(part(neighbourhood(graph, i)), labels, ratios)[i] for i in graph.parents}
