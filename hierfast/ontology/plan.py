"""The order in which sweeps visit the scored terms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np

from hierfast._kernels import graph
from hierfast.errors import InputError, examples
from hierfast.ontology.ontology import Ontology, report_matches
from hierfast.ontology.relation import Indices, Relation

Derived = TypeVar("Derived")

_CACHE_SIZE = 8
_FEW_ANCESTORS = 64  # a term; those of GO have 14 on average


class Plan:
    """The graph of the terms that `columns` name, laid out for the kernels.

    Each term has a *slot*. Slots are in topological order and depend only on which
    terms are scored, never on the order of the columns, so sums are always taken in
    one order. Columns that repeat a term or name none have slots after the terms'.

    Attributes
    ----------
    columns : tuple of str
    term_indices : ndarray of shape (n_terms,)
        Each slot's position in the ontology.
    parents, children : Relation
        Among slots. A path through unscored terms is an edge.
    n_inner : int
        The slots from here on have no children.
    column_slots, slot_columns : ndarray of shape (n_columns,)
        A permutation and its inverse.
    column_terms : ndarray of shape (n_columns,)
        The slot of the term that each column names, or -1.
    merged : ndarray of shape (n_repeats, 2)
        A term's slot and the slot of a further column that names it.
    """

    def __init__(self, ontology: Ontology, columns: tuple[str, ...]) -> None:
        if len(set(columns)) < len(columns):
            repeated = [term for term, times in Counter(columns).items() if times > 1]
            raise InputError(
                f"Duplicate columns: {examples(repeated)} named more than once. "
                "Keep one column for each term."
            )
        if not columns:
            raise InputError("The scores have no columns. Give one column for each term.")
        if columns is ontology.terms:
            positions = np.arange(len(columns), dtype=np.int32)
        else:
            positions = ontology.locate(columns)
            uses = np.ones_like(positions)
            report_matches(
                ontology, columns, positions, uses, unit="column", action="passed through"
            )
        known = np.flatnonzero(positions >= 0)
        scored, first = np.unique(positions[known], return_index=True)
        parents = ontology.parent_csr.among(scored)
        order = _sweep_order(parents)

        self.columns = columns
        self.term_indices = scored[order]
        self.parents = parents.take(order)
        self.children = self.parents.inverse()
        self.n_inner = int(np.count_nonzero(self.children.counts))
        self.slots = np.arange(len(order), dtype=np.int32)

        self.term_slots = np.full(len(ontology) + 1, -1, np.int32)  # [-1] serves unknown ids
        self.term_slots[self.term_indices] = self.slots
        main = known[first][order]
        others = np.setdiff1d(np.arange(len(columns)), main)
        self.slot_columns = np.append(main, others).astype(np.int32)
        self.column_terms = self.term_slots[positions]
        self.column_slots = np.argsort(self.slot_columns).astype(np.int32)
        repeats = others[positions[others] >= 0]
        self.merged = np.column_stack(
            [self.term_slots[positions[repeats]], self.column_slots[repeats]]
        )
        self._derived: list[tuple[object, Any]] = []

    @cached_property
    def column_positions(self) -> Any:
        """The position in the ontology of the term that each column names, or -1."""
        return np.append(self.term_indices, -1)[self.column_terms]

    @cached_property
    def ancestors(self) -> Relation:
        return self.parents.transitive()

    @cached_property
    def lineage(self) -> Relation:
        """Each term's last parent, after those of its ancestors that this parent lacks."""
        kept = np.flatnonzero(graph.not_inherited(self.ancestors))
        indptr = kept.searchsorted(self.ancestors.indptr).astype(np.int32)
        return Relation(indptr, self.ancestors.indices[kept])

    @cached_property
    def few_ancestors(self) -> Relation | None:
        """`ancestors`, unless the hierarchy is so deep that listing them would be slow."""
        return self.parents.transitive_within(_FEW_ANCESTORS * len(self.slots))

    @cached_property
    def descendants(self) -> Relation:
        return self.ancestors.inverse()

    def cached(self, key: object, derive: Callable[[], Derived]) -> Derived:
        """What `derive` gave for this `key` in a recent call, or else gives now."""
        return _cached(self._derived, key, derive, lambda: key)


def _sweep_order(parents: Relation) -> Indices:
    """Inner terms by depth, then the leaves, which most bottom-up passes can skip.

    Terms with equally many neighbours go together, so the processor can predict
    the length of each loop, and siblings go together for the sake of the caches.
    """
    children = parents.inverse()
    n_children = children.counts
    depths = graph.depths(children)
    level = np.where(n_children > 0, depths, len(parents))
    last_parent = np.append(parents.indices, 0)[parents.indptr[1:] - 1]
    return np.lexsort((last_parent, n_children, parents.counts, level)).astype(np.int32)


_plans: WeakKeyDictionary[Ontology, list[tuple[Any, Plan]]] = WeakKeyDictionary()


def plan_for(ontology: Ontology, terms: Iterable[Any] | None = None) -> Plan:
    """The plan for columns named `terms`, by default all of the ontology's.

    Recent plans are kept, and are found by comparing `terms` in the form in which
    they came, since converting thousands of ids costs more than sweeping a protein.
    """
    if not isinstance(ontology, Ontology):
        raise InputError(
            f"Expected an Ontology, not {type(ontology).__name__}. Get one from read_ontology."
        )
    if isinstance(terms, str | bytes | set | frozenset):
        raise InputError("terms must list the id of each column, in the order of the columns.")
    if terms is ontology.terms:
        terms = None
    key: Any = terms
    if terms is not None and not isinstance(terms, list | tuple):
        if isinstance(terms, np.ndarray) and terms.dtype.kind in "SU":
            key = terms.dtype, terms.tobytes()
        else:
            key = terms = terms.tolist() if hasattr(terms, "tolist") else list(terms)
    return _cached(
        _plans.setdefault(ontology, []),
        key,
        lambda: Plan(ontology, ontology.terms if terms is None else as_ids(terms)),
        lambda: key.copy() if isinstance(key, list) else key,
    )


def as_ids(labels: Iterable[Any]) -> tuple[str, ...]:
    """Labels as plain text, without the blanks that stray around them."""
    return tuple((x.decode() if isinstance(x, bytes) else str(x)).strip() for x in labels)


def _cached(
    recent: list[tuple[Any, Any]],
    key: object,
    make: Callable[[], Derived],
    keep_key: Callable[[], object],
) -> Derived:
    for known, value in recent.copy():  # another thread may be adding to it
        if known is key or known == key:
            return cast(Derived, value)
    made = make()
    recent[:] = [(keep_key(), made), *recent[: _CACHE_SIZE - 1]]
    return made
