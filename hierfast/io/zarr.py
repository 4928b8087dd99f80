"""Zarr stores: a group of ``scores``, ``proteins`` and ``terms``, or a bare array."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hierfast.core.containers import Scores, numbered_ids
from hierfast.core.files import FilePath, Workspace, is_zarr, readable
from hierfast.errors import InputError, MissingExtraError, counted
from hierfast.io.formats.arrays import BATCH_BYTES, require_ids
from hierfast.io.ids import read_ids
from hierfast.ontology.plan import as_ids

try:
    import zarr
except ImportError:
    raise MissingExtraError("Zarr stores", "scale") from None

_zarr: Any = zarr
_MEMBERS = {"scores", "proteins", "terms"}
_FINISHED = "hierfast_finished"
# Zarr leaves out chunks of zeros, and then nobody can tell them from lost ones.
_CONFIG = {"write_empty_chunks": True}


@dataclass(frozen=True)
class ZarrRows:
    """A batch that any worker who sees the store can load for itself."""

    name: FilePath
    array: Any
    rows: slice
    proteins: tuple[str, ...]
    terms: tuple[str, ...]

    def load(self) -> Scores:
        with readable(self.name):
            values = self.array[self.rows]
        return Scores(values, self.proteins, self.terms)


class ZarrReader:
    """The batches of a store that is known to be whole."""

    def __init__(
        self,
        path: FilePath,
        terms: FilePath | Iterable[str] | None,
        proteins: FilePath | Iterable[str] | None,
    ) -> None:
        with readable(path):
            store = _zarr.open(Path(path).resolve(), mode="r")
            members: dict[str, Any] = (
                dict(store.arrays()) if isinstance(store, zarr.Group) else {"scores": store}
            )
        if "scores" not in members or members["scores"].ndim != 2:
            raise InputError(f"{path} needs a matrix of proteins by terms, called 'scores'.")
        if store.attrs.get(_FINISHED) is False:
            raise InputError(f"{path} is unfinished. Run the command that was writing it again.")
        for name in _MEMBERS & members.keys():
            _require_chunks(members[name], path)
        self._name, self._scores = path, members["scores"]
        self.n_proteins, n_terms = self._scores.shape
        self._proteins: Any = (
            members.get("proteins") if proteins is None else read_ids(proteins, self.n_proteins)
        )
        if terms is not None:
            self._terms = read_ids(terms, n_terms)
        else:
            with readable(path):
                self._terms = _decoded(members["terms"][:]) if "terms" in members else ()
        require_ids(len(self._terms), n_terms, str(path), "terms")
        if self._proteins is not None:
            n_ids = members["proteins"].shape[0] if proteins is None else len(self._proteins)
            require_ids(n_ids, self.n_proteins, str(path), "proteins")

    def __iter__(self) -> Iterator[Scores]:
        return (part.load() for part in self.parts(0))

    def parts(self, skipped: int) -> Iterator[ZarrRows]:
        """The batches after the first `skipped`, not yet loaded."""
        fitting = max(1, BATCH_BYTES // max(1, len(self._terms) * self._scores.dtype.itemsize))
        chunk = self._scores.chunks[0]
        # Whole chunks are decoded only once, but tall ones must not fill the memory.
        step = min(max(chunk, fitting // chunk * chunk), 4 * fitting)
        for start in range(skipped * step, max(1, self.n_proteins), step):
            rows = slice(start, min(start + step, self.n_proteins))
            with readable(self._name):
                named = self._proteins
                ids = numbered_ids(start, rows.stop) if named is None else _decoded(named[rows])
            yield ZarrRows(self._name, self._scores, rows, ids, self._terms)


def _decoded(chunk: Any) -> tuple[str, ...]:
    ids = as_ids(chunk)
    "".join(ids).encode()  # fails on the half characters that damage leaves in fixed-width text
    return ids


def _require_chunks(array: Any, path: FilePath) -> None:
    # Zarr counts a stored shard as full, even where it reaches past the array's edge.
    files = np.array(array.shards or array.chunks)
    missing = int(np.prod(-(-np.array(array.shape) // files) * (files // array.chunks)))
    missing -= array.nchunks_initialized
    if missing > 0:
        raise InputError(
            f"{path} lacks {counted(missing, 'chunk')}, which would read as zeros. Copy it again "
            "or, if they are zeros, write it with config={'write_empty_chunks': True}."
        )


@dataclass(frozen=True)
class ZarrSlot:
    """The rows of the draft that one worker fills."""

    array: Any
    rows: slice

    def fill(self, values: Any) -> None:
        self.array[self.rows] = values


class ZarrSink:
    """Writes dense batches. Their number of rows in all is `n_proteins`, if that is known."""

    def __init__(self, workspace: Workspace, n_proteins: int | None) -> None:
        path = Path(workspace.path)
        if path.exists() and not (is_zarr(path) and _holds_only_scores(path)):
            raise InputError(f"{path} holds more than scores, and would be lost. Name a new store.")
        self._state, self._n_proteins = workspace.state, n_proteins or 0
        self._group = _zarr.open_group(workspace.draft("store", path), mode="a")
        self._group.attrs[_FINISHED] = False
        self._arrays: dict[str, Any] = {}
        self._reserved = self._state.setdefault("rows", 0)

    def reserve(
        self, proteins: tuple[str, ...], terms: tuple[str, ...], dtype: np.dtype[Any]
    ) -> ZarrSlot:
        """Name the next rows. Slots of equal batches share no chunk."""
        if not self._arrays:
            self._arrays = self._open(max(1, len(proteins)), terms, dtype)
        rows = slice(self._reserved, self._reserved + len(proteins))
        self._reserved = rows.stop
        for array in self._arrays.values():
            if array.shape[0] < rows.stop:
                array.resize((rows.stop, *array.shape[1:]))
        self._arrays["proteins"][rows] = np.array(proteins, np.dtypes.StringDType())
        return ZarrSlot(self._arrays["scores"], rows)

    def write(self, batch: Scores) -> None:
        proteins, terms, values = tuple(batch.proteins), tuple(batch.terms), batch.values
        step = max(1, 4 * BATCH_BYTES // max(1, len(terms) * values.itemsize))  # the tallest chunk
        for start in range(0, len(proteins) or 1, step):
            rows = slice(start, start + step)
            self.reserve(proteins[rows], terms, values.dtype).fill(values[rows])
        self.advance(len(proteins))

    def advance(self, n_proteins: int) -> None:
        """Count so many more rows as filled."""
        self._state["rows"] += n_proteins

    def close(self) -> None:
        if any(array.nchunks_initialized < array.nchunks for array in self._arrays.values()):
            raise InputError(
                "Some chunks never arrived. Every worker must see the output's folder."
            )
        self._group.attrs[_FINISHED] = True

    def _open(self, rows: int, terms: tuple[str, ...], dtype: np.dtype[Any]) -> dict[str, Any]:
        if not self._state["rows"]:
            for name, shape, chunks, kind in [
                ("terms", [len(terms)], [len(terms)], str),
                ("proteins", [self._n_proteins], [rows], str),
                # Scores hardly compress, and trying takes longer than reconciling them.
                ("scores", [self._n_proteins, len(terms)], [rows, len(terms)], dtype),
            ]:
                self._group.create_array(
                    name,
                    shape=tuple(shape),
                    chunks=tuple(chunks),
                    dtype=kind,
                    compressors=None,
                    overwrite=True,
                )
            self._group["terms"][:] = np.array(terms, np.dtypes.StringDType())
        return {name: self._group[name].with_config(_CONFIG) for name in ("scores", "proteins")}


def _holds_only_scores(path: Path) -> bool:
    with readable(path):
        store = _zarr.open(path, mode="r")
    return not isinstance(store, zarr.Group) or set(store) <= _MEMBERS
