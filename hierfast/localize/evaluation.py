"""Scores each protein with a model that was trained without it."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable

from hierfast.core.batches import progress
from hierfast.core.containers import Doubles
from hierfast.errors import InputError
from hierfast.learn.folds import MultilabelStratifiedKFold
from hierfast.localize.base import Measures, Sets, location_sets, measure


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What cross-validation found.

    Attributes
    ----------
    scores, predicted, true : ndarray of shape (n_proteins, n_locations)
    usable : ndarray of shape (n_proteins,)
        Whether the protein had a term that its model had seen. If not, it got no location.
    """

    scores: Doubles
    predicted: Sets
    usable: Sets
    true: Sets

    @property
    def measures(self) -> Measures:
        return measure(self.true, self.predicted)

    @property
    def n_exact(self) -> int:
        """The proteins whose whole set is right."""
        return int((self.predicted == self.true).all(axis=1).sum())

    def decided_by(self, locator: Any) -> Self:
        """The same scores under the rule of `locator`, such as ``ADSVM(theta=0.5)``."""
        return replace(self, predicted=locator.decide(self.scores) & self.usable[:, None])


def hold_out(model: Any, X: Any, Y: Any, cv: Any = 5, *, verbose: int = 0) -> HeldOut:
    """Cross-validate `model`, a `Locator` or a pipeline that ends in one.

    Whatever `model` learns or chooses in ``fit``, it does so without the held-out proteins.

    Parameters
    ----------
    cv : int, "loo", splitter, or iterable of (train, test)
        A number gives stratified folds. Leave-one-out starts from the model of all proteins
        where that gives the same result as refitting: for the SVMs and `MPLRLoc`, alone or
        after steps that learn nothing.
    """
    true = location_sets(Y)
    X, true = indexable(X, true)
    if len(true) < 2:
        raise InputError("Cross-validation needs more than 1 sample. Give more proteins.")
    cv = _splitter(cv)
    if isinstance(cv, LeaveOneOut) and can_leave_one_out(model):
        *steps, locator = _steps(model)
        for step in steps:
            X = clone(step).fit_transform(X)
        held: HeldOut = clone(locator)._leave_one_out(X, true, verbose)
        return held
    held = HeldOut(np.zeros(true.shape), np.zeros_like(true), np.zeros(len(true), bool), true)
    times_held = np.zeros(len(true), np.intp)
    for train, test in progress(cv.split(X, true), verbose, "folds", cv.get_n_splits(X, true)):
        fitted = clone(model).fit(_safe_indexing(X, train), true[train])
        found = located(fitted, _safe_indexing(X, test))
        held.scores[test], held.predicted[test], held.usable[test] = found
        times_held[test] += 1
    if (times_held != 1).any():
        raise InputError("These folds do not hold out each protein once. Give a partition.")
    return held


def can_leave_one_out(model: Any) -> bool:
    """Whether `model` can do without each protein in turn, and not be trained anew."""
    *steps, locator = _steps(model)
    return hasattr(locator, "_leave_one_out") and not any(get_tags(it).requires_fit for it in steps)


def located(model: Any, X: Any) -> tuple[Doubles, Sets, Sets]:
    """A fitted `model`'s scores and sets of locations, and which proteins it could use."""
    *steps, locator = _steps(model)
    for step in steps:
        X = step.transform(X)
    found: tuple[Doubles, Sets, Sets] = locator.locate(X)
    return found


def last_step(model: Any) -> Any:
    return _steps(model)[-1]


def _steps(model: Any) -> list[Any]:
    if not isinstance(model, Pipeline):
        return [model]
    kept = (step for _, step in model.steps if step not in (None, "passthrough"))
    return [inner for step in kept for inner in _steps(step)]


def _splitter(cv: Any) -> Any:
    if isinstance(cv, str):
        if cv != "loo":
            raise InputError(f"cv is {cv!r}. Give a number of folds, 'loo' or a splitter.")
        return LeaveOneOut()
    return MultilabelStratifiedKFold(int(cv)) if isinstance(cv, Integral) else check_cv(cv)


def inner_folds(cv: Any, n_proteins: int) -> Any:
    """`cv`, but with no more folds than there are proteins."""
    return min(int(cv), n_proteins) if isinstance(cv, Integral) else cv
