"""Writes scores in the format that the file's name asks for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from hierfast._kernels.threads import ahead
from hierfast.errors import InputError, choices
from hierfast.io.files import FilePath, is_zipped, suffix
from hierfast.io.scores import Layout, Source
from hierfast.io.scores.npy import BATCH_BYTES
from hierfast.io.sinks.matrices import NpySink, NpzSink
from hierfast.io.workspace import Workspace
from hierfast.labelled import Scores
from hierfast.ontology import Ontology

MATRIX_FORMATS = (".npy", ".npz", ".zarr")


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
        for batch in ahead(source.batches):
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
        from hierfast.io.scores.zarr import ZarrSink

        sink = ZarrSink(workspace, source.n_proteins)
        return sink if source.layout == "wide" else _Densified(sink)
    if is_matrix:
        return _Densified(NpySink(workspace) if kind == ".npy" else NpzSink(workspace))
    from hierfast.io.sinks.tables import LongSink, WideSink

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
