"""The kinds of data that a model learns from, each as it is kept in the model."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array, issparse, vstack
from scipy.special import expit, logit
from sklearn.preprocessing import normalize

from hierfast.annotate.data import Data
from hierfast.annotate.stacking import LEAST_SCORE, Finding, Places
from hierfast.core.containers import Features, Floats, get_indexer, numbered_ids
from hierfast.core.protein_ids import ProteinIndex
from hierfast.core.ranking import filter_pairs, top_k_per_row, with_values
from hierfast.errors import InputError, examples
from hierfast.io.hits import Hits
from hierfast.learn.logistic import fit_logistic
from hierfast.learn.sequences import kmer_counts, search

_C = 10.0  # for features whose rows have a length of about 1
_TOLERANCE = 1e-3
_LEAST_POSITIVES = 5
_MOST_WEIGHTS = 1 << 25
_MOST_PRODUCTS = 1 << 36  # stored features times terms, which is the work of one step
_BLOCK_SCORES = 1 << 22

logger = logging.getLogger(__name__)

_FAR_OFF = 6  # standard deviations, as the root mean square over a protein's columns
_BLOCK_PAIRS = 1 << 23

_TERMINUS = 30  # residues; about the length of a signal peptide


@dataclass(frozen=True)
class Linear:
    """A column of `coef` for each of `terms`, which are places among `n_terms`."""

    terms: Places
    n_terms: int
    coef: Floats
    intercept: Floats

    def __post_init__(self) -> None:
        if not self.coef.shape[1:] == self.intercept.shape == self.terms.shape:
            raise ValueError("the weights do not fit their terms")
        if not ((self.terms >= 0) & (self.terms < self.n_terms)).all():
            raise ValueError("a weight is for no term")

    @classmethod
    def fit(
        cls,
        features: Any,
        labels: Mapping[str, Any],
        rows: NDArray[np.bool_],
        least_frequency: float,
        n_jobs: int | None,
    ) -> Linear:
        """Learn from these `rows`: in each aspect of `labels`, from those annotated in it.

        If there is no room for all terms, the most frequent are taken.
        """
        own_rows = [np.flatnonzero(rows & (np.diff(own.indptr) > 0)) for own in labels.values()]
        tasks = [(own[taken], taken) for own, taken in zip(labels.values(), own_rows, strict=True)]
        counts = np.array([own.sum(axis=0) for own, _ in tasks])
        least = np.array([[max(_LEAST_POSITIVES, least_frequency * len(r))] for r in own_rows])
        counts[counts < least] = 0
        room = min(_MOST_WEIGHTS // features.shape[1], _MOST_PRODUCTS // max(features.size, 1))
        counts[:, np.argsort(-counts.sum(axis=0), kind="stable")[room:]] = 0
        terms = np.flatnonzero(counts.any(axis=0))
        coef = np.zeros((features.shape[1], len(terms)), np.float32)
        intercept = np.zeros(len(terms), np.float32)
        for (own, taken), is_own in zip(tasks, counts[:, terms] > 0, strict=True):
            if is_own.any():
                weights, intercept[is_own] = fit_logistic(
                    features[taken], own[:, terms[is_own]], C=_C, tol=_TOLERANCE, n_jobs=n_jobs
                )
                coef[:, is_own] = weights.T
        return cls(terms, counts.shape[1], coef, intercept)

    def __call__(self, features: Any, present: NDArray[np.bool_]) -> Any:
        """The probabilities that reach `LEAST_SCORE`, for the rows that are `present`."""
        step, blocks = _BLOCK_SCORES // max(len(self.terms), 1) + 1, []
        for start in range(0, max(len(present), 1), step):
            odds = features[start : start + step] @ self.coef + self.intercept
            kept = (odds >= logit(LEAST_SCORE)) & present[start : start + step, None]
            rows, columns = np.nonzero(kept)
            pairs = expit(odds[kept]), (rows, self.terms[columns])
            blocks.append(csr_array(pairs, (len(odds), self.n_terms)))
        return vstack(blocks, format="csr")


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
            near = top_k_per_row(filter_pairs(products, products.data > 0), n)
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
        spelt = ProteinIndex(self.names).rename(given.names)
        names = list(dict.fromkeys(spelt))
        merging = eye_array(len(names), dtype=given.values.dtype, format="csr")
        return Features(given.values @ merging[get_indexer(names, spelt)], given.proteins, names)

    def require_like(self, given: Features) -> None:
        """Refuse features of another kind than those that were learned from."""
        remedy, width = f"Give {self.kind} of the kind it was trained on.", len(given.names)
        goes_by_place = self.is_embedding or given.names == numbered_ids(0, width)
        if goes_by_place and not given.is_sparse and width != self.n_columns:
            raise InputError(
                f"The matrix given for {self.name!r} has {width:,} columns, but the model learned "
                f"from {self.n_columns:,}. {remedy}"
            )
        missing = list(compress(self.names, get_indexer(given.names, self.names) < 0))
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


@dataclass(frozen=True)
class Homology:
    """The reference proteins and their sequences, which are empty if they were not given."""

    name: ClassVar[str] = "homology"

    proteins: Sequence[str]
    sequences: Sequence[str]

    def hits(self, data: Data, queries: Sequence[str], n_jobs: int | None, **options: Any) -> Hits:
        """The user's hits if there are any, and otherwise DIAMOND's."""
        if data.hits is not None:
            return data.hits.matched(queries, self.proteins)
        reference = dict(zip(self.proteins, self.sequences, strict=True))
        return search(data.sequences_of(queries), reference, n_jobs=n_jobs, **options)

    def find(self, data: Data, queries: Sequence[str], n: int, n_jobs: int | None) -> Finding:
        hits = self.hits(data, queries, n_jobs, max_hits=n)
        unknown = csr_array(hits.values.shape, dtype=np.float32)
        return Finding(hits.values, unknown if hits.identity is None else hits.identity)


@dataclass(frozen=True)
class Kmers:
    """A linear model of a sequence's residues, their pairs, its two ends and its length."""

    name: ClassVar[str] = "k-mers"
    least_frequency: ClassVar[float] = 0.01  # composition says nothing of rarer terms

    linear: Linear | None = None

    def features(self, data: Data, proteins: Sequence[str]) -> tuple[Floats, NDArray[np.bool_]]:
        sequences = list(data.sequences_of(proteins).values())
        lengths = np.fromiter(map(len, sequences), np.float32, len(sequences))
        ends = [[s[part] for s in sequences] for part in (np.s_[:_TERMINUS], np.s_[-_TERMINUS:])]
        counts = [kmer_counts(sequences, 1), kmer_counts(sequences, 2)]
        counts += [kmer_counts(end, 1) for end in ends]
        blocks = [np.sqrt(normalize(block, "l1").toarray()) for block in counts]
        return np.column_stack([*blocks, np.log1p(lengths) / 4]), counts[0].sum(axis=1) > 0

    def find(self, data: Data, queries: Sequence[str], n: int, n_jobs: int | None) -> Finding:
        assert self.linear
        return Finding(probabilities=self.linear(*self.features(data, queries)))


Source = Homology | Kmers | Table
