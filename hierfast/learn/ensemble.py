"""A strong default: several kinds of learner, stacked on their held-out scores."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.utils import Tags, check_random_state

from hierfast.core.batches import progress, row_slices
from hierfast.core.containers import Floats, Positions
from hierfast.core.logistic import fit_shrunk
from hierfast.core.parallel import one_blas_thread
from hierfast.core.ranking import values_at
from hierfast.learn.base import HierarchicalEstimator
from hierfast.learn.folds import distinct_rows, group_numbers, some_groups, totals
from hierfast.learn.forest import HierarchicalForest
from hierfast.learn.neural import MultitaskNetwork
from hierfast.learn.similarity import HierarchicalKernelRidge, NearestProfiles
from hierfast.methods import Isotonic, Method
from hierfast.ontology import Ontology

_MOST_PAIRS = 1 << 19
_FEWEST_POSITIVES = 20  # below this, leaving one out turns the scores against the labels
_PSEUDOCOUNT = 0.3
_PENALTY = 3.0

_MOST_REUSED = 8000  # proteins that serve both the members and the stacker
_MOST_SET_ASIDE = 2000
_MOST_COPIES = 10  # more equal rows are a common value, such as no domain at all
_WIDEST_NETWORK = 50_000  # features and terms
_PREDICTED_SCORES = 1 << 22


class Pairs:
    """A weighted sample of the (protein, term) pairs of `Y`, for the stacker to learn from.

    `counts` is how many of the `n_trained` proteins that the members learned from have each
    term. With `inside`, those of `Y` are among them, and each of their `groups` is taken out
    of its own priors.
    """

    def __init__(
        self, Y: Any, groups: Positions, counts: Any, n_trained: int, inside: bool, random: Any
    ) -> None:
        # Common terms decide the ranking, so their negatives are drawn more often.
        chances = np.sqrt(counts + 1.0)
        chances = np.minimum(chances * _MOST_PAIRS / (chances.sum() * Y.shape[0]), 1)
        if np.prod(Y.shape) <= _MOST_PAIRS:
            chances[:] = 1
        labels = Y.toarray()
        rows, terms = np.nonzero(labels | (random.random(Y.shape, np.float32) < chances))
        by_group = totals(Y, groups)
        others = counts[terms] - inside * values_at(by_group, groups[rows], terms)
        if inside:  # a term's only group has no counterpart among the negatives
            rows, terms, others = (values[others > 0] for values in (rows, terms, others))
        self.places, self.labels = (rows, terms), labels[rows, terms]
        self.weights = np.where(self.labels, 1, 1 / chances[terms])
        self.priors = priors(others, n_trained - inside * np.bincount(groups)[groups[rows]])
        # A group counts once for a term, however many of its proteins have it.
        self.n_positives = len(np.unique((groups[rows] * Y.shape[1] + terms)[self.labels]))


def priors(counts: Any, n_proteins: Any) -> Floats:
    """The share of proteins with each term, kept away from 0 and 1."""
    return np.asarray((counts + _PSEUDOCOUNT) / (n_proteins + 2 * _PSEUDOCOUNT), np.float32)


def fit_stacker(pairs: Pairs, scores: Sequence[Floats]) -> Floats:
    """The coefficients for `stack`, from each member's held-out `scores` of the `pairs`.

    They are shrunk towards the mean of the members' log-odds.
    """
    start = np.r_[0, 1, np.tile([1 / len(scores), 0], len(scores))]
    if pairs.n_positives < _FEWEST_POSITIVES:
        return np.asarray(start, np.float32)
    design = np.stack(list(_features(scores, pairs.priors)), dtype=float)
    with one_blas_thread():
        (coef,) = fit_shrunk(design[None], pairs.labels, start, _PENALTY, pairs.weights)
    return np.asarray(coef, np.float32)


def stack(coef: Floats, scores: Sequence[Floats], priors: Floats) -> Floats:
    """The joint probabilities, from each member's `scores` and the terms' `priors`."""
    return np.asarray(expit(sum(map(np.multiply, coef, _features(scores, priors)))))


def _features(scores: Sequence[Floats], priors: Floats) -> Iterator[Floats]:
    """1, the prior log-odds, and how far each member moves the log-odds and the probability.

    A member's score of 0 says only that it saw no example nearby, so it is raised to a
    fifth of the prior.
    """
    prior_odds = _log_odds(priors)
    yield from (np.ones_like(priors), prior_odds)
    for own in scores:
        yield _log_odds(np.clip(own, priors / 5, 0.999)) - prior_odds
        yield 4 * (own - priors)


def _log_odds(chances: Floats) -> Floats:
    return np.asarray(np.log(chances / (1 - chances)))


class AutoEnsemble(HierarchicalEstimator):
    """Networks, kernel ridge regressions, nearest neighbours and forests, stacked.

    One logistic model for all terms joins the members' out-of-fold, leave-one-out and
    out-of-bag scores with each term's prior. It gives weight to what works on the data at
    hand, and makes scores comparable across terms. The isotonic projection then makes them
    consistent. Features may be sparse, of any scale, and NaN where a value is missing.

    With more than 8,000 proteins the members are lighter, and a tenth of the proteins, or
    about 2,000, are set aside for the stacker. There is no network where features and
    distinct terms number over 50,000.

    Parameters
    ----------
    ontology : Ontology or None
    random_state, n_jobs, verbose

    Attributes
    ----------
    members_ : dict from name to estimator
        They are fitted on the distinct label columns, without the hierarchy.
    coef_ : ndarray of shape (2 + 2 * n_members,)
        The stacker's intercept and weight on the prior, then each member's weights on its
        log-odds and on its probability.
    """

    def __init__(
        self,
        ontology: Ontology | None = None,
        *,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.ontology = ontology
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, Y: Any, groups: Any = None) -> Self:
        """Learn as `HierarchicalEstimator.fit` does.

        Each of the `groups`, such as sequence clusters, is held out whole, so the stacker learns
        how the members do on unrelated proteins. By default, up to ten proteins with the same
        features are a group.
        """
        return self._check_and_fit(X, Y, groups=groups)

    def _members(self, n_proteins: int, n_features: int, n_terms: int) -> dict[str, Any]:
        is_large = n_proteins > _MOST_REUSED
        # Past this size, more proteins mean fewer epochs and trees, not more time for each.
        effort = min(1, _MOST_REUSED / n_proteins)
        kernel: dict[str, Any] = {"n_components": 2000 if is_large else 3000}
        trees: dict[str, Any] = {
            "n_estimators": 100 if is_large else 300,
            "max_samples": min(0.9, 2 * effort) if is_large else None,
        }
        members = {
            "network": MultitaskNetwork(max_iter=max(10, int(100 * effort)), cv=5),
            "narrow kernel": HierarchicalKernelRidge(gamma=6, **kernel),
            "wide kernel": HierarchicalKernelRidge(gamma=3, relevance=0.5, **kernel),
            "exponential kernel": HierarchicalKernelRidge(
                kernel="exponential", gamma=2, cosine=False, relevance=0.5, **kernel
            ),
            "neighbours": NearestProfiles(),
            "forest": HierarchicalForest(min_samples_leaf=3, **trees),
            "extra trees": HierarchicalForest(
                splitter="random",
                max_features=min(0.3, 50 / n_features),
                min_samples_leaf=2,
                **trees,
            ),
        }
        if n_features + n_terms > _WIDEST_NETWORK:
            del members["network"]
        return members

    def _fit(self, X: Any, Y: Any, groups: Any = None, **_: Any) -> None:
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        n_proteins = X.shape[0]
        groups = _copies(X) if groups is None else group_numbers(groups, n_proteins)
        distinct, self._columns = distinct_rows(Y.T)
        Y = Y[:, distinct]
        self.members_ = self._members(n_proteins, X.shape[1], len(distinct))
        aside_X, aside_Y, aside_groups = X, Y, groups
        if not (reused := n_proteins <= _MOST_REUSED):
            aside = some_groups(groups, min(n_proteins // 10, _MOST_SET_ASIDE), random)
            aside_X, aside_Y, aside_groups = X[aside], Y[aside], groups[aside]
            X, Y, groups = X[~aside], Y[~aside], groups[~aside]
        pairs, scores = Pairs(aside_Y, aside_groups, Y.sum(axis=0), X.shape[0], reused, random), []
        for member in progress(self.members_.values(), self.verbose, "members"):
            member.set_params(oob_score=reused, n_jobs=self.n_jobs)
            if hasattr(member, "random_state"):
                member.random_state = int(random.integers(2**31))
            member.fit(X, Y, groups=groups if np.ptp(groups) else None)
            held_out = (
                vars(member).pop("oob_decision_function_")
                if reused
                else member.predict_proba(aside_X)
            )
            scores.append(held_out[pairs.places])
        self.coef_, self._priors = fit_stacker(pairs, scores), priors(Y.sum(axis=0), X.shape[0])

    def _scores(self, X: Any) -> Floats:
        result = np.empty((X.shape[0], len(self._columns)), np.float32)
        members = [member.set_params(n_jobs=self.n_jobs) for member in self.members_.values()]
        for rows in row_slices(len(result), step=max(1, _PREDICTED_SCORES // len(self._priors))):
            scores = [member.predict_proba(X[rows]) for member in members]
            result[rows] = stack(self.coef_, scores, self._priors)[:, self._columns]
        return result

    def _reconciler(self) -> Method:
        return Isotonic()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _copies(X: Any) -> Positions:
    """Groups of the proteins that stand more than once in the data."""
    firsts, same = distinct_rows(X)
    is_copy = np.bincount(same)[same] <= _MOST_COPIES
    return np.unique(np.where(is_copy, firsts[same], np.arange(len(same))), return_inverse=True)[1]
