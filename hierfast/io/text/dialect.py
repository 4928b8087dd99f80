"""How the lines of a text table are divided into fields."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

PREFIXED_ID = re.compile(r"[A-Za-z]+:\d+")
_NO_CELLS = re.compile(r'(sep=)?[\s,;"]*')
_QUOTED = re.compile(r'"[^"]*"')
_ID_AFTER_BLANK = re.compile(r"\S\s+\w+:\d")
_BLANKS_AND_DECIMAL_COMMAS = re.compile(r"[^\s,;]+(\s+-?\d+(,\d+)?([eE][-+]?\d+)?)+")
MISLEADING_START = r"'*([-+=@#!]|(AUTHOR|KEYWORDS|ACCURACY)([\s,]|$))"
"""How a formula, a comment or a line of a CAFA file's preamble starts."""
_GUARDED = re.compile(rf"(?!'*[-+]?[\d.]+$){MISLEADING_START}")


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
