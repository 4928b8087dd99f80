"""The hierarchy of terms, and the matching of users' term ids to it."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hierfast._kernels import graph
from hierfast.errors import CycleError, InputError, UnknownTermError, choices, counted, examples
from hierfast.ontology.relation import Indices, Relation

MAX_TERMS = 5_000_000

_GO_ASPECTS = {
    short: aspect
    for aspect, shorts in {
        "biological_process": ("BP", "BPO", "P"),
        "molecular_function": ("MF", "MFO", "F"),
        "cellular_component": ("CC", "CCO", "C"),
    }.items()
    for short in shorts
}

_ENZYME = re.compile(r"(?:EC[: ])?(\d+\.\d+\.\d+)\.n?\d+")

logger = logging.getLogger(__name__)


class Ontology:
    """A read-only directed acyclic graph of terms, with any number of roots.

    Make one with `hierfast.read_ontology` or `Ontology.from_edges`. Wherever a method
    takes a term, an ``alt_id`` or the id of a replaced term will do.

    Parameters
    ----------
    terms : sequence of str
        Distinct ids, in any order.
    parents, children : array-like of int
        The two ends of each edge, as positions in `terms`.
    relations : sequence of str, optional
        Each edge's relation, for the message about a cycle.
    names, aspects : sequence of str, optional
        Each term's name and namespace.
    aliases : mapping of str to str, optional
        The live term for each alternative or replaced id.
    obsolete : iterable of str, optional
        The obsolete ids. Those that are also among the `aliases` were replaced.
    slims : mapping of str to iterable of str, optional
        The terms of each named subset.
    version : str, optional
        The name of the release.

    Attributes
    ----------
    terms : tuple of str
        The live terms by longest-path depth and then id, so parents come first.
    names, aspects : tuple of str
        Each term's name and namespace, or "" where it has none.
    depths : ndarray of shape (n_terms,)
        Each term's longest path from a root.
    parent_csr, child_csr : Relation
        Each term's parents and children as ``indptr`` and ``indices`` into `terms`.
    obsolete : frozenset of str
        The obsolete ids that have no single replacement.
    version : str
        An OBO file's ``data-version``, or "" where there is none.

    Examples
    --------
    >>> toy = Ontology.from_edges([("a", "b"), ("a", "c"), ("c", "d")])
    >>> toy.terms
    ('a', 'b', 'c', 'd')
    >>> toy.children("a"), toy.ancestors("d")
    (('b', 'c'), ('a', 'c'))
    """

    def __init__(
        self,
        terms: Sequence[str],
        parents: ArrayLike,
        children: ArrayLike,
        *,
        relations: Sequence[str] | None = None,
        names: Sequence[str] | None = None,
        aspects: Sequence[str] | None = None,
        aliases: Mapping[str, str] | None = None,
        obsolete: Iterable[str] = (),
        slims: Mapping[str, Iterable[str]] | None = None,
        version: str = "",
    ) -> None:
        if not 0 < len(terms) <= MAX_TERMS:
            raise InputError(f"An ontology needs 1 to {MAX_TERMS:,} terms, not {len(terms):,}.")
        ends = np.array([parents, children], np.int64)
        if ends.size and not 0 <= ends.min() <= ends.max() < len(terms):
            raise InputError("An edge points outside the terms. Use Ontology.from_edges for ids.")
        below = Relation.from_pairs(ends[0], ends[1], len(terms))
        depths = graph.depths(below)
        if depths.min() < 0:
            raise CycleError(_describe_cycle(terms, ends, relations, depths < 0))
        by_id = np.array(sorted(range(len(terms)), key=terms.__getitem__))
        order = by_id[np.argsort(depths[by_id], kind="stable")]

        self.terms = _take(terms, order)
        self.names = _take(names or [""] * len(terms), order)
        self.aspects = _take(aspects or [""] * len(terms), order)
        self.depths = depths[order]
        self.depths.flags.writeable = False
        self.child_csr = below.take(order)
        self.parent_csr = self.child_csr.inverse()
        self._index = dict(zip(self.terms, range(len(terms)), strict=True))
        if len(self._index) < len(terms):
            raise InputError("An ontology's terms must be distinct.")
        self._aliases = {
            alias: term
            for alias, term in (aliases or {}).items()
            if term in self._index and alias not in self._index
        }
        self._index.update((alias, self._index[term]) for alias, term in self._aliases.items())
        self._retired = frozenset(obsolete)
        self.obsolete = frozenset(term for term in self._retired if term not in self._index)
        self._slims = {name: tuple(members) for name, members in (slims or {}).items()}
        self.version = version

    @classmethod
    def from_edges(cls, edges: Iterable[Sequence[Any]], *, terms: Iterable[Any] = ()) -> Ontology:
        """Build an ontology from its edges. Ids become text.

        Parameters
        ----------
        edges : iterable of tuple
            Each is (parent, child), and may have its relation as a third item.
        terms : iterable, optional
            Further terms, which are on no edge.

        Returns
        -------
        Ontology
            Its terms have no names or namespaces.
        """
        index = {term: i for i, term in enumerate(dict.fromkeys(map(str, _many(terms))))}
        parents, children, relations = [], [], []
        for edge in edges:
            if isinstance(edge, str) or len(edge) not in (2, 3):
                raise InputError(f"{edge!r} is not an edge. Give (parent, child) pairs.")
            if any(end is None or str(end) in ("", "nan", "<NA>") for end in (edge[0], edge[1])):
                raise InputError(f"The edge {edge!r} lacks an end. Give lone terms with terms=.")
            parents.append(index.setdefault(str(edge[0]), len(index)))
            children.append(index.setdefault(str(edge[1]), len(index)))
            relations.append(str(edge[2]) if len(edge) == 3 else "is_a")
        return cls(list(index), parents, children, relations=relations)

    def arguments(self) -> dict[str, Any]:
        """Describe the ontology in plain data.

        Returns
        -------
        dict
            What ``Ontology(**arguments)`` needs to make the same ontology, but for its `version`.
        """
        return {
            "terms": self.terms,
            "parents": self.parent_csr.indices,
            "children": self.parent_csr.row_indices,
            "names": self.names,
            "aspects": self.aspects,
            "aliases": dict(self._aliases),
            "obsolete": sorted(self._retired),
            "slims": dict(self._slims),
        }

    def __deepcopy__(self, memo: object) -> Ontology:
        return self  # it never changes, and so clones of an estimator share its plans

    def __len__(self) -> int:
        return len(self.terms)

    def __iter__(self) -> Iterator[str]:
        return iter(self.terms)

    def __contains__(self, term: object) -> bool:
        return self._find(term) >= 0

    def __repr__(self) -> str:
        return f"<Ontology: {len(self):,} terms, {len(self.parent_csr.indices):,} edges>"

    def index(self, term: str) -> int:
        """Find a term, or raise `InputError` if it is unknown or obsolete.

        Parameters
        ----------
        term : str
            A term's id.

        Returns
        -------
        int
            Its position in `terms`.
        """
        if (position := self._find(term)) >= 0:
            return position
        if term in self.obsolete:
            raise UnknownTermError(f"{term!r} is obsolete and has no single replacement.")
        raise UnknownTermError(
            f"{term!r} is not in this ontology, whose ids look like {self.terms[0]!r}."
        )

    def locate(self, terms: Iterable[str]) -> Indices:
        """Find several terms.

        Parameters
        ----------
        terms : iterable of str
            Their ids.

        Returns
        -------
        ndarray of int
            The position of each in the ontology, or -1 for one that is unknown or obsolete.
        """
        terms = list(_many(terms))
        positions = np.fromiter(map(self._index.get, terms, repeat(-1)), np.int32, len(terms))
        for k in np.flatnonzero(positions < 0).tolist():
            positions[k] = self._find(terms[k])
        return positions

    def _find(self, term: Any) -> int:
        """The position of `term`, or -1. An EC number that is not listed counts as its class."""
        if term not in self._index and (match := _ENZYME.fullmatch(str(term))):
            term = f"{match[1]}.-"
        return self._index.get(term, -1)

    def resolve(self, term: str) -> str:
        """Follow an alternative or replaced id.

        Parameters
        ----------
        term : str
            A term's id.

        Returns
        -------
        str
            The id of the live term that it stands for.
        """
        return self.terms[self.index(term)]

    def name(self, term: str) -> str:
        """Look up a term's name.

        Parameters
        ----------
        term : str
            A term's id.

        Returns
        -------
        str
            The name, or "" if it has none.
        """
        return self.names[self.index(term)]

    def aspect(self, term: str) -> str:
        """Look up a term's namespace.

        Parameters
        ----------
        term : str
            A term's id.

        Returns
        -------
        str
            The namespace, or "" if it has none.
        """
        return self.aspects[self.index(term)]

    def depth(self, term: str) -> int:
        """Look up a term's depth.

        Parameters
        ----------
        term : str
            A term's id.

        Returns
        -------
        int
            The number of edges on the longest path from a root.
        """
        return int(self.depths[self.index(term)])

    def parents(self, term: str) -> tuple[str, ...]:
        """List the terms one edge above a term.

        Parameters
        ----------
        term : str
            A term's id.

        Returns
        -------
        tuple of str
            Their ids, in the order of `terms`.
        """
        return _take(self.terms, self.parent_csr[self.index(term)])

    def children(self, term: str) -> tuple[str, ...]:
        """List the terms one edge below a term.

        Parameters
        ----------
        term : str
            A term's id.

        Returns
        -------
        tuple of str
            Their ids, in the order of `terms`.
        """
        return _take(self.terms, self.child_csr[self.index(term)])

    def ancestors(self, term: str) -> tuple[str, ...]:
        """List every term above a term.

        Parameters
        ----------
        term : str
            A term's id.

        Returns
        -------
        tuple of str
            Their ids, without that of the term itself.
        """
        return _take(self.terms, self.parent_csr.reachable(self.index(term)))

    def descendants(self, term: str) -> tuple[str, ...]:
        """List every term below a term.

        Parameters
        ----------
        term : str
            A term's id.

        Returns
        -------
        tuple of str
            Their ids, without that of the term itself.
        """
        return _take(self.terms, self.child_csr.reachable(self.index(term)))

    @property
    def known_ids(self) -> tuple[str, ...]:
        """Every id that can be looked up: the terms, then the alternative and replaced ids."""
        return tuple(self._index)

    @property
    def roots(self) -> tuple[str, ...]:
        """The terms without parents."""
        return _take(self.terms, np.flatnonzero(self.depths == 0))

    @property
    def edges(self) -> list[tuple[str, str]]:
        """Every (parent, child) pair."""
        ends = (
            _take(self.terms, end) for end in (self.child_csr.row_indices, self.child_csr.indices)
        )
        return list(zip(*ends, strict=True))

    @property
    def slims(self) -> dict[str, tuple[str, ...]]:
        """The terms of each subset that the OBO file names, such as ``goslim_generic``."""
        return {name: tuple(filter(self.__contains__, ids)) for name, ids in self._slims.items()}

    @cached_property
    def aspect_codes(self) -> tuple[tuple[str, ...], Indices]:
        """The distinct aspects in alphabetical order, and each term's index among them."""
        distinct = tuple(sorted(set(self.aspects)))
        code = {aspect: i for i, aspect in enumerate(distinct)}
        return distinct, np.fromiter(map(code.__getitem__, self.aspects), np.int32)

    @cached_property
    def without_replacements(self) -> Ontology:
        """The same terms as the CAFA evaluators read them: ``replaced_by`` is not followed."""
        if self._retired.isdisjoint(self._aliases):
            return self
        aliases = {old: term for old, term in self._aliases.items() if old not in self._retired}
        arguments = self.arguments()
        arguments.update(aliases=aliases, version=self.version)
        return Ontology(**arguments)

    def subset(self, terms: Iterable[str] | None = None, *, aspect: str | None = None) -> Ontology:
        """Keep some terms, one aspect, or some terms of one aspect.

        Parameters
        ----------
        terms : iterable of str, optional
            The terms to keep, by default all.
        aspect : str, optional
            The namespace to keep. GO's may be shortened to ``BP``, ``MF`` and ``CC``.

        Returns
        -------
        Ontology
            Two kept terms are joined where a path between them has no kept term inside it.
        """
        kept = np.arange(len(self))
        if terms is not None:
            kept = np.unique(np.fromiter(map(self.index, _many(terms)), np.intp))
        if aspect is not None:
            distinct, codes = self.aspect_codes
            full = aspect if aspect in distinct else _GO_ASPECTS.get(aspect.upper())
            if full not in distinct:
                raise InputError(f"There is no aspect {aspect!r}. {choices(aspect, distinct)}")
            kept = kept[codes[kept] == distinct.index(full)]
        above = self.parent_csr.among(kept)
        return Ontology(
            _take(self.terms, kept),
            above.indices,
            above.row_indices,
            names=_take(self.names, kept),
            aspects=_take(self.aspects, kept),
            aliases=self._aliases,
            obsolete=self._retired,
            slims=self._slims,
            version=self.version,
        )


def _many(terms: Iterable[Any]) -> Iterable[Any]:
    if isinstance(terms, str):
        raise InputError(f"Expected several terms, not the text {terms!r}. Put it in a list.")
    return terms


def _take(texts: Sequence[str], positions: ArrayLike) -> tuple[str, ...]:
    return tuple([texts[at] for at in np.asarray(positions).tolist()])


def _describe_cycle(
    terms: Sequence[str],
    ends: NDArray[np.int64],
    relations: Sequence[str] | None,
    stuck: NDArray[np.bool_],
) -> str:
    """Every term that is `stuck` has a stuck parent, so walking up must come round."""
    parents, children = ends.tolist()
    edge_up = {children[edge]: edge for edge in np.flatnonzero(stuck[ends[0]]).tolist()}
    walked: dict[int, int] = {}
    term = next(iter(edge_up))
    while term not in walked:
        walked[term] = len(walked)
        term = parents[edge_up[term]]
    cycle = [edge_up[member] for member in list(walked)[walked[term] :]]
    path = "".join(
        f" {relations[edge] if relations else 'is_a'} {terms[parents[edge]]}" for edge in cycle
    )
    parent, child = terms[parents[cycle[0]]], terms[term]
    return (
        f"The ontology has a cycle: {child}{path}. Drop one of these edges, for example with "
        f"read_ontology(..., drop_edges=[({parent!r}, {child!r})]) or --drop-edge {parent} {child}."
    )


def report_matches(
    ontology: Ontology,
    ids: Sequence[str],
    positions: Indices,
    uses: NDArray[np.integer],
    *,
    unit: str,
    action: str,
    source: str = "The scores",
) -> None:
    """Log the `ids` that were remapped or not found, and refuse if most were not found.

    `positions` is ``ontology.locate(ids)``. Each id stands in `uses` rows or columns,
    as `unit` calls them, and `action` says what happens to those without a term.
    """
    lost = np.flatnonzero(positions < 0).tolist()
    n_lost = int(uses[lost].sum())
    if 2 * n_lost > uses.sum():
        raise InputError(
            f"{source}: {n_lost:,} of {counted(int(uses.sum()), unit)} name no term "
            f"of the ontology "
            f"({examples([repr(ids[i]) for i in lost])}), whose ids look like "
            f"{ontology.terms[0]!r}. Check that this is the right ontology, and that the data "
            "names its terms by id."
        )
    moved = [
        i for i, at in enumerate(positions.tolist()) if at >= 0 and ontology.terms[at] != ids[i]
    ]
    if moved:
        logger.warning(
            "%s: remapped %s from an alternative or replaced id: %s",
            source,
            counted(int(uses[moved].sum()), unit),
            examples([f"{ids[i]} -> {ontology.terms[positions[i]]}" for i in moved]),
        )
    if n_lost:
        logger.warning(
            "%s: %s %s with an obsolete or unknown id: %s",
            source,
            action,
            counted(n_lost, unit),
            examples([ids[i] for i in lost]),
        )
