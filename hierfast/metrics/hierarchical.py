"""Measures that give credit for near misses. Equations are those of Valentini (2014)."""

from typing import Any

import numpy as np

from hierfast._kernels.overlap import best_overlap, first_misses
from hierfast.methods.method import Job
from hierfast.methods.sparse import SparseSweep
from hierfast.metrics.measures import Floats, f_measure, ratio
from hierfast.ontology import Ontology, Relation
from hierfast.ontology.plan import plan_for


def hierarchical_measures(
    predicted: Any, true: Any, ontology: Ontology, ancestors: Relation
) -> dict[str, float]:
    """Means over proteins, whose `predicted` and `true` terms are rows closed upwards.

    A protein without predictions has a precision of 0.
    """
    leaves = _leaves(predicted, ontology), _leaves(true, ontology)
    shared = _sizes(predicted.multiply(true))
    found: dict[str, Any] = {}
    for suffix, amounts, sets in [
        ("leaf", [best_overlap(a, b, ancestors) for a, b in (leaves, leaves[::-1])], leaves),  # B.3
        ("set", [shared, shared], (predicted, true)),  # B.5
    ]:
        precision, recall = (
            ratio(amount, _sizes(s)).mean() for amount, s in zip(amounts, sets, strict=True)
        )
        found |= {
            f"hp_{suffix}": precision,
            f"hr_{suffix}": recall,
            f"hf_{suffix}": f_measure(precision, recall),
        }
    for name, costs in [
        ("h_loss", np.ones(len(ontology))),
        ("h_loss_normalised", _shares(ontology)),
    ]:
        found[name] = sum(
            first_misses(wanted, given, ontology.parent_csr, costs).mean()
            for wanted, given in [(true, predicted), (predicted, true)]
        )
    return {name: float(value) for name, value in found.items()}


def _sizes(sets: Any) -> Any:
    return np.diff(sets.indptr)


def sweep_of(sets: Any, ontology: Ontology) -> SparseSweep:
    return SparseSweep(
        Job(ontology, plan_for(ontology), np.dtype(np.float32)), sets, unscored=False
    )


def _leaves(sets: Any, ontology: Ontology) -> Any:
    sweep = sweep_of(sets, ontology)
    return sweep.run([sweep.job.kernels.MostSpecific()])


def _shares(ontology: Ontology) -> Floats:
    """An aspect's roots share a cost of 1, and each term's children share its own."""
    codes, is_root = ontology.aspect_codes[1], ontology.depths == 0
    costs = ratio(is_root, np.bincount(codes, is_root)[codes])
    children = ontology.child_csr
    for term in np.flatnonzero(children.counts).tolist():
        costs[children[term]] += costs[term] / len(children[term])
    return costs
