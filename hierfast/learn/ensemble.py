"""Ensembles of learners, whose held-out scores train the rule that combines them.

`AutoEnsemble` has several kinds of learner on one matrix of features. `LateFusion` has a learner
for each of several sources.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import expit
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import Tags, check_random_state

from hierfast.core.batches import progress, row_slices
from hierfast.core.checks import require_choice
from hierfast.core.containers import Floats, Mask, Positions
from hierfast.core.folds import (
    CrossValidator,
    Seed,
    cross_predict,
    distinct_rows,
    group_numbers,
    group_sums,
    make_folds,
    sample_groups,
)
from hierfast.core.ranking import values_at
from hierfast.errors import InputError
from hierfast.learn.base import GroupedEstimator, Ids
from hierfast.learn.forest import HierarchicalForest
from hierfast.learn.logistic import AllTermsLogistic
from hierfast.learn.networks import NetworkEstimator
from hierfast.learn.neural import MultitaskNetwork
from hierfast.learn.similarity import HierarchicalKernelRidge, NearestProfiles
from hierfast.learn.sources import (
    Concatenation,
    EstimatorById,
    Source,
    by_source,
    check_sources,
    has_data,
    require_overlap,
    warn_if_all_unknown,
)
from hierfast.learn.stacking import RULES, SourceScores, fit_stacker, initial_coef, stacked_log_odds
from hierfast.methods import Isotonic, Method
from hierfast.ontology import Ontology

_MAX_PAIRS = 1 << 19  # that the stacker learns from
_MIN_POSITIVES = 20  # with fewer, leave-one-out scores are anticorrelated with the labels
_PSEUDOCOUNT = 0.3
_PENALTY = 3.0
_MAX_REUSED = 8000  # proteins that train both the members and the stacker
_MAX_SET_ASIDE = 2000
_MAX_COPIES = 10  # more equal rows are a common value, such as no domain at all
_MAX_NETWORK_WIDTH = 50_000  # features and terms


@dataclass(repr=False, eq=False)
class AutoEnsemble(GroupedEstimator):
    """Networks, kernel ridge regressions, nearest neighbours and forests, stacked.

    One logistic model for all terms joins the members' out-of-fold, leave-one-out and
    out-of-bag scores with each term's prior. It gives weight to what works on the data at
    hand, and makes scores comparable across terms. The isotonic projection then makes them
    consistent. Features may be sparse, of any scale, and NaN where a value is missing.

    Given ``groups``, the stacker learns how the members do on unrelated proteins. By default, up
    to ten proteins with the same features are a group.

    With more than 8,000 proteins the members are lighter, and a tenth of the proteins, or
    about 2,000, are set aside for the stacker. There is no network where features and
    distinct terms number over 50,000.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms. None stands for unrelated labels.
    random_state : int, RandomState or None
        The seed of the members, and of the pairs that the stacker learns from.
    n_jobs, verbose : int, optional
        The number of threads, by default all cores, and whether to show a progress bar.

    Attributes
    ----------
    members_ : dict from name to estimator
        They are fitted on the distinct label columns, without the hierarchy.
    coef_ : ndarray of shape (2 + 2 * n_members,)
        The stacker's intercept and weight on the prior, then each member's weights on its
        log-odds and on its probability.
    """

    ontology: Ontology | None = None
    _: KW_ONLY
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    def _members(self, n_proteins: int, n_features: int, n_terms: int) -> dict[str, Any]:
        # Past this size, more proteins mean fewer epochs and trees, not more time for each.
        effort = min(1, _MAX_REUSED / n_proteins)
        ridge = partial(HierarchicalKernelRidge, n_components=3000 if effort == 1 else 2000)
        forest = partial(HierarchicalForest, n_estimators=300)
        if effort < 1:
            forest = partial(forest, n_estimators=100, max_samples=min(0.9, 2 * effort))
        few_features = min(0.3, 50 / n_features)
        members = {
            "network": MultitaskNetwork(max_iter=max(10, int(100 * effort)), cv=5),
            "narrow kernel": ridge(gamma=6),
            "wide kernel": ridge(gamma=3, relevance=0.5),
            "exponential kernel": ridge(kernel="exponential", gamma=2, cosine=False, relevance=0.5),
            "neighbours": NearestProfiles(),
            "forest": forest(min_samples_leaf=3),
            "extra trees": forest(splitter="random", max_features=few_features, min_samples_leaf=2),
        }
        if n_features + n_terms > _MAX_NETWORK_WIDTH:
            del members["network"]
        return members

    def _fit(self, X: Any, Y: Any, groups: Any = None, **_: Any) -> None:
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        n_proteins = X.shape[0]
        groups = _duplicate_groups(X) if groups is None else group_numbers(groups, n_proteins)
        distinct, self._columns = distinct_rows(Y.T)
        Y = Y[:, distinct]
        self.members_ = self._members(n_proteins, X.shape[1], len(distinct))
        aside_X, aside_Y, aside_groups = X, Y, groups
        if not (reused := n_proteins <= _MAX_REUSED):
            aside = sample_groups(groups, min(n_proteins // 10, _MAX_SET_ASIDE), random)
            aside_X, aside_Y, aside_groups = X[aside], Y[aside], groups[aside]
            X, Y, groups = X[~aside], Y[~aside], groups[~aside]
        counts, scores = Y.sum(axis=0), []
        pairs = PairSample(aside_Y, aside_groups, counts, X.shape[0], reused, random)
        for member in progress(self.members_.values(), self.verbose, "members"):
            member.set_params(oob_score=reused, n_jobs=self.n_jobs)
            if hasattr(member, "random_state"):
                member.random_state = int(random.integers(2**31))
            member.fit(X, Y, groups=groups if np.ptp(groups) else None)
            if reused:
                held_out = vars(member).pop("oob_decision_function_")
            else:
                held_out = member.predict_proba(aside_X)
            scores.append(held_out[pairs.indices])
        self.coef_, self._priors = pairs.fit(scores), smoothed_frequencies(counts, X.shape[0])

    def _scores(self, X: Any) -> Floats:
        result = np.empty((X.shape[0], len(self._columns)), np.float32)
        members = [member.set_params(n_jobs=self.n_jobs) for member in self.members_.values()]
        for rows in row_slices(len(result), len(result) * len(self._priors)):
            scores = [member.predict_proba(X[rows]) for member in members]
            log_odds = stacked_log_odds(self.coef_, scores, self._priors)
            result[rows] = expit(log_odds)[:, self._columns]
        return result

    def _reconciler(self) -> Method:
        return Isotonic()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


@dataclass(repr=False, eq=False)
class LateFusion(EstimatorById, GroupedEstimator):
    """One learner for each source, joined by a rule that is fitted on out-of-fold scores.

    `X` lists proteins by id. A learner sees only the proteins that its source has, and a
    protein is scored from the sources that have it. With none, it gets each term's frequency.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms. None stands for unrelated labels.
    sources : dict from name to Features or Network
        The data on the proteins.
    estimators : estimator, or dict from name to estimator
        Logistic regression with ``C=10`` by default. Each is given the ontology. A network
        learner such as `GaussianField` is given its source; any other gets the source's rows
        as `Concatenation` normalises them.
    rule : {"stacking", "bayes", "vote", "templates"}
        Logistic stacking, naive Bayes, a weighted vote, or decision templates.
    cv : int, splitter or list of (train, test) rows
        The folds that give the out-of-fold scores.
    random_state : int, RandomState or None
        The seed of the folds.
    n_jobs : int, optional
        The number of threads for the rule and the default learners.
    verbose : int
        Show a progress bar if this is not 0.

    Attributes
    ----------
    estimators_ : dict from name to estimator
        Fitted on all their proteins. They take ids, and score ``learned_ontology_.terms``.
    rule_ : Stacking, NaiveBayes, WeightedVote or DecisionTemplates
        The fitted rule.
    """

    ontology: Ontology | None = None
    _: KW_ONLY
    sources: Mapping[str, Source] | None = None
    estimators: BaseEstimator | Mapping[str, BaseEstimator] | None = None
    rule: str = "stacking"
    cv: CrossValidator = 5
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: int = 0

    def _fit(self, X: Any, Y: Any, groups: Any = None, **_: Any) -> None:
        require_choice("rule", self.rule, *RULES)
        ids, sources = X[:, 0], check_sources(self.sources)
        given = by_source(self.estimators, sources, "estimators", None)
        learners = list(map(self._learner, sources, sources.values(), given))
        found = [require_overlap(it, f"The source {name!r}", ids) for name, it in sources.items()]
        folds = make_folds(self.cv, X, Y, groups, self.random_state)

        def predict(k: int, name: str, train: Positions, test: Positions) -> tuple[Floats, Mask]:
            train, scores = train[found[k][train]], np.zeros((len(test), Y.shape[1]), np.float32)
            if (present := found[k][test] & (len(train) > 0)).any():
                model = clone(learners[k]).fit(ids[train], Y[train])
                scores[present] = self._predict_source(model, name, ids[test[present]])
            return scores, present

        scores, present = held_out = self._empty_scores(len(sources), len(ids))
        self.estimators_ = {}
        for k, name in enumerate(progress(sources, self.verbose, "sources")):
            scores[k], present[k] = cross_predict(partial(predict, k, name), folds)
            self.estimators_[name] = learners[k].fit(ids[found[k]], Y[found[k]])
        self.rule_ = RULES[self.rule](held_out, Y.tocsc(), self.n_jobs)

    def _scores(self, X: Any) -> Floats:
        ids, sources = X[:, 0], check_sources(self.sources)
        warn_if_all_unknown(sources.values(), ids)
        scores, present = result = self._empty_scores(len(sources), len(ids))
        for k, (name, model) in enumerate(self.estimators_.items()):
            present[k] = has_data(sources[name], ids)
            if present[k].any():
                scores[k, present[k]] = self._predict_source(model, name, ids[present[k]])
        return self.rule_(result)

    def _empty_scores(self, n_sources: int, n_proteins: int) -> SourceScores:
        shape = n_sources, n_proteins, len(self.learned_)
        return SourceScores(np.zeros(shape, np.float32), np.zeros(shape[:2], bool))

    def _learner(self, name: str, source: Source, given: BaseEstimator | None) -> Any:
        """Make an unfitted estimator for one source that takes ids."""
        default = AllTermsLogistic(C=10.0, tol=1e-4, n_jobs=self.n_jobs)
        learner = default if given is None else clone(given)
        keys = [key for key in learner.get_params() if key.rpartition("__")[2] == "ontology"]
        learner.set_params(**dict.fromkeys(keys, self.learned_ontology_))
        if isinstance(learner, NetworkEstimator):
            return learner.set_params(network=source)
        return make_pipeline(Concatenation({name: source}), learner)

    def _predict_source(self, model: Any, name: str, ids: Ids) -> Floats:
        scores = model.predict_proba(ids)
        if getattr(scores, "shape", None) != (len(ids), len(self.learned_)):
            raise InputError(
                f"The estimator for {name!r} does not give a probability for each term. Wrap it in "
                "HierarchicalClassifier."
            )
        return np.asarray(scores)


class PairSample:
    """A weighted sample of the (protein, term) pairs of `Y`, for the stacker to learn from.

    The members learned from `n_trained` proteins, of which `counts` have each term. If the
    proteins of `Y` are `reused` from among those, a pair's prior leaves out its own group.
    """

    def __init__(
        self, Y: Any, groups: Positions, counts: Any, n_trained: int, reused: bool, rng: Generator
    ) -> None:
        # Common terms decide the ranking, so their negatives are drawn more often.
        rates = np.sqrt(counts + 1.0)
        rates = np.minimum(rates * _MAX_PAIRS / (rates.sum() * Y.shape[0]), 1)
        if np.prod(Y.shape) <= _MAX_PAIRS:
            rates[:] = 1
        labels = Y.toarray()
        rows, terms = np.nonzero(labels | (rng.random(Y.shape, np.float32) < rates))
        others = counts[terms] - reused * values_at(group_sums(Y, groups), groups[rows], terms)
        if reused:  # only a positive can have no other example of its term, which gives it away
            rows, terms, others = (values[others > 0] for values in (rows, terms, others))
        self.indices, self.labels = (rows, terms), labels[rows, terms]
        self.weights = np.where(self.labels, 1, 1 / rates[terms])
        n_others = n_trained - reused * np.bincount(groups)[groups[rows]]
        self.priors = smoothed_frequencies(others, n_others)
        # A group counts once for a term, however many of its proteins have it.
        self.n_positives = len(np.unique((groups[rows] * Y.shape[1] + terms)[self.labels]))

    def fit(self, scores: list[Floats]) -> Floats:
        """Fit the stacker on each member's `scores`, shrunk towards the mean of their log-odds."""
        coef = initial_coef(len(scores), 1 / len(scores))
        if self.n_positives >= _MIN_POSITIVES:
            coef = fit_stacker(self.labels, coef, _PENALTY, scores, self.priors, None, self.weights)
        return coef.astype(np.float32)


def smoothed_frequencies(counts: Any, n_proteins: Any) -> Floats:
    """Return the fraction of proteins with each term, kept away from 0 and 1."""
    return np.asarray((counts + _PSEUDOCOUNT) / (n_proteins + 2 * _PSEUDOCOUNT), np.float32)


def _duplicate_groups(X: Any) -> Positions:
    """Number the proteins so that up to `_MAX_COPIES` equal rows of `X` form one group."""
    firsts, same = distinct_rows(X)
    is_copy = np.bincount(same)[same] <= _MAX_COPIES
    return np.unique(np.where(is_copy, firsts[same], np.arange(len(same))), return_inverse=True)[1]
