"""What a text table is: its separator, its header, and which column holds what.

Every reader of a table decides these here, from the first rows. `hierfast.io.table` then parses
the rest with Polars, which this module does not load.
"""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from string import digits
from typing import IO

import numpy as np

from hierfast.core.files import decode, read_line
from hierfast.errors import InputError
from hierfast.ontology import Ontology

BLOCK_BYTES = 1 << 24
SAMPLE_ROWS = 20
_SAMPLE_BYTES = 1 << 16
_SAMPLE_COLUMNS = 100

MISSING = ("", "?", "-", ".", "na", "nan", "n/a", "#n/a", "null", "none")
BOOLEANS = {"true": 1, "yes": 1, "false": 0, "no": 0}

_PROTEIN = "protein|entry|target|gene|query|sequence|uniprot|accession|orf|entrez(gene)?"
_ONTOLOGY = "(go|hpo?|ec|funcat|geneontology)?"
_ID = "s?(term|go|node|class)?(ids?|acc|accession)?"

HEADINGS = {
    "protein": [
        r"(protein|entry|uniprot)(id|acc|accession)?|acc(ession)?|dbobjectid|qpid",
        rf"({_PROTEIN})(s|(product|stable)?ids?|acc|accession)?|(acc|seq)id|seq",
        rf"({_PROTEIN})(names?|symbols?)|ids?|name|symbol",
    ],
    "term": [
        rf"{_ONTOLOGY}(term|class)(ids?|accession)|(go|hpo|geneontology)ids?",
        rf"{_ONTOLOGY}terms?|gos?|geneontology(go)?|gotermecnumber",
        r"geneontology(biologicalprocess|molecularfunction|cellularcomponent)",
        rf"{_ONTOLOGY}(class|label|function|annotation)(ids?)?",
        r"ec(number)?",
    ],
    "score": [r"scores?", r".*(score|prob(?!e)|conf).*|pred(iction)?s?", r"value|p"],
    "label": [
        r"label|(ground)?truth|y(true)?|(is)?(annotated|positive)",
        "value|score|probability",
    ],
    "rank": [r"(adj(usted)?)?[peq]val(ue)?s?|padj(ust(ed)?)?|fdr|rank"],
    "qualifier": [r"qualifiers?|relation"],
    "negated": [r"(is)?(negat(ed|ion|ive)|not)"],
    "evidence": [r"(go(term)?)?evidence(code|all)?|golinkagetype", r"eco(id|code)?"],
    "taxon": [r"(ncbi)?(tax(on|onomy)?|organism)id|taxon|species"],
    "date": [r"date"],
    "node": [
        r"entrezgeneinteractor[ab]",
        rf"({_PROTEIN}|acc|seq|node|interactor|item)(id|name|symbol)?[12ab]?"
        r"|source|from|to|src|dst|bait|prey|id[12]|.*interactor[ab]",
    ],
    "weight": [r"(edge)?weights?", r"combinedscore", r".*score|conf.*|value|w"],
    "feature": [
        r"(feature|domain|family|motif|signature|pfam|prosite|interpro|kmer|keyword|term)"
        r"(s|id|acc)?"
    ],
    "value": [r"value|count|weight|score"],
    "location": [r"(subcellular)?(location|locali[sz]ation|compartment|label|term)s?\d*"],
    "query": [r"query(id|acc|accver|seqid)?|q(seqid|acc|accver)"],
    "subject": [r"(subject|target|hit)(id|acc|accver|seqid)?|s(seqid|acc|accver)"],
    "identity": [r"[pf]ident|(percent)?identity|percentageofidenticalmatches"],
    "bit score": [r"bits|bitscore"],
    "file": [r"file|path|scores"],
    "parent": [rf"(parent|ancestor|super|object|isa){_ID}"],
    "child": [rf"(child|children|descendant|sub|subject){_ID}"],
    "relation": [r".*(relation|type|predicate).*|rel|edge(label)?|key"],
}
"""The headings of each role, from the surest to the vaguest, without case or punctuation."""

# These are also the names of genes, so one alone does not make a header.
_GENE_LIKE = re.compile(r"src|dst|acc|seq|to|p|w|y|rel|sub|isa|not|ec")
_GENE_SYMBOL = re.compile(r"[A-Z]{2,}\d\d?[A-Z]?\d?")
_DEFAULT_HEADING = re.compile(r"(v|x|var|column|term|)(\d)")
_INDEX_HEADING = re.compile(r"|unnamed0|index|indexlevel0")

PREFIXED_ID = re.compile(r"[A-Za-z]+:\d+")
_GENE_PREFIXES = ("MGI:", "HGNC:", "VGNC:", "RGD:", "GeneID:", "NCBIGene:")
_DOTTED_ID = re.compile(r"\d\d(\.\d\d)*|\d+(\.(n?\d+|-)){3}|[A-Za-z]+\.\d+")
_FIRST_ITEM = re.compile(r"""[\s"'\[{]*(?:[PFC]:(?=GO:))?([^;,|"'\]}]*)""")

# END and MODEL are matched in full, since a gene may go by such a name.
_CAFA_KEYWORD = r"(?:AUTHOR|KEYWORDS|ACCURACY)(?:[\s,]|$)|(?:END|MODEL(?:[\s,]+\w+)?)[\s,;]*$"
_REMARK = r'#|"?!|(?:sep=)?[\s,;"]*$'
NOT_A_ROW = re.compile(f"^(?:{_REMARK}|{_CAFA_KEYWORD})")
"""How a stripped line starts that is a comment, is empty, or is a keyword of a CAFA file."""

MISLEADING_START = r"'*([-+=@#!]|(AUTHOR|KEYWORDS|ACCURACY)([\s,]|$))"
"""How a formula, a comment or a line of a CAFA file's preamble starts."""
_GUARDED = re.compile(rf"(?!'*[-+]?[\d.]+$){MISLEADING_START}")

_LONE_ID = re.compile(r"[^\s,;]+([\s,;]+(NA|-))*[\s,;]*")
_ID_AFTER_BLANK = re.compile(r"\S\s+\w+:\d")
_BLANKS_AND_DECIMAL_COMMAS = re.compile(r"[^,;]+(\s+-?\d+(,\d+)?([eE][-+]?\d+)?)+")
_THOUSANDS = {mark: rf"^-?[1-9]\d{{0,2}}[{mark}]\d{{3}}$" for mark in ",."}

DOTTED, PREFIXED, KNOWN = 1, 2, 3
"""What a cell may look like: ``01.01``, ``GO:0005634``, or a term of the ontology at hand."""

Row = Sequence[str]
Columns = Sequence[str | int]
"""Columns as a user names them: by heading, or by number from 1."""


def guard(text: str) -> str:
    """Keep `text` from being taken for a formula, a comment or a keyword. `unguard` undoes it."""
    return "'" + text if _GUARDED.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _GUARDED.match(text) else text


def is_remark(line: str) -> bool:
    """Whether a stripped line is a comment, has only empty cells, or is Excel's ``sep=;``."""
    return bool(re.match(_REMARK, line))


def as_number(cell: str) -> float | None:
    """The number in `cell`, with either decimal mark; 1 or 0 for true or false."""
    try:
        return float(BOOLEANS.get(cell.lower(), cell.replace(",", ".")))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    return as_number(cell) is not None


def is_value(cell: str) -> bool:
    """Whether `cell` is a number, is true or false, or marks a missing value."""
    return is_number(cell) or cell.lower() in MISSING


def term_likeness(cell: str, ontology: Ontology | None) -> int:
    """How surely `cell` is a term, or a list of terms: from 0 to `KNOWN`."""
    if ontology and cell in ontology:
        return KNOWN
    item = next(_FIRST_ITEM.finditer(cell))[1].strip()
    word = re.split(r"[ (^]", item)[0]
    listed = re.findall(r"\[(GO:\d+)\]", cell)[:1]
    if ontology and any(text in ontology for text in (item, word, *listed)):
        return KNOWN
    if listed or (PREFIXED_ID.fullmatch(word) and not word.startswith(_GENE_PREFIXES)):
        return PREFIXED
    return DOTTED if _DOTTED_ID.fullmatch(item) else 0


def n_terms(cells: Row, ontology: Ontology | None) -> int:
    """How many `cells` are plainly terms. A dotted id could also be a number or a protein."""
    return sum(term_likeness(cell, ontology) >= PREFIXED for cell in cells)


@lru_cache(1 << 16)  # each format asks about each heading of a wide table
def column_key(heading: str) -> str:
    """A heading without case, blanks and punctuation."""
    return re.sub(r"[\W_]", "", heading.lower())


def find_columns(names: Row, role: str) -> list[int]:
    """The columns whose heading is the surest for `role` that any of `names` is."""
    keys = list(map(column_key, names))
    for pattern in map(re.compile, HEADINGS[role]):
        if found := [k for k, key in enumerate(keys) if pattern.fullmatch(key)]:
            return found
    return []


def is_index(heading: str) -> bool:
    """Whether `heading` is what pandas puts over its index, which is often row numbers."""
    return bool(_INDEX_HEADING.fullmatch(column_key(heading)))


def find_separator(lines: Sequence[str]) -> str:
    """What separates the fields of sample `lines`. A space stands for any run of blanks."""
    bare = [re.sub(r'"[^"]*"', lambda it: column_key(it[0]) or "x", line) for line in lines]
    bare = [line for line in bare if re.search(r"[\s,;]", line.strip())] or bare
    if 2 * sum("\t" in line.strip() for line in bare) >= max(len(bare), 1):
        return "\t"
    for line in bare[:-1]:  # titles may outnumber the rows, but a header shows its separator
        for mark in "\t;,":
            cells = line.split(mark)
            if len(cells) > 1 and mark in bare[-1] and _n_known(cells, ["protein", "term"]) > 1:
                return mark
    fitting = [mark for mark in ";," if 2 * sum(_divides(it, mark) for it in bare) > len(bare)]
    # A list inside a later field, or a decimal comma, comes after the true separator. In
    # ``P1;P2,GO:1,0.5`` the list is in the first field, and would leave the row too short.
    if len(fitting) == 2 and re.fullmatch(r"[^;,]*;[^;,]*,[^;,]*,[-+.\deE]+", bare[-1].strip()):
        return ","
    return min(fitting, key=lambda mark: (bare[-1] + mark).find(mark), default=" ")


def _divides(line: str, mark: str) -> bool:
    first, found, _ = line.partition(mark)
    is_blank_separated = _BLANKS_AND_DECIMAL_COMMAS.fullmatch(line.strip())
    return bool(found) and not is_blank_separated and not _ID_AFTER_BLANK.search(first)


def split_fields(line: str, separator: str, *, keep_empty: bool = False) -> list[str]:
    """The stripped fields of `line`, without the empty ones that end it."""
    if separator == " ":
        line = line.strip().replace("\t", " ")
    fields = line.split(None if separator == " " else separator)
    if any(field.lstrip().startswith('"') for field in fields):
        try:
            fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error:  # the caller will find too few fields
            fields = [line]
    fields = [field.strip() for field in fields]
    while fields and not (fields[-1] or keep_empty):
        fields.pop()
    return fields


@dataclass
class Header:
    """What the start of a table, or of a data frame, says about its columns."""

    name: str
    """What messages call the table."""
    rows: Sequence[Row]
    """The first few rows of data."""
    names: Row = ()
    """The heading over each column, if there is a header."""

    @property
    def width(self) -> int:
        return max(map(len, [self.names, *self.rows]))

    @property
    def is_named(self) -> bool:
        """Whether there are headings, other than those that a library gives by default."""
        return any(self.names) and not _has_default_names(self.names)

    def heading(self, column: int) -> str:
        return self.names[column] if column < len(self.names) else ""

    def describe(self, column: int) -> str:
        """What ``--columns`` calls a column."""
        return (self.heading(column) if self.is_named else "") or str(column + 1)

    def sample(self, column: int) -> list[str]:
        """The fields that are not empty in a column of the first rows."""
        return [row[column] for row in self.rows if len(row) > column and row[column]]

    def find(self, role: str) -> list[int]:
        return find_columns(self.names, role)

    def is_numeric(self, column: int) -> bool:
        """Whether most of a column's first values are numbers."""
        cells = [cell for cell in self.sample(column) if is_number(cell) or not is_value(cell)]
        return 2 * sum(map(is_number, cells)) >= max(len(cells), 1)

    def has_fractions(self, column: int) -> bool:
        """Whether a column holds numbers that cannot be ids."""
        cells = [cell for cell in self.sample(column) if is_number(cell)]
        return self.is_numeric(column) and not all(map(str.isalnum, cells))

    def counts_rows(self, column: int) -> bool:
        """Whether a column holds row numbers: under an index's heading, or from 0 or 1 up."""
        cells = self.sample(column)
        if self.names:
            return is_index(self.heading(column)) and all(map(str.isdigit, cells))
        return any(cells == list(map(str, range(k, k + len(self.rows)))) for k in (0, 1))

    def data_columns(self) -> list[int]:
        """The columns that are not empty, without the row numbers that pandas and R write."""
        filled = [k for k in range(self.width) if self.heading(k) or self.sample(k)]
        return [k for k in filled if not (k < len(self.names) and self.counts_rows(k))]

    def pick(self, columns: Columns) -> list[int]:
        """Find the `columns` that a user named."""
        keys, found = list(map(column_key, self.names)), []
        for column in map(str, columns):
            if self.is_named and column in self.names:
                found.append(self.names.index(column))
            elif column.isdecimal() and 0 < int(column) <= max(self.width, 3):
                found.append(int(column) - 1)
            elif column_key(column) and keys.count(column_key(column)) == 1:
                found.append(keys.index(column_key(column)))
            else:
                headings = f", or one of {list(self.names)!r:.200}" if self.is_named else ""
                raise InputError(
                    f"{self.name} has no column {column!r}. Give a number from 1 to "
                    f"{self.width}{headings}."
                )
        if len(set(found)) < len(found):
            raise InputError(f"{self.name}: one column is named twice. Give each role its own.")
        return found

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {line}: {problem}")


def find_header(
    name: str,
    rows: Sequence[Row],
    roles: Sequence[str],
    ontology: Ontology | None = None,
    comment: Row = (),
    wanted: Columns = (),
) -> tuple[Header, int]:
    """Tell a table's header from its data, and count the `rows` that come before the data.

    A header is a row with the usual headings of `roles` or those that the user `wanted`, or
    one that is unlike the rows below it. Titles may stand above it. Failing that, it may be the
    last `comment` above the rows.
    """

    def n_known(row: Row) -> int:
        return _n_known(row, roles) + sum(str(it) in row for it in wanted if not is_number(str(it)))

    def n_headings(row: Row) -> int:
        return n_known(row) + n_terms(row[:_SAMPLE_COLUMNS], ontology)

    def is_header(row: Row, below: Sequence[Row]) -> bool:
        row, data = row[:_SAMPLE_COLUMNS], Header(name, below)
        if _continues_ids(row, data):
            return False
        least = DOTTED if "term" in roles else PREFIXED
        if any(term_likeness(cell, ontology) >= least for cell in row):
            return _heads_matrix(row, data, ontology, names_ids=bool(n_known(row[:1])))
        return _heads_columns(row, data, n_known(row), names_ids=bool(n_known(row[:1])))

    def follows_titles(k: int) -> bool:
        """A title has no terms and, unless the header is beyond doubt, fewer cells than it."""
        is_sure = "term" in roles and n_known(rows[k]) > 1
        width = _n_filled(rows[k]) if n_headings(rows[k]) else 2
        return all(
            not n_terms(it, ontology) and (is_sure or _n_filled(it) < width) for it in rows[:k]
        )

    found = [k for k in range(len(rows)) if is_header(rows[k], rows[k + 1 :])]
    if usable := list(filter(follows_titles, found)):
        at = max(usable, key=lambda k: (n_headings(rows[k]), _n_filled(rows[k])))
        header = Header(name, rows[at + 1 :], rows[at])
        if len(header.names) == 1 and header.width > 2 and not n_known(header.names):
            header.names = ()  # it is a title
        return _with_row_names(header, roles, ontology), at + 1
    # Prose is no header, so a comment must have a heading for each column but a matrix's first.
    header, is_matrix = Header(name, rows, comment), n_terms(comment[-1:], ontology)
    is_complete = 1 < header.width <= len(comment) + is_matrix
    has_headings = is_matrix or n_known(comment) > 1 or n_known(comment[:1])
    if is_complete and has_headings and _fits(header, ontology) and is_header(comment, rows):
        return _with_row_names(header, roles, ontology), 0
    if any(n_known(rows[k]) > 1 and not _has_digit("".join(rows[k])) for k in found):
        raise InputError(f"{name} has rows of data above its header. Put the header first.")
    return Header(name, rows), 0


def _n_known(row: Row, roles: Sequence[str]) -> int:
    """How many cells of `row` are usual headings. One that is like a gene's name is too few."""
    pattern = re.compile("|".join(f"(?:{it})" for role in roles for it in HEADINGS[role]))
    keys = list(filter(pattern.fullmatch, map(column_key, row)))
    # So is ID1, unless ID2 stands beside it.
    stems = Counter(key.rstrip(digits) for key in keys)
    keys = [key for key in keys if not key[-1].isdigit() or stems[key.rstrip(digits)] > 1]
    return 0 if len(keys) == 1 and _GENE_LIKE.fullmatch(keys[0]) else len(keys)


def _n_filled(row: Row) -> int:
    return sum(map(bool, row))


def _has_default_names(row: Row) -> bool:
    """Whether `row` counts columns, as ``0 1 2`` from pandas or ``V1 V2`` from R does."""
    names = [column_key(name) for name in row[:_SAMPLE_COLUMNS] if not is_index(name)]
    if names[-1:] == ["value"]:  # R's ``melt`` writes Var1, Var2 and value
        names.pop()
    stem = match[1] if names and (match := _DEFAULT_HEADING.fullmatch(names[0])) else None
    return stem is not None and any(
        names == [f"{stem}{k + first}" for k in range(len(names))] for first in (0, 1)
    )


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _continues_ids(row: Row, data: Header) -> bool:
    """Whether `row` starts with an id like those below it, as in gene1, gene2 or in 0, 1, 2."""
    ids = [*data.sample(0), *data.sample(1)]
    stems = {cell.rstrip(digits) for cell in ids if cell[-1].isdigit()}
    if row[0][-1:].isdigit() and stems == {row[0].rstrip(digits)}:
        return True
    return bool(row[0]) and any(it[0] == row[0] and it != row for it in data.rows)


def _heads_matrix(row: Row, data: Header, ontology: Ontology | None, names_ids: bool) -> bool:
    """Whether the terms in `row` stand above values, and not above more terms."""
    terms = [k for k, cell in enumerate(row) if term_likeness(cell, ontology)]
    if any(is_number(cell) for k, cell in enumerate(row) if k not in terms):
        return False
    columns = [k for k in range(1, data.width)[:_SAMPLE_COLUMNS] if not data.is_numeric(k)]
    if any(n_terms(data.sample(k), ontology) for k in columns):
        return False
    if names_ids or not row[0]:
        return True
    # FunCat's ids look like numbers.
    is_dotted = any(term_likeness(cell, ontology) for cell in data.sample(terms[-1]))
    return any(map(data.is_numeric, terms)) and not is_dotted


def _heads_columns(row: Row, data: Header, n_known: int, names_ids: bool) -> bool:
    """Whether `row`, which has no terms, has usual headings or is unlike the rows below it."""
    if _has_default_names(row):
        return bool(data.rows)
    if not row[0] and (data.sample(0) or not data.rows):
        return True  # pandas and R leave the cell over the index empty
    if any(is_number(cell) and not cell.isalpha() for cell in row):
        return names_ids and data.is_numeric(1)  # features may be called by numbers
    if n_known > 1 or _has_digit(row[0]):
        return n_known > 1
    return bool(n_known) or _is_unlike(row, data)


def _is_unlike(row: Row, data: Header) -> bool:
    """Whether `row` has words where the rows below it have numbers, or ids with digits."""
    for k in range(max(len(row), 2)):
        is_word = len(row) == 1 or not is_value(row[k])
        has_ids = data.sample(k) and all(map(PREFIXED_ID.search, data.sample(k)))
        if is_word and (has_ids or (k and data.is_numeric(k))):
            return True
    ids = [*data.sample(0), *data.sample(1)]
    if max(len(row), data.width) < 2 or len(ids) < 2:
        return False
    if any(is_value(cell) or _has_digit(cell) for cell in row[1:2]):
        return False
    is_gene = row[0].isupper() and any(map(_GENE_SYMBOL.fullmatch, ids))  # EGFR above TP53
    return all(map(_has_digit, ids)) and not is_gene


def _fits(header: Header, ontology: Ontology | None) -> bool:
    """Whether the columns hold what their headings say, as far as ids and numbers show it."""
    proteins, named = {*header.find("protein"), *header.find("node")}, {*header.find("term")}
    if any(map(header.has_fractions, proteins - named)):
        return False
    terms = {k for k in range(header.width) if n_terms(header.sample(k), ontology)}
    return not named or not terms or bool(named & terms)


def _with_row_names(header: Header, roles: Sequence[str], ontology: Ontology | None) -> Header:
    """R writes no heading over its row names, so each row has one more field than the header."""
    names, rows = header.names, header.rows
    if not (rows and names and names[0]) or any(len(row) != len(names) + 1 for row in rows):
        return header
    shifted = Header(header.name, rows, ["", *names])
    is_in_place = any(n_terms(header.sample(k), ontology) for k in header.find("term"))
    could_be_names = shifted.counts_rows(0) or not _n_known(names[:1], roles)
    return shifted if could_be_names and not is_in_place and _fits(shifted, ontology) else header


@dataclass(frozen=True)
class Block:
    """Whole lines of a file, starting at line number `first_line`."""

    data: bytes
    first_line: int
    n_lines: int

    @cached_property
    def initials(self) -> bytes:
        """The first byte of each line."""
        data = np.frombuffer(self.data, np.uint8)
        return self.data[:1] + data[np.flatnonzero(data[:-1] == ord("\n")) + 1].tobytes()

    def has_line_starting(self, mark: bytes) -> bool:
        is_possible = mark[:1] in self.data and mark[:1] in self.initials  # these are far quicker
        return is_possible and (self.data.startswith(mark) or b"\n" + mark in self.data)


class Table(Header):
    """A text table whose first rows have been looked at, but not consumed.

    The parameters after `name` are those of `find_header`.

    Attributes
    ----------
    preamble : list of str
        The comments and keywords before the first row.
    separator : str
    is_verbatim : bool
        Whether a tool wrote it, so that a quote is an ordinary character and only a tab separates.
    """

    def __init__(
        self,
        stream: IO[bytes],
        name: str,
        roles: Sequence[str],
        ontology: Ontology | None = None,
        wanted: Columns = (),
    ) -> None:
        self.name, self.preamble, self.is_verbatim = name, list[str](), False
        self._stream, self._unfinished_line = stream, 0
        self._lines: list[str] = []
        self._starts: list[int] = []  # where each row of the sample is among the lines
        self._read_sample()
        sample = [self._lines[k].rstrip("\r\n") for k in self._starts]
        self.separator = find_separator(sample)
        self._head = [split_fields(line, self.separator) for line in sample]
        comment = next(filter(None, reversed(self.preamble)), "").lstrip("# ")
        comments = split_fields(comment, self.separator)
        if self.separator == " " and all(len(comments) > len(row) for row in self._head):
            comments = []  # a sentence
        header, self._n_skipped = find_header(name, self._head, roles, ontology, comments, wanted)
        self.names, self.rows = header.names, header.rows

    def _read_sample(self) -> None:
        """Read the first rows. Ids without terms tell nothing, so they fill only ten places."""
        size, starts = 0, self._starts
        while len(starts) < 4 or (len(starts) < SAMPLE_ROWS and size < _SAMPLE_BYTES):
            if not (raw := read_line(self._stream, self.name)):
                break
            text = decode(raw, self.name, len(self._lines) + 1)
            if "\r" in text.rstrip("\r\n"):
                raise InputError(f"{self.name} has old Mac line ends. Save it with LF or CRLF.")
            if not NOT_A_ROW.match(text.strip()):
                size += len(text)
                if len(starts) < 10 or not _LONE_ID.fullmatch(text):
                    starts.append(len(self._lines))
            elif not starts:
                self.preamble.append(text.strip())
            self._lines.append(text)

    @property
    def header_line(self) -> str:
        """The header as it was written, which joined files repeat."""
        has_line = self.names and self._n_skipped
        return self._lines[self._starts[self._n_skipped - 1]].strip() if has_line else ""

    @property
    def first_line(self) -> str:
        """The first row of data as it was written."""
        return self._lines[self._starts[self._n_skipped]]

    def start_at(self, n_rows: int) -> None:
        """Overrule the search for a header: the data follows so many rows, and has none."""
        self.names, self.rows, self._n_skipped = (), self._head[n_rows:], n_rows

    def trust_tabs(self) -> None:
        """Take it for a tool's own output, unless a spreadsheet, R or pandas has quoted it."""
        is_quoted = self.first_line.startswith('"') or '\t"' in self.header_line
        self.is_verbatim = self.separator == "\t" and not is_quoted

    @property
    def has_decimal_commas(self) -> bool:
        """Whether the first rows have a number such as ``0,5``."""
        cells = (cell for row in self.rows for cell in row if "," in cell)
        return any(is_number(cell) and not re.match(_THOUSANDS[","], cell) for cell in cells)

    @property
    def unclear_number(self) -> str:
        """A pattern for ``1,234``, or else ``1.234``, where the mark may be one of thousands."""
        return _THOUSANDS["." if self.has_decimal_commas else ","]

    def blocks(self) -> Iterator[Block]:
        """The lines after the header, some megabytes at a time."""
        starts = [*self._starts, len(self._lines)]
        line = starts[self._n_skipped] + 1
        data = "".join(self._lines[line - 1 :]).encode()
        while data := b"".join(
            [data, self._stream.read(BLOCK_BYTES), read_line(self._stream, self.name)]
        ):
            n_lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            if not data.endswith(b"\n"):
                n_lines += 1
                self._unfinished_line = line + n_lines - 1
            yield Block(data, line, n_lines)
            line, data = line + n_lines, b""

    def short_row(self, line: int, problem: str) -> InputError:
        """The error for a row that lacks fields. Only a last line can have been cut off."""
        if line == self._unfinished_line:
            return self.error(line, f"{problem}. If the file is truncated, copy it again.")
        return self.error(line, f"{problem}. Complete the row, or remove it.")
