"""Tables of one number a term, such as weights or information accretion."""

import re
from math import isfinite

from hierfast.errors import InputError
from hierfast.io.files import FilePath, label, open_input
from hierfast.io.text.dialect import is_number, unguard
from hierfast.io.text.table import Block, Table

_PLAIN_ROW = re.compile(r"^(\w[\w:.-]*)\t(-?\d{1,9}(?:\.\d*)?(?:e-\d+)?)\r?$", re.MULTILINE)


def read_term_values(path: FilePath) -> dict[str, float]:
    """Read ``term value`` rows, with or without a header. Further columns may hold text."""
    with open_input(path) as stream:
        table = Table(stream, label(path), least=2)
        if table.head and _is_header(table.head[0]):
            table.skip_header()
        blocks = list(table.blocks())
    if len(blocks) == 1 and (plain := _read_plain(blocks[0])):
        return plain
    rows = [row for block in blocks for row in table.rows(block)]
    values: dict[str, float] = {}
    for line, fields in rows:
        term, text, *others = [*fields, "", ""]
        if not (term and is_number(text) and isfinite(value := float(text.replace(",", ".")))):
            raise table.error(
                line, f"{fields!r:.80} is not a term and a finite number. Give 'term value' rows."
            )
        if any(map(is_number, others)):
            raise table.error(line, f"{term} has several numbers. Keep one column of values.")
        if values.setdefault(unguard(term), value) != value:
            raise table.error(line, f"{term} already has another value. Keep one row a term.")
    if not values:
        raise InputError(f"{table.name} holds no values. Give 'term value' rows.")
    return values


def _read_plain(block: Block) -> dict[str, float] | None:
    """The fast way, for distinct ids that each have a tab and a plain decimal."""
    rows = _PLAIN_ROW.findall(block.data.decode("ascii", "replace"))
    values = {term: float(number) for term, number in rows}
    return values if len(values) == block.n_lines else None


def _is_header(fields: list[str]) -> bool:
    """Ids have digits and headings do not. Above an unnamed series, pandas writes ``,0``."""
    term, value, *_ = [*fields, "", ""]
    is_cell = is_number(value) or value.upper() in ("NA", "N/A", "#N/A")
    return not term or not (is_cell or any(map(str.isdigit, term)))
