"""The estimators that are made of perceptrons, and their training."""

from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn.utils import check_random_state

from hierfast.core.batches import progress
from hierfast.core.checks import require_count, require_fraction, require_positive
from hierfast.core.containers import Floats, Positions
from hierfast.core.folds import CrossValidator, Folds, Seed, cross_predict, make_folds
from hierfast.core.parallel import (
    count_threads,
    map_rows,
    one_blas_thread,
    spread,
    stop_if_abandoned,
)
from hierfast.core.perceptron import Adam, Perceptron, drop_units, layer_ends
from hierfast.errors import InputError
from hierfast.learn.scaling import ScaledEstimator
from hierfast.ontology import Ontology

_AVERAGED_STEPS = 100
_DECAY_INTERVAL = 4  # steps
_PATIENCE = 20  # epochs without a gain, after which training stops
_MAX_VALIDATION_ROWS = 2048


class NeuralEstimator(ScaledEstimator):
    """An estimator that trains perceptrons by Adam, with `MultitaskNetwork`'s parameters."""

    def _check_parameters(self) -> None:
        if np.ndim(sizes := self.hidden_layer_sizes) != 1:
            raise InputError(f"hidden_layer_sizes is {sizes!r}. Give a tuple, such as (256,).")
        for size in sizes:
            require_count("A hidden layer's size", size)
        for name in ("dropout", "input_dropout", "weight_decay"):
            require_fraction(name, getattr(self, name))
            if getattr(self, name) == 1:
                raise InputError(f"{name} is 1, which leaves nothing. Give less.")
        require_positive("learning_rate", self.learning_rate)
        require_fraction("learning_rate", self.learning_rate)
        require_count("batch_size", self.batch_size)
        require_count("max_iter", self.max_iter)

    def _train(self, X: Any, Y: Any, folds: Folds | None, seed: int, verbose: int) -> list[Any]:
        """Train a network for each of `folds`, each on one thread, or else one on all rows."""
        splits = folds or [(np.arange(X.shape[0]), np.arange(0))]
        randoms = np.random.default_rng(seed).spawn(len(splits))
        runs = [AdamTrainer(X, Y, *it, self, rng) for it, rng in zip(splits, randoms, strict=True)]

        def epoch(run: int, _: int) -> None:
            going[run].epoch()

        with one_blas_thread():
            for _ in progress(range(self.max_iter), verbose, "epochs"):
                going = [run for run in runs if run.n_epochs < run.best.n_epochs + _PATIENCE]
                spread(lambda: epoch, len(going), 1, count_threads(self.n_jobs))
        return [run.best for run in runs]

    def _outputs(self, network: Perceptron, X: Any) -> Floats:
        return np.asarray(map_rows(lambda rows: network(X[rows]), X.shape[0], self.n_jobs))


@dataclass(repr=False, eq=False)
class MultitaskNetwork(NeuralEstimator):
    """Perceptrons with dropout and a logistic output for each term, whose scores are averaged.

    Each minimises the cross-entropy by Adam (Kingma and Ba, 2015). Features may be sparse,
    of any scale, and NaN where a value is missing.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms. None stands for unrelated labels.
    hidden_layer_sizes : tuple of int
        The number of units in each hidden layer.
    dropout, input_dropout : float
        The fraction of the hidden units, and of the features, that are dropped for each example.
    weight_decay : float
        The fraction by which each weight shrinks in an epoch.
    learning_rate : float
        The step size of Adam.
    batch_size : int
        The most proteins in a step. With few proteins, an epoch still has up to 8 steps.
    max_iter : int
        The most epochs.
    cv : int, splitter, list of (train, test) rows, or None
        Each fold has a network, which stops when its held-out error no longer falls. None
        trains a single network on all proteins, for `max_iter` epochs.
    relevance : float from 0 to 1
        How strongly features are weighted by what they explain of the labels.
    oob_score : bool
        Keep each protein's scores from the network that held it out.
    random_state : int, RandomState or None
        The seed of the folds, the initial weights, the batches and dropout.
    n_jobs, verbose : int, optional
        The number of threads, by default all cores, and whether to show a progress bar.

    Attributes
    ----------
    networks_ : list of Perceptron
        The network of each fold.
    n_iter_ : int
        The most epochs that any of them was trained for.
    """

    ontology: Ontology | None = None
    _: KW_ONLY
    hidden_layer_sizes: tuple[int, ...] = (256, 256)
    dropout: float = 0.5
    input_dropout: float = 0.2
    weight_decay: float = 0.012
    learning_rate: float = 0.004
    batch_size: int = 128
    max_iter: int = 100
    cv: CrossValidator | None = 5
    relevance: float = 0.25
    oob_score: bool = False
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    def _fit_scaled(self, X: Any, Y: Any, groups: Positions) -> Floats | None:
        self._check_parameters()
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        if self.cv is None and self.oob_score:
            raise InputError("oob_score needs held-out proteins. Give cv a number of folds.")
        n_groups = int(groups.max()) + 1
        cv = min(self.cv, n_groups) if isinstance(self.cv, int) else self.cv
        shared = groups if n_groups < len(groups) else None  # KFold warns of any groups
        folds = None if cv is None else make_folds(cv, X, Y, shared, seed)
        self.networks_ = self._train(X, Y, folds, seed, self.verbose)
        self.n_iter_ = max(network.n_epochs for network in self.networks_)
        if folds is None or not self.oob_score:
            return None
        networks = iter(self.networks_)
        return cross_predict(lambda _, test: self._outputs(next(networks), X[test]), folds)

    def _block_scores(self, X: Any) -> Floats:
        return np.asarray(np.mean([network(X) for network in self.networks_], axis=0))


@dataclass(repr=False, eq=False)
class HMCLMLP(NeuralEstimator):
    """HMC-LMLP: a perceptron for each level, which is fed the output of the level above.

    The method of Cerri et al., as in Valentini (2014), figure 3. In a DAG, a term's level
    is its longest path from a root. It takes the same raw features as `MultitaskNetwork`.

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms. None stands for unrelated labels.
    with_features : bool
        Whether levels below the first also get the features. Valentini's figure shows False.
    hidden_layer_sizes, dropout, input_dropout, weight_decay, learning_rate, batch_size : optional
        As for `MultitaskNetwork`, for the network of each level.
    max_iter : int
        The epochs of each level, which trains on one thread.
    relevance, random_state, n_jobs, verbose : optional
        As for `MultitaskNetwork`.

    Attributes
    ----------
    networks_ : list of Perceptron
        The network of each level, from the top down.
    """

    ontology: Ontology | None = None
    _: KW_ONLY
    with_features: bool = True
    hidden_layer_sizes: tuple[int, ...] = (128,)
    dropout: float = 0.5
    input_dropout: float = 0.2
    weight_decay: float = 0.012
    learning_rate: float = 0.004
    batch_size: int = 128
    max_iter: int = 30
    relevance: float = 0
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    def _fit_scaled(self, X: Any, Y: Any, groups: Positions) -> None:
        assert self.learned_ontology_ is not None
        self._check_parameters()
        random = check_random_state(self.random_state)
        depths, inputs = self.learned_ontology_.depths, X
        for above, width in pairwise([0, *np.bincount(depths)]):  # before any level is trained
            n_inputs = above + X.shape[1] * (self.with_features or not above)
            layer_ends((n_inputs, *self.hidden_layer_sizes, width))
        self.networks_: list[Perceptron] = []
        self.n_iter_ = self.max_iter
        for level in progress(range(depths.max() + 1), self.verbose, "levels"):
            if level:
                inputs = self._level_inputs(X, self._outputs(self.networks_[-1], inputs))
            labels, seed = Y[:, depths == level], random.randint(2**31 - 1)
            self.networks_ += self._train(inputs, labels, None, seed, verbose=0)

    def _block_scores(self, X: Any) -> Floats:
        levels = [self.networks_[0](X)]
        for network in self.networks_[1:]:
            levels.append(network(self._level_inputs(X, levels[-1])))
        return np.hstack(levels)  # terms are ordered by depth

    def _level_inputs(self, X: Any, above: Floats) -> Any:
        if not self.with_features:
            return above
        if self.scaling_.is_sparse_:
            return sparse.hstack([X, sparse.csr_array(above)], format="csr")
        return np.hstack([X, above])


class AdamTrainer:
    """Adam with decoupled weight decay, which keeps a running mean of the weights.

    `best` is that mean as it was when its Brier score on the `validation` rows was lowest. If
    there are no such rows, it is the final mean. `parameters` is a `NeuralEstimator`.
    """

    def __init__(
        self, X: Any, Y: Any, rows: Positions, validation: Positions, parameters: Any, random: Any
    ) -> None:
        self.X, self.Y, self.rows, self.parameters, self.random = X, Y, rows, parameters, random
        self.validation = random.permutation(validation)[:_MAX_VALIDATION_ROWS]
        sizes = (X.shape[1], *parameters.hidden_layer_sizes, Y.shape[1])
        self.network, self.gradient, self.mean, self.best = (Perceptron(sizes) for _ in range(4))
        for weights, _ in self.network.layers():
            weights[:] = random.uniform(-1, 1, weights.shape) / np.sqrt(len(weights))
        self.network.layers()[-1][1][:] = logit((Y[rows].sum(axis=0) + 0.5) / (len(rows) + 1))
        self.adam = Adam(self.network, self.gradient)
        # Few proteins get small batches, or there would be too few steps to learn from.
        self.n_batches = max(-(-len(rows) // parameters.batch_size), min(len(rows) // 8, 8))
        self.n_epochs, self.best_error = 0, np.inf

    def epoch(self) -> None:
        """Pass over the rows once, and keep the mean weights if they are the best so far."""
        for rows in np.array_split(self.random.permutation(self.rows), self.n_batches):
            stop_if_abandoned()
            X, Y = self.X[rows], self.Y[rows].toarray()
            values = X if isinstance(X, np.ndarray) else X.data
            drop_units(values, self.parameters.input_dropout, self.random)
            self.network.gradient(X, Y, self.parameters.dropout, self.random, self.gradient)
            self.adam.step(self.parameters.learning_rate)
            if self.adam.n_steps % _DECAY_INTERVAL == 1:
                self._decay_and_average()
        X, Y = self.X[self.validation], self.Y[self.validation].toarray()
        error = ((self.mean(X) - Y) ** 2).sum()  # 0 without validation rows
        self.n_epochs += 1
        if error <= self.best_error:
            self.best.values[:], self.best.n_epochs = self.mean.values, self.n_epochs
            self.best_error = error

    def _decay_and_average(self) -> None:
        """Decay and average the weights, which change too slowly to need it at every step."""
        weights, work = self.network.values, self.gradient.values
        kept = (1 - float(self.parameters.weight_decay)) ** (_DECAY_INTERVAL / self.n_batches)
        weights[: -self.network.sizes[-1]] *= kept  # the output biases hold the terms' priors
        np.subtract(weights, self.mean.values, out=work)
        work *= max(_DECAY_INTERVAL / _AVERAGED_STEPS, 20 / (self.adam.n_steps + 19))
        self.mean.values += work
        if self.adam.n_steps % 128 == 1:
            # A value without a gradient decays to subnormal numbers, which are slow.
            for values in (weights, self.mean.values, *self.adam.moments):
                values *= abs(values) > 1e-20
