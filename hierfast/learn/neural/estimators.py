"""Neural networks: one for all terms, or one for each level."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from hierfast.errors import InputError
from hierfast.labelled import Places
from hierfast.learn.base import Floats
from hierfast.learn.blocks import stacked
from hierfast.learn.folds import Folds, gather, make_folds
from hierfast.learn.neural.perceptron import Perceptron, Recipe, layer_ends, train
from hierfast.learn.progress import shown
from hierfast.learn.scaling import ScaledEstimator
from hierfast.ontology import Ontology


class MultitaskNetwork(ScaledEstimator):
    """Perceptrons with dropout and one logistic output a term, whose scores are averaged.

    Each minimises the cross-entropy by Adam (Kingma and Ba, 2015). Features may be sparse,
    of any scale, and NaN where a value is missing.

    Parameters
    ----------
    ontology : Ontology or None
    hidden_layer_sizes : tuple of int
    dropout, input_dropout : float
        The share of the hidden units, and of the features, that each example goes without.
    weight_decay : float
        The share of itself that a weight loses in an epoch.
    learning_rate : float
    batch_size : int
        The most proteins in a step. With few proteins, an epoch still has up to 8 steps.
    max_iter : int
        The most epochs.
    cv : int, splitter, list of (train, test) rows, or None
        One network a fold, which stops when the held-out proteins no longer gain. None
        trains a single network on all proteins, for `max_iter` epochs.
    relevance : float from 0 to 1
        How strongly features are weighted by what they explain of the labels.
    oob_score : bool
        Keep each protein's scores from the network that held it out.
    random_state, n_jobs, verbose

    Attributes
    ----------
    networks_ : list of Perceptron
    n_iter_ : int
        The most epochs behind any of them.
    """

    def __init__(
        self,
        ontology: Ontology | None = None,
        *,
        hidden_layer_sizes: tuple[int, ...] = (256, 256),
        dropout: float = 0.5,
        input_dropout: float = 0.2,
        weight_decay: float = 0.012,
        learning_rate: float = 0.004,
        batch_size: int = 128,
        max_iter: int = 100,
        cv: Any = 5,
        relevance: float = 0.25,
        oob_score: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.ontology = ontology
        self.hidden_layer_sizes = hidden_layer_sizes
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.weight_decay = weight_decay
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.cv = cv
        self.relevance = relevance
        self.oob_score = oob_score
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, X: Any, Y: Any, groups: Places) -> Floats | None:
        recipe, seed = Recipe.of(self), check_random_state(self.random_state).randint(2**31 - 1)
        if self.cv is None and self.oob_score:
            raise InputError("oob_score needs held-out proteins. Give cv a number of folds.")
        n_groups = int(groups.max()) + 1
        cv = min(self.cv, n_groups) if isinstance(self.cv, int) else self.cv
        shared = groups if n_groups < len(groups) else None  # KFold warns of any groups
        folds = _all_rows(X) if cv is None else make_folds(cv, X, Y, shared, seed)
        self.networks_ = train(X, Y, folds, recipe, seed, self.n_jobs, self.verbose)
        self.n_iter_ = max(network.n_epochs for network in self.networks_)
        if not self.oob_score:
            return None
        networks = iter(self.networks_)
        return gather(lambda _, test: _outputs(next(networks), X[test], self.n_jobs), folds)

    def _block_scores(self, X: Any) -> Floats:
        return np.asarray(np.mean([network(X) for network in self.networks_], axis=0))


class HMCLMLP(ScaledEstimator):
    """HMC-LMLP: one perceptron a level, which is fed the output of the level above.

    The method of Cerri et al., as in Valentini (2014), figure 3. In a DAG, a term's level
    is its longest path from a root.

    Parameters
    ----------
    ontology : Ontology or None
    with_features : bool
        Whether levels below the first also get the features. False is the review's form.
    hidden_layer_sizes, dropout, input_dropout, weight_decay, learning_rate, batch_size,
    max_iter, relevance, random_state, n_jobs, verbose
        As for `MultitaskNetwork`. Each level trains for `max_iter` epochs, on one thread.

    Attributes
    ----------
    networks_ : list of Perceptron
        From the top down.
    """

    def __init__(
        self,
        ontology: Ontology | None = None,
        *,
        with_features: bool = True,
        hidden_layer_sizes: tuple[int, ...] = (128,),
        dropout: float = 0.5,
        input_dropout: float = 0.2,
        weight_decay: float = 0.012,
        learning_rate: float = 0.004,
        batch_size: int = 128,
        max_iter: int = 30,
        relevance: float = 0,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.ontology = ontology
        self.with_features = with_features
        self.hidden_layer_sizes = hidden_layer_sizes
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.weight_decay = weight_decay
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.relevance = relevance
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, X: Any, Y: Any, groups: Places) -> None:
        assert self.learned_ontology_ is not None
        recipe, random = Recipe.of(self), check_random_state(self.random_state)
        depths, inputs = self.learned_ontology_.depths, X
        for above, width in pairwise([0, *np.bincount(depths)]):  # before any level is trained
            n_inputs = above + X.shape[1] * (self.with_features or not above)
            layer_ends((n_inputs, *recipe.hidden_layer_sizes, width))
        self.networks_: list[Perceptron] = []
        self.n_iter_ = self.max_iter
        for level in shown(range(depths.max() + 1), self.verbose, "levels"):
            if level:
                inputs = self._joined(X, _outputs(self.networks_[-1], inputs, self.n_jobs))
            labels, seed = Y[:, depths == level], random.randint(2**31 - 1)
            self.networks_ += train(inputs, labels, _all_rows(X), recipe, seed, self.n_jobs)

    def _block_scores(self, X: Any) -> Floats:
        levels = [self.networks_[0](X)]
        for network in self.networks_[1:]:
            levels.append(network(self._joined(X, levels[-1])))
        return np.hstack(levels)  # terms are ordered by depth

    def _joined(self, X: Any, above: Floats) -> Any:
        if not self.with_features:
            return above
        if self.scaling_.is_sparse:
            return sparse.hstack([X, sparse.csr_array(above)], format="csr")
        return np.hstack([X, above])


def _all_rows(X: Any) -> Folds:
    return [(np.arange(X.shape[0]), np.arange(0))]


def _outputs(network: Perceptron, X: Any, n_jobs: int | None) -> Floats:
    return stacked(lambda rows: network(X[rows]), (X.shape[0], network.sizes[-1]), n_jobs)
