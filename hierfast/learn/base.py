"""What all hierarchical estimators share: their input, their labels and their output."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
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
    Positions,
    check_sparse_indices,
    expand_to_ontology,
    get_indexer,
    numbered_ids,
)
from hierfast.core.propagation import propagate_matrix
from hierfast.core.sweep import Sweep
from hierfast.errors import InputError, examples
from hierfast.methods import HTD, Method
from hierfast.metrics.ranks import rank_terms
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids

Ids = NDArray[np.object_]

_LEAST, _MOST = np.float32(1e-30), np.nextafter(np.float32(1), np.float32(0))


def flat_ontology(n_terms: int) -> Ontology:
    """Unrelated terms, whose ids are their places."""
    return Ontology([f"{term:0{len(str(n_terms - 1))}}" for term in range(n_terms)], [], [])


def label_matrix(Y: Any) -> Any:
    """Dense or sparse 0/1 labels as a boolean CSR array that stores only the ones."""
    values = Y.values if isinstance(Y, Annotations) else Y
    values = check_array(
        check_sparse_indices(values), accept_sparse="csr", ensure_2d=False, input_name="y"
    )
    stored = values if isinstance(values, np.ndarray) else values.data
    if values.dtype != bool and len(others := stored[(stored != 0) & (stored != 1)]):
        raise InputError(f"Unknown label type: Y holds {examples(np.unique(others))}. Give 0 or 1.")
    if values.ndim != 2:
        raise InputError("Y has one dimension. Give a row a protein and a 0/1 column a term.")
    labels = csr_array(values != 0)
    labels.sum_duplicates()
    return labels


def column_names(matrix: Any) -> tuple[str, ...]:
    """The terms that `Annotations` or a data frame name; none for a plain matrix."""
    names = matrix.terms if isinstance(matrix, Annotations) else getattr(matrix, "columns", ())
    return as_ids(names) if any(isinstance(name, str) for name in names) else ()


def propagated_labels(Y: Any, ontology: Ontology) -> Any:
    """`Y` over ``ontology.terms`` and closed upwards, as `label_matrix` gives it.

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
    closed = propagate_matrix(labels, ontology)
    closed.sort_indices()
    return closed


def protein_ids(X: Any) -> Ids:
    """A list or a single column of ids, as a vector of text."""
    ids = np.asarray(X)
    if not ids.size or ids.shape[1:] not in ((), (1,)) or not ids.ndim or ids.dtype.kind in "bfc":
        raise InputError(
            f"X holds {ids.dtype} of shape {ids.shape}. Give a list of protein ids: this "
            "estimator looks their data up itself."
        )
    return np.array(as_ids(ids.ravel().tolist()), object)


def row_names(data: Any) -> tuple[str, ...]:
    """The proteins of `Annotations`, or pandas' index if that is text; otherwise none."""
    if isinstance(data, Annotations):
        return tuple(data.proteins)
    is_named = hasattr(data, "iloc") and data.index.inferred_type == "string"
    return as_ids(data.index) if is_named else ()


def matched(data: Any, X: Any, estimator: Any = None, *, Y: Any = None) -> Any:
    """The rows of `data` for the proteins of `X`, if both name theirs.

    An `estimator` may take a list of ids for its `X`. If `X` names none, its labels `Y` may.
    """
    if not (names := row_names(data)):
        return data
    takes_ids = estimator is not None and not get_tags(estimator).input_tags.two_d_array
    proteins = tuple(protein_ids(X)) if takes_ids else row_names(X) or row_names(Y)
    if proteins in ((), names):
        return data
    places = get_indexer(names, proteins)
    if lacking := [proteins[row] for row in np.flatnonzero(places < 0)]:
        raise InputError(
            f"The labels, weights or groups lack {examples(lacking)}. Leave those out of X. "
            "scikit-learn splits by position, so give a search its rows in the order of X."
        )
    return rows_of(data, places)


def rows_of(data: Any, rows: Positions, columns: Positions | None = None) -> Any:
    """Some `rows` of features or labels. Of a kernel, also some `columns`."""
    part = _safe_indexing(indexable(data)[0], rows)
    return part if columns is None else _safe_indexing(part, columns, axis=1)


class MultilabelClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose `Y` has a 0/1 column a label, and whose `X` may be sparse."""

    def _begin_fit(self, X: Any, Y: Any) -> Any:
        """Forget an earlier fit, and return `Y` with the rows of `X`."""
        if Y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self._label_dtype = getattr(Y, "dtype", np.dtype(np.int8))
        self._label_names = column_names(Y)
        return matched(Y, X, self)

    def _as_in_training(self, Y: Any) -> Any:
        """`label_matrix` of labels that no ontology puts in order."""
        if self._label_names and column_names(Y) not in ((), self._label_names):
            raise InputError("The labels' columns differ from those in training. Give the same.")
        return label_matrix(Y)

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
    classes_ : ndarray of shape (n_terms,)
        The id of each column of the scores or, without an ontology, its number.
    frequencies_ : ndarray of shape (n_terms,)
        The share of the training proteins that have each term.
    learned_ : ndarray of shape (n_learned,)
        The places of the terms whose frequency is neither 0 nor 1. The others score that.
    learned_ontology_ : Ontology or None
        The hierarchy among those terms, in the order of `learned_`.
    threshold_ : float or ndarray of shape (n_terms,)
        The score from which `predict` gives a term.
    """

    ontology: Ontology | None
    learned_: NDArray[np.integer]
    threshold_: Any

    @abstractmethod
    def _fit(self, X: Any, Y: Any, **parameters: Any) -> None:
        """Learn from checked features, and boolean CSR labels over `learned_ontology_`."""

    @abstractmethod
    def _scores(self, X: Any) -> Floats:
        """A new array of probabilities over `learned_ontology_`, consistent or not."""

    def _reconciler(self) -> Method:
        """What makes `_scores` consistent. It runs over `learned_ontology_`."""
        return HTD()

    def fit(self, X: Any, Y: Any) -> Self:
        """Learn from features of shape (n_proteins, n_features) and 0/1 labels.

        `Y` is dense or sparse with a column for each of ``ontology.terms``, or a data frame
        or `Annotations` that names its columns. It need not be closed upwards. Rows are
        matched by id if both `X` and `Y` name them, and otherwise by position.
        """
        return self._check_and_fit(X, Y)

    def _check_and_fit(self, X: Any, Y: Any, **parameters: Any) -> Self:
        if not isinstance(self.ontology, Ontology | None):
            raise InputError(
                f"The first parameter must be the ontology, not {type(self.ontology).__name__}. "
                "Get one from read_ontology, or give None for unrelated labels."
            )
        Y = self._begin_fit(X, Y)
        parameters = {name: matched(it, X, self, Y=Y) for name, it in parameters.items()}
        X = self._features(X, reset=True)
        if self.ontology is None:
            labels = label_matrix(Y)
            self.ontology_ = flat_ontology(labels.shape[1])
        else:
            labels, self.ontology_ = propagated_labels(Y, self.ontology), self.ontology
        check_consistent_length(X, labels)
        ids = range(labels.shape[1]) if self.ontology is None else self.ontology.terms
        self.classes_ = np.array(ids, int if self.ontology is None else object)
        self.frequencies_ = labels.sum(axis=0) / labels.shape[0]
        self.threshold_ = 0.5
        varying = np.flatnonzero((self.frequencies_ > 0) & (self.frequencies_ < 1))
        self.learned_, self.learned_ontology_ = varying, None
        if len(varying):
            self.learned_ontology_ = self.ontology_.subset(self.ontology_.terms[t] for t in varying)
            self.learned_ = self.ontology_.locate(self.learned_ontology_.terms)
            labels = labels[:, self.learned_]
            labels.sort_indices()
            self._fit(X, labels, **parameters)
        elif getattr(self, "oob_score", False):
            self.oob_decision_function_ = self._with_constants(no_scores(X))
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Consistent scores of shape (n_proteins, n_terms), over ``ontology.terms``."""
        check_is_fitted(self)
        X = self._features(X, reset=False)
        return self._on_all_terms(self._scores(X) if len(self.learned_) else no_scores(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Consistent 0/1 labels: the terms that reach `threshold_`, if their parents do."""
        scores = self.predict_proba(X)
        result = np.empty(scores.shape, self._label_dtype)
        for rows in row_slices(len(scores), scores.size):
            labels = scores[rows] >= self.threshold_
            if np.ndim(self.threshold_):
                labels = Sweep(labels.astype(np.float32), self.ontology_).apply(HTD())
            result[rows] = labels
        return result

    def score(self, X: Any, y: Any, sample_weight: None = None) -> float:
        """Micro average precision over the terms that were learned."""
        if sample_weight is not None:
            raise InputError("Micro average precision takes no sample_weight. Leave it out.")
        scores, y = self.predict_proba(X)[:, self.learned_], matched(y, X, self)
        labels = (
            self._as_in_training(y)
            if self.ontology is None
            else propagated_labels(y, self.ontology)
        )
        return float(rank_terms(labels[:, self.learned_], scores, "micro").average_precision)

    def _features(self, X: Any, *, reset: bool) -> Any:
        return checked_features(self, X, reset=reset)

    def _on_all_terms(self, scores: Floats) -> Floats:
        """Reconcile the learned terms' `scores`, and set the constant terms beside them."""
        if self.learned_ontology_ is None:
            return self._with_constants(scores)
        method, n_jobs = self._reconciler(), getattr(self, "n_jobs", None)
        consistent = np.empty(scores.shape, np.float32)
        for rows in row_slices(len(scores), scores.size):
            # What was seen both ways is never certain, and scikit-learn insists on that.
            part = np.clip(scores[rows], _LEAST, _MOST, dtype=np.float32)
            consistent[rows] = Sweep(part, self.learned_ontology_, n_jobs=n_jobs).apply(method)
        return self._with_constants(consistent)

    def _with_constants(self, scores: Floats) -> Floats:
        """The learned terms' `scores` in their places among all of the ontology's."""
        if np.array_equal(self.learned_, np.arange(len(self.classes_))):
            return scores
        constants = self.frequencies_.astype(np.float32)
        result = np.empty((len(scores), len(constants)), np.float32)
        for target, row in zip(result, scores, strict=True):
            target[:] = constants
            target[self.learned_] = row  # twice as quick as assigning whole columns
        return result


def checked_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """`X` as float32 or float64. It may be CSR or hold NaN only if the estimator's tags say so."""
    if hasattr(X, "align") and hasattr(X, "proteins"):
        raise InputError(f"X is {X!r}. Give its matrix, as in X.align(proteins).values.")
    takes = get_tags(estimator).input_tags
    X = validate_data(
        estimator,
        check_sparse_indices(X),
        reset=reset,
        accept_sparse="csr" if takes.sparse else False,
        dtype=[np.float64, np.float32],
        ensure_all_finite="allow-nan" if takes.allow_nan else True,
    )
    if reset and takes.pairwise and X.shape[0] != X.shape[1]:
        raise InputError(f"A precomputed kernel is square, but X has shape {X.shape}.")
    return X


def no_scores(X: Any) -> Floats:
    """The learned terms' scores where there are no such terms."""
    return np.empty((X.shape[0], 0), np.float32)
