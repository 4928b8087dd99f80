"""The classifiers of the sources, and the user's estimators in `train`."""

import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import hierfast as hf
from hierfast import learn
from hierfast.annotate.classifiers import fit_classifier, make_tasks
from hierfast.annotate.model import SAVED_ESTIMATORS
from hierfast.annotate.sources import Inputs
from tests.families import Proteome

TOY = hf.Ontology.from_edges([("root", "a"), ("root", "b"), ("a", "a1"), ("a", "a2")])
LEAVES = ["a1", "a2", "b"]
IDS = [f"P{k:02}" for k in range(45)]
KNOWN = {protein: [LEAVES[k % 3]] for k, protein in enumerate(IDS)}
POINTS = np.eye(3)[np.arange(45) % 3] + np.random.default_rng(0).normal(0, 0.1, (45, 3))
NEW = hf.Features(np.eye(3), ["new a1", "new a2", "new b"])


def trained(estimator, points=POINTS):
    table = hf.Features(points, IDS)
    return hf.train(TOY, KNOWN, features=table, estimators={"features": estimator}, n_jobs=1)


def own_scores(model):
    """The classifier's scores for `NEW`, without the neighbours, which are right in any case."""
    (source,) = model.sources
    features, is_present = source.features(Inputs(tables={"features": NEW}), NEW.proteins)
    return source.classifier.probabilities(features, is_present, 1).toarray()


def assert_learned(model):
    scores = own_scores(model)
    assert scores[:, TOY.locate(LEAVES)].argmax(axis=1).tolist() == [0, 1, 2]
    assert (scores[:, TOY.index("root")] == 1).all()
    summary = hf.predict(model, features=NEW).summary
    assert summary.select("protein", "term").rows() == [(f"new {it}", it) for it in LEAVES]


def test_tasks_have_the_frequent_terms_and_the_annotated_training_rows():
    labels = np.zeros((20, 4), bool)
    labels[:12, 0] = labels[:4, 1] = labels[10:, 2] = labels[14:, 3] = True
    aspects = {"x": csr_array(labels & [1, 1, 0, 0]), "y": csr_array(labels & [0, 0, 1, 1])}
    features, is_training = np.ones((20, 1)), np.arange(20) < 19
    x, y = make_tasks(features, aspects, is_training, 0)
    assert (x.rows.tolist(), x.terms.tolist()) == (list(range(12)), [0])
    assert (y.rows.tolist(), y.terms.tolist()) == (list(range(10, 19)), [2, 3])
    np.testing.assert_array_equal(y.labels.toarray(), labels[10:19, 2:])
    assert make_tasks(features, aspects, is_training, 0.6)[1].terms.tolist() == [2]


@pytest.mark.parametrize("convert", [np.asarray, lambda it: csr_array(it * (it > 0.15))])
@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(5),  # gives a list of matrices
        OneVsRestClassifier(LogisticRegression()),  # gives one matrix
        RidgeClassifier(),  # has only decision_function
        make_pipeline(MaxAbsScaler(), learn.HierarchicalTree()),
    ],
    ids=lambda it: type(it).__name__,
)
def test_any_multilabel_classifier_is_a_source(estimator, convert):
    assert_learned(trained(estimator, convert(POINTS)))
    assert not hasattr(estimator, "n_features_in_")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize(
    "estimator", [KNeighborsClassifier(1), RidgeClassifier(), learn.HierarchicalTree()]
)
def test_a_single_term_to_learn(estimator):
    chain, has_term = hf.Ontology.from_edges([("root", "t")]), np.arange(20) < 10
    X, labels = has_term[:, None] * 1.0, csr_array(np.c_[np.ones(20, bool), has_term])
    tasks = make_tasks(X, {"all": labels}, np.ones(20, bool), 0)
    classifier = fit_classifier(estimator, X, tasks, chain, 0, 1)
    scores = classifier.probabilities(X, np.ones(20, bool), 1).toarray()
    np.testing.assert_array_equal(scores > 0.5, labels.toarray())


def test_an_estimator_is_validated_out_of_fold(rng):
    """One nearest neighbour is perfect on its training proteins, whose labels here are random."""
    flat = hf.Ontology.from_edges([("root", f"t{k}") for k in range(8)])
    labels = {f"P{k}": [f"t{k % 8}"] for k in range(160)}
    table = hf.Features(rng.normal(size=(160, 4)), list(labels))
    model = hf.train(flat, labels, features=table, estimators={"features": KNeighborsClassifier(1)})
    assert max(model.validation.fmax["all"].values()) < 0.35


def test_k_mers_take_an_estimator():
    proteome = Proteome.made()
    sequences = dict(zip(IDS, proteome.sequences.values(), strict=False))
    hits = hf.Hits(csr_array(np.eye(45) * 100), IDS, IDS)
    estimators = {"k-mers": learn.NearestProfiles()}
    model = hf.train(TOY, KNOWN, sequences=sequences, hits=hits, estimators=estimators)
    assert isinstance(model.sources[1].classifier.estimators[0], learn.NearestProfiles)


def test_an_estimator_without_a_seed_gets_that_of_train():
    noisy = POINTS + np.random.default_rng(1).normal(0, 0.5, POINTS.shape)
    one, other = (own_scores(trained(RandomForestClassifier(3), noisy)) for _ in range(2))
    np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("name", SAVED_ESTIMATORS)
def test_our_estimators_are_saved_as_plain_data(name, tmp_path, monkeypatch):
    monkeypatch.setattr("hierfast.annotate.training._N_FOLDS", 2)
    model = trained(SAVED_ESTIMATORS[name]())
    assert_learned(model)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(own_scores(hf.read_model(tmp_path / "model")), own_scores(model))


class OwnTree(learn.HierarchicalTree):
    """A subclass may predict in another way than the class that it would come back as."""


@pytest.mark.parametrize("kind", [RidgeClassifier, learn.AutoEnsemble, OwnTree])
def test_other_estimators_are_not_saved_but_can_be_pickled(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("hierfast.annotate.training._N_FOLDS", 2)
    model = trained(kind())
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(hf.InputError, match=rf"cannot hold the estimator {kind.__name__}.*pickle"):
        model.save(path)
    assert path.read_text() == "old"
    assert_learned(pickle.loads(pickle.dumps(model)))


@pytest.mark.parametrize(
    ("old", "new"), [('"AllTermsLogistic"', '"collections.Counter"'), ('"coef"', '"renamed"')]
)
def test_a_file_with_an_unknown_class_or_attribute_is_refused(old, new, tmp_path):
    trained(learn.AllTermsLogistic()).save(path := tmp_path / "model.npz")
    with np.load(path) as archive:
        members = dict(archive)
    text = members["contents"].tobytes().decode().replace(old, new)
    np.savez(path, **members | {"contents": np.frombuffer(text.encode(), np.uint8)})
    with pytest.raises(hf.InputError, match="damaged"):
        hf.read_model(path)


@pytest.mark.parametrize(
    ("estimators", "message"),
    [
        ({"feature": RidgeClassifier()}, "Did you mean 'features'"),
        ({"k-mers": RidgeClassifier()}, "no source 'k-mers'"),
        (RidgeClassifier(), "which source"),
        (RandomForestClassifier(), "which source"),  # whose len() fails until it is fitted
        ({"features": RidgeClassifier}, "Give an instance"),
        ({"features": MaxAbsScaler()}, "predict_proba"),
        ({"features": LogisticRegression()}, "OneVsRestClassifier"),
    ],
)
def test_train_refuses(estimators, message):
    with pytest.raises(hf.InputError, match=message):
        hf.train(TOY, KNOWN, features=hf.Features(POINTS, IDS), estimators=estimators)
