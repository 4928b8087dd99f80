"""The data of an ARFF file, dense or sparse, as numbers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hierfast.errors import InputError
from hierfast.io.arff.header import QUOTED, ArffHeader
from hierfast.io.files import decode, read_line

_BLOCK_BYTES = 1 << 22
_TOKEN = rf"{QUOTED}|%.*|[^\s,{{}}%]+|[{{}}]"


@dataclass(frozen=True)
class Cells:
    """The stored cells of some rows, in order.

    A nominal value is its place in the declaration, and ``?`` is NaN.
    """

    lines: NDArray[Any]
    """The line number of each row."""
    rows: NDArray[Any]
    columns: NDArray[Any]
    values: NDArray[np.float64]
    paths: pl.Series
    """Each row's text for the hierarchical attribute, if there is one."""
    is_sparse: bool


class CellReader:
    """Reads what follows `header`, a block of lines at a time."""

    def __init__(self, stream: IO[bytes], name: str, header: ArffHeader) -> None:
        self._stream, self._name, self._header = stream, name, header
        self._kinds = {
            kind: np.array([it.kind == kind for it in header.attributes])
            for kind in ("numeric", "nominal", "hierarchical")
        }
        codes = [
            (column, value, code)
            for column, it in enumerate(header.attributes)
            if it.kind == "nominal"
            for code, value in enumerate(it.values)
        ]
        schema = {"column": pl.Int64, "text": pl.String, "code": pl.Float64}
        self._codes = pl.DataFrame(codes, schema, orient="row")

    def __iter__(self) -> Iterator[Cells]:
        first_line = self._header.n_lines + 1
        while data := self._stream.read(_BLOCK_BYTES) + read_line(self._stream, self._name):
            lines = pl.Series(decode(data, self._name, first_line).split("\n")).str.strip_chars()
            kept = (lines != "") & ~lines.str.starts_with("%")
            if kept.any():
                numbers = first_line + np.flatnonzero(kept.to_numpy())
                yield self._cells(numbers, _tokens(lines.filter(kept), data))
            first_line += len(lines) - 1

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._name}, line {line}: {problem}")

    def _cells(self, lines: NDArray[Any], tokens: pl.Series) -> Cells:
        width, sizes = len(self._header.attributes), tokens.list.len().to_numpy().astype(np.int64)
        is_sparse = (tokens.list.first() == "{").fill_null(False).to_numpy()
        is_closed = (tokens.list.last() == "}").fill_null(False).to_numpy()
        is_whole = np.where(is_sparse, is_closed & (sizes % 2 == 0), ~is_closed & (sizes == width))
        for line in lines[~is_whole][:1]:
            raise self.error(
                line,
                f"expected {width:,} values, or pairs of index and value in braces. Complete the "
                "row and give it no weight or, if the file is truncated, copy it again.",
            )
        texts = tokens.explode()
        rows = np.repeat(np.arange(len(lines)), sizes)
        columns = np.arange(len(texts)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        if is_sparse.any():
            # In "{ index value ... }", a value has an even place, and its index the one before.
            kept = np.flatnonzero(~is_sparse[rows] | ((columns > 0) & (columns % 2 == 0)))
            rows, columns, listed = rows[kept], columns[kept], is_sparse[rows[kept]]
            indices = texts.gather(kept[listed] - 1).cast(pl.Int64, strict=False).fill_null(-1)
            columns[listed] = self._indices(lines[rows[listed]], indices.to_numpy())
            texts = texts.gather(kept)
        values = self._values(texts, columns, lambda cell: lines[rows[cell]])
        at = np.flatnonzero(self._kinds["hierarchical"][columns])
        paths = pl.repeat("?", len(lines), eager=True).scatter(rows[at], _unquoted(texts[at]))
        return Cells(lines, rows, columns, values, paths, bool(is_sparse.any()))

    def _indices(self, lines: NDArray[Any], indices: NDArray[Any]) -> NDArray[Any]:
        """Clus counts from 1 and Weka from 0. A last class, which every row has, tells which."""
        width = len(self._header.attributes)
        if self._kinds["hierarchical"][-1] and width in indices:
            indices = indices - 1
        faulty = (indices < 0) | (indices >= width)
        faulty[1:] |= (lines[1:] == lines[:-1]) & (indices[1:] <= indices[:-1])
        for line in lines[faulty][:1]:
            raise self.error(line, f"give indices from 0 to {width - 1:,} in ascending order.")
        return indices

    def _values(
        self, texts: pl.Series, columns: NDArray[Any], line_of: Callable[[int], int]
    ) -> NDArray[np.float64]:
        values = texts.cast(pl.Float64, strict=False).to_numpy(writable=True)
        is_numeric, is_nominal = self._kinds["numeric"][columns], self._kinds["nominal"][columns]
        if len(at := np.flatnonzero(is_nominal)):
            cells = pl.DataFrame({"column": columns[at], "text": _unquoted(texts[at])})
            coded = cells.join(self._codes, ["column", "text"], "left", maintain_order="left")
            values[at] = coded["code"].to_numpy()
        odd = np.flatnonzero((is_numeric | is_nominal) & ~np.isfinite(values))
        for cell in odd[~texts[odd].is_in(["?", "NaN", "nan"]).to_numpy()][:1].tolist():
            attribute = self._header.attributes[columns[cell]]
            allowed = f"one of {attribute.values!s:.80}" if attribute.values else "a finite number"
            raise self.error(
                line_of(cell), f"{attribute.name} is {texts[cell]!r:.60}. Give {allowed}, or ?."
            )
        return values


def _tokens(lines: pl.Series, data: bytes) -> pl.Series:
    """The values, indices and braces of each line, without a closing comment."""
    if not any(mark in data for mark in (b" ", b"\t", b"'", b'"', b"%", b"{")):
        return lines.str.split(",")
    tokens = lines.str.extract_all(_TOKEN)
    return tokens.list.filter(~pl.element().str.starts_with("%")) if b"%" in data else tokens


def _unquoted(texts: pl.Series) -> pl.Series:
    if not (is_quoted := texts.str.contains("^['\"]")).any():
        return texts
    return (
        texts.str.slice(1).str.head(-1).str.replace_all(r"\\(.)", "$1").zip_with(is_quoted, texts)
    )
