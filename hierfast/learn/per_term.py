"""Two-step ensembles: one classifier for each term, then a reconciler."""

import logging
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array, csr_array
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from hierfast.core.batches import progress
from hierfast.core.containers import Annotations, Doubles, Floats, Positions
from hierfast.core.folds import CrossValidator, Seed, cross_predict, make_folds
from hierfast.core.logistic import fit_sigmoids
from hierfast.core.parallel import one_blas_thread, run_tasks
from hierfast.errors import InputError, counted
from hierfast.learn.base import (
    HierarchicalEstimator,
    Labels,
    MatrixLike,
    align_rows,
    column_names,
    label_matrix,
    propagated_labels,
    take_rows,
)
from hierfast.learn.examples import TermExamples, checked_weights, negative_labels
from hierfast.learn.logistic import AllTermsLogistic
from hierfast.learn.pipeline import Tuning
from hierfast.methods import Method
from hierfast.ontology import Ontology, Relation

logger = logging.getLogger(__name__)

_MIN_EXAMPLES = 10  # with fewer examples of a class, an estimator may refuse a term
_NEIGHBOURS = 5


@dataclass(repr=False, eq=False)
class HierarchicalClassifier(HierarchicalEstimator):
    """One classifier for each term, whose scores a reconciler makes consistent.

    The equations cited are those of Valentini (2014). Folds are fitted only if something is
    calibrated, tuned or learned from them.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms, or None for unrelated labels.
    estimator : scikit-learn classifier, optional
        By default `AllTermsLogistic`. If it takes a precomputed kernel, `X` is one.
    negatives : {"basic", "parent", "all-parents", "exclusive"}
        A term's negatives: all other proteins (equation 33), those with a parent (34), those
        with all its parents, or those with none of its ancestors below the roots.
    class_weight : dict or "balanced", optional
        The weights of negatives (0) and positives (1), or the same total for both.
    resample : {"under", "over", "smote"}, optional
        Drop negatives, repeat positives, or make new ones between near positives, until
        the classes reach `ratio`. SMOTE counts only the negatives that have a parent.
    ratio : float
        The number of positives per negative after resampling.
    calibrate : bool, optional
        Whether to fit a sigmoid for each term to out-of-fold scores (Platt scaling). By
        default, that is done if the estimator gives no probabilities.
    method, threshold, metric : str, Method or float
        As in `Reconciler`, which is fitted to out-of-fold scores.
    cv : int, splitter or list of (train, test) rows
        The folds for those scores. A number gives stratified ones.
    random_state : int, RandomState or None
        The seed of all random choices.
    n_jobs : int, optional
        The number of parallel jobs, by default one for each core.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    models_ : SharedModel or SeparateModels
        Its ``estimator``, or ``estimators``, over ``learned_ontology_.terms``.
    method_ : Method
        The reconciler with the chosen parameters.
    """

    ontology: Ontology | None
    estimator: BaseEstimator | None = None
    _: KW_ONLY
    negatives: str = "basic"
    class_weight: dict[int, float] | str | None = None
    resample: str | None = None
    ratio: float = 1.0
    calibrate: bool | None = None
    method: str | Method = "isotonic"
    threshold: float | str = 0.5
    metric: str = "f"
    cv: CrossValidator = 3
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: int = 0

    def fit(
        self,
        X: MatrixLike,
        Y: Labels,
        *,
        weights: "MatrixLike | None" = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from features and labels. NOT annotations in `Y` are always negatives.

        Parameters
        ----------
        X, Y : array-like or sparse matrix
            The features and the labels, as in `HierarchicalEstimator.fit`.
        weights : array-like or sparse matrix, optional
            One weight for each protein, or a matrix over ``ontology.terms`` such as that of
            `evidence_weights`. A data frame may name its columns. Pairs that it lacks, or that
            a sparse matrix does not store, weigh 1.
        groups : array-like of shape (n_proteins,), optional
            Proteins of one group, such as a sequence cluster, stay in one fold.

        Returns
        -------
        self
            The fitted estimator.
        """
        labels = align_rows(Y, X, self)
        if (negated := negative_labels(labels, self.ontology)) is not None:
            if self.ontology is None:
                labels = label_matrix(labels) > negated
            else:
                kept = propagated_labels(labels, self.ontology) > negated
                labels = Annotations(kept, labels.proteins, self.ontology.terms)
        return self._check_and_fit(X, labels, negated=negated, weights=weights, groups=groups)

    def flat_proba(self, X: MatrixLike) -> Floats:
        """Score each term with its own classifier, without reconciling.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_proteins, n_terms)
            Scores from 0 to 1, over ``ontology.terms``.
        """
        check_is_fitted(self)
        score = self._flat_scores if len(self.learned_) else self._learned_scores
        return self._with_constants(score(self._features(X, reset=False)))

    def _fit(self, X: Any, Y: Any, **given: Any) -> None:
        assert self.learned_ontology_ is not None
        ontology, estimator = self.learned_ontology_, self._estimator()
        examples = self._examples(ontology, Y, given["negated"], given["weights"])
        is_kernel = get_tags(estimator).input_tags.pairwise
        if is_kernel and self.resample == "smote":
            raise InputError('SMOTE needs features. With a kernel, use resample="over".')
        method, conditional = self._learned_method(), self.negatives in ("parent", "all-parents")
        tuning = self._tuning = Tuning(
            ontology, ontology.terms, method, conditional, self.threshold, self.metric, self.n_jobs
        )
        calibrate, response = _response(estimator, self.calibrate)

        def predict(train: Positions, test: Positions) -> Any:
            columns = train if is_kernel else None
            models = self._fit_models(take_rows(X, train, columns), examples.take(train), response)
            return models.responses(take_rows(X, test, columns), self.n_jobs)

        self._rates, held_out = examples.positive_rates(), None
        self._sigmoids: Any = None if response == "predict_proba" else (1, 0)
        if calibrate or tuning.needs_scores:
            folds = make_folds(self.cv, X, Y, given["groups"], examples.seed)
            held_out = cross_predict(predict, folds)
            if calibrate:
                self._sigmoids = _calibrate(held_out, examples)
            held_out = self._probabilities(held_out)
        self.method_, threshold = tuning.choose(held_out, Y)
        self.threshold_ = threshold
        if np.ndim(threshold):
            self.threshold_ = np.full(len(self.ontology_), 0.5, np.float32)
            self.threshold_[self.learned_] = threshold
        del held_out
        self.models_ = self._fit_models(X, examples, response)

    def _fit_models(self, X: Any, examples: TermExamples, response: str) -> Any:
        """Fit all terms at once if the estimator can, and otherwise a clone for each."""
        estimator, n_terms = self._estimator(), len(self.learned_)
        if isinstance(estimator, AllTermsLogistic) and self.resample != "smote":
            model = clone(estimator).set_params(n_jobs=self.n_jobs, verbose=self.verbose)
            return SharedModel(model.fit(X, examples.labels, examples))
        tasks = ((estimator, X, examples, term, response) for term in range(n_terms))
        # Processes, as libsvm and liblinear share one random generator among threads.
        fits = run_tasks(_fit_term, tasks, self.n_jobs, "processes")
        models, columns, errors = zip(*progress(fits, self.verbose, "terms", n_terms), strict=True)
        if refusals := [error for error in errors if error is not None]:
            if all(model is None for model in models):
                raise refusals[0]
            message = "The estimator refused %s, which score their frequency: %s"
            logger.warning(message, counted(len(refusals), "rare term"), refusals[0])
        return SeparateModels(models, columns, response)

    def _flat_scores(self, X: Any) -> Floats:
        return self._probabilities(self.models_.responses(X, self.n_jobs))

    def _scores(self, X: Any) -> Floats:
        return self._tuning.as_method_input(self._flat_scores(X))

    def _reconciler(self) -> Method:
        return self.method_

    def _estimator(self) -> Any:
        if self.estimator is not None and not hasattr(self.estimator, "__sklearn_tags__"):
            raise InputError(f"estimator is {self.estimator!r}. Give a scikit-learn classifier.")
        return AllTermsLogistic() if self.estimator is None else self.estimator

    def _examples(self, ontology: Ontology, Y: Any, negated: Any, weights: Any) -> TermExamples:
        if self.ontology is not None and (names := column_names(weights)):
            named = np.asarray(weights, np.float32)
            weights = np.ones((len(named), len(self.ontology)), np.float32)
            weights[:, list(map(self.ontology.index, names))] = named
        ancestors, n_terms = None, len(ontology)
        if self.negatives == "exclusive":
            above = ontology.parent_csr.transitive()
            kept = self.ontology_.depths[self.learned_[above.indices]] > 0
            ancestors = Relation.from_pairs(above.row_indices[kept], above.indices[kept], n_terms)
        return TermExamples(
            self.negatives,
            self.class_weight,
            self.resample,
            self.ratio,
            ontology.parent_csr,
            ancestors,
            Y.tocsc(),
            csc_array(Y.shape) if negated is None else negated.tocsc()[:, self.learned_],
            checked_weights(weights, (Y.shape[0], len(self.ontology_)), self.learned_),
            int(check_random_state(self.random_state).randint(2**31 - 1)),
        )

    def _learned_method(self) -> str | Method:
        """Return `method`, with any array over ``ontology.terms`` cut to the learned terms."""
        if not isinstance(self.method, Method):
            return self.method
        values = {it.name: getattr(self.method, it.name) for it in self.method.parameters()}
        arrays = {
            name: np.asarray(value)[self.learned_]
            for name, value in values.items()
            if isinstance(value, np.ndarray | list | tuple) and len(value) == len(self.ontology_)
        }
        return replace(self.method, **arrays) if arrays else self.method

    def _probabilities(self, responses: Floats) -> Floats:
        """Convert `responses` in place. A term without a model scores its rate of positives."""
        if self._sigmoids is not None:
            responses *= self._sigmoids[0]
            responses += self._sigmoids[1]
            expit(responses, out=responses)
        np.copyto(responses, self._rates, where=np.isnan(responses))
        return responses

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._estimator()).input_tags
        return tags


class CascadedLogistic(HierarchicalClassifier):
    """A logistic regression for each term given its parents, multiplied down the hierarchy.

    ``P(term) = product(P(t | parents of t))`` over the term and its ancestors, as in equation
    22 of Valentini (2014). Each term is fitted on the proteins that have all its parents.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms, or None for unrelated labels.
    C : float
        The inverse strength of the L2 penalty.
    threshold, n_jobs, verbose : optional
        As in `HierarchicalClassifier`.
    """

    def __init__(
        self,
        ontology: Ontology | None,
        *,
        C: float = 1.0,
        threshold: float | str = 0.5,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(ontology, threshold=threshold, n_jobs=n_jobs, verbose=verbose)
        self.negatives, self.method = "all-parents", "and"
        self.C = C

    def _estimator(self) -> AllTermsLogistic:
        return AllTermsLogistic(self.C)


def _response(estimator: Any, calibrate: object) -> tuple[bool, str]:
    """Decide whether to calibrate, and name the estimator's method that gives the scores."""
    if calibrate not in (None, True, False):
        raise InputError(f"calibrate is {calibrate!r}. Give True, False or None.")
    names = ["predict_proba", "decision_function"]
    calibrate = not hasattr(estimator, names[0]) if calibrate is None else bool(calibrate)
    if calibrate or isinstance(estimator, AllTermsLogistic):
        names.reverse()
    for name in names + ["predict"] * calibrate:
        if hasattr(estimator, name):
            return calibrate, name
    raise InputError(f"{type(estimator).__name__} gives no scores. Choose another classifier.")


@dataclass(frozen=True)
class SharedModel:
    """One estimator for all terms. Its response is NaN for a term that it could not fit."""

    estimator: AllTermsLogistic

    def responses(self, X: Any, n_jobs: int | None) -> Floats:
        margins = self.estimator.decision_function(X)
        margins[:, ~self.estimator.coef_.any(axis=1)] = np.nan
        return margins


@dataclass(frozen=True)
class SeparateModels:
    """An estimator or None for each term, and the name of the method that gives its `response`."""

    estimators: tuple[Any, ...]
    columns: tuple[Positions | None, ...]
    """Of a precomputed kernel, those that each term was fitted on."""
    response: str

    def responses(self, X: Any, n_jobs: int | None) -> Floats:
        result = np.full((X.shape[0], len(self.estimators)), np.nan, np.float32)
        terms = [term for term, model in enumerate(self.estimators) if model is not None]
        tasks = ((self.estimators[term], X, self.columns[term], self.response) for term in terms)
        for column, term in zip(run_tasks(_respond, tasks, n_jobs), terms, strict=True):
            result[:, term] = column
        return result


def _respond(model: Any, X: Any, columns: Positions | None, response: str) -> Any:
    values = getattr(model, response)(X if columns is None else X[:, columns])
    return values if values.ndim == 1 else values[:, -1]


def _fit_term(
    estimator: Any, X: Any, examples: TermExamples, term: int, response: str
) -> tuple[Any, Positions | None, ValueError | None]:
    """Return the fitted model, the kernel columns that it needs, and any refusal.

    There is no model for a term with only one class, or a rare one that the estimator refuses.
    """
    labels, copies, weights = examples.training_set(term)
    n_rarer = np.bincount(labels[copies > 0], minlength=2).min()
    if not n_rarer:
        return None, None, None
    rows, random = np.repeat(np.arange(len(labels)), copies), examples.random(term)
    columns = rows if get_tags(estimator).input_tags.pairwise else None
    if examples.resample == "smote":
        features = _smote(X, rows, np.flatnonzero(copies * labels), random)
    else:
        features = X[rows] if columns is None else X[np.ix_(rows, rows)]
    y = labels[rows].astype(int)
    model, options = seeded(estimator, random), {}
    if (weights[rows] != 1).any():
        options[_weight_parameter(model)] = weights[rows]
    try:
        model.fit(features, y[:, None] if isinstance(model, AllTermsLogistic) else y, **options)
        if n_rarer < _MIN_EXAMPLES:
            _respond(model, X[:1], columns, response)  # k-NN fails only when it predicts
    except ValueError as refusal:
        if n_rarer >= _MIN_EXAMPLES:
            raise
        return None, None, refusal
    return model, columns, None


def _smote(X: Any, rows: Positions, positives: Positions, random: np.random.Generator) -> Any:
    """Return ``X[rows]``, with each repeated row moved part of the way to a near positive.

    This is the SMOTE of Chawla et al. (2002).
    """
    repeats = np.flatnonzero(np.diff(rows, prepend=-1) == 0)
    partners, steps = rows.copy(), np.zeros(len(rows), X.dtype)
    if (k := min(_NEIGHBOURS, len(positives) - 1)) and len(repeats):
        near = NearestNeighbors(n_neighbors=k).fit(X[positives]).kneighbors(return_distance=False)
        picks = near[positives.searchsorted(rows[repeats]), random.integers(k, size=len(repeats))]
        partners[repeats], steps[repeats] = positives[picks], random.random(len(repeats))
    ends = np.tile(np.arange(len(rows)), 2), np.r_[rows, partners]
    indices: Any = tuple(end.astype(np.int32) for end in ends)  # libsvm takes no wider indices
    return csr_array((np.r_[1 - steps, steps], indices), (len(rows), X.shape[0])) @ X


def seeded(estimator: Any, random: np.random.Generator) -> Any:
    """Clone `estimator`, and draw each of its unset seeds, nested ones too, from `random`."""
    unset = [
        name
        for name, value in sorted(estimator.get_params().items())
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return clone(estimator).set_params(**{name: int(random.integers(2**31)) for name in unset})


def _weight_parameter(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    if hasattr(estimator, "refit"):  # a search passes its arguments on
        return _weight_parameter(estimator.estimator)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"{type(estimator).__name__} takes no sample_weight. Leave out class_weight and "
            "weights; resample= balances the classes for any estimator."
        )
    return "sample_weight"


def _calibrate(responses: Floats, examples: TermExamples) -> Doubles:
    """Fit a sigmoid to each term's `responses`. The two rows are the slopes and the offsets."""
    sigmoids = []
    with one_blas_thread():
        for term, column in enumerate(responses.T):
            labels, weights = examples.unbalanced(term)
            used = np.flatnonzero(weights)
            sigmoids.append(fit_sigmoids(column[used], labels[used], weights[used]))
    return np.transpose(sigmoids)
