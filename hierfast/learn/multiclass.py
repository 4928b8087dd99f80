"""Top-down ensembles of multiclass models: one for each parent, or one for each level."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from hierfast.core.batches import progress
from hierfast.core.checks import require_choice
from hierfast.core.containers import Doubles, Floats, Mask, Matrix, Positions
from hierfast.core.folds import Folds, Seed
from hierfast.core.parallel import map_rows, one_blas_thread, run_tasks
from hierfast.core.sweep import Sweep
from hierfast.errors import InputError
from hierfast.learn.base import HierarchicalEstimator, MatrixLike, label_powerset, take_rows
from hierfast.learn.per_term import seeded
from hierfast.learn.scaling import Scaling
from hierfast.methods import Max
from hierfast.ontology import Ontology

MAX_CELLS = 1 << 28
"""The limit on examples times classes, as classifiers keep several arrays of that size."""

_MIN_EXAMPLES = 10  # with fewer examples, an estimator may refuse, and has little to add
_TOP = -1  # the index of an imaginary parent of the roots


@dataclass(frozen=True)
class MulticlassProblem:
    """Protein ``rows[i]`` is an example of ``classes[i]``. A protein may occur repeatedly."""

    rows: Positions
    classes: Positions
    class_terms: Any
    """Of shape (n_classes, n_terms): what each class adds to each term's score."""

    def __post_init__(self) -> None:
        if len(self.rows) * (n_classes := len(np.unique(self.classes))) > MAX_CELLS:
            raise InputError(
                f"One model would have {len(self.rows):,} examples of {n_classes:,} classes, and "
                f"the limit is {MAX_CELLS:,} for their product. Use fewer proteins or terms, or "
                "HierarchicalClassifier."
            )


def _class_per_term(labels: Any, rows: Positions) -> MulticlassProblem:
    """Make a class for each term, and a last one for no term. `labels` are those of `rows`.

    The classes' probabilities add up to 1 although a protein may have several terms, so a
    term's score is its probability times the mean number of examples per protein.
    """
    (row_indices, terms), n_terms = labels.nonzero(), labels.shape[1]
    unlabelled = np.flatnonzero(np.diff(labels.indptr) == 0)
    classes = np.r_[terms, np.full(len(unlabelled), n_terms)]
    class_terms = eye_array(n_terms + 1, n_terms, format="csr") * (len(classes) / len(rows))
    return MulticlassProblem(rows[np.r_[row_indices, unlabelled]], classes, class_terms)


@dataclass(frozen=True)
class LocalModel:
    """A fitted classifier, or only the classes' `priors` if there was too little to learn."""

    estimator: Any
    priors: Doubles
    class_terms: Any
    columns: Positions | None = None
    """Of a precomputed kernel, those that the estimator was fitted on."""

    def probabilities(self, X: Any) -> Doubles:
        """Return a probability for each protein and class. Margins go through a softmax."""
        result, model = np.tile(self.priors, (X.shape[0], 1)), self.estimator
        if model is None:
            return result
        X = X if self.columns is None else X[:, self.columns]
        if hasattr(model, "predict_proba"):
            seen = model.predict_proba(X)
        elif hasattr(model, "decision_function"):
            margins = model.decision_function(X)
            seen = softmax(np.outer(margins, [0, 1]) if margins.ndim == 1 else margins, axis=1)
        else:
            seen = model.predict(X)[:, None] == model.classes_
        result[:, model.classes_] = seen
        return result

    def scores(self, X: Any) -> Floats:
        """Return a score for each protein and each of this model's terms."""
        return np.asarray(self.probabilities(X) @ self.class_terms, np.float32)


def _fit_model(estimator: Any, X: Any, problem: MulticlassProblem, seed: int) -> LocalModel:
    rows, classes, class_terms = problem.rows, problem.classes, problem.class_terms
    priors = np.bincount(classes, minlength=class_terms.shape[0]) / len(classes)
    if len(classes) < _MIN_EXAMPLES or priors.max() == 1:
        return LocalModel(None, priors, class_terms)
    columns = rows if get_tags(estimator).input_tags.pairwise else None
    model = seeded(estimator, np.random.default_rng(seed))
    with warnings.catch_warnings():
        # So many classes look like a regression target to scikit-learn.
        warnings.filterwarnings("ignore", "The number of unique classes")
        model.fit(take_rows(X, rows, columns), classes)
    return LocalModel(model, priors, class_terms, columns)


def _choose_C(estimator: Any, X: Any, problem: MulticlassProblem) -> float:
    """Choose the inverse penalty with the lowest Brier score on every fourth protein."""
    train, test = Folds(problem.rows % 4)[0]
    if not len(train) or not len(test):
        return 1
    rest = MulticlassProblem(problem.rows[train], problem.classes[train], problem.class_terms)

    def error_of(C: float) -> float:
        model = _fit_model(clone(estimator).set_params(C=C), X, rest, 0)
        errors = model.probabilities(X[problem.rows[test]])
        errors[np.arange(len(errors)), problem.classes[test]] -= 1
        return float((errors**2).sum())

    with one_blas_thread():
        return min((0.003, 0.015, 0.1, 1), key=error_of)


class MulticlassEnsemble(HierarchicalEstimator):
    """Local multiclass models, each of which chooses among a few terms.

    A subclass has the parameters of `HTDPerLevel`.

    Attributes
    ----------
    models_ : list of LocalModel
        The local models, from the top down.
    """

    @abstractmethod
    def _problems(self, Y: Any, ontology: Ontology) -> Iterator[MulticlassProblem]:
        """Yield what each local model learns, from the top down."""

    def _fit(self, X: Any, Y: Any, **_: Any) -> None:
        assert self.learned_ontology_ is not None
        estimator = self._estimator()
        problems = list(self._problems(Y, self.learned_ontology_))
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=len(problems))
        self.scaling_ = Scaling().fit(X) if self.estimator is None else None
        X = self._scaled(X)
        if self.estimator is None:
            estimator.C = _choose_C(estimator, X, problems[0])
        tasks = ((estimator, X, *task) for task in zip(problems, seeds, strict=True))
        # Processes, as libsvm and liblinear share one random generator among threads.
        models = run_tasks(_fit_model, tasks, self.n_jobs, "processes")
        self.models_ = list(progress(models, self.verbose, "models", len(problems)))

    def _scores(self, X: Any) -> Floats:
        def score_rows(rows: slice) -> Floats:
            return self._block_scores(self._scaled(X[rows]))

        return np.asarray(map_rows(score_rows, X.shape[0], self.n_jobs))

    def _block_scores(self, X: Any) -> Floats:
        return np.hstack([model.scores(X) for model in self.models_])  # terms are sorted by depth

    def _scaled(self, X: Any) -> Any:
        return X if self.scaling_ is None else self.scaling_.transform(X)

    def _estimator(self) -> Any:
        if self.estimator is None:
            return LogisticRegression(max_iter=1000, tol=1e-3)
        if not (isinstance(self.estimator, BaseEstimator) and is_classifier(self.estimator)):
            raise InputError(f"estimator is {self.estimator!r}. Give a scikit-learn classifier.")
        return self.estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._estimator()).input_tags
        tags.input_tags.allow_nan |= self.estimator is None
        return tags


@dataclass(repr=False, eq=False)
class HTDPerLevel(MulticlassEnsemble):
    """HTD-PERLEV: a multiclass model for each level, then the top-down minimum.

    After Paes et al., as described by Valentini (2014). Their method needs single paths that
    end in leaves. Here a protein is an example of each of its terms at a level, or of a class
    for none. In a DAG, a term's level is its longest path from a root.

    Parameters
    ----------
    ontology, estimator, random_state, n_jobs, verbose : optional
        As in `HTDMulti`.
    """

    ontology: Ontology | None = None
    estimator: BaseEstimator | None = None
    _: KW_ONLY
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    def _problems(self, Y: Any, ontology: Ontology) -> Iterator[MulticlassProblem]:
        for level in range(ontology.depths.max() + 1):
            yield self._level_problem(Y[:, ontology.depths == level], np.arange(Y.shape[0]))

    def _level_problem(self, labels: Any, rows: Positions) -> MulticlassProblem:
        return _class_per_term(labels, rows)


class HMCLabelPowerset(HTDPerLevel):
    """HMC-LP: a multiclass model for each level, whose classes are the sets of terms seen.

    A term scores the total probability of the sets that hold it, and the top-down minimum
    follows. After Cerri and de Carvalho, as described by Valentini (2014).

    Parameters
    ----------
    ontology, estimator, random_state, n_jobs, verbose : optional
        As in `HTDMulti`.
    """

    def _level_problem(self, labels: Any, rows: Positions) -> MulticlassProblem:
        sets, classes = label_powerset(labels)
        return MulticlassProblem(rows, classes, csr_array(sets, dtype=float))


@dataclass(repr=False, eq=False)
class HTDMulti(MulticlassEnsemble):
    """HTD-MULTI: a multiclass model for each parent, and the best path through them.

    A parent's model learns from the proteins that have it, and chooses among its children
    and stopping there; one more model chooses among the topmost terms. `predict_proba` gives
    the largest product of conditional probabilities down to each term, and `predict_path`
    the terms of a single path, with their ancestors. As described by Valentini (2014).

    Parameters
    ----------
    ontology : Ontology or None
        The hierarchy of the terms, or None for unrelated labels.
    estimator : scikit-learn classifier, optional
        The local model, which gets the features or a precomputed kernel as they are. The
        default is softmax regression on scaled features, which may then be NaN. Its ``C`` is
        chosen on held-out proteins at the top of the hierarchy.
    path : {"product", "sum"}
        How `predict_path` joins the probabilities along a path. The sum favours long paths.
    random_state : int, RandomState or None
        The seed of all random choices.
    n_jobs : int, optional
        The number of parallel jobs, by default one for each core.
    verbose : int
        If not 0, show a progress bar.
    """

    ontology: Ontology | None = None
    estimator: BaseEstimator | None = None
    _: KW_ONLY
    path: str = "product"
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    def predict_path(self, X: MatrixLike) -> Matrix:
        """Predict the terms on each protein's best path.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_proteins, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_proteins, n_terms)
            Consistent 0/1 labels, over ``ontology.terms``.
        """
        check_is_fitted(self)
        features = self._features(X, reset=False)
        ends = np.tile(self.frequencies_ == 1, (features.shape[0], 1))
        if len(self.learned_):
            ends[:, self.learned_] = map_rows(
                lambda rows: self._path_ends(features[rows]), len(ends), self.n_jobs
            )
        return np.asarray(Sweep(ends, self.ontology_).apply(Max()), self._label_dtype)

    def _problems(self, Y: Any, ontology: Ontology) -> Iterator[MulticlassProblem]:
        require_choice("path", self.path, "product", "sum")
        by_term = Y.tocsc()
        for parent, children in self._families():
            rows = np.arange(Y.shape[0]) if parent == _TOP else by_term[:, [parent]].indices
            yield _class_per_term(by_term[:, children].tocsr()[rows], rows)

    def _block_scores(self, X: Any) -> Floats:
        best = np.zeros((len(self.learned_) + 1, X.shape[0]), np.float32)
        best[_TOP] = 1
        for (parent, children), model in zip(self._families(), self.models_, strict=True):
            reached = best[parent] * np.minimum(model.scores(X).T, 1)
            best[children] = np.maximum(best[children], reached)
        return best[:_TOP].T

    def _path_ends(self, X: Any) -> Mask:
        """Mark the last term of each protein's best path, unless that path is empty."""
        X, is_sum = self._scaled(X), self.path == "sum"
        best = np.full((len(self.learned_) + 1, X.shape[0]), -np.inf)
        best[_TOP] = 0
        for (parent, children), model in zip(self._families(), self.models_, strict=True):
            steps = model.probabilities(X).T
            totals = best[parent] + (steps if is_sum else np.log(np.maximum(steps, 1e-30)))
            best[children], best[parent] = np.maximum(best[children], totals[:-1]), totals[-1]
        return np.asarray(best.argmax(axis=0)[:, None] == np.arange(len(self.learned_)))

    def _families(self) -> Iterator[tuple[int, Positions]]:
        """Yield each parent with its children, from the top down."""
        ontology: Any = self.learned_ontology_
        yield _TOP, np.flatnonzero(ontology.depths == 0)
        for parent in np.flatnonzero(ontology.child_csr.counts).tolist():
            yield parent, ontology.child_csr[parent].astype(np.intp)
