"""A multilayer perceptron, and its training by Adam."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from hierfast.core.containers import Floats, Mask, Positions
from hierfast.errors import InputError

MAX_WEIGHTS = 1 << 26

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-5  # Adam's; gradients are sums over a batch
_CACHE_BLOCK = 1 << 15  # weights that are updated together, so that each pass finds them in cache
_N_STEPS, _BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY = 250, 1024, 0.02, 0.3  # of `fit_classifier`


def layer_ends(sizes: Sequence[int]) -> list[int]:
    """Return where each layer's parameters end in one array. Refuse too large a network."""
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

    @classmethod
    def from_layers(cls, layers: Sequence[tuple[Floats, Floats | float]]) -> Self:
        """Make a network from each layer's weights, of shape (n_inputs, n_outputs), and biases."""
        network = cls([len(layers[0][0]), *(weights.shape[1] for weights, _ in layers)])
        for (weights, biases), given in zip(network.layers(), layers, strict=True):
            weights[:], biases[:] = np.reshape(given[0], weights.shape), given[1]
        return network

    def layers(self) -> list[tuple[Floats, Floats]]:
        """Return views of each layer's weights and biases."""
        return [
            (self.values[start : end - width].reshape(-1, width), self.values[end - width : end])
            for (start, end), width in zip(pairwise(self.ends), self.sizes[1:], strict=True)
        ]

    def activations(self, X: Any, dropout: float = 0, random: Any = None) -> list[Any]:
        """Return the input, each hidden layer's output, and the log-odds."""
        result = [X]
        for depth, (weights, biases) in enumerate(self.layers()):
            if depth:
                drop_units(np.maximum(result[-1], 0, out=result[-1]), dropout, random)
            result.append(result[-1] @ weights)
            result[-1] += biases
        return result

    def log_odds(self, X: Any) -> Floats:
        """Return the outputs before the sigmoid, of shape (n_rows, n_outputs)."""
        return np.asarray(self.activations(X)[-1])

    def __call__(self, X: Any) -> Floats:
        return np.asarray(expit(self.log_odds(X)))

    def gradient(self, X: Any, Y: Any, dropout: float, random: Any, out: Self) -> None:
        """Write to `out` the gradient of the cross-entropy, summed over the dense labels `Y`."""
        *inputs, errors = self.activations(X, dropout, random)
        # The sigmoid by way of tanh, which NumPy vectorises and which cannot overflow.
        errors *= 0.5
        np.tanh(errors, out=errors)
        errors += 1
        errors *= 0.5
        errors -= Y
        self.backpropagate(inputs, errors, dropout, out)

    def backpropagate(self, inputs: list[Any], errors: Floats, dropout: float, out: Self) -> None:
        """Write to `out` the gradient, given each layer's `inputs` and the output's `errors`."""
        layers = zip(self.layers(), out.layers(), inputs, strict=True)
        for (weights, _), (by_weights, by_biases), units in reversed(list(layers)):
            errors.sum(axis=0, out=by_biases)
            if isinstance(units, np.ndarray):
                np.matmul(units.T, errors, out=by_weights)
            else:
                by_weights[:] = units.T @ errors
            if units is not inputs[0]:
                errors = np.dot(errors, weights.T)  # unlike @, it is quick for a single output
                errors *= (units > 0) * np.float32(1 / (1 - dropout)) if dropout else units > 0


def drop_units(units: Floats, rate: float, random: Generator) -> None:
    """Apply dropout in place, and scale up what is kept so that the mean stays the same."""
    if rate:
        units *= (random.random(units.shape, np.float32) >= rate) * np.float32(1 / (1 - rate))


class Adam:
    """Kingma and Ba's optimiser, for a `network` whose `gradient` the caller keeps current."""

    def __init__(self, network: Perceptron, gradient: Perceptron) -> None:
        self.network, self.gradient, self.n_steps = network, gradient, 0
        self.moments = np.zeros((2, len(network.values)), np.float32)

    def step(self, learning_rate: float) -> None:
        """Move the weights against the gradient, which is overwritten."""
        self.n_steps += 1
        rate = learning_rate * (1 - _BETA_1) / (1 - _BETA_1**self.n_steps)
        rate *= ((1 - _BETA_2**self.n_steps) / (1 - _BETA_2)) ** 0.5
        arrays = (self.network.values, self.gradient.values, *self.moments)
        for start in range(0, len(self.gradient.values), _CACHE_BLOCK):
            weights, work, first, second = [it[start : start + _CACHE_BLOCK] for it in arrays]
            first *= _BETA_1
            first += work
            second *= _BETA_2
            second += np.square(work, out=work)
            np.sqrt(second, out=work)
            work += _EPSILON
            np.divide(first, work, out=work)
            work *= rate
            weights -= work


def fit_classifier(
    X: Floats, truth: Mask, weights: Floats, rows: Positions, n_hidden: int, random: Generator
) -> Perceptron:
    """Fit a network with one hidden layer and one output to these weighted `rows` of `X`.

    It takes a fixed number of steps, however many rows there are. It trains on standardised
    inputs, and the network that is returned takes them raw.
    """
    batches = random.choice(rows, (_N_STEPS, min(_BATCH_SIZE, len(rows))))
    sample = X[batches[:16].ravel()]
    centre, scale = sample.mean(axis=0), np.maximum(sample.std(axis=0), 0.1)
    weights = (weights / weights[rows].mean()).astype(np.float32)
    network, gradient = (Perceptron((X.shape[1], n_hidden, 1)) for _ in range(2))
    (first, biases), (last, _) = network.layers()
    first[:] = random.normal(0, len(first) ** -0.5, first.shape)
    last[:] = random.normal(0, 0.1, last.shape)
    network.values[-1] = -2  # most rows are false
    adam = Adam(network, gradient)
    for step, batch in enumerate(batches):
        *inputs, log_odds = network.activations((X.take(batch, axis=0) - centre) / scale)
        errors = (expit(log_odds[:, 0]) - truth[batch]) * weights[batch]
        network.backpropagate(inputs, errors[:, None], 0, gradient)
        adam.step(rate := _LEARNING_RATE * (1 - step / _N_STEPS))
        network.values[:-1] *= 1 - rate * _WEIGHT_DECAY
    first /= scale[:, None]
    biases -= centre @ first
    return network
