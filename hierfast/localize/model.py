"""A trained predictor of locations, as plain data that can be saved."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.pipeline import Pipeline

from hierfast.core.containers import Doubles, TermMatrix, as_id_tuple
from hierfast.core.files import FilePath
from hierfast.core.model_file import read_model, write_model
from hierfast.core.protein_ids import accession
from hierfast.errors import InputError, choices, counted, examples
from hierfast.io.arff import Dataset
from hierfast.io.fasta import Sequences, read_fasta
from hierfast.io.hits import Hits
from hierfast.localize.examples import Examples, Reference, features_of
from hierfast.localize.tuning import LINEAR, Tuned, confidences, make_predictor
from hierfast.localize.vectors import TermWeights, weighted

logger = logging.getLogger(__name__)

_KIND = "locations"

# Each key of a saved model, and the attribute that it fills. The keys are part of the file format:
# if an attribute is renamed, its key stays.
_MODEL_KEYS = {
    "method": "method",
    "parameters": "parameters",
    "weighting": "weighting",
    "locations": "locations",
    "names": "names",
    "features": "features",
    "weights": "weights",
    "coef": "coef",
    "intercept": "intercept",
    "sigmoid": "sigmoid",
    "reference": "reference",
}
_REFERENCE_KEYS = {
    "ontology": "ontology",
    "proteins": "proteins",
    "counts": "counts",
    "sequences": "sequences",
    "options": "options",
}


@dataclass(frozen=True, eq=False, repr=False)
class LocationModel:
    """One of the four linear predictors, with all that it needs for new proteins.

    Attributes
    ----------
    method : str
    parameters : dict
        ``C`` or ``rho``, and ``theta`` if the method has one.
    weighting : str
    locations, names, features : sequence of str
    weights : ndarray of shape (n_features,)
    coef : ndarray of shape (n_locations, n_features)
    intercept : ndarray of shape (n_locations,)
    sigmoid : ndarray of shape (3,)
    reference : Reference or None
        None if the model was trained on a matrix.
    """

    method: str
    parameters: dict[str, float]
    weighting: str
    locations: Sequence[str]
    names: Sequence[str]
    features: Sequence[str]
    weights: Doubles
    coef: Doubles
    intercept: Doubles
    sigmoid: Doubles
    reference: Reference | None

    def __post_init__(self) -> None:
        n, width = len(self.locations), len(self.features)
        arrays = self.names, self.weights, self.coef, self.intercept, self.sigmoid
        if [np.shape(it) for it in arrays] != [(n,), (width,), (n, width), (n,), (3,)]:
            raise InputError("its arrays do not fit together")
        LINEAR[self.method](**self.parameters).decide(self.intercept)

    @classmethod
    def train(
        cls, data: Examples, method: str = "ad-svm", verbose: int = 0, **options: Any
    ) -> Self:
        """Learn from `data`, with the `options` of `make_predictor`."""
        if method not in LINEAR:
            raise InputError(f"A model cannot hold {method!r}. {choices(method, LINEAR)}")
        if (data.Y[0] == data.Y).all():
            raise InputError("All the proteins have the same locations. Give some that differ.")
        X, features, reference = data.X, data.features, None
        if (vectors := data.vectors) is not None:
            X, features = vectors.fit_transform(X), vectors.terms_
            reference = Reference.of(vectors, data.reference)
        tuned = make_predictor(method, **options)
        tuned = tuned if isinstance(tuned, Tuned) else Tuned(tuned, cv=options.get("cv", 5))
        best = tuned.set_params(verbose=verbose).fit(X, data.Y).best_
        step, locator = (best[0], best[1]) if isinstance(best, Pipeline) else (None, best)
        weighting, weights = "none", tuned.seen_.astype(np.float64)
        if isinstance(step, TermWeights):
            weighting, weights = step.weighting.replace("none", "unit"), step.weights_
        coef, intercept = np.zeros((len(data.locations), len(features))), tuned.constants_.copy()
        coef[tuned.learned_], intercept[tuned.learned_] = locator.coef_, locator.intercept_
        chosen = {it: getattr(locator, it) for it in ("C", "rho", "theta") if hasattr(locator, it)}
        ids = data.locations, data.names, features
        return cls(
            method, chosen, weighting, *ids, weights, coef, intercept, tuned.sigmoid_, reference
        )

    def save(self, path: FilePath) -> None:
        fields = {key: getattr(self, name) for key, name in _MODEL_KEYS.items()}
        if (reference := self.reference) is not None:
            fields["reference"] = {k: getattr(reference, it) for k, it in _REFERENCE_KEYS.items()}
        write_model(path, _KIND, fields)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        def build(**fields: Any) -> Self:
            if saved := fields["reference"]:
                attributes = {_REFERENCE_KEYS[key]: value for key, value in saved.items()}
                fields["reference"] = Reference(**attributes)
            return cls(**{_MODEL_KEYS[key]: value for key, value in fields.items()})

        return read_model(path, _KIND, build)

    def predict(
        self,
        proteins: Iterable[str] | None = None,
        *,
        sequences: Sequences | None = None,
        hits: Hits | None = None,
        annotations: TermMatrix | None = None,
        n_jobs: int | None = None,
    ) -> pl.DataFrame:
        """Locate `proteins`, or else all in the first of the other three that is given.

        A protein without one of `sequences` has its sequence in the reference, if it is there.
        `annotations` add to the reference's.

        Returns
        -------
        A table of ``protein``, ``location``, ``name``, ``confidence`` and ``status``, each
        protein's best location first. The status is "predicted", "not predicted" or, on a
        protein's only row, "no usable term".
        """
        known, given = self.require_reference(), {} if sequences is None else read_fasta(sequences)
        if proteins is None:
            listed = hits or annotations
            proteins = given or (listed.proteins if listed else ())
        if not (ids := tuple(dict.fromkeys(map(accession, as_id_tuple(proteins))))):
            raise InputError("There is no protein to locate. Give accessions, sequences or hits.")
        return self._table(known.vectors(ids, self.features, given, hits, annotations, n_jobs), ids)

    def predict_arff(self, data: Dataset) -> pl.DataFrame:
        """Like `predict`, for rows that have the training features. They are numbered from 1."""
        if list(data.feature_names) != list(self.features):
            raise InputError(
                f"The model's features are {examples(self.features)} ({len(self.features):,}), but "
                f"these are {examples(data.feature_names)} ({len(data.feature_names):,}). "
                "Give the same ones, in the same order."
            )
        return self._table(features_of(data), [str(row + 1) for row in range(len(data.Y))])

    def require_reference(self) -> Reference:
        if self.reference is None:
            raise InputError("This model was trained on ARFF features. Give it an ARFF file.")
        return self.reference

    def _table(self, X: Any, proteins: Sequence[str]) -> pl.DataFrame:
        X = weighted(X, self.weights, normalise=self.weighting != "none")
        scores, usable = X @ self.coef.T + self.intercept, abs(X).sum(axis=1) > 0
        chosen = LINEAR[self.method](**self.parameters).decide(scores)
        if not usable.all():
            lost = [proteins[row] for row in np.flatnonzero(~usable).tolist()]
            logger.warning(
                "No usable term for %s: %s", counted(len(lost), "protein"), examples(lost)
            )
        rows, ranks = np.nonzero(usable[:, None] | (np.arange(len(self.locations)) == 0))
        columns = np.argsort(-scores, axis=1, kind="stable")[rows, ranks]
        found = pl.DataFrame(
            {
                "location": pl.Series(self.locations).gather(columns),
                "name": pl.Series([name or None for name in self.names], dtype=pl.String)[columns],
                "confidence": confidences(scores, self.sigmoid)[rows, columns],
                "status": np.where(chosen[rows, columns], "predicted", "not predicted"),
            }
        )
        return found.select(
            pl.Series("protein", proteins).gather(rows),
            pl.when(pl.Series(usable[rows])).then(pl.all()),
        ).with_columns(pl.col("status").fill_null("no usable term"))
