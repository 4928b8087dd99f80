"""All that is known of some proteins, whatever each input calls them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

from hierfast.io.features import Features
from hierfast.io.hits import Hits
from hierfast.io.protein_ids import ProteinIndex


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
        known, spelt = self.sequences or {}, self._sequence_index.spellings(proteins)
        return {protein: known.get(it, "") for protein, it in zip(proteins, spelt, strict=True)}

    def spelt_as(self, proteins: Sequence[str]) -> "Data":
        """With tables that hold what they have on `proteins` under those very ids."""
        tables = dict(self.tables)
        for name, table in self.tables.items():
            if (spelt := self._indexes[name].spellings(proteins)) != list(proteins):
                tables[name] = replace(table.align(spelt), proteins=proteins)
        return replace(self, tables=tables)

    @cached_property
    def _sequence_index(self) -> ProteinIndex:
        return ProteinIndex(self.sequences or ())

    @cached_property
    def _indexes(self) -> dict[str, ProteinIndex]:
        return {name: ProteinIndex(table.proteins) for name, table in self.tables.items()}
