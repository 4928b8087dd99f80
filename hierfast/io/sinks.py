"""Writes scores in the format that the file's name asks for."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import IO

import numpy as np

from hierfast.errors import InputError, choices
from hierfast.io.files import FilePath, is_pipe, open_output, suffix
from hierfast.io.ids import write_ids
from hierfast.io.npy import BATCH_BYTES, npy_header, write_npz
from hierfast.io.sources import Layout, Source, id_file, stack
from hierfast.labelled import Scores
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

MANY_ROWS = 100_000_000


def write_scores(
    scores: Scores | Source,
    path: FilePath,
    ontology: Ontology | None = None,
    *,
    layout: Layout | None = None,
    names: bool = False,
    n_jobs: int | None = None,
) -> None:
    """Write scores to a file that appears whole or not at all.

    The extension chooses the format: ``.npz``, ``.npy``, ``.parquet``, ``.csv``, or
    else tab-separated text. A further ``.gz`` zips it, and ``"-"`` is standard output.

    Parameters
    ----------
    scores : Scores
    path : path
    ontology : Ontology, optional
        Puts ancestors first among a long table's ties. Without it, ties follow the columns.
    layout : {"long", "wide"}, optional
        For tables; by default, long for sparse scores. A long table has no zeros.
    names : bool
        Add each term's name and aspect to a long table, and a header.
    n_jobs : int, optional
    """
    if isinstance(scores, Scores):
        scores = Source.of(scores)
    elif not isinstance(scores, Source):
        raise InputError("Label the scores first, with hierfast.Scores(values, proteins, terms).")
    if layout not in (None, "long", "wide"):
        raise InputError(f"layout is {layout!r}. {choices(layout, ['long', 'wide'])}")
    kind, is_matrix = suffix(path), suffix(path) in (".npy", ".npz")
    if names and (ontology is None or is_matrix or layout == "wide"):
        raise InputError("Names need the ontology, and a long table to stand in.")
    if is_matrix and layout == "long":
        raise InputError(f"A {kind} file holds a matrix. For a long table, write .tsv or .parquet.")
    with ExitStack() as files:
        stream = files.enter_context(open_output(path))
        if not is_matrix and (names or (layout or scores.layout) == "long"):
            _write_long(stream, kind, scores, ontology, names, n_jobs)
        elif kind == ".npz":
            write_npz(stream, stack(list(_dense(scores))))
        elif kind == ".npy":
            _write_npy(files, stream, path, _dense(scores))
        else:
            _write_wide(stream, kind, _dense(scores))


def separator_for(kind: str) -> str:
    return "," if kind == ".csv" else "\t"


def _dense(source: Source) -> Iterator[Scores]:
    for batch in source.batches:
        if not batch.is_sparse:
            yield batch
            continue
        step = max(1, BATCH_BYTES // 8 // max(1, len(batch.terms)))
        for start in range(0, max(1, len(batch.proteins)), step):
            rows = slice(start, start + step)
            yield replace(batch, values=batch.values[rows].toarray(), proteins=batch.proteins[rows])


def _write_wide(stream: IO[bytes], kind: str, batches: Iterable[Scores]) -> None:
    from hierfast.io import parquet, wide

    if kind == ".parquet":
        parquet.write_parquet(stream, map(parquet.wide_frame, batches))
        return
    for number, batch in enumerate(batches):
        wide.write_wide(stream, batch, separator_for(kind), number == 0)


def _write_long(
    stream: IO[bytes],
    kind: str,
    source: Source,
    ontology: Ontology | None,
    names: bool,
    n_jobs: int | None,
) -> None:
    from hierfast.io import long, parquet
    from hierfast.ranking import at_least, ranked

    def rows() -> Iterator[Scores]:
        n_rows = n_proteins = 0
        warned = False
        for batch in map(at_least, source.batches):
            n_rows += batch.values.nnz
            n_proteins += len(batch.proteins)
            expected = n_rows * (source.n_proteins or n_proteins) // max(n_proteins, 1)
            if expected > MANY_ROWS and not warned:
                warned = True
                logger.warning(
                    "Writing about %s rows. --min-score would leave out the lowest.",
                    f"{expected:,}",
                )
            yield ranked(batch, ontology, n_jobs)

    frames = long.long_frames(rows(), ontology, names, for_text=kind != ".parquet")
    if kind == ".parquet":
        parquet.write_parquet(stream, frames)
        return
    for number, frame in enumerate(frames):
        frame.write_csv(stream, separator=separator_for(kind), include_header=names and not number)


def _write_npy(
    files: ExitStack, stream: IO[bytes], path: FilePath, batches: Iterable[Scores]
) -> None:
    """The matrix, and beside it the ids that the format has no place for."""
    if is_pipe(path) or str(path).lower().endswith(".gz"):
        raise InputError(f"Cannot write {path}: a .npy file cannot be zipped or piped. Use .npz.")
    terms, proteins = (
        files.enter_context(open_output(id_file(path, axis))) for axis in ("terms", "proteins")
    )
    batches = iter(batches)
    first, n_proteins = next(batches), 0
    dtype = first.values.dtype
    write_ids(terms, first.terms)
    stream.write(npy_header(dtype, 0, len(first.terms)))
    for batch in chain([first], batches):
        stream.write(np.ascontiguousarray(batch.values, dtype).ravel().data)
        write_ids(proteins, batch.proteins)
        n_proteins += len(batch.proteins)
    stream.seek(0)
    stream.write(npy_header(dtype, n_proteins, len(first.terms)))
