"""GO's own annotation formats: GAF 2.0 to 2.2, and GPAD 1.1 and 1.2."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches

import polars as pl

from hierfast.core.files import decode
from hierfast.core.parallel import prefetch
from hierfast.errors import InputError, choices
from hierfast.io.ids import taxon_number
from hierfast.io.text import Block, Table

EXPERIMENTAL = (
    "EXP", "IDA", "IPI", "IMP", "IGI", "IEP", "HTP", "HDA", "HMP", "HGI", "HEP", "TAS", "IC",
)  # fmt: skip

_ECO_NUMBERS = {
    "EXP": [269], "IDA": [314], "IPI": [353], "IMP": [315], "IGI": [316], "IEP": [270],
    "HTP": [6056], "HDA": [7005], "HMP": [7001], "HGI": [7003], "HEP": [7007],
    "IBA": [318], "IBD": [319], "IKR": [320], "IRD": [321],
    "ISS": [250, 31], "ISO": [266], "ISA": [247], "ISM": [255], "IGC": [317, 354], "RCA": [245],
    "TAS": [304], "NAS": [303], "IC": [305], "ND": [307],
    "IEA": [501, 256, 265, 322, 323, 363, 366, 7669],
}  # fmt: skip
_GO_CODES = {f"ECO:{n:07}": code for code, numbers in _ECO_NUMBERS.items() for n in numbers}

_GAF = {"protein": 1, "qualifier": 3, "term": 4, "evidence": 6, "taxon": 12, "date": 13}
_GPAD = {"protein": 1, "qualifier": 2, "term": 3, "evidence": 5, "date": 8, "properties": 11}
_WIDTH = 14

_DAY = pl.col("date").str.strip_chars().str.replace_all("-", "", literal=True).str.head(8)
NEGATED = pl.col("qualifier").cast(pl.String).str.contains(r"(?i)\bNOT\b").fill_null(False)


@dataclass(frozen=True)
class Filter:
    """Which rows to keep. None keeps all."""

    evidence: Collection[str] | None = None
    taxa: Collection[int | str] | None = None
    since: date | str | None = None
    before: date | str | None = None

    def condition(self) -> pl.Expr:
        kept = pl.lit(True)
        if self.evidence is not None:
            kept &= pl.col("evidence").is_in(_evidence_codes(self.evidence))
        if self.taxa is not None:
            taxa = [taxon_number(taxon) for taxon in _items(self.taxa)]
            kept &= pl.col("taxon").str.extract(r"(\d+)").is_in(taxa)
        if self.since is not None:
            kept &= _day(self.since) <= _DAY
        if self.before is not None:
            kept &= _day(self.before) > _DAY
        return kept


def _items(given: object) -> list[str]:
    items = given if isinstance(given, Collection) and not isinstance(given, str) else [given]
    return " ".join(map(str, items)).replace(",", " ").split()


def _evidence_codes(given: Collection[str]) -> list[str]:
    codes: list[str] = []
    for code in map(str.upper, _items(given)):
        # A file may have codes of its own, but one that is nearly GO's is a slip.
        is_misspelt = code not in _ECO_NUMBERS and get_close_matches(code, _ECO_NUMBERS)
        if is_misspelt or not re.fullmatch(r"EXPERIMENTAL|[A-Z]{2,3}|ECO:\d+", code):
            known = choices(code, ["experimental", *_ECO_NUMBERS])
            raise InputError(f"{code!r} is no evidence code. {known}")
        codes += EXPERIMENTAL if code == "EXPERIMENTAL" else [_GO_CODES.get(code, code)]
    return codes


def _day(given: date | str) -> str:
    try:
        return f"{given if isinstance(given, date) else date.fromisoformat(str(given)):%Y%m%d}"
    except ValueError:
        raise InputError(f"{given!r} is no date. Write it as 2024-01-31.") from None


def columns_of(table: Table) -> dict[str, int] | None:
    """The columns of GAF or of GPAD, whichever the rows are; None if neither."""
    for row in table.head if table.dialect.separator == "\t" else ():
        if len(row) >= 9 and row[3].startswith("GO:") and row[5].startswith("ECO:"):
            if row[1] in ("", "NOT"):
                raise InputError(f"{table.name} is GPAD 2.0. Use the GAF or GPAD 1.x file.")
            return _GPAD
        # A protein followed by many terms is as wide, but has one more where GAF has a date.
        if len(row) >= 14 and ":" in row[4] and not re.match(r"[A-Za-z]+:\d", row[13]):
            return _GAF
    if any(re.match(r'"?!\s*(gaf|gpad?)-version', line) for line in table.preamble):
        raise InputError(
            f"{table.name} starts like GAF or GPAD, but its rows lack their columns. Separate "
            "them by tabs or, if the file is truncated, download it again."
        )
    return None


def read_gaf(table: Table, columns: dict[str, int], wanted: Filter) -> Iterator[pl.DataFrame]:
    """Frames of ``protein``, ``term``, ``evidence`` and ``negated`` for the `wanted` rows."""
    if wanted.taxa is not None and "taxon" not in columns:
        raise InputError(f"{table.name} is GPAD, which has no taxa. Filter by protein instead.")
    heading = "".join(table.head[0][columns["term"] :][:1])
    if len(table.head[0]) == 1 or (heading and ":" not in heading):  # a title or a header
        table.skip_header()
    condition = wanted.condition()
    for block in prefetch(table.blocks()):
        rows = _parse(table, block, columns)
        needed = pl.col("protein", "term", "evidence", "date")
        for line in rows.filter(pl.any_horizontal(needed.is_null()))["line"].head(1):
            raise table.error(
                line,
                "the protein, term, evidence code or date is missing. Separate the columns by "
                "tabs or, if the file is truncated, download it again.",
            )
        if wanted.since is not None or wanted.before is not None:
            for line in rows.filter(~_DAY.str.contains(r"^(19|20)\d\d[01]\d{3}$"))["line"].head(1):
                raise table.error(line, "the date cannot be compared. Write it as 20240131.")
        evidence = pl.col("evidence").str.strip_chars()
        if "properties" in columns:
            stated = pl.col("properties").str.extract(r"go_evidence=(\w+)")
            evidence = stated.fill_null(evidence.replace(_GO_CODES))
        yield (
            rows.with_columns(evidence=evidence)
            .filter(condition)
            .select("protein", "term", "evidence", negated=NEGATED)
        )


def _parse(table: Table, block: Block, columns: dict[str, int]) -> pl.DataFrame:
    names = {place: name for name, place in columns.items()}
    schema = {names.get(place, str(place)): pl.String for place in range(_WIDTH)}
    try:
        # Polars takes the width from the first line, and that may be a comment.
        rows = pl.read_csv(
            b"!\t" * (_WIDTH - 1) + b"!\n" + block.data,
            has_header=False,
            separator="\t",
            quote_char=None,
            schema=schema,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.ComputeError:
        decode(block.data, table.name, block.first_line)  # raises an error that names the line
        raise
    is_blank = pl.col("0").str.strip_chars().fill_null("").eq("") & pl.col("protein").is_null()
    is_comment = pl.col("0").str.contains('^"?[!#]').fill_null(False)
    rows = rows.with_row_index("line", block.first_line - 1).filter(~is_blank & ~is_comment)
    if block.data.startswith(b'"'):  # R and pandas can put every field in quotes
        rows = rows.with_columns(pl.col(list(columns)).str.strip_chars('"').replace("", None))
    return rows.select("line", *columns)
