"""How a text table is divided into lines and fields, and which column holds what."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np

from hierfast.core.files import decode, read_line
from hierfast.errors import InputError
from hierfast.ontology import Ontology

PREFIXED_ID = re.compile(r"[A-Za-z]+:\d+")
_NO_CELLS = re.compile(r'(sep=)?[\s,;"]*')
_QUOTED = re.compile(r'"[^"]*"')
_ID_AFTER_BLANK = re.compile(r"\S\s+\w+:\d")
_BLANKS_AND_DECIMAL_COMMAS = re.compile(r"[^\s,;]+(\s+-?\d+(,\d+)?([eE][-+]?\d+)?)+")
MISLEADING_START = r"'*([-+=@#!]|(AUTHOR|KEYWORDS|ACCURACY)([\s,]|$))"
"""How a formula, a comment or a line of a CAFA file's preamble starts."""
_GUARDED = re.compile(rf"(?!'*[-+]?[\d.]+$){MISLEADING_START}")

PROTEIN_WORDS = "protein|entry|target|gene|query|sequence|uniprot|accession|orf|entrez(?:gene)?"
PROTEIN_HEADING = (
    rf"({PROTEIN_WORDS})(s|(product|stable)?ids?|acc|accession|names?|symbols?)?|(acc|seq)id|ids?"
)
"""The sure headings. ``acc`` and ``seq`` alone are also names of genes."""
LIKE_PROTEIN_HEADING = rf"({PROTEIN_WORDS}|acc|seq).*|id"

BLOCK_BYTES = 1 << 24
_SAMPLE_BYTES = 1 << 16
_SAMPLE_LINES = 20

# END and MODEL are matched in full, since a gene may go by such a name.
CAFA_KEYWORD = r"(?:AUTHOR|KEYWORDS|ACCURACY)(?:[\s,]|$)|(?:END|MODEL(?:[\s,]+\w+)?)[\s,;]*$"

_THOUSANDS = {mark: re.compile(rf"^-?[1-9]\d{{0,2}}[{mark}]\d{{3}}$") for mark in ",."}
UNCLEAR_NUMBER = "Use one decimal mark, and none between thousands."

ASPECT_HEADING = "geneontology(biologicalprocess|molecularfunction|cellularcomponent)"
"""UniProt can give each aspect a column."""

# The headings of each role, from the surest to the vaguest.
_HEADINGS = {
    "term": [
        r"(go|hpo?|ec|funcat|geneontology)?(term|class)(ids?|accession)"
        r"|(go|hpo|geneontology)ids?",
        r"(go|hpo?|ec|funcat)?terms?|gos?|geneontology(go)?",
        ASPECT_HEADING,
        r"(go|hpo?|ec|funcat)?(class|label|function|annotation)(ids?)?",
    ],
    "score": [r"scores?", r".*(score|prob(?!e)|conf).*|pred(iction)?s?", r"value|p"],
    "protein": [
        r"(protein|entry|uniprot)(id|acc|accession)?|acc(ession)?|dbobjectid",
        rf"(?!ids?$|.*(name|symbol))(?:{PROTEIN_HEADING}|seq)",
        LIKE_PROTEIN_HEADING,
    ],
}
_LOWER_IS_BETTER = r"(adj(usted)?)?[peq]val(ue)?s?|padj(ust(ed)?)?|fdr|rank"
_DEFAULT_HEADING = re.compile(r"(?:v|x|column)?(\d)")
_FIRST_ITEM = re.compile(r"""[\s"'\[{]*([^;,|"'\]}]*)""")


@dataclass(frozen=True)
class Dialect:
    """A separator. A space stands for any run of blanks."""

    separator: str

    @classmethod
    def of(cls, lines: Sequence[str], least: int) -> Dialect:
        """The dialect of sample `lines`, whose rows have at `least` so many fields."""
        bare = [_QUOTED.sub("x", line.strip()) for line in lines]
        if 2 * sum("\t" in line for line in bare) >= max(len(bare), 1):
            return cls("\t")
        fitting = [
            separator
            for separator in ";,"
            if 2 * sum(_divides(line, separator, least) for line in bare) > len(bare)
        ]
        # A list inside a later field, or a decimal comma, comes after the true separator. One
        # inside the first field, as in ``P1;P2,GO:1,0.5``, leaves the row too short.
        last = bare[-1] if bare else ""
        fitting.sort(key=lambda it: (last.count(it) + 1 < least, (last + it).find(it)))
        return cls(fitting[0] if fitting else " ")

    def split(self, line: str) -> list[str]:
        """The stripped fields of `line`, without the empty ones that end it."""
        if self.separator == " ":
            line = line.strip().replace("\t", " ")
        if '"' in line:
            try:
                fields = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
            except csv.Error:  # a quote left open; the caller will find too few fields
                fields = [line]
        else:
            fields = line.split(None if self.separator == " " else self.separator)
        fields = [field.strip() for field in fields]
        while fields and not fields[-1]:
            fields.pop()
        return fields


def _divides(line: str, separator: str, least: int) -> bool:
    fields = line.split(separator)
    ends_in_decimal_comma = len(fields) == 2 and len(fields[0].split()) >= least - 1 > 1
    if ends_in_decimal_comma or _BLANKS_AND_DECIMAL_COMMAS.fullmatch(line):
        return False
    return len(fields) >= 2 and not _ID_AFTER_BLANK.search(fields[0])


def is_remark(line: str) -> bool:
    """Whether a stripped line is a comment, has only empty cells, or is Excel's ``sep=;``."""
    return bool(_NO_CELLS.fullmatch(line)) or line.startswith(("#", "!"))


def is_number(field: str) -> bool:
    try:
        float(field.replace(",", "."))
    except ValueError:
        return False
    return True


def guard(text: str) -> str:
    """Keep `text` from being taken for a formula, a comment or a keyword. `unguard` undoes it."""
    return "'" + text if _GUARDED.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _GUARDED.match(text) else text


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


@dataclass(frozen=True)
class Block:
    """Whole lines of a file, starting at line number `first_line`."""

    data: bytes
    first_line: int
    n_lines: int


def is_row(line: str) -> bool:
    """Whether a stripped line holds data or a header, and is no comment or CAFA keyword."""
    return not is_remark(line) and not re.match(CAFA_KEYWORD, line)


class Table:
    """A text table whose first rows have been looked at, but not consumed.

    Attributes
    ----------
    preamble : list of str
        The comments and keywords before the first row.
    head : list of list of str
        The fields of the first few rows, the header included.
    header : list of str
        The first row, once it has been skipped.
    """

    def __init__(self, stream: IO[bytes], name: str, least: int) -> None:
        """Start reading `stream`, whose rows have at `least` so many fields."""
        self.name = name
        self.preamble: list[str] = []
        self.header: list[str] = []
        self._stream = stream
        self._line = 1
        self._unread: list[bytes] = []
        sample: list[str] = []
        while len(sample) < 2 or (
            len(sample) < _SAMPLE_LINES and sum(map(len, sample)) < _SAMPLE_BYTES
        ):
            if not (raw := self._read_line()):
                break
            text = decode(raw, name, self._line + len(self._unread)).rstrip("\r\n")
            if "\r" in text:
                raise InputError(f"{name} has old Mac line ends. Save it with LF or CRLF.")
            if is_row(text.strip()):
                sample.append(text)
            elif not sample:
                self.preamble.append(text.strip())
                self._line += 1
                continue
            self._unread.append(text.encode() + b"\n")
        self.dialect = Dialect.of(sample, least)
        self.head = [self.dialect.split(line) for line in sample]

    @cached_property
    def has_decimal_commas(self) -> bool:
        """Whether the first rows have a number such as ``0,5``."""
        cells = (field for row in self.head for field in row if "," in field)
        return any(is_number(cell) and not _THOUSANDS[","].match(cell) for cell in cells)

    @property
    def unclear_number(self) -> re.Pattern[str]:
        """What fits ``1,234``, or else ``1.234``, where the mark may be one of thousands."""
        return _THOUSANDS["." if self.has_decimal_commas else ","]

    def last_comment(self) -> list[str]:
        """The fields of the comment above the first row, which may be a header."""
        return self.dialect.split(next(filter(None, reversed(self.preamble)), "").lstrip("# "))

    def skip_header(self) -> None:
        """Leave the first row out of `blocks`."""
        self.header = self.head[0]
        del self._unread[0]
        self._line += 1

    def blocks(self) -> Iterator[Block]:
        data, self._unread = b"".join(self._unread), []
        while data := b"".join([data, self._stream.read(BLOCK_BYTES), self._read_line()]):
            n_lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            n_lines += not data.endswith(b"\n")
            yield Block(data, self._line, n_lines)
            self._line += n_lines
            data = b""

    def rows(self, block: Block) -> Iterator[tuple[int, list[str]]]:
        """The number and the fields of each line of `block` that is no remark."""
        lines = decode(block.data, self.name, block.first_line).split("\n")
        for number, line in enumerate(lines, block.first_line):
            if not is_remark(line.strip()):
                yield number, self.dialect.split(line)

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {problem}")

    def buried_header(self) -> InputError:
        return InputError(f"{self.name} has a title or other rows above its header. Remove them.")

    def repeated_header(self) -> InputError:
        return InputError(f"{self.name} repeats its header, as joined files do. Keep the first.")

    def _read_line(self) -> bytes:
        return read_line(self._stream, self.name)


@dataclass(frozen=True)
class Header:
    """What the start of a long table says about its columns."""

    places: list[int]
    """Where each of the roles is."""
    names: list[str]
    """The heading over each column, or none at all."""
    rows: list[list[str]]
    """The first few rows of data."""

    @property
    def width(self) -> int:
        """The number of columns."""
        return max(max(self.places) + 1, *map(len, [self.names, *self.rows]))

    def sample(self, place: int) -> list[str]:
        """The fields that `rows` have in a column."""
        return [row[place] for row in self.rows if len(row) > place and row[place]]


def named_columns(header: list[str], roles: list[str]) -> list[int] | None:
    """Where a `header` puts each of `roles`, or None if it does not name them.

    One role may go by any name, and then takes the first column that is left.
    """
    found: dict[str, int] = {}
    left = list(header)  # a column that has a role loses its heading
    for role, patterns in _HEADINGS.items():
        places = best_headed(left, patterns)
        if role == "term" and not places:
            return None
        if role == "score" and role in roles and len(places) > 1:
            raise InputError(
                f"The columns {header[places[0]]!r} and {header[places[1]]!r} could both be "
                "the score. Call only the right one 'score'."
            )
        if places:
            found[role], left[places[0]] = places[0], ""
    spare = [k for k, name in enumerate(left) if not is_index(name)]
    # After ``reset_index``, proteins that were the index go by that name.
    if not spare and "protein" not in found:
        spare = best_headed(left, ["index"])
    if sum(role not in found for role in roles) > min(len(spare), 1):
        return None
    places = [found[role] if role in found else spare[0] for role in roles]
    if "score" in roles and is_headed(heading := header[places[2]], _LOWER_IS_BETTER):
        raise InputError(
            f"The column {heading!r} is low for the best terms, and a score is high. "
            "Convert it, and call it 'score'."
        )
    return places


def is_term(field: str, ontology: Ontology | None) -> bool:
    """Whether `field` is a term's id, or a list that starts with one."""
    item = next(_FIRST_ITEM.finditer(field))[1].strip()
    word = item.partition(" ")[0]
    return bool(PREFIXED_ID.fullmatch(word.partition("(")[0])) or any(
        text in (ontology or ()) for text in (field, item, word)
    )


def take_header(table: Table, roles: list[str], ontology: Ontology | None) -> Header:
    """Find the columns of `roles`, and leave the table at its first row of data."""
    first, *rows = table.head
    try:
        places = named_columns(first, roles)
        if not places and (commented := _commented_header(table, roles, ontology)):
            return commented
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
    if not places and any(_names_protein_and_term(row, ontology) for row in rows[:3]):
        raise table.buried_header()
    if not places and not _has_other_headings(table, roles, ontology):
        return Header(list(range(len(roles))), [], table.head)
    table.skip_header()
    places = places or [k + (not first[0]) for k in range(len(roles))]
    if first[0] and _has_row_names(Header(places, first, rows), ontology):
        return Header([place + 1 for place in places], ["", *first], rows)
    return Header(places, first, rows)


def _names_protein_and_term(row: list[str], ontology: Ontology | None) -> bool:
    has_headings = all(best_headed(row, _HEADINGS[role]) for role in ("protein", "term"))
    return has_headings and not any(is_term(field, ontology) for field in row)


def _commented_header(table: Table, roles: list[str], ontology: Ontology | None) -> Header | None:
    """The last comment, if it names the protein and the term, and has a word for each column."""
    names = table.last_comment()
    if len(names) != len(table.head[0]) or any(":" in name for name in names):
        return None
    places = named_columns(names, roles)
    if not places or not is_headed(names[places[0]], LIKE_PROTEIN_HEADING):
        return None
    return (
        None if is_term(table.head[0][places[0]], ontology) else Header(places, names, table.head)
    )


def _has_other_headings(table: Table, roles: list[str], ontology: Ontology | None) -> bool:
    """Whether the first row has words, or a library's default names, where data would be."""
    first, *rows = table.head
    if len(first) < len(roles) or any(is_term(field, ontology) for field in first[1:]):
        return False
    defaults = [_DEFAULT_HEADING.fullmatch(column_key(name)) for name in first if name]
    numbers = "".join(match[1] if match else "?" for match in defaults)
    is_numbered = "0123456789".startswith(numbers) or "123456789".startswith(numbers)
    # R's ``melt`` calls the rows and columns of a matrix Var1 and Var2.
    is_wordy = not re.search(r"(?<!Var)\d", " ".join(first[1 : len(roles)]))
    if "score" in roles and is_wordy:
        return first[2].lower() not in ("na", "nan", "inf")
    has_terms = any(is_term(field, ontology) for row in rows for field in row[1:3])
    return has_terms and (is_wordy or is_numbered)


def _has_row_names(header: Header, ontology: Ontology | None) -> bool:
    """R writes no heading over its row names."""
    rows, place = header.rows, header.places[1]
    if not rows or any(len(row) != len(header.names) + 1 for row in rows):
        return False
    if any(is_term(field, ontology) for field in header.sample(place)):
        return False
    counts_rows = header.sample(0) == [str(k + 1) for k in range(len(rows))]
    return counts_rows or any(is_term(field, ontology) for field in header.sample(place + 1))
