"""A tree in words."""

from collections.abc import Sequence

import numpy as np

from hierfast.errors import counted
from hierfast.learn.trees.arrays import Trees, damaged
from hierfast.ontology import Ontology

Condition = tuple[float, float, bool]
"""A feature is above the first number and at most the second, or else missing if True."""

_ANY: Condition = (-np.inf, np.inf, True)


def rules(
    trees: Trees, tree: int, features: Sequence[str], ontology: Ontology, threshold: float
) -> str:
    """A rule for each leaf, from left to right, that gives some term `threshold` or more."""
    found = []
    paths: list[tuple[int, dict[int, Condition]]] = [(int(trees.roots[tree]), {})]
    while paths:
        place, conditions = paths.pop()
        cut, following, feature, any_missing, missing_left, size, _ = trees.nodes[place].item()
        if feature >= 0:
            if following <= place:
                raise damaged()
            low, high, missing = conditions.get(feature, _ANY)
            missing &= bool(any_missing)
            right = max(low, cut), high, missing and not missing_left
            left = low, min(high, cut), missing and bool(missing_left)
            paths.append((following + 1, conditions | {feature: right}))
            paths.append((following, conditions | {feature: left}))
        elif terms := _most_specific(trees, following, ontology, threshold):
            tests = [_in_words(features[f], *condition) for f, condition in conditions.items()]
            head = "if " + "\nand ".join(tests) + "\nthen" if tests else "always"
            found.append("\n    ".join([f"{head} ({counted(size, 'protein')})", *terms]))
    return "\n\n".join(found)


def _in_words(name: str, low: float, high: float, missing: bool) -> str:
    if low == np.inf:
        return f"{name} is missing"
    if (low, high) == (-np.inf, np.inf):
        return f"{name} is known"
    if low == -np.inf:
        test = f"{name} <= {high:g}"
    else:
        test = f"{name} > {low:g}" if high == np.inf else f"{low:g} < {name} <= {high:g}"
    return test + " or missing" * missing


def _most_specific(trees: Trees, leaf: int, ontology: Ontology, threshold: float) -> list[str]:
    """The terms of a leaf that reach `threshold` and have no child that does, likeliest first."""
    held = slice(*trees.starts[leaf : leaf + 2])
    shares = dict(zip(trees.terms[held].tolist(), trees.shares[held], strict=True))
    likely = {term for term, share in shares.items() if share >= threshold}
    lowest = [term for term in sorted(likely) if likely.isdisjoint(ontology.child_csr[term])]
    return [
        f"{shares[term]:.2f} {ontology.terms[term]} {ontology.names[term]}".rstrip()
        for term in sorted(lowest, key=lambda term: -shares[term])
    ]
