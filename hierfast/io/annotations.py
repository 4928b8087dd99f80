"""Reads annotations in any format, and writes them in the one that a file's name asks for."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from itertools import compress

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from hierfast.core.containers import (
    Annotations,
    Scores,
    TermMatrix,
    as_id_tuple,
    concat_batches,
    expand_to_ontology,
)
from hierfast.core.files import FilePath, label
from hierfast.core.protein_ids import ProteinIndex
from hierfast.core.ranking import as_labels, at_least, filter_pairs
from hierfast.errors import InputError
from hierfast.io.formats import Ids, Source, open_file
from hierfast.io.pairs import Numbering, Pairs
from hierfast.io.records import Filter, Records
from hierfast.io.scores import write_batches
from hierfast.io.text import Columns, guard
from hierfast.ontology import Ontology
from hierfast.ontology.ontology import report_matches
from hierfast.ontology.plan import plan_for

_SIGNS = np.float32(-1), np.float32(1)


def read_annotations(
    path: FilePath,
    ontology: Ontology | None = None,
    *,
    proteins: Iterable[str] | None = None,
    evidence: Collection[str] | None = None,
    taxa: Collection[int | str] | None = None,
    since: date | str | None = None,
    before: date | str | None = None,
    format: str | None = None,
    columns: Columns | None = None,
) -> Annotations:
    """Read the terms of proteins, as they stand, from a database's export or any table.

    The file is streamed and filtered on the way. `hierfast.propagate` adds the ancestors.

    Parameters
    ----------
    path : path
        The file. It may be gzipped, and ``"-"`` is standard input.
    ontology : Ontology, optional
        With it, the columns are ``ontology.terms``: old ids are remapped, and rows
        with unknown ids are dropped and reported.
    proteins : iterable of str, optional
        Keep only these proteins.
    evidence : str or collection of str, optional
        Keep these evidence codes; ``"experimental"`` stands for those that CAFA accepts.
    taxa : int or collection of int, optional
        Keep these NCBI taxa.
    since, before : date or str, optional
        Keep the rows dated from `since` on, and those dated earlier than `before`.
    format : str, optional
        The name of the format, such as ``"gaf"``, in place of the one that the file shows.
    columns : sequence of str or int, optional
        The columns of the protein, the term and perhaps the score, by heading or by number from 1.

    Returns
    -------
    Annotations
        ``NOT`` rows are in its `negatives`, and ``ND`` rows are no annotation.
    """
    wanted = Filter(evidence, taxa, since, before)
    with open_annotations(
        path, ontology, proteins, wanted, format=format, columns=columns
    ) as parts:
        return concat_batches(parts)


@contextmanager
def open_annotations(
    path: FilePath,
    ontology: Ontology | None,
    proteins: Iterable[str] | None,
    wanted: Filter,
    terms: Ids = None,
    codes: Counter[str] | None = None,
    *,
    format: str | None = None,
    columns: Columns | None = None,
) -> Iterator[Iterator[Annotations]]:
    """Like `read_annotations`, but a batch of proteins at a time.

    The evidence codes of the rows that assert a term are added to `codes`.
    """
    index = _index_of(proteins)
    with open_file(
        path, ontology, scored=False, format=format, columns=columns, terms=terms
    ) as content:
        if isinstance(content, Source):
            _require_no_filter(path, wanted)
            yield (_from_labels(batch, ontology, index) for batch in content.batches)
            return
        with Pairs(label(path), ontology) as pairs:
            for frame in _rows_of(content.select(ontology, wanted), index):
                if codes is not None and "evidence" in frame:
                    codes.update(
                        dict(frame.filter(negated=False)["evidence"].value_counts().rows())
                    )
                # A pair can be both asserted and denied, so the two are told apart by their sign.
                signs = np.where(frame["negated"].to_numpy(), *_SIGNS)
                pairs.add(frame["protein"], frame["term"], signs)
            yield (_split(batch, content.can_negate) for batch in pairs.batches(signed=True))


def annotation_rows(
    path: FilePath,
    ontology: Ontology | None,
    wanted: Filter,
    proteins: Iterable[str] | None = None,
    needs: str | None = None,
) -> Iterator[pl.DataFrame]:
    """Yield the rows that assert a term, from a file that must have the column it `needs`."""
    with open_file(path, ontology, scored=False) as content:
        if needs and (isinstance(content, Source) or needs not in content.roles):
            raise InputError(f"{label(path)} has no column {needs!r}. Give a GAF file.")
        if isinstance(content, Records):
            frames = _rows_of(content.select(ontology, wanted), _index_of(proteins))
            yield from (frame.filter(negated=False) for frame in frames)
            return
        _require_no_filter(path, wanted)
        yield from (_from_labels(batch, ontology, None).to_frame() for batch in content.batches)


def _index_of(proteins: Iterable[str] | None) -> ProteinIndex | None:
    given = None if proteins is None else as_id_tuple(proteins)
    return None if given is None else ProteinIndex({*given, *map(guard, given)})


def _rows_of(frames: Iterable[pl.DataFrame], index: ProteinIndex | None) -> Iterator[pl.DataFrame]:
    """Keep the rows of the proteins in `index`, if there is one."""
    for frame in frames:
        if index is not None:
            ids = frame["protein"].unique().cast(pl.String)
            kept = ids.filter(index.find(ids.str.strip_chars().to_list()) >= 0)
            frame = frame.filter(pl.col("protein").cast(pl.String).is_in(kept.implode()))
        yield frame


def _require_no_filter(path: FilePath, wanted: Filter) -> None:
    if wanted != Filter():
        raise InputError(f"{label(path)} is a matrix, without evidence codes, taxa or dates.")


def write_annotations(
    annotations: Annotations | Iterable[Annotations],
    path: FilePath,
    ontology: Ontology | None = None,
    *,
    names: bool = False,
    taxon: int | str | None = None,
) -> None:
    """Write annotations as a table, GAF, GMT, a topGO map or a TERM2GENE table.

    Parameters
    ----------
    annotations : Annotations or iterable of Annotations
        The annotations, or batches of them. Their negatives are left out.
    path : path
        The file to write. ``.gaf``, ``.gmt``, ``.map`` and ``.term2gene`` choose those formats;
        otherwise each line has a protein and a term.
    ontology : Ontology, optional
        Needed for GAF and for `names`.
    names : bool
        Add a header, and each term's name and aspect.
    taxon : int, optional
        The NCBI taxon that a GAF file states, by default that of an unidentified species.
    """
    batches = annotations if isinstance(annotations, Iterator | list | tuple) else [annotations]
    write_batches(
        Source(map(_asserted, batches), "long"),
        path,
        ontology,
        content="pairs",
        names=names,
        taxon=taxon,
    )


def _asserted(batch: object) -> Scores:
    if not isinstance(batch, TermMatrix):
        raise InputError(
            f"Cannot write a {type(batch).__name__} as annotations. "
            "Label it first, with hierfast.Annotations(values, proteins, terms)."
        )
    return at_least(Scores(batch.values, batch.proteins, batch.terms))


def _from_labels(
    batch: Scores, ontology: Ontology | None, proteins: ProteinIndex | None
) -> Annotations:
    """A batch of a matrix, where a value above 0 is an annotation."""
    if proteins is not None:
        batch = batch.align(compress(batch.proteins, proteins.find(batch.proteins) >= 0))
    batch.require_within()
    labels = _split(at_least(batch), can_deny=False)
    if ontology is None:
        return labels
    plan_for(ontology, batch.terms)  # reports the columns, once
    return expand_to_ontology(labels, ontology, report=False)


def _split(batch: Scores, can_deny: bool) -> Annotations:
    signs = batch.values
    asserted, denied = (
        as_labels(filter_pairs(signs, kept)) for kept in (signs.data > 0, signs.data < 0)
    )
    return Annotations(asserted, batch.proteins, batch.terms, denied if can_deny else None)


def read_term_counts(path: FilePath, ontology: Ontology, wanted: Filter | None = None) -> Scores:
    """The number of rows for each pair in a file that `read_annotations` reads.

    A GAF has a row for each source of an annotation. ``NOT`` and ``ND`` rows do not count.
    """
    name, proteins, terms = label(path), Numbering(), Numbering()
    parts = [
        np.array([proteins.number(rows["protein"]), terms.number(rows["term"])])
        for rows in annotation_rows(path, ontology, wanted or Filter())
    ]
    if not proteins:
        raise InputError(f"{name} holds no annotations. Check that it is complete, and any filter.")
    row, term = np.hstack(parts)
    positions, uses = ontology.locate(terms), np.bincount(term)
    report_matches(
        ontology, tuple(terms), positions, uses, unit="row", action="dropped", source=name
    )
    is_known = positions[term] >= 0
    row, column = row[is_known], positions[term[is_known]]
    shape = len(proteins), len(ontology)
    counts = csr_array((np.ones(len(row), np.float32), (row, column)), shape)
    return Scores(counts, tuple(proteins), ontology.terms)
