"""Writes scores in the format that the file's name asks for."""

from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from typing import IO

import numpy as np

from hierfast.errors import InputError
from hierfast.io.files import FilePath, is_pipe, open_output, suffix
from hierfast.io.npy import npy_header, write_npz
from hierfast.io.sources import id_file, stack
from hierfast.labelled import Scores


def write_scores(scores: Scores | Iterable[Scores], path: FilePath) -> None:
    """Write `scores`, or batches of them. The file appears whole or not at all."""
    with ExitStack() as files:
        stream = files.enter_context(open_output(path))
        batches = iter([scores] if isinstance(scores, Scores) else scores)
        if suffix(path) == ".npz":
            write_npz(stream, stack(list(batches)))
        elif suffix(path) == ".npy":
            _write_npy(files, stream, path, batches)
        else:
            from hierfast.io.wide import write_wide

            for number, batch in enumerate(batches):
                write_wide(stream, batch, "," if suffix(path) == ".csv" else "\t", number == 0)


def _write_npy(files: ExitStack, stream: IO[bytes], path: FilePath, batches: Iterable[Scores]) -> None:
    """The matrix, and beside it the ids that the format has no place for."""
    if is_pipe(path) or str(path).lower().endswith(".gz"):
        raise InputError(f"Cannot write {path}: a .npy file cannot be zipped or piped. Use .npz.")
    terms, proteins = (
        files.enter_context(open_output(id_file(path, axis))) for axis in ("terms", "proteins")
    )
    batches = iter(batches)
    first, n_proteins = next(batches), 0
    dtype = first.values.dtype
    terms.write("".join(f"{term}\n" for term in first.terms).encode())
    stream.write(npy_header(dtype, 0, len(first.terms)))
    for batch in chain([first], batches):
        stream.write(np.ascontiguousarray(batch.values, dtype).ravel().data)
        proteins.write("".join(f"{protein}\n" for protein in batch.proteins).encode())
        n_proteins += len(batch.proteins)
    stream.seek(0)
    stream.write(npy_header(dtype, n_proteins, len(first.terms)))
