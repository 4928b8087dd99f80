"""Edge lists and NetworkX graphs."""

import re
from collections.abc import Collection
from typing import Any

from hierfast.errors import InputError
from hierfast.io.ontologies.draft import Draft, report_dropped
from hierfast.io.text.dialect import PREFIXED_ID, Dialect, is_number
from hierfast.io.text.headings import column_key, has_row_numbers

_SUFFIX = r"s?(term|go|node|class)?(ids?|acc|accession)?"
_PARENT = re.compile(r"(parent|ancestor|super|object|isa)" + _SUFFIX)
_CHILD = re.compile(r"(child|children|descendant|sub|subject)" + _SUFFIX)
_TERM = re.compile(r"(term|go|node|class|id)" + _SUFFIX)
_RELATION_HEADING = re.compile(r".*(relation|type|predicate).*|rel|edge(label)?|key")
_UNDIRECTED_HEADER = {("source", "target"), ("from", "to"), ("src", "dst"), ("v1", "v2")}
_RELATION = re.compile(r"is_a|part_of|has_part|occurs_in|(positively_|negatively_)?regulates")
_SPELLINGS = {"isa": "is_a", "subclassof": "is_a", "rdfssubclassof": "is_a", "partof": "part_of"}
_ROOTS = {"root", "GO:0003674", "GO:0005575", "GO:0008150", "HP:0000001"}
_FORMATS = "An ontology is an OBO file, an edge list, a FunCat scheme or a list of EC classes."


def parse_edges(lines: list[tuple[int, str]], name: str, relations: Collection[str]) -> Draft:
    """Rows of ``parent child [relation or weight]``, or of ``child relation parent``.

    A header may give the columns another order, add others, and leave a root's parent empty.
    """
    draft = Draft()
    if not lines:
        return draft
    dialect = Dialect.of([line for _, line in lines[:20]], least=2)
    rows = [dialect.split(line) for _, line in lines]
    header = _header(rows, name)
    if header:
        lines, rows = lines[1:], rows[1:]
        if header[0] and has_row_numbers(header, rows):
            header = ["", *header]
    parent, child, third, directed = _columns(header, rows)

    unfollowed = []
    for (number, _), row in zip(lines, rows, strict=True):
        above, below, kind = ("".join(row[k : k + 1]) for k in (parent, child, third))
        is_root = bool(header) and directed and above in ("", "NA")
        if len(row) > max(len(header), 3) or not (below and (above or is_root)):
            raise InputError(
                f"{name}, line {number}: expected a parent and a child, found {row!r:.80}. "
                + _FORMATS
            )
        if (above + below).count(":") > 2 and len(PREFIXED_ID.findall(f"{above} {below}")) > 2:
            raise InputError(
                f"{name}, line {number}: a cell has several ids. Give one edge a line."
            )
        draft.names |= dict.fromkeys([below] if is_root else [above, below], "")
        if is_root:
            continue
        relation = "is_a" if not kind or is_number(kind) else _relation(kind)
        draft.stated_relations.add(relation)
        if relation in relations:
            draft.add_edge(above, below, relation)
        else:
            unfollowed.append(f"{below} {relation} {above}")
    if draft.parents:
        report_dropped(name, unfollowed, "of a relation that is not followed")
    if not directed:
        _refuse_upside_down(draft, f"{name}: add the header 'child parent' or 'parent child'.")
    return draft


def _header(rows: list[list[str]], name: str) -> list[str]:
    """The first row's headings, or none if it is an edge."""
    keys = list(map(column_key, rows[0]))
    if _named_ends(keys) or tuple(filter(None, keys))[:2] in _UNDIRECTED_HEADER:
        return keys
    # Any other header shows itself by looking unlike the ids under it.
    ids = [field for row in rows[1:] for field in row[:2]]
    ends = list(filter(None, rows[0]))[:2]
    unlike = any(
        ids and all(map(looks, ids)) and not any(map(looks, ends))
        for looks in (PREFIXED_ID.fullmatch, re.compile(r"\d").search)
    )
    lists_names = bool({"name", "description"} & {*keys}) and any(map(_TERM.fullmatch, keys))
    half_named = any(_PARENT.fullmatch(key) or _CHILD.fullmatch(key) for key in keys)
    if unlike or lists_names or (half_named and any(map(_RELATION_HEADING.fullmatch, keys))):
        raise InputError(
            f"{name} starts with {rows[0]!r:.80}, which does not say which columns hold the "
            f"edges. Give an edge list the header 'parent child'. {_FORMATS}"
        )
    return []


def _named_ends(header: list[str]) -> tuple[int, int] | None:
    """The columns of the parents and the children, if `header` names them."""
    parents, children, terms = (
        [k for k, key in enumerate(header) if role.fullmatch(key)]
        for role in (_PARENT, _CHILD, _TERM)
    )
    if sum(map(bool, (parents, children, terms))) < 2:
        return None
    return (parents or terms)[0], (children or terms)[0]


def _columns(header: list[str], rows: list[list[str]]) -> tuple[int, int, int, bool]:
    """Where the parent, child and relation are, and whether the file says which end is which."""
    if not header:
        middles = [row[1] for row in rows[:20] if len(row) == 3]
        is_sentence = any(_RELATION.fullmatch(_relation(word)) for word in middles)
        return (2, 0, 1, True) if is_sentence else (0, 1, 2, False)
    named = _named_ends(header)
    parent, child = named or [k for k, key in enumerate(header) if key][:2]
    thirds = (
        k
        for k, key in enumerate(header)
        if _RELATION_HEADING.fullmatch(key)
        or any(_RELATION.fullmatch(_relation("".join(row[k : k + 1]))) for row in rows[:20])
    )
    return parent, child, next(thirds, len(header)), bool(named)


def parse_networkx(graph: Any, relations: Collection[str]) -> Draft:
    """Edges run from parent to child, except those keyed by a relation, as obonet's are."""
    if not graph.is_directed():
        raise InputError("The graph is undirected. Give a DiGraph with edges from parent to child.")
    draft = Draft({str(node): str(data.get("name", "")) for node, data in graph.nodes(data=True)})
    draft.aspects = {str(node): str(it) for node, it in graph.nodes(data="namespace", default="")}
    for node, alt_ids in graph.nodes(data="alt_id", default=()):
        draft.aliases |= dict.fromkeys(
            [alt_ids] if isinstance(alt_ids, str) else alt_ids, str(node)
        )
    crossing = []
    for tail, head, *key in graph.edges:
        if not (key and isinstance(key[0], str)):
            draft.add_edge(str(tail), str(head))
            continue
        draft.stated_relations.add(key[0])
        if key[0] not in relations:
            continue
        if len({draft.aspects[str(tail)], draft.aspects[str(head)]} - {""}) > 1:
            crossing.append(f"{tail} {key[0]} {head}")
        else:
            draft.add_edge(str(head), str(tail), key[0])
    report_dropped("The graph", crossing, "across namespaces")
    _refuse_upside_down(draft, "Edges must run from parent to child: pass graph.reverse().")
    return draft


def _relation(word: str) -> str:
    return _SPELLINGS.get(column_key(word), re.sub(r"[ -]", "_", word.lower()))


def _refuse_upside_down(draft: Draft, remedy: str) -> None:
    """Refuse edges that are plainly read backwards. Where nothing tells, their order stands."""
    parents, children = set(draft.parents), set(draft.children)
    roots, leaves = parents - children, children - parents
    edges = list(zip(draft.parents, draft.children, strict=True))
    if len(roots) >= 10 and len(roots) > 2 * len(leaves):  # hierarchies widen downwards
        sign = f"give {len(roots):,} roots and only {len(leaves):,} leaves"
    elif misplaced := leaves & _ROOTS:
        sign = f"make a leaf of {min(misplaced)}"
    elif edges and all(parent.startswith(f"{child}.") for parent, child in edges):
        sign = "put {} above {}".format(*edges[0])
    else:
        return
    raise InputError(
        f"Read as parent then child, these edges {sign}, so they may be the other way round. "
        + remedy
    )
