"""The reconcilers as a step of a scikit-learn pipeline."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from hierfast.errors import InputError
from hierfast.io.scores.npy import numbered
from hierfast.labelled import Annotations, take
from hierfast.learn.base import checked_features
from hierfast.learn.labels import closed_labels, column_names, flat_ontology, label_matrix
from hierfast.learn.rows import matched
from hierfast.learn.tuning import Tuning
from hierfast.methods import HTD, Method
from hierfast.metrics.ranks import rank_terms
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids


class Reconciler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Makes dense scores consistent, after learning what it can from held-out ones.

    Parameters
    ----------
    ontology : Ontology
    method : str or Method
        An object runs as it is. A name has its parameters tuned, if it has any.
    terms : sequence of str, optional
        The columns. By default those of a data frame, or else ``ontology.terms``.
    conditional : bool
        Whether the scores are probabilities given the parents. HBAYES is then told so, HTD
        and the TPR methods take them unchanged, and other methods get them through `And`.
    threshold : float, "tuned" or "per-term"
        The score from which `predict` gives a term. "tuned" chooses one for each aspect.
        "per-term" also maximises the F of each term that has five positives or more.
    metric : {"f", "f_micro", "f_macro", "s"}
        What is tuned for: a CAFA metric, or the mean over the terms of their F.
    n_jobs : int, optional

    Attributes
    ----------
    method_ : Method
    threshold_ : float or ndarray of shape (n_columns,)

    Examples
    --------
    >>> Reconciler(Ontology.from_edges([("a", "b")])).fit_transform([[0.2, 0.6]])
    array([[0.4, 0.4]])
    """

    def __init__(
        self,
        ontology: Ontology | None,
        method: str | Method = "isotonic",
        *,
        terms: Sequence[str] | None = None,
        conditional: bool = False,
        threshold: float | str = 0.5,
        metric: str = "f",
        n_jobs: int | None = None,
    ) -> None:
        self.ontology = ontology
        self.method = method
        self.terms = terms
        self.conditional = conditional
        self.threshold = threshold
        self.metric = metric
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from held-out scores `X` and their labels, if there is anything to learn.

        `y` has the columns of `X`, or is a data frame or `Annotations` that names its own.
        """
        y = matched(y, X, self)
        X = checked_features(self, X, reset=True)
        ontology = flat_ontology(X.shape[1]) if self.ontology is None else self.ontology
        named = self.ontology is not None and hasattr(self, "feature_names_in_")
        terms = self.feature_names_in_ if named else ontology.terms
        terms = as_ids(terms if self.terms is None else self.terms)
        if len(terms) != X.shape[1]:
            raise InputError(
                f"The scores have {X.shape[1]:,} columns, but there are {len(terms):,} terms. "
                "Name the columns with terms=."
            )
        is_assumed = self.ontology is not None and not named and self.terms is None
        if is_assumed and len(own := column_names(y)) == len(terms) and own != terms:
            raise InputError(
                "The labels' columns are not in the ontology's order, so the scores' could be in "
                "either. Name them with terms=."
            )
        self._tuning = Tuning(
            ontology, terms, self.method, self.conditional, self.threshold, self.metric, self.n_jobs
        )
        if self._tuning.needs_scores and y is None:
            raise InputError(
                "This method or threshold is learned from labels. Call fit(scores, Y), or give a "
                "method object such as TPRW(w=0.7) and a number as the threshold."
            )
        labels = self._labels(X, y) if self._tuning.needs_scores else None
        self.method_, self.threshold_ = self._tuning.choose(X, labels)
        return self

    def transform(self, X: Any) -> Any:
        """Consistent scores with the columns of `X`."""
        return self.predict_proba(X)

    def predict_proba(self, X: Any) -> NDArray[Any]:
        """As `transform`, but always an array."""
        check_is_fitted(self, "method_")
        X = checked_features(self, X, reset=False)
        return self._tuning.apply(self.method_, self._tuning.prepared(X))

    def predict(self, X: Any) -> NDArray[np.int8]:
        """Consistent 0/1 labels: the terms that reach `threshold_`, if their parents do."""
        scores = self.predict_proba(X)
        labels = scores >= np.asarray(self.threshold_, scores.dtype)
        return self._tuning.apply(HTD(), labels.astype(np.float32)).astype(np.int8)

    def score(self, X: Any, y: Any) -> float:
        """Micro average precision."""
        scores, labels = self.predict_proba(X), self._labels(X, matched(y, X, self))
        return float(rank_terms(labels, scores, "micro").average_precision)

    def _labels(self, X: Any, Y: Any) -> Any:
        """`Y` closed upwards, with the columns of the scores."""
        ontology, terms = self._tuning.ontology, self._tuning.terms
        if not isinstance(Y, Annotations) and not hasattr(Y, "columns"):
            Y = label_matrix(Y)
            if Y.shape[1] == len(terms):
                Y = Annotations(Y, numbered(0, Y.shape[0]), terms)
        labels = take(closed_labels(Y, ontology), None, ontology.locate(terms).astype(np.intp))
        check_consistent_length(X, labels)
        labels.sort_indices()
        return labels
