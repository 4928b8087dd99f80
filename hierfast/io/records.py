"""Rows of a protein and a term, whichever file or data frame they come from.

A format says which column plays which role. What a row then means is decided here, once.
"""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from hierfast.errors import InputError, bad_score, choices, counted, examples
from hierfast.io.ids import taxon_number
from hierfast.io.table import as_numbers, read_columns
from hierfast.io.text import (
    DOTTED,
    HEADINGS,
    MISSING,
    PREFIXED,
    Columns,
    Header,
    Table,
    column_key,
    is_index,
    is_value,
    term_likeness,
)
from hierfast.ontology import Ontology

if TYPE_CHECKING:
    from hierfast.io.formats import InputFile

logger = logging.getLogger(__name__)

EXPERIMENTAL = (
    "EXP", "IDA", "IPI", "IMP", "IGI", "IEP", "HTP", "HDA", "HMP", "HGI", "HEP", "TAS", "IC",
)  # fmt: skip

_ROLES = ("protein", "term", "score")
_DETAILS = ("qualifier", "negated", "evidence", "taxon", "date")
_QUALIFIER = re.compile(r"(?i)not([| ].*)?|enables|involved_in|located_in|part_of")
_LIKE_SCORE = re.compile(r"(?i)[-+]?[\d.,]+(e[-+]?\d+)?%?|nan?|-?inf|true|false")

_LIST_MARKS = r"""[;,|"'\[\]{}\s]"""
_ITEM = r"""[^;,|"'\[\]{}\s](?:[^;,|"'\[\]{}\t]*[^;,|"'\[\]{}\s])?"""
_WORD = r"""[^;,|"'\[\]{}\s]+"""
# As in UniProt's ``nucleus [GO:0005634]``, InterProScan's ``GO:0005634(PANTHER)``, Trinotate's
# ``GO:0005634^nucleus`` and Blast2GO's ``C:GO:0005634``.
_GO_AMONG_WORDS = r"\[GO:\d+\]|GO:\d+[(^]|[PFC]:GO:"

_DAY = pl.col("date").str.replace_all("-", "", literal=True).str.head(8)


@cache
def evidence_codes() -> dict[str, str]:
    """The GO evidence code of each class of the Evidence and Conclusion Ontology."""
    lines = map(str.split, files("hierfast").joinpath("data/eco.txt").read_text().splitlines())
    return {f"ECO:{int(number):07}": code for code, *numbers in lines for number in numbers}


@dataclass(frozen=True)
class Filter:
    """Which rows to keep. None keeps all."""

    evidence: Collection[str] | None = None
    taxa: Collection[int | str] | None = None
    since: date | str | None = None
    before: date | str | None = None

    def conditions(self) -> dict[str, pl.Expr]:
        """What a row must fulfil, by the column that it needs."""
        found = {}
        if self.evidence is not None:
            found["evidence"] = pl.col("evidence").is_in(_known_codes(self.evidence))
        if self.taxa is not None:
            found["taxon"] = pl.col("taxon").is_in(list(map(taxon_number, _items(self.taxa))))
        if self.since is not None or self.before is not None:
            first, end = _day(self.since or date.min), _day(self.before or date.max)
            found["date"] = _DAY.is_between(pl.lit(first), pl.lit(end), "left")
        return found


def _items(given: object) -> list[str]:
    items = given if isinstance(given, Collection) and not isinstance(given, str) else [given]
    return " ".join(map(str, items)).replace(",", " ").split()


def _known_codes(given: Collection[str]) -> list[str]:
    codes, known = list[str](), dict.fromkeys(evidence_codes().values())
    for code in map(str.upper, _items(given)):
        # A file may have codes of its own, but one that is nearly GO's is a slip.
        is_misspelt = code not in known and get_close_matches(code, known)
        if is_misspelt or not re.fullmatch(r"EXPERIMENTAL|[A-Z]{2,3}|ECO:\d+", code):
            raise InputError(
                f"{code!r} is no evidence code. {choices(code, ['experimental', *known])}"
            )
        codes += EXPERIMENTAL if code == "EXPERIMENTAL" else [evidence_codes().get(code, code)]
    return codes


def _day(given: date | str) -> str:
    try:
        day = given if isinstance(given, date) else date.fromisoformat(str(given))
    except ValueError:
        raise InputError(f"{given!r} is no date. Write it as 2024-01-31.") from None
    return f"{day.year:04}{day:%m%d}"


def find_roles(
    header: Header, ontology: Ontology | None, *, scored: bool, columns: Columns = ()
) -> dict[str, int]:
    """Say which column of a long table holds the protein, the term, and whatever else we know.

    The user's `columns` decide first, then the headings, then the ontology. If the table is not
    read as `scored`, its ``score`` only says whether a row holds.
    """
    roles = {role: found[0] for role in _DETAILS if (found := header.find(role))}
    if columns:
        return with_chosen(roles, header, columns)
    if not (roles or any(map(header.find, [*_ROLES, "label", "rank"]))):
        numbers = count(1)  # headings of which we know none say no more than numbers would
        names = ["" if is_index(name) else f"V{next(numbers)}" for name in header.names]
        header = Header(header.name, header.rows, names)
    if not header.is_named:
        for k in range(1, header.width):
            if any(map(_QUALIFIER.fullmatch, header.sample(k))):
                roles.setdefault("qualifier", k)
    free = [k for k in header.data_columns() if k not in roles.values()]
    terms = _term_columns(header, ontology, free)
    free = [k for k in free if k not in terms]
    roles |= {f"term {k}": k for k in terms[1:]} | {"term": terms[0]}
    roles["protein"] = _protein_column(header, free, terms[0])
    is_numbered = roles["protein"] == 1 and header.counts_rows(0)
    free = [k for k in free if k != roles["protein"] and (k or not is_numbered)]
    score = _score_column(header, roles, free) if scored else _label_column(header, free)
    return roles if score is None else roles | {"score": score}


def with_chosen(roles: Mapping[str, int], header: Header, columns: Columns) -> dict[str, int]:
    """`roles` with the protein, the term and perhaps the score where the user says they are."""
    if len(columns) not in (2, 3):
        raise InputError("Name two or three columns: the protein, the term and perhaps the score.")
    chosen = dict(zip(_ROLES, header.pick(columns), strict=False))
    details = {role: at for role, at in roles.items() if role.split()[0] not in _ROLES}
    return {role: at for role, at in details.items() if at not in chosen.values()} | chosen


def two_readings(header: Header, problem: str, *readings: Iterable[int]) -> InputError:
    """The error for a table whose columns could be understood in more than one way."""
    flags = [f"--columns {','.join(map(header.describe, it))}" for it in readings]
    return InputError(f"{header.name}: {problem}. Choose {' or '.join(flags)}.")


def _term_columns(header: Header, ontology: Ontology | None, free: list[int]) -> list[int]:
    """The column of terms. UniProt can have one for each aspect."""
    likeness = {
        k: max((term_likeness(it, ontology) for it in header.sample(k)), default=0) for k in free
    }
    surest = max(likeness.values(), default=0)
    for pattern in HEADINGS["term"]:
        headed = [k for k in free if re.fullmatch(pattern, column_key(header.heading(k)))]
        if headed and (surest < PREFIXED or any(likeness[k] == surest for k in headed)):
            return headed
    if free and likeness[free[0]] == DOTTED:  # in the first column, g.1 is a protein
        likeness[free[0]] = 0
    column = max(
        free[1:] + free[:1],
        key=lambda k: (likeness[k], bool(likeness[k]) or not header.has_fractions(k)),
        default=0,
    )
    if len(free) < 2 or (
        ontology and not likeness[column] and not all(map(is_value, header.sample(column)))
    ):
        row = header.rows[0] if header.rows else header.names
        raise InputError(
            f"{header.name} has no column of term ids in rows like {row!r:.80}. "
            "Give a protein and a term on each line, or name their columns with --columns."
        )
    return [column]


def _protein_column(header: Header, free: list[int], term: int) -> int:
    if named := [k for k in header.find("protein") if k in free]:
        return named[0]
    ids = [k for k in free if not header.has_fractions(k)]
    before = [k for k in ids if k < term]
    if len(before) > 1 and header.counts_rows(before[0]):
        del before[0]
    if len(before) > 1 and not header.is_named:
        readings = ([k, term] for k in before[:2])
        raise two_readings(header, "more than one column could hold the proteins", *readings)
    # Failing those, ids may look like decimals, or be the numbers in pandas' index.
    first = [k for k in free[:1] if k < term and not header.is_named]
    indices = [k for k in range(len(header.names)) if header.counts_rows(k) and header.sample(k)]
    if not (found := before or first or ids or indices[-1:]):
        raise InputError(
            f"{header.name} has no column of proteins. Put their ids before the terms."
        )
    return found[0]


def _score_column(header: Header, roles: Mapping[str, int], free: list[int]) -> int | None:
    pair = roles["protein"], roles["term"]
    numeric = [k for k in free if any(map(_LIKE_SCORE.fullmatch, header.sample(k)))]
    if not header.is_named:
        if len(numeric) == 1 or numeric[:1] == [roles["term"] + 1]:
            return numeric[0]
    elif headed := [k for k in header.find("score") if k in free]:
        if len(headed) == 1:
            return headed[0]
        problem = "{!r} and {!r} could both be the score".format(*map(header.heading, headed))
        raise two_readings(header, problem, *([*pair, k] for k in headed[:2]))
    elif (label := _label_column(header, free)) is not None:
        return label
    if not (numeric := [k for k in numeric if header.is_numeric(k)]):
        return None
    if numeric[0] in header.find("rank"):
        problem = f"{header.heading(numeric[0])!r} is low for the best terms, so it is no score"
        raise two_readings(header, f"{problem}; convert it, or give every term a score of 1", pair)
    problem = f"the numbers in column {header.describe(numeric[0])} may or may not be the scores"
    raise two_readings(header, problem, *([*pair, k] for k in numeric[:2]), pair)


def _label_column(header: Header, free: list[int]) -> int | None:
    if header.is_named:
        return next((k for k in header.find("label") if k in free and header.is_numeric(k)), None)
    numeric = [k for k in free if header.is_numeric(k)][:1]
    is_label = numeric and (as_numbers(pl.Series(header.sample(numeric[0]))).abs() <= 1).all()
    return numeric[0] if is_label else None


@dataclass(frozen=True)
class Records:
    """Frames with a ``line``, a ``protein``, a ``term`` and the other `roles`."""

    header: Header
    roles: Collection[str]
    frames: Iterable[pl.DataFrame]
    skipped: Counter[str] = field(default_factory=Counter)
    """How many rows were left out so far, by the reason."""
    remedy: str = "Give a term beside each protein."
    """What to do if no row has a term."""

    @classmethod
    def read(
        cls,
        table: Table,
        roles: Mapping[str, int],
        convert: Callable[[pl.DataFrame], pl.DataFrame] = lambda frame: frame,
        *,
        required: Collection[str] = (),
        is_list: bool = False,
    ) -> Records:
        """The `roles` of a text table. If it `is_list`, terms fill the rest of each line."""
        needed = {"protein", *required, *(_ROLES if "score" in roles else ())}
        frames = read_columns(
            table,
            {role: roles[role] for role in sorted(roles, key=lambda it: [*_ROLES, it].index(it))},
            numbers={"score"} & {*roles},
            optional={*roles} - needed,
            rest="term" if is_list else None,
        )
        return cls(table, roles, map(convert, frames))

    @property
    def can_negate(self) -> bool:
        return "qualifier" in self.roles or "negated" in self.roles

    def select(
        self, ontology: Ontology | None, wanted: Filter, *, scored: bool = False
    ) -> Iterator[pl.DataFrame]:
        """Yield the `wanted` rows, each with one term, and report the others at the end.

        If they are `scored`, each has a ``score`` and none is negated. Otherwise each has
        ``negated``, and those with a score of 0 are left out.
        """
        conditions, name = wanted.conditions(), self.header.name
        for role in sorted(conditions.keys() - {*self.roles}):
            raise InputError(
                f"{name} has no column {role!r}. Leave out that filter, or use a GAF file."
            )
        n_rows = n_with_terms = 0
        uncertain: dict[str, dict[str, None]] = {}
        for frame in self.frames:
            n_rows += len(frame)
            frame = self._with_terms(frame, ontology, scored)
            n_with_terms += len(frame)
            frame = self._filtered(frame, conditions, uncertain)
            if "score" in frame and not scored:
                frame = self._skip(frame, pl.col("score") <= 0, "labelled 0 or false")
            if "score" not in frame or not scored or frame["term"].dtype == pl.List:
                frame = _one_term_a_row(frame, ontology)
            frame = frame.with_columns(negated=_negated(frame))
            if scored and self.can_negate:
                frame = self._skip(frame, pl.col("negated"), "with NOT")
            if scored and "score" not in frame:
                frame = frame.with_columns(score=pl.lit(1, pl.Float32))
            yield frame
        if n_rows and not n_with_terms:
            raise InputError(f"{name} has proteins but no terms. {self.remedy}")
        for reason, n_skipped in (+self.skipped).items():
            some = f": {examples(uncertain[reason])}" if reason in uncertain else ""
            logger.warning("%s: skipped %s %s%s", name, counted(n_skipped, "row"), reason, some)

    def _skip(self, frame: pl.DataFrame, condition: pl.Expr, reason: str) -> pl.DataFrame:
        is_skipped = frame.select(condition).to_series()
        self.skipped[reason] += int(is_skipped.sum())
        return frame.filter(~is_skipped.fill_null(False)) if is_skipped.any() else frame

    def _with_terms(
        self, frame: pl.DataFrame, ontology: Ontology | None, scored: bool
    ) -> pl.DataFrame:
        if others := [name for name in frame.columns if name.startswith("term ")]:
            terms = pl.concat_str("term", *others, separator=";", ignore_nulls=True)
            frame = frame.with_columns(terms.replace("", None))
        if frame["term"].dtype == pl.List:
            frame = frame.explode("term").drop_nulls("term").cast({"term": pl.String})
        if "score" in frame and scored:
            return self._skip(frame, pl.col("term") == "Text", "of free text")  # CAFA allows those
        marks = [
            it for mark in MISSING for it in {mark, mark.upper()} if it not in (ontology or ())
        ]
        return frame.filter(~pl.col("term").is_in(marks))  # which also drops nulls

    def _filtered(
        self,
        frame: pl.DataFrame,
        conditions: Mapping[str, pl.Expr],
        examples_of: dict[str, dict[str, None]],
    ) -> pl.DataFrame:
        def skip(condition: pl.Expr, reason: str, shown: str) -> pl.DataFrame:
            kept = self._skip(frame, condition, reason)
            if len(kept) < len(frame) and len(some := examples_of.setdefault(reason, {})) < 4:
                some |= dict.fromkeys(frame.filter(condition)[shown].head(99))
            return kept

        def text(role: str) -> pl.Expr:
            return pl.col(role).cast(pl.String).str.strip_chars().fill_null("")

        if "evidence" in frame:
            frame = frame.with_columns(_as_go_codes(frame["evidence"].cast(pl.String)))
        if "evidence" in conditions:
            is_unknown = pl.col("evidence").str.starts_with("ECO:") & ~conditions["evidence"]
            frame = skip(is_unknown, "whose ECO id has no GO evidence code", "evidence")
        if "taxon" in conditions:
            frame = frame.with_columns(text("taxon").str.extract(r"(\d+)"))
        if "date" in conditions:
            frame = frame.with_columns(text("date"))
            for line in frame.filter(~_DAY.str.contains(r"^(19|20)\d\d[01]\d{3}$"))["line"].head(1):
                raise self.header.error(line, "the date cannot be compared. Write it as 20240131.")
        frame = frame.filter(*conditions.values()) if conditions else frame
        if "evidence" in frame:  # ND says that nothing is known
            frame = skip(pl.col("evidence") == "ND", "with evidence ND", "protein")
        return frame


def read_fixed(
    file: InputFile,
    roles: Mapping[str, int],
    convert: Callable[[pl.DataFrame], pl.DataFrame] = lambda frame: frame,
    *,
    required: Collection[str] = (),
) -> Records:
    """Read a tool's own table, whose `roles` are fixed unless the user names other columns."""
    table = file.table
    if not table.names:  # a title has a single cell
        table.start_at(next((k for k, row in enumerate(table.rows) if len(row) > 1), 0))
    if not table.rows:
        raise file.empty()
    if "\t" in table.first_line:  # other lines may outnumber the rows, as sequences do in GFF3
        table.separator = "\t"
    if table.separator == " " and table.width > 1:
        raise InputError(f"{table.name} has lost its columns. Separate them by tabs.")
    table.trust_tabs()
    roles = with_chosen(roles, table, file.columns) if file.columns else roles
    return Records.read(table, roles, convert, required=required)


def _as_go_codes(evidence: pl.Series) -> pl.Series:
    """GO's codes in place of ECO ids. Most files have only those, and are left as they are."""
    stated = evidence.unique().to_list()
    codes = [(text or "").strip().upper() for text in stated]
    meant = [evidence_codes().get(code, code) for code in codes]
    return evidence if meant == stated else evidence.replace_strict(stated, meant)


def _negated(frame: pl.DataFrame) -> pl.Series | pl.Expr:
    negated = pl.lit(False)
    for role in {"qualifier", "negated"} & {*frame.columns}:
        negated |= pl.col(role).cast(pl.String).str.contains(r"(?i)\bNOT\b").fill_null(False)
    if "negated" in frame:
        negated |= (as_numbers(frame["negated"]).fill_nan(0) > 0).fill_null(False)
    return negated


def _one_term_a_row(frame: pl.DataFrame, ontology: Ontology | None) -> pl.DataFrame:
    """Divide lists at punctuation and then at blanks, but leave the ontology's own ids whole."""
    term, fields = pl.col("term").cast(pl.String), frame["term"].unique().cast(pl.String)
    if fields.str.contains(_GO_AMONG_WORDS).any():
        ids = term.str.extract_all(r"GO:\d+").list.join(";")
        frame = frame.with_columns(
            pl.when(term.str.contains(_GO_AMONG_WORDS)).then(ids).otherwise(term)
        )
        fields = frame["term"].unique()
    for pattern in (_ITEM, _WORD):
        marked = fields.filter(fields.str.contains(_LIST_MARKS))
        whole = [field for field in marked if field in ontology] if ontology else []
        if len(whole) == len(marked):
            break
        is_whole = term.is_in(pl.Series(whole, dtype=pl.String).implode())
        items = (
            pl.when(is_whole).then(pl.concat_list(term)).otherwise(term.str.extract_all(pattern))
        )
        frame = frame.with_columns(items).explode("term").drop_nulls("term")
        fields = frame["term"].unique()
    return frame


def frame_header(name: str, names: Iterable[object], head: Iterable[Iterable[object]]) -> Header:
    """The start of a data frame or a Parquet table, as if it were text."""

    def text(cell: object) -> str:
        if isinstance(cell, list | tuple | np.ndarray):
            return ",".join(map(str, cell))
        return "" if cell is None or cell != cell else str(cell)

    return Header(name, [list(map(text, row)) for row in head], list(map(str, names)))


def is_long_frame(header: Header, is_text: list[bool]) -> bool:
    """Whether a frame has a column of terms, where a wide one has only numbers and ids."""
    texts = [k for k, it in enumerate(is_text) if it and not is_index(header.names[k])]
    return bool({*header.find("term")} & {*texts}) or (
        is_text[:2] == [True, True] and len(is_text) < 4
    )


def frame_records(
    header: Header, roles: Collection[str], frames: Iterable[pl.DataFrame]
) -> Records:
    """Check `frames` whose columns are already called by their `roles`."""

    def checked(frame: pl.DataFrame) -> pl.DataFrame:
        if frame["protein"].has_nulls() or ("score" in frame and frame["term"].has_nulls()):
            raise InputError(f"{header.name} has a row without a protein or a term. Remove it.")
        frame = frame.with_columns(pl.col("protein").cast(pl.String)).with_row_index("line", 1)
        if frame["term"].dtype != pl.List:
            frame = frame.with_columns(pl.col("term").cast(pl.String))
        if "score" not in frame:
            return frame
        scores = as_numbers(frame["score"])
        if scores.null_count() > frame["score"].null_count():
            raise InputError(f"{header.name}: the column 'score' must hold numbers.")
        for row in (~scores.is_finite()).fill_null(True).arg_true().head(1):
            raise bad_score(
                scores.fill_null(np.nan)[row], frame["protein"][row], frame["term"][row]
            )
        return frame.with_columns(scores)

    return Records(header, roles, map(checked, frames))
