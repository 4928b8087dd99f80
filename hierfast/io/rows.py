"""Parses the rows of a text table into columns."""

import codecs
import re
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from hierfast.core.files import decode
from hierfast.core.parallel import prefetch
from hierfast.io.text import (
    CAFA_KEYWORD,
    PROTEIN_WORDS,
    UNCLEAR_NUMBER,
    Block,
    Header,
    Table,
    best_headed,
    column_key,
    has_row_numbers,
    is_index,
    is_number,
    names_proteins,
)

_NOT_A_ROW = rf'^(?:[#!]|[\s,;"]*$|{CAFA_KEYWORD})'
_OPENED = ' *"(?:[^"]|"")*'
"""A quoted field, without its closing quote."""

_HEADING = re.compile(
    rf"({PROTEIN_WORDS}|acc|seq|id|node|interactor|item)(id|name|symbol)?[12ab]?"
    r"|source|from|to|src|dst|bait|prey|.*interactor[ab]"
)
_DEFAULT_HEADINGS = re.compile(r"012?|v1v2(v3)?|x1x2(x3)?|column1column2(column3)?")


def read_rows(
    table: Table, columns: Mapping[str, int], *, score: str | None = None, rest: str | None = None
) -> Iterator[pl.DataFrame]:
    """Frames with ``line`` and the text of `columns`. A missing field is null.

    The column `score` holds numbers, or text if its block needed a closer look. The
    column `rest` takes in all further fields, joined by semicolons. Fields may still
    have blanks around them.
    """

    def parse(block: Block) -> pl.DataFrame:
        frame = _parse_clean(table, block, columns, score, rest)
        return _parse_by_line(table, block, columns, rest) if frame is None else frame

    return prefetch(map(parse, prefetch(table.blocks())))


def parse_block(table: Table, block: Block, **options: Any) -> pl.DataFrame | None:
    """A row for each line, by Polars with these `options`; None if it cannot give that."""
    try:
        frame = pl.read_csv(
            block.data, has_header=False, separator=table.dialect.separator, **options
        )
    # It panics at some open quotes, and takes text that starts with x^ for zlib.
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return None
    return frame if len(frame) == block.n_lines else None


def _parse_clean(
    table: Table, block: Block, columns: Mapping[str, int], score: str | None, rest: str | None
) -> pl.DataFrame | None:
    """The fast way, or None if anything in the block needs a closer look."""
    separator, data = table.dialect.separator, block.data
    if b"#" in data or b'"' in data or (separator == " " and b"\t" in data):
        return None
    # A comment, a blank id, or the byte order mark of a file that was appended to another.
    for mark in (b"!", b" ", codecs.BOM_UTF8):
        if mark[:1] in data and (data.startswith(mark) or b"\n" + mark in data):
            return None
    names = {place: name for name, place in columns.items()}
    schema = {names.get(k, str(k)): pl.Categorical() for k in range(max(names) + 1)}
    frame = parse_block(
        table,
        block,
        quote_char=None,
        schema=schema | ({score: pl.Float64} if score else {}),
        truncate_ragged_lines=not rest,
        extra_columns="raise" if rest else "ignore",
    )
    if frame is None:
        return None
    checked = frame if separator == " " else frame.select(list(columns))
    if any(column.has_nulls() for column in checked):
        return None
    return frame.select(list(columns)).with_row_index("line", block.first_line)


def _parse_by_line(
    table: Table, block: Block, columns: Mapping[str, int], rest: str | None
) -> pl.DataFrame:
    separator = table.dialect.separator
    text = pl.Series("text", [decode(block.data, table.name, block.first_line)]).str.split("\n")
    lines = text.explode().to_frame().with_row_index("line", block.first_line)
    line = pl.col("text").str.strip_chars_end().str.strip_chars_start(" \ufeff")
    words = line.str.extract_all(r'"[^"]*"|\S+')
    if separator == " ":
        fields = words
    elif b'"' in block.data:
        _refuse_open_quotes(table, lines)
        fields = (line + separator).str.extract_all(f'(?:{_OPENED}" *|[^{separator}]*){separator}')
    else:
        fields = line.str.split(separator)
    if separator == "\t":
        # People who type a table mix tabs with spaces.
        n_needed = len(columns.keys() & {"protein", "term", "score"})
        is_short = fields.list.len() < min(n_needed, len(table.head[0]))
        fields = pl.when(is_short & line.str.contains(" ")).then(words).otherwise(fields)

    def text_of(place: int) -> pl.Expr:
        field = pl.col("text").list.get(place, null_on_oob=True)
        if rest and place == columns[rest]:
            field = pl.col("text").list.slice(place).list.join(";")
        field = field.str.strip_chars(" \t" + separator)
        if b'"' in block.data:
            unquoted = field.str.slice(1).str.strip_suffix('"').str.replace_all('""', '"')
            field = pl.when(field.str.contains('^".*"$')).then(unquoted).otherwise(field)
        return field.replace("", None)

    return (
        lines.lazy()
        .filter(~line.str.contains(_NOT_A_ROW))
        .with_columns(fields)
        .select("line", **{name: text_of(place) for name, place in columns.items()})
        .collect()
    )


def _refuse_open_quotes(table: Table, lines: pl.DataFrame) -> None:
    """The rest of a cell with a line break in it would pass for a row."""
    separator, text = table.dialect.separator, pl.col("text").str.strip_chars_end()
    field = f'{_OPENED}" *| *(?:[^" {separator}][^{separator}]*)?'
    is_open = text.str.contains(f"^(?:(?:{field}){separator})*{_OPENED}$")
    for line in lines.filter(is_open & ~text.str.contains(_NOT_A_ROW))["line"].head(1):
        raise table.error(line, "a quote is left open. Close it, and keep each cell on one line.")


def take_pair_header(table: Table, *, alike: bool) -> Header:
    """Find the two columns of ids, and leave the table at its first row of data.

    If they are `alike`, both hold proteins.
    """
    first, *rows = table.head
    for row in rows[:3]:
        keys = list(map(column_key, row))
        is_numbered = all(re.fullmatch(r"[a-z]+\d", key) for key in keys[:2])  # as in gene1 gene2
        if _names_columns(keys) and not any(map(is_number, row)) and (row[2:] or not is_numbered):
            raise table.buried_header()
    names = table.last_comment()
    if _is_header(first, rows):
        table.skip_header()
        names = first
    elif len(names) == len(first) and (
        _HEADING.fullmatch(column_key(names[0])) or len(best_headed(names, [_HEADING.pattern])) > 1
    ):
        rows = table.head
    else:
        return Header([0, 1], [], table.head)
    # In ``1 2 0.5`` under two headings, the 1 is a protein and the 0.5 a weight.
    has_fractions = any(is_number(it) and not it.isdigit() for row in rows for it in row[1:3])
    if has_row_numbers(names, rows) and not has_fractions:
        names = ["", *names]
    columns = [k for k, name in enumerate(names) if not is_index(name)]
    named = [k for k in columns if _HEADING.fullmatch(column_key(names[k]))]
    if alike and len(named) > 2:
        named = [k for k in named if column_key(names[k]) != "id"]
    places = named if alike and len(named) > 1 else dict.fromkeys([*named[:1], *columns, 0, 1])
    return Header(list(places)[:2], names, rows)


def _is_header(first: list[str], rows: list[list[str]]) -> bool:
    """Headings do not come again below, and are either usual ones or unlike the rows."""
    ids = {field for row in rows for field in row[:2]}
    if not first[0]:
        return True
    if ids & {*first[:2]}:
        return False
    if _DEFAULT_HEADINGS.fullmatch(column_key("".join(first))):
        return not any(re.fullmatch(r"(?i)[vx]?\d+", name) for name in ids)
    # In a file of gene1, gene2, gene3 and so on, the first two are no headings.
    stem = first[0].rstrip("0123456789")
    if any(map(is_number, first[2:])) or any(name.rstrip("0123456789") == stem for name in ids):
        return False
    keys = list(map(column_key, first))
    return (
        _names_columns(keys)
        or any(map(is_number, (field for row in rows for field in row[2 : len(first)])))
        or (bool(ids) and all(map(_has_digit, ids)) and not _has_digit("".join(first[:2])))
    )


def _names_columns(keys: list[str]) -> bool:
    """One vague heading is not enough: SRC and ID1 are genes."""
    is_usual = [bool(_HEADING.fullmatch(key)) for key in keys]
    return any(map(names_proteins, keys)) or sum(is_usual) > 1


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def number_columns(header: Header) -> list[int]:
    """The further columns that hold numbers in most of the first rows."""
    indices = [k for k, name in enumerate(header.names) if is_index(name)]
    return [
        k
        for k in range(header.width)
        if k not in header.places + indices
        and 2 * sum(map(is_number, header.sample(k))) >= max(len(header.sample(k)), 1)
    ]


def read_pairs(
    table: Table, header: Header, number: int | None, *, is_bare: bool = False
) -> Iterator[pl.DataFrame]:
    """Frames of ``line``, ``protein``, ``other``, which may be null, and a finite ``score``.

    The score is in the column `number`, or else is 1. If the table `is_bare`, ``other`` takes
    in any further fields, joined by semicolons.
    """
    columns = dict(zip(["protein", "other"], header.places, strict=True))
    names = dict(enumerate(header.names))
    headings = {role: names.get(place, "") for role, place in columns.items()}
    # pandas calls its columns 0 and 1, and so may a network two of its nodes.
    is_wordy = all(name and not name.isdigit() for name in headings.values())
    if number is not None:
        columns["score"] = number
    score, rest = None if number is None else "score", "other" if is_bare else None
    for frame in read_rows(table, columns, score=score, rest=rest):
        for line in frame.filter(pl.col("protein").is_null())["line"].head(1):
            raise table.error(line, "the protein id is missing. Add it, or remove the row.")
        if is_wordy and len(frame.filter(**headings)):
            raise table.repeated_header()
        if number is None:
            yield frame.with_columns(score=pl.lit(1, pl.Float64))
            continue
        scores = frame["score"]
        if scores.dtype == pl.String:
            unclear = frame.filter(scores.str.contains(table.unclear_number.pattern))
            for line, text in unclear.select("line", "score").head(1).rows():
                raise table.error(line, f"the number is {text!r}. {UNCLEAR_NUMBER}")
            scores = scores.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        faulty = frame.filter(~scores.is_finite().fill_null(False))
        for line, text in faulty.select("line", "score").head(1).rows():
            raise table.error(
                line,
                f"expected two ids and a finite number, but the number is {text or ''!r}. "
                "Complete the row or remove it.",
            )
        yield frame.with_columns(scores)
