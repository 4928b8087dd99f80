"""Estimators that hold their data as a parameter, and whose `X` lists proteins by id."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from hierfast.errors import InputError, examples
from hierfast.io.features import Features
from hierfast.io.features.networks import Network
from hierfast.labelled import Annotations, places_of
from hierfast.learn.base import HierarchicalEstimator
from hierfast.ontology.plan import as_ids

Source = Features | Network
Ids = NDArray[np.object_]


def protein_ids(X: Any) -> Ids:
    """A list or a single column of ids, as a vector of text."""
    ids = np.asarray(X)
    if not ids.size or ids.shape[1:] not in ((), (1,)) or not ids.ndim or ids.dtype.kind in "bfc":
        raise InputError(
            f"X holds {ids.dtype} of shape {ids.shape}. Give a list of protein ids: this "
            "estimator looks their data up itself."
        )
    return np.array(as_ids(ids.ravel().tolist()), object)


def checked_sources(sources: Any) -> Mapping[str, Source]:
    if not (
        isinstance(sources, Mapping)
        and sources
        and all(isinstance(source, Source) for source in sources.values())
    ):
        raise InputError(
            f"sources is {sources!r:.60}. Give a dictionary from names to Features or Networks."
        )
    return sources


def present(source: Source, name: str, proteins: Ids) -> NDArray[np.bool_]:
    """Which of the training `proteins` a source has. It must have some."""
    found = source.has(proteins)
    if not found.any():
        raise InputError(
            f"{name} has none of the training proteins ({examples(proteins)}). Its ids look like "
            f"{examples(source.proteins)}. Use the same ids in both."
        )
    return found


def by_source(setting: Any, sources: Mapping[str, Source], name: str, default: Any) -> list[Any]:
    """A parameter's value for each source, given one value for all or some by name."""
    if not isinstance(setting, Mapping):
        return [default if setting is None else setting] * len(sources)
    if unknown := [key for key in setting if key not in sources]:
        raise InputError(
            f"{name} names {examples(unknown)}, but the sources are {examples(sources, 9)}."
        )
    return [setting.get(key, default) for key in sources]


class EstimatorById(HierarchicalEstimator):
    """`X` is a list or a column of protein ids, and `Annotations` are matched to them by id."""

    def _check_and_fit(self, X: Any, Y: Any, **parameters: Any) -> Self:
        return super()._check_and_fit(X, labels_of(X, Y), **parameters)

    def score(self, X: Any, y: Any, sample_weight: None = None) -> float:
        """Micro average precision over the terms that were learned."""
        return super().score(X, labels_of(X, y), sample_weight)

    def _features(self, X: Any, *, reset: bool) -> Any:
        ids = protein_ids(X)
        if reset:
            places_of((), ids.tolist())  # refuses a repeated id
        return ids[:, None]

    def __sklearn_tags__(self) -> Tags:
        return taking_ids(super().__sklearn_tags__())


def labels_of(X: Any, Y: Any) -> Any:
    """The rows of `Annotations` for the proteins in `X`. Other labels are already in order."""
    if not isinstance(Y, Annotations):
        return Y
    ids = protein_ids(X)
    if len(lacking := ids[places_of(ids, Y.proteins) < 0]):
        raise InputError(f"The annotations lack {examples(lacking)}. Leave those out of X.")
    return Y.align(ids)


def taking_ids(tags: Tags) -> Tags:
    tags.input_tags.one_d_array = tags.input_tags.string = True
    tags.input_tags.two_d_array = tags.input_tags.sparse = False
    return tags
