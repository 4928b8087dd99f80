"""Networks of proteins, from edge lists."""

import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast._kernels.pairs import group
from hierfast.core.containers import Network
from hierfast.core.files import FilePath, label, open_input
from hierfast.errors import InputError, counted, examples
from hierfast.io.pairs import Numbering
from hierfast.io.table import read_columns
from hierfast.io.text import Columns, Table, column_key

logger = logging.getLogger(__name__)


def read_network(
    path: FilePath, *, weight: str | Literal[False] | None = None, columns: Columns | None = None
) -> Network:
    """Read an edge list: two proteins and, optionally, a weight on each line.

    An edge may be listed in one direction or both, and keeps its largest weight.
    Self-loops, and rows with ``-`` for a protein, are dropped and counted in a warning.

    Parameters
    ----------
    path : path
        The file may be gzipped; ``"-"`` is standard input.
    weight : str or False, optional
        The heading of the column of weights, or False to give every edge the weight 1.
        By default it is the third column or, under a header, the one that is headed
        like ``weight``, ``combined_score`` or ``score``. BioGRID's scores are no weights.
    columns : sequence of str or int, optional
        The two columns of proteins, by heading or by number from 1. By default they are the
        first two that are headed like it, which in BioGRID's files hold Entrez Gene ids.

    Returns
    -------
    Network
        The proteins in order of appearance, and their edges.
    """
    numbering, parts, n_unnamed = Numbering(), [], 0
    with open_input(path) as stream:
        table = Table(stream, label(path), ["node", "weight"], wanted=columns or ())
        for frame in _edge_frames(table, weight, columns) if table.rows else ():
            is_named = pl.all_horizontal(pl.col("protein", "neighbour") != "-")
            n_unnamed += len(frame) - len(edges := frame.filter(is_named))
            ends = numbering.number(edges["protein"]), numbering.number(edges["neighbour"])
            parts.append((*ends, edges["weight"].to_numpy()))
    if n_unnamed:
        logger.warning("%s: skipped %s with - for a protein", table.name, counted(n_unnamed, "row"))
    if not numbering:
        raise InputError(f"{table.name} holds no edges. Give two proteins on each line.")
    ones, others, weights = map(np.concatenate, zip(*parts, strict=True))
    proteins, size = tuple(numbering), len(numbering)
    if len(loops := ones[ones == others]):
        looped = examples([proteins[k] for k in loops[:4]])
        logger.warning("%s: dropped %s: %s", table.name, counted(len(loops), "self-loop"), looped)
    rows, columns = np.maximum(ones, others), np.minimum(ones, others)
    columns[ones == others] = -1
    values, indices, indptr = group(rows, columns, weights, size, size)
    matrix = csr_array((values, indices, indptr.astype(np.int32)), (size, size))
    if len(values) < len(ones) - len(loops):
        _report_conflicts(table.name, matrix, rows, columns, weights, proteins)
    return Network(matrix.T, proteins)


def _edge_frames(
    table: Table, heading: str | Literal[False] | None, columns: Columns | None
) -> Iterator[pl.DataFrame]:
    """Yield frames of ``protein``, ``neighbour`` and ``weight``."""
    if columns is not None and len(columns) != 2:
        raise InputError("Name two columns: those of the proteins at the ends of an edge.")
    named, free = table.find("node"), table.data_columns()
    ends = table.pick(columns) if columns else (named if len(named) > 1 else [*free, 1])[:2]
    roles = dict(zip(["protein", "neighbour"], ends, strict=True))
    is_biogrid = any(column_key(name) == "biogridinteractionid" for name in table.names)
    if is_biogrid:
        table.trust_tabs()
    if heading:
        roles["weight"] = table.pick([*(k + 1 for k in ends), heading])[-1]
    elif heading is None and not is_biogrid:
        roles |= _weight_column(table, [k for k in free if k not in ends])
    is_bare = heading is None and len(roles) == 2 and not (table.names or columns)
    rest = "neighbour" if is_bare else None
    for frame in read_columns(table, roles, numbers={"weight"} & {*roles}, rest=rest):
        if frame["neighbour"].dtype == pl.String:  # a clean block has no further fields
            for line in frame.filter(pl.col("neighbour").str.contains("\t"))["line"].head(1):
                raise table.error(
                    line, "it has more fields than the first rows. Give all the same."
                )
        if "weight" not in frame:
            frame = frame.with_columns(weight=1.0)
        for line, value in frame.filter(pl.col("weight") < 0)["line", "weight"].head(1).rows():
            remedy = "Remove negative edges, or take absolute values."
            raise table.error(line, f"the weight is {value}. {remedy}")
        yield frame


def _weight_column(table: Table, others: list[int]) -> dict[str, int]:
    numbers = [k for k in others if table.is_numeric(k)]
    if not table.is_named:
        if others != numbers[:1]:
            raise InputError(
                f"{table.name} has rows like {max(table.rows, key=len)!r:.80}, which are not two "
                "proteins and a weight. Head the columns 'protein1', 'protein2' and 'weight'."
            )
        return dict(zip(["weight"], numbers, strict=False))
    named = [k for k in table.find("weight") if k in others]
    numbers = [k for k in numbers if not re.search(r"(?i)id$", table.heading(k))]
    if len(named) != 1 and numbers:
        headings = examples([table.heading(k) or "no heading" for k in numbers])
        raise InputError(
            f"{table.name} has numbers under {headings}. "
            "Head the weights 'weight', or pass their heading as weight=, or weight=False."
        )
    return dict(zip(["weight"], named, strict=False))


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
