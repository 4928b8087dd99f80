"""Rules that turn the scores of several sources into one, learned from held-out scores.

A rule is made from `Opinions` and their boolean CSC labels, and then called on other `Opinions`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn.utils import gen_batches

from hierfast.learn.base import Doubles, Floats
from hierfast.learn.newton import fit_shrunk
from hierfast.learn.tasks import one_blas_thread, run_tasks
from hierfast.metrics.ranks import rank_terms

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
        yield from gen_batches(n_terms, max(_BLOCK_PAIRS // n_proteins, 1))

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
