"""Opens input files and pipes, and writes output that appears only when it is complete."""

import fcntl
import filecmp
import gzip
import io
import os
import re
import select
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any, Self, TypeGuard

from hierfast.core.parallel import require_polars, stop_if_abandoned
from hierfast.errors import InputError

FilePath = str | os.PathLike[str]
"""A path; ``-`` is standard input or output."""

MAX_LINE_BYTES = 1 << 26
MAX_WHOLE_BYTES = 1 << 30
_OTHER_FORMATS = re.compile(
    r"\.(xlsx?|ods|docx?|pdf|png|jpe?g|svg|html?|xml|jsonl?|ya?ml|obo|owl|gff3?|gpad?|fa|faa|fasta"
    r"|h5|hdf5|h5ad|mtx|mat|pkl|pickle|pt|rds|rdata|feather|arrow|db|sqlite|zip|tar|bz2|xz|zst)"
)

SUFFIX = ".hierfast-unfinished"
"""The end of the name of a folder that holds unfinished output."""

# For each enclosing `guard_inputs`, the files that were read, and the version of each.
_inputs: ContextVar[tuple[dict[Path, object], ...]] = ContextVar("inputs", default=())


def is_path(value: object) -> TypeGuard[FilePath]:
    return isinstance(value, str | os.PathLike)


def label(path: FilePath) -> str:
    """The name of `path` in messages."""
    return "standard input" if str(path) == "-" else os.fspath(path)


def suffix(path: FilePath) -> str:
    """The extension of `path` in lower case, looking past ``.gz``."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def require_writable(path: FilePath) -> None:
    """Refuse a name that promises a format that is never written."""
    if _OTHER_FORMATS.fullmatch(kind := suffix(path)):
        raise InputError(f"Cannot write {kind} files. Use .tsv or .csv, and add .gz to zip it.")


def is_zipped(path: FilePath) -> bool:
    return os.fspath(path).lower().endswith(".gz")


def is_zarr(path: FilePath) -> bool:
    """Whether `path` is an existing Zarr store, in format 2 or 3."""
    return any(Path(path, name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def require_folder_for(path: FilePath) -> Path:
    """Check that the folder of `path` exists, and return `path` with its links resolved."""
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
def guard_inputs() -> Iterator[None]:
    """Delimit a run, in which no output may replace a file that was read, or follow its change.

    Runs may be nested. An output is checked for changes only in the inputs of the innermost.
    """
    token = _inputs.set((*_inputs.get(), {}))
    try:
        yield
    finally:
        _inputs.reset(token)


def note_inputs(*paths: FilePath) -> None:
    """Tell `guard_inputs` of files that are read later, or not through `open_input`."""
    for read in _inputs.get()[-1:]:
        for path in paths:
            if not is_pipe(path) and (version := _version(file := Path(path).resolve())):
                read.setdefault(file, version)


def require_unread(path: FilePath) -> None:
    """Refuse to write over a file that this run reads, or into a store that it reads."""
    target = Path(path).resolve()
    if any(it in read for read in _inputs.get() for it in (target, *target.parents)):
        raise InputError(f"The output would replace {path}, which this run reads. Name another.")


def _require_unchanged_inputs() -> None:
    for read in _inputs.get()[-1:]:
        for path, version in read.items():
            if _version(path) not in (version, []):  # a temporary input may be gone by now
                raise InputError(
                    f"{path} changed while it was being read, so nothing was written. "
                    "Run this again once that file is complete."
                )


def _version(path: Path) -> list[tuple[int, int, int]]:
    """What changes whenever a file, or any file of a store, is written."""
    with suppress(FileNotFoundError):
        statuses = map(Path.stat, filter(Path.is_file, [path, *sorted(path.rglob("*"))]))
        return [(it.st_ino, it.st_size, it.st_mtime_ns) for it in statuses]
    return []


@contextmanager
def open_input(path: FilePath) -> Iterator[io.BufferedReader]:
    """Open `path` as a binary stream, which is unzipped if its content is gzipped."""
    note_inputs(path)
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


@contextmanager
def readable(name: FilePath, *faults: type[BaseException]) -> Iterator[None]:
    """Turn the `faults` that a library raises into an `InputError` about the file `name`.

    By default that is any exception: NumPy, zipfile and SciPy raise many kinds on damaged data.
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
    """Decode UTF-8 `data`, which starts on `first_line` of the file `name`."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise InputError(f"{name}, line {line}: not UTF-8 text. Save it as UTF-8.") from None


def read_line(stream: IO[bytes], name: str) -> bytes:
    """Read up to the next end of a line in the file `name`, within the limit on its length."""
    require_polars()  # every text table starts here, and goes on to Polars
    line = stream.readline(MAX_LINE_BYTES + 1)
    if len(line) > MAX_LINE_BYTES:
        raise InputError(f"{name} has a line of over 64 MiB, the limit. Is it the right file?")
    return line


def read_whole(path: FilePath) -> bytes:
    """Read all of a text file that cannot be streamed, such as an ontology or a list of ids."""
    parts: list[bytes] = []
    size, size_on_disk = 0, 0 if is_pipe(path) else Path(path).stat().st_size
    with open_input(path) as stream:
        # In parts, since a read allocates all the memory that it may need.
        while max(size, size_on_disk) <= MAX_WHOLE_BYTES:
            if not (part := stream.read(1 << 26)):
                return b"".join(parts)
            parts.append(part)
            size += len(part)
    raise InputError(
        f"{label(path)} is over 1 GiB, the limit for an ontology or a list of ids. "
        "Is it the right file?"
    )


class Workspace:
    """A temporary folder beside `path`. Its drafts move into place if the ``with`` succeeds.

    Attributes
    ----------
    folder : Path
        The temporary folder.
    state : dict
        What the writer must remember to resume, in plain types. See `hierfast.stream.resume`.
    replaces : list of path
        The inputs of the run that the output may take the place of.
    """

    def __init__(self, path: FilePath) -> None:
        self.path = path
        self.state: dict[str, Any] = {}
        self.replaces: list[FilePath] = []
        self._sizes: dict[str, int] = {}  # how much to keep of the drafts of an earlier run
        self._streams: dict[str, IO[bytes]] = {}
        self._targets: dict[Path, Path] = {}
        self._open_files = ExitStack()

    def __enter__(self) -> Self:
        if not (self.replaces or is_pipe(self.path)):
            require_unread(self.path)
        self._make_folder()
        # Polars raises KeyboardInterrupt and then Python does, which can skip `__exit__`.
        self._finalizer = weakref.finalize(self, self._abandon, self.folder)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        is_over = kind is not None and issubclass(kind, InputError)  # it would only fail again
        try:
            if kind is None:
                for stream in self._streams.values():
                    stream.flush()
                self._publish()
                is_over = True
        except InputError:
            is_over = True
            raise
        finally:
            if is_over:  # while any lock is still held, so that no other run has moved in
                self._finalizer.detach()
                self._vacate()
            with suppress(OSError):  # a full disk fails again on closing
                self._open_files.close()
            if is_over:
                shutil.rmtree(self.folder, ignore_errors=True)
            else:
                self._finalizer()

    def open(self, name: str, target: FilePath | None = None) -> IO[bytes]:
        """Open a draft to append to, which becomes `target` if there is one.

        A `target` that is a pipe is written directly.
        """
        stream: IO[bytes]
        if str(target) == "-":
            stream = sys.stdout.buffer
        elif target is not None and is_pipe(target):
            stream = self._open_files.enter_context(Path(target).open("ab"))  # noqa: SIM115
        else:
            if target is not None and Path(target).is_dir():
                raise InputError(f"{target} is a folder. Name a file to write.")
            draft = self.folder / name if target is None else self.draft(name, target)
            draft.touch()
            stream = self._open_files.enter_context(draft.open("r+b"))
            size = stream.seek(self._sizes.get(name, 0))
            if draft.stat().st_size > size:  # ext4 syncs a file that was ever truncated to 0
                stream.truncate()
        self._streams[name] = stream
        return stream

    def draft(self, name: str, target: FilePath) -> Path:
        """Return the path at which to make a file or folder that becomes `target`."""
        self._targets[self.folder / name] = Path(target).resolve()
        return self.folder / name

    def _make_folder(self) -> None:
        if is_pipe(self.path):
            self.folder = Path(tempfile.mkdtemp())
        else:
            target = require_folder_for(self.path)
            self.folder = Path(tempfile.mkdtemp(SUFFIX, f"{target.name[:200]}.", target.parent))

    def _publish(self) -> None:
        _require_unchanged_inputs()
        replaceable = [Path(it).resolve() for it in self.replaces]
        for draft, target in list(self._targets.items())[1:]:  # the files beside the main one
            is_same = target.is_file() and filecmp.cmp(draft, target, shallow=False)
            if not (is_same or target in replaceable):
                require_unread(target)
        with _one_writer(self.folder.parent) if len(self._targets) > 1 else ExitStack():
            for draft, target in reversed(self._targets.items()):  # the main file last
                if target.exists():
                    shutil.copymode(target, draft)
                if target.is_dir():
                    target.replace(self.folder / "replaced")
                draft.replace(target)

    def _vacate(self) -> None:
        """Free the name of the folder, if other runs use the same one."""

    @staticmethod
    def _abandon(folder: Path) -> None:
        """Deal with the folder of a run that failed or was interrupted."""
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _one_writer(folder: Path) -> Iterator[None]:
    """Keep other threads and processes from moving files that belong together into `folder`."""
    with ExitStack() as stack:
        with suppress(OSError):  # some cluster file systems have no locks
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a fork may hold a copy
        yield


@contextmanager
def open_output(path: FilePath) -> Iterator[IO[bytes]]:
    """Open a stream whose bytes appear at `path` whole or not at all; gzipped for ``.gz``."""
    with Workspace(path) as workspace, ExitStack() as stack:
        stream: Any = workspace.open("output", path)
        if is_zipped(path):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 2, stream, mtime=0))
        yield stream


class _Pipe(io.RawIOBase):
    """Polls a pipe, so that Ctrl-C stops a read on any thread even if the writer has stalled."""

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
    """A gzip stream whose errors name the file, wherever it is read."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._source, self._name = gzip.GzipFile(fileobj=stream), name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with readable(self._name, EOFError, gzip.BadGzipFile, zlib.error):
            return self._source.readinto(memoryview(buffer)[: 1 << 22])

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(1 << 24), b""))
