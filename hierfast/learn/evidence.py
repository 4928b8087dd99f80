"""Weights for training from the evidence codes of annotations."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl

from hierfast.errors import InputError, examples
from hierfast.io.annotations import annotation_frames
from hierfast.io.annotations.gaf import Filter
from hierfast.io.files import FilePath, label, open_input
from hierfast.io.pairs import Pairs
from hierfast.io.text.dialect import guard
from hierfast.io.text.table import Table
from hierfast.labelled import one_or_more_ids
from hierfast.learn.parameters import require_positive
from hierfast.methods import Max
from hierfast.methods.method import Job
from hierfast.methods.sparse import SparseSweep
from hierfast.ontology import Ontology
from hierfast.ontology.plan import plan_for

_UNIT = np.float32(2**50)  # above any weight, as a sweep takes 0 to 1; dividing by it is exact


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
        A GAF or GPAD file, or a table of annotations with a column of evidence codes.
    ontology : Ontology
    proteins : iterable of str
        The rows, in order.
    weights : mapping from evidence code to a positive weight
        Such as ``{"IEA": 0.3}``. The key ``"experimental"`` stands for those of CAFA's codes
        that have no weight of their own.
    others : float
        The weight of the other codes.
    """
    proteins, weight = one_or_more_ids(proteins), _weight_of_row(weights, others)
    spellings = [*proteins, *map(guard, proteins)]
    is_wanted = pl.col("protein").cast(pl.String).str.strip_chars().is_in(spellings)
    with open_input(path) as stream, Pairs(label(path), ontology) as pairs:
        table = Table(stream, label(path), least=2)
        for frame in annotation_frames(table, ontology, Filter())[0] if table.head else ():
            if "evidence" not in frame:
                raise InputError(f"{label(path)} has no evidence codes. Give a GAF or GPAD file.")
            rows = frame.filter(is_wanted & ~pl.col("negated")).with_columns(weight=weight)
            pairs.add(rows["protein"], rows["term"], rows["weight"].to_numpy() / _UNIT)
        if not pairs.n_rows:
            raise InputError(f"{label(path)} annotates none of {examples(proteins)}. Use its ids.")
        direct = sum(batch.align(proteins).values for batch in pairs.batches())
    job = Job(ontology, plan_for(ontology), np.dtype(np.float32))
    return SparseSweep(job, direct, unscored=False).run(job.steps_of(Max())) * _UNIT


def _weight_of_row(weights: Mapping[str, float], others: float) -> pl.Expr:
    for code, weight in [*weights.items(), ("others", others)]:
        require_positive(f"The weight of {code}", weight)
    codes = sorted(weights, key=lambda code: code.lower() == "experimental")
    own = (pl.when(Filter(code).condition()).then(float(weights[code])) for code in codes)
    return pl.coalesce(*own, float(others)).cast(pl.Float32)
