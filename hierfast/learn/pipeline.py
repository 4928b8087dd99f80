"""Parts for scikit-learn's pipelines: stratified folds, out-of-fold scores and the reconcilers."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    MetaEstimatorMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
    clone,
)
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Tags, check_consistent_length, get_tags
from sklearn.utils.validation import check_is_fitted

from hierfast.core.batches import row_slices
from hierfast.core.checks import require_choice, require_count, require_fraction
from hierfast.core.containers import (
    Annotations,
    Doubles,
    Floats,
    Mask,
    Matrix,
    Positions,
    numbered_ids,
    take,
)
from hierfast.core.folds import CrossValidator, Folds, Seed, cross_predict, make_folds
from hierfast.core.sweep import Sweep
from hierfast.errors import InputError
from hierfast.learn.base import (
    Labels,
    MatrixLike,
    align_rows,
    checked_features,
    column_names,
    flat_ontology,
    label_matrix,
    micro_average_precision,
    propagated_labels,
    take_rows,
)
from hierfast.methods import HTD, TPR, And, HBayes, Method, TPRTau
from hierfast.methods.method import get_candidates
from hierfast.metrics.curves import THRESHOLDS, best_position, term_f_curves, threshold_curves
from hierfast.metrics.measures import sign_of
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids

_MIN_POSITIVES = 5  # a term with fewer gets no threshold of its own


class MultilabelStratifiedKFold(BaseCrossValidator):
    """K folds with about the same fraction of each term, by iterative stratification.

    The term with the fewest unassigned proteins goes first. Each of its proteins joins the
    fold that has the fewest of that term, or on a tie the smallest (Sechidis et al., 2011).

    ``split(X, Y, groups)`` takes dense or sparse labels. Proteins of one group, such as a
    sequence cluster, stay in one fold.

    Parameters
    ----------
    n_splits : int
        The number of folds.
    shuffle : bool
        Whether a term's proteins are assigned in random order, or in that of the rows.
    random_state : int, RandomState or None
        The seed of that order.

    Examples
    --------
    >>> Y = np.array([[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> [test for _, test in MultilabelStratifiedKFold(2, shuffle=False).split(Y, Y)]
    [array([0, 2]), array([1, 3])]
    """

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, n_splits: int = 5, *, shuffle: bool = True, random_state: Seed = 0) -> None:
        require_count("n_splits", n_splits, 2)
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """Count the folds.

        Parameters
        ----------
        X, y, groups : object
            Ignored.

        Returns
        -------
        int
            The parameter `n_splits`.
        """
        return self.n_splits

    def _iter_test_masks(self, X: Any, y: Any, groups: Any) -> Iterator[Mask]:
        if y is None:
            raise InputError("Stratified folds need the labels. Call split(X, Y).")
        Y, groups = label_matrix(align_rows(y, X)), align_rows(groups, X, Y=y)
        folds = Folds.stratified(Y, self.n_splits, groups, self.random_state, shuffle=self.shuffle)
        return (folds.of_row == fold for fold in range(self.n_splits))


def out_of_fold(
    estimator: BaseEstimator,
    X: MatrixLike,
    Y: Labels,
    cv: CrossValidator = 5,
    *,
    groups: ArrayLike | None = None,
    random_state: Seed = 0,
) -> Floats:
    """Score each protein with a clone of `estimator` that was fitted on the other folds.

    Parameters
    ----------
    estimator : classifier
        Its ``predict_proba`` must give one column for each term.
    X, Y : array-like or sparse matrix
        The features and labels, as `estimator` takes them. A precomputed kernel is cut on
        both axes.
    cv : int, splitter or list of (train, test) rows
        The folds. A number gives stratified ones.
    groups : array-like of shape (n_proteins,), optional
        Proteins of one group stay in one fold.
    random_state : int, RandomState or None
        The seed of the stratified folds.

    Returns
    -------
    ndarray of shape (n_proteins, n_terms)
        The probabilities, in the order of `X`.
    """
    is_kernel = get_tags(estimator).input_tags.pairwise
    Y = align_rows(Y, X, estimator)
    groups = align_rows(groups, X, estimator, Y=Y)

    def predict(train: Positions, test: Positions) -> Floats:
        columns = train if is_kernel else None
        model = clone(estimator).fit(take_rows(X, train, columns), take_rows(Y, train))
        return np.asarray(model.predict_proba(take_rows(X, test, columns)), np.float32)

    return cross_predict(predict, make_folds(cv, X, label_matrix(Y), groups, random_state))


@dataclass(repr=False, eq=False)
class OutOfFold(MetaEstimatorMixin, TransformerMixin, BaseEstimator):
    """A classifier as a pipeline step that passes on its scores.

    While the pipeline is fitted, those are the scores of `out_of_fold`, so that the next
    step learns from scores like the ones it will get.

    Parameters
    ----------
    estimator : classifier
        Its ``predict_proba`` must give one column for each term.
    cv, random_state : optional
        As in `out_of_fold`.
    """

    estimator: BaseEstimator
    _: KW_ONLY
    cv: CrossValidator = 5
    random_state: Seed = 0

    def fit(self, X: MatrixLike, Y: Labels) -> Self:
        """Fit a clone of the classifier on all proteins, as `estimator_`.

        Parameters
        ----------
        X, Y : array-like or sparse matrix
            The features and labels, as the classifier takes them.

        Returns
        -------
        self
            The fitted step.
        """
        self.estimator_ = clone(self.estimator).fit(X, Y)
        return self

    def fit_transform(self, X: MatrixLike, Y: Labels, groups: ArrayLike | None = None) -> Floats:
        """Fit the classifier, and score each training protein without its own fold.

        Parameters
        ----------
        X, Y, groups : array-like or sparse matrix
            As in `out_of_fold`.

        Returns
        -------
        ndarray of shape (n_proteins, n_terms)
            The out-of-fold probabilities.
        """
        self.fit(X, Y)
        seed = self.random_state
        return out_of_fold(self.estimator, X, Y, self.cv, groups=groups, random_state=seed)

    def transform(self, X: MatrixLike) -> Matrix:
        """Score new proteins with the classifier that was fitted on all proteins.

        Parameters
        ----------
        X : array-like or sparse matrix
            The features.

        Returns
        -------
        ndarray of shape (n_proteins, n_terms)
            The probabilities.
        """
        check_is_fitted(self)
        scores: Matrix = self.estimator_.predict_proba(X)
        return scores

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


@dataclass(repr=False, eq=False)
class Reconciler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A pipeline step that makes dense scores consistent, and is tuned on held-out ones.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms, or None for unrelated labels.
    method : str or Method
        An object runs as it is. A name has its parameters tuned, if it has any.
    terms : sequence of str, optional
        The columns. By default those of a data frame, or else ``ontology.terms``.
    conditional : bool
        Whether the scores are probabilities given the parents. HBAYES is then told so, HTD
        and the TPR methods take them unchanged, and other methods get them through `And`.
    threshold : float, "tuned" or "per-term"
        The score from which `predict` gives a term. "tuned" chooses one for each aspect.
        "per-term" also maximises the F of each term that has five positives or more.
    metric : {"f", "f_micro", "f_macro", "s"}
        What is tuned for: a CAFA metric, or the mean over the terms of their F.
    n_jobs : int, optional
        The number of threads, by default one for each core.

    Attributes
    ----------
    method_ : Method
        The fitted reconciler, with the chosen parameters.
    threshold_ : float or ndarray of shape (n_columns,)
        The lowest score at which `predict` gives a term.

    Examples
    --------
    >>> Reconciler(Ontology.from_edges([("a", "b")])).fit_transform([[0.2, 0.6]])
    array([[0.4, 0.4]])
    """

    ontology: Ontology | None
    method: str | Method = "isotonic"
    _: KW_ONLY
    terms: Sequence[str] | None = None
    conditional: bool = False
    threshold: float | str = 0.5
    metric: str = "f"
    n_jobs: int | None = None

    def fit(self, X: ArrayLike, y: "Labels | None" = None) -> Self:
        """Tune the method and the threshold, if there is anything to tune or learn.

        Parameters
        ----------
        X : array-like of shape (n_proteins, n_columns)
            Scores of proteins that the classifier was not trained on.
        y : array-like, sparse matrix or Annotations, optional
            Their 0/1 labels, with the columns of `X` unless a data frame or `Annotations`
            names its own.

        Returns
        -------
        self
            The fitted estimator.
        """
        y = align_rows(y, X, self)
        scores = checked_features(self, X, reset=True)
        ontology = flat_ontology(scores.shape[1]) if self.ontology is None else self.ontology
        named = self.ontology is not None and hasattr(self, "feature_names_in_")
        terms = self.feature_names_in_ if named else ontology.terms
        terms = as_ids(terms if self.terms is None else self.terms)
        if len(terms) != scores.shape[1]:
            raise InputError(
                f"The scores have {scores.shape[1]:,} columns, but there are {len(terms):,} terms. "
                "Name the columns with terms=."
            )
        is_assumed = self.ontology is not None and not named and self.terms is None
        if is_assumed and len(own := column_names(y)) == len(terms) and own != terms:
            raise InputError(
                "The labels' columns are not in the ontology's order, so the scores' could be in "
                "either. Name them with terms=."
            )
        self._tuning = Tuning(
            ontology, terms, self.method, self.conditional, self.threshold, self.metric, self.n_jobs
        )
        if self._tuning.needs_scores and y is None:
            raise InputError(
                "This method or threshold is learned from labels. Call fit(scores, Y), or give a "
                "method object such as TPRW(w=0.7) and a number as the threshold."
            )
        labels = self._labels(scores, y) if self._tuning.needs_scores else None
        self.method_, self.threshold_ = self._tuning.choose(scores, labels)
        return self

    def predict_proba(self, X: ArrayLike) -> Matrix:
        """Make the scores consistent.

        Parameters
        ----------
        X : array-like of shape (n_proteins, n_columns)
            Scores from 0 to 1.

        Returns
        -------
        ndarray of shape (n_proteins, n_columns)
            The consistent scores. After ``set_output``, `transform` gives them as a data frame.
        """
        check_is_fitted(self, "method_")
        scores = checked_features(self, X, reset=False)
        return self._tuning.apply(self.method_, self._tuning.as_method_input(scores))

    transform = predict_proba

    def predict(self, X: ArrayLike) -> NDArray[np.int8]:
        """Predict the terms that reach `threshold_`, if their parents do too.

        Parameters
        ----------
        X : array-like of shape (n_proteins, n_columns)
            Scores from 0 to 1.

        Returns
        -------
        ndarray of shape (n_proteins, n_columns)
            Consistent 0/1 labels.
        """
        scores = self.predict_proba(X)
        labels = scores >= np.asarray(self.threshold_, scores.dtype)
        return self._tuning.apply(HTD(), labels.astype(np.float32)).astype(np.int8)

    def score(self, X: ArrayLike, y: Labels) -> float:
        """Measure how well the consistent scores rank the true terms.

        Parameters
        ----------
        X, y : array-like
            The scores and the labels, as in `fit`.

        Returns
        -------
        float
            The micro average precision.
        """
        scores = self.predict_proba(X)
        return micro_average_precision(self._labels(scores, align_rows(y, X, self)), scores)

    def _labels(self, X: Matrix, Y: Any) -> Any:
        """Propagate `Y`, and give it the columns of the scores `X`."""
        ontology, terms = self._tuning.ontology, self._tuning.terms
        if not isinstance(Y, Annotations) and not hasattr(Y, "columns"):
            Y = label_matrix(Y)
            if Y.shape[1] == len(terms):
                Y = Annotations(Y, numbered_ids(0, Y.shape[0]), terms)
        labels = take(propagated_labels(Y, ontology), None, ontology.locate(terms).astype(np.intp))
        check_consistent_length(X, labels)
        labels.sort_indices()
        return labels


@dataclass(frozen=True)
class Tuning:
    """The search for a reconciler and a threshold, for scores whose columns are `terms`.

    `Reconciler` describes the parameters.
    """

    ontology: Ontology
    terms: Sequence[str]
    method: str | Method
    conditional: bool
    threshold: float | str
    metric: str
    n_jobs: int | None

    def __post_init__(self) -> None:
        require_choice("metric", self.metric, "f", "f_micro", "f_macro", "s")
        if isinstance(self.threshold, str):
            require_choice("threshold", self.threshold, "tuned", "per-term")
        else:
            require_fraction("threshold", self.threshold)

    @cached_property
    def candidates(self) -> list[Method]:
        return [
            replace(it, conditional=True) if self.conditional and isinstance(it, HBayes) else it
            for it in get_candidates(self.method)
        ]

    @property
    def needs_scores(self) -> bool:
        """Whether there is anything to learn from held-out scores."""
        first, *others = self.candidates
        return first.learns or bool(others) or isinstance(self.threshold, str)

    def as_method_input(self, scores: Matrix) -> Matrix:
        """Multiply conditional `scores` down the hierarchy, unless the method accepts them."""
        accepts = isinstance(self.candidates[0], HTD | TPR | TPRTau | And | HBayes)
        return self.apply(And(), scores) if self.conditional and not accepts else scores

    def apply(self, method: Method, scores: Matrix) -> Matrix:
        sweep = Sweep(scores, self.ontology, self.terms, n_jobs=self.n_jobs)
        return np.asarray(sweep.apply(method))

    def choose(self, scores: Any, labels: Any) -> tuple[Method, Any]:
        """Return the best method, fitted, and one threshold or one for each of `terms`.

        `labels` are propagated and CSR. They and `scores` are read only if `needs_scores`.
        """
        methods = self.candidates
        if not self.needs_scores:
            return methods[0], self.threshold
        scores = self.as_method_input(scores)
        methods = [
            method.fit(scores, labels, self.ontology, self.terms, n_jobs=self.n_jobs)
            for method in methods
        ]
        if len(methods) == 1 and not isinstance(self.threshold, str):
            return methods[0], self.threshold
        results = [self._evaluate(method, scores, labels) for method in methods]
        best = int(np.argmax([merit for merit, _ in results]))
        threshold = results[best][1] if isinstance(self.threshold, str) else self.threshold
        if self.threshold == "per-term":
            curves = term_f_curves(self._batches(methods[best], scores), labels)
            own = THRESHOLDS[best_position(curves, "middle")]
            threshold = np.where(labels.sum(axis=0) >= _MIN_POSITIVES, own, threshold)
        return methods[best], threshold if np.ptp(threshold) else float(np.max(threshold))

    def _evaluate(self, method: Method, scores: Matrix, labels: Any) -> tuple[float, Doubles]:
        """Return the best value of the metric, signed so that more is better, and its thresholds.

        A CAFA metric is averaged over the aspects, each of which has its own threshold.
        """
        batches = self._batches(method, scores)
        if self.metric == "f_macro":
            curve = term_f_curves(batches, labels).mean(axis=0)
            return curve.max(), THRESHOLDS[best_position(curve, "middle")]
        curves = threshold_curves(batches, labels, self.ontology, self.terms, n_jobs=self.n_jobs)
        merit = sign_of(self.metric) * curves.best(self.metric).value.mean()
        thresholds = curves.term_thresholds(self.ontology, self.metric, ties="middle")
        return merit, thresholds[self.ontology.locate(self.terms)]

    def _batches(self, method: Method, scores: Matrix) -> Iterator[Matrix]:
        """Yield reconciled scores. A fixed threshold makes them 0/1, so that no other can win."""
        for rows in row_slices(len(scores), scores.size):
            batch = self.apply(method, scores[rows])
            if not isinstance(self.threshold, str):
                batch = (batch >= self.threshold).astype(np.float32)
            yield batch
