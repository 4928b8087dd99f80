"""Turns the blocks of a long text table into columns, with a line number for each row."""

import codecs
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from hierfast._kernels.threads import ahead
from hierfast.io.files import decode
from hierfast.io.text.table import CAFA_KEYWORD, Block, Table

_NOT_A_ROW = rf'^(?:[#!]|[\s,;"]*$|{CAFA_KEYWORD})'
_OPENED = ' *"(?:[^"]|"")*'
"""A quoted field, without its closing quote."""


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

    return ahead(map(parse, ahead(table.blocks())))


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
