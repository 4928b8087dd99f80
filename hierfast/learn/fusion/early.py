"""Fusion before learning: several sources as one matrix, or as one network."""

from collections.abc import Mapping
from functools import reduce
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from hierfast.errors import InputError
from hierfast.io.features.networks import Network
from hierfast.learn.by_id import (
    checked_sources,
)
from hierfast.learn.fusion.sources import SourceTransformer, UnitRows, source_weights
from hierfast.learn.networks.graph import rescaled
from hierfast.methods.method import require_choice

_JOINS = {
    "sum": lambda one, other: one + other,
    "union": lambda one, other: one.maximum(other),
    "intersection": lambda one, other: one.minimum(other),
}


def fuse_networks(
    networks: Mapping[str, Network], how: str = "sum", *, weights: Mapping[str, float] | None = None
) -> Network:
    """One network over the proteins of all `networks`.

    Each is first scaled so that its mean edge has the weight that `weights` gives it, or 1.

    Parameters
    ----------
    networks : dict from name to Network
    how : {"sum", "union", "intersection"}
        An edge gets the sum of its weights, the largest, or the smallest. Where a network
        lacks the edge or its proteins, the weight is 0.
    weights : dict from name to float, optional

    Examples
    --------
    >>> one, other = Network([[0, 9], [9, 0]], ["A", "B"]), Network(np.ones((3, 3)), [*"ABC"])
    >>> fuse_networks({"physical": one, "genetic": other}, weights={"genetic": 0.5}).values[0, 1]
    np.float64(1.5)
    """
    if not all(isinstance(source, Network) for source in checked_sources(networks).values()):
        raise InputError("Only networks can be fused into one. For features, use LateFusion.")
    require_choice("how", how, *_JOINS)
    proteins = tuple(dict.fromkeys(chain.from_iterable(it.proteins for it in networks.values())))
    scaled = (
        weight * rescaled(network.align(proteins).values, by_degree=False)
        for network, weight in zip(
            networks.values(), source_weights(weights, networks), strict=True
        )
        if weight
    )
    return Network(reduce(_JOINS[how], scaled), proteins)


class Concatenation(SourceTransformer):
    """Turns protein ids into the features of all `sources`, side by side.

    Each source is normalised by `UnitRows`, so that neither its units nor its width matter.
    The result is sparse if any source is.

    Parameters
    ----------
    sources : dict from name to Features or Network
    weights : dict from name to float, optional
        A factor on a source's share of the dot products; 1 by default.
    """

    def __init__(self, sources: Any = None, *, weights: Mapping[str, float] | None = None) -> None:
        self.sources = sources
        self.weights = weights

    def fit(self, X: Any, Y: Any = None) -> Self:
        ids = self._training_ids(X, Y)
        self.weights_ = source_weights(self.weights, self.sources)
        self.scalings_ = {name: UnitRows(source, ids) for name, source in self.sources.items()}
        return self

    def transform(self, X: Any) -> Any:
        ids, factors = self._new_ids(X), np.sqrt(self.weights_).tolist()
        parts = [k * scale(ids) for k, scale in zip(factors, self.scalings_.values(), strict=True)]
        if any(map(sparse.issparse, parts)):
            return sparse.hstack([*map(sparse.csr_array, parts)], format="csr")
        return np.hstack(parts)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Each column as ``source__feature``."""
        check_is_fitted(self)
        names = [
            f"{key}__{it}" for key, scale in self.scalings_.items() for it in scale.features.names
        ]
        return np.array(names, object)
