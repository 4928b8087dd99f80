"""Rules that combine the scores of several sources, and are fitted on held-out scores.

`fit_stacker` and `stacked_log_odds` are the logistic stacker. The classes are the rules of
`LateFusion`: each is made from `SourceScores` and their boolean CSC labels, and is then called
on other `SourceScores`.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from hierfast.core.batches import row_slices
from hierfast.core.containers import Doubles, Floats, Mask, Matrix
from hierfast.core.logistic import fit_logistic_map
from hierfast.core.parallel import one_blas_thread, run_tasks
from hierfast.metrics import rank_terms

_POOLED_PROTEINS = 10  # the mean over all terms weighs as much as this many positives
_TERM_PENALTY = 10.0
_BLOCK_PAIRS = 1 << 16
_SHARED_PAIRS = 1 << 20


def initial_coef(n_sources: int, weight: float) -> Doubles:
    """Return the coefficients that move the prior log-odds by `weight` towards each source's."""
    return np.concatenate([[0, 1], np.tile([weight, 0], n_sources)])


def fit_stacker(
    truth: Mask,
    centre: Doubles,
    penalty: float,
    scores: Iterable[Floats],
    priors: Matrix,
    present: Mask | None = None,
    weights: ArrayLike = 1,
    per_term: bool = False,
) -> Doubles:
    """Fit a logistic regression on the sources' scores, with an L2 penalty around `centre`.

    `scores` has each source's held-out scores of the same (protein, term) pairs, and `present`
    tells which pairs it has, if it can lack any. `priors` are the frequencies of the pairs' terms.
    The result is the intercept, the weight on the prior log-odds, and two weights for each source.
    With `per_term`, the pairs have the shape (n_terms, n_proteins), and each term is fitted alone.
    """
    inputs = np.broadcast_arrays(*_stacker_inputs(scores, priors, present))
    design = np.stack(inputs, axis=int(per_term), dtype=float)
    if not per_term:
        design, truth = design.reshape(len(design), -1), truth.ravel()
    with one_blas_thread():
        return fit_logistic_map(design, truth, centre, penalty, weights).coef


def stacked_log_odds(
    coef: Matrix, scores: Iterable[Floats], priors: Matrix, present: Mask | None = None
) -> Matrix:
    """Apply the `coef` of `fit_stacker`, whose first axis is its inputs, to other scores."""
    return np.asarray(sum(map(np.multiply, coef, _stacker_inputs(scores, priors, present))))


def _stacker_inputs(
    scores: Iterable[Floats], priors: Matrix, present: Mask | None
) -> Iterator[Matrix]:
    """Yield 1, the prior log-odds, and two inputs for each source.

    The first of those is how far the source moves the log-odds from the prior. The second is
    whether it is `present` or, if no source can be absent, how far it moves the probability.
    """
    prior_odds = _logit(priors)
    if present is None:
        yield from (np.ones_like(priors), prior_odds)
        for source in scores:
            # A score of 0 says only that the source saw no example nearby.
            yield _logit(np.clip(source, priors / 5, 0.999)) - prior_odds
            yield 4 * (source - priors)
    else:
        has_any = np.asarray(present.any(axis=0))  # a protein without sources teaches nothing
        yield from (has_any, has_any * prior_odds)
        for source, has in zip(scores, present, strict=True):
            # A little of the prior keeps a score of 0 or 1 from outweighing every other source.
            yield (_logit(0.99 * source + 0.01 * priors) - prior_odds) * has
            yield has


def _logit(probabilities: Matrix) -> Matrix:
    return np.asarray(np.log(probabilities / (1 - probabilities)))  # quicker than SciPy's


class SourceScores(NamedTuple):
    """The scores that several sources give to the same proteins and terms."""

    scores: Floats  # of shape (n_sources, n_proteins, n_terms), and 0 where not present
    present: Mask  # of shape (n_sources, n_proteins): whether each source has each protein

    def split(self) -> list["SourceScores"]:
        """Return each source by itself."""
        return [SourceScores(scores[None], has[None]) for scores, has in zip(*self, strict=True)]


class Stacking:
    """The logistic stacker, with coefficients for each term. Obozinski et al. (2008).

    One set is first fitted for all terms. Each term's own are then shrunk towards it, so that
    rare terms keep the shared ones.
    """

    def __init__(self, sources: SourceScores, labels: Any, n_jobs: int | None = None) -> None:
        self.prior = _frequencies(labels)

        def fit(terms: Any, centre: Doubles, penalty: float, per_term: bool) -> Doubles:
            truth, inputs = labels[:, terms].T.toarray(), self._by_term(sources, terms)
            return fit_stacker(truth, centre, penalty, *inputs, per_term=per_term)

        stride = -(-labels.shape[0] * labels.shape[1] // _SHARED_PAIRS)
        sample = np.argsort(-self.prior, kind="stable")[::stride]
        shared = fit(sample, initial_coef(len(sources.scores), 0), 1, False)
        tasks = ((terms, shared, _TERM_PENALTY, True) for terms in self._blocks(sources))
        self.weights = np.concatenate(list(run_tasks(fit, tasks, n_jobs)))

    def __call__(self, sources: SourceScores) -> Floats:
        return np.asarray(expit(self.log_odds(sources)))

    def log_odds(self, sources: SourceScores) -> Floats:
        """Return the combined scores before the sigmoid. Without a source, they are the prior."""
        result = np.empty(sources.scores.shape[1:], np.float32)
        for terms in self._blocks(sources):
            coef = self.weights[terms].T[..., None]
            result[:, terms] = stacked_log_odds(coef, *self._by_term(sources, terms)).T
        result[~sources.present.any(axis=0)] = _logit(self.prior)
        return result

    def _blocks(self, sources: SourceScores) -> list[slice]:
        return row_slices(len(self.prior), step=_BLOCK_PAIRS // sources.present.shape[1])

    def _by_term(self, sources: SourceScores, terms: Any) -> tuple[Floats, Doubles, Mask]:
        """Return the stacker's scores, priors and presence, with a row for each of `terms`."""
        scores = np.ascontiguousarray(sources.scores[:, :, terms].mT)
        return scores, self.prior[terms, None], sources.present


class NaiveBayes:
    """The prior's log-odds plus each source's log-likelihood ratio. Guan et al. (2008).

    That ratio is the log-odds of `Stacking` on the source alone, less the prior's.
    """

    def __init__(self, sources: SourceScores, labels: Any, n_jobs: int | None = None) -> None:
        self.prior = _logit(_frequencies(labels)).astype(np.float32)
        self.models = [Stacking(source, labels, n_jobs) for source in sources.split()]

    def __call__(self, sources: SourceScores) -> Floats:
        ratios = (
            model.log_odds(source) - self.prior
            for model, source in zip(self.models, sources.split(), strict=True)
        )
        return np.asarray(expit(self.prior + sum(ratios)))


class WeightedVote:
    """The weighted mean of the sources that have the protein. Re and Valentini (2010).

    A source's weight for a term is its average precision less the term's frequency, shrunk
    towards its mean over the terms.
    """

    def __init__(self, sources: SourceScores, labels: Any, n_jobs: int | None = None) -> None:
        self.prior = _frequencies(labels)
        self.weights = np.full((len(sources.scores), len(self.prior)), 1e-6, np.float32)
        for weights, scores, rows in zip(self.weights, *sources, strict=True):
            if (counts := labels[rows].sum(axis=0)).any():
                precisions = rank_terms(labels[rows], scores[rows]).average_precision
                gains = np.nan_to_num(precisions) - counts / rows.sum()
                pooled = _POOLED_PROTEINS * gains[counts > 0].mean()
                weights += np.maximum((counts * gains + pooled) / (counts + _POOLED_PROTEINS), 0)

    def __call__(self, sources: SourceScores) -> Floats:
        votes = np.einsum("spt,st->pt", sources.scores, self.weights)
        return _ratio(votes, np.einsum("sp,st->pt", sources.present, self.weights), self.prior)


class DecisionTemplates:
    """How much nearer the scores are to the positives' means than to the negatives'.

    That is ``d0 / (d0 + d1)``, with the squared distances to the negatives' and the positives'
    means over the sources that have the protein. It is not a probability, but exceeds 0.5 where
    the positives' means are nearer. Kuncheva et al. (2001).
    """

    def __init__(self, sources: SourceScores, labels: Any, n_jobs: int | None = None) -> None:
        self.prior = _frequencies(labels)
        counts = sources.present.astype(float) @ labels
        sums = np.stack([labels.multiply(scores).sum(axis=0) for scores in sources.scores])
        others = sources.present.sum(axis=1)[:, None] - counts
        self.negative = (sources.scores.sum(axis=1, dtype=float) - sums) / np.maximum(others, 1)
        self.positive = sums / np.maximum(counts, 1)
        self.is_known = (counts > 0) & (others > 0)

    def __call__(self, sources: SourceScores) -> Floats:
        to_negative, to_positive = np.zeros((2, *sources.scores.shape[1:]), np.float32)
        for k, (scores, rows) in enumerate(zip(*sources, strict=True)):
            is_used = rows[:, None] & self.is_known[k]
            to_negative += is_used * (scores - self.negative[k]) ** 2
            to_positive += is_used * (scores - self.positive[k]) ** 2
        return _ratio(to_negative, to_negative + to_positive, self.prior)


RULES: dict[str, Callable[[SourceScores, Any, int | None], Callable[[SourceScores], Floats]]] = {
    "stacking": Stacking,
    "bayes": NaiveBayes,
    "vote": WeightedVote,
    "templates": DecisionTemplates,
}


def _frequencies(labels: Any) -> Doubles:
    return np.asarray(labels.sum(axis=0) / labels.shape[0])


def _ratio(numerator: Any, denominator: Any, otherwise: Doubles) -> Floats:
    """Divide, and give each column's value of `otherwise` where the denominator is 0."""
    result = np.tile(otherwise.astype(np.float32), (len(numerator), 1))
    return np.asarray(np.divide(numerator, denominator, out=result, where=denominator > 0))
