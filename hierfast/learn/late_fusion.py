"""Fusion after learning: one model for each source, and a rule that joins their scores.

A rule is made from `Opinions` and their boolean CSC labels, and then called on other `Opinions`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from hierfast.core.batches import progress, row_slices
from hierfast.core.checks import require_choice
from hierfast.core.containers import Doubles, Floats
from hierfast.core.logistic import fit_shrunk
from hierfast.core.parallel import one_blas_thread, run_tasks
from hierfast.errors import InputError
from hierfast.learn.base import Ids
from hierfast.learn.by_id import EstimatorById, by_source, checked_sources, present, report_unknown
from hierfast.learn.early_fusion import Concatenation
from hierfast.learn.folds import make_folds
from hierfast.learn.logistic import AllTermsLogistic
from hierfast.learn.networks import NetworkEstimator
from hierfast.metrics.ranks import rank_terms
from hierfast.ontology import Ontology

_POOLED_PROTEINS = 10  # what all terms have in common weighs as much as so many positives
_TERM_PENALTY = 10.0
_BLOCK_PAIRS = 1 << 16
_SHARED_PAIRS = 1 << 20


@dataclass(frozen=True)
class Opinions:
    """What each source says about some proteins."""

    scores: Floats
    """Of shape (n_sources, n_proteins, n_terms); 0 where a source lacks the protein."""
    present: NDArray[np.bool_]
    """Of shape (n_sources, n_proteins)."""

    def __iter__(self) -> Iterator["Opinions"]:
        for source in range(len(self.scores)):
            yield Opinions(self.scores[source : source + 1], self.present[source : source + 1])


def _frequencies(labels: Any) -> Doubles:
    return np.asarray(labels.sum(axis=0) / labels.shape[0])


def _ratio(above: Any, below: Any, otherwise: Doubles) -> Floats:
    result = np.tile(otherwise.astype(np.float32), (len(above), 1))
    return np.asarray(np.divide(above, below, out=result, where=below > 0))


class WeightedVote:
    """The weighted mean of the sources that have the protein. Re and Valentini (2010).

    A source's weight for a term is its average precision less the term's frequency, shrunk
    towards its mean over the terms.
    """

    def __init__(self, opinions: Opinions, labels: Any, n_jobs: int | None = None) -> None:
        self.prior = _frequencies(labels)
        self.weights = np.full((len(opinions.scores), len(self.prior)), 1e-6, np.float32)
        for weights, scores, rows in zip(
            self.weights, opinions.scores, opinions.present, strict=True
        ):
            if (counts := labels[rows].sum(axis=0)).any():
                precisions = rank_terms(labels[rows], scores[rows]).average_precision
                gains = np.nan_to_num(precisions) - counts / rows.sum()
                pooled = _POOLED_PROTEINS * gains[counts > 0].mean()
                weights += np.maximum((counts * gains + pooled) / (counts + _POOLED_PROTEINS), 0)

    def __call__(self, opinions: Opinions) -> Floats:
        votes = np.einsum("spt,st->pt", opinions.scores, self.weights)
        return _ratio(votes, np.einsum("sp,st->pt", opinions.present, self.weights), self.prior)


class DecisionTemplates:
    """How much nearer the scores are to the positives' means than to the negatives'.

    That is ``d0 / (d0 + d1)``, with squared distances over the sources that have the protein.
    It passes 0.5 where the positives' template wins, and is no probability. Kuncheva et al. (2001).
    """

    def __init__(self, opinions: Opinions, labels: Any, n_jobs: int | None = None) -> None:
        self.prior = _frequencies(labels)
        counts = opinions.present.astype(float) @ labels
        sums = np.stack([labels.multiply(scores).sum(axis=0) for scores in opinions.scores])
        others = opinions.present.sum(axis=1)[:, None] - counts
        self.negative = (opinions.scores.sum(axis=1, dtype=float) - sums) / np.maximum(others, 1)
        self.positive = sums / np.maximum(counts, 1)
        self.is_known = (counts > 0) & (others > 0)

    def __call__(self, opinions: Opinions) -> Floats:
        far, near = np.zeros((2, *opinions.scores.shape[1:]), np.float32)
        for k, (scores, rows) in enumerate(zip(opinions.scores, opinions.present, strict=True)):
            counts = rows[:, None] & self.is_known[k]
            far += counts * (scores - self.negative[k]) ** 2
            near += counts * (scores - self.positive[k]) ** 2
        return _ratio(far, far + near, self.prior)


class Stacking:
    """Logistic regression on each source's log-odds less the prior's, and on its presence.

    One set of weights is fitted for all terms, and then each term's own are fitted with an L2
    penalty on the difference, so that rare terms keep the shared ones. Obozinski et al. (2008).
    """

    def __init__(self, opinions: Opinions, labels: Any, n_jobs: int | None = None) -> None:
        self.prior = _frequencies(labels)
        stride = -(-labels.shape[0] * labels.shape[1] // _SHARED_PAIRS)
        sample = np.argsort(-self.prior, kind="stable")[::stride]
        design = self._design(opinions, sample).transpose(1, 0, 2)
        start = np.eye(len(design))[0]  # the prior alone
        truth = labels[:, sample].T.toarray().reshape(1, -1)
        with one_blas_thread():
            (shared,) = fit_shrunk(design.reshape(1, len(design), -1), truth, start, 1.0)

        def refine(terms: slice) -> Doubles:
            truth = labels[:, terms].T.toarray()
            return fit_shrunk(self._design(opinions, terms), truth, shared, _TERM_PENALTY)

        tasks = ((terms,) for terms in self._blocks(opinions))
        self.weights = np.concatenate(list(run_tasks(refine, tasks, n_jobs)))

    def __call__(self, opinions: Opinions) -> Floats:
        return np.asarray(expit(self.log_odds(opinions)))

    def log_odds(self, opinions: Opinions) -> Floats:
        result = np.empty(opinions.scores.shape[1:], np.float32)
        for terms in self._blocks(opinions):
            design = self._design(opinions, terms)
            result[:, terms] = np.einsum("tf,tfp->pt", self.weights[terms], design)
        result[~opinions.present.any(axis=0)] = logit(self.prior)
        return result

    def _blocks(self, opinions: Opinions) -> Iterator[slice]:
        _, n_proteins, n_terms = opinions.scores.shape
        yield from row_slices(n_terms, step=max(_BLOCK_PAIRS // n_proteins, 1))

    def _design(self, opinions: Opinions, terms: Any) -> Doubles:
        """Of shape (n_terms, n_features, n_proteins); all 0 for a protein without sources."""
        prior, present = self.prior[terms, None, None], opinions.present
        # A little of the prior keeps a score of 0 or 1 from outweighing every other source.
        scores = 0.99 * opinions.scores[:, :, terms].transpose(2, 0, 1) + 0.01 * prior
        evidence = (logit(scores) - logit(prior)) * present
        ones = np.ones_like(prior) * present.any(axis=0)
        return np.concatenate([ones * logit(prior), ones, evidence, ones * present], axis=1)


class NaiveBayes:
    """The prior's log-odds plus each source's log-likelihood ratio. Guan et al. (2008).

    That ratio is the log-odds of `Stacking` on the source alone, less the prior's.
    """

    def __init__(self, opinions: Opinions, labels: Any, n_jobs: int | None = None) -> None:
        self.prior = logit(_frequencies(labels)).astype(np.float32)
        self.models = [Stacking(opinion, labels, n_jobs) for opinion in opinions]

    def __call__(self, opinions: Opinions) -> Floats:
        ratios = (
            model.log_odds(opinion) - self.prior
            for model, opinion in zip(self.models, opinions, strict=True)
        )
        return np.asarray(expit(self.prior + sum(ratios)))


RULES: dict[str, Callable[[Opinions, Any, int | None], Callable[[Opinions], Floats]]] = {
    "stacking": Stacking,
    "bayes": NaiveBayes,
    "vote": WeightedVote,
    "templates": DecisionTemplates,
}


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
        for k, name in enumerate(progress(sources, self.verbose, "sources")):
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
