"""Two-step ensembles: one classifier a term, then a reconciler."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csc_array
from scipy.special import expit
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from hierfast.errors import InputError
from hierfast.labelled import Annotations, Places
from hierfast.learn.base import Floats, HierarchicalEstimator, no_scores
from hierfast.learn.folds import gather, make_folds
from hierfast.learn.labels import closed_labels, column_names, label_matrix
from hierfast.learn.per_term.calibration import fit_sigmoids
from hierfast.learn.per_term.examples import Examples, Sampling, checked_weights, denials, lineages
from hierfast.learn.per_term.logistic import AllTermsLogistic
from hierfast.learn.per_term.models import fit_models
from hierfast.learn.rows import matched, rows_of
from hierfast.learn.tuning import Tuning
from hierfast.methods import Method
from hierfast.ontology import Ontology


class HierarchicalClassifier(HierarchicalEstimator):
    """One classifier a term, whose scores a reconciler makes consistent. Valentini (2014).

    Folds are fitted only if something is calibrated, tuned or learned from them.

    Parameters
    ----------
    ontology : Ontology
    estimator : a scikit-learn classifier, optional
        By default `AllTermsLogistic`. If it takes a precomputed kernel, `X` is one.
    negatives : {"basic", "parent", "all-parents", "exclusive"}
        A term's negatives: all other proteins (equation 33), those with a parent (34), those
        with all its parents, or those with none of its ancestors below the roots.
    class_weight : dict or "balanced", optional
        The weights of negatives (0) and positives (1), or the same total for both.
    resample : {"under", "over", "smote"}, optional
        Drop negatives, repeat positives, or make new ones between near positives, until
        there are `ratio` positives a negative. SMOTE counts only the parents' proteins.
    ratio : float
    calibrate : bool, optional
        Fit a sigmoid a term to out-of-fold scores. By default, if the estimator gives no
        probabilities.
    method, threshold, metric
        As in `Reconciler`, which is fitted to out-of-fold scores.
    cv : int, splitter or list of (train, test) rows
    random_state, n_jobs, verbose

    Attributes
    ----------
    models_ : SharedModel or SeparateModels
        Its ``estimator``, or ``estimators``, over ``learned_ontology_.terms``.
    method_ : Method
        The reconciler with the chosen parameters.
    """

    def __init__(
        self,
        ontology: Ontology | None,
        estimator: Any = None,
        *,
        negatives: str = "basic",
        class_weight: dict[int, float] | str | None = None,
        resample: str | None = None,
        ratio: float = 1.0,
        calibrate: bool | None = None,
        method: str | Method = "isotonic",
        threshold: float | str = 0.5,
        metric: str = "f",
        cv: Any = 3,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.ontology = ontology
        self.estimator = estimator
        self.negatives = negatives
        self.class_weight = class_weight
        self.resample = resample
        self.ratio = ratio
        self.calibrate = calibrate
        self.method = method
        self.threshold = threshold
        self.metric = metric
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, Y: Any, *, weights: Any = None, groups: Any = None) -> Self:
        """Learn from features and labels. NOT annotations in `Y` are always negatives.

        Parameters
        ----------
        X, Y : as for every `HierarchicalEstimator`
        weights : array of shape (n_proteins,) or (n_proteins, n_terms), optional
            Over ``ontology.terms``, unless a data frame names its columns. Pairs that it lacks
            or that a sparse matrix does not store weigh 1.
            `evidence_weights` makes one from evidence codes.
        groups : array of shape (n_proteins,), optional
            Proteins of one group, such as a sequence cluster, stay in one fold.
        """
        Y = matched(Y, X, self)
        if (denied := denials(Y, self.ontology)) is not None:
            if self.ontology is None:
                Y = label_matrix(Y) > denied
            else:
                labels = closed_labels(Y, self.ontology) > denied
                Y = Annotations(labels, Y.proteins, self.ontology.terms)
        return self._check_and_fit(X, Y, denied=denied, weights=weights, groups=groups)

    def flat_proba(self, X: Any) -> Floats:
        """The scores before reconciling, over ``ontology.terms``."""
        check_is_fitted(self)
        X = self._features(X, reset=False)
        if not len(self.learned_):
            return self._with_constants(no_scores(X))
        return self._with_constants(self._probabilities(self.models_.respond(X, self.n_jobs)))

    def _fit(self, X: Any, Y: Any, **given: Any) -> None:
        assert self.learned_ontology_ is not None
        ontology, estimator = self.learned_ontology_, self._estimator()
        examples = self._examples(ontology, Y, given["denied"], given["weights"])
        is_kernel = get_tags(estimator).input_tags.pairwise
        if is_kernel and self.resample == "smote":
            raise InputError('SMOTE needs features. With a kernel, use resample="over".')
        method, conditional = self._learned_method(), examples.sampling.conditional
        tuning = self._tuning = Tuning(
            ontology, ontology.terms, method, conditional, self.threshold, self.metric, self.n_jobs
        )
        calibrate, response = _response(estimator, self.calibrate)

        def fitted(X: Any, examples: Examples) -> Any:
            return fit_models(estimator, X, examples, response, self.n_jobs, self.verbose)

        def respond(train: Places, test: Places) -> Any:
            columns = train if is_kernel else None
            models = fitted(rows_of(X, train, columns), examples.take(train))
            return models.respond(rows_of(X, test, columns), self.n_jobs)

        self._rates, held_out = examples.rates(), None
        self._sigmoids: Any = None if response == "predict_proba" else (1, 0)
        if calibrate or tuning.needs_scores:
            folds = make_folds(self.cv, X, Y, given["groups"], examples.seed)
            held_out = gather(respond, folds)
            if calibrate:
                self._sigmoids = fit_sigmoids(held_out, examples)
            held_out = self._probabilities(held_out)
        self.method_, threshold = tuning.choose(held_out, Y)
        self.threshold_ = threshold
        if np.ndim(threshold):
            self.threshold_ = np.full(len(self.ontology_), 0.5, np.float32)
            self.threshold_[self.learned_] = threshold
        del held_out
        self.models_ = fitted(X, examples)

    def _scores(self, X: Any) -> Floats:
        return self._tuning.prepared(self._probabilities(self.models_.respond(X, self.n_jobs)))

    def _reconciler(self) -> Method:
        return self.method_

    def _estimator(self) -> Any:
        if self.estimator is not None and not hasattr(self.estimator, "__sklearn_tags__"):
            raise InputError(f"estimator is {self.estimator!r}. Give a scikit-learn classifier.")
        return AllTermsLogistic() if self.estimator is None else self.estimator

    def _examples(self, ontology: Ontology, labels: Any, denied: Any, weights: Any) -> Examples:
        if self.ontology is not None and (names := column_names(weights)):
            named = np.asarray(weights, np.float32)
            weights = np.ones((len(named), len(self.ontology)), np.float32)
            weights[:, list(map(self.ontology.index, names))] = named
        is_root = self.ontology_.depths[self.learned_] == 0
        return Examples(
            Sampling(self.negatives, self.class_weight, self.resample, self.ratio),
            ontology.parent_csr,
            lineages(ontology, is_root) if self.negatives == "exclusive" else None,
            labels.tocsc(),
            csc_array(labels.shape) if denied is None else denied.tocsc()[:, self.learned_],
            checked_weights(weights, (labels.shape[0], len(self.ontology_)), self.learned_),
            int(check_random_state(self.random_state).randint(2**31 - 1)),
        )

    def _learned_method(self) -> str | Method:
        """`method`, with any array over ``ontology.terms`` cut to the learned terms."""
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
        """In place. A term without a model scores its share of positives."""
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


def _response(estimator: Any, calibrate: object) -> tuple[bool, str]:
    """Whether to calibrate, and the estimator's method to take the scores from."""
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
