"""Opens a file of scores, whichever format it is in."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal

import numpy as np

from hierfast.errors import InputError
from hierfast.io.files import FilePath, format_of, is_pipe, is_zarr, label, open_input
from hierfast.io.ids import id_file
from hierfast.io.scores.npy import NpyReader, read_npz
from hierfast.io.text.table import Table
from hierfast.labelled import Scores
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids

if TYPE_CHECKING:
    from hierfast.io.pairs import Pairs

Layout = Literal["wide", "long"]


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
    ontology : Ontology, optional
        With it, a long table's columns are ``ontology.terms``: old ids are remapped,
        and rows with unknown ids are dropped and reported.
    terms, proteins : path or list, optional
        The ids for the columns and rows of a ``.npy`` file. For ``x.npy`` they
        default to ``x.terms.txt`` and ``x.proteins.txt``, where those exist.
    """
    with open_scores(path, ontology, terms=terms, proteins=proteins) as source:
        return stack(list(source.batches))


def stack(batches: list[Scores]) -> Scores:
    """Batches over the same terms as one."""
    if len(batches) == 1:
        return batches[0]
    parts = [batch.values for batch in batches]
    if batches[0].is_sparse:
        from scipy.sparse import vstack

        values: object = vstack(parts, format="csr")
    else:
        values = np.concatenate(parts)
    return Scores(values, tuple(p for batch in batches for p in batch.proteins), batches[0].terms)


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
        from hierfast.io.scores.zarr import ZarrReader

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
    from hierfast.io import pairs
    from hierfast.io.scores import long, parquet, wide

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
