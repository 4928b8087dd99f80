"""Reads a text table from a stream, in blocks of whole lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np

from hierfast.errors import InputError
from hierfast.io.files import decode, read_line
from hierfast.io.text.dialect import Dialect, is_number, is_remark

BLOCK_BYTES = 1 << 24
_SAMPLE_BYTES = 1 << 16
_SAMPLE_LINES = 20

# END and MODEL are matched in full, since a gene may go by such a name.
CAFA_KEYWORD = r"(?:AUTHOR|KEYWORDS|ACCURACY)(?:[\s,]|$)|(?:END|MODEL(?:[\s,]+\w+)?)[\s,;]*$"

_THOUSANDS = {mark: re.compile(rf"^-?[1-9]\d{{0,2}}[{mark}]\d{{3}}$") for mark in ",."}
UNCLEAR_NUMBER = "Use one decimal mark, and none between thousands."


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
