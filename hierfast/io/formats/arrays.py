"""Matrices in binary files: ``.npy`` with lists of ids beside it, ``.npz``, and Zarr stores."""

import json
from collections.abc import Callable, Iterator
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from hierfast.core.batches import row_slices
from hierfast.core.containers import Scores, as_dense, numbered_ids
from hierfast.core.files import FilePath, Workspace, is_pipe, is_zarr, is_zipped, readable
from hierfast.errors import InputError
from hierfast.io.formats import Evidence, Format, Ids, InputFile, OutputFile, Sink, Source
from hierfast.io.ids import id_file, read_ids, write_ids
from hierfast.ontology.plan import as_ids

BATCH_BYTES = 1 << 25


def as_text(ids: np.ndarray, name: FilePath) -> tuple[str, ...]:
    """The ids that an array of the file `name` holds."""
    with readable(name, UnicodeDecodeError):
        return as_ids(ids.ravel().tolist())


def _as_matrix(shape: tuple[int, ...], dtype: np.dtype[Any], name: str) -> tuple[int, int]:
    if dtype.kind not in "biuf":
        raise InputError(f"{name} holds {dtype}, not numbers. Save a matrix of scores.")
    if len(shape) not in (1, 2):
        raise InputError(f"{name} has shape {shape}. Save a matrix of proteins by terms.")
    if min(shape) < 0:
        raise InputError(f"{name} is damaged: its shape is {shape}. Save it again.")
    return (shape[0] if len(shape) == 2 else 1), shape[-1]


def require_ids(n_ids: int, expected: int, name: str, axis: str) -> None:
    if n_ids != expected:
        raise InputError(
            f"{name} has {expected:,} {'rows' if axis == 'proteins' else 'columns'}, but "
            f"{n_ids:,} {axis} are named. Give a file of one id for each, with --{axis}."
        )


def _read_npz(file: InputFile) -> Source:
    """The arrays ``scores``, ``terms`` and ``proteins``; files or lists may supply the ids."""
    stream, name, terms, proteins = file.stream, file.name, file.terms, file.proteins
    with readable(name), np.load(stream if stream.seekable() else BytesIO(stream.read())) as npz:
        arrays = {key: np.asarray(npz[key]) for key in {"scores", "terms", "proteins"} & {*npz}}
        held = ", ".join(npz)
    if "scores" not in arrays or not ("terms" in arrays or terms is not None):
        raise InputError(
            f"{name} holds the arrays {held}. It needs 'scores', 'terms' and, to name the rows, "
            "'proteins'."
        )
    shape = _as_matrix(arrays["scores"].shape, arrays["scores"].dtype, name)
    ids = []
    for axis, path, size in zip(("proteins", "terms"), (proteins, terms), shape, strict=True):
        if axis in arrays:
            ids.append(as_text(arrays[axis], name))
            if path is not None and read_ids(path, size) != ids[-1]:
                raise InputError(f"{name} names its own {axis}, and those given differ. Omit them.")
        else:
            ids.append(numbered_ids(0, size) if path is None else read_ids(path, size))
        require_ids(len(ids[-1]), size, name, axis)
    return Source.of(Scores(arrays["scores"].reshape(shape), *ids))


class _NpyReader:
    """A ``.npy`` file, read in batches of rows so that memory stays flat."""

    def __init__(self, file: InputFile) -> None:
        self._stream, self._name = stream, name = file.stream, file.name
        with readable(name):
            old = npy_format.read_magic(stream) == (1, 0)
            read = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
            shape, self._by_column, self._dtype = read(stream)
        self.n_proteins, n_terms = _as_matrix(shape, self._dtype, name)
        self._terms = _ids_beside(file, file.terms, "terms", n_terms) or ()
        self._proteins = _ids_beside(file, file.proteins, "proteins", self.n_proteins)
        require_ids(len(self._terms), n_terms, name, "terms")
        if self._proteins is not None:
            require_ids(len(self._proteins), self.n_proteins, name, "proteins")

    def __iter__(self) -> Iterator[Scores]:
        return self.parts(0)

    def parts(self, skipped: int) -> Iterator[Scores]:
        """The batches after the first `skipped`."""
        n_terms, size = len(self._terms), self._dtype.itemsize
        step = max(1, BATCH_BYTES // max(1, n_terms * size))
        if self._by_column and not self._stream.seekable():
            step = max(1, self.n_proteins)
        origin = self._stream.tell() if self._stream.seekable() else 0
        if skipped and not self._stream.seekable():
            yield from islice(self.parts(0), skipped, None)
            return
        if skipped:
            self._stream.seek(origin + skipped * step * n_terms * size)
        for start in range(skipped * step, max(1, self.n_proteins), step):
            stop = min(start + step, self.n_proteins)
            values = np.empty((stop - start, n_terms), self._dtype, "F" if self._by_column else "C")
            if self._by_column and step < self.n_proteins:
                for column in range(n_terms):
                    self._stream.seek(origin + (column * self.n_proteins + start) * size)
                    self._fill(values[:, column])
            else:
                self._fill(values.ravel("K"))
            proteins = self._proteins[start:stop] if self._proteins else numbered_ids(start, stop)
            yield Scores(values, proteins, self._terms)

    def _fill(self, values: np.ndarray) -> None:
        stream: Any = self._stream
        if stream.readinto(values.view(np.uint8)) < values.nbytes:
            raise InputError(f"{self._name} is truncated: scores are missing. Copy it again.")


def _ids_beside(file: InputFile, given: Ids, axis: str, size: int) -> tuple[str, ...] | None:
    if given is None and id_file(file.path, axis).is_file():
        given = id_file(file.path, axis)
    return None if given is None else read_ids(given, size)


def _read_npy(file: InputFile) -> Source:
    reader = _NpyReader(file)
    return Source(reader, n_proteins=reader.n_proteins)


def _read_zarr(file: InputFile) -> Source:
    from hierfast.io.zarr import ZarrReader

    reader = ZarrReader(file.path, file.terms, file.proteins)
    return Source(reader, n_proteins=reader.n_proteins)


def _npy_header(dtype: np.dtype[Any], n_proteins: int, n_terms: int) -> bytes:
    """NumPy pads it so that its length does not depend on the number of rows."""
    header = BytesIO()
    descr = npy_format.dtype_to_descr(dtype)
    fields = {"descr": descr, "fortran_order": False, "shape": (n_proteins, n_terms)}
    npy_format.write_array_header_1_0(header, fields)
    return header.getvalue()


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
            self._stream.write(_npy_header(self._dtype, 0, len(batch.terms)))
        self._stream.write(np.ascontiguousarray(batch.values, self._dtype).ravel().data)
        state["rows"] += len(batch.proteins)

    def close(self) -> None:
        self._stream.seek(0)
        self._stream.write(
            _npy_header(self._dtype, self._workspace.state["rows"], len(self._terms))
        )
        self._stream.flush()


class _NpySink(_Matrix):
    """The matrix, and beside it the ids that the format cannot hold."""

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


class _NpzSink(_Matrix):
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


class Densified:
    """Feeds `sink` dense rows, a few at a time."""

    def __init__(self, sink: Sink) -> None:
        self._sink, self.close = sink, sink.close

    def write(self, batch: Scores) -> None:
        step = BATCH_BYTES // 8 // max(1, len(batch.terms)) if batch.is_sparse else None
        for rows in row_slices(len(batch.proteins), step=step):
            self._sink.write(
                Scores(as_dense(batch.values[rows]), batch.proteins[rows], batch.terms)
            )


def _open_zarr(file: OutputFile) -> Sink:
    from hierfast.io.zarr import ZarrSink

    return ZarrSink(file.workspace, file.source.n_proteins)


def _matrix_format(
    name: str,
    title: str,
    is_one: Callable[[InputFile], bool],
    read: Callable[[InputFile], Source],
    open_sink: Callable[[OutputFile], Sink],
) -> Format:
    def checked_read(file: InputFile) -> Source:
        if file.columns or not is_one(file):
            raise InputError(
                f"{file.name} must be {title}, without --columns, to be read as {name}."
            )
        return read(file)

    def write(file: OutputFile) -> Sink:
        if file.layout == "long" or file.names or file.content == "cafa":
            raise InputError(f"A .{name} file holds a bare matrix. For a long table, write .tsv.")
        if is_zipped(file.workspace.path):
            raise InputError(f"Only text can be zipped, not .{name}. Leave out .gz.")
        sink = open_sink(file)
        # A cluster's workers write dense batches straight into a Zarr store.
        return sink if name == "zarr" and file.source.layout == "wide" else Densified(sink)

    def recognise(file: InputFile) -> Evidence:
        return Evidence.SIGNATURE.given(is_one(file))

    return Format(name, title, recognise, checked_read, (f".{name}",), write, is_table=False)


FORMATS = [
    _matrix_format(
        "npy",
        "a NumPy matrix",
        lambda file: file.start.startswith(b"\x93NUMPY"),
        _read_npy,
        lambda file: _NpySink(file.workspace),
    ),
    _matrix_format(
        "npz",
        "a NumPy archive",
        lambda file: file.start.startswith(b"PK\x03\x04"),
        _read_npz,
        lambda file: _NpzSink(file.workspace),
    ),
    _matrix_format("zarr", "a Zarr store", lambda file: is_zarr(file.path), _read_zarr, _open_zarr),
]
