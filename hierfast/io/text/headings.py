"""What people and their libraries call the columns of a table."""

import re
from collections.abc import Iterable, Sequence

PROTEIN_WORDS = "protein|entry|target|gene|query|sequence|uniprot|accession|orf|entrez(?:gene)?"
PROTEIN_HEADING = (
    rf"({PROTEIN_WORDS})(s|(product|stable)?ids?|acc|accession|names?|symbols?)?|(acc|seq)id|ids?"
)
"""The sure headings. ``acc`` and ``seq`` alone are also names of genes."""
LIKE_PROTEIN_HEADING = rf"({PROTEIN_WORDS}|acc|seq).*|id"


def column_key(name: str) -> str:
    """A column's name without case, blanks and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def is_headed(name: str, pattern: str) -> bool:
    """Whether the key of the column `name` fits `pattern`."""
    return bool(re.fullmatch(pattern, column_key(name)))


def best_headed(names: Sequence[str], patterns: Iterable[str]) -> list[int]:
    """The columns that fit the first of `patterns` that any fits."""
    keys = list(map(column_key, names))
    fitting = ([k for k, key in enumerate(keys) if re.fullmatch(it, key)] for it in patterns)
    return next(filter(None, fitting), [])


def names_proteins(heading: str) -> bool:
    """Whether `heading` is a usual one for a column of proteins."""
    return is_headed(heading, PROTEIN_HEADING + "|acc|seq")


def is_index(heading: str) -> bool:
    """Whether `heading` is what pandas puts over its index, which is often row numbers."""
    return is_headed(heading, "|unnamed0|index|indexlevel0")


def has_row_numbers(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Whether each row starts with a number of its own, over which R writes no heading."""
    numbers = {row[0] for row in rows if len(row) > len(header) and row[0].isdigit()}
    return 0 < len(numbers) == len(rows)
