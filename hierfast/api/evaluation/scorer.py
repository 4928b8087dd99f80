"""The metrics as scorers for scikit-learn's searches."""

from collections.abc import Iterator
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from hierfast.api.arrays import is_frame, unwrap
from hierfast.api.evaluation.evaluate import evaluate
from hierfast.io.scores.npy import numbered
from hierfast.labelled import Annotations, Scores
from hierfast.methods.method import require_choice
from hierfast.metrics.measures import sign_of
from hierfast.metrics.ranks import mean_of_defined
from hierfast.metrics.settings import METRICS, Settings
from hierfast.ontology import Ontology

_PER_ASPECT = [f"{how}{what}" for how in ("", "micro_") for what in ("auroc", "average_precision")]
_HIERARCHICAL = ["hf_leaf", "hf_set", "h_loss", "h_loss_normalised"]


def scorer(ontology: Ontology, metric: str | None = None, **options: Any) -> "_Scorer":
    """A ``scoring=`` for scikit-learn's searches, from an estimator's ``predict_proba``.

    Parameters
    ----------
    ontology : Ontology
    metric : str, optional
        One of `evaluate`'s, by default the preset's or "f"; "auroc" or
        "average_precision", also with "micro_" in front; or, at the threshold 0.5,
        "hf_leaf", "hf_set", "h_loss" or "h_loss_normalised". It is averaged over the
        aspects, and negated if it is a distance or a loss.
    **options
        For `evaluate`. Give `terms` unless the labels are a data frame or have a column
        for each of ``ontology.terms``.
    """
    if metric is not None:
        require_choice("metric", metric, *METRICS, *_PER_ASPECT, *_HIERARCHICAL)
        options["metric"] = metric if metric in METRICS else "f"
    # A search turns errors into NaN scores, so what can be checked is checked now.
    changes = {name: options[name] for name in options.keys() - signature(evaluate).parameters}
    settings = Settings.of(options.get("preset"), **changes)
    settings.require_ia(options.get("ia"))
    reusable = {name: list(it) if isinstance(it, Iterator) else it for name, it in options.items()}
    return _Scorer(ontology, metric or settings.metric, reusable)


@dataclass(frozen=True, repr=False)
class _Scorer:
    ontology: Ontology
    metric: str
    options: dict[str, Any]

    def __repr__(self) -> str:
        return f"scorer({self.metric!r})"

    def __call__(self, estimator: Any, features: Any, labels: Any) -> float:
        scores = estimator.predict_proba(features)
        if isinstance(scores, list):  # one array a term, with a column for each class seen
            seen = zip(scores, estimator.classes_, strict=True)
            scores = np.column_stack([it[:, classes > 0].sum(axis=1) for it, classes in seen])
        options = self.options
        if is_frame(labels):  # a fold's rows match by position, whatever its index
            matrix = unwrap(labels, self.ontology)
            labels, options = matrix.values, {"terms": matrix.terms} | options
        own_terms = getattr(estimator, "classes_", ())
        if isinstance(own_terms, np.ndarray) and all(term in self.ontology for term in own_terms):
            # The scores' columns are those that the estimator names, whatever the labels' are.
            rows, options = numbered(0, len(scores)), dict(options)
            terms = options.pop("terms", None)
            scores = Scores(scores, rows, own_terms.tolist())
            labels = Annotations(labels, rows, self.ontology.terms if terms is None else terms)
        report = evaluate(scores, labels, self.ontology, **options)
        if self.metric in METRICS:
            return sign_of(self.metric) * report.score
        table = report.per_aspect() if self.metric in _PER_ASPECT else report.hierarchical()
        return (-1 if "loss" in self.metric else 1) * mean_of_defined(table[self.metric].to_numpy())
