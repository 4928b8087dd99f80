"""Reads annotations, whichever format they are in."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from itertools import chain, compress

import numpy as np
import polars as pl
from scipy.sparse import vstack

from hierfast.errors import InputError, counted, examples
from hierfast.io.annotations.gaf import Filter, columns_of, read_gaf
from hierfast.io.annotations.plain import read_annotation_table
from hierfast.io.files import FilePath, is_zarr, label, open_input, suffix
from hierfast.io.pairs import Pairs
from hierfast.io.protein_ids import ProteinIndex
from hierfast.io.scores import Source, open_scores
from hierfast.io.sinks import MATRIX_FORMATS, write_batches
from hierfast.io.text.dialect import guard
from hierfast.io.text.table import Table
from hierfast.labelled import Annotations, Labelled, Scores, on_whole_ontology, one_or_more_ids
from hierfast.ontology import Ontology
from hierfast.ontology.plan import plan_for
from hierfast.ranking import as_labels, at_least, filter_pairs

logger = logging.getLogger(__name__)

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
) -> Annotations:
    """Read GAF, GPAD, or a table of proteins and their terms, as they stand.

    The file is streamed and filtered on the way. ``NOT`` rows go to `negatives`, and
    ``ND`` rows are no annotation. `hierfast.propagate` adds the ancestors.

    Parameters
    ----------
    path : path
    ontology : Ontology, optional
        With it, the columns are ``ontology.terms``: old ids are remapped, and rows
        with unknown ids are dropped and reported.
    proteins : iterable of str, optional
    evidence : str or collection of str, optional
        Evidence codes; ``"experimental"`` stands for those that CAFA accepts.
    taxa : int or collection of int, optional
        NCBI taxon numbers.
    since, before : date or str, optional
        Keep the rows dated from `since` on, and those dated earlier than `before`.
    """
    with open_annotations(path, ontology, proteins, Filter(evidence, taxa, since, before)) as parts:
        return joined(list(parts))


def is_binary(path: FilePath) -> bool:
    """Whether `path` is in one of the formats of scores that are not text."""
    return is_zarr(path) or suffix(path) in (*MATRIX_FORMATS, ".parquet")


def joined(batches: list[Annotations]) -> Annotations:
    return Annotations(
        vstack([batch.values for batch in batches], format="csr"),
        tuple(chain.from_iterable(batch.proteins for batch in batches)),
        batches[0].terms,
        None
        if batches[0].negatives is None
        else vstack([b.negatives for b in batches], format="csr"),
    )


@contextmanager
def open_annotations(
    path: FilePath,
    ontology: Ontology | None,
    proteins: Iterable[str] | None,
    wanted: Filter,
    terms: FilePath | Iterable[str] | None = None,
    codes: Counter[str] | None = None,
) -> Iterator[Iterator[Annotations]]:
    """Like `read_annotations`, but a batch of proteins at a time.

    The evidence codes of the rows that assert a term are added to `codes`.
    """
    ids = None
    if proteins is not None:
        given = one_or_more_ids(proteins)
        ids = ProteinIndex({*given, *map(guard, given)})
    if is_binary(path):
        if wanted != Filter():
            raise InputError(f"{path} has no evidence codes, taxa or dates to filter by.")
        with open_scores(path, ontology, terms=terms, labels=True) as source:
            yield (_from_labels(batch, ontology, ids) for batch in source.batches)
        return
    if terms is not None:
        raise InputError(f"{label(path)} names its own terms. Leave out --terms.")
    with open_input(path) as stream, Pairs(label(path), ontology) as pairs:
        table = Table(stream, label(path), least=2)
        if not table.head:
            raise InputError(f"{table.name} holds no annotations. Check that it is complete.")
        frames, can_deny = annotation_frames(table, ontology, wanted)
        for frame in frames:
            if ids is not None:
                spelt = frame["protein"].unique().cast(pl.String)
                kept = spelt.filter(ids.find(spelt.str.strip_chars().to_list()) >= 0)
                frame = frame.filter(pl.col("protein").cast(pl.String).is_in(kept.implode()))
            if codes is not None and "evidence" in frame:
                asserted = frame.filter(~pl.col("negated"))["evidence"]
                codes.update(dict(asserted.value_counts().rows()))
            # A pair can be both asserted and denied, so the two are told apart by their sign.
            pairs.add(
                frame["protein"], frame["term"], np.where(frame["negated"].to_numpy(), *_SIGNS)
            )
        yield (_split(batch, can_deny) for batch in pairs.batches(signed=True))


def annotation_frames(
    table: Table, ontology: Ontology | None, wanted: Filter
) -> tuple[Iterator[pl.DataFrame], bool]:
    """The `wanted` rows as ``protein``, ``term`` and ``negated``, and whether any can negate."""
    if columns := columns_of(table):
        frames, can_deny = read_gaf(table, columns, wanted), True
    else:
        frames, can_deny = read_annotation_table(table, ontology, wanted)
    return _with_data(frames, table.name), can_deny


def _with_data(frames: Iterator[pl.DataFrame], name: str) -> Iterator[pl.DataFrame]:
    """Leave out the ``ND`` rows, which say that nothing is known."""
    n_skipped, proteins = 0, dict[str, None]()
    for frame in frames:
        if "evidence" in frame and (is_empty := frame["evidence"] == "ND").any():
            n_skipped += int(is_empty.sum())
            if len(proteins) < 4:
                proteins |= dict.fromkeys(frame["protein"].filter(is_empty).head(99))
            frame = frame.filter(~is_empty)
        yield frame
    if n_skipped:
        rows = counted(n_skipped, "row")
        logger.warning("%s: skipped %s with evidence ND: %s", name, rows, examples(proteins))


def write_annotations(
    annotations: Annotations | Iterable[Annotations],
    path: FilePath,
    ontology: Ontology | None = None,
    *,
    names: bool = False,
) -> None:
    """Write a protein and a term on each line; with `names`, also the term's name and aspect."""
    batches = annotations if isinstance(annotations, Iterator | list | tuple) else [annotations]
    write_batches(
        Source(map(_asserted, batches), "long"), path, ontology, content="pairs", names=names
    )


def _asserted(batch: object) -> Scores:
    if not isinstance(batch, Labelled):
        raise InputError(
            f"Cannot write a {type(batch).__name__} as annotations. "
            "Label it first, with hierfast.Annotations(values, proteins, terms)."
        )
    return at_least(Scores(batch.values, batch.proteins, batch.terms))


def _from_labels(
    batch: Scores, ontology: Ontology | None, proteins: ProteinIndex | None
) -> Annotations:
    """A batch of a matrix or of a Parquet table, where a value above 0 is an annotation."""
    if proteins is not None:
        batch = batch.align(compress(batch.proteins, proteins.find(batch.proteins) >= 0))
    batch.require_within()
    labels = _split(at_least(batch), can_deny=False)
    if ontology is None:
        return labels
    plan_for(ontology, batch.terms)  # reports the columns, once
    return on_whole_ontology(labels, ontology, report=False)


def _split(batch: Scores, can_deny: bool) -> Annotations:
    signs = batch.values
    asserted, denied = (
        as_labels(filter_pairs(signs, kept)) for kept in (signs.data > 0, signs.data < 0)
    )
    return Annotations(asserted, batch.proteins, batch.terms, denied if can_deny else None)
