import math

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import hierfast as hf
from hierfast.learn.multiclass import HMCLabelPowerset, HTDMulti, HTDPerLevel
from tests.learn.contract import TOY, Contract, toy_data

KINDS = [HTDMulti, HTDPerLevel, HMCLabelPowerset]


class TestHTDMulti(Contract):
    kind = HTDMulti
    grid = {"estimator": [None, KNeighborsClassifier()]}  # noqa: RUF012

    def make(self, ontology):
        return self.kind(ontology, random_state=0, n_jobs=1)


class TestHTDPerLevel(TestHTDMulti):
    kind = HTDPerLevel


class TestLabelPowerset(TestHTDMulti):
    kind = HMCLabelPowerset


@pytest.mark.parametrize("kind", KINDS)
def test_without_features_each_term_scores_its_frequency(kind):
    X, Y = toy_data()
    scores = kind(TOY, DummyClassifier(), n_jobs=1).fit(X, Y).predict_proba(X[:1])
    np.testing.assert_allclose(scores[0], Y.mean(axis=0), rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_takes_margins_and_precomputed_kernels(kind):
    (X, Y), (new, truth) = toy_data(), toy_data(seed=1)
    direct = kind(TOY, SVC(kernel="linear", tol=1e-6), n_jobs=1).fit(X, Y)
    kernel = kind(TOY, SVC(kernel="precomputed", tol=1e-6), n_jobs=1).fit(X @ X.T, Y)
    assert direct.score(new, truth) > 0.7
    np.testing.assert_allclose(
        kernel.predict_proba(new @ X.T), direct.predict_proba(new), atol=0.01
    )


def test_random_state_seeds_the_estimator():
    X, Y = toy_data()
    models = (HTDMulti(TOY, ExtraTreesClassifier(2), random_state=s, n_jobs=1) for s in (0, 0, 1))
    one, same, other = (model.fit(X, Y).predict_proba(-X).tolist() for model in models)
    assert one == same != other


@pytest.mark.parametrize(("path", "join"), [("product", math.prod), ("sum", sum)])
def test_predicts_the_best_of_all_paths(path, join):
    X, Y = toy_data()
    model = HTDMulti(TOY, path=path, n_jobs=1).fit(X, Y)
    learned = model.learned_ontology_
    families = {"r": learned.roots} | {
        t: learned.children(t) for t in learned if learned.children(t)
    }
    chances = [local.probabilities(model.scaling_.transform(X)) for local in model.models_]
    chances = dict(zip(families, chances, strict=True))

    def paths(term, protein, steps):
        if term not in families:
            yield join(steps), term
            return
        *onward, stop = chances[term][protein]
        yield join([*steps, stop]), term
        for child, chance in zip(families[term], onward, strict=True):
            yield from paths(child, protein, [*steps, chance])

    for protein, labels in enumerate(model.predict_path(X)):
        _, end = max(paths("r", protein, []))
        assert set(np.array(TOY.terms)[labels > 0]) == {end, *TOY.ancestors(end)}


def test_refuses_bad_parameters_and_too_many_classes(monkeypatch):
    X, Y = toy_data()
    with pytest.raises(hf.InputError, match="path is 'mean'"):
        HTDMulti(TOY, path="mean").fit(X, Y)
    with pytest.raises(hf.InputError, match="Give a scikit-learn classifier"):
        HTDPerLevel(TOY, LinearRegression()).fit(X, Y)
    with pytest.raises(hf.InputError, match="is square"):
        HTDPerLevel(TOY, SVC(kernel="precomputed")).fit(X, Y)
    monkeypatch.setattr("hierfast.learn.multiclass.MAX_CELLS", 500)
    with pytest.raises(hf.InputError, match="240 examples of 4 classes"):
        HMCLabelPowerset(TOY).fit(X, Y)
