"""Chooses and weighs the training examples of each term."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array

from hierfast.core.checks import require_choice, require_positive, require_weights
from hierfast.core.containers import (
    Annotations,
    Doubles,
    Mask,
    Positions,
    as_id_tuple,
    check_sparse_indices,
    concat_batches,
    expand_to_ontology,
    take,
)
from hierfast.core.files import FilePath, label
from hierfast.core.propagation import propagate_matrix
from hierfast.core.protein_ids import ProteinIndex
from hierfast.errors import InputError, examples
from hierfast.io.annotations import annotation_rows
from hierfast.io.pairs import Pairs
from hierfast.io.records import Filter
from hierfast.learn.base import label_matrix
from hierfast.ontology import Ontology, Relation

# Dividing by this brings any weight below 1, as a score must be, and loses no digits.
_WEIGHT_SCALE = np.float32(2**50)


@dataclass(frozen=True)
class TermExamples:
    """The training set of every term. The first fields are those of `HierarchicalClassifier`.

    Calling it with some terms gives their examples' total weights, as `fit_logistic` takes them.
    `labels`, the NOT annotations in `negated`, and sparse `weights` are CSC arrays.
    """

    negatives: str
    class_weight: dict[int, float] | str | None
    resample: str | None
    ratio: float
    parents: Relation
    ancestors: Relation | None
    """Each term's ancestors below the roots, for exclusive negatives."""
    labels: Any
    negated: Any
    weights: Any
    seed: int

    def __post_init__(self) -> None:
        require_choice("negatives", self.negatives, "basic", "parent", "all-parents", "exclusive")
        require_choice("resample", self.resample or "under", "under", "over", "smote")
        require_positive("ratio", self.ratio)
        if isinstance(self.class_weight, dict) and self.class_weight.keys() <= {0, 1}:
            for weight in self.class_weight.values():
                require_positive("A class_weight", weight)
        elif self.class_weight not in (None, "balanced"):
            raise InputError(
                f'class_weight is {self.class_weight!r}. Give "balanced", or the weights of '
                "negatives and positives as in {0: 1, 1: 5}."
            )

    def __sizeof__(self) -> int:
        return int(self.labels.indices.nbytes)  # Dask sends what is large only once

    def __call__(self, terms: Positions) -> NDArray[np.float32]:
        sets = map(self.training_set, terms.tolist())
        return np.array([copies * weights for _, copies, weights in sets], np.float32).T

    def take(self, rows: Positions) -> Self:
        labels, negated = self.labels[rows], self.negated[rows]
        return replace(self, labels=labels, negated=negated, weights=self.weights[rows])

    def unbalanced(self, term: int) -> tuple[Mask, Doubles]:
        """Return the labels and weights before any balancing. A protein left out weighs 0."""
        labels = self._count([term]) > 0
        kept = labels | self._negatives(term, labels)
        kept[self.negated.indices[_column(self.negated, term)]] = True
        if isinstance(self.weights, np.ndarray):
            return labels, kept * self.weights[:, term].astype(float)
        weights, stored = np.ones(len(labels)), _column(self.weights, term)
        weights[self.weights.indices[stored]] = self.weights.data[stored]
        return labels, kept * weights

    def positive_rates(self) -> Doubles:
        """Compute the weighted fraction of positives among each term's examples."""
        sets = map(self.unbalanced, range(self.labels.shape[1]))
        return np.array([w[labels].sum() / (w.sum() or 1) for labels, w in sets])

    def training_set(self, term: int) -> tuple[Mask, Positions, Doubles]:
        """Return each protein's label, number of copies and weight per copy, after balancing."""
        labels, weights = self.unbalanced(term)
        copies = (weights > 0).astype(np.intp)
        if self.resample:
            self._resample(term, labels, copies)
        if self.class_weight == "balanced":
            totals = np.bincount(labels, copies * weights, 2)
            if totals.all():
                weights *= np.where(labels, *totals.mean() / totals[::-1])
        elif isinstance(self.class_weight, dict):
            weights *= np.where(labels, self.class_weight.get(1, 1), self.class_weight.get(0, 1))
        return labels, copies, weights

    def random(self, term: int) -> np.random.Generator:
        """Give each term its own generator, so that no draw depends on the order of work."""
        return np.random.default_rng([self.seed, term])

    def _resample(self, term: int, labels: Mask, copies: Positions) -> None:
        random = self.random(term)
        positives, negatives = np.flatnonzero(copies * labels), np.flatnonzero(copies * ~labels)
        if self.resample == "smote":
            negatives = negatives[self._in_parent(term)[negatives]]
        if not 0 < len(positives) < self.ratio * len(negatives):
            return
        if self.resample == "under":
            copies[random.permutation(negatives)[max(1, round(len(positives) / self.ratio)) :]] = 0
        else:
            each, extra = divmod(round(self.ratio * len(negatives)), len(positives))
            copies[positives] = each + (random.permutation(len(positives)) < extra)

    def _negatives(self, term: int, labels: Mask) -> Any:
        if self.negatives == "parent":
            return self._in_parent(term)
        if self.negatives == "all-parents":
            return self._count(self.parents[term]) == len(self.parents[term])
        if self.ancestors is not None:
            outside = self._count(self.ancestors[term]) == 0
            return outside if (outside > labels).any() else True
        return True

    def _in_parent(self, term: int) -> Mask:
        return self._count(self.parents[term]) >= min(1, len(self.parents[term]))

    def _count(self, terms: Any) -> Positions:
        """Count how many of `terms` each protein has."""
        counts = np.zeros(self.labels.shape[0], np.intp)
        for term in terms:
            counts[self.labels.indices[_column(self.labels, term)]] += 1
        return counts


def _column(matrix: Any, term: int) -> slice:
    return slice(matrix.indptr[term], matrix.indptr[term + 1])


def negative_labels(Y: Any, ontology: Ontology | None) -> Any:
    """Return the NOT annotations of `Y`, extended to all descendants, or None if it has none."""
    if not isinstance(Y, Annotations) or Y.negatives is None:
        return None
    if ontology is None:
        return label_matrix(Y.negatives)
    negated = label_matrix(expand_to_ontology(Y, ontology, report=False).negatives)
    ancestors = ontology.parent_csr.transitive().to_csr()
    return negated @ (ancestors + eye_array(len(ontology), dtype=bool)).T


def checked_weights(weights: Any, shape: tuple[int, int], columns: NDArray[np.integer]) -> Any:
    """Check a user's weights for labels of this `shape`, and return these `columns` of them."""
    if weights is None:
        return csr_array((shape[0], len(columns))).tocsc()
    if hasattr(weights, "tocsc"):
        require_weights(weights := check_sparse_indices(weights).tocsc(), shape, allow_zeros=True)
        weights = weights[:, columns]
        weights.sum_duplicates()
        return weights
    require_weights(weights := np.asarray(weights, np.float32), shape)
    if weights.ndim == 1:
        return np.broadcast_to(weights[:, None], (shape[0], len(columns)))
    return weights[:, columns]


def evidence_weights(
    path: FilePath,
    ontology: Ontology,
    proteins: Iterable[str],
    weights: Mapping[str, float],
    *,
    others: float = 1.0,
) -> csr_array:
    """Weigh annotations by their evidence codes, for `HierarchicalClassifier.fit`.

    A pair has the largest weight among its annotations and those of its descendants.

    Parameters
    ----------
    path : path
        A GAF or GPAD file, or a table of annotations with a column of evidence codes.
    ontology : Ontology
        Its terms are the columns.
    proteins : iterable of str
        The rows, in order.
    weights : mapping from evidence code to a positive weight
        Such as ``{"IEA": 0.3}``. The key ``"experimental"`` stands for those of CAFA's codes
        that have no weight of their own.
    others : float
        The weight of the other codes.

    Returns
    -------
    csr_array of shape (n_proteins, n_terms)
        The weight of each annotated pair of a protein and a term.
    """
    proteins, weight = as_id_tuple(proteins), _weight_of_row(weights, others)
    with Pairs(label(path), ontology) as pairs:
        for rows in annotation_rows(path, ontology, Filter(), proteins, needs="evidence"):
            values = rows.with_columns(weight=weight)["weight"].to_numpy()
            pairs.add(rows["protein"], rows["term"], values / _WEIGHT_SCALE)
        if not pairs.n_rows:
            raise InputError(f"{label(path)} annotates none of {examples(proteins)}. Use its ids.")
        direct = concat_batches(pairs.batches())
    direct = take(direct.values, ProteinIndex(direct.proteins).find(proteins))
    return csr_array(propagate_matrix(direct, ontology) * _WEIGHT_SCALE)


def _weight_of_row(weights: Mapping[str, float], others: float) -> pl.Expr:
    for code, weight in [*weights.items(), ("others", others)]:
        require_positive(f"The weight of {code}", weight)
    codes = sorted(weights, key=lambda code: code.lower() == "experimental")
    own = (
        pl.when(Filter(code).conditions()["evidence"]).then(float(weights[code])) for code in codes
    )
    return pl.coalesce(*own, float(others)).cast(pl.Float32)
