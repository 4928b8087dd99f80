import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import hierfast as hf
from hierfast.core.containers import Features
from hierfast.learn.ensemble import AutoEnsemble, LateFusion, PairSample, smoothed_frequencies
from hierfast.learn.forest import HierarchicalForest
from hierfast.learn.networks import HTDNet
from hierfast.learn.per_term import HierarchicalClassifier
from hierfast.learn.stacking import RULES, stacked_log_odds
from tests.learn.by_id import IDS, SOURCES, TEST, ContractById, Y
from tests.learn.contract import TOY, Contract, toy_data


class Quick(AutoEnsemble):
    """The same members, cut down, as the contract fits them some hundred times."""

    def _members(self, *sizes):
        members = super()._members(*sizes)
        less = {"n_estimators": 20, "max_iter": 2, "hidden_layer_sizes": (8,), "alphas": (1,)}
        for member in members.values():
            member.set_params(**{name: less[name] for name in less.keys() & vars(member)})
        return members


class TestAutoEnsemble(Contract):
    grid = {"random_state": [0, 1]}  # noqa: RUF012

    def make(self, ontology):
        return Quick(ontology, random_state=0, n_jobs=1)


def raw(seed):
    """Skewed, of wild scales, and with gaps."""
    X, Y = toy_data(seed=seed)
    X = np.exp(3 * X) * np.logspace(-8, 8, 6)
    X[np.random.default_rng(seed).random(X.shape) < 0.05] = np.nan
    return X, Y


def test_the_defaults_take_raw_features():
    assert AutoEnsemble(TOY, random_state=0).fit(*raw(0)).score(*raw(1)) > 0.9


@pytest.mark.parametrize("n_proteins", [1, 2, 3, 6])
def test_tiny_data_keeps_the_classes_in_order(n_proteins):
    X = np.arange(n_proteins)[:, None] % 2 + np.zeros((1, 3))
    Y = np.c_[X[:, 0], 1 - X[:, 0]]
    scores = AutoEnsemble(random_state=0, n_jobs=1).fit(X, Y).predict_proba(X)
    np.testing.assert_array_equal(scores.argmax(axis=1), Y.argmax(axis=1))


def test_is_not_confident_about_noise():
    random = np.random.default_rng(0)
    X, Y = random.normal(size=(2, 150, 400)), random.random((150, 4)) < [0.1, 0.2, 0.3, 0.5]
    scores = Quick(random_state=0).fit(X[0], Y).predict_proba(X[1])
    assert abs(scores - Y.mean(axis=0)).mean() < 0.06


@pytest.mark.parametrize("most_reused", [8000, 100])
@pytest.mark.parametrize("are_copies", [True, False])
def test_related_proteins_do_not_make_it_confident(monkeypatch, rng, most_reused, are_copies):
    monkeypatch.setattr("hierfast.learn.ensemble._MAX_REUSED", most_reused)
    groups = np.arange(900) % 300
    (X, new), Y = rng.normal(size=(2, 300, 20)), (rng.random((300, 4)) < 0.5)[groups]
    X = X[groups] + rng.normal(0, 0 if are_copies else 0.01, (900, 20))

    def confidence(groups):
        return abs(Quick(random_state=0).fit(X, Y, groups).predict_proba(new) - 0.5).mean()

    assert confidence(None if are_copies else groups) < confidence(np.arange(900)) / 2


def test_a_common_value_is_no_copy(rng):
    kinds, truth = np.arange(600) % 30, rng.random((30, 3)) < 0.5
    model = Quick(random_state=0).fit(np.eye(30)[kinds], truth[kinds])
    assert abs(model.predict_proba(np.eye(30)) - truth).max() < 0.1


def test_equal_columns_are_fitted_once():
    X, Y = toy_data()
    model = Quick(random_state=0).fit(X, Y[:, [3, 4, 3, 5]])
    scores = model.predict_proba(X)
    assert {len(member.classes_) for member in model.members_.values()} == {3}
    np.testing.assert_array_equal(scores[:, 0], scores[:, 2])
    assert model.score(X, Y[:, [3, 4, 3, 5]]) > 0.9


def test_large_data_sets_proteins_aside_for_the_stacker(monkeypatch):
    monkeypatch.setattr("hierfast.learn.ensemble._MAX_REUSED", 100)
    model = Quick(TOY, random_state=0).fit(*toy_data(400))
    assert model.members_["neighbours"].labels_.shape[0] == 360
    assert model.score(*toy_data(seed=1)) > 0.9


@pytest.mark.parametrize(("width", "has_network"), [(2000, True), (60_000, False)])
def test_wide_sparse_features(width, has_network):
    def widened(X, Y):
        return sparse.hstack([sparse.csr_array(X > 0.6), sparse.csr_array((len(X), width))]), Y

    model = Quick(TOY, random_state=0).fit(*widened(*toy_data()))
    assert ("network" in model.members_) == has_network
    assert model.score(*widened(*toy_data(seed=1))) > 0.8


@pytest.mark.parametrize("most_pairs", [10**6, 20_000])
def test_the_stacker_finds_the_true_probabilities_among_its_members(monkeypatch, most_pairs):
    monkeypatch.setattr("hierfast.learn.ensemble._MAX_PAIRS", most_pairs)
    random = np.random.default_rng(0)
    true, noise = expit(random.normal(np.linspace(-4, 0, 40), 0.7, (2, 2000, 40)))
    Y = sparse.csr_array(random.random(true.shape) < true)
    pairs = PairSample(Y, np.arange(2000), Y.sum(axis=0), 2000, True, random)
    coef = pairs.fit([true[pairs.indices], noise[pairs.indices]])
    assert len(pairs.labels) <= most_pairs + Y.nnz
    log_odds = stacked_log_odds(coef, [true, noise], smoothed_frequencies(Y.sum(axis=0), 2000))
    assert abs(expit(log_odds) - true).mean() < 0.006


class TestLateFusion(ContractById):
    grid, least_precision = {"rule": ["stacking", "vote"]}, 0.85

    def make(self, ontology):
        return LateFusion(ontology, sources=SOURCES, cv=3)

    def precision(self, **parameters):
        return self.fitted(**parameters).score(IDS[TEST], Y[TEST])

    def test_every_rule_beats_every_single_source(self):
        best = max(self.precision(sources={name: it}) for name, it in SOURCES.items())
        assert min(self.precision(rule=rule) for rule in RULES) > best + 0.03

    def test_takes_other_learners(self):
        learners = {
            "dense": HierarchicalForest(None, n_estimators=10, random_state=0),
            "sparse": HierarchicalClassifier(None, LogisticRegression(C=10)),
            "network": HTDNet(),
        }
        assert self.precision(estimators=learners) > self.least_precision

    def test_a_source_that_only_memorises_does_no_harm(self, rng):
        noise = Features(rng.normal(size=(len(IDS), 5)), IDS)
        memory = {
            "noise": HierarchicalForest(None, n_estimators=10, min_samples_leaf=1, random_state=0)
        }
        harmed = self.precision(sources=SOURCES | {"noise": noise}, estimators=memory)
        assert harmed > self.precision() - 0.01

    @pytest.mark.parametrize("rule", RULES)
    def test_a_source_may_have_one_protein(self, rule):
        lone = {"lone": Features([[1.0], [2.0]], IDS[[1, -1]])}
        assert self.precision(sources=SOURCES | lone, rule=rule) > self.precision(rule=rule) - 0.01

    def test_groups_stay_in_one_fold(self, rng):
        """Twins share their labels and their noise, which only seems to predict them."""
        twins = np.arange(300) // 2
        noise = {"noise": Features(rng.normal(size=(150, 60))[twins], IDS[:300])}
        model = LateFusion(TOY, sources=noise)
        weights = [
            model.fit(IDS[:300], Y[twins], groups).rule_.weights[:, 2].mean()
            for groups in (None, twins)
        ]
        assert weights[0] > 0.5 > abs(weights[1])

    def test_shows_progress_only_on_request(self, capsys):
        self.fitted()
        assert capsys.readouterr().err == ""
        self.fitted(verbose=1)
        assert "%" in capsys.readouterr().err

    @pytest.mark.parametrize(
        ("wrong", "message"),
        [
            ({"rule": "stack"}, "Did you mean 'stacking'"),
            ({"sources": [*SOURCES.values()]}, "dictionary"),
            ({"sources": {"raw": np.ones((3, 3))}}, "Features or Networks"),
            ({"estimators": {"graph": HTDNet()}}, "names graph"),
            ({"estimators": {"dense": HTDNet()}}, "network is <Features"),
            ({"estimators": KNeighborsClassifier()}, "a probability for each term"),
        ],
    )
    def test_refuses_parameters(self, wrong, message):
        with pytest.raises(hf.InputError, match=message):
            self.fitted(**wrong)
