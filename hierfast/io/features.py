"""Features of proteins, in text tables and binary files."""

import logging
import re
from collections.abc import Iterable, Sequence
from io import BytesIO
from typing import IO, Any

import numpy as np
import polars as pl
from scipy.sparse import load_npz

from hierfast.core.containers import (
    Features,
    check_sparse_indices,
    check_unique,
    concat_batches,
    numbered_ids,
)
from hierfast.core.files import FilePath, format_of, label, open_input, readable
from hierfast.errors import InputError, counted, examples
from hierfast.io.ids import id_file, read_ids
from hierfast.io.npy import as_text
from hierfast.io.pairs import Pairs
from hierfast.io.parquet import ParquetReader
from hierfast.io.rows import number_columns, read_pairs, take_pair_header
from hierfast.io.text import Table, column_key, is_headed, is_index, names_proteins, unguard
from hierfast.io.wide import MatrixReader, has_ids_after_index, is_cell, refuse_summaries

logger = logging.getLogger(__name__)

Parts = tuple[Any, Sequence[str] | None, Sequence[str]]
"""A matrix, its proteins if the file names them, and the names of its columns, if any."""

_FEATURE_HEADING = re.compile(
    r"(feature|domain|family|motif|signature|pfam|prosite|interpro|kmer|keyword|term)(s|id|acc)?"
)
_VALUE_HEADING = re.compile(r"value|count|weight|score|2|[vx]3|column3")


def read_feature_table(table: Table, needs_ids: bool) -> Parts:
    """Unless it `needs_ids`, a table may be all numbers."""
    if not table.head:
        return np.empty((0, 0)), (), ()
    return _read_list(table) if needs_ids and _is_list(table) else _read_wide(table, needs_ids)


def _is_list(table: Table) -> bool:
    """Whether ids follow the proteins, where a wide table has numbers."""
    first, *rows = table.head
    has_index = is_index(first[0]) or all(len(row) == len(first) + 1 for row in rows or [[]])
    start = int(has_index and all(row[0].isdigit() for row in rows))
    seconds = [row[start + 1] for row in rows if len(row) > start + 1] or first[start + 1 :][:1]
    if 2 * sum(map(is_cell, seconds)) < len(seconds):
        return True
    is_headed = len(first) == 2 and _FEATURE_HEADING.fullmatch(column_key(first[1]))
    repeats = len(first) == 2 and len({row[0] for row in table.head}) < len(table.head)
    return bool(is_headed or repeats) and all(map(str.isdigit, seconds))


def _read_list(table: Table) -> Parts:
    header = take_pair_header(table, alike=False)
    keys, numbers = list(map(column_key, header.names)), number_columns(header)
    named = [k for k in numbers if k < len(keys) and _VALUE_HEADING.fullmatch(keys[k])]
    if not keys and numbers == [2]:
        named = numbers
    heading = "".join(keys[header.places[1] :][:1])
    if numbers != named[:1] and not _FEATURE_HEADING.fullmatch(heading):
        raise InputError(
            f"{table.name} has both text and numbers after the protein, as in "
            f"{header.rows[0]!r:.80}. Give a wide table only numbers, or head a list's columns "
            "'protein', 'feature' and, optionally, 'value'."
        )
    return gather(table.name, read_pairs(table, header, named[0] if named else None))


def gather(name: str, frames: Iterable[pl.DataFrame]) -> Parts:
    """A sparse matrix of ``protein``, ``other`` and ``score``; a ``;`` divides features."""
    n_empty = 0
    with Pairs(name, None) as pairs:
        for frame in frames:
            n_empty += frame["other"].null_count()
            if frame["other"].unique().cast(pl.String).str.contains(";").any():
                items = pl.col("other").cast(pl.String).str.extract_all(r"[^;\s][^;]*")
                frame = frame.with_columns(items).explode("other")
            frame = frame.drop_nulls("other")
            pairs.add(frame["protein"], frame["other"], frame["score"].to_numpy())
        table = concat_batches(pairs.batches())
        pairs.report_repeats()
    if n_empty:
        logger.warning("%s: skipped %s without a feature", name, counted(n_empty, "row"))
    # Sorted, so that the columns do not depend on the order of the rows.
    table = table.align(terms=sorted(table.terms))
    table.values.sort_indices()
    return table.values, table.proteins, table.terms


def _read_wide(table: Table, needs_ids: bool) -> Parts:
    n_labels, names, width = _take_layout(table, needs_ids)
    if width < 1:
        raise InputError(f"{table.name} holds no features. Give each protein some numbers.")
    blocks = list(MatrixReader(table, n_labels, names or numbered_ids(0, width), has_gaps=True))
    proteins = [protein for ids, _ in blocks for protein in ids]
    values = np.concatenate([np.empty((0, width)), *(values for _, values in blocks)])
    is_numbered = not needs_ids and all(map(str.isdigit, proteins))
    return values, None if is_numbered or not n_labels else proteins, names


def _take_layout(table: Table, needs_ids: bool) -> tuple[int, list[str], int]:
    """How many columns come before the features, the features' names, and their number."""
    first, *rows = table.head
    is_labelled = (
        is_index(first[0]) or names_proteins(first[0]) or is_headed(first[0], "name|symbol")
    )
    counts = any(first == list(map(str, range(k, k + len(first)))) for k in (0, 1))
    header = first if is_labelled or counts or not all(map(is_cell, first[1:])) else []
    if header:
        table.skip_header()
    else:
        rows = table.head
    width = max(map(len, table.head))
    if header and rows and all(len(row) == len(header) + 1 for row in rows):
        header, is_labelled = ["", *header], True  # R writes no heading over its row names
    firsts = [row[0] for row in rows]
    n_labels = int(is_labelled or not all(map(is_cell, firsts))) + has_ids_after_index(header, rows)
    if needs_ids and not n_labels and all(map(str.isdigit, firsts)):
        n_labels = int(len({*firsts}) == len(firsts) and not counts)
    return n_labels, list(map(unguard, header[n_labels:])), (len(header) or width) - n_labels


def read_arrays(stream: IO[bytes], name: str) -> Parts:
    """A matrix, alone or with arrays of ids; a vector for each protein; or SciPy's format."""
    stream = stream if stream.seekable() else BytesIO(stream.read())
    with readable(name):
        file = np.load(stream)
        if isinstance(file, np.ndarray):
            return np.atleast_2d(file), None, ()
        if {"format", "shape", "data"} <= {*file}:
            stream.seek(0)
            return check_sparse_indices(load_npz(stream)), None, ()
        arrays = {key: np.asarray(file[key]) for key in file}  # any other member is bytes
    shapes = {array.shape for array in arrays.values()}
    numbers = [array for array in arrays.values() if array.dtype.kind in "biuf"]
    if len(numbers) == len(arrays) and [len(shape) for shape in shapes] == [1]:
        return np.stack(numbers), list(arrays), ()
    matrices = [array for array in numbers if array.ndim == 2]
    if len(matrices) != 1:
        raise InputError(
            f"{name} holds the arrays {examples(arrays, 6)}. It needs one matrix and the ids of "
            "its rows as 'proteins', or a vector of the same length under each protein's id."
        )
    ids = [key for key in arrays if names_proteins(key)]
    names = as_text(arrays["names"], name) if "names" in arrays and ids else ()
    return matrices[0], as_text(arrays[ids[0]], name) if ids else None, names


def read_parquet(stream: IO[bytes], name: str) -> Parts:
    """A column of ids with columns of numbers or of vectors, or with a column of features."""
    frame = ParquetReader(stream.read(), name).read_frame()
    texts = frame.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum())
    headed = [key for key in frame.columns if names_proteins(key)]
    ids = [frame.drop_in_place(key).cast(pl.String) for key in (headed or texts.columns)[:1]]
    frame = frame.drop(key for key in frame.columns if is_index(key))
    if ids and ids[0].has_nulls():
        raise InputError(f"{name} has a row without a protein id. Remove it.")
    if ids and frame.width == 1 and frame.columns[0] in texts:
        pairs = pl.DataFrame({"protein": ids[0], "other": frame.to_series().cast(pl.String)})
        return gather(name, [pairs.with_columns(score=1.0)])
    parts = [_numbers(column, name) for column in frame]
    names = [
        column.name if part.ndim == 1 else f"{column.name}_{k}"
        for column, part in zip(frame, parts, strict=True)
        for k in range(1 if part.ndim == 1 else part.shape[1])
    ]
    proteins = ids[0].to_list() if ids else None
    refuse_summaries(name, proteins or ())
    values = np.column_stack(parts) if parts else np.empty((0, 0))
    return values, proteins, names


def _numbers(column: pl.Series, name: str) -> np.ndarray:
    """A column as a vector of floats, or a column of vectors as a matrix."""
    dtype = getattr(column.dtype, "inner", column.dtype)
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise InputError(f"{name}: the column {column.name!r} does not hold numbers. Remove it.")
    floats = pl.Float32 if dtype in (pl.Float16, pl.Float32) else pl.Float64
    if not column.dtype.is_nested():
        return column.cast(floats).to_numpy()
    lengths = column.cast(pl.List(dtype)).list.len().drop_nulls().unique()
    if len(lengths) != 1:
        raise InputError(
            f"{name}: the vectors in the column {column.name!r} differ in length. Give each "
            "protein one of the same length, such as the mean over its residues."
        )
    return column.cast(pl.Array(floats, lengths[0])).to_numpy()


def read_features(path: FilePath, *, ids: FilePath | Iterable[str] | None = None) -> Features:
    """Read a wide table, a ``protein feature`` list, or a ``.npy``, ``.npz`` or Parquet matrix.

    A list gives sparse `Features`, and the others dense ones. The content decides the
    format. A file may be gzipped, and ``"-"`` is standard input.

    Parameters
    ----------
    path : path
        The file. It may be gzipped, and ``"-"`` is standard input.
    ids : path or list, optional
        The protein of each row, for a matrix that does not name them. For ``x.npy`` the
        default is ``x.proteins.txt``.

    Returns
    -------
    Features
        A row for each protein.
    """
    name = label(path)
    with open_input(path) as stream:
        kind = format_of(stream)
        if kind in ("npy", "npz"):
            values, proteins, names = read_arrays(stream, name)
        elif kind == "parquet":
            values, proteins, names = read_parquet(stream, name)
        else:
            values, proteins, names = read_feature_table(Table(stream, name, least=2), ids is None)
    if 0 in values.shape:
        raise InputError(f"{name} holds no features. Check that it was written in full.")
    if ids is None and proteins is None:
        ids = id_file(path, "proteins")
        if not ids.is_file():
            raise InputError(
                f"{name} does not name its proteins. List them, one for each row, in {ids} "
                "or, in Python, pass them as ids=."
            )
    if ids is not None:
        given = read_ids(ids, values.shape[0])
        if proteins is not None and given != tuple(proteins):
            raise InputError(f"{name} names its own proteins, and those given differ. Omit them.")
        proteins = given
    try:
        return _checked(Features(values, proteins or (), names))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _checked(features: Features) -> Features:
    for ids in (features.proteins, features.names):
        check_unique(ids)
    stored = features.values.data if features.is_sparse else features.values
    if np.isinf(stored).any():
        rows, columns = (abs(features.values) == np.inf).nonzero()
        raise InputError(
            f"Feature {features.names[columns[0]]} of protein {features.proteins[rows[0]]} is "
            "infinite. Clip it, or mark it as missing."
        )
    return features
