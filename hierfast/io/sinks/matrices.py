"""Writes dense batches as ``.npy`` and ``.npz`` files."""

import json

import numpy as np

from hierfast.errors import InputError
from hierfast.io.files import is_pipe
from hierfast.io.ids import id_file, write_ids
from hierfast.io.scores.npy import npy_header
from hierfast.io.workspace import Workspace
from hierfast.labelled import Scores


class _Matrix:
    """A draft in the ``.npy`` format, whose header gets its number of rows at the end."""

    def __init__(self, workspace: Workspace, is_output: bool) -> None:
        self._workspace = workspace
        self._stream = workspace.open("scores.npy", workspace.path if is_output else None)
        workspace.state.setdefault("rows", 0)

    def write(self, batch: Scores) -> None:
        state = self._workspace.state
        self._terms = batch.terms
        self._dtype = np.dtype(state.setdefault("dtype", batch.values.dtype.str))
        if not self._stream.tell():
            self._stream.write(npy_header(self._dtype, 0, len(batch.terms)))
        self._stream.write(np.ascontiguousarray(batch.values, self._dtype).ravel().data)
        state["rows"] += len(batch.proteins)

    def close(self) -> None:
        self._stream.seek(0)
        self._stream.write(npy_header(self._dtype, self._workspace.state["rows"], len(self._terms)))
        self._stream.flush()


class NpySink(_Matrix):
    """The matrix, and beside it the ids that the format has no place for."""

    def __init__(self, workspace: Workspace) -> None:
        if is_pipe(workspace.path):
            raise InputError(
                f"Cannot write {workspace.path}: a .npy file cannot be piped. Use .npz."
            )
        super().__init__(workspace, is_output=True)
        self._proteins = workspace.open("proteins", id_file(workspace.path, "proteins"))

    def write(self, batch: Scores) -> None:
        super().write(batch)
        write_ids(self._proteins, batch.proteins)

    def close(self) -> None:
        super().close()
        write_ids(
            self._workspace.open("terms", id_file(self._workspace.path, "terms")), self._terms
        )


class NpzSink(_Matrix):
    def __init__(self, workspace: Workspace) -> None:
        self._output = workspace.open("output", workspace.path)
        super().__init__(workspace, is_output=False)
        self._proteins = workspace.open("proteins")

    def write(self, batch: Scores) -> None:
        super().write(batch)
        self._proteins.write(json.dumps(batch.proteins).encode() + b"\n")

    def close(self) -> None:
        super().close()
        self._proteins.seek(0)
        np.savez(
            self._output,
            scores=np.load(self._workspace.folder / "scores.npy", mmap_mode="r"),
            proteins=np.array([it for line in self._proteins for it in json.loads(line)], str),
            terms=np.array(self._terms, str),
        )
