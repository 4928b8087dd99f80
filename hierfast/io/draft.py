"""What the ontology formats have in common."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from hierfast.errors import InputError
from hierfast.ontology import Ontology


@dataclass
class Draft:
    """An ontology as a file states it, not yet sorted or checked for cycles."""

    names: dict[str, str] = field(default_factory=dict)
    """The name of every live term."""
    edges: list[tuple[str, str, str]] = field(default_factory=list)
    """(parent, child, relation)"""
    aspects: dict[str, str] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    obsolete: set[str] = field(default_factory=set)
    slims: dict[str, list[str]] = field(default_factory=dict)
    stated_relations: set[str] = field(default_factory=set)
    """Every relation in the file, followed or not."""

    def __contains__(self, term: str) -> bool:
        return term in self.names

    def add_edge(self, parent: str, child: str, relation: str = "is_a") -> None:
        self.names.setdefault(parent, "")
        self.names.setdefault(child, "")
        self.edges.append((parent, child, relation))

    def drop_edges(self, pairs: Iterable[tuple[str, str]]) -> None:
        for parent, child in pairs:
            kept = [edge for edge in self.edges if edge[:2] != (parent, child)]
            if len(kept) == len(self.edges):
                raise InputError(
                    f"Cannot drop the edge from {parent} to {child}: there is none. "
                    "Name the parent first."
                )
            self.edges = kept

    def build(self) -> Ontology:
        index = dict(zip(self.names, range(len(self.names)), strict=True))
        return Ontology(
            list(self.names),
            [index[parent] for parent, _, _ in self.edges],
            [index[child] for _, child, _ in self.edges],
            relations=[relation for _, _, relation in self.edges],
            names=list(self.names.values()),
            aspects=[self.aspects.get(term, "") for term in self.names],
            aliases=self.aliases,
            obsolete=self.obsolete,
            slims=self.slims,
        )
