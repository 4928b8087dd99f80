"""What `Concatenation` and `KernelSum` share: the sources' weights and normalised rows."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hierfast.errors import InputError
from hierfast.io.features.networks import Network
from hierfast.learn.by_id import (
    Source,
    by_source,
    checked_sources,
    present,
    report_unknown,
    taking_ids,
)
from hierfast.learn.rows import Ids, protein_ids, row_names


def source_weights(weights: Any, sources: Mapping[str, Source]) -> NDArray[np.float64]:
    """A weight for each source, from a dictionary in which 1 is the default."""
    values = by_source(weights, sources, "weights", 1.0)
    if not (all(isinstance(it, Real) and 0 <= float(it) < np.inf for it in values) and any(values)):
        raise InputError(
            f"weights is {weights!r:.60}. Give a dictionary from the sources' names to numbers "
            "from 0 up, not all of them 0."
        )
    return np.array(values, float)


class UnitRows:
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
        if row_names(Y) not in ((), tuple(ids)):
            raise InputError(
                "A pipeline takes the labels in the order of X. Pass Y.align(X), or Y.loc[X]."
            )
        for name, source in checked_sources(self.sources).items():
            present(source, f"The source {name!r}", ids)
        return ids

    def _new_ids(self, X: Any) -> Ids:
        check_is_fitted(self)
        ids = protein_ids(X)
        report_unknown(self.sources.values(), ids)
        return ids

    def __sklearn_tags__(self) -> Tags:
        return taking_ids(super().__sklearn_tags__())
