"""Cross-validates predictors of locations, and chooses their parameters by doing so."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import LeaveOneOut, ParameterGrid
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from hierfast.core.batches import progress
from hierfast.core.containers import Doubles, Mask, Positions
from hierfast.core.folds import CrossValidator, cross_predict, make_folds
from hierfast.core.logistic import fit_logistic_map
from hierfast.errors import InputError
from hierfast.learn.base import MatrixLike, align_rows, take_rows
from hierfast.localize.base import (
    CONSTANT_SCORE,
    Locator,
    Measures,
    ProbabilisticLocator,
    dense_labels,
    measure,
)

FoldsOrLeaveOneOut = CrossValidator | Literal["loo"]


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    """Each protein's scores and locations, from a model that was trained without it.

    Attributes
    ----------
    scores : ndarray of shape (n_proteins, n_locations)
        The results of ``decision_function``.
    predicted, true : ndarray of shape (n_proteins, n_locations)
        Whether the protein is predicted to be at the location, and whether it is.
    usable : ndarray of shape (n_proteins,)
        Whether the protein had a term that its model had seen. If not, it got no location.
    """

    scores: Doubles
    predicted: Mask
    usable: Mask
    true: Mask

    @property
    def measures(self) -> Measures:
        """The accuracy of the predictions."""
        return measure(self.true, self.predicted)

    @property
    def n_exact(self) -> int:
        """The number of proteins whose whole set is right."""
        return int((self.predicted == self.true).all(axis=1).sum())

    def decided_by(self, locator: Locator) -> Self:
        """Apply another rule to the same scores, without training again.

        Parameters
        ----------
        locator : Locator
            A predictor with that rule, such as ``ADSVM(theta=0.5)``. It need not be fitted.

        Returns
        -------
        CrossValidationResult
            A copy with the locations that the rule picks.
        """
        return replace(self, predicted=locator.decide(self.scores) & self.usable[:, None])


def hold_out(
    model: Locator | Pipeline,
    X: MatrixLike,
    Y: MatrixLike,
    cv: FoldsOrLeaveOneOut = 5,
    *,
    verbose: int = 0,
) -> CrossValidationResult:
    """Cross-validate a predictor of locations.

    Whatever `model` learns or chooses in ``fit``, it does so without the held-out proteins.

    Parameters
    ----------
    model : Locator or Pipeline
        The predictor, or a pipeline that ends in one. It is cloned, and not changed.
    X : array-like or sparse matrix
        The proteins' vectors, or their ids if the pipeline starts with `GOVectors`.
    Y : array-like or sparse matrix of shape (n_proteins, n_locations)
        A 1 where a protein is at a location, and otherwise 0.
    cv : int, "loo", splitter, or iterable of (train, test)
        A number gives stratified folds. Leave-one-out starts from the model of all proteins
        where that gives the same result as refitting: for the SVMs and `MPLRLoc`, alone or
        after steps that learn nothing.
    verbose : int
        Whether to show a progress bar.

    Returns
    -------
    CrossValidationResult
        Each protein's held-out scores and locations.
    """
    X, true = indexable(X, dense_labels(align_rows(Y, X)))
    if len(true) < 2:
        raise InputError("Cross-validation needs more than 1 sample. Give more proteins.")
    if isinstance(cv, str) and cv != "loo":
        raise InputError(f"cv is {cv!r}. Give a number of folds, 'loo' or a splitter.")
    splitter = LeaveOneOut() if isinstance(cv, str) else cv
    if isinstance(splitter, LeaveOneOut) and has_fast_leave_one_out(model):
        *steps, locator = _steps(model)
        for step in steps:
            X = clone(step).fit_transform(X)
        scores, predicted, usable = clone(locator)._leave_one_out(X, true, verbose)
        return CrossValidationResult(scores, predicted, usable, true)

    def locate(train: Positions, test: Positions) -> tuple[Doubles, Mask, Mask]:
        return _locate(clone(model).fit(take_rows(X, train), true[train]), take_rows(X, test))

    folds = make_folds(splitter, X, true)
    return CrossValidationResult(*cross_predict(locate, folds, verbose), true=true)


def has_fast_leave_one_out(model: Locator | Pipeline) -> bool:
    """Whether `model` can leave out each protein in turn without being trained anew."""
    *steps, locator = _steps(model)
    return hasattr(locator, "_leave_one_out") and not any(get_tags(it).requires_fit for it in steps)


class AdaptiveLocator(Locator):
    """A predictor whose rule has a `theta`, which inner cross-validation chooses unless given.

    Attributes
    ----------
    theta_ : float
        The value that was given or chosen.
    """

    thetas: ClassVar[tuple[float, ...]]
    """The values to choose from. Of equally good ones, the first wins."""
    theta: float | None
    cv: FoldsOrLeaveOneOut

    @abstractmethod
    def _rule(self, scores: ArrayLike, theta: float) -> Mask:
        """The locations that the rule picks with this `theta`."""

    def fit(self, X: MatrixLike, Y: MatrixLike) -> Self:
        if self.theta is not None:
            self._rule([0], self.theta)  # refuses a bad value before the work
        super().fit(X, Y)
        labels = dense_labels(align_rows(Y, X))
        self.theta_ = self._choose_theta(X, labels) if self.theta is None else self.theta
        return self

    def decide(self, scores: ArrayLike) -> Mask:
        if self.theta is None:
            check_is_fitted(self)
        return self._rule(scores, self.theta_ if self.theta is None else self.theta)

    def best_theta(self, held: CrossValidationResult) -> float:
        """Find the `theta` with the highest actual accuracy, without training again.

        Parameters
        ----------
        held : CrossValidationResult
            Held-out scores of this kind of predictor.

        Returns
        -------
        float
            One of the tenths in ``thetas``.
        """
        trial = clone(self)
        return max(self.thetas, key=lambda it: held.decided_by(trial.set_params(theta=it)).n_exact)

    def _choose_theta(self, X: MatrixLike, Y: Mask) -> float:
        if (Y[0] == Y).all():
            return self.thetas[0]
        trial = clone(self).set_params(theta=self.thetas[0])
        return self.best_theta(_inner_hold_out(trial, X, Y, self.cv))

    def _decide_without_each(self, scores: Doubles, X: csr_array, Y: Mask) -> Mask:
        """Each protein's locations, under the `theta` that the other proteins choose."""
        if self.theta is not None:
            return self.decide(scores)
        # Sets shrink as theta grows, so most proteins get one set whatever the others choose.
        sets, strictest = (self._rule(scores, end(self.thetas)) for end in (min, max))
        for protein in np.flatnonzero((sets != strictest).any(axis=1)):
            others = np.arange(len(Y)) != protein
            sets[protein] = self._rule(scores[protein], self._choose_theta(X[others], Y[others]))
        return sets


@dataclass(repr=False, eq=False)
class Tuned(ProbabilisticLocator):
    """The setting of `model` with the best actual accuracy in cross-validation.

    Unlike a grid search, it chooses a `theta` that is None from scores that it has already, and
    it gives any model probabilities. For one that has none of its own, `predict_proba` is
    ``expit(a * s + b * top + c)`` of each score ``s`` and the protein's best score ``top``,
    fitted to the held-out scores.

    Parameters
    ----------
    model : Locator or Pipeline
        The predictor, or a pipeline from vectors to one.
    grid : dict or list of dicts, optional
        As for scikit-learn's ``GridSearchCV``. Of equally good settings, the first wins.
    cv : int, "loo" or splitter
        The folds on which each setting is judged.
    verbose : int
        Whether to show a progress bar.

    Attributes
    ----------
    best_ : estimator
        The model with the best setting, fitted to all proteins.
    best_params_ : dict
        That setting, with ``theta`` if it was chosen too.
    sigmoid_ : ndarray of shape (3,)
        The coefficients ``a``, ``b`` and ``c`` of `predict_proba`.
    """

    model: Locator | Pipeline
    grid: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None
    _: KW_ONLY
    cv: FoldsOrLeaveOneOut = 5
    verbose: int = 0

    def decide(self, scores: ArrayLike) -> Mask:
        check_is_fitted(self)
        if self.best_ is None:
            return super().decide(scores)
        return np.asarray(_steps(self.best_)[-1].decide(scores))

    def predict_proba(self, X: MatrixLike) -> Doubles:
        return confidences(self.decision_function(X), self.sigmoid_)

    def _prepare_fit(self, X: MatrixLike, Y: MatrixLike) -> tuple[csr_array, Mask]:
        checked = super()._prepare_fit(X, Y)
        self.best_: Any = None
        self.best_params_: dict[str, Any] = {}
        self.sigmoid_ = np.array([1.0, 0.0, 0.0])
        return checked

    def _fit(self, X: csr_array, Y: Mask) -> None:
        settings = progress(ParameterGrid(self.grid or {}), self.verbose, "settings")
        trials = (self._try_setting(setting, X, Y) for setting in settings)
        result, model, self.best_params_ = max(trials, key=lambda trial: trial[0].n_exact)
        self.best_ = model.fit(X, Y)
        is_learned = result.usable[:, None] & (np.abs(result.scores) < CONSTANT_SCORE)
        if not hasattr(model, "predict_proba") and 0 < Y[is_learned].sum() < is_learned.sum():
            features = _sigmoid_features(result.scores)[is_learned].T
            design = np.vstack([features, np.ones(features.shape[1])])
            self.sigmoid_ = fit_logistic_map(design, Y[is_learned], 0, [1, 1, 0], tol=1e-10).coef

    def _try_setting(
        self, setting: dict[str, Any], X: csr_array, Y: Mask
    ) -> tuple[CrossValidationResult, BaseEstimator, dict[str, Any]]:
        """Return the held-out results, the unfitted model, and the setting with its `theta`."""
        model = clone(clone(self.model).set_params(**setting))  # a setting may hold estimators
        locator = _steps(model)[-1]
        if not (isinstance(locator, AdaptiveLocator) and locator.theta is None):
            return _inner_hold_out(model, X, Y, self.cv), model, setting
        locator.theta = locator.thetas[0]
        result = _inner_hold_out(model, X, Y, self.cv)
        locator.theta = locator.best_theta(result)
        return result.decided_by(locator), model, setting | {"theta": locator.theta}

    def _scores(self, X: csr_array) -> Doubles:
        return _locate(self.best_, X)[0]


def confidences(scores: Doubles, sigmoid: Doubles) -> Doubles:
    """Platt scaling that also uses the protein's best score: ``expit(a * s + b * top + c)``.

    All locations share the `sigmoid`, since rare ones have too few proteins to fit their own.
    """
    learned = expit(_sigmoid_features(scores) @ sigmoid[:2] + sigmoid[2])
    return np.where(np.abs(scores) == CONSTANT_SCORE, scores > 0, learned)


def _sigmoid_features(scores: Doubles) -> Doubles:
    """Each score and the best of its protein's learned scores, along a last axis."""
    top = np.where(scores == CONSTANT_SCORE, -CONSTANT_SCORE, scores).max(axis=1, keepdims=True)
    return np.stack(np.broadcast_arrays(scores, top), axis=-1)


def _inner_hold_out(
    model: Locator | Pipeline, X: MatrixLike, Y: Mask, cv: FoldsOrLeaveOneOut
) -> CrossValidationResult:
    """Cross-validate within a training set, which may have fewer proteins than `cv` has folds."""
    return hold_out(model, X, Y, min(int(cv), len(Y)) if isinstance(cv, Integral) else cv)


def _locate(model: Locator | Pipeline, X: MatrixLike) -> tuple[Doubles, Mask, Mask]:
    """Call `Locator.locate` through a pipeline, which would not pass it on."""
    *steps, locator = _steps(model)
    for step in steps:
        X = step.transform(X)
    found: tuple[Doubles, Mask, Mask] = locator.locate(X)
    return found


def _steps(model: Locator | Pipeline) -> list[Any]:
    """The estimators of `model` in order, with nested pipelines flattened."""
    if not isinstance(model, Pipeline):
        return [model]
    kept = (step for _, step in model.steps if step not in (None, "passthrough"))
    return [inner for step in kept for inner in _steps(step)]
