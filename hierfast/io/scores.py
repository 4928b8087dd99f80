"""Reads scores in any format, and writes them in the one that a file's name asks for."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

from hierfast.core.checks import require_choice
from hierfast.core.containers import Scores, concat_batches
from hierfast.core.files import FilePath, Workspace, label
from hierfast.core.parallel import prefetch
from hierfast.errors import InputError
from hierfast.io.formats import (
    Content,
    Ids,
    Layout,
    OutputFile,
    Sink,
    Source,
    open_file,
    writer_for,
)
from hierfast.io.text import Columns
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids


def read_scores(
    path: FilePath,
    ontology: Ontology | None = None,
    *,
    terms: Ids = None,
    proteins: Ids = None,
    format: str | None = None,
    columns: Columns | None = None,
) -> Scores:
    """Read scores from a table, a matrix, or another predictor's own output.

    The content decides the format. In a file of annotations, each term scores 1.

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
    format : str, optional
        The name of the format, such as ``"gaf"``, in place of the one that the file shows.
    columns : sequence of str or int, optional
        The columns of the protein, the term and perhaps the score, by heading or by number from 1.

    Returns
    -------
    Scores
        Sparse for a long table and dense for a matrix, with proteins in the order of the file.
    """
    with open_scores(
        path, ontology, terms=terms, proteins=proteins, format=format, columns=columns
    ) as source:
        return concat_batches(source.batches)


@contextmanager
def open_scores(
    path: FilePath,
    ontology: Ontology | None = None,
    *,
    terms: Ids = None,
    proteins: Ids = None,
    format: str | None = None,
    columns: Columns | None = None,
) -> Iterator[Source]:
    """Like `read_scores`, but a batch of proteins at a time."""
    terms, proteins = (
        it if isinstance(it, str | PathLike | None) else as_ids(it) for it in (terms, proteins)
    )
    with open_file(
        path, ontology, scored=True, format=format, columns=columns, terms=terms, proteins=proteins
    ) as content:
        if isinstance(content, Source):
            yield content
            return
        from hierfast.io.pairs import Pairs
        from hierfast.io.records import Filter

        with Pairs(label(path), ontology) as pairs:
            for frame in content.select(ontology, Filter(), scored=True):
                pairs.add(frame["protein"], frame["term"], frame["score"].to_numpy())
            yield Source(pairs.batches(), "long", pairs.n_proteins, pairs)
            if "score" in content.roles:  # annotations often repeat a pair, with other evidence
                pairs.report_repeats()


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
    source: Source,
    path: FilePath,
    ontology: Ontology | None,
    *,
    layout: Layout | None = None,
    content: Content = "scores",
    names: bool = False,
    n_jobs: int | None = None,
    taxon: int | str | None = None,
) -> None:
    """Write each batch while the next is being made. The parameters are those of `OutputFile`."""
    with Workspace(path) as workspace:
        sink = open_sink(
            OutputFile(workspace, source, ontology, layout, content, names, n_jobs, taxon)
        )
        for batch in prefetch(source.batches):
            sink.write(batch)
        sink.close()


def open_sink(file: OutputFile) -> Sink:
    """The writer of the format that the name of `file` asks for."""
    require_choice("layout", file.layout or "long", "long", "wide")
    write = writer_for(file.workspace.path).write
    assert write
    return write(file)
