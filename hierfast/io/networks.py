"""Networks of proteins, from edge lists."""

import logging
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast._kernels.pairs import group
from hierfast.core.containers import (
    Network,
)
from hierfast.core.files import FilePath, label, open_input
from hierfast.errors import InputError, choices, counted, examples
from hierfast.io.pairs import Numbering
from hierfast.io.rows import number_columns, read_pairs, take_pair_header
from hierfast.io.text import Header, Table, best_headed

logger = logging.getLogger(__name__)

# From the surest to the vaguest. STRING has a score for each kind of evidence, and their total.
_WEIGHT_HEADINGS = [r"(edge)?weights?", r"combinedscore", r".*score|conf.*|value|w|2|[vx]3|column3"]


def read_network(path: FilePath, *, weight: str | Literal[False] | None = None) -> Network:
    """Read an edge list: two proteins and, optionally, a weight on each line.

    An edge may be listed in one direction or both, and keeps its largest weight.
    Self-loops are dropped and counted in a warning.

    Parameters
    ----------
    path : path
        The file may be gzipped; ``"-"`` is standard input.
    weight : str or False, optional
        The heading of the column of weights, or False to give every edge the weight 1.
        By default it is the third column or, under a header, the one that is headed
        like ``weight``, ``combined_score`` or ``score``.

    Returns
    -------
    Network
        The proteins in order of appearance, and their edges.
    """
    numbering, parts = Numbering(), []
    with open_input(path) as stream:
        table = Table(stream, label(path), least=2)
        if table.head:
            header = take_pair_header(table, alike=True)
            column = None if weight is False else _weight_column(table, header, weight)
            is_bare = weight is None and column is None and not header.names
            frames = read_pairs(table, header, column, is_bare=is_bare)
            parts = [_edges(table, frame, numbering) for frame in frames]
    if not numbering:
        raise InputError(f"{table.name} holds no edges. Check that it was written in full.")
    ones, others, weights = map(np.concatenate, zip(*parts, strict=True))
    proteins, size = tuple(numbering), len(numbering)
    if len(loops := ones[ones == others]):
        looped = examples([proteins[k] for k in loops[:4]])
        logger.warning("%s: dropped %s: %s", table.name, counted(len(loops), "self-loop"), looped)
    rows, columns = np.maximum(ones, others), np.minimum(ones, others)
    columns[ones == others] = -1
    values, indices, indptr = group(rows, columns, weights, size, size)
    edges = csr_array((values, indices, indptr.astype(np.int32)), (size, size))
    if len(values) < len(ones) - len(loops):
        _report_conflicts(table.name, edges, rows, columns, weights, proteins)
    return Network(edges.T, proteins)


def _weight_column(table: Table, header: Header, heading: str | None) -> int | None:
    others = ["" if k in header.places else name for k, name in enumerate(header.names)]
    if heading is not None:
        if not heading or heading not in others:
            remedy = choices(heading, filter(None, others)) if any(others) else "Head one so."
            raise InputError(f"{table.name} has no column {heading!r} of weights. {remedy}")
        return others.index(heading)
    numbers = number_columns(header)
    if not header.names:
        if max(map(len, header.rows)) == 2 + len(numbers) <= 3:
            return 2 if numbers else None
        if len(widest := max(header.rows, key=len)) > 2:
            raise InputError(
                f"{table.name} has rows like {widest!r:.80}, which are not two proteins and a "
                "weight. Head the columns 'protein1', 'protein2' and, if there is one, 'weight'."
            )
    named = best_headed(others, _WEIGHT_HEADINGS)
    if len(named) != 1 and numbers:
        headings = examples([(header.names[k:] or ["no heading"])[0] for k in numbers])
        raise InputError(
            f"{table.name} has numbers under {headings}. "
            "Head the weights 'weight', or pass their heading as weight=, or weight=False."
        )
    return named[0] if named else None


def _edges(table: Table, frame: pl.DataFrame, numbering: Numbering) -> tuple[NDArray[Any], ...]:
    for line in frame.filter(pl.col("other").is_null())["line"].head(1):
        raise table.error(line, "expected two proteins. Complete the row or remove it.")
    if frame["other"].dtype == pl.String:  # the fast way has seen to this
        for line in frame.filter(pl.col("other").str.contains(";"))["line"].head(1):
            raise table.error(line, "it has more fields than the first rows. Give all the same.")
    for line, weight in frame.filter(pl.col("score") < 0).select("line", "score").head(1).rows():
        raise table.error(
            line, f"the weight is {weight}. Remove negative edges, or take absolute values."
        )
    ends = numbering.number(frame["protein"]), numbering.number(frame["other"])
    return *ends, frame["score"].to_numpy()


def _report_conflicts(
    name: str,
    edges: Any,
    rows: NDArray[np.int32],
    columns: NDArray[np.int32],
    weights: NDArray[np.float64],
    proteins: Sequence[str],
) -> None:
    """Log the edges whose smallest weight is not their largest."""
    least = -group(rows, columns, -weights, *edges.shape)[0]
    if len(differing := np.flatnonzero(least < edges.data)):
        ends = zip(*(end[differing[:4]] for end in edges.tocoo().coords), strict=True)
        logger.warning(
            "%s: kept the largest weight of %s with several: %s",
            name,
            counted(len(differing), "edge"),
            examples([f"{proteins[other]} {proteins[one]}" for one, other in ends]),
        )
