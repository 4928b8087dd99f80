"""Every registered method, with its defaults and with each option that changes its code path."""

from dataclasses import dataclass, field
from zlib import crc32

import numpy as np
import pytest

import hierfast as hf
from hierfast.methods import METHODS
from tests import naive


def per_term(low, high):
    """A parameter that gives each id its own value, whatever the ontology."""
    return lambda term: low + (high - low) * crc32(term.encode()) / 2**32


@dataclass(frozen=True)
class Variant:
    method: str
    options: dict = field(default_factory=dict)

    def __str__(self):
        options = (f"{k}={'per term' if callable(v) else v}" for k, v in self.options.items())
        return " ".join([self.method, *options])

    @property
    def depends_on_order(self):
        """Whether the definition leaves the result on a DAG open."""
        return "gpav" in (self.method, self.options.get("top_down"))

    def parameters(self, ontology):
        return {
            name: {term: value(term) for term in ontology} if callable(value) else value
            for name, value in self.options.items()
        }

    def fast(self, scores, ontology, **options):
        return hf.reconcile(scores, ontology, self.method, **self.parameters(ontology), **options)

    def naive(self, scores, ontology, terms=None):
        return naive.reconcile(scores, ontology, self.method, terms, **self.parameters(ontology))


VARIANTS = [
    *map(Variant, METHODS),
    Variant("tpr", {"threshold": None}),
    Variant("tpr", {"threshold": per_term(0.1, 0.9)}),
    Variant("tpr", {"threshold": 0.3, "accuracy": per_term(0.1, 1)}),
    Variant("tpr-w", {"w": 0.7, "threshold": None}),
    Variant("tpr-w", {"w": 0.2, "threshold": per_term(0.1, 0.9), "accuracy": per_term(0.1, 1)}),
    Variant("tpr", {"positive": "descendants"}),
    Variant(
        "tpr",
        {"positive": "descendants", "threshold": per_term(0.1, 0.9), "accuracy": per_term(0.1, 1)},
    ),
    Variant("tpr-w", {"positive": "descendants", "threshold": None, "w": 0.6}),
    Variant("tpr", {"top_down": "isotonic"}),
    Variant("tpr-w", {"top_down": "gpav"}),
    Variant("tpr-tau", {"tau": 0.3}),
    Variant("blend", {"w": 0.3}),
    Variant("hbayes", {"alpha": 3, "conditional": True}),
    Variant("hbayes", {"alpha": per_term(0.5, 6), "costs": "uniform"}),
    Variant("isotonic", {"weights": per_term(0.1, 10)}),
]


def unlisted_variants():
    """A variant for the last choice or grid value of each parameter that is not varied above."""
    varied = {(variant.method, name) for variant in VARIANTS for name in variant.options}
    return [
        Variant(method, {it.name: (it.choices or it.grid)[-1]})
        for method, kind in METHODS.items()
        for it in kind.parameters()
        if (it.choices or it.grid) and (method, it.name) not in varied
    ]


VARIANTS += unlisted_variants()

each_method = pytest.mark.parametrize("method", METHODS)
each_variant = pytest.mark.parametrize("variant", VARIANTS, ids=str)
each_defined_variant = pytest.mark.parametrize(
    "variant", [variant for variant in VARIANTS if not variant.depends_on_order], ids=str
)
each_ordered_variant = pytest.mark.parametrize(
    "variant", [variant for variant in VARIANTS if variant.depends_on_order], ids=str
)
each_precision = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def assert_close(actual, expected):
    """Equal but for rounding in the precision of `actual`."""
    tolerance = 3e-6 if actual.dtype == np.float32 else 1e-10
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
