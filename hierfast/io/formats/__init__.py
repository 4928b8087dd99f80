"""The registry of the formats of scores and annotations.

Each module of this package lists its formats in ``FORMATS``, and is found by being here.
"""

from __future__ import annotations

import io
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Literal, Protocol

from hierfast.core.containers import Scores
from hierfast.core.files import FilePath, Workspace, is_zarr, label, open_input, require_writable
from hierfast.errors import InputError, choices
from hierfast.io.text import Columns, Table
from hierfast.ontology import Ontology

if TYPE_CHECKING:
    from hierfast.io.pairs import Pairs
    from hierfast.io.records import Records

logger = logging.getLogger(__name__)

Layout = Literal["wide", "long"]
Content = Literal["scores", "selection", "cafa", "pairs"]
"""All scores; those that a user chose to keep; a CAFA submission; or annotations."""
Ids = FilePath | Iterable[str] | None


class Evidence(IntEnum):
    """How surely a file is of a format. The best evidence wins."""

    NONE = 0
    DEFAULT = 1
    FIXED_COLUMNS = 2
    HEADER = 3
    SIGNATURE = 4

    def given(self, fits: object) -> Evidence:
        """This much if the file `fits`, and otherwise none."""
        return self if fits else Evidence.NONE


@dataclass(frozen=True)
class Source:
    """Scores in one or more batches, each with all the scores of its proteins."""

    batches: Iterable[Scores]
    layout: Layout = "wide"
    n_proteins: int | None = None
    """None where the file does not say."""
    pairs: Pairs | None = None
    """A long table's rows, with the counts of those left out."""

    @classmethod
    def of(cls, scores: Scores) -> Source:
        return cls([scores], "long" if scores.is_sparse else "wide", len(scores.proteins))


@dataclass(frozen=True)
class InputFile:
    """An open file, and what the user said about it."""

    path: FilePath
    stream: io.BufferedReader
    ontology: Ontology | None
    scored: bool
    """Whether it is read as scores, and not as annotations."""
    columns: Columns
    terms: Ids
    proteins: Ids
    start: bytes
    """The first few bytes."""

    @property
    def name(self) -> str:
        return label(self.path)

    @cached_property
    def table(self) -> Table:
        """The file as text, which is refused if it is empty."""
        roles = ["protein", "term", "score"]
        table = Table(self.stream, self.name, roles, self.ontology, self.columns)
        if not table.width:
            raise self.empty()
        return table

    def empty(self) -> InputError:
        content = "scores" if self.scored else "annotations"
        return InputError(f"{self.name} holds no {content}. Check the step that wrote it.")


@dataclass(frozen=True)
class OutputFile:
    """A file to write, and what it is to hold."""

    workspace: Workspace
    source: Source
    ontology: Ontology | None
    layout: Layout | None = None
    content: Content = "scores"
    names: bool = False
    n_jobs: int | None = None
    taxon: int | str | None = None
    """The species, for a format that records it."""


class Sink(Protocol):
    """Takes one batch or more. What it must know to resume is in its workspace's state."""

    def write(self, batch: Scores) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Format:
    """How to recognise, read and write one kind of file."""

    name: str
    """What ``--format`` calls it."""
    title: str
    """What a message calls it."""
    recognise: Callable[[InputFile], Evidence] = lambda file: Evidence.NONE
    read: Callable[[InputFile], Source | Records] | None = None
    suffixes: tuple[str, ...] = ()
    """The endings of the names that it is written for."""
    write: Callable[[OutputFile], Sink] | None = None
    is_table: bool = True
    """Whether it is a text table. Any other format is known by its first bytes."""


def formats() -> Iterator[Format]:
    """Every format. Modules load as they are reached, so a NumPy file never waits for Polars."""
    for module in iter_modules(__path__):
        yield from import_module(f"{__name__}.{module.name}").FORMATS


@contextmanager
def open_file(
    path: FilePath,
    ontology: Ontology | None,
    *,
    scored: bool,
    format: str | None = None,
    columns: Columns | None = None,
    terms: Ids = None,
    proteins: Ids = None,
) -> Iterator[Source | Records]:
    """Read a file in the `format` of this name, or else in the one that it shows."""
    if isinstance(columns, str):
        columns = [name.strip() for name in columns.split(",")]
    with open_input(os.devnull if is_zarr(path) else path) as stream:  # a store is a folder
        file = InputFile(
            path, stream, ontology, scored, columns or (), terms, proteins, stream.peek(8)
        )
        found = recognise(file) if format is None else _named(format)
        if (terms or proteins) and found.name not in ("npy", "npz", "zarr"):
            raise InputError(f"{file.name} names its own ids. Leave out --terms and --proteins.")
        assert found.read
        content = found.read(file)
        logger.info("Reading %s as %s.", file.name, found.title)
        yield content


def _named(name: str) -> Format:
    readable = {it.name: it for it in formats() if it.read}
    if str(name).lower() not in readable:
        raise InputError(f"There is no format {name!r}. {choices(name, readable)}")
    return readable[name.lower()]


def recognise(file: InputFile) -> Format:
    for candidate in formats():
        if not candidate.is_table and candidate.recognise(file):
            return candidate
    return max((it for it in formats() if it.is_table), key=lambda it: it.recognise(file))


def writer_for(path: FilePath) -> Format:
    """The format that the name `path` asks for, by default a tab-separated table."""
    name = str(path).lower().removesuffix(".gz")
    for candidate in formats():
        if name.endswith(candidate.suffixes):
            return candidate
    require_writable(path)
    return _named("long")
