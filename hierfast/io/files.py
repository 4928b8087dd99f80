"""Opens what users name: files, gzipped files and pipes."""

import gzip
import io
import os
import select
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Literal, TypeGuard

from hierfast._kernels.threads import stop_if_abandoned
from hierfast.errors import InputError

FilePath = str | os.PathLike[str]
"""A path; ``-`` is standard input or output."""

MAX_LINE_BYTES = 1 << 26
MAX_WHOLE_BYTES = 1 << 30


def is_path(value: object) -> TypeGuard[FilePath]:
    return isinstance(value, str | os.PathLike)


def label(path: FilePath) -> str:
    """What messages call `path`."""
    return "standard input" if str(path) == "-" else os.fspath(path)


def suffix(path: FilePath) -> str:
    """The extension of `path` in lower case, looking past ``.gz``."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def separator_for(path: FilePath) -> str:
    """What divides the fields of a table that is written to `path`.

    A name that promises a format that is never written is refused.
    """
    if (kind := suffix(path)) in (".xlsx", ".xls", ".zip", ".bz2", ".xz", ".zst"):
        raise InputError(f"Cannot write {kind} files. Use .tsv or .csv, and add .gz to zip it.")
    return "," if kind == ".csv" else "\t"


def is_zipped(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def is_zarr(path: FilePath) -> bool:
    """Whether `path` is an existing Zarr store, in format 2 or 3."""
    return any(Path(path, name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def require_folder_for(path: FilePath) -> Path:
    """`path` with its links followed, once its folder is known to exist."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}. Make it first.")
    return target


def is_pipe(path: FilePath) -> bool:
    """Whether `path` is a stream, which can be neither read twice nor replaced."""
    file = Path(path)
    if str(path) == "-" or file.parent in (Path("/dev"), Path("/dev/fd")):
        return True
    return file.is_fifo() or file.is_char_device()


@contextmanager
def open_input(path: FilePath) -> Iterator[io.BufferedReader]:
    """The bytes of `path`, unzipped if they are gzipped."""
    with ExitStack() as stack:
        stream: Any = sys.stdin.buffer
        if str(path) != "-":
            stream = stack.enter_context(Path(path).open("rb"))
        if not stream.seekable():
            stream = _Pipe(stream)
        if not hasattr(stream, "peek"):
            stream = io.BufferedReader(stream)
        if stream.peek(1).startswith(b"\x1f"):
            stream = stack.enter_context(io.BufferedReader(_Unzipped(stream, label(path))))
        yield stream


def format_of(stream: io.BufferedReader) -> Literal["npy", "npz", "parquet", "text"]:
    """What the first bytes of `stream` say that it holds. They stay unread."""
    start = stream.peek(6)
    if start.startswith(b"\x93NUMPY"):
        return "npy"
    if start.startswith(b"PK\x03\x04"):
        return "npz"
    return "parquet" if start.startswith(b"PAR1\x15") else "text"  # PAR1 alone is a gene


class _Pipe(io.RawIOBase):
    """A pipe that any thread stops waiting for on Ctrl-C, though the writer has stalled."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._source, self._watch = stream, select.poll()
        self._watch.register(stream, select.POLLIN)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._watch.poll(100):  # milliseconds
            stop_if_abandoned()
        return self._source.readinto1(buffer)


class _Unzipped(io.RawIOBase):
    """Gzip whose faults name their file, wherever the read happens."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._source, self._name = gzip.GzipFile(fileobj=stream), name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with readable(self._name, EOFError, gzip.BadGzipFile, zlib.error):
            return self._source.readinto(memoryview(buffer)[: 1 << 22])

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(1 << 24), b""))


@contextmanager
def readable(name: FilePath, *faults: type[BaseException]) -> Iterator[None]:
    """Blame the file `name` for the `faults` that a library raises while it reads it.

    By default that is all: NumPy, zipfile and SciPy raise a dozen kinds on damaged bytes.
    """
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(f"{name} is damaged, or too large for the memory ({error}).") from None
    except faults or Exception as error:  # noqa: B030
        cause = str(error).partition("\n")[0]
        if "Object arrays" in cause:
            raise InputError(
                f"{name} holds Python objects, and loading those can run code. "
                "Save ids as text, with np.array(ids, dtype=str)."
            ) from None
        raise InputError(
            f"{name} is truncated or damaged ({cause}). Copy, download or save it again."
        ) from None


def decode(data: bytes, name: str, first_line: int = 1) -> str:
    """`data`, which starts on `first_line` of the file `name`, as text."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise InputError(f"{name}, line {line}: not UTF-8 text. Save it as UTF-8.") from None


def read_line(stream: IO[bytes], name: str) -> bytes:
    """The next line of the file `name`, or the rest of this one."""
    line = stream.readline(MAX_LINE_BYTES + 1)
    if len(line) > MAX_LINE_BYTES:
        raise InputError(f"{name} has a line of over 64 MiB, the limit. Is it the right file?")
    return line


def read_whole(path: FilePath) -> bytes:
    """All of a text file that cannot be streamed, such as an ontology or a list of ids."""
    parts: list[bytes] = []
    size, size_on_disk = 0, 0 if is_pipe(path) else Path(path).stat().st_size
    with open_input(path) as stream:
        # In parts, since a read sets aside all the memory that it may need.
        while max(size, size_on_disk) <= MAX_WHOLE_BYTES:
            if not (part := stream.read(1 << 26)):
                return b"".join(parts)
            parts.append(part)
            size += len(part)
    raise InputError(
        f"{label(path)} is over 1 GiB, the limit for an ontology or a list of ids. "
        "Is it the right file?"
    )
