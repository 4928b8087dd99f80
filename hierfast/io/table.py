"""The one table reader: parses the rows of a `Table` with Polars, a block of lines at a time.

A clean block goes to ``polars.read_csv``. Any other is split line by line, which allows comments,
quotes, runs of blanks and decimal commas, and knows the number of each line.
"""

import codecs
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from hierfast.core.containers import Doubles
from hierfast.core.files import decode
from hierfast.core.parallel import prefetch
from hierfast.errors import InputError, counted
from hierfast.io.text import BOOLEANS, MISSING, NOT_A_ROW, Block, Table, unguard

_OPENED = ' *"(?:[^"]|"")*'
"""A quoted field, without its closing quote."""
_UNCLEAR = "Use one decimal mark, and none between thousands."
# Max and Min are genes.
_SUMMARIES = {"total", "totals", "subtotal", "grand total", "sum", "mean", "average"}


def read_columns(
    table: Table,
    columns: Mapping[str, int],
    *,
    numbers: Collection[str] = (),
    optional: Collection[str] = (),
    rest: str | None = None,
) -> Iterator[pl.DataFrame]:
    """Yield frames of ``line`` and `columns`, which hold text or else finite `numbers`.

    Only the `optional` columns may have nulls. The column `rest` takes in all further fields,
    joined by tabs. Text may still have blanks around it.
    """
    required = [role for role in columns if role not in optional]

    def parse(block: Block) -> pl.DataFrame:
        frame = _parse_clean(table, block, columns, numbers, rest)
        # In a typed table, a missing field may be one that a space separates.
        complete = required if table.is_verbatim else {*required, "term"} & {*columns}
        if (
            frame is not None
            and not any(frame[role].has_nulls() for role in complete)
            and all(frame[role].is_finite().all() for role in numbers)
        ):
            return frame
        rows = _split_lines(table, block, len(columns.keys() & {"protein", "term", "score"}))
        frame = rows.select(
            "line", **{role: _field(table, block, at, role == rest) for role, at in columns.items()}
        )
        for line in frame.filter(pl.any_horizontal(pl.col(required).is_null()))["line"].head(1):
            *most, last = (f"{'an' if it[0] in 'aeio' else 'a'} {it}" for it in required)
            raise table.short_row(line, f"expected {', '.join(most)}{' and ' * bool(most)}{last}")
        return frame.with_columns(finite_numbers(table, frame, role) for role in numbers)

    return prefetch(map(parse, prefetch(table.blocks())))


def read_fields(table: Table) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the fields of each line, for small tables with ragged rows."""
    for block in table.blocks():
        for line, fields in _bare_fields(table, block).iter_rows():
            while fields and not fields[-1]:
                fields.pop()
            yield line, fields


def read_matrix(
    table: Table, protein: int | None, columns: Sequence[int], *, has_gaps: bool
) -> Iterator[tuple[list[str], Doubles]]:
    """Yield the ids in the column `protein`, if any, and the numbers in `columns`.

    If the table `has_gaps`, a missing value is NaN. Otherwise it is an error.
    """
    for block in table.blocks():
        clean = _matrix_clean(table, block, protein, columns, has_gaps)
        ids, values = clean or _matrix_by_line(table, block, protein, columns, has_gaps)
        refuse_summaries(table.name, ids)
        yield list(map(unguard, ids)), values


def refuse_summaries(name: str, proteins: Sequence[str]) -> None:
    """Refuse the row of sums or means that a spreadsheet or pandas adds to a table."""
    for protein in proteins:
        if protein.lower() in _SUMMARIES:
            raise InputError(
                f"{name} has a row called {protein!r}, which looks like a summary of the others. "
                "Remove it or, if it is a protein, give it another id."
            )


def as_numbers(column: pl.Series) -> pl.Series:
    """`column` as floats, with either decimal mark, true and false. Anything else is null."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column if column.dtype.is_float() else column.cast(pl.Float64)
    text = column.cast(pl.String).str.strip_chars()
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() == text.null_count():
        return values
    text = text.str.to_lowercase().replace({word: str(it) for word, it in BOOLEANS.items()})
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _read_csv(table: Table, block: Block, **options: Any) -> pl.DataFrame | None:
    """A row for each line, or None if anything in the block needs a closer look."""
    data = block.data
    if table.separator == " " and b"\t" in data:
        return None
    # A comment, a blank id, or the start of a file that was appended to another.
    for mark in (b"#", b"!", b" ", codecs.BOM_UTF8, table.header_line.encode()):
        if mark and block.has_line_starting(mark):
            return None
    try:
        frame = pl.read_csv(data, has_header=False, separator=table.separator, **options)
    # It panics at some open quotes, and takes text that starts with x^ for zlib.
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return None
    return frame if len(frame) == block.n_lines else None


def _parse_clean(
    table: Table,
    block: Block,
    columns: Mapping[str, int],
    numbers: Collection[str],
    rest: str | None,
) -> pl.DataFrame | None:
    if not table.is_verbatim and b'"' in block.data:
        return None
    if table.separator == " " and b"  " in block.data:
        return None
    roles = {at: role for role, at in columns.items()}
    text = pl.String if table.is_verbatim else pl.Categorical
    schema = {roles.get(k, str(k)): text for k in range(max(roles) + 1)}
    frame = _read_csv(
        table,
        block,
        quote_char=None,
        schema=schema | dict.fromkeys(numbers, pl.Float64),
        columns=None if rest else sorted(roles),
        truncate_ragged_lines=not rest,
        extra_columns="raise" if rest else "ignore",
        missing_columns="insert",
    )
    return None if frame is None else frame[list(columns)].with_row_index("line", block.first_line)


def _split_lines(table: Table, block: Block, n_needed: int = 0) -> pl.DataFrame:
    """The ``line`` number and the ``fields`` of each row. They keep their quotes and blanks."""
    separator = table.separator
    text = pl.Series("text", [decode(block.data, table.name, block.first_line)]).str.split("\n")
    line = pl.col("text").str.strip_chars_end("\r ").str.strip_chars_start(" \ufeff")
    bare = line.str.strip_chars()
    lines = text.explode().to_frame().with_row_index("line", block.first_line)
    lines = lines.filter(~bare.str.contains(NOT_A_ROW.pattern), bare != table.header_line)
    words = line.str.extract_all(r'"[^"]*"|\S+')
    if separator == " ":
        fields = words
    elif b'"' in block.data and not table.is_verbatim:
        # The rest of a cell with a line break in it would pass for a row.
        field = f'{_OPENED}" *| *(?:[^" {separator}][^{separator}]*)?'
        is_open = line.str.contains(f"^(?:(?:{field}){separator})*{_OPENED}$")
        for number in lines.filter(is_open)["line"].head(1):
            raise table.error(
                number, "a quote is left open. Close it, and keep a cell on one line."
            )
        fields = (line + separator).str.extract_all(f'(?:{_OPENED}" *|[^{separator}]*){separator}')
    else:
        fields = line.str.split(separator)
    if separator == "\t" and not table.is_verbatim:
        # People who type a table mix tabs with spaces.
        is_short = fields.list.len() < min(n_needed, table.width)
        fields = pl.when(is_short & line.str.contains(" ")).then(words).otherwise(fields)
    return lines.lazy().select("line", fields=fields).collect()


def _bare_fields(table: Table, block: Block) -> pl.DataFrame:
    bare = pl.col("fields").list.eval(_unquoted(pl.element(), table, block))
    return _split_lines(table, block).with_columns(bare)


def _unquoted(field: pl.Expr, table: Table, block: Block) -> pl.Expr:
    field = field.str.strip_chars(" \t" + table.separator)
    if b'"' not in block.data or table.is_verbatim:
        return field
    inner = field.str.slice(1).str.strip_suffix('"').str.replace_all('""', '"')
    return pl.when(field.str.contains('^".*"$')).then(inner).otherwise(field)


def _field(table: Table, block: Block, column: int, takes_rest: bool = False) -> pl.Expr:
    fields = pl.col("fields").list
    field = (
        fields.slice(column).list.join("\t") if takes_rest else fields.get(column, null_on_oob=True)
    )
    return _unquoted(field, table, block).replace("", None)


def finite_numbers(table: Table, frame: pl.DataFrame, role: str) -> pl.Series:
    """The text in the column `role` as numbers, or an error that names the line."""
    texts = frame[role]
    if role != "score":  # which is never in the thousands
        for row in frame.filter(texts.str.contains(table.unclear_number)).head(1).to_dicts():
            raise table.error(row["line"], f"the {role} is {row[role]!r}. {_UNCLEAR}")
    values = as_numbers(texts)
    for row in frame.filter(~values.is_finite().fill_null(False)).head(1).to_dicts():
        pair = " of protein {protein} for term {term}" if {"protein", "term"} <= {*row} else ""
        raise table.error(
            row["line"],
            f"the {role}{pair.format(**row)} is {row[role] or ''!r:.60}. "
            "Give a finite number, or remove the row.",
        )
    return values


def _matrix_clean(
    table: Table, block: Block, protein: int | None, columns: Sequence[int], has_gaps: bool
) -> tuple[list[str], Doubles] | None:
    data, names, width = block.data, list(map(str, columns)), len(table.names) or table.width
    if b'"' in data and data.count(b'"') % 2:
        return None
    frame = _read_csv(
        table,
        block,
        schema=dict.fromkeys(map(str, range(width)), pl.String) | dict.fromkeys(names, pl.Float64),
        null_values=["NA", "?"] if has_gaps else None,
        decimal_comma=table.has_decimal_commas and table.separator != "," and b"." not in data,
    )
    if frame is None:
        return None
    ids = [] if protein is None else frame[str(protein)].str.strip_chars().to_list()
    for column in set(range(width)).difference(columns):
        frame.drop_in_place(str(column))
    values = frame.to_numpy(order="c")
    if np.isnan(values).any():  # Polars also fills a short row with nulls
        is_whole = data.count(table.separator.encode()) == block.n_lines * (width - 1)
        if not (has_gaps and is_whole):
            return None
    return (ids, values) if all(ids) else None


def _matrix_by_line(
    table: Table, block: Block, protein: int | None, columns: Sequence[int], has_gaps: bool
) -> tuple[list[str], Doubles]:
    rows, width = _bare_fields(table, block), len(table.names) or table.width
    fields = pl.col("fields").list
    name = pl.lit("the row") if protein is None else fields.get(protein, null_on_oob=True)
    rows = rows.with_columns(name=name.fill_null(""))
    is_short = fields.len() <= max(*columns, protein or 0)
    is_ragged = is_short | (fields.slice(width).list.join("") != "") | (pl.col("name") == "")
    for line, row, _ in rows.filter(is_ragged).head(1).rows():
        expected = "a protein id and " * (protein is not None) + counted(len(columns), "value")
        raise table.short_row(line, f"expected {expected}, but found {row!r:.60}")
    if not len(rows):
        return [], np.empty((0, len(columns)))
    texts = rows["fields"].list.gather(list(columns)).explode()
    values = as_numbers(texts)
    is_missing = texts.str.to_lowercase().is_in(MISSING) & has_gaps
    gap = "NA for a missing value" if has_gaps else "0 for a score that means none"
    for is_bad, remedy in [
        (texts.str.contains(table.unclear_number), _UNCLEAR),
        (values.is_null() & ~is_missing, f"Give a number, with {gap}."),
    ]:
        for cell in is_bad.arg_true().head(1):
            (line, _, who), column = rows.row(cell // len(columns)), columns[cell % len(columns)]
            heading = table.describe(column)
            raise table.error(line, f"{who} has {texts[cell]!r:.60} under {heading}. {remedy}")
    ids = [] if protein is None else rows["name"].to_list()
    return ids, values.fill_null(np.nan).to_numpy(writable=True).reshape(len(rows), -1)
