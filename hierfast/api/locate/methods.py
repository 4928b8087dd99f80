"""Predictors of locations by name, with whatever is left open chosen in training."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from hierfast import localize
from hierfast.errors import ParameterError
from hierfast.learn.parameters import require_positive
from hierfast.localize import Locator, TermWeights, Tuned
from hierfast.methods.method import require_choice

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
