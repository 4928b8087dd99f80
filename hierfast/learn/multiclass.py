"""Top-down ensembles of multiclass models: one for each parent, or one for each level."""

import warnings
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from hierfast.core.batches import progress
from hierfast.core.checks import require_choice
from hierfast.core.containers import Floats, Positions
from hierfast.core.parallel import map_rows, one_blas_thread, run_tasks
from hierfast.core.sweep import Sweep
from hierfast.errors import InputError
from hierfast.learn.base import HierarchicalEstimator, label_powerset, take_rows
from hierfast.learn.per_term import seeded
from hierfast.learn.scaling import Scaling
from hierfast.methods import Max
from hierfast.ontology import Ontology

MAX_CELLS = 1 << 28
"""The most examples times classes, as classifiers keep several arrays of that size."""

_FEWEST = 10  # with fewer examples, an estimator may refuse, and has little to add

_TOP = -1  # stands above the topmost terms


@dataclass(frozen=True)
class Problem:
    """Protein ``rows[i]`` is an example of ``classes[i]``. A protein may come several times."""

    rows: Positions
    classes: Positions
    meanings: Any
    """Of shape (n_classes, n_terms): what each class adds to each term's score."""

    def __post_init__(self) -> None:
        if len(self.rows) * (n_classes := len(np.unique(self.classes))) > MAX_CELLS:
            raise InputError(
                f"One model would have {len(self.rows):,} examples of {n_classes:,} classes, and "
                f"the limit is {MAX_CELLS:,} for their product. Use fewer proteins or terms, or "
                "HierarchicalClassifier."
            )


def single_labels(labels: Any, rows: Positions) -> Problem:
    """A class for each term, and a last one for none. `labels` are those of `rows`.

    Terms share a probability of 1 though a protein may have several, so scores are that
    probability times the examples per protein.
    """
    (owners, terms), n_terms = labels.nonzero(), labels.shape[1]
    bare = np.flatnonzero(np.diff(labels.indptr) == 0)
    classes = np.r_[terms, np.full(len(bare), n_terms)]
    meanings = eye_array(n_terms + 1, n_terms, format="csr") * (len(classes) / len(rows))
    return Problem(rows[np.r_[owners, bare]], classes, meanings)


def label_sets(labels: Any) -> Problem:
    """A class for each set of terms that occurs."""
    sets, classes = label_powerset(labels)
    return Problem(np.arange(len(classes)), classes, csr_array(sets, dtype=float))


@dataclass(frozen=True)
class Choice:
    """A fitted classifier, or the classes' `shares` where there was too little to learn."""

    estimator: Any
    shares: NDArray[np.float64]
    meanings: Any
    columns: Positions | None = None
    """Of a precomputed kernel, those that the estimator was fitted on."""

    def probabilities(self, X: Any) -> NDArray[np.float64]:
        """Of shape (n_proteins, n_classes). Margins go through a softmax."""
        result, model = np.tile(self.shares, (X.shape[0], 1)), self.estimator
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
        """Of shape (n_proteins, n_terms)."""
        return np.asarray(self.probabilities(X) @ self.meanings, np.float32)


def fit_choice(estimator: Any, X: Any, problem: Problem, seed: int) -> Choice:
    rows, classes, meanings = problem.rows, problem.classes, problem.meanings
    shares = np.bincount(classes, minlength=meanings.shape[0]) / len(classes)
    if len(classes) < _FEWEST or shares.max() == 1:
        return Choice(None, shares, meanings)
    columns = rows if get_tags(estimator).input_tags.pairwise else None
    model = seeded(estimator, np.random.default_rng(seed))
    with warnings.catch_warnings():
        # So many classes look like a regression target to scikit-learn.
        warnings.filterwarnings("ignore", "The number of unique classes")
        return Choice(model.fit(take_rows(X, rows, columns), classes), shares, meanings, columns)


def best_C(estimator: Any, X: Any, problem: Problem) -> float:
    """The inverse penalty with the least Brier score on every fourth protein."""
    if (held := problem.rows % 4 == 0).all() or not held.any():
        return 1
    rest = Problem(problem.rows[~held], problem.classes[~held], problem.meanings)

    def error_of(C: float) -> float:
        choice = fit_choice(clone(estimator).set_params(C=C), X, rest, 0)
        errors = choice.probabilities(X[problem.rows[held]])
        errors[np.arange(len(errors)), problem.classes[held]] -= 1
        return float((errors**2).sum())

    with one_blas_thread():
        return min((0.003, 0.015, 0.1, 1), key=error_of)


class MulticlassEnsemble(HierarchicalEstimator):
    """Local multiclass models, each of which chooses among a few terms.

    Parameters
    ----------
    ontology : Ontology or None
    estimator : scikit-learn classifier, optional
        By default, softmax regression on features that are scaled for it, which may then be
        NaN, with a ``C`` chosen on held-out proteins at the top of the hierarchy.
        Another estimator gets the features, or a precomputed kernel, as they are.
    random_state, n_jobs, verbose

    Attributes
    ----------
    choices_ : list of Choice
        The local models, from the top down.
    """

    def __init__(
        self,
        ontology: Ontology | None = None,
        estimator: Any = None,
        *,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.ontology = ontology
        self.estimator = estimator
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @abstractmethod
    def _problems(self, Y: Any, ontology: Ontology) -> Iterator[Problem]:
        """What each local model learns."""

    def _fit(self, X: Any, Y: Any, **_: Any) -> None:
        assert self.learned_ontology_ is not None
        estimator = self._estimator()
        problems = list(self._problems(Y, self.learned_ontology_))
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=len(problems))
        self.scaling_ = Scaling().fit(X) if self.estimator is None else None
        X = self._scaled(X)
        if self.estimator is None:
            estimator.C = best_C(estimator, X, problems[0])
        tasks = ((estimator, X, *task) for task in zip(problems, seeds, strict=True))
        # Processes, as libsvm and liblinear share one random generator among threads.
        choices = run_tasks(fit_choice, tasks, self.n_jobs, "processes")
        self.choices_: list[Choice] = list(progress(choices, self.verbose, "models", len(problems)))

    def _scores(self, X: Any) -> Floats:
        shape = X.shape[0], len(self.learned_)
        return map_rows(
            lambda rows: self._block_scores(self._scaled(X[rows])), shape[0], self.n_jobs
        )

    def _block_scores(self, X: Any) -> Floats:
        return np.hstack([choice.scores(X) for choice in self.choices_])  # terms go by depth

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


class HTDPerLevel(MulticlassEnsemble):
    """HTD-PERLEV: a multiclass model for each level, then the top-down minimum.

    After Paes et al., as described by Valentini (2014). Their method needs single paths that
    end in leaves. Here a protein is an example of each of its terms at a level, or of a class
    for none. In a DAG, a term's level is its longest path from a root. The parameters are
    those of `MulticlassEnsemble`.
    """

    def _problems(self, Y: Any, ontology: Ontology) -> Iterator[Problem]:
        return (single_labels(labels, np.arange(Y.shape[0])) for labels in _levels(Y, ontology))


class HMCLabelPowerset(MulticlassEnsemble):
    """HMC-LP: a multiclass model for each level, whose classes are the sets of terms seen.

    A term scores the total probability of the sets that hold it, and the top-down minimum
    follows. After Cerri and de Carvalho, as described by Valentini (2014). The parameters are
    those of `MulticlassEnsemble`.
    """

    def _problems(self, Y: Any, ontology: Ontology) -> Iterator[Problem]:
        return map(label_sets, _levels(Y, ontology))


def _levels(Y: Any, ontology: Ontology) -> Iterator[Any]:
    return (Y[:, ontology.depths == level] for level in range(ontology.depths.max() + 1))


class HTDMulti(MulticlassEnsemble):
    """HTD-MULTI: a multiclass model for each parent, and the best path through them.

    A parent's model learns from the proteins that have it, and chooses among its children
    and stopping there; one more model chooses among the topmost terms. `predict_proba` gives
    the largest product of conditional probabilities down to each term, and `predict_path`
    the terms of a single path, with their ancestors. As described by Valentini (2014).

    Parameters
    ----------
    ontology, estimator, random_state, n_jobs, verbose
        As for `MulticlassEnsemble`.
    path : {"product", "sum"}
        How `predict_path` joins the probabilities along a path. The sum favours long paths.
    """

    def __init__(
        self,
        ontology: Ontology | None = None,
        estimator: Any = None,
        *,
        path: str = "product",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            ontology, estimator, random_state=random_state, n_jobs=n_jobs, verbose=verbose
        )
        self.path = path

    def predict_path(self, X: Any) -> NDArray[Any]:
        """Consistent 0/1 labels: each protein's best path."""
        check_is_fitted(self)
        X = self._features(X, reset=False)
        ends = np.tile(self.frequencies_ == 1, (X.shape[0], 1))
        if len(self.learned_):
            shape = X.shape[0], len(self.learned_)
            ends[:, self.learned_] = map_rows(
                lambda rows: self._ends(X[rows]), shape[0], self.n_jobs
            )
        return np.asarray(Sweep(ends, self.ontology_).apply(Max()), self._label_dtype)

    def _problems(self, Y: Any, ontology: Ontology) -> Iterator[Problem]:
        require_choice("path", self.path, "product", "sum")
        by_term = Y.tocsc()
        for parent, children in _families(ontology):
            rows = np.arange(Y.shape[0]) if parent == _TOP else by_term[:, [parent]].indices
            yield single_labels(by_term[:, children].tocsr()[rows], rows)

    def _block_scores(self, X: Any) -> Floats:
        best = np.zeros((len(self.learned_) + 1, X.shape[0]), np.float32)
        best[_TOP] = 1
        for (parent, children), choice in self._steps():
            reached = best[parent] * np.minimum(choice.scores(X).T, 1)
            best[children] = np.maximum(best[children], reached)
        return best[:_TOP].T

    def _ends(self, X: Any) -> NDArray[np.bool_]:
        """Marks the last term of each protein's best path, unless that path is empty."""
        X, is_sum = self._scaled(X), self.path == "sum"
        best = np.full((len(self.learned_) + 1, X.shape[0]), -np.inf)
        best[_TOP] = 0
        for (parent, children), choice in self._steps():
            steps = choice.probabilities(X).T
            totals = best[parent] + (steps if is_sum else np.log(np.maximum(steps, 1e-30)))
            best[children], best[parent] = np.maximum(best[children], totals[:-1]), totals[-1]
        return np.asarray(best.argmax(axis=0)[:, None] == np.arange(len(self.learned_)))

    def _steps(self) -> Iterator[tuple[tuple[int, Positions], Choice]]:
        assert self.learned_ontology_ is not None
        return zip(_families(self.learned_ontology_), self.choices_, strict=True)


def _families(ontology: Ontology) -> Iterator[tuple[int, Positions]]:
    """Each parent with its children, from the top down."""
    yield _TOP, np.flatnonzero(ontology.depths == 0)
    for parent in np.flatnonzero(ontology.child_csr.counts).tolist():
        yield parent, ontology.child_csr[parent].astype(np.intp)
