"""GO vectors, from a protein's own terms and those of its homologs, and their weights."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, eye_array
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from hierfast.core.checks import require_choice, require_count
from hierfast.core.containers import (
    Annotations,
    Doubles,
    Positions,
    TermMatrix,
    as_id_tuple,
    expand_to_ontology,
    take,
)
from hierfast.core.protein_ids import ProteinIndex, protein_key
from hierfast.core.ranking import row_indices, with_values
from hierfast.errors import InputError
from hierfast.io.hits import Hits
from hierfast.localize.base import Sets, checked_vectors, location_sets, proteins_with
from hierfast.metrics.measures import ratio
from hierfast.ontology import Ontology

_COMPONENT, _COMPONENT_ROOT = "cellular_component", "GO:0005575"

SOURCES = ("own", "homologs", "both", "either")

_LEAST_PHI = 1e-6  # so that a term that was seen stays seen


def slim_locations(annotations: TermMatrix, ontology: Ontology, slim: Iterable[str]) -> Annotations:
    """Map each annotation to the nearest cellular components of `slim` at or above its term.

    A protein in the mitochondrial matrix is then in the mitochondrion, but not in the cytoplasm
    unless it is annotated so. Roots, other aspects and proteins without a location are left out.
    """
    terms = np.unique(np.fromiter(map(ontology.index, slim), np.intp))
    terms = terms[components(ontology)[terms] & (ontology.depths[terms] > 0)]
    if not len(terms):
        raise InputError("The slim has no cellular component below the root. Give one that has.")
    above = ancestor_matrix(ontology)[:, terms]
    reached = above + eye_array(len(ontology), format="csr")[:, terms]
    nearest = (reached > 0) > (reached @ above[terms] > 0)
    located = (expand_to_ontology(annotations, ontology).values > 0) @ nearest
    rows = np.flatnonzero(located.sum(axis=1))
    proteins = [annotations.proteins[row] for row in rows.tolist()]
    return Annotations(located[rows], proteins, [ontology.terms[term] for term in terms])


def components(ontology: Ontology) -> Sets:
    """Which terms are cellular components."""
    is_component = np.array(ontology.aspects) == _COMPONENT
    if _COMPONENT_ROOT in ontology:
        below = ontology.locate([_COMPONENT_ROOT, *ontology.descendants(_COMPONENT_ROOT)])
        is_component[below] = True
    elif not {_COMPONENT, "biological_process", "molecular_function"} & set(ontology.aspects):
        raise InputError(
            "This ontology does not say which terms are cellular components, and those give a "
            "protein's location away. Give GO as an OBO file."
        )
    return np.asarray(is_component)


def ancestor_matrix(ontology: Ontology) -> Any:
    """A row for each term, with a 1 at each of its ancestors."""
    return ontology.parent_csr.transitive().to_csr(float)


class GOVectors(TransformerMixin, BaseEstimator):
    """Turns protein ids into sparse vectors over the terms seen in training.

    A protein's vector is the weighted mean of those that it has, so a linear model's score is
    the weighted mean of their scores. A protein that has none gets a row of zeros.

    Its own cellular-component terms would give its location away, so they stay out, and so do
    hits on itself. They would also reach the model as a training protein's homolog's terms. So
    `fit_transform` passes over the other queries of `hits`, which may be held out.

    Parameters
    ----------
    annotations : Annotations, or Scores from `read_term_counts`
        The reference, as it stands in the file.
    ontology : Ontology
    hits : Hits, optional
        Of the proteins to train on and to predict, against the reference.
    source : {"own", "homologs", "both", "either"}
        The first three are the cases 1 to 3 of Wan and Mak (2015). "either" is AD-SVM's way:
        the protein's own vector, or if that is empty, its homologs'.
    n_homologs : int
        How many of the best hits that have a usable term to take.
    fusion : sequence of float, optional
        A weight for each homolog, after one for the protein itself under "both". Default: equal.
    frequency : bool
        Count the annotations to each term, in place of 0 or 1.
    ancestors : bool
        An annotation also counts for the ancestors of its term. Roots never count.
    identical_hits : bool
        Take a hit of 100% identity for a homolog, and not for the protein under another name.
    chapter_protocol : bool
        Keep own cellular-component terms and all hits, as published. This inflates accuracy.
    terms : sequence of str, optional
        The columns, in place of the terms seen in training.

    Attributes
    ----------
    terms_ : tuple of str
    """

    terms_: tuple[str, ...]

    def __init__(
        self,
        annotations: TermMatrix,
        ontology: Ontology,
        hits: Hits | None = None,
        *,
        source: str = "own",
        n_homologs: int = 1,
        fusion: Sequence[float] | None = None,
        frequency: bool = True,
        ancestors: bool = False,
        identical_hits: bool = False,
        chapter_protocol: bool = False,
        terms: Sequence[str] | None = None,
    ) -> None:
        self.annotations = annotations
        self.ontology = ontology
        self.hits = hits
        self.source = source
        self.n_homologs = n_homologs
        self.fusion = fusion
        self.frequency = frequency
        self.ancestors = ancestors
        self.identical_hits = identical_hits
        self.chapter_protocol = chapter_protocol
        self.terms = terms

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        """Find the terms of the training proteins, whose ids are `X`."""
        if self.terms is None:
            self.fit_transform(X)
        else:
            self.terms_ = tuple(map(self.ontology.resolve, self.terms))
        return self

    def fit_transform(self, X: Iterable[str], y: Any = None) -> Any:
        """The vectors to train on."""
        ontology = self.ontology
        if self.terms is not None:
            return self._vectors(X, ontology.locate(self.fit(X).terms_), is_training=True)
        columns = np.flatnonzero((ontology.depths > 0) | (ontology.child_csr.counts == 0))
        vectors = self._vectors(X, columns, is_training=True)
        if not len(seen := np.unique(vectors.indices)):
            raise InputError(
                "No training protein has a usable term. Check that the proteins, their hits and "
                "the annotations have the same kind of id."
            )
        self.terms_ = tuple(ontology.terms[term] for term in columns[seen])
        return vectors[:, seen]

    def transform(self, X: Iterable[str]) -> Any:
        """A CSR array of shape (n_proteins, len(terms_))."""
        check_is_fitted(self)
        return self._vectors(X, self.ontology.locate(self.terms_), is_training=False)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        check_is_fitted(self)
        return np.array(self.terms_, object)

    def _vectors(self, X: Iterable[str], columns: NDArray[Any], is_training: bool) -> Any:
        proteins, fusion, ontology = as_id_tuple(X), self._weights(), self.ontology
        counts = csr_array(self.annotations.values, dtype=np.float64)
        reference = TermMatrix(counts, self.annotations.proteins, self.annotations.terms)
        counts = expand_to_ontology(reference, ontology, report=is_training).values
        reach: Any = eye_array(len(ontology), format="csr")
        if self.ancestors:
            reach = reach + ancestor_matrix(ontology)
        reach = reach[:, columns]
        total, weight = csr_array((len(proteins), len(columns))), np.zeros(len(proteins))
        if self.source != "homologs":
            is_kept = np.ones(len(ontology)) if self.chapter_protocol else ~components(ontology)
            own_reach = _scaled(reach, is_kept) @ diags_array(is_kept[columns] * 1.0)
            own = take(counts, ProteinIndex(reference.proteins).find(proteins))
            total = fusion[0] * self._counted(own @ own_reach)
            weight = fusion[0] * (total.sum(axis=1) > 0)
        if self.source != "own":
            is_annotated = counts @ reach.sum(axis=1) > 0
            shares = self._homologs(proteins, is_annotated, fusion[1:], is_training)
            if self.source == "either":
                shares = _scaled(shares, weight == 0)
            used = np.unique(shares.indices)
            total = total + shares[:, used] @ self._counted(counts[used] @ reach)
            weight = weight + shares.sum(axis=1)
        vectors = _scaled(total, ratio(1, weight))
        vectors.sort_indices()
        return vectors

    def _counted(self, counts: Any) -> Any:
        return counts if self.frequency else (counts > 0).astype(np.float64)

    def _weights(self) -> Doubles:
        """The weights of the protein itself and of each homolog."""
        require_choice("source", self.source, *SOURCES)
        require_count("n_homologs", self.n_homologs)
        size = self.n_homologs + (self.source == "both")
        weights = np.ones(size) if self.fusion is None else np.asarray(self.fusion, np.float64)
        if weights.shape != (size,) or not ((weights > 0) & (weights < 1e15)).all():
            raise InputError(f"fusion is {self.fusion!r}. Give a list of {size} positive weights.")
        return weights if self.source == "both" else np.append(1, weights)

    def _homologs(
        self, proteins: Sequence[str], is_annotated: Sets, weights: Doubles, is_training: bool
    ) -> Any:
        """Each protein's weight on each row of the reference."""
        if (hits := self.hits) is None:
            raise InputError(f"The source {self.source!r} needs homologs. Give hits.")
        queries, pairs = ProteinIndex(hits.proteins).find(proteins), hits.values.tocoo()
        rows = ProteinIndex(self.annotations.proteins).find(hits.subjects)
        is_kept = np.append(is_annotated, False)[rows[pairs.col]]
        if not self.chapter_protocol:
            is_kept &= ~self._would_leak(hits, queries if is_training else None)
        query, subject, bits = pairs.row[is_kept], pairs.col[is_kept], pairs.data[is_kept]
        alphabetical = np.argsort(np.argsort(hits.subjects))
        order = np.lexsort((alphabetical[subject], -bits, query))
        query, subject = query[order], subject[order]
        rank = np.arange(len(query)) - np.searchsorted(query, query)
        best = rank < len(weights)
        shape = len(hits.proteins), len(is_annotated)
        shares = csr_array((weights[rank[best]], (query[best], rows[subject[best]])), shape)
        return take(shares, queries)

    def _would_leak(self, hits: Hits, training: Positions | None) -> Sets:
        """Whether each hit is on its own query, or on any query outside the `training` rows."""
        pairs, (queries, subjects) = hits.values.tocoo(), _numbered(hits.proteins, hits.subjects)
        is_self: Sets = queries[pairs.row] == subjects[pairs.col]
        if hits.identity is not None and not self.identical_hits:
            is_self |= hits.identity.data >= 1
        if training is None:
            return is_self
        is_other = ~np.isin(np.arange(len(queries)), training)
        aliases = subjects[pairs.col[is_self & is_other[pairs.row]]]
        is_held_out: Sets = np.isin(subjects, np.append(queries[is_other], aliases))[pairs.col]
        return is_self | is_held_out


def _numbered(*sides: Sequence[str]) -> list[NDArray[np.intp]]:
    """For each list of ids, numbers that are equal where the proteins may be."""
    numbers: dict[str, int] = {}
    return [
        np.array([numbers.setdefault(protein_key(it), len(numbers)) for it in ids], np.intp)
        for ids in sides
    ]


def _scaled(matrix: Any, factors: Any) -> Any:
    """Each row times its factor, without stored zeros."""
    return csr_array(diags_array(np.asarray(factors, np.float64)) @ matrix)


class TermWeights(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Multiplies each term by a weight, which is 0 if no training protein has it.

    Parameters
    ----------
    weighting : {"none", "idf", "phi"}
        For a term that `m` of `n` proteins have, "idf" is ``1 + log((1 + n) / (1 + m))``.
        "phi" is the square root of its largest absolute correlation with a location. It
        learns from the labels, so it belongs inside the folds.
    normalise : bool
        Then scale each vector to a length of 1.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
    """

    def __init__(self, weighting: str = "none", *, normalise: bool = True) -> None:
        self.weighting = weighting
        self.normalise = normalise

    def fit(self, X: Any, y: Any = None) -> Self:
        require_choice("weighting", self.weighting, "none", "idf", "phi")
        X = checked_vectors(self, X, reset=True)
        counts = proteins_with(X)
        self.weights_ = (counts > 0).astype(np.float64)
        if self.weighting == "idf":
            self.weights_ *= 1 + np.log((1 + X.shape[0]) / (1 + counts))
        elif self.weighting == "phi":
            self.weights_ *= np.sqrt(_largest_phi(X, y).clip(_LEAST_PHI))
        return self

    def transform(self, X: Any) -> Any:
        """The weighted vectors, as a CSR array."""
        check_is_fitted(self)
        return weighted(checked_vectors(self, X, reset=False), self.weights_, self.normalise)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def weighted(X: Any, weights: Doubles, normalise: bool) -> Any:
    """CSR `X` times the `weights` of its columns, perhaps with rows of length 1."""
    values = X.data * weights[X.indices]
    if normalise:
        rows = row_indices(X)
        values = ratio(values, np.sqrt(np.bincount(rows, values**2))[rows])
    return with_values(X, values)


def _largest_phi(X: Any, Y: Any) -> Doubles:
    if Y is None:
        raise InputError("The weighting 'phi' learns from labels. Call fit(X, Y).")
    labels = location_sets(Y).astype(np.float64)
    check_consistent_length(X, labels)
    n, having, located = len(labels), proteins_with(X)[:, None], labels.sum(axis=0)
    covariance = n * (X.astype(bool).T @ labels) - having * located
    spread = np.sqrt(having * (n - having) * (located * (n - located)))
    return np.asarray(ratio(np.abs(covariance), spread).max(axis=1))
