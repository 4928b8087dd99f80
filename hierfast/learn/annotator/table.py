"""The source that learns from a row of numbers for each protein."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array, issparse, vstack
from sklearn.preprocessing import normalize

from hierfast.errors import InputError, examples
from hierfast.io.features import Features
from hierfast.io.protein_ids import ProteinIndex
from hierfast.io.scores.npy import numbered
from hierfast.labelled import places_of
from hierfast.learn.annotator.data import Data
from hierfast.learn.annotator.findings import Finding
from hierfast.learn.annotator.linear import Linear
from hierfast.learn.sparse_rows import strongest, with_values
from hierfast.ranking import filter_pairs

logger = logging.getLogger(__name__)

_FAR_OFF = 6  # standard deviations, as the root mean square over a protein's columns
_BLOCK_PAIRS = 1 << 23


@dataclass(frozen=True)
class Table:
    """Embeddings, features, or the rows of a network: nearest neighbours and a linear model.

    Attributes
    ----------
    kind : {"embeddings", "features", "networks"}
    n_columns : int
    names : sequence of str
        Of those columns that tell the reference proteins apart.
    centre, scale : ndarray of shape (n_names,)
        Dense columns are standardised. Sparse ones weigh more the rarer they are.
    rows : ndarray
        The reference proteins that have features.
    points : dense or CSR array of shape (n_rows, n_names)
        Their features, scaled.
    """

    least_frequency: ClassVar[float] = 0

    name: str
    kind: str
    n_columns: int
    names: Sequence[str]
    centre: NDArray[np.float64]
    scale: NDArray[np.float64]
    n_reference: int
    rows: NDArray[np.intp]
    points: Any
    linear: Linear | None = None

    @classmethod
    def of(cls, name: str, kind: str, data: Data, reference: Sequence[str]) -> Table:
        rows = np.flatnonzero(data.tables[name].has(reference))
        known = data.tables[name].align([reference[row] for row in rows.tolist()])
        values = known.values
        if known.is_sparse:
            uses = np.bincount(values.indices, minlength=values.shape[1])
            used = np.flatnonzero(uses)
            centre, scale = np.zeros(len(used)), np.log1p(len(rows) / uses[used])
        else:
            used = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
            centre, spread = (f(values[:, used], 0, float) for f in (np.nanmean, np.nanstd))
            scale = 1 / spread
        if not len(used):
            raise InputError(f"{name} is the same for all annotated proteins. Leave it out.")
        names = [known.names[column] for column in used.tolist()]
        table = cls(
            name, kind, len(known.names), names, centre, scale, len(reference), rows, values[:0]
        )
        return replace(table, points=table.features(data, known.proteins)[0])

    @property
    def is_embedding(self) -> bool:
        return self.kind == "embeddings" and not issparse(self.points)

    def features(self, data: Data, proteins: Sequence[str]) -> tuple[Any, NDArray[np.bool_]]:
        """Rows with a length of about 1, and whether each of `proteins` has one."""
        given = data.tables.get(self.name) or Features(self.points[:0], (), self.names)
        aligned = given.align(proteins, self.names)
        values, present = aligned.values, aligned.has(proteins)
        if issparse(self.points):
            values = csr_array(values if aligned.is_sparse else np.nan_to_num(values))
            weighted = with_values(values, values.data * self.scale[values.indices])
            return normalize(weighted).astype(np.float32), present
        standard = (values.toarray() if aligned.is_sparse else values) - self.centre
        standard = np.nan_to_num(standard * self.scale, copy=False).clip(-10, 10)
        return (standard / len(self.names) ** 0.5).astype(np.float32), present

    def find(self, data: Data, queries: Sequence[str], n: int, n_jobs: int | None) -> Finding:
        assert self.linear
        features, present = self.features(data, queries)
        step = _BLOCK_PAIRS // len(self.rows) + 1
        starts = range(0, len(queries), step)
        near = vstack([self._nearest(features[at : at + step], n) for at in starts], format="csr")
        shape = len(queries), self.n_reference
        similarity = csr_array((near.data, self.rows[near.indices], near.indptr), shape)
        return Finding(similarity, probabilities=self.linear(features, present)).only(present)

    def _nearest(self, features: Any, n: int) -> Any:
        """``exp(-2 * distance ** 2)`` to the `n` nearest points that share any feature."""
        products = features @ self.points.T
        if not isinstance(products, np.ndarray):
            near = strongest(filter_pairs(products, products.data > 0), n)
            return with_values(near, np.exp(4 * (near.data - 1)))
        products -= np.einsum("ij,ij->i", self.points, self.points) / 2
        n = min(n, products.shape[1])
        columns = np.argpartition(products, -n, axis=1)[:, -n:]
        squares = (features**2).sum(axis=1)[:, None] - 2 * np.take_along_axis(products, columns, 1)
        values = np.exp(-2 * squares.clip(0, 40)).ravel()
        return csr_array((values, columns.ravel(), np.arange(len(columns) + 1) * n), products.shape)

    def respelt(self, given: Features) -> Features:
        """A network's columns are proteins, and so take the spelling that was learned."""
        if self.kind != "networks":
            return given
        spelt = ProteinIndex(self.names).spellings(given.names)
        names = list(dict.fromkeys(spelt))
        merging = eye_array(len(names), dtype=given.values.dtype, format="csr")
        return Features(given.values @ merging[places_of(spelt, names)], given.proteins, names)

    def require_like(self, given: Features) -> None:
        """Refuse features of another kind than those that were learned from."""
        remedy, width = f"Give {self.kind} of the kind it was trained on.", len(given.names)
        goes_by_place = self.is_embedding or given.names == numbered(0, width)
        if goes_by_place and not given.is_sparse and width != self.n_columns:
            raise InputError(
                f"The matrix given for {self.name!r} has {width:,} columns, but the model learned "
                f"from {self.n_columns:,}. {remedy}"
            )
        missing = list(compress(self.names, places_of(self.names, given.names) < 0))
        if given.is_sparse and issparse(self.points):
            if len(missing) == len(self.names):
                logger.warning("The model has seen none of the names in %s. %s", self.name, remedy)
        elif missing:
            raise InputError(
                f"The {self.kind} given for {self.name!r} lack columns that the model learned "
                f"from ({examples(missing)}). {remedy}"
            )
        elif not issparse(self.points):
            sample = self.features(Data(tables={self.name: given}), given.proteins[:1000])[0]
            if np.median(np.linalg.norm(sample, axis=1)) > _FAR_OFF:
                raise InputError(
                    f"The {self.kind} given for {self.name!r} lie far outside the values that the "
                    f"model learned from. {remedy}"
                )
