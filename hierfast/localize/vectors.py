"""GO vectors, from a protein's own terms and those of its homologs, and their weights."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, eye_array
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.sparsefuncs_fast import inplace_csr_row_normalize_l2
from sklearn.utils.validation import check_is_fitted

from hierfast.core.checks import require_choice, require_count
from hierfast.core.containers import (
    Annotations,
    Doubles,
    Mask,
    Positions,
    TermMatrix,
    as_id_tuple,
    expand_to_ontology,
    get_indexer,
    take,
)
from hierfast.core.protein_ids import ProteinIndex, protein_key
from hierfast.core.ranking import filter_pairs, row_indices, top_k_per_row, with_values
from hierfast.errors import InputError
from hierfast.io.hits import Hits
from hierfast.learn.base import MatrixLike
from hierfast.localize.base import check_vectors, dense_labels, proteins_per_term
from hierfast.metrics.measures import ratio
from hierfast.ontology import Ontology

_COMPONENT, _COMPONENT_ROOT = "cellular_component", "GO:0005575"

SOURCES = ("own", "homologs", "both", "either")

_MIN_PHI = 1e-6  # a weight of 0 would mean that no training protein has the term


@dataclass(repr=False, eq=False)
class GOVectors(TransformerMixin, BaseEstimator):
    """A transformer from protein ids to sparse vectors over the terms seen in training.

    A protein's vector is the weighted mean of its own and its homologs', as far as it has those.
    A linear model's score is therefore the weighted mean of their scores. A protein that has
    neither gets a row of zeros.

    A protein's own cellular-component terms would give its location away, so they are left out,
    and so are its hits on itself. Those terms would also reach the model if a held-out protein
    were the homolog of a training protein. So `fit_transform` ignores hits on any query of `hits`
    that is not a training protein.

    Parameters
    ----------
    annotations : Annotations or Scores
        The terms of the reference proteins, not propagated. `Scores` hold the number of
        annotations to each term.
    ontology : Ontology
        The Gene Ontology.
    hits : Hits, optional
        A search of the proteins to train on and to predict, against the reference.
    source : {"own", "homologs", "both", "either"}
        Whose terms make a vector. The first three are the cases 1 to 3 of Wan and Mak (2015).
        "either" takes the protein's own vector, or its homologs' if that is empty, as AD-SVM does.
    n_homologs : int
        How many of the best hits that have a usable term to take.
    fusion : sequence of float, optional
        A weight for each homolog, after one for the protein itself under "both". By default
        they are equal.
    frequency : bool
        Whether to count the annotations to each term, in place of giving 0 or 1.
    ancestors : bool
        Whether an annotation also counts for the ancestors of its term. Roots never count.
    identical_hits : bool
        Whether a hit of 100% identity is a homolog, and not the protein under another name.
    chapter_protocol : bool
        Whether to keep a protein's own cellular-component terms and all hits, as the experiments
        of Wan and Mak (2015) did. This inflates accuracy.
    terms : sequence of str, optional
        The columns, in place of the terms seen in training.

    Attributes
    ----------
    terms_ : tuple of str
        The term of each column.
    """

    annotations: TermMatrix
    ontology: Ontology
    hits: Hits | None = None
    _: KW_ONLY
    source: str = "own"
    n_homologs: int = 1
    fusion: Sequence[float] | None = None
    frequency: bool = True
    ancestors: bool = False
    identical_hits: bool = False
    chapter_protocol: bool = False
    terms: Sequence[str] | None = None

    def fit(self, X: Iterable[str], y: object = None) -> Self:
        """Find the terms of the training proteins.

        Parameters
        ----------
        X : iterable of str
            The ids of the training proteins.
        y : object, optional
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        if self.terms is None:
            self.fit_transform(X)
        else:
            self.terms_: tuple[str, ...] = tuple(map(self.ontology.resolve, self.terms))
        return self

    def fit_transform(self, X: Iterable[str], y: object = None) -> csr_array:
        """Find the terms of the training proteins, and make the vectors to train on.

        Parameters
        ----------
        X : iterable of str
            The ids of the training proteins.
        y : object, optional
            Ignored.

        Returns
        -------
        csr_array of shape (n_proteins, n_terms)
            The vectors, without the terms of any protein that may be held out.
        """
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

    def transform(self, X: Iterable[str]) -> csr_array:
        """Make the vectors to predict from.

        Parameters
        ----------
        X : iterable of str
            The ids of the proteins.

        Returns
        -------
        csr_array of shape (n_proteins, n_terms)
            The vectors, over `terms_`.
        """
        check_is_fitted(self)
        return self._vectors(X, self.ontology.locate(self.terms_), is_training=False)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Name the columns of the vectors.

        Parameters
        ----------
        input_features : object, optional
            Ignored.

        Returns
        -------
        ndarray of str
            The ids in `terms_`.
        """
        check_is_fitted(self)
        return np.array(self.terms_, object)

    def _vectors(
        self, X: Iterable[str], columns: NDArray[np.integer], is_training: bool
    ) -> csr_array:
        proteins, fusion, ontology = as_id_tuple(X), self._fusion_weights(), self.ontology
        counts = csr_array(self.annotations.values, dtype=np.float64)
        reference = TermMatrix(counts, self.annotations.proteins, self.annotations.terms)
        counts = expand_to_ontology(reference, ontology, report=is_training).values
        # A row for each term, with a 1 in each column that an annotation to it counts for.
        to_columns: Any = eye_array(len(ontology), format="csr")
        if self.ancestors:
            to_columns = to_columns + ontology.parent_csr.transitive().to_csr(float)
        to_columns = to_columns[:, columns]
        total, weight = csr_array((len(proteins), len(columns))), np.zeros(len(proteins))
        if self.source != "homologs":
            is_kept = np.ones(len(ontology)) if self.chapter_protocol else ~_is_component(ontology)
            to_kept = _scale_rows(to_columns, is_kept) @ diags_array(is_kept[columns] * 1.0)
            own = take(counts, ProteinIndex(reference.proteins).find(proteins))
            total = fusion[0] * self._counts_or_presence(own @ to_kept)
            weight = fusion[0] * (total.sum(axis=1) > 0)
        if self.source != "own":
            is_annotated = counts @ to_columns.sum(axis=1) > 0
            homologs = self._homolog_weights(proteins, is_annotated, fusion[1:], is_training)
            if self.source == "either":
                homologs = _scale_rows(homologs, weight == 0)
            used = np.unique(homologs.indices)
            total = total + homologs[:, used] @ self._counts_or_presence(counts[used] @ to_columns)
            weight = weight + homologs.sum(axis=1)
        vectors = _scale_rows(total, ratio(1, weight))
        vectors.sort_indices()
        return vectors

    def _counts_or_presence(self, counts: csr_array) -> csr_array:
        return counts if self.frequency else (counts > 0).astype(np.float64)

    def _fusion_weights(self) -> Doubles:
        """The weights of the protein itself and of each homolog."""
        require_choice("source", self.source, *SOURCES)
        require_count("n_homologs", self.n_homologs)
        size = self.n_homologs + (self.source == "both")
        weights = np.ones(size) if self.fusion is None else np.asarray(self.fusion, np.float64)
        if weights.shape != (size,) or not ((weights > 0) & (weights < 1e15)).all():
            raise InputError(f"fusion is {self.fusion!r}. Give a list of {size} positive weights.")
        return weights if self.source == "both" else np.append(1, weights)

    def _homolog_weights(
        self, proteins: Sequence[str], is_annotated: Mask, weights: Doubles, is_training: bool
    ) -> csr_array:
        """A row for each protein, with `weights` at its best hits among the reference proteins."""
        if (hits := self.hits) is None:
            raise InputError(f"The source {self.source!r} needs homologs. Give hits.")
        queries = ProteinIndex(hits.proteins).find(proteins)
        references = ProteinIndex(self.annotations.proteins).find(hits.subjects)
        is_kept = np.append(is_annotated, False)[references[hits.values.indices]]
        if not self.chapter_protocol:
            is_kept &= ~self._would_leak(hits, queries if is_training else None)
        by_id = np.argsort(hits.subjects)  # so that ties do not depend on the order of the file
        best = top_k_per_row(filter_pairs(hits.values, is_kept)[:, by_id], len(weights))
        rows, columns = row_indices(best), references[by_id[best.indices]]
        ranks = np.arange(best.nnz) - best.indptr[rows]
        shape = len(hits.proteins), len(is_annotated)
        return csr_array(take(csr_array((weights[ranks], (rows, columns)), shape), queries))

    def _would_leak(self, hits: Hits, training: Positions | None) -> Mask:
        """Whether each hit is on its own query, or on any query outside the `training` rows."""
        # Ids that may name the same protein get the same number.
        keys = [protein_key(it) for it in (*hits.proteins, *hits.subjects)]
        numbers = get_indexer(list(dict.fromkeys(keys)), keys)
        queries, subjects = np.split(numbers, [len(hits.proteins)])
        pairs = hits.values.tocoo()
        is_self: Mask = queries[pairs.row] == subjects[pairs.col]
        if hits.identity is not None and not self.identical_hits:
            is_self |= hits.identity.data >= 1
        if training is None:
            return is_self
        is_other = ~np.isin(np.arange(len(queries)), training)
        aliases = subjects[pairs.col[is_self & is_other[pairs.row]]]
        is_held_out: Mask = np.isin(subjects, np.append(queries[is_other], aliases))[pairs.col]
        return is_self | is_held_out


class TermWeights(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A weight for each term, which is 0 if no training protein has it.

    Parameters
    ----------
    weighting : {"none", "idf", "phi"}
        For a term that `m` of `n` proteins have, "idf" is ``1 + log((1 + n) / (1 + m))``.
        "phi" is the square root of its largest absolute correlation with a location. It
        learns from the labels, so it belongs inside the folds.
    normalise : bool
        Whether to scale each weighted vector to a length of 1.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
        The weight of each term.
    """

    def __init__(self, weighting: str = "none", *, normalise: bool = True) -> None:
        self.weighting = weighting
        self.normalise = normalise

    def fit(self, X: MatrixLike, y: "MatrixLike | None" = None) -> Self:
        """Learn the weights.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The training proteins' vectors.
        y : array-like or sparse matrix of shape (n_proteins, n_locations), optional
            Their locations as 0 and 1, which only "phi" needs.

        Returns
        -------
        self
            The fitted transformer.
        """
        require_choice("weighting", self.weighting, "none", "idf", "phi")
        X = check_vectors(self, X, reset=True)
        self.weights_ = (proteins_per_term(X) > 0).astype(np.float64)
        if self.weighting == "idf":
            self.weights_ *= TfidfTransformer().fit(X).idf_
        elif self.weighting == "phi":
            self.weights_ *= np.sqrt(_largest_phi(X, y).clip(_MIN_PHI))
        return self

    def transform(self, X: MatrixLike) -> csr_array:
        """Weight the vectors.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The proteins' vectors.

        Returns
        -------
        csr_array of shape (n_proteins, n_features)
            The weighted vectors.
        """
        check_is_fitted(self)
        return apply_weights(check_vectors(self, X, reset=False), self.weights_, self.normalise)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def slim_locations(annotations: TermMatrix, ontology: Ontology, slim: Iterable[str]) -> Annotations:
    """Map each annotation to the nearest cellular components of `slim` at or above its term.

    A protein in the mitochondrial matrix is then in the mitochondrion, but not in the cytoplasm
    unless it is annotated so.

    Parameters
    ----------
    annotations : Annotations or Scores
        The proteins' terms, as a sparse matrix that is not propagated.
    ontology : Ontology
        The Gene Ontology.
    slim : iterable of str
        The terms that count as locations. Roots and terms of other aspects are ignored.

    Returns
    -------
    Annotations
        A column for each location, and a row for each protein that has one.
    """
    terms = np.unique(np.fromiter(map(ontology.index, slim), np.intp))
    terms = terms[_is_component(ontology)[terms] & (ontology.depths[terms] > 0)]
    if not len(terms):
        raise InputError("The slim has no cellular component below the root. Give one that has.")
    above = ontology.parent_csr.transitive().to_csr(float)[:, terms]
    at_or_above = above + eye_array(len(ontology), format="csr")[:, terms]
    nearest = (at_or_above > 0) > (at_or_above @ above[terms] > 0)
    located = (expand_to_ontology(annotations, ontology).values > 0) @ nearest
    rows = np.flatnonzero(located.sum(axis=1))
    proteins = [annotations.proteins[row] for row in rows.tolist()]
    return Annotations(located[rows], proteins, [ontology.terms[term] for term in terms])


def apply_weights(X: csr_array, weights: Doubles, normalise: bool) -> csr_array:
    """Multiply the columns of `X` by `weights`, and if `normalise`, scale its rows to length 1."""
    weighted: csr_array = with_values(X, X.data * weights[X.indices])
    if normalise:
        inplace_csr_row_normalize_l2(weighted)
    return weighted


def _largest_phi(X: csr_array, Y: "MatrixLike | None") -> Doubles:
    """The largest absolute correlation of each term's presence with any location."""
    if Y is None:
        raise InputError("The weighting 'phi' learns from labels. Call fit(X, Y).")
    labels = dense_labels(Y).astype(np.float64)
    check_consistent_length(X, labels)
    n, n_with_term, n_located = len(labels), proteins_per_term(X)[:, None], labels.sum(axis=0)
    covariance = n * (X.astype(bool).T @ labels) - n_with_term * n_located
    deviations = np.sqrt(n_with_term * (n - n_with_term) * (n_located * (n - n_located)))
    return np.asarray(ratio(np.abs(covariance), deviations).max(axis=1))


def _is_component(ontology: Ontology) -> Mask:
    """Whether each term is a cellular component."""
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


def _scale_rows(matrix: csr_array, factors: Doubles | Mask) -> csr_array:
    """Each row times its factor, without stored zeros."""
    return csr_array(diags_array(np.asarray(factors, np.float64)) @ matrix)
