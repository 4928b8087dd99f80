"""Format 2 of the model file, which holds the stack and estimators. `test_train` covers format 1.

The sample is what `train_sample` once gave. It stands for users' files: never write it again.
"""

import json
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

import hierfast as hf
from hierfast import learn
from hierfast.annotate.model import SAVED_ESTIMATORS

FORMAT_2 = Path(__file__).parents[1] / "data" / "annotator-format-2.model"
ONTOLOGY = hf.Ontology.from_edges([("root", "a"), ("root", "b"), ("a", "a1"), ("a", "a2")])
IDS = [f"P{k:02}" for k in range(240)]
NETWORK = {"hidden_layer_sizes": (3,), "cv": 2, "max_iter": 30, "learning_rate": 0.05}
ESTIMATORS = {
    "logistic": learn.AllTermsLogistic(),
    "forest": learn.HierarchicalForest(n_estimators=3, per_branch=True),
    "tree": learn.HierarchicalTree(min_samples_leaf=3),
    "network": learn.MultitaskNetwork(**NETWORK),
    "wide": learn.MultitaskNetwork(**NETWORK),  # whose table is wide enough to stay sparse
}


def table(name, numbers, proteins):
    """Noisy features that tell each of `numbers` modulo 3, without a random generator."""
    noise = np.sin(numbers[:, None] ** 2 * np.arange(1, 4)) / 1.5
    values = np.eye(3)[numbers % 3] + noise
    if name == "wide":
        others = (numbers[:, None] % 36 == np.arange(1030) % 36) * 0.01
        values = csr_array(np.c_[values.clip(0), others])
    return hf.Features(values, proteins)


def train_sample():
    known = {protein: [("a1", "a2", "b")[k % 3]] for k, protein in enumerate(IDS)}
    features = {name: table(name, np.arange(len(IDS)), IDS) for name in ESTIMATORS}
    return hf.train(ONTOLOGY, known, features=features, estimators=ESTIMATORS, n_jobs=1)


def predicted(model):
    """Each table has proteins of its own, so that no estimator can hide a fault of another."""
    numbers = np.arange(240, 246)
    features = {name: table(name, numbers, [f"{name}-{k}" for k in numbers]) for name in ESTIMATORS}
    return hf.predict(model, features=features).scores


def test_a_model_of_format_2_still_predicts():
    model = hf.read_model(FORMAT_2)
    scores = predicted(model)
    expected = hf.read_scores(FORMAT_2.with_suffix(".tsv"), model.ontology).align(scores.proteins)
    np.testing.assert_allclose(scores.values.toarray(), expected.values.toarray(), atol=1.1e-3)


def test_the_sample_has_a_stack_and_every_estimator_that_can_be_saved():
    """Saving another needs a new version of the format, and a sample of that."""
    model = hf.read_model(FORMAT_2)
    assert model.stack
    estimators = [source.classifier.estimators[0] for source in model.sources]
    assert set(map(type, estimators)) == set(SAVED_ESTIMATORS.values())
    assert [it.scaling_.is_sparse_ for it in estimators[-2:]] == [False, True]


def test_a_model_is_saved_as_format_2_saved_it(tmp_path):
    hf.read_model(FORMAT_2).save(tmp_path / "model")
    with np.load(FORMAT_2) as old, np.load(tmp_path / "model") as new:
        assert json.loads(new["contents"].tobytes())["hierfast"] == 2
        assert list(new) == list(old)
        for name in old:
            np.testing.assert_array_equal(new[name], old[name], strict=True)


def test_saving_keeps_all_that_prediction_needs(tmp_path):
    (model := train_sample()).save(tmp_path / "model")
    before, after = map(predicted, (model, tmp_path / "model"))
    np.testing.assert_array_equal(after.values.toarray(), before.values.toarray())
