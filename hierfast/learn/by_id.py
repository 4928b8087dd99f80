"""Estimators that hold their data as a parameter, and whose `X` lists proteins by id."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from hierfast.core.containers import Features, Network, check_unique
from hierfast.errors import InputError, examples
from hierfast.learn.base import HierarchicalEstimator, Ids, protein_ids

logger = logging.getLogger(__name__)

Source = Features | Network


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


def report_unknown(sources: Iterable[Source], proteins: Ids) -> None:
    """Some proteins may lack data. If all do, their ids are probably of another kind."""
    if not any(source.has(proteins).any() for source in sources):
        logger.warning("There is no data on any of %s. Check the ids.", examples(proteins))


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
    """`X` is a list or a column of protein ids, and labels that name theirs are matched by id."""

    def _features(self, X: Any, *, reset: bool) -> Any:
        ids = protein_ids(X)
        if reset:
            check_unique(ids.tolist())
        return ids[:, None]

    def __sklearn_tags__(self) -> Tags:
        return taking_ids(super().__sklearn_tags__())


def taking_ids(tags: Tags) -> Tags:
    tags.input_tags.one_d_array = tags.input_tags.string = True
    tags.input_tags.two_d_array = tags.input_tags.sparse = False
    return tags
