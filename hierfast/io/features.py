"""Features of proteins, in text tables and binary files."""

import logging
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
)
from hierfast.core.files import FilePath, label, open_input, readable
from hierfast.errors import InputError, MissingExtraError, counted, examples
from hierfast.io.formats.arrays import as_text
from hierfast.io.formats.tables import PARQUET_START, ParquetFile, protein_column
from hierfast.io.ids import id_file, read_ids
from hierfast.io.pairs import Pairs
from hierfast.io.table import read_columns, read_matrix, refuse_summaries
from hierfast.io.text import Table, find_columns, is_index, is_value, unguard

logger = logging.getLogger(__name__)

Parts = tuple[Any, Sequence[str] | None, Sequence[str]]
"""A matrix, its proteins if the file names them, and the names of its columns, if any."""


def read_features(path: FilePath, *, ids: FilePath | Iterable[str] | None = None) -> Features:
    """Read a wide table, a ``protein feature`` list, or a NumPy, Parquet or HDF5 matrix.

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
        start = stream.peek(8)
        if start.startswith((b"\x93NUMPY", b"PK\x03\x04")):
            values, proteins, names = _read_arrays(stream, name)
        elif start.startswith(PARQUET_START):
            values, proteins, names = _read_parquet(stream, name)
        elif start.startswith(b"\x89HDF"):
            values, proteins, names = _read_hdf5(stream, name)
        else:
            table = Table(stream, name, ["protein", "feature", "value"])
            values, proteins, names = _read_table(table, needs_ids=ids is None)
    if 0 in values.shape:
        raise InputError(f"{name} holds no features. Give each protein some.")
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


def _read_table(table: Table, needs_ids: bool) -> Parts:
    """A wide table or a list. Unless it `needs_ids`, a table may be all numbers."""
    if not table.rows:
        return np.empty((0, 0)), (), ()
    columns = [k for k in table.data_columns() if k < len(table.names) or not table.names]
    protein = protein_column(table, range(table.width))
    others = [k for k in columns if k != protein]
    if needs_ids and protein is not None and others and _is_list(table, protein, others):
        return _read_list(table, protein, others)
    if protein in columns and not table.is_named:
        # Without a heading, numbers are ids only if there are no others, and none repeats.
        ids = table.sample(protein)
        if all(map(is_value, ids)) and not (needs_ids and len({*ids}) == len(ids)):
            protein, others = None, columns
    if not others:
        return np.empty((0, 0)), (), ()
    blocks = list(read_matrix(table, protein, others, has_gaps=True))
    proteins = [it for ids, _ in blocks for it in ids]
    is_numbered = protein is None or (not needs_ids and all(map(str.isdigit, proteins)))
    names = [unguard(table.names[k]) for k in others] if table.names else ()
    return (
        np.concatenate([values for _, values in blocks]),
        None if is_numbered else proteins,
        names,
    )


def _is_list(table: Table, protein: int, others: list[int]) -> bool:
    """Whether ids follow the proteins, where a wide table has numbers."""
    cells, ids = table.sample(others[0]), table.sample(protein)
    if 2 * sum(map(is_value, cells)) < len(cells):
        return True
    says_so = others[0] in table.find("feature") or len({*ids}) < len(ids)
    return says_so and len(others) == 1 and all(map(str.isdigit, cells))


def _read_list(table: Table, protein: int, others: list[int]) -> Parts:
    feature, numbers = others[0], [k for k in others[1:] if table.is_numeric(k)]
    values = [
        k for k in numbers if k in table.find("value") or (not table.is_named and k == feature + 1)
    ]
    if numbers != values[:1] and feature not in table.find("feature"):
        raise InputError(
            f"{table.name} has both text and numbers after the protein, as in "
            f"{table.rows[0]!r:.80}. Give a wide table only numbers, or head a list's columns "
            "'protein', 'feature' and, optionally, 'value'."
        )
    roles = dict(zip(["protein", "feature", "value"], [protein, feature, *values], strict=False))
    frames = read_columns(table, roles, numbers={"value"} & {*roles}, optional=["feature"])
    return _gather(table.name, frames)


def _gather(name: str, frames: Iterable[pl.DataFrame]) -> Parts:
    """A sparse matrix of ``protein``, ``feature`` and any ``value``. A ``;`` divides features."""
    n_empty = 0
    with Pairs(name, None) as pairs:
        for frame in frames:
            n_empty += frame["feature"].null_count()
            if frame["feature"].unique().cast(pl.String).str.contains(";").any():
                items = pl.col("feature").cast(pl.String).str.extract_all(r"[^;\s][^;]*")
                frame = frame.with_columns(items).explode("feature")
            frame = frame.drop_nulls("feature")
            values = frame["value"].to_numpy() if "value" in frame else np.ones(len(frame))
            pairs.add(frame["protein"], frame["feature"], values)
        table = concat_batches(pairs.batches())
        pairs.report_repeats()
    if n_empty:
        logger.warning("%s: skipped %s without a feature", name, counted(n_empty, "row"))
    # Sorted, so that the columns do not depend on the order of the rows.
    table = table.align(terms=sorted(table.terms))
    table.values.sort_indices()
    return table.values, table.proteins, table.terms


def _read_arrays(stream: IO[bytes], name: str) -> Parts:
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
    ids = [[*arrays][k] for k in find_columns([*arrays], "protein") if [*arrays][k] != "names"]
    names = as_text(arrays["names"], name) if "names" in arrays and ids else ()
    return matrices[0], as_text(arrays[ids[0]], name) if ids else None, names


def _read_parquet(stream: IO[bytes], name: str) -> Parts:
    """A column of ids with columns of numbers or of vectors, or with a column of features."""
    frame = ParquetFile(stream.read(), name).read()
    texts = frame.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum())
    headed = [frame.columns[k] for k in find_columns(frame.columns, "protein")]
    ids = [frame.drop_in_place(key).cast(pl.String) for key in (headed or texts.columns)[:1]]
    frame = frame.drop(key for key in frame.columns if is_index(key))
    if ids and ids[0].has_nulls():
        raise InputError(f"{name} has a row without a protein id. Remove it.")
    if ids and frame.width == 1 and frame.columns[0] in texts:
        pairs = pl.DataFrame({"protein": ids[0], "feature": frame.to_series().cast(pl.String)})
        return _gather(name, [pairs])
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


def _read_hdf5(stream: IO[bytes], name: str) -> Parts:
    """A vector under each protein's id, as in UniProt's per-protein embeddings."""
    try:
        import h5py
    except ImportError:
        raise MissingExtraError("HDF5 files", "embed") from None
    with readable(name), h5py.File(stream if stream.seekable() else BytesIO(stream.read())) as file:
        vectors = {key: np.squeeze(it[()]) for key, it in file.items() if hasattr(it, "shape")}
    if [len(shape) for shape in {it.shape for it in vectors.values()}] != [1]:
        raise InputError(
            f"{name} needs a vector of the same length under each protein's id. Of UniProt's "
            "files, take the per-protein one."
        )
    return np.stack(list(vectors.values())), list(vectors), ()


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
