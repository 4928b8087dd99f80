"""What every hierarchical estimator must do. Its test module subclasses `Contract`."""

import pickle
from contextlib import nullcontext, suppress
from functools import wraps
from unittest import SkipTest, mock

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

import hierfast as hf

TOY = hf.Ontology.from_edges(map(tuple, ["ra", "rb", "ac", "ad", "bd", "be", "df", "cn", "eo"]))

# The estimators take only a 0/1 matrix `Y`, so they do not pass all of scikit-learn's checks.
# These are not run: they give class names or several classes in one column, or expect one
# prediction for each sample.
SINGLE_LABEL_CHECKS = {
    "check_classifier_not_supporting_multiclass",
    "check_classifiers_classes",
    "check_classifiers_one_label",
    "check_classifiers_one_label_sample_weights",
    "check_classifiers_train",
    "check_estimator_sparse_array",
    "check_estimator_sparse_matrix",
}

# These pass only once `with_binary_labels` has converted their labels.
RELABELLED_CHECKS = {
    # They call the two classes 1 and 2.
    "check_classifier_data_not_an_array",
    "check_estimators_dtypes",
    "check_fit2d_1feature",
    "check_sample_weights_not_an_array",
    "check_sample_weights_not_overwritten",
    "check_sample_weights_pandas_series",
    "check_sample_weights_shape",
    # It gives its labels as a vector.
    "check_class_weight_classifiers",
    # They pass the labels by the keyword `y`.
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
    # It expects labels in a list to give predictions of int64, where ours are of int8.
    "check_classifiers_multilabel_representation_invariance",
}


def toy_data(n_proteins=240, seed=0):
    """Labels that follow from the features. All have "r", none "n", and one protein "o"."""
    X = np.random.default_rng(seed).normal(size=(n_proteins, 6))
    Y = np.zeros((n_proteins, len(TOY)), np.int8)
    for column, (term, cut) in enumerate({"c": 0.6, "d": 1, "e": 0.6, "f": 1.2}.items()):
        Y[:, TOY.index(term)] = X[:, column] > cut
    Y[:, TOY.index("r")] = Y[0, TOY.index("o")] = 1
    return X, hf.propagate(Y, TOY)


def with_binary_labels(estimator):
    """A replacement for `fit` that turns a check's class numbers into a 0/1 matrix."""
    fit = type(estimator).fit

    def relabelled(self, X, y, **parameters):
        values = None if y is None or sparse.issparse(y) else np.asarray(y)
        if values is not None and values.size and np.isin(values, [0, 1, 2, 3]).all():
            y = (values % 2).reshape(len(values), -1)
        return fit(self, X, y, **parameters)

    return relabelled


def failed_checks(estimator, inapplicable=()):
    """Run scikit-learn's checks, on the unchanged estimator except for `RELABELLED_CHECKS`."""
    kind, failed = type(estimator), {}
    relabelled = mock.patch.object(kind, "fit", wraps(kind.fit)(with_binary_labels(estimator)))
    for instance, check in estimator_checks_generator(estimator):
        if (name := check.func.__name__) in SINGLE_LABEL_CHECKS or name in inapplicable:
            continue
        try:
            with suppress(SkipTest), relabelled if name in RELABELLED_CHECKS else nullcontext():
                check(instance)
        except Exception as error:
            failed[name] = error
    return failed


class Contract:
    least_precision = 0.75
    grid = None
    """A parameter with two values to search."""

    inapplicable = frozenset()
    """Further checks of scikit-learn's that the estimator cannot pass by its nature."""

    def make(self, ontology):
        """A quick estimator with a fixed `random_state`."""
        raise NotImplementedError

    def test_learns_consistent_scores(self):
        model = self.make(TOY).fit(*toy_data())
        X, Y = toy_data(seed=1)
        scores = model.predict_proba(X)
        assert type(scores) is np.ndarray
        assert scores.shape == Y.shape
        for result in (scores, model.predict(X)):
            np.testing.assert_array_equal(hf.reconcile(result, TOY, "htd"), result)
        assert (scores[:, TOY.index("r")] == 1).all()
        assert (scores[:, TOY.index("n")] == 0).all()
        assert model.score(X, Y) > self.least_precision

    def test_labels_may_be_sparse_named_or_unpropagated(self):
        X, Y = toy_data()
        expected = self.make(TOY).fit(X, Y).predict_proba(X)
        unpropagated = Y * ~(Y[:, [TOY.index("c")]].astype(bool) & (np.array(TOY.terms) == "a"))
        named = hf.Annotations(Y[:, ::-1], list(map(str, range(len(Y)))), TOY.terms[::-1])
        for labels in (sparse.coo_matrix(Y), unpropagated, named):
            np.testing.assert_array_equal(self.make(TOY).fit(X, labels).predict_proba(X), expected)

    @pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
    def test_features_may_be_sparse(self, kind):
        (X, Y), (new, truth) = toy_data(), toy_data(seed=1)
        model = self.make(TOY).fit(kind(X * (X > 0)), Y)
        assert model.score(kind(new * (new > 0)), truth) > self.least_precision

    def test_any_n_jobs_and_pickling_give_the_same_scores(self):
        X, Y = toy_data()
        jobs = [{"n_jobs": n} if "n_jobs" in self.make(TOY).get_params() else {} for n in (1, 3)]
        one, many = (self.make(TOY).set_params(**it).fit(X, Y) for it in jobs)
        many = pickle.loads(pickle.dumps(many))
        np.testing.assert_array_equal(one.predict_proba(X), many.predict_proba(X))

    def test_works_in_a_pipeline_under_a_search(self):
        ((name, values),) = self.grid.items()
        pipeline = make_pipeline(StandardScaler(), self.make(TOY))
        grid = {f"{pipeline.steps[-1][0]}__{name}": values}
        search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(*toy_data())
        assert search.score(*toy_data(seed=1)) > self.least_precision

    def test_shows_progress_only_on_request(self, capsys):
        self.make(TOY).fit(*toy_data())
        assert capsys.readouterr().err == ""
        self.make(TOY).set_params(verbose=1).fit(*toy_data())
        assert "%" in capsys.readouterr().err

    def test_refuses_labels_of_another_width(self):
        X, Y = toy_data()
        with pytest.raises(hf.InputError, match="3 columns"):
            self.make(TOY).fit(X, Y[:, :3])

    @pytest.mark.filterwarnings("ignore")
    def test_passes_the_applicable_checks_of_scikit_learn(self):
        assert failed_checks(self.make(None), self.inapplicable) == {}
