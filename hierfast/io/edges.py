"""Edge lists and NetworkX graphs."""

import re
from collections.abc import Collection
from typing import Any

from hierfast.errors import InputError
from hierfast.io.dialect import Dialect, column_key, is_number
from hierfast.io.draft import Draft

_PARENT = re.compile(r"(parent|ancestor|super|object).*")
_CHILD = re.compile(r"(child|descendant|sub).*")
_UNDIRECTED_HEADER = {("source", "target"), ("from", "to"), ("src", "dst"), ("v1", "v2")}
_RELATION = re.compile(r"is_a|part_of|has_part|occurs_in|(positively_|negatively_)?regulates")


def parse_edges(lines: list[tuple[int, str]], name: str, relations: Collection[str]) -> Draft:
    """Rows of ``parent child [relation or weight]``, or of ``child relation parent``.

    A header may give the columns another order.
    """
    dialect = Dialect.of([line for _, line in lines[:20]], least=2)
    rows = [(number, row) for number, line in lines if any(row := dialect.split(line))]
    keys = [column_key(field) for field in rows[0][1]] if rows else []
    named = [[i for i, key in enumerate(keys) if role.fullmatch(key)] for role in (_PARENT, _CHILD)]
    parent, child, directed = 0, 1, True
    if len(keys) > 1 and (all(named) or (any(named) and {"term", "id"} & set(keys))):
        other = [i for i, key in enumerate(keys) if key in ("term", "id")]
        parent, child, rows = (named[0] or other)[0], (named[1] or other)[0], rows[1:]
    elif len(keys) == 3 and _RELATION.fullmatch(_relation(rows[0][1][1])):
        parent, child = 2, 0
    else:
        directed = False
        rows = rows[1:] if tuple(keys[:2]) in _UNDIRECTED_HEADER else rows

    draft = Draft()
    for number, row in rows:
        if not max(parent, child) < len(row) <= 3 or not (row[parent] and row[child]):
            raise InputError(
                f"{name}, line {number}: expected a parent and a child, found {row!r:.80}. "
                "An ontology is an OBO file, an edge list, a FunCat scheme or a list of EC classes."
            )
        third = "".join(row[i] for i in range(len(row)) if i not in (parent, child))
        relation = "is_a" if not third or is_number(third) else _relation(third)
        draft.stated_relations.add(relation)
        draft.names |= {row[parent]: "", row[child]: ""}
        if relation in relations:
            draft.add_edge(row[parent], row[child], relation)
    if not directed:
        _refuse_upside_down(draft, f"{name}: add the header 'child parent' or 'parent child'.")
    return draft


def parse_networkx(graph: Any, relations: Collection[str]) -> Draft:
    """Edges run from parent to child, except those keyed by a relation, as obonet's are."""
    if not graph.is_directed():
        raise InputError("The graph is undirected. Give a DiGraph with edges from parent to child.")
    draft = Draft({str(node): str(data.get("name", "")) for node, data in graph.nodes(data=True)})
    draft.aspects = {str(node): str(it) for node, it in graph.nodes(data="namespace", default="")}
    for node, alt_ids in graph.nodes(data="alt_id", default=()):
        draft.aliases |= dict.fromkeys(alt_ids, str(node))
    for tail, head, *key in graph.edges:
        if not (key and isinstance(key[0], str)):
            draft.add_edge(str(tail), str(head))
            continue
        draft.stated_relations.add(key[0])
        if key[0] in relations and draft.aspects[str(tail)] == draft.aspects[str(head)]:
            draft.add_edge(str(head), str(tail), key[0])
    _refuse_upside_down(draft, "Edges must run from parent to child: pass graph.reverse().")
    return draft


def _relation(word: str) -> str:
    spelt = re.sub(r"[ -]", "_", word.lower())
    return {"isa": "is_a", "partof": "part_of"}.get(spelt, spelt)


def _refuse_upside_down(draft: Draft, remedy: str) -> None:
    """Hierarchies widen downwards, so many roots over few leaves is a list read backwards."""
    parents, children = set(draft.parents), set(draft.children)
    n_roots, n_leaves = len(parents - children), len(children - parents)
    if n_roots >= 10 and n_roots > 2 * n_leaves:
        raise InputError(
            f"Read as parent then child, these edges give {n_roots:,} roots and only "
            f"{n_leaves:,} leaves, so they may be the other way round. {remedy}"
        )
