"""What lets a killed run go on: checkpoints, and the fingerprint that identifies a run."""

import fcntl
import hashlib
import io
import json
import logging
import os
import pickle
import shutil
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from hierfast.core.files import SUFFIX, FilePath, Workspace, require_folder_for
from hierfast.errors import InputError
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

_LATEST, _SYNCED = "progress.json", "synced.json"
_SECONDS_BETWEEN_SYNCS = 60


def fingerprint(*values: object) -> str:
    """Hash some settings by value. A `Path` stands for its files' sizes and times of change."""
    pickled = io.BytesIO()
    pickler = _ValuePickler(pickled, protocol=4)
    pickler.fast = True  # no references back, so the identity of objects does not matter
    pickler.dump(values)
    return hashlib.sha256(pickled.getbuffer()).hexdigest()


class _ValuePickler(pickle.Pickler):
    """Pickles only what objects hold, and not what they have cached. Nothing loads the result."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            return NotImplemented
        return tuple, ([type(value).__name__, _contents(value)],)


def _contents(value: Any) -> object:
    if isinstance(value, os.PathLike):
        files = filter(Path.is_file, [Path(value), *sorted(Path(value).rglob("*"))])
        statuses = ((file.name, file.stat()) for file in files)
        return [(name, it.st_size, it.st_mtime_ns, it.st_ctime_ns) for name, it in statuses]
    if isinstance(value, Ontology):
        return value.arguments()
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.dtype.str, value.shape, value.tobytes()
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    if hasattr(value, "indptr"):
        return value.indptr, value.indices, value.data
    if hasattr(value, "items"):
        return list(value.items())
    if hasattr(value, "tolist"):
        return value.tolist()
    # Anything else never matches. A user's function, say, may read variables that have changed.
    return list(value) if isinstance(value, Collection) else os.urandom(16)


class ResumableWorkspace(Workspace):
    """A workspace that is kept after any failure but bad input, for the same run to go on in.

    Drafts are only ever appended to, so a checkpoint is just their lengths and `state`.

    Parameters
    ----------
    path : path
        The output, which must not be a pipe.
    run : mapping of str to str
        The fingerprint of each thing that must be unchanged, under the name that messages use.
    must_resume : bool
        Raise an error at a checkpoint of another run, rather than start over.
    """

    def __init__(self, path: FilePath, run: Mapping[str, str], must_resume: bool) -> None:
        super().__init__(path)
        self._run, self._must_resume = run, must_resume
        self._last_sync = time.monotonic()

    def checkpoint(self) -> None:
        """Record that everything written so far is good.

        Syncing every batch to disk would slow the run, and so there are two records. The
        latest one relies on the system's cache, which outlives the process but not a reboot.
        The synced one is at most a minute old, and is valid on any machine at any time.
        """
        for name, stream in self._streams.items():
            stream.flush()
            self._sizes[name] = stream.tell()
        record = {"run": self._run, "sizes": self._sizes, "state": self.state}
        self._write_record(_LATEST, record | {"boot": _boot_id()})
        if time.monotonic() - self._last_sync > _SECONDS_BETWEEN_SYNCS:
            for path in self.folder.rglob("*"):
                with suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
                    os.fsync(file.fileno())
            self._write_record(_SYNCED, record)
            self._last_sync = time.monotonic()

    def _make_folder(self) -> None:
        target = require_folder_for(self.path)
        self.folder = target.with_name(target.name[:230] + SUFFIX)
        self.folder.mkdir(0o700, exist_ok=True)
        with ExitStack() as on_failure:
            try:
                lock = on_failure.enter_context((path := self.folder / "lock").open("w"))
                _take_lock(lock, path)
            except (BlockingIOError, FileNotFoundError):
                raise InputError(
                    f"Another run is writing {self.path}. Wait for it, or name another."
                ) from None
            self._restore()
            self._open_files = on_failure.pop_all()

    def _restore(self) -> None:
        """Take up the last checkpoint if it is this run's, and otherwise empty the folder."""
        if record := self._read_record():
            changed = [key for key, it in self._run.items() if record["run"].get(key) != it]
            if not changed:
                self._sizes, self.state = record["sizes"], record["state"]
                return
            reason = f"Cannot resume {self.path}: the {' and the '.join(changed)} changed."
            if self._must_resume:
                raise InputError(f"{reason} Leave out --resume to start over.")
            logger.warning("%s Starting over.", reason)
        for path in self.folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name != "lock":
                path.unlink()

    def _read_record(self) -> Any:
        for name in (_LATEST, _SYNCED):
            with suppress(OSError, ValueError):
                record = json.loads((self.folder / name).read_text())
                sizes = record["sizes"].items()
                is_complete = all((self.folder / it).stat().st_size >= size for it, size in sizes)
                if is_complete and record.get("boot") in (None, _boot_id()):
                    return record
        return None

    def _write_record(self, name: str, record: dict[str, Any]) -> None:
        (self.folder / "record").write_text(json.dumps(record))
        (self.folder / "record").replace(self.folder / name)

    def _publish(self) -> None:
        for name in (_LATEST, _SYNCED):  # they would describe drafts that have moved
            (self.folder / name).unlink(missing_ok=True)
        super()._publish()

    def _vacate(self) -> None:
        with suppress(OSError):
            self.folder = self.folder.rename(self.folder.with_name(os.urandom(8).hex() + SUFFIX))

    @staticmethod
    def _abandon(folder: Path) -> None:
        if (folder / _LATEST).exists():
            logger.warning("Run this again to resume it, or delete %s.", folder)
        else:
            Workspace._abandon(folder)


def _take_lock(lock: IO[str], path: Path) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return  # some cluster file systems have no locks
    if not os.path.samestat(os.fstat(lock.fileno()), path.stat()):
        raise BlockingIOError  # its last holder took the folder away, and this is a third run's


def _boot_id() -> str:
    """What tells this boot of this machine from any other."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{os.uname().nodename} {(time.time() - time.monotonic()) // 60}"
