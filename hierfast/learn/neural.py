"""Neural networks with an output for each term."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import accumulate, compress, pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, logit
from sklearn.utils import check_random_state

from hierfast.core.batches import progress
from hierfast.core.checks import require_count, require_fraction, require_positive
from hierfast.core.containers import Floats, Positions
from hierfast.core.parallel import count_threads, map_rows, one_blas_thread, spread
from hierfast.errors import InputError
from hierfast.learn.folds import Folds, gather, make_folds
from hierfast.learn.scaling import ScaledEstimator
from hierfast.ontology import Ontology

MAX_WEIGHTS = 1 << 26

_MOMENTUM, _MEMORY, _EPSILON = 0.9, 0.999, 1e-5  # Adam's, for sums over a batch and steps
_AVERAGED_STEPS = 100
_SETTLE_EVERY = 4  # steps
_PATIENCE = 20  # epochs
_MOST_WATCHED = 2048  # held-out proteins
_CACHED = 1 << 15  # weights that are updated together, so that each pass finds them in cache
_STRETCH = 1 << 25  # weights times steps between two looks at Ctrl-C


@dataclass(frozen=True)
class Recipe:
    """The parameters of training, as `MultitaskNetwork` describes them."""

    hidden_layer_sizes: Sequence[int]
    dropout: float
    input_dropout: float
    weight_decay: float
    learning_rate: float
    batch_size: int
    max_iter: int

    @classmethod
    def of(cls, estimator: Any) -> Self:
        return cls(*(getattr(estimator, field.name) for field in fields(cls)))

    def __post_init__(self) -> None:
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


def layer_ends(sizes: Sequence[int]) -> list[int]:
    """Where each layer's weights and biases end in one array, which may not pass the limit."""
    ends = [0, *accumulate((int(n) + 1) * int(width) for n, width in pairwise(sizes))]
    if ends[-1] > MAX_WEIGHTS:
        raise InputError(
            f"The network would have {ends[-1]:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Use fewer features or smaller hidden layers."
        )
    return ends


class Perceptron:
    """Layers of rectified linear units, whose weights and biases lie in one array."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes, self.ends, self.n_epochs = sizes, layer_ends(sizes), 0
        self.values = np.zeros(self.ends[-1], np.float32)

    def layers(self) -> list[tuple[Floats, Floats]]:
        """Views of each layer's weights and biases."""
        return [
            (self.values[start : end - width].reshape(-1, width), self.values[end - width : end])
            for (start, end), width in zip(pairwise(self.ends), self.sizes[1:], strict=True)
        ]

    def activations(self, X: Any, dropout: float = 0, random: Any = None) -> list[Any]:
        """The input, each hidden layer's output, and the log-odds."""
        result = [X]
        for depth, (weights, biases) in enumerate(self.layers()):
            if depth:
                _drop(np.maximum(result[-1], 0, out=result[-1]), dropout, random)
            result.append(result[-1] @ weights)
            result[-1] += biases
        return result

    def __call__(self, X: Any) -> Floats:
        return np.asarray(expit(self.activations(X)[-1]))

    def gradient(self, X: Any, Y: Any, dropout: float, random: Any, out: Self) -> None:
        """Of the cross-entropy, summed over proteins and terms. `Y` is dense."""
        *inputs, errors = self.activations(X, dropout, random)
        # The sigmoid by way of tanh, which NumPy vectorises and which cannot overflow.
        errors *= 0.5
        np.tanh(errors, out=errors)
        errors += 1
        errors *= 0.5
        errors -= Y
        for (weights, _), (slopes, biases) in zip(
            self.layers()[::-1], out.layers()[::-1], strict=True
        ):
            units = inputs.pop()
            errors.sum(axis=0, out=biases)
            if isinstance(units, np.ndarray):
                np.matmul(units.T, errors, out=slopes)
            else:
                slopes[:] = units.T @ errors
            if inputs:
                errors = errors @ weights.T
                errors *= (units > 0) * np.float32(1 / (1 - dropout))


def _drop(units: Floats, share: float, random: np.random.Generator) -> None:
    if share:
        units *= (random.random(units.shape, np.float32) >= share) * np.float32(1 / (1 - share))


class Training:
    """Adam with decoupled weight decay, which keeps a running mean of the weights.

    `best` is that mean as it was when its Brier score on the `monitored` rows was lowest, or
    at the end if there are none.
    """

    def __init__(
        self, X: Any, Y: Any, rows: Positions, monitored: Positions, recipe: Recipe, random: Any
    ) -> None:
        self.X, self.Y, self.rows, self.recipe, self.random = X, Y, rows, recipe, random
        self.monitored = random.permutation(monitored)[:_MOST_WATCHED]
        sizes = (X.shape[1], *recipe.hidden_layer_sizes, Y.shape[1])
        self.network, self.slopes, self.mean, self.best = (Perceptron(sizes) for _ in range(4))
        for weights, _ in self.network.layers():
            weights[:] = random.uniform(-1, 1, weights.shape) / np.sqrt(len(weights))
        self.network.layers()[-1][1][:] = logit((Y[rows].sum(axis=0) + 0.5) / (len(rows) + 1))
        self.moments = np.zeros((2, len(self.network.values)), np.float32)
        # Few proteins get small batches, or there would be too few steps to learn from.
        self.n_batches = max(-(-len(rows) // recipe.batch_size), min(len(rows) // 8, 8))
        self.n_steps, self.n_epochs, self.least_error = 0, 0, np.inf

    def epoch(self) -> Iterator[bool]:
        """One pass over the rows, which pauses now and then."""
        for rows in np.array_split(self.random.permutation(self.rows), self.n_batches):
            X = self.X[rows]
            _drop(
                X if isinstance(X, np.ndarray) else X.data, self.recipe.input_dropout, self.random
            )
            Y = self.Y[rows].toarray()
            self.network.gradient(X, Y, self.recipe.dropout, self.random, self.slopes)
            self._step()
            if self.n_steps % _SETTLE_EVERY == 1:
                self._settle()
            if not self.n_steps % max(1, _STRETCH // len(self.slopes.values)):
                yield True
        error = 0
        if len(self.monitored):
            error = (
                (self.mean(self.X[self.monitored]) - self.Y[self.monitored].toarray()) ** 2
            ).sum()
        self.n_epochs += 1
        if error <= self.least_error:
            self.best.values[:], self.best.n_epochs = self.mean.values, self.n_epochs
            self.least_error = error

    def _step(self) -> None:
        self.n_steps += 1
        rate = self.recipe.learning_rate * (1 - _MOMENTUM) / (1 - _MOMENTUM**self.n_steps)
        rate *= ((1 - _MEMORY**self.n_steps) / (1 - _MEMORY)) ** 0.5
        arrays = (self.network.values, self.slopes.values, *self.moments)
        for start in range(0, len(self.slopes.values), _CACHED):
            weights, work, first, second = [it[start : start + _CACHED] for it in arrays]
            first *= _MOMENTUM
            first += work
            second *= _MEMORY
            second += np.square(work, out=work)
            np.sqrt(second, out=work)
            work += _EPSILON
            np.divide(first, work, out=work)
            work *= rate
            weights -= work

    def _settle(self) -> None:
        """Decay and average the weights, which change too slowly to need it at every step."""
        weights, work = self.network.values, self.slopes.values
        kept = (1 - float(self.recipe.weight_decay)) ** (_SETTLE_EVERY / self.n_batches)
        weights[: -self.network.sizes[-1]] *= kept  # not the last biases: the terms' priors
        np.subtract(weights, self.mean.values, out=work)
        work *= max(_SETTLE_EVERY / _AVERAGED_STEPS, 20 / (self.n_steps + 19))
        self.mean.values += work
        if self.n_steps % 128 == 1:
            # What has no gradient decays to subnormal numbers, which are slow.
            for values in (weights, self.mean.values, *self.moments):
                values *= abs(values) > 1e-20


def train(
    X: Any, Y: Any, folds: Folds, recipe: Recipe, seed: int, n_jobs: int | None, verbose: int = 0
) -> list[Perceptron]:
    """A network for each pair of training and monitored rows, each on one thread."""
    randoms = np.random.default_rng(seed).spawn(len(folds))
    runs = [Training(X, Y, *fold, recipe, it) for fold, it in zip(folds, randoms, strict=True)]
    epochs: list[Iterator[bool]] = []

    def advance(run: int, _: int) -> bool:
        return next(epochs[run], False)

    with one_blas_thread():
        for _ in progress(range(recipe.max_iter), verbose, "epochs"):
            epochs = [run.epoch() for run in runs if run.n_epochs < run.best.n_epochs + _PATIENCE]
            while epochs:
                paused = spread(lambda: advance, len(epochs), 1, count_threads(n_jobs))
                epochs = list(compress(epochs, paused))
    return [run.best for run in runs]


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

    def _learn(self, X: Any, Y: Any, groups: Positions) -> Floats | None:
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

    def _learn(self, X: Any, Y: Any, groups: Positions) -> None:
        assert self.learned_ontology_ is not None
        recipe, random = Recipe.of(self), check_random_state(self.random_state)
        depths, inputs = self.learned_ontology_.depths, X
        for above, width in pairwise([0, *np.bincount(depths)]):  # before any level is trained
            n_inputs = above + X.shape[1] * (self.with_features or not above)
            layer_ends((n_inputs, *recipe.hidden_layer_sizes, width))
        self.networks_: list[Perceptron] = []
        self.n_iter_ = self.max_iter
        for level in progress(range(depths.max() + 1), self.verbose, "levels"):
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
    return map_rows(lambda rows: network(X[rows]), X.shape[0], n_jobs)
