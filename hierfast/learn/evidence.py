"""Weights for training from the evidence codes of annotations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from hierfast.io.annotations import open_annotations
from hierfast.io.annotations.gaf import Filter
from hierfast.io.files import FilePath
from hierfast.labelled import one_or_more_ids
from hierfast.learn.labels import closed_labels
from hierfast.learn.parameters import require_positive
from hierfast.ontology import Ontology


@dataclass(frozen=True)
class _Others(Filter):
    """Keeps the rows whose evidence is not among the codes."""

    def condition(self) -> pl.Expr:
        return Filter().condition() & ~super().condition()


def evidence_weights(
    path: FilePath,
    ontology: Ontology,
    proteins: Iterable[str],
    weights: Mapping[str, float],
    *,
    others: float = 1.0,
) -> Any:
    """A sparse matrix of `proteins` by ``ontology.terms``, for `HierarchicalClassifier.fit`.

    A pair has the largest weight among its annotations and those of its descendants.

    Parameters
    ----------
    path : path
        A GAF or GPAD file, which is read once for each distinct weight.
    ontology : Ontology
    proteins : iterable of str
        The rows, in order.
    weights : mapping from evidence code to a positive weight
        Such as ``{"IEA": 0.3}``. The key ``"experimental"`` stands for CAFA's codes.
    others : float
        The weight of the other codes.
    """
    for code, weight in [*weights.items(), ("others", others)]:
        require_positive(f"The weight of {code}", weight)
    proteins = one_or_more_ids(proteins)
    levels: list[tuple[float, Filter]] = [(others, _Others(list(weights)))]
    for level in set(weights.values()):
        levels.append((level, Filter([code for code in weights if weights[code] == level])))
    result: Any = csr_array((len(proteins), len(ontology)), dtype=np.float32)
    for weight, wanted in levels:
        with open_annotations(path, ontology, proteins, wanted) as batches:
            for batch in batches:
                labels = closed_labels(batch.align(proteins), ontology)
                result = result.maximum(labels * np.float32(weight))
    return result
