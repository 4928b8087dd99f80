"""What the ontology formats have in common."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress, repeat

import numpy as np

from hierfast.errors import InputError, counted, examples
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)


def report_dropped(name: str, edges: list[str], why: str) -> None:
    if edges:
        logger.warning(
            "%s: dropped %s %s: %s", name, counted(len(edges), "edge"), why, examples(edges)
        )


@dataclass
class Draft:
    """An ontology as a file states it, not yet sorted or checked for cycles."""

    names: dict[str, str] = field(default_factory=dict)
    """The name of every live term."""
    parents: list[str] = field(default_factory=list)
    children: list[str] = field(default_factory=list)
    relations: list[str] = field(default_factory=list)
    """Edge ``k`` says that ``children[k] relations[k] parents[k]``."""
    aspects: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    obsolete: set[str] = field(default_factory=set)
    slims: dict[str, list[str]] = field(default_factory=dict)
    stated_relations: set[str] = field(default_factory=set)
    """Every relation in the file, followed or not."""

    def add_edge(self, parent: str, child: str, relation: str = "is_a") -> None:
        self.names.setdefault(parent, "")
        self.names.setdefault(child, "")
        self.parents.append(parent)
        self.children.append(child)
        self.relations.append(relation)

    def keep_edges(self, kept: list[bool]) -> None:
        for column in self.parents, self.children, self.relations:
            column[:] = compress(column, kept)

    def drop_edges(self, pairs: Iterable[Sequence[str]]) -> None:
        for pair in pairs:
            if isinstance(pair, str) or len(pair) != 2:
                raise InputError(f"Cannot drop {pair!r}. Give a list of (parent, child) pairs.")
            parent, child = pair
            kept = [
                edge != (parent, child) for edge in zip(self.parents, self.children, strict=True)
            ]
            if all(kept):
                raise InputError(
                    f"Cannot drop the edge from {parent} to {child}: there is none. "
                    "Name the parent first."
                )
            self.keep_edges(kept)

    def build(self) -> Ontology:
        index = dict(zip(self.names, range(len(self.names)), strict=True))
        return Ontology(
            list(self.names),
            np.fromiter(map(index.__getitem__, self.parents), np.int64),
            np.fromiter(map(index.__getitem__, self.children), np.int64),
            relations=self.relations,
            names=list(self.names.values()),
            aspects=list(map(self.aspects.get, self.names, repeat(""))),
            aliases=self.aliases,
            obsolete=self.obsolete,
            slims=self.slims,
        )
