"""Opens what users name: files, gzipped files and pipes."""

import gzip
import io
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TypeGuard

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
        if not hasattr(stream, "peek"):
            stream = io.BufferedReader(stream)
        if stream.peek(1).startswith(b"\x1f"):
            stream = stack.enter_context(io.BufferedReader(_Unzipped(stream, label(path))))
        yield stream


class _Unzipped(io.RawIOBase):
    """Gzip whose faults name their file, wherever the read happens."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._source, self._name = gzip.GzipFile(fileobj=stream), name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._source.readinto(memoryview(buffer)[: 1 << 22])
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(
                f"{self._name} is truncated or damaged ({error}). Copy or download it again."
            ) from None

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(1 << 24), b""))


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


def read_lines(path: FilePath) -> list[str]:
    """The stripped lines of a small text file, without blank ones and ``#`` comments."""
    lines = map(str.strip, decode(read_whole(path), label(path)).splitlines())
    return [line for line in lines if line and not line.startswith("#")]


@contextmanager
def open_output(path: FilePath) -> Iterator[IO[bytes]]:
    """A stream whose bytes appear at `path` whole or not at all; gzipped for ``.gz``."""
    with ExitStack() as stack:
        stream: Any = sys.stdout.buffer
        if str(path) != "-":
            draft = Path(path) if is_pipe(path) else stack.enter_context(_replacing(path))
            stream = stack.enter_context(draft.open("ab" if is_pipe(path) else "wb"))
        if is_zipped(path):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 2, stream, mtime=0))
        yield stream
        stream.flush()


@contextmanager
def _replacing(path: FilePath) -> Iterator[Path]:
    """A draft beside `path` that takes its place if all goes well."""
    target = require_folder_for(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    draft = target.with_name(f".{target.name[:200]}.{os.urandom(4).hex()}.part")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
