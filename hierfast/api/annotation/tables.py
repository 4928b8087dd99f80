"""The embeddings, features and networks that `train` and `predict` are given."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hierfast.errors import InputError
from hierfast.io.features import Features, read_features
from hierfast.io.features.networks import Network, read_network
from hierfast.io.files import is_path
from hierfast.io.protein_ids import accession


def named_tables(kind: str, given: Any) -> dict[str, Features]:
    """One source of this `kind`, a list of them or a mapping by name, each a path or read.

    A file without a name goes by its own, and anything else by its kind and number.
    """
    if not isinstance(given, Mapping):
        items = given if isinstance(given, list | tuple) else [] if given is None else [given]
        names = [Path(it).name.partition(".")[0] if is_path(it) else kind for it in items]
        is_unique = len(set(names)) == len(names)
        numbered = [name if is_unique else f"{name} {k + 1}" for k, name in enumerate(names)]
        given = dict(zip(numbered, items, strict=True))
    return {str(name): _table(kind, item) for name, item in given.items()}


def _table(kind: str, item: Any) -> Features:
    if is_path(item):
        item = read_network(item) if kind == "networks" else read_features(item)
    if not isinstance(item, wanted := Network if kind == "networks" else Features):
        raise InputError(
            f"{kind} must be files or hierfast.{wanted.__name__} objects, which name their "
            f"proteins, not a {type(item).__name__}."
        )
    if (proteins := tuple(map(accession, item.proteins))) != item.proteins:
        item = replace(item, proteins=proteins)  # which checks and symmetrises a network anew
    return item.as_features() if isinstance(item, Network) else item
