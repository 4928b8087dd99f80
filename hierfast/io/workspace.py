"""Where output waits until it is whole, and what a killed run needs to go on."""

import fcntl
import gzip
import json
import logging
import os
import shutil
import sys
import tempfile
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

from hierfast.errors import InputError
from hierfast.io.files import FilePath, is_pipe, is_zipped, require_folder_for

logger = logging.getLogger(__name__)

SUFFIX = ".hierfast-unfinished"
_SECONDS_BETWEEN_SYNCS = 60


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
