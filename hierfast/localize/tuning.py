"""Chooses a predictor's parameters, and learns its confidences, inside the training set."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid

from hierfast.learn.progress import shown
from hierfast.localize.base import CERTAIN, Locator
from hierfast.localize.evaluation import HeldOut, hold_out, inner_folds, last_step, located
from hierfast.localize.linear import AdaptiveLocator
from hierfast.localize.rules import Doubles, Sets


class Tuned(Locator):
    """The setting of `model` with the best actual accuracy in cross-validation.

    Unlike a grid search it sweeps an open `theta` over scores that it has already, and it gives
    any model probabilities.

    Parameters
    ----------
    model : Locator, or a pipeline from vectors to one
    grid : dict or list of dicts, optional
        As for scikit-learn's ``GridSearchCV``. Of equally good settings, the first wins.
    cv : int, "loo" or splitter
    verbose : int

    Attributes
    ----------
    best_ : estimator
        Fitted to all proteins.
    best_params_ : dict
        With ``theta``, if that was chosen too.
    sigmoid_ : ndarray of shape (3,)
        The parameters of `confidences`.
    """

    def __init__(self, model: Any, grid: Any = None, *, cv: Any = 5, verbose: int = 0) -> None:
        self.model = model
        self.grid = grid
        self.cv = cv
        self.verbose = verbose

    def _start(self, X: Any, Y: Any) -> tuple[Any, Sets]:
        self.best_: Any = None
        self.best_params_: dict[str, Any] = {}
        self.sigmoid_ = np.array([1.0, 0.0, 0.0])
        return super()._start(X, Y)

    def _fit(self, X: Any, Y: Sets) -> None:
        settings = shown(ParameterGrid(self.grid or {}), self.verbose, "settings")
        trials = (self._try(setting, X, Y) for setting in settings)
        held, model, self.best_params_ = max(trials, key=lambda trial: trial[0].n_exact)
        self.best_ = model.fit(X, Y)
        if not hasattr(model, "predict_proba"):
            known = held.usable[:, None] & (np.abs(held.scores) < CERTAIN)
            if 0 < Y[known].sum() < known.sum():
                line = LogisticRegression().fit(_evidence(held.scores)[known], Y[known])
                self.sigmoid_ = np.append(line.coef_, line.intercept_)

    def _try(self, setting: dict[str, Any], X: Any, Y: Sets) -> tuple[HeldOut, Any, dict[str, Any]]:
        model = clone(clone(self.model).set_params(**setting))  # a setting may hold estimators
        locator = last_step(model)
        is_open = isinstance(locator, AdaptiveLocator) and locator.theta is None
        if is_open:
            locator.set_params(theta=locator.thetas[0])
        held = hold_out(model, X, Y, inner_folds(self.cv, len(Y)))
        if is_open:
            setting = setting | {"theta": locator.best_theta(held)}
            held = held.decided_by(locator.set_params(theta=setting["theta"]))
        return held, model, setting

    def _scores(self, X: Any) -> Doubles:
        return located(self.best_, X)[0]

    def decide(self, scores: ArrayLike) -> Sets:
        if self.best_ is None:
            return super().decide(scores)
        return np.asarray(last_step(self.best_).decide(scores))

    def predict_proba(self, X: Any) -> Doubles:
        """The model's own probabilities, or else the `confidences` of its scores."""
        return confidences(self.decision_function(X), self.sigmoid_)


def confidences(scores: Doubles, sigmoid: Doubles) -> Doubles:
    """``expit(a * s + b * top + c)``: Platt's scaling, told the protein's best score too.

    All locations share the `sigmoid`, so rare ones get a sound one.
    """
    learned = expit(_evidence(scores) @ sigmoid[:2] + sigmoid[2])
    return np.where(np.abs(scores) == CERTAIN, scores > 0, learned)


def _evidence(scores: Doubles) -> Doubles:
    top = np.where(scores == CERTAIN, -CERTAIN, scores).max(axis=1, keepdims=True)
    return np.stack(np.broadcast_arrays(scores, top), axis=-1)
