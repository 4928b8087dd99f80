"""The inputs of `train` and `predict`, matched by protein id."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

from hierfast.core.containers import Features, Network
from hierfast.core.files import is_path
from hierfast.core.protein_ids import ProteinIndex, accession
from hierfast.errors import InputError
from hierfast.io.features import read_features
from hierfast.io.hits import Hits
from hierfast.io.networks import read_network


@dataclass(frozen=True)
class Data:
    """The inputs of `train` or `predict`. `tables` are by the name of their source."""

    sequences: Mapping[str, str] | None = None
    hits: Hits | None = None
    tables: Mapping[str, Features] = field(default_factory=dict)

    def coverage(self) -> dict[str, Collection[str]]:
        """The proteins of each input, by what messages call it."""
        covered: dict[str, Collection[str]] = {}
        if self.sequences is not None:
            covered["the sequences"] = [name for name, found in self.sequences.items() if found]
        if self.hits is not None:
            covered["the hits' queries"] = self.hits.proteins
        for name, table in self.tables.items():
            covered[name] = list(compress(table.proteins, table.has(table.proteins)))
        return covered

    def sequences_of(self, proteins: Sequence[str]) -> dict[str, str]:
        """Those that have none get an empty one."""
        known, spelt = self.sequences or {}, self._sequence_index.rename(proteins)
        return {protein: known.get(it, "") for protein, it in zip(proteins, spelt, strict=True)}

    def spelt_as(self, proteins: Sequence[str]) -> "Data":
        """With tables that hold what they have on `proteins` under those very ids."""
        tables = dict(self.tables)
        for name, table in self.tables.items():
            if (spelt := self._indexes[name].rename(proteins)) != list(proteins):
                tables[name] = replace(table.align(spelt), proteins=proteins)
        return replace(self, tables=tables)

    @cached_property
    def _sequence_index(self) -> ProteinIndex:
        return ProteinIndex(self.sequences or ())

    @cached_property
    def _indexes(self) -> dict[str, ProteinIndex]:
        return {name: ProteinIndex(table.proteins) for name, table in self.tables.items()}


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
