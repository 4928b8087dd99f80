"""Makes a predictor of locations by name, and keeps a trained one as data that can be saved."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from hierfast.core.checks import require_choice, require_positive
from hierfast.core.containers import Doubles, TermMatrix, as_id_tuple, numbered_ids
from hierfast.core.files import FilePath
from hierfast.core.model_file import read_model, write_model
from hierfast.core.protein_ids import accession
from hierfast.core.versions import Versions, current_versions
from hierfast.errors import InputError, ParameterError, choices, counted, examples
from hierfast.io.arff import Dataset
from hierfast.io.fasta import Sequences, read_fasta
from hierfast.io.hits import Hits
from hierfast.localize import baselines, linear
from hierfast.localize.base import Locator
from hierfast.localize.evaluation import FoldsOrLeaveOneOut, Tuned, confidences
from hierfast.localize.examples import VECTOR_OPTIONS, Examples, ReferenceDatabase, arff_features
from hierfast.localize.vectors import TermWeights, apply_weights

logger = logging.getLogger(__name__)

LINEAR: dict[str, Callable[..., Locator]] = {
    "goasvm": linear.GOASVM,
    "mgoasvm": linear.MGOASVM,
    "ad-svm": linear.ADSVM,
    "mplr-loc": linear.MPLRLoc,
}
METHODS: dict[str, Callable[..., Locator]] = LINEAR | {
    "binary-relevance": baselines.BinaryRelevance,
    "label-powerset": baselines.LabelPowerset,
    "chain": partial(baselines.ClassifierChains, n_chains=1),
    "chain-ensemble": baselines.ClassifierChains,
    "compressive-sensing": baselines.CompressiveSensing,
    "adaboost-mh": baselines.AdaBoostMH,
    "entropy-tree": baselines.EntropyTree,
    "rank-svm": baselines.RankSVM,
}
WEIGHTINGS = {
    "none": "passthrough",
    "unit": TermWeights("none"),
    "idf": TermWeights("idf"),
    "phi": TermWeights("phi"),
}

# The values to choose from: first for vectors of length 1, and then for plain counts, which are
# longer and so need a stronger penalty.
_PENALTIES = {"C": ([1, 3, 10], [0.1]), "rho": ([0.1, 0.03, 0.01], [1])}

_KIND = "locations"


@dataclass(frozen=True, eq=False, repr=False)
class LocationModel:
    """One of the four linear predictors, trained, with all that it needs for new proteins.

    Make it with `train` or `load`.

    Attributes
    ----------
    method : str
        The predictor's name, such as "ad-svm".
    parameters : dict
        ``C`` or ``rho``, and ``theta`` if the method has one.
    weighting : str
        The name of the terms' weighting.
    locations, names : sequence of str
        Each location's id, and its name if it is a term.
    features : sequence of str
        The terms, or the names of the features of an ARFF file.
    weights : ndarray of shape (n_features,)
        The weight of each feature, which is 0 if no training protein has it.
    coef : ndarray of shape (n_locations, n_features)
        The coefficients of each location's score.
    intercept : ndarray of shape (n_locations,)
        Its intercept.
    sigmoid : ndarray of shape (3,)
        The coefficients that turn scores into confidences, as in `Tuned`.
    reference : object or None
        The ontology, the annotated proteins and their sequences. None if trained on ARFF.
    versions : dict
        The versions of hierfast and the ontology, to which ``hierfast locate train`` adds
        DIAMOND's. It is empty for a model from a release that recorded none.
    """

    # These names, and those of `ReferenceDatabase`, are the keys of a saved model.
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
    reference: ReferenceDatabase | None
    versions: Versions = field(default_factory=dict)

    def __post_init__(self) -> None:
        n, width = len(self.locations), len(self.features)
        arrays = self.names, self.weights, self.coef, self.intercept, self.sigmoid
        if [np.shape(it) for it in arrays] != [(n,), (width,), (n, width), (n,), (3,)]:
            raise InputError("its arrays do not fit together")
        LINEAR[self.method](**self.parameters).decide(self.intercept)

    @classmethod
    def train(
        cls,
        data: Examples,
        method: str = "ad-svm",
        verbose: int = 0,
        *,
        weighting: str | None = None,
        C: float | None = None,
        rho: float | None = None,
        theta: float | None = None,
        tol: float | None = None,
        cv: FoldsOrLeaveOneOut = 5,
        n_jobs: int | None = None,
    ) -> Self:
        """Train a model, and choose the settings that are not given by cross-validation.

        Parameters
        ----------
        data : Examples
            The training proteins.
        method : {"ad-svm", "goasvm", "mgoasvm", "mplr-loc"}
            The predictor.
        verbose : int
            Whether to show a progress bar.
        weighting : {"none", "unit", "idf", "phi"}, optional
            The weights of the terms, as in `TermWeights`. "none" keeps the counts, and the
            others scale each vector to length 1.
        C, rho, theta : float, optional
            The predictor's parameters, as far as it has them.
        tol : float, optional
            The SVMs' tolerance, by default that of `MGOASVM`.
        cv : int, "loo" or splitter
            The folds that choose the settings and calibrate the confidences.
        n_jobs : int, optional
            The number of threads, by default one for each core.

        Returns
        -------
        LocationModel
            The trained model.
        """
        if method not in LINEAR:
            raise InputError(f"A model cannot hold {method!r}. {choices(method, LINEAR)}")
        if (data.Y[0] == data.Y).all():
            raise InputError("All the proteins have the same locations. Give some that differ.")
        X, features, reference = data.X, data.features, None
        if (vectors := data.vectors) is not None:
            X, features = vectors.fit_transform(X), vectors.terms_
            known, sequences = vectors.annotations, dict(data.reference)
            options = {name: getattr(vectors, name) for name in VECTOR_OPTIONS}
            reference = ReferenceDatabase(
                vectors.ontology, known.proteins, known.values, sequences, options
            )
        tuned = make_predictor(
            method, weighting=weighting, cv=cv, n_jobs=n_jobs, C=C, rho=rho, theta=theta, tol=tol
        )
        tuned = tuned if isinstance(tuned, Tuned) else Tuned(tuned, cv=cv)
        best = tuned.set_params(verbose=verbose).fit(X, data.Y).best_
        step, locator = (best[0], best[1]) if isinstance(best, Pipeline) else (None, best)
        weighting, weights = "none", tuned.seen_.astype(np.float64)
        if isinstance(step, TermWeights):
            weighting, weights = step.weighting.replace("none", "unit"), step.weights_
        coef, intercept = np.zeros((len(data.locations), len(features))), tuned.constants_.copy()
        coef[tuned.learned_], intercept[tuned.learned_] = locator.coef_, locator.intercept_
        chosen = {it: getattr(locator, it) for it in ("C", "rho", "theta") if hasattr(locator, it)}
        ids = data.locations, data.names, features
        arrays = weights, coef, intercept, tuned.sigmoid_
        versions = current_versions(reference.ontology if reference else None)
        return cls(method, chosen, weighting, *ids, *arrays, reference, versions)

    def save(self, path: FilePath) -> None:
        """Write the model to a file.

        Parameters
        ----------
        path : str or path
            The file, which is replaced if it exists.
        """
        reference = self.reference and vars(self.reference)
        write_model(path, _KIND, vars(self) | {"reference": reference})

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a model from a file.

        Parameters
        ----------
        path : str or path
            A file from `save` or ``hierfast locate train``.

        Returns
        -------
        LocationModel
            The trained model.
        """
        model: Self = read_model(path, {_KIND: cls._from_fields})
        return model

    @classmethod
    def _from_fields(cls, reference: dict[str, Any] | None, **fields: Any) -> Any:
        return cls(**fields, reference=ReferenceDatabase(**reference) if reference else None)

    def predict(
        self,
        proteins: Iterable[str] | None = None,
        *,
        sequences: Sequences | None = None,
        hits: Hits | None = None,
        annotations: TermMatrix | None = None,
        n_jobs: int | None = None,
    ) -> pl.DataFrame:
        """Predict the locations of proteins, from their terms or from their homologs'.

        Parameters
        ----------
        proteins : iterable of str, optional
            Their ids. By default, all in the first of the next three parameters that is given.
        sequences : path, list of paths or mapping, optional
            Their sequences. A protein without one has its sequence in the reference, if any.
        hits : Hits, optional
            A search of the proteins against the reference. By default DIAMOND runs it.
        annotations : Annotations or Scores, optional
            Terms to use in addition to the reference's, or in place of a protein's there.
        n_jobs : int, optional
            The number of DIAMOND's threads, by default one for each core.

        Returns
        -------
        polars.DataFrame
            The columns ``protein``, ``location``, ``name``, ``confidence`` and ``status``, with
            each protein's best location first. The status is "predicted", "not predicted" or,
            on a protein's only row, "no usable term".
        """
        known, given = self.require_reference(), {} if sequences is None else read_fasta(sequences)
        if proteins is None:
            listed = hits or annotations
            proteins = given or (listed.proteins if listed else ())
        if not (ids := tuple(dict.fromkeys(map(accession, as_id_tuple(proteins))))):
            raise InputError("There is no protein to locate. Give accessions, sequences or hits.")
        return self._table(known.vectors(ids, self.features, given, hits, annotations, n_jobs), ids)

    def predict_arff(self, data: Dataset) -> pl.DataFrame:
        """Predict the locations of the rows of an ARFF file.

        Parameters
        ----------
        data : Dataset
            A file with the training features, from `hierfast.read_arff`.

        Returns
        -------
        polars.DataFrame
            The table of `predict`, in which the proteins are the row numbers from 1.
        """
        if list(data.feature_names) != list(self.features):
            raise InputError(
                f"The model's features are {examples(self.features)} ({len(self.features):,}), but "
                f"these are {examples(data.feature_names)} ({len(data.feature_names):,}). "
                "Give the same ones, in the same order."
            )
        return self._table(arff_features(data), numbered_ids(1, len(data.Y) + 1))

    def require_reference(self) -> ReferenceDatabase:
        """Refuse a model that was trained on an ARFF file, and so knows no proteins.

        Returns
        -------
        object
            The attribute `reference`.
        """
        if self.reference is None:
            raise InputError("This model was trained on ARFF features. Give it an ARFF file.")
        return self.reference

    def _table(self, X: csr_array, proteins: Sequence[str]) -> pl.DataFrame:
        X = apply_weights(X, self.weights, normalise=self.weighting != "none")
        scores, usable = X @ self.coef.T + self.intercept, abs(X).sum(axis=1) > 0
        chosen = LINEAR[self.method](**self.parameters).decide(scores)
        if not usable.all():
            unusable = [proteins[row] for row in np.flatnonzero(~usable).tolist()]
            logger.warning(
                "No usable term for %s: %s", counted(len(unusable), "protein"), examples(unusable)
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


BUILDERS = {_KIND: LocationModel._from_fields}
"""For `hierfast.core.model_file.read_model`."""


def make_predictor(
    method: str = "ad-svm",
    *,
    weighting: str | None = None,
    cv: FoldsOrLeaveOneOut = 5,
    n_jobs: int | None = None,
    **parameters: float | None,
) -> Locator | Pipeline:
    """Make one of `METHODS`, preceded by one of `WEIGHTINGS`.

    For the `LINEAR` methods, `cv` folds of the training set choose the weighting and those of the
    `parameters` ``C``, ``rho`` and ``theta`` that are None. The others keep their defaults.
    """
    require_choice("method", method, *METHODS)
    require_choice("weighting", weighting or "none", *WEIGHTINGS)
    locator = METHODS[method]()
    given = {name: value for name, value in parameters.items() if value is not None}
    accepted = locator.get_params()
    if "estimator" in accepted and "C" in given:
        require_positive("C", given["C"])
        locator.set_params(estimator=LogisticRegression(C=given.pop("C"), max_iter=1000))
    for name in given.keys() - accepted.keys():
        raise ParameterError(f"{method} has no parameter {name}. Leave it out.")
    shared = {"n_jobs": n_jobs, "cv": cv}
    locator.set_params(**given, **{name: shared[name] for name in shared.keys() & accepted.keys()})
    model = Pipeline([("weights", WEIGHTINGS[weighting or "none"]), ("locator", locator)])
    penalty = "rho" if "rho" in accepted else "C"
    if method not in LINEAR or (weighting and penalty in given):
        return locator if weighting in (None, "none") else model
    grid = [
        {
            "weights": [WEIGHTINGS[name]],
            f"locator__{penalty}": (
                [given[penalty]] if penalty in given else _PENALTIES[penalty][name == "none"]
            ),
        }
        for name in ([weighting] if weighting else ["phi", "unit", "none"])
    ]
    return Tuned(model, grid, cv=cv)
