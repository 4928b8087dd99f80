"""Tells whether two runs are the same, so that one may finish the other."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hierfast.ontology import Ontology


def fingerprint(*values: Any) -> str:
    """A digest of settings. A `Path` stands for its files' sizes and times of change."""
    digest = hashlib.sha256()
    for piece in _pieces(values):
        digest.update(repr(piece).encode() if not isinstance(piece, bytes) else piece)
    return digest.hexdigest()


def _pieces(value: Any) -> Iterator[object]:
    yield type(value).__name__
    if isinstance(value, PathLike):
        for file in [Path(value), *sorted(Path(value).rglob("*"))]:
            status = file.stat() if file.is_file() else None
            yield status and (file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield value.dtype.str, value.shape
        yield value.tobytes()
    elif isinstance(value, list | tuple) and set(map(type, value)) <= {str}:
        yield "\n".join(value)
    elif (parts := _parts(value)) is not None:
        for part in parts:
            yield from _pieces(part)
    else:
        # A user's function may read variables that have changed, so it never matches.
        yield os.urandom(16) if callable(value) else value


def _parts(value: Any) -> Any:
    if isinstance(value, Ontology):
        keys = value.known_ids
        return value.terms, value.names, value.aspects, value.parent_csr, keys, value.locate(keys)
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    if hasattr(value, "indptr"):
        return value.indptr, value.indices, value.data
    if isinstance(value, Mapping) or hasattr(value, "items"):
        return [tuple(map(str, value.keys())), tuple(it for _, it in value.items())]
    if hasattr(value, "tolist") and np.ndim(value):
        return value.tolist()
    return value if isinstance(value, list | tuple) else None
