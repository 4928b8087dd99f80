"""Reads and writes scores, in the format that the file or its name asks for."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, Protocol

from hierfast.core.containers import Scores, concat_batches
from hierfast.core.files import (
    FilePath,
    Workspace,
    format_of,
    is_pipe,
    is_zarr,
    is_zipped,
    label,
    open_input,
    suffix,
)
from hierfast.core.parallel import prefetch
from hierfast.errors import InputError, choices
from hierfast.io.ids import id_file
from hierfast.io.npy import BATCH_BYTES, NpyReader, NpySink, NpzSink, read_npz
from hierfast.io.text import Table
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids

if TYPE_CHECKING:
    from hierfast.io.pairs import Pairs

Layout = Literal["wide", "long"]

MATRIX_FORMATS = (".npy", ".npz", ".zarr")


@dataclass(frozen=True)
class Source:
    """Scores in one or more batches, each with all the scores of its proteins."""

    batches: Iterable[Scores]
    layout: Layout = "wide"
    n_proteins: int | None = None
    """None where the file does not say."""
    pairs: "Pairs | None" = None
    """A long table's rows, with the counts of those left out."""

    @classmethod
    def of(cls, scores: Scores) -> "Source":
        return cls([scores], "long" if scores.is_sparse else "wide", len(scores.proteins))


def read_scores(
    path: FilePath,
    ontology: Ontology | None = None,
    *,
    terms: FilePath | Iterable[str] | None = None,
    proteins: FilePath | Iterable[str] | None = None,
) -> Scores:
    """Read a long or wide table, Parquet, Zarr, ``.npz`` or ``.npy`` file of scores.

    A long table gives sparse `Scores`, and the others dense ones. The content decides
    the format. A file may be gzipped, and ``"-"`` is standard input.

    Parameters
    ----------
    path : path
        The file. It may be gzipped, and ``"-"`` is standard input.
    ontology : Ontology, optional
        With it, a long table's columns are ``ontology.terms``: old ids are remapped,
        and rows with unknown ids are dropped and reported.
    terms, proteins : path or list, optional
        The ids for the columns and rows of a ``.npy`` file. For ``x.npy`` they
        default to ``x.terms.txt`` and ``x.proteins.txt``, where those exist.

    Returns
    -------
    Scores
        The proteins in the order of the file.
    """
    with open_scores(path, ontology, terms=terms, proteins=proteins) as source:
        return concat_batches(source.batches)


@contextmanager
def open_scores(
    path: FilePath,
    ontology: Ontology | None = None,
    *,
    terms: FilePath | Iterable[str] | None = None,
    proteins: FilePath | Iterable[str] | None = None,
    labels: bool = False,
) -> Iterator[Source]:
    """Like `read_scores`, but a batch of proteins at a time.

    With `labels`, a long Parquet table needs no scores.
    """
    name = label(path)
    terms, proteins = (
        ids if ids is None or isinstance(ids, str | PathLike) else as_ids(ids)
        for ids in (terms, proteins)
    )
    if is_zarr(path):
        from hierfast.io.zarr import ZarrReader

        store = ZarrReader(path, terms, proteins)
        yield Source(store, n_proteins=store.n_proteins)
        return
    with open_input(path) as stream:
        kind = format_of(stream)
        if kind == "npy":
            terms, proteins = (
                given or (id_file(path, axis) if id_file(path, axis).is_file() else None)
                for axis, given in [("terms", terms), ("proteins", proteins)]
            )
            reader = NpyReader(stream, name, terms or (), proteins)
            yield Source(reader, n_proteins=reader.n_proteins)
        elif kind == "npz":
            scores = read_npz(stream, name, terms, proteins)
            yield Source([scores], n_proteins=len(scores.proteins))
        elif terms or proteins:
            raise InputError(f"{name} is no .npy file. Leave out --terms and --proteins.")
        else:
            with _open_table(
                stream, path, ontology, is_parquet=kind == "parquet", labels=labels
            ) as source:
                yield source


@contextmanager
def _open_table(
    stream: IO[bytes], path: FilePath, ontology: Ontology | None, is_parquet: bool, labels: bool
) -> Iterator[Source]:
    """The formats that need Polars, which the others should not wait for."""
    from hierfast.io import long, pairs, parquet, wide

    name = label(path)
    with pairs.Pairs(name, ontology) as rows:
        if is_parquet:
            is_plain = stream.seekable() and not is_pipe(path)
            reader = parquet.ParquetReader(Path(path) if is_plain else stream.read(), name)
            if not reader.read_long(rows, long.ROLES[:2] if labels else long.ROLES):
                yield Source(reader.read_wide(), n_proteins=reader.n_rows)
                return
        else:
            table = Table(stream, name, least=3)
            if not table.head:
                raise InputError(f"{name} holds no scores. Check that it was written in full.")
            if not long.is_long(table, ontology):
                yield Source(wide.read_wide(table, ontology))
                return
            long.read_long(table, rows)
        yield Source(rows.batches(), "long", rows.n_proteins, rows)
        if not labels:
            rows.report_repeats()


class Sink(Protocol):
    """Takes one batch or more. What it must know to resume is in its workspace's state."""

    def write(self, batch: Scores) -> None: ...

    def close(self) -> None: ...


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

    The extension chooses the format: ``.npz``, ``.npy``, ``.zarr``, ``.parquet``,
    ``.csv``, or else tab-separated text. A further ``.gz`` zips it, and ``"-"`` is
    standard output.

    Parameters
    ----------
    scores : Scores
        The scores, with their ids.
    path : path
        The file to write.
    ontology : Ontology, optional
        Puts ancestors first among a long table's ties. Without it, ties follow the columns.
    layout : {"long", "wide"}, optional
        For tables; by default, long for sparse scores. A long table has no zeros.
    names : bool
        Add each term's name and aspect to a long table, and a header.
    n_jobs : int, optional
        The number of threads, by default one for each core that this process may use.
    """
    if isinstance(scores, Scores):
        if (dtype := scores.values.dtype).kind not in "biuf" or dtype.itemsize > 8:
            raise InputError(f"Cannot write scores of type {dtype}. Convert them to float64.")
        scores = Source.of(scores)
    elif not isinstance(scores, Source):
        raise InputError("Label the scores first, with hierfast.Scores(values, proteins, terms).")
    write_batches(scores, path, ontology, layout=layout, names=names, n_jobs=n_jobs)


def write_batches(
    source: Source, path: FilePath, ontology: Ontology | None, **options: Any
) -> None:
    """Write each batch while the next is being made. `options` are those of `open_sink`."""
    with Workspace(path) as workspace:
        sink = open_sink(workspace, source, ontology, **options)
        for batch in prefetch(source.batches):
            sink.write(batch)
        sink.close()


def open_sink(
    workspace: Workspace,
    source: Source,
    ontology: Ontology | None,
    layout: Layout | None = None,
    content: Literal["scores", "cafa", "pairs"] = "scores",
    names: bool = False,
    n_jobs: int | None = None,
) -> Sink:
    """The writer for the workspace's path."""
    kind = suffix(workspace.path)
    is_matrix = kind in MATRIX_FORMATS
    if layout not in (None, "long", "wide"):
        raise InputError(f"layout is {layout!r}. {choices(layout, ['long', 'wide'])}")
    if content == "cafa" and (is_matrix or kind in (".csv", ".parquet")):
        raise InputError(f"A CAFA submission is tab-separated text, not {kind}. Use .tsv.")
    if content == "cafa" and (names or layout == "wide"):
        raise InputError("A CAFA submission has three columns. Leave out --names and --layout.")
    if names and (ontology is None or is_matrix or layout == "wide"):
        raise InputError("Names need the ontology, and a long table to stand in.")
    if is_matrix and layout == "long":
        raise InputError(f"A {kind} file holds a matrix. For a long table, write .tsv or .parquet.")
    if is_zipped(workspace.path) and (is_matrix or kind == ".parquet"):
        raise InputError(f"Only text can be zipped, not {kind}. Leave out .gz.")
    if kind == ".zarr":
        from hierfast.io.zarr import ZarrSink

        sink = ZarrSink(workspace, source.n_proteins)
        return sink if source.layout == "wide" else _Densified(sink)
    if is_matrix:
        return _Densified(NpySink(workspace) if kind == ".npy" else NpzSink(workspace))
    from hierfast.io.writers import LongSink, WideSink

    if names or content != "scores" or (layout or source.layout) == "long":
        return LongSink(workspace, ontology, content, names, source.n_proteins, n_jobs)
    return _Densified(WideSink(workspace, n_jobs))


@dataclass(frozen=True)
class _Densified:
    """Feeds `sink` dense rows, a few at a time."""

    sink: Sink

    def write(self, batch: Scores) -> None:
        for part in _dense_parts(batch) if batch.is_sparse else [batch]:
            self.sink.write(part)

    def close(self) -> None:
        self.sink.close()


def _dense_parts(batch: Scores) -> Iterator[Scores]:
    step = max(1, BATCH_BYTES // 8 // max(1, len(batch.terms)))
    for start in range(0, max(1, len(batch.proteins)), step):
        rows = slice(start, start + step)
        yield replace(batch, values=batch.values[rows].toarray(), proteins=batch.proteins[rows])
