import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.model_selection import KFold

import hierfast as hf
from hierfast.core.perceptron import Perceptron, fit_classifier
from hierfast.learn.neural import HMCLMLP, AdamTrainer, MultitaskNetwork
from tests.learn.contract import TOY, Contract, toy_data

QUICK = {"hidden_layer_sizes": (32,), "learning_rate": 0.03, "max_iter": 8, "random_state": 0}


class TestMultitaskNetwork(Contract):
    grid = {"dropout": [0, 0.5]}  # noqa: RUF012

    def make(self, ontology):
        return MultitaskNetwork(ontology, cv=2, **QUICK)


class TestHMCLMLP(Contract):
    grid = {"with_features": [False, True]}  # noqa: RUF012

    def make(self, ontology):
        return HMCLMLP(ontology, **QUICK)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dropout", [0, 0.4])
def test_the_gradient_is_that_of_the_cross_entropy(kind, dropout):
    random = np.random.default_rng(0)
    X, Y = kind(random.normal(size=(9, 4))), random.random((9, 3)) < 0.4
    network, gradient = Perceptron((4, 6, 5, 3)), Perceptron((4, 6, 5, 3))
    start = network.values = random.normal(size=len(network.values))
    network.gradient(X, Y, dropout, np.random.default_rng(1), gradient)

    def loss(shift):
        network.values = start + shift
        odds = network.activations(X, dropout, np.random.default_rng(1))[-1]
        return (np.logaddexp(0, odds) - Y * odds).sum()

    expected = [(loss(step) - loss(-step)) / 2e-6 for step in 1e-6 * np.eye(len(start))]
    np.testing.assert_allclose(gradient.values, expected, rtol=1e-4, atol=1e-5)


def test_steps_are_adams_with_decay_on_all_but_the_priors():
    random, (X, Y) = np.random.default_rng(0), toy_data(8)
    wide = (3000,)  # more weights than are updated together
    parameters = MultitaskNetwork(hidden_layer_sizes=wide, weight_decay=0.1, learning_rate=0.01)
    run = AdamTrainer(X, sparse.csr_array(Y), np.arange(8), np.arange(0), parameters, random)
    expected, first, second = run.network.values.astype(float), 0, 0
    for step in (1, 2, 3):
        run.gradient.values[:] = gradient = random.uniform(1, 2, len(expected))
        run.adam.step(run.parameters.learning_rate)
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        expected -= 0.01 * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
    run._decay_and_average()
    expected[: -len(TOY)] *= 0.9**4
    np.testing.assert_allclose(run.network.values, expected, atol=1e-6)


def test_held_out_scores_come_from_the_network_that_did_not_learn_them():
    X, Y = toy_data()
    model = MultitaskNetwork(TOY, cv=KFold(2), oob_score=True, **QUICK).fit(X, Y)
    for network, rows in zip(model.networks_, np.split(np.arange(len(X)), 2), strict=True):
        model.networks_ = [network]
        expected = model.predict_proba(X[rows])
        np.testing.assert_allclose(model.oob_decision_function_[rows], expected, atol=1e-6)


def test_watching_held_out_proteins_stops_it_from_learning_noise():
    random = np.random.default_rng(0)
    X, Y = random.normal(size=(2, 80, 30)), random.random((80, 5)) < 0.3
    model = MultitaskNetwork(**QUICK).set_params(max_iter=40, dropout=0, learning_rate=0.004)
    monitored, blind = (
        model.set_params(cv=cv).fit(X[0], Y).predict_proba(X[1]) for cv in (2, None)
    )
    assert monitored.std() < 0.1 < blind.std()


@pytest.mark.parametrize(("with_features", "extra"), [(False, 0), (True, 6)])
def test_each_level_is_fed_the_one_above(with_features, extra):
    model = HMCLMLP(TOY, with_features=with_features, **QUICK).fit(*toy_data())
    shapes = [(network.sizes[0], network.sizes[-1]) for network in model.networks_]
    assert shapes == [(6, 2), (2 + extra, 3), (3 + extra, 2)]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"dropout": 1}, "leaves nothing"),
        ({"input_dropout": -1}, "input_dropout is -1"),
        ({"hidden_layer_sizes": 5}, "Give a tuple"),
        ({"hidden_layer_sizes": (0,)}, "size is 0"),
        ({"hidden_layer_sizes": (10**6, 10**6)}, "the limit is"),
        ({"learning_rate": 50}, "learning_rate is 50"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"relevance": "high"}, "relevance is 'high'"),
        ({"cv": None, "oob_score": True}, "needs held-out proteins"),
    ],
)
def test_refuses_bad_parameters(parameters, message):
    with pytest.raises(hf.InputError, match=message):
        MultitaskNetwork(TOY, **parameters).fit(*toy_data())


def test_a_network_runs_given_weights(rng):
    X, inner, bias, outer = (rng.normal(size=shape) for shape in [(5, 3), (3, 4), 4, (4, 1)])
    network = Perceptron.from_layers([(inner, bias), (outer, 0)])
    expected = np.maximum(X @ inner + bias, 0) @ outer
    np.testing.assert_allclose(network.log_odds(X), expected, atol=1e-5)


def test_a_classifier_learns_the_log_odds_from_its_weighted_rows(rng):
    X = np.float32(rng.normal(size=(20000, 2)))
    log_odds = 2 * abs(X[:, 0]) - 1
    truth, raw, rows = rng.random(len(X)) < expit(log_odds), 100 * X + 50, np.arange(15000)
    truth[15000:] = False
    network = fit_classifier(raw, truth, np.where(truth, 1, np.e), rows, 16, rng)
    assert abs(network.log_odds(raw)[:, 0] - (log_odds - 1)).mean() < 0.15
