"""Opens the files that users name, and publishes output only when it is whole."""

import fcntl
import gzip
import io
import json
import logging
import os
import select
import shutil
import sys
import tempfile
import time
import weakref
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeGuard

from hierfast.core.parallel import stop_if_abandoned
from hierfast.errors import InputError

FilePath = str | os.PathLike[str]
"""A path; ``-`` is standard input or output."""

MAX_LINE_BYTES = 1 << 26
MAX_WHOLE_BYTES = 1 << 30

logger = logging.getLogger(__name__)

SUFFIX = ".hierfast-unfinished"
_SECONDS_BETWEEN_SYNCS = 60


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


class Workspace:
    """A folder beside `path` whose drafts move into place when the ``with`` block ends well.

    Drafts are only ever appended to, so a checkpoint is their lengths and `state`.
    Given a `fingerprint` of the run, the folder outlasts any failure but bad input,
    and the next run with that fingerprint starts from its last checkpoint. With
    `insist`, a checkpoint of another run is an error and is left alone.

    Attributes
    ----------
    folder : Path
    state : dict
        Whatever else the writer must remember, as plain types.
    """

    def __init__(
        self, path: FilePath, fingerprint: Mapping[str, Any] | None = None, insist: bool = False
    ) -> None:
        self.path = path
        self.state: dict[str, Any] = {}
        self._fingerprint = None if is_pipe(path) else fingerprint
        self._insist = insist
        self._sizes: dict[str, int] = {}
        self._streams: dict[str, IO[bytes]] = {}
        self._moves: dict[Path, Path] = {}
        self._synced = time.monotonic()
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._make_folder()
        # Polars raises KeyboardInterrupt and then Python does, which can skip `__exit__`.
        self._left_behind = weakref.finalize(self, _remove_unless_resumable, self.folder)
        return self

    def _make_folder(self) -> None:
        if is_pipe(self.path):
            self.folder = Path(tempfile.mkdtemp())
            return
        target = require_folder_for(self.path)
        if self._fingerprint is None:
            self.folder = Path(tempfile.mkdtemp(SUFFIX, f"{target.name[:200]}.", target.parent))
            return
        self.folder = target.with_name(target.name[:230] + SUFFIX)
        self.folder.mkdir(0o700, exist_ok=True)
        with ExitStack() as unless_ready:
            _lock(unless_ready.enter_context((self.folder / "lock").open("w")), self.path)
            self._restore()
            self._cleanup = unless_ready.pop_all()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        finished = False
        try:
            if kind is None:
                self._publish()
                finished = True
        finally:
            with suppress(OSError):  # a full disk fails again on closing
                self._cleanup.close()
            is_hopeless = kind is not None and issubclass(kind, InputError)
            if finished or is_hopeless:
                self._left_behind.detach()
                shutil.rmtree(self.folder, ignore_errors=True)
            else:
                self._left_behind()

    def open(self, name: str, target: FilePath | None = None) -> IO[bytes]:
        """A draft to append to, which becomes `target` if there is one."""
        stream: IO[bytes]
        if str(target) == "-":
            stream = sys.stdout.buffer
        elif target is not None and is_pipe(target):
            stream = self._cleanup.enter_context(Path(target).open("ab"))  # noqa: SIM115
        else:
            if target is not None and Path(target).is_dir():
                raise InputError(f"{target} is a folder. Name a file to write.")
            draft = self.folder / name if target is None else self.draft(name, target)
            draft.touch()
            stream = self._cleanup.enter_context(draft.open("r+b"))
            size = stream.seek(self._sizes.get(name, 0))
            if draft.stat().st_size > size:  # ext4 syncs a file that was ever truncated to 0
                stream.truncate()
        self._streams[name] = stream
        return stream

    def draft(self, name: str, target: FilePath) -> Path:
        """The place for a file or folder that becomes `target`."""
        self._moves[self.folder / name] = Path(target).resolve()
        return self.folder / name

    def checkpoint(self) -> None:
        """Record that everything written so far is good.

        What the system holds for the disk survives the process, but not the machine.
        So a record counts only until a reboot, unless it was made after a sync.
        """
        if self._fingerprint is None:
            return
        for name, stream in self._streams.items():
            stream.flush()
            self._sizes[name] = stream.tell()
        record = {"run": self._fingerprint, "sizes": self._sizes, "state": self.state}
        self._record("progress.json", record | {"boot": _boot()})
        if time.monotonic() - self._synced > _SECONDS_BETWEEN_SYNCS:
            for path in self.folder.rglob("*"):
                with suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
                    os.fsync(file.fileno())
            self._record("synced.json", record)
            self._synced = time.monotonic()

    def _record(self, name: str, record: dict[str, Any]) -> None:
        (self.folder / "record").write_text(json.dumps(record))
        (self.folder / "record").replace(self.folder / name)

    def _restore(self) -> None:
        record = self._last_record()
        if record is not None:
            changed = [
                key for key, it in (self._fingerprint or {}).items() if record["run"].get(key) != it
            ]
            if not changed:
                self._sizes, self.state = record["sizes"], record["state"]
                return
            reason = f"Cannot resume {self.path}: the {' and the '.join(changed)} changed."
            if self._insist:
                raise InputError(f"{reason} Leave out --resume to start over.")
            logger.warning("%s Starting over.", reason)
        for path in self.folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name != "lock":
                path.unlink()

    def _last_record(self) -> Any:
        for name in ("progress.json", "synced.json"):
            with suppress(OSError, ValueError):
                record = json.loads((self.folder / name).read_text())
                sizes = record["sizes"].items()
                is_whole = all((self.folder / it).stat().st_size >= size for it, size in sizes)
                if is_whole and record.get("boot") in (None, _boot()):
                    return record
        return None

    def _publish(self) -> None:
        for stream in self._streams.values():
            stream.flush()
        for name in ("progress.json", "synced.json"):
            (self.folder / name).unlink(missing_ok=True)
        for draft, target in reversed(self._moves.items()):  # the main file last
            if target.exists():
                shutil.copymode(target, draft)
            if target.is_dir():
                target.replace(self.folder / "replaced")
            draft.replace(target)


@contextmanager
def open_output(path: FilePath) -> Iterator[IO[bytes]]:
    """A stream whose bytes appear at `path` whole or not at all; gzipped for ``.gz``."""
    with Workspace(path) as workspace, ExitStack() as stack:
        stream: Any = workspace.open("output", path)
        if is_zipped(path):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 2, stream, mtime=0))
        yield stream


def _remove_unless_resumable(folder: Path) -> None:
    if (folder / "progress.json").exists():
        logger.warning("Run this again to resume it, or delete %s.", folder)
    else:
        shutil.rmtree(folder, ignore_errors=True)


def _lock(file: IO[str], path: FilePath) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"Another run is writing {path}. Wait for it, or name another.") from None
    except OSError:
        pass  # some cluster file systems have no locks


def _boot() -> str:
    """What tells this start of this machine from any other."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{os.uname().nodename} {(time.time() - time.monotonic()) // 60}"
