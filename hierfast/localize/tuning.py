"""Makes a predictor by name, and chooses its parameters inside the training set."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from hierfast import localize
from hierfast.core.batches import progress
from hierfast.core.checks import require_choice, require_positive
from hierfast.core.containers import Doubles
from hierfast.errors import ParameterError
from hierfast.localize.base import CERTAIN, Locator, Sets
from hierfast.localize.evaluation import HeldOut, hold_out, inner_folds, last_step, located
from hierfast.localize.linear import AdaptiveLocator
from hierfast.localize.vectors import TermWeights

LINEAR: dict[str, Callable[..., Locator]] = {
    "goasvm": localize.GOASVM,
    "mgoasvm": localize.MGOASVM,
    "ad-svm": localize.ADSVM,
    "mplr-loc": localize.MPLRLoc,
}
METHODS: dict[str, Callable[..., Locator]] = LINEAR | {
    "binary-relevance": localize.BinaryRelevance,
    "label-powerset": localize.LabelPowerset,
    "chain": partial(localize.ClassifierChains, n_chains=1),
    "chain-ensemble": localize.ClassifierChains,
    "compressive-sensing": localize.CompressiveSensing,
    "adaboost-mh": localize.AdaBoostMH,
    "entropy-tree": localize.EntropyTree,
    "rank-svm": localize.RankSVM,
}
WEIGHTINGS = {
    "none": "passthrough",
    "unit": TermWeights("none"),
    "idf": TermWeights("idf"),
    "phi": TermWeights("phi"),
}

# For vectors of length 1, and for plain counts, which are longer and so need a stronger penalty.
_PENALTIES = {"C": ([1, 3, 10], [0.1]), "rho": ([0.1, 0.03, 0.01], [1])}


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
        settings = progress(ParameterGrid(self.grid or {}), self.verbose, "settings")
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


def make_predictor(
    method: str = "ad-svm",
    *,
    weighting: str | None = None,
    cv: Any = 5,
    n_jobs: int | None = None,
    **parameters: float | None,
) -> Any:
    """One of `METHODS` after one of `WEIGHTINGS`; all but "none" scale vectors to length 1.

    For the `LINEAR` methods, `cv` folds of the training set choose the weighting and those of the
    `parameters` ``C``, ``rho`` and ``theta`` that are None. The others keep their defaults.
    """
    require_choice("method", method, *METHODS)
    require_choice("weighting", weighting or "none", *WEIGHTINGS)
    locator = METHODS[method]()
    given = {name: value for name, value in parameters.items() if value is not None}
    takes = locator.get_params()
    if "estimator" in takes and "C" in given:
        require_positive("C", given["C"])
        locator.set_params(estimator=LogisticRegression(C=given.pop("C"), max_iter=1000))
    for name in given.keys() - takes.keys():
        raise ParameterError(f"{method} has no parameter {name}. Leave it out.")
    shared = {"n_jobs": n_jobs, "cv": cv}
    locator.set_params(**given, **{name: shared[name] for name in shared.keys() & takes.keys()})
    model = Pipeline([("weights", WEIGHTINGS[weighting or "none"]), ("locator", locator)])
    penalty = "rho" if "rho" in takes else "C"
    if method not in LINEAR or (weighting and penalty in given):
        return locator if weighting in (None, "none") else model
    grid = [
        {
            "weights": [WEIGHTINGS[name]],
            f"locator__{penalty}": (
                [given[penalty]] if penalty in given else _PENALTIES[penalty][name == "none"]
            ),
        }
        for name in ([weighting] if weighting else ["phi", "unit", "none"])
    ]
    return Tuned(model, grid, cv=cv)
