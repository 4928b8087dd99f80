"""Reads and writes annotations, whichever format they are in."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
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
from hierfast.core.files import FilePath, is_zarr, label, open_input, suffix
from hierfast.core.protein_ids import ProteinIndex
from hierfast.core.ranking import as_labels, at_least, filter_pairs
from hierfast.errors import InputError, counted, examples
from hierfast.io.gaf import NEGATED, Filter, columns_of, read_gaf
from hierfast.io.pairs import Numbering, Pairs
from hierfast.io.rows import read_rows
from hierfast.io.scores import MATRIX_FORMATS, Source, open_scores, write_batches
from hierfast.io.text import (
    ASPECT_HEADING,
    Header,
    Table,
    column_key,
    guard,
    is_headed,
    is_index,
    is_term,
    names_proteins,
    take_header,
)
from hierfast.io.wide import is_cell, is_term_heading, read_wide
from hierfast.ontology import Ontology
from hierfast.ontology.ontology import report_matches
from hierfast.ontology.plan import plan_for

_HEADING = re.compile(r"label|(ground)?truth|y(true)?|value|score|(is)?(annotated|positive)")
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_MISSING = ["", "na", "nan"]

logger = logging.getLogger(__name__)

_HEADINGS = {
    "qualifier": r"qualifiers?|relation|negation",
    "evidence": r"(go(term)?)?evidence(code|all)?|golinkagetype",
}
_QUALIFIER = re.compile(r"(?i)not(\|.*)?|enables|involved_in|located_in|part_of")
_NO_TERM = ["NA", "-"]  # as R and eggNOG-mapper write it
_LIST_MARKS = r"""[;,|"'\[\]{}\s]"""
_ITEM = r"""[^;,|"'\[\]{}\s](?:[^;,|"'\[\]{}]*[^;,|"'\[\]{}\s])?"""
# UniProt writes ``nucleus [GO:0005634]``, and InterProScan ``GO:0005634(PANTHER)``.
_ID_WITH_WORDS = r"[^;]*? \[(GO:\d+)\]|(GO:\d+)\([^)]*\)"
_WORD = r"""[^;,|"'\[\]{}\s]+"""

_SIGNS = np.float32(-1), np.float32(1)


def label_values(column: pl.Series) -> pl.Series:
    """`column` as numbers, with null for anything else."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column if column.dtype.is_float() else column.cast(pl.Float64)
    text = _plain(column).replace(_WORDS).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False).fill_nan(None)


def find_label(
    names: Sequence[str], others: Sequence[int], column_at: Callable[[int], pl.Series]
) -> int | None:
    """Which of the `others`, the columns besides protein and term, holds labels.

    That is one of numbers that is headed like it, or else the first, if it stays within
    -1 and 1.
    """
    named = [k for k in others if k < len(names) and _HEADING.fullmatch(column_key(names[k]))]
    for place in [*named, *others[:1]]:
        column = column_at(place).drop_nulls()
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            column = column.filter(~_plain(column).is_in(_MISSING))
        elif not (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            continue
        values = label_values(column)
        is_numbers = len(values) and not values.has_nulls()
        if is_numbers and (place in named or (values.drop_nans().abs() <= 1).all()):
            return place
    return None


def _plain(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars().str.to_lowercase()


def read_annotation_table(
    table: Table, ontology: Ontology | None, wanted: Filter
) -> tuple[Iterator[pl.DataFrame], bool]:
    """Frames of ``protein``, ``term`` and ``negated``, and whether the table can negate."""
    if _is_matrix(table, ontology):
        _require_columns(table, {}, wanted)
        return _read_matrix(table, ontology), False
    header = take_header(table, ["protein", "term"], ontology)
    columns = dict(zip(["protein", "term"], header.places, strict=True))
    further = _further_columns(header)
    is_listed = further.keys() <= {"label"} and _terms_fill_the_line(header, ontology)
    if not is_listed:
        columns |= further
    _require_columns(table, columns, wanted)
    rows = read_rows(table, columns, rest="term" if is_listed else None)
    return _annotations(table, rows, ontology, wanted), "qualifier" in columns


def _is_matrix(table: Table, ontology: Ontology | None) -> bool:
    """Whether terms head the columns, over rows without terms."""
    first, *rows = table.head
    cells = {field for row in rows for field in row[1:]}
    if not rows or any(is_term(cell, ontology) for cell in cells):
        return False
    if is_index(first[0]) or names_proteins(first[0]):
        return any(is_term_heading(name, ontology) for name in first[1:])
    spellings = (it for name in first[1:] for it in (name, name.replace(".", ":", 1)))  # R's too
    has_values = all(map(is_cell, cells)) and bool(cells - {"", *_NO_TERM})
    return has_values and any(is_term(name, ontology) for name in spellings)


def _read_matrix(table: Table, ontology: Ontology | None) -> Iterator[pl.DataFrame]:
    for batch in read_wide(table, ontology, has_gaps=True):
        yield batch.to_frame().filter(pl.col("score").fill_nan(0) > 0).with_columns(negated=False)


def _terms_fill_the_line(header: Header, ontology: Ontology | None) -> bool:
    """Whether the fields after the term are more terms."""
    protein, term = header.places
    if protein > term:
        return False
    following = next(filter(None, map(header.sample, range(term + 1, header.width))), [])
    return header.width <= term + 1 or any(is_term(field, ontology) for field in following)


def _further_columns(header: Header) -> dict[str, int]:
    """The columns that hold more terms, or can turn a row into something else."""
    keys = [*map(column_key, header.names), *["unknown"] * (header.width - len(header.names))]
    others = [k for k in range(header.width) if not is_index(keys[k]) and k not in header.places]
    columns: dict[str, int] = {}
    is_by_aspect = is_headed(keys[header.places[1]], ASPECT_HEADING)
    for place in others:
        if is_by_aspect and is_headed(keys[place], ASPECT_HEADING):
            columns[f"term {place}"] = place
        for role, pattern in _HEADINGS.items():
            if re.fullmatch(pattern, keys[place]):
                columns.setdefault(role, place)
        if not header.names and any(map(_QUALIFIER.fullmatch, header.sample(place))):
            columns.setdefault("qualifier", place)
    others = [place for place in others if place not in columns.values()]
    label = find_label(header.names, others, lambda k: pl.Series(header.sample(k), dtype=pl.String))
    return columns if label is None else columns | {"label": label}


def _require_columns(table: Table, columns: dict[str, int], wanted: Filter) -> None:
    if wanted != Filter(evidence=wanted.evidence if "evidence" in columns else None):
        raise InputError(
            f"{table.name} is a plain table, without taxa or dates, and with evidence codes "
            "only under the heading 'evidence'. Leave out the filter, or use a GAF file."
        )


def _annotations(
    table: Table, frames: Iterator[pl.DataFrame], ontology: Ontology | None, wanted: Filter
) -> Iterator[pl.DataFrame]:
    n_rows = n_with_terms = n_false = 0
    no_term = [mark for mark in _NO_TERM if mark not in (ontology or ())]
    for frame in frames:
        for line in frame.filter(pl.col("protein").is_null())["line"].head(1):
            raise table.error(line, "the protein id is missing. Add it, or remove the row.")
        n_rows += len(frame)
        if aspects := [name for name in frame.columns if name.startswith("term ")]:
            terms = pl.concat_str("term", *aspects, separator=";", ignore_nulls=True)
            frame = frame.with_columns(terms.replace("", None))
        frame = frame.filter(~pl.col("term").is_in(no_term))  # which also drops nulls
        n_with_terms += len(frame)
        if "label" in frame:
            holds = _labels(table, frame) > 0
            n_false += len(frame) - int(holds.sum())
            frame = frame.filter(holds)
        if "evidence" in frame:
            codes = pl.col("evidence").cast(pl.String).str.strip_chars().str.to_uppercase()
            frame = frame.with_columns(codes.fill_null("")).filter(wanted.condition())
        frame = _one_term_a_row(frame, ontology)
        yield frame.with_columns(negated=NEGATED if "qualifier" in frame else False)
    if n_rows and not n_with_terms:
        raise InputError(f"{table.name} has no terms. Give a protein and a term on each line.")
    if n_false:
        logger.warning("%s: skipped %s labelled 0 or false", table.name, counted(n_false, "row"))


def _labels(table: Table, frame: pl.DataFrame) -> pl.Series:
    labels = label_values(frame["label"])
    for line, text in frame.filter(labels.is_null()).select("line", "label").head(1).rows():
        raise table.error(line, f"the label is {text or ''!r}. Give 0 or 1, or remove the row.")
    return labels


def _one_term_a_row(frame: pl.DataFrame, ontology: Ontology | None) -> pl.DataFrame:
    """Divide lists at punctuation and then at blanks, but leave the ontology's own ids whole."""
    term = pl.col("term").cast(pl.String)
    if frame["term"].unique().cast(pl.String).str.contains(_ID_WITH_WORDS).any():
        frame = frame.with_columns(term.str.replace_all(_ID_WITH_WORDS, "${1}${2}"))
    for pattern in (_ITEM, _WORD):
        fields = frame["term"].unique().cast(pl.String)
        marked = fields.filter(fields.str.contains(_LIST_MARKS))
        whole = [field for field in marked if field in ontology] if ontology else []
        if len(whole) == len(marked):
            break
        is_whole = term.is_in(pl.Series(whole, dtype=pl.String).implode())
        items = pl.when(is_whole).then(pl.concat_list(term))
        frame = frame.with_columns(items.otherwise(term.str.extract_all(pattern)))
        frame = frame.explode("term").drop_nulls("term")
    return frame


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

    Returns
    -------
    Annotations
        ``NOT`` rows are in its `negatives`, and ``ND`` rows are no annotation.
    """
    with open_annotations(path, ontology, proteins, Filter(evidence, taxa, since, before)) as parts:
        return concat_batches(parts)


def is_binary(path: FilePath) -> bool:
    """Whether `path` is in one of the formats of scores that are not text."""
    return is_zarr(path) or suffix(path) in (*MATRIX_FORMATS, ".parquet")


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
        given = as_id_tuple(proteins)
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
    """Write a protein and a term on each line.

    Parameters
    ----------
    annotations : Annotations or iterable of Annotations
        The annotations, or batches of them. Their negatives are left out.
    path : path
        The file to write. Its extension chooses the format.
    ontology : Ontology, optional
        Needed for `names`.
    names : bool
        Add a header, and each term's name and aspect.
    """
    batches = annotations if isinstance(annotations, Iterator | list | tuple) else [annotations]
    write_batches(
        Source(map(_asserted, batches), "long"), path, ontology, content="pairs", names=names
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
    """A batch of a matrix or of a Parquet table, where a value above 0 is an annotation."""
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
    wanted, name = wanted or Filter(), label(path)
    if is_binary(path):
        found = read_annotations(path, ontology, **vars(wanted))
        return Scores(found.values.astype(np.float32), found.proteins, found.terms)
    proteins, terms, parts = Numbering(), Numbering(), [np.empty((2, 0), np.int32)]
    with open_input(path) as stream:
        if (table := Table(stream, name, least=2)).head:
            for frame in annotation_frames(table, ontology, wanted)[0]:
                rows = frame.filter(~pl.col("negated"))
                parts.append(
                    np.array([proteins.number(rows["protein"]), terms.number(rows["term"])])
                )
    if not proteins:
        raise InputError(f"{name} holds no annotations. Check that it is complete, and any filter.")
    row, term = np.hstack(parts)
    places, uses = ontology.locate(terms), np.bincount(term)
    report_matches(ontology, tuple(terms), places, uses, unit="row", action="dropped", source=name)
    is_known = places[term] >= 0
    row, column = row[is_known], places[term[is_known]]
    shape = len(proteins), len(ontology)
    counts = csr_array((np.ones(len(row), np.float32), (row, column)), shape)
    return Scores(counts, tuple(proteins), ontology.terms)
