"""The base classes of the estimators, and the checks of their features and labels."""

from abc import ABC, abstractmethod
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, sparray, spmatrix
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import (
    Tags,
    _safe_indexing,
    check_array,
    check_consistent_length,
    get_tags,
    indexable,
)
from sklearn.utils.validation import check_is_fitted, validate_data

from hierfast.core.batches import row_slices
from hierfast.core.containers import (
    Annotations,
    Floats,
    Matrix,
    Positions,
    check_sparse_indices,
    check_unique,
    expand_to_ontology,
    numbered_ids,
)
from hierfast.core.folds import distinct_rows
from hierfast.core.propagation import propagate_matrix
from hierfast.core.protein_ids import ProteinIndex
from hierfast.core.sweep import Sweep
from hierfast.errors import InputError, examples
from hierfast.methods import HTD, Method
from hierfast.metrics import rank_terms
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids

Ids = NDArray[np.object_]

MatrixLike: TypeAlias = "ArrayLike | sparray | spmatrix"
"""An array, a data frame or a sparse matrix."""

Labels: TypeAlias = "MatrixLike | Annotations"

_ABOVE_ZERO, _BELOW_ONE = np.float32(1e-30), np.nextafter(np.float32(1), np.float32(0))
_MANY_LABELS = 512  # from here on, filling row by row is quicker than assigning whole columns


class MultilabelClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose `Y` has a 0/1 column for each label, and whose `X` may be sparse.

    A label that all training proteins have, or none, is constant, and nothing can be learned
    about it. `_find_learned` puts the indices of the others in `learned_`, a subclass scores
    only those in `_scores`, and `_with_constants` then puts the constant labels back.
    """

    classes_: Matrix
    learned_: NDArray[np.integer]

    def _begin_fit(self, X: Any, Y: Any) -> Any:
        """Forget an earlier fit, and return `Y` with its rows in the order of `X`."""
        if Y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._label_dtype = getattr(Y, "dtype", np.dtype(np.int8))
        self._label_names = column_names(Y)
        return align_rows(Y, X, self)

    def _find_learned(self, labels: Any) -> None:
        """Set `classes_`, `frequencies_` and `learned_` from dense or CSR boolean `labels`."""
        self.classes_ = np.arange(labels.shape[1])
        self.frequencies_ = labels.sum(axis=0) / labels.shape[0]
        self.learned_ = np.flatnonzero((self.frequencies_ > 0) & (self.frequencies_ < 1))

    def _scores(self, X: Any) -> Matrix:
        """Score the `learned_` labels, of which there is at least one, in a new array."""
        raise NotImplementedError

    def _learned_scores(self, X: Any) -> Matrix:
        """Call `_scores`, or return no columns if every label is constant."""
        return self._scores(X) if len(self.learned_) else np.empty((X.shape[0], 0), np.float32)

    def _constant_scores(self) -> Matrix:
        """Return each label's score if it is constant. The dtype is that of all scores."""
        return np.asarray(self.frequencies_, np.float32)

    def _with_constants(self, scores: Matrix) -> Matrix:
        """Expand the `learned_` labels' `scores` to a column for every label."""
        constants = self._constant_scores()
        if np.array_equal(self.learned_, np.arange(len(constants))):
            return scores.astype(constants.dtype, copy=False)
        result = np.empty((len(scores), len(constants)), constants.dtype)
        is_wide = len(constants) >= _MANY_LABELS
        for target, part in zip(result, scores, strict=True) if is_wide else [(result, scores)]:
            target[:] = constants
            target[..., self.learned_] = part
        return result

    def _test_labels(self, X: Any, Y: Any) -> Any:
        """Return the `label_matrix` to score `X` against. Its columns are those of training."""
        if self._label_names and column_names(Y) not in ((), self._label_names):
            raise InputError("The labels' columns differ from those in training. Give the same.")
        return label_matrix(align_rows(Y, X, self))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        tags.target_tags.multi_output = tags.target_tags.two_d_labels = True
        tags.target_tags.single_output = tags.classifier_tags.multi_class = False
        return tags


class HierarchicalEstimator(MultilabelClassifier, ABC):
    """A multi-label classifier whose scores obey an ontology.

    A subclass takes ``ontology`` as its first parameter, where None stands for unrelated
    labels, and learns only the terms that some training proteins have and others lack.

    Attributes
    ----------
    ontology_ : Ontology
        The given ontology, or one of unrelated terms.
    classes_ : ndarray of shape (n_terms,)
        The id of each column of the scores or, without an ontology, its number.
    frequencies_ : ndarray of shape (n_terms,)
        The fraction of the training proteins that have each term.
    learned_ : ndarray of shape (n_learned,)
        The indices of the terms whose frequency is neither 0 nor 1. Every other term gets its
        frequency as its score.
    learned_ontology_ : Ontology or None
        The hierarchy among those terms, in the order of `learned_`.
    threshold_ : float or ndarray of shape (n_terms,)
        The lowest score at which `predict` gives a term.
    """

    ontology: Ontology | None
    threshold_: float | Floats

    @abstractmethod
    def _fit(self, X: Any, Y: Any, **parameters: Any) -> None:
        """Learn from checked features, and boolean CSR labels over `learned_ontology_`."""

    @abstractmethod
    def _scores(self, X: Any) -> Floats:
        """Return new probabilities over `learned_ontology_`. They need not be consistent."""

    def _reconciler(self) -> Method:
        """Return the method that makes `_scores` consistent."""
        return HTD()

    def fit(self, X: MatrixLike, Y: Labels) -> Self:
        """Learn from features and labels.

        Rows are matched by id if both `X` and `Y` name them, and otherwise by position.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The features. An estimator that holds its own data takes protein ids instead.
        Y : array-like, sparse matrix or Annotations
            0/1 labels with a column for each of ``ontology.terms``, unless a data frame or
            `Annotations` names its columns. The ancestors of each label are added.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._check_and_fit(X, Y)

    def predict_proba(self, X: MatrixLike) -> Floats:
        """Score every term, so that no child scores more than its parents.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The features, as in `fit`.

        Returns
        -------
        ndarray of shape (n_proteins, n_terms)
            Scores from 0 to 1, over ``ontology.terms``.
        """
        check_is_fitted(self)
        return self._on_all_terms(self._learned_scores(self._features(X, reset=False)))

    def predict(self, X: MatrixLike) -> Matrix:
        """Predict the terms that reach `threshold_`, if their parents do too.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The features, as in `fit`.

        Returns
        -------
        ndarray of shape (n_proteins, n_terms)
            Consistent 0/1 labels, over ``ontology.terms``.
        """
        scores = self.predict_proba(X)
        result = np.empty(scores.shape, self._label_dtype)
        for rows in row_slices(len(scores), scores.size):
            labels = scores[rows] >= self.threshold_
            if np.ndim(self.threshold_):
                labels = Sweep(labels.astype(np.float32), self.ontology_).apply(HTD())
            result[rows] = labels
        return result

    def score(self, X: MatrixLike, y: Labels, sample_weight: None = None) -> float:
        """Measure how well the scores rank the true terms.

        Parameters
        ----------
        X, y : array-like or sparse matrix
            The features and the labels, as in `fit`.
        sample_weight : None
            Not supported. It is here because scikit-learn's pipelines pass it on.

        Returns
        -------
        float
            The micro average precision over the terms that were learned.
        """
        if sample_weight is not None:
            raise InputError("Micro average precision takes no sample_weight. Leave it out.")
        scores = self.predict_proba(X)[:, self.learned_]
        if self.ontology is None:
            y = self._test_labels(X, y)
        labels = propagated_labels(align_rows(y, X, self), self.ontology_)
        return micro_average_precision(labels[:, self.learned_], scores)

    def _check_and_fit(self, X: Any, Y: Any, **parameters: Any) -> Self:
        """Do the work of `fit`. Each of `parameters` has a row for each protein, or is None."""
        if not isinstance(self.ontology, Ontology | None):
            raise InputError(
                f"The first parameter must be the ontology, not {type(self.ontology).__name__}. "
                "Get one from read_ontology, or give None for unrelated labels."
            )
        Y = self._begin_fit(X, Y)
        parameters = {name: align_rows(it, X, self, Y=Y) for name, it in parameters.items()}
        X = self._features(X, reset=True)
        labels = label_matrix(Y) if self.ontology is None else propagated_labels(Y, self.ontology)
        check_consistent_length(X, labels)
        self._find_learned(labels)
        if self.ontology is None:
            self.ontology_ = flat_ontology(labels.shape[1])
        else:
            self.ontology_, self.classes_ = self.ontology, np.array(self.ontology.terms, object)
        self.threshold_, self.learned_ontology_ = 0.5, None
        if len(self.learned_):
            terms = (self.ontology_.terms[term] for term in self.learned_)
            self.learned_ontology_ = self.ontology_.subset(terms)
            self.learned_ = self.ontology_.locate(self.learned_ontology_.terms)
            labels = labels[:, self.learned_]
            labels.sort_indices()
            self._fit(X, labels, **parameters)
        elif getattr(self, "oob_score", False):
            self.oob_decision_function_ = self._with_constants(self._learned_scores(X))
        return self

    def _features(self, X: Any, *, reset: bool) -> Any:
        return checked_features(self, X, reset=reset)

    def _on_all_terms(self, scores: Floats) -> Floats:
        """Reconcile the learned terms' `scores`, and add the columns of the constant terms."""
        if self.learned_ontology_ is None:
            return self._with_constants(scores)
        method, n_jobs = self._reconciler(), getattr(self, "n_jobs", None)
        consistent = np.empty(scores.shape, np.float32)
        for rows in row_slices(len(scores), scores.size):
            # A term that varies in training is never certain, and scikit-learn checks for that.
            part = np.clip(scores[rows], _ABOVE_ZERO, _BELOW_ONE, dtype=np.float32)
            consistent[rows] = Sweep(part, self.learned_ontology_, n_jobs=n_jobs).apply(method)
        return self._with_constants(consistent)


class GroupedEstimator(HierarchicalEstimator):
    """An estimator that holds proteins out while it fits, and so passes `groups` to `_fit`."""

    def fit(self, X: MatrixLike, Y: Labels, groups: ArrayLike | None = None) -> Self:
        """Learn from features and labels.

        Parameters
        ----------
        X, Y : array-like or sparse matrix
            The features, or protein ids, and the labels, as in `HierarchicalEstimator.fit`.
        groups : array-like of shape (n_proteins,), optional
            Proteins of one group, such as a sequence cluster, are held out together.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._check_and_fit(X, Y, groups=groups)


def checked_features(estimator: BaseEstimator, X: Any, *, reset: bool) -> Any:
    """Return `X` in floats. It may be CSR or hold NaN only if the estimator's tags allow that."""
    if hasattr(X, "align") and hasattr(X, "proteins"):
        raise InputError(f"X is {X!r}. Give its matrix, as in X.align(proteins).values.")
    accepts = get_tags(estimator).input_tags
    X = validate_data(
        estimator,
        check_sparse_indices(X),
        reset=reset,
        accept_sparse="csr" if accepts.sparse else False,
        dtype=[np.float64, np.float32],
        ensure_all_finite="allow-nan" if accepts.allow_nan else True,
    )
    if reset and accepts.pairwise and X.shape[0] != X.shape[1]:
        raise InputError(f"A precomputed kernel is square, but X has shape {X.shape}.")
    return X


def label_matrix(Y: Any) -> Any:
    """Convert dense or sparse 0/1 labels to a boolean CSR array that stores only the ones."""
    values = Y.values if isinstance(Y, Annotations) else Y
    values = check_array(
        check_sparse_indices(values), accept_sparse="csr", ensure_2d=False, input_name="y"
    )
    stored = values if isinstance(values, np.ndarray) else values.data
    if values.dtype != bool and len(others := stored[(stored != 0) & (stored != 1)]):
        raise InputError(f"Unknown label type: Y holds {examples(np.unique(others))}. Give 0 or 1.")
    if values.ndim != 2:
        raise InputError(
            "Y has one dimension. Give a row for each protein and a 0/1 column for each term."
        )
    labels = csr_array(values != 0)
    labels.sum_duplicates()
    return labels


def propagated_labels(Y: Any, ontology: Ontology) -> Any:
    """Return the `label_matrix` of `Y` over ``ontology.terms``, with all ancestors added.

    `Annotations` and data frames name their columns; a plain matrix has one for each term.
    """
    labels = label_matrix(Y)
    if names := column_names(Y):
        rows = numbered_ids(0, labels.shape[0])
        labels = expand_to_ontology(Annotations(labels, rows, names), ontology).values
    elif labels.shape[1] != len(ontology):
        raise InputError(
            f"Y has {labels.shape[1]:,} columns, but the ontology has {len(ontology):,} terms. "
            "Give a column for each of ontology.terms, or name the columns in a data frame."
        )
    labels = propagate_matrix(labels, ontology)
    labels.sort_indices()
    return labels


def label_powerset(labels: Any) -> tuple[Any, Positions]:
    """Encode each distinct row of dense or CSR `labels` as one class.

    Returns the labels of each class, in order of first occurrence, and the class of each row.
    """
    firsts, classes = distinct_rows(labels)
    return labels[firsts], classes


def flat_ontology(n_terms: int) -> Ontology:
    """Make an ontology of unrelated terms, whose ids are their indices."""
    return Ontology([f"{term:0{len(str(n_terms - 1))}}" for term in range(n_terms)], [], [])


def micro_average_precision(labels: Any, scores: Matrix) -> float:
    """Compute the average precision over all pairs of a protein and a term."""
    return float(rank_terms(labels, scores, "micro").average_precision)


def protein_ids(X: Any) -> Ids:
    """Convert a list or a single column of ids to a vector of text."""
    ids = np.asarray(X)
    if not ids.size or ids.shape[1:] not in ((), (1,)) or not ids.ndim or ids.dtype.kind in "bfc":
        raise InputError(
            f"X holds {ids.dtype} of shape {ids.shape}. Give a list of protein ids: this "
            "estimator looks their data up itself."
        )
    return np.array(as_ids(ids.ravel().tolist()), object)


def column_names(matrix: Any) -> tuple[str, ...]:
    """Return the terms that `Annotations` or a data frame name. A plain matrix has none."""
    names = matrix.terms if isinstance(matrix, Annotations) else getattr(matrix, "columns", ())
    return as_ids(names) if any(isinstance(name, str) for name in names) else ()


def row_names(data: Any) -> tuple[str, ...]:
    """Return the proteins of `Annotations`, or a pandas index of text. Other data has none."""
    if isinstance(data, Annotations):
        return tuple(data.proteins)
    is_named = hasattr(data, "iloc") and data.index.inferred_type == "string"
    return as_ids(data.index) if is_named else ()


def align_rows(data: Any, X: Any, estimator: BaseEstimator | None = None, *, Y: Any = None) -> Any:
    """Put the rows of labels, weights or groups in the order of `X`, if both name their rows.

    The proteins are `X` itself if the `estimator` takes ids. If `X` does not name its rows,
    those of its labels `Y` are used.
    """
    if not (names := row_names(data)):
        return data
    takes_ids = estimator is not None and not get_tags(estimator).input_tags.two_d_array
    proteins = tuple(protein_ids(X)) if takes_ids else row_names(X) or row_names(Y)
    if proteins in ((), names):
        return data
    rows = ProteinIndex(check_unique(names)).find(proteins)
    if lacking := [proteins[row] for row in np.flatnonzero(rows < 0)]:
        raise InputError(
            f"The labels, weights or groups lack {examples(lacking)}. Leave those out of X. "
            "scikit-learn splits by position, so give a search its rows in the order of X."
        )
    return take_rows(data, rows)


def take_rows(data: Any, rows: Positions, columns: Positions | None = None) -> Any:
    """Select `rows` of any kind of features or labels, and of a kernel also `columns`."""
    part = _safe_indexing(indexable(data)[0], rows)
    return part if columns is None else _safe_indexing(part, columns, axis=1)
