"""The file that a trained model is kept in.

It is an ``.npz`` archive. The member ``contents`` is JSON text that gives the format's
version, the kind of model and its fields, in which each array is replaced by the name of the
member that holds it. Loading a model never runs code from the file.

A model's ``versions`` stand beside its fields, where releases that know of none ignore them.
"""

import io
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array

from hierfast.core.containers import check_sparse_indices
from hierfast.core.files import FilePath, label, open_input, open_output
from hierfast.errors import InputError
from hierfast.ontology import Ontology

FORMAT = 2
"""The newest version of the format. Version 2 added estimators as sources of an annotator."""

Model = TypeVar("Model")


def write_model(path: FilePath, kind: str, fields: Mapping[str, Any], version: int = 1) -> None:
    """Save `fields`: JSON's values, arrays of numbers, CSR arrays and ontologies, nested.

    `version` is the oldest format that has these fields, so that older releases open what they can.
    """
    arrays: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, Ontology):
            return {"$ontology": value.arguments()}
        if isinstance(value, np.generic):
            return value.item()
        if hasattr(value, "tocsr"):
            rows = value.tocsr()
            return {"$csr": [rows.data, rows.indices, rows.indptr, rows.shape]}
        if not isinstance(value, np.ndarray):
            raise TypeError(f"A model file cannot hold a {type(value).__name__}.")
        arrays[name := str(len(arrays))] = value
        return {"$array": name}

    fields = dict(fields)
    top = {"hierfast": version, "kind": kind, "fields": fields}
    if versions := fields.pop("versions", None):
        top["versions"] = versions
    text = json.dumps(top, default=encode)
    contents = np.frombuffer(text.encode(), np.uint8)
    with open_output(path) as stream:
        np.savez_compressed(stream, allow_pickle=False, contents=contents, **arrays)


def read_model(path: FilePath, builders: Mapping[str, Callable[..., Model]]) -> Model:
    """Return ``build(**fields)`` for the saved model, with the one of `builders` for its kind.

    Tuples come back as lists. If `build` raises an error, the file is reported as damaged.
    """
    with open_input(path) as stream:
        if not stream.peek(2).startswith(b"PK"):
            raise InputError(f"{label(path)} is not a hierfast model. Give what training wrote.")
        data = io.BytesIO(stream.read())
    try:
        with np.load(data, allow_pickle=False) as archive:
            text = archive["contents"].tobytes()
            if not (problem := _incompatibility(json.loads(text), builders)):
                contents = json.loads(text, object_hook=lambda item: _decode(item, archive))
                beside = {"versions": dict(contents["versions"])} if "versions" in contents else {}
                return builders[contents["kind"]](**contents["fields"], **beside)
    except Exception as error:  # damage can show as any kind, in NumPy, zipfile or `build`
        problem = f"is damaged or not a hierfast model ({error}). Copy it again, or train again."
    raise InputError(f"{label(path)} {problem}")


def _incompatibility(contents: dict[str, Any], kinds: Collection[str]) -> str | None:
    if contents["hierfast"] > FORMAT:
        return (
            f"has model format {contents['hierfast']}, from a newer hierfast. This one reads up "
            f"to format {FORMAT}: upgrade it."
        )
    if contents["kind"] not in kinds:
        wanted = " or ".join(kinds)
        return f"is a model for {contents['kind']}, not for {wanted}. Train one of that kind."
    return None


def _decode(item: dict[str, Any], archive: Any) -> Any:
    match item:
        case {"$array": str(name)}:
            return archive[name]
        case {"$ontology": dict(arguments)}:
            return Ontology(**arguments)
        case {"$csr": [data, indices, indptr, shape]}:
            return check_sparse_indices(csr_array((data, indices, indptr), tuple(shape)))
    return item
