"""Fusion after learning: one model for each source, and a rule that joins their scores."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from hierfast.errors import InputError
from hierfast.learn.base import Floats
from hierfast.learn.by_id import EstimatorById, by_source, checked_sources, present, report_unknown
from hierfast.learn.folds import make_folds
from hierfast.learn.fusion.early import Concatenation
from hierfast.learn.fusion.rules import RULES, Opinions
from hierfast.learn.networks.estimators import NetworkEstimator
from hierfast.learn.per_term.logistic import AllTermsLogistic
from hierfast.learn.progress import shown
from hierfast.learn.rows import Ids
from hierfast.methods.method import require_choice
from hierfast.ontology import Ontology


class LateFusion(EstimatorById):
    """One learner for each source, joined by a rule that is fitted on out-of-fold scores.

    `X` lists proteins by id. A learner sees only the proteins that its source has, and a
    protein is scored from the sources that have it. With none, it gets each term's frequency.

    Parameters
    ----------
    ontology : Ontology or None
    sources : dict from name to Features or Network
    estimators : estimator, or dict from name to estimator
        Logistic regression with ``C=10`` by default. Each is given the ontology. A network
        learner such as `GaussianField` is given its source; any other gets the source's rows
        as `Concatenation` normalises them.
    rule : {"stacking", "bayes", "vote", "templates"}
        Logistic stacking, naive Bayes, a weighted vote, or decision templates.
    cv : int, splitter or list of (train, test) rows
    random_state : int, RandomState or None
        For the folds.
    n_jobs : int, optional
        For the rule and the default learners.
    verbose : int

    Attributes
    ----------
    estimators_ : dict from name to estimator
        Fitted on all their proteins. They take ids, and score ``learned_ontology_.terms``.
    rule_ : Stacking, NaiveBayes, WeightedVote or DecisionTemplates
    """

    def __init__(
        self,
        ontology: Ontology | None = None,
        *,
        sources: Any = None,
        estimators: Any = None,
        rule: str = "stacking",
        cv: Any = 5,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.ontology = ontology
        self.sources = sources
        self.estimators = estimators
        self.rule = rule
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, Y: Any, groups: Any = None) -> Self:
        """Learn from protein ids and their labels. Proteins of one of `groups` share a fold."""
        return self._check_and_fit(X, Y, groups=groups)

    def _fit(self, X: Any, Y: Any, groups: Any = None, **_: Any) -> None:
        require_choice("rule", self.rule, *RULES)
        ids, sources = X[:, 0], checked_sources(self.sources)
        given = by_source(self.estimators, sources, "estimators", None)
        learners = [self._learner(*pair) for pair in zip(sources, given, strict=True)]
        found = [present(source, f"The source {name!r}", ids) for name, source in sources.items()]
        folds = make_folds(self.cv, X, Y, groups, self.random_state)
        opinions, self.estimators_ = self._no_opinions(len(ids)), {}
        for k, name in enumerate(shown(sources, self.verbose, "sources")):
            for fold in folds:
                train, test = (rows[found[k][rows]] for rows in fold)
                if len(train) and len(test):
                    model = clone(learners[k]).fit(ids[train], Y[train])
                    _ask(model, name, ids, test, opinions.scores[k])
                    opinions.present[k, test] = True
            self.estimators_[name] = learners[k].fit(ids[found[k]], Y[found[k]])
        self.rule_ = RULES[self.rule](opinions, Y.tocsc(), self.n_jobs)

    def _scores(self, X: Any) -> Floats:
        ids, opinions = X[:, 0], self._no_opinions(len(X))
        report_unknown(self.sources.values(), ids)
        for k, (name, model) in enumerate(self.estimators_.items()):
            opinions.present[k] = self.sources[name].has(ids)
            if len(rows := np.flatnonzero(opinions.present[k])):
                _ask(model, name, ids, rows, opinions.scores[k])
        return self.rule_(opinions)

    def _no_opinions(self, n_proteins: int) -> Opinions:
        shape = len(self.sources), n_proteins, len(self.learned_)
        return Opinions(np.zeros(shape, np.float32), np.zeros(shape[:2], bool))

    def _learner(self, name: str, given: Any) -> Any:
        """An unfitted estimator for one source that takes ids."""
        source = self.sources[name]
        default = AllTermsLogistic(C=10.0, tol=1e-4, n_jobs=self.n_jobs)
        learner = default if given is None else clone(given)
        keys = [key for key in learner.get_params() if key.rpartition("__")[2] == "ontology"]
        learner.set_params(**dict.fromkeys(keys, self.learned_ontology_))
        if isinstance(learner, NetworkEstimator):
            return learner.set_params(network=source)
        return make_pipeline(Concatenation({name: source}), learner)


def _ask(model: Any, name: str, ids: Ids, rows: Any, out: Floats) -> None:
    """Put the `model`'s scores in some `rows` of `out`."""
    scores = model.predict_proba(ids[rows])
    if getattr(scores, "shape", None) != (len(rows), out.shape[1]):
        raise InputError(
            f"The estimator for {name!r} does not give one probability a term. Wrap it in "
            "HierarchicalClassifier."
        )
    out[rows] = scores
