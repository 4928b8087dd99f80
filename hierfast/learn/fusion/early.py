"""Fusion before learning: several sources as one matrix, or as one network."""

from collections.abc import Mapping
from functools import reduce
from itertools import chain
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hierfast.errors import InputError
from hierfast.io.features.networks import Network
from hierfast.labelled import Annotations
from hierfast.learn.by_id import (
    Ids,
    Source,
    by_source,
    checked_sources,
    present,
    protein_ids,
    taking_ids,
)
from hierfast.learn.networks.graph import rescaled
from hierfast.methods.method import require_choice

_JOINS = {
    "sum": lambda one, other: one + other,
    "union": lambda one, other: one.maximum(other),
    "intersection": lambda one, other: one.minimum(other),
}


def source_weights(weights: Any, sources: Mapping[str, Source]) -> NDArray[np.float64]:
    """A weight for each source, from a dictionary in which 1 is the default."""
    values = by_source(weights, sources, "weights", 1.0)
    if not (all(isinstance(it, Real) and 0 <= float(it) < np.inf for it in values) and any(values)):
        raise InputError(
            f"weights is {weights!r:.60}. Give a dictionary from the sources' names to numbers "
            "from 0 up, not all of them 0."
        )
    return np.array(values, float)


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


class Scaling:
    """Gives a source's rows a length of about 1, and a protein that it lacks a row of zeros.

    Dense columns are standardised over the training `proteins`, and a missing value becomes the
    mean. Sparse rows are divided by their length.
    """

    def __init__(self, source: Source, proteins: Ids) -> None:
        if isinstance(source, Network):
            source = source.as_features()
        self.features = source
        if not source.is_sparse:
            values = np.ma.masked_invalid(source.align(proteins).values)
            self.means = values.mean(axis=0, dtype=float).filled(0)
            varies = np.ma.filled(values.max(axis=0) > values.min(axis=0), False)
            spreads = values.std(axis=0, dtype=float).filled(0) * np.sqrt(varies.sum())
            self.factors = np.divide(1, spreads, out=np.zeros_like(spreads), where=varies)

    def __call__(self, proteins: Ids) -> Any:
        values = self.features.align(proteins).values  # a copy
        if self.features.is_sparse:
            values.data[np.isnan(values.data)] = 0
            return sparse.csr_array(normalize(values, copy=False))
        values -= self.means
        values *= self.factors
        values[np.isnan(values)] = 0
        return values


class SourceTransformer(TransformerMixin, BaseEstimator):
    """The first step of a pipeline whose `X` lists proteins by id."""

    sources: Any

    def _training_ids(self, X: Any, Y: Any) -> Ids:
        ids = protein_ids(X)
        if isinstance(Y, Annotations) and Y.proteins != tuple(ids):
            raise InputError("A pipeline takes the labels in the order of X. Pass Y.align(X).")
        for name, source in checked_sources(self.sources).items():
            present(source, f"The source {name!r}", ids)
        return ids

    def __sklearn_tags__(self) -> Tags:
        return taking_ids(super().__sklearn_tags__())


class Concatenation(SourceTransformer):
    """Turns protein ids into the features of all `sources`, side by side.

    Each source is normalised by `Scaling`, so that neither its units nor its width matter.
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
        self.scalings_ = {name: Scaling(source, ids) for name, source in self.sources.items()}
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        ids, factors = protein_ids(X), np.sqrt(self.weights_).tolist()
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
