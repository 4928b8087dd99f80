"""Reads annotations, whichever format they are in."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from itertools import chain

import numpy as np
import polars as pl
from scipy.sparse import vstack

from hierfast.errors import InputError
from hierfast.io.dialect import column_key
from hierfast.io.files import FilePath, label, open_input, open_output, suffix
from hierfast.io.gaf import Filter, columns_of, read_gaf
from hierfast.io.long import long_frames
from hierfast.io.pairs import Pairs
from hierfast.io.rows import named_columns, read_rows
from hierfast.io.sinks import separator_for
from hierfast.io.table import Table
from hierfast.labelled import Annotations, Scores
from hierfast.ontology import Ontology
from hierfast.ontology.plan import as_ids
from hierfast.ranking import as_labels, at_least, filter_pairs

_ID = re.compile(r"[A-Za-z]+:\d+(?:[;,| ]|$)")
_SIGNS = np.float32(-1), np.float32(1)
_LIST_MARKS = "[;,| ]"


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
        batches = list(parts)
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
    path: FilePath, ontology: Ontology | None, proteins: Iterable[str] | None, wanted: Filter
) -> Iterator[Iterator[Annotations]]:
    """Like `read_annotations`, but a batch of proteins at a time."""
    ids = (
        None if proteins is None else as_ids([proteins] if isinstance(proteins, str) else proteins)
    )
    with open_input(path) as stream, Pairs(label(path), ontology) as pairs:
        table = Table(stream, label(path), least=2)
        if not table.head:
            raise InputError(f"{table.name} holds no annotations. Check that it is complete.")
        if columns := columns_of(table):
            frames = read_gaf(table, columns, wanted)
        elif wanted != Filter():
            raise InputError(
                f"{table.name} is a plain table, without evidence codes, taxa or dates."
            )
        else:
            frames = _read_table(table, ontology)
        for frame in frames:
            if ids is not None:
                frame = frame.filter(pl.col("protein").cast(pl.String).str.strip_chars().is_in(ids))
            # A pair can be both asserted and denied, so the two are told apart by their sign.
            pairs.add(
                frame["protein"], frame["term"], np.where(frame["negated"].to_numpy(), *_SIGNS)
            )
        can_deny = bool(columns) or "qualifier" in map(column_key, table.head[0])
        yield (_split(batch, can_deny) for batch in pairs.batches(signed=True))


def write_annotations(
    annotations: Annotations | Iterable[Annotations],
    path: FilePath,
    ontology: Ontology | None = None,
    *,
    names: bool = False,
) -> None:
    """Write a protein and a term on each line; with `names`, also the term's name and aspect."""
    if suffix(path) in (".npy", ".npz", ".parquet"):
        raise InputError(
            f"Annotations are written as text, not as {suffix(path)}. Use .tsv or .csv."
        )
    batches = [annotations] if isinstance(annotations, Annotations) else annotations
    pairs = (at_least(Scores(batch.values, batch.proteins, batch.terms)) for batch in batches)
    with open_output(path) as stream:
        for number, frame in enumerate(long_frames(pairs, ontology, names, for_text=True)):
            frame.drop("score").write_csv(
                stream, separator=separator_for(suffix(path)), include_header=names and not number
            )


def _split(batch: Scores, can_deny: bool) -> Annotations:
    signs = batch.values
    asserted, denied = (
        as_labels(filter_pairs(signs, kept)) for kept in (signs.data > 0, signs.data < 0)
    )
    return Annotations(asserted, batch.proteins, batch.terms, denied if can_deny else None)


def _read_table(table: Table, ontology: Ontology | None) -> Iterator[pl.DataFrame]:
    """Rows of a protein and one term or several, perhaps with further columns."""

    def is_term(field: str) -> bool:
        return bool(_ID.match(field)) or re.split(_LIST_MARKS, field)[0] in (ontology or ())

    first, rows = table.head[0], table.head
    places = named_columns(first, ["protein", "term"])
    second_is_term = len(rows) > 1 and any(map(is_term, rows[1][1:2]))
    if places or (
        second_is_term
        and not any(c.isdigit() for c in "".join(first[1:2]))
        and not any(map(is_term, first))
    ):
        table.skip_header()
        rows = rows[1:]
    columns = dict(zip(["protein", "term"], places or [0, 1], strict=True))
    thirds = [row[2] for row in rows if len(row) > 2]
    listed = columns["term"] == 1 and (not thirds or any(map(is_term, thirds)))
    keys = list(map(column_key, first))
    if places and "qualifier" in keys:
        columns["qualifier"], listed = keys.index("qualifier"), False
    elif (
        not listed
        and thirds
        and set(thirds) <= {"0", "1", "0.0", "1.0"}
        and 2 not in columns.values()
    ):
        columns["label"] = 2
    for frame in read_rows(table, columns, rest="term" if listed else None):
        for line in frame.filter(pl.col("protein").is_null())["line"].head(1):
            raise table.error(line, "the protein id is missing. Add it, or remove the row.")
        frame = frame.drop_nulls("term")  # a protein without terms
        if "label" in columns:
            frame = frame.filter(pl.col("label").cast(pl.Float64, strict=False).ne_missing(0))
        terms = frame["term"].unique().cast(pl.String)
        if (
            terms.filter([term not in (ontology or ()) for term in terms])
            .str.contains(_LIST_MARKS)
            .any()
        ):
            ids = pl.col("term").cast(pl.String).str.extract_all(r"""[^;,|\s"'\[\]{}]+""")
            frame = frame.with_columns(ids).explode("term").drop_nulls("term")
        negated = pl.lit(False)
        if "qualifier" in columns:
            negated = pl.col("qualifier").cast(pl.String).str.contains(r"\bNOT\b").fill_null(False)
        yield frame.with_columns(negated=negated)
