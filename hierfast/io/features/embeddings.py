"""Features in binary files: ``.npy``, ``.npz`` and Parquet."""

from io import BytesIO
from typing import IO

import numpy as np
import polars as pl
from scipy.sparse import load_npz

from hierfast.errors import InputError, examples
from hierfast.io.features.plain import Parts, gather
from hierfast.io.files import readable
from hierfast.io.scores.npy import as_text
from hierfast.io.scores.parquet import ParquetReader
from hierfast.io.text.headings import is_index, names_proteins
from hierfast.io.text.matrix import refuse_summaries
from hierfast.labelled import sound


def read_arrays(stream: IO[bytes], name: str) -> Parts:
    """A matrix, alone or with arrays of ids; a vector for each protein; or SciPy's format."""
    stream = stream if stream.seekable() else BytesIO(stream.read())
    with readable(name):
        file = np.load(stream)
        if isinstance(file, np.ndarray):
            return np.atleast_2d(file), None, ()
        if {"format", "shape", "data"} <= {*file}:
            stream.seek(0)
            return sound(load_npz(stream)), None, ()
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
