"""Ontologies: OBO files, edge lists, NetworkX graphs, FunCat schemes and EC classes."""

import logging
import re
from bisect import bisect_left
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from io import StringIO
from itertools import compress, repeat
from operator import eq, not_
from typing import Any

import numpy as np

from hierfast._kernels.obo import scan
from hierfast.core.files import FilePath, decode, label, read_whole
from hierfast.errors import InputError, choices, counted, examples
from hierfast.io.text import (
    PREFIXED_ID,
    SAMPLE_ROWS,
    Header,
    column_key,
    find_header,
    find_separator,
    is_number,
    is_remark,
    split_fields,
)
from hierfast.ontology import Ontology
from hierfast.ontology.ontology import MAX_TERMS

logger = logging.getLogger(__name__)

RELATIONS = ("is_a", "part_of")
_SUB_RELATIONS = ("positively_regulates", "negatively_regulates")

_TAGS = [
    *("id", "name", "namespace", "is_a", "relationship", "alt_id", "subset"),
    *("is_obsolete", "replaced_by", "default-namespace", "data-version"),
]
_MODIFIERS = re.compile(r"\s+\{\s*[\w:/.#-]+\s*=.*\}$")
_ESCAPE = re.compile(r"\\(.)")
_RELATIONS = {"BFO:0000050": "part_of"}

_RELATION = re.compile(r"is_a|part_of|has_part|occurs_in|(positively_|negatively_)?regulates")
_SPELLINGS = {"isa": "is_a", "subclassof": "is_a", "rdfssubclassof": "is_a", "partof": "part_of"}
_ROOTS = {"root", "GO:0003674", "GO:0005575", "GO:0008150", "HP:0000001"}
_PUBLISHED_ID = re.compile(r"[A-Za-z]+:\d{7}")
_FORMATS = "An ontology is an OBO file, an edge list, a FunCat scheme or a list of EC classes."

# An id after the id, with or without a relation, makes the file an edge list.
_SECOND_ID = r"""[\s,;"]+((is_a|part_of)[\s,;"]+)?(EC[: ])?[\d.-]+"?([\s,;]+\S+)?[,;]*$"""
_REST = rf"""(?!{_SECOND_ID})"?(?P<rest>[\s,;].*)?"""
_FUNCAT = re.compile(r'\s*"?(\d\d(?:\.\d\d)*)' + _REST)
_EC = re.compile(r'\s*"?(?:EC[: ])?(\d+(?:\. *(?:n?\d+|-(?!\. *[n\d]))){3})' + _REST)
_LIKE_EC = re.compile(r'\s*"?(EC[: ])?\d+(\.|$)')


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
    version: str = ""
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
            version=self.version,
        )


def read_ontology(
    source: FilePath | Any,
    *,
    relations: Collection[str] = RELATIONS,
    drop_edges: Iterable[tuple[str, str]] = (),
) -> Ontology:
    """Read an OBO file, an edge list, a FunCat scheme, EC classes or a NetworkX graph.

    The content decides the format. Edges that are dropped are counted in a warning.

    Parameters
    ----------
    source : path or networkx.DiGraph
        A file may be gzipped; ``"-"`` is standard input.
    relations : collection of str
        The relations that make a term a parent. ``regulates`` includes its two kinds.
    drop_edges : iterable of (parent, child)
        Edges to leave out, for example to break a cycle.

    Returns
    -------
    Ontology
        The live terms and their edges.
    """
    relations = [relations] if isinstance(relations, str) else list(relations)
    given, relations = relations, [*relations, *_SUB_RELATIONS * ("regulates" in relations)]
    if hasattr(source, "is_directed"):
        name, draft = "The graph", parse_networkx(source, relations)
    else:
        name, draft = label(source), _parse(source, relations)
    if not draft.names:
        raise InputError(f"{name} has no terms. Check that it is an ontology, and complete.")
    stated = sorted(draft.stated_relations)
    for relation in set(given) - {*RELATIONS, *stated, *(it.partition("ly_")[2] for it in stated)}:
        raise InputError(
            f"{name} has no relation {relation!r}. {choices(relation, stated or RELATIONS)}"
        )
    if stated and not set(stated) & set(relations):
        raise InputError(
            f"{name} has no edge of {' or '.join(relations)}. Say which relations to follow, "
            f"with relations= or --relations. {choices('', stated[:20])}"
        )
    loops = list(map(eq, draft.parents, draft.children))
    if any(loops):
        report_dropped(name, list(compress(draft.children, loops)), "from a term to itself")
        draft.keep_edges(list(map(not_, loops)))
    draft.drop_edges(drop_edges)
    return draft.build()


def _parse(path: FilePath, relations: Collection[str]) -> Draft:
    name, data = label(path), read_whole(path)
    # Counted first, since parsing so much would take a minute and gigabytes.
    mark, unit = (b"[Term]", "terms") if is_obo(data) else (b"\n", "lines")
    if len(data) > MAX_TERMS * len(mark) and data.count(mark) > MAX_TERMS:
        raise InputError(
            f"{name} has over {MAX_TERMS:,} {unit}, the limit for an ontology. "
            "Is it the right file?"
        )
    if unit == "terms":
        return parse_obo(data, name, relations)
    text = decode(data, name)
    if text.lstrip().startswith(("<", "{")):
        raise InputError(f"{name} looks like OWL, JSON or a web page. Use the .obo file.")
    numbered = enumerate(map(str.rstrip, StringIO(text, newline=None)), 1)
    lines = [(number, line) for number, line in numbered if not is_remark(line.lstrip())]
    return parse_scheme(lines, name) or parse_edges(lines, name, relations)


def is_obo(data: bytes) -> bool:
    return b"[Term]" in data or b"format-version:" in data[:1000]


def parse_obo(data: bytes, name: str, relations: Collection[str]) -> Draft:
    """The live terms of an OBO file and its edges of the given `relations`."""
    try:
        stanza_lines, tags, untagged = scan(data.removeprefix(BOM_UTF8), _TAGS)
    except UnicodeDecodeError:
        decode(data, name)  # raises an error that names the line
        raise
    if untagged and untagged[-1] > data.count(b"\n"):
        raise InputError(f"{name}, line {untagged[-1]}: the file is truncated. Download it again.")
    ids = _stanza_ids(tags["id"], stanza_lines, name)

    def column(tag: str) -> tuple[list[str], list[str]]:
        """The term and the value on each line with this tag."""
        stanzas, values = tags[tag]
        in_header = bisect_left(stanzas, 0)
        return list(map(ids.__getitem__, stanzas[in_header:])), values[in_header:]

    def words(tag: str) -> Iterable[tuple[str, str]]:
        terms, values = column(tag)
        return zip(terms, _first_words(values), strict=True)

    default = next(iter(_first_words(tags["default-namespace"][1])), "")
    draft = Draft(dict.fromkeys(ids, ""), version=_prose("".join(tags["data-version"][1][:1])))
    draft.aspects = dict.fromkeys(draft.names, default)
    draft.aspects.update(words("namespace"))
    named, names = column("name")
    names = [_prose(text) if "}" in text or "\\" in text else text for text in names]
    draft.names.update(zip(named, names, strict=True))
    draft.obsolete = {term for term, value in words("is_obsolete") if value.lower() == "true"}
    for term in draft.obsolete:
        del draft.names[term], draft.aspects[term]
    for term, slim in words("subset"):
        draft.slims.setdefault(slim, []).append(term)
    _add_aliases(draft, words("alt_id"), words("replaced_by"))

    if tags["is_a"][0]:
        draft.stated_relations.add("is_a")
    if "is_a" in relations:
        draft.children, draft.parents = column("is_a")
        draft.relations = ["is_a"] * len(draft.children)
    for child, value in zip(*column("relationship"), strict=True):
        relation, parent = [*value.split(None, 1), "", ""][:2]
        relation = _RELATIONS.get(relation, relation)
        draft.stated_relations.add(relation)
        if relation in relations:
            draft.parents.append(parent)
            draft.children.append(child)
            draft.relations.append(relation)
    _settle_edges(draft, name, ends_cleanly=data.endswith(b"\n"))
    return draft


def _stanza_ids(found: tuple[list[int], list[str]], lines: list[int], name: str) -> list[str]:
    stanzas, values = found
    in_header = bisect_left(stanzas, 0)
    stanzas, ids = stanzas[in_header:], _first_words(values[in_header:])
    if stanzas != list(range(len(lines))) or not all(ids):
        times = Counter(compress(stanzas, ids))
        stanza = next((at for at in range(len(lines)) if times[at] != 1), stanzas[-1] if ids else 0)
        raise InputError(
            f"{name}, line {lines[stanza]}: this [Term] has {times[stanza]} ids. Give each term "
            "a [Term] line and one id or, if the file is truncated, download it again."
        )
    return ids


def _first_words(values: list[str]) -> list[str]:
    """The values without their modifiers, which most files do not have."""
    joined = "".join(values)
    return list(map(_first_word, values)) if any(c in joined for c in " \t{") else values


def _first_word(value: str) -> str:
    return next(iter(value.partition("{")[0].split()), "")


def _prose(value: str) -> str:
    if value.endswith("}"):
        value = _MODIFIERS.sub("", value)
    if "\\" in value:
        value = _ESCAPE.sub(lambda match: " " if match[1] in "ntW" else match[1], value)
    return value


def _add_aliases(
    draft: Draft, alt_ids: Iterable[tuple[str, str]], replaced_by: Iterable[tuple[str, str]]
) -> None:
    """Follow each ``alt_id`` and each chain of single replacements to a live term."""
    replacements = defaultdict(set)
    for term, replacement in replaced_by:
        replacements[term].add(replacement)
    successor = {term: new.pop() for term, new in replacements.items() if len(new) == 1}
    owner: dict[str, str] = {}
    for term, alt_id in alt_ids:
        known = owner.setdefault(alt_id, term)
        if known != term and term in draft.names:
            # An id that two live terms claim stands for neither.
            owner[alt_id] = term if known in draft.obsolete else ""
    successor.update(owner)
    ends: dict[str, str] = {}
    for term in successor:
        chain = set()
        while term in successor and not (term in draft.names or term in ends or term in chain):
            chain.add(term)
            term = successor[term]
        ends.update(dict.fromkeys(chain, ends.get(term, term)))
    draft.aliases = {alias: term for alias, term in ends.items() if term in draft.names}
    # A live term's alt_id is another name for it, even if it also has an obsolete stanza.
    synonyms = {alias for alias, term in owner.items() if term in draft.names}
    draft.obsolete = (draft.obsolete | ends.keys()) - synonyms


def _settle_edges(draft: Draft, name: str, ends_cleanly: bool) -> None:
    """Look closely at each edge that is not plainly between two terms of one namespace."""
    unknown, crossing, conditional = [], [], []
    aspects, stated = draft.aspects, draft.parents
    kept = list(map(eq, map(aspects.get, stated, repeat(0)), map(aspects.get, draft.children)))
    for k in compress(range(len(kept)), map(not_, kept)):
        child, parent = draft.children[k], _first_word(stated[k])
        edge = f"{child} {draft.relations[k]} {parent}"
        parent = draft.aliases.get(parent, parent)
        if child in draft.obsolete:
            continue
        if "gci_" in stated[k]:
            conditional.append(edge)
        elif parent not in aspects:
            unknown.append(edge)
        elif aspects[parent] and aspects[child] and aspects[parent] != aspects[child]:
            crossing.append(edge)
        else:
            stated[k], kept[k] = parent, True
    # A file may lack its last newline, or some parents, but hardly both at once.
    cut_short = not ends_cleanly and len(unknown) > max(20, len(stated) // 100)
    if cut_short or 2 * len(unknown) > max(len(stated), 4):
        raise InputError(
            f"{name}: {len(unknown):,} of {len(stated):,} edges lead to terms that the file does "
            f"not define ({examples(unknown)}). It looks truncated: download it again."
        )
    report_dropped(name, unknown, "to an unknown or obsolete parent")
    report_dropped(name, crossing, "across namespaces")
    report_dropped(name, conditional, "with a gci_ modifier")
    draft.keep_edges(kept)


def parse_edges(lines: list[tuple[int, str]], name: str, relations: Collection[str]) -> Draft:
    """Rows of ``parent child [relation or weight]``, or of ``child relation parent``.

    A header may give the columns another order, add others, and leave a root's parent empty.
    """
    draft = Draft()
    if not lines:
        return draft
    separator = find_separator([line for _, line in lines[:SAMPLE_ROWS]])
    rows = [split_fields(line, separator) for _, line in lines]
    header, start = find_header(
        name, rows[:SAMPLE_ROWS], ["parent", "child", "relation", "term", "node", "protein"]
    )
    lines, rows = lines[start:], rows[start:]
    parent, child, third, directed = _edge_columns(header)

    unfollowed = []
    for (number, _), row in zip(lines, rows, strict=True):
        above, below, kind = ("".join(row[k : k + 1]) for k in (parent, child, third))
        is_root = bool(header.names) and directed and above in ("", "NA")
        if len(row) > max(len(header.names), 3) or not (below and (above or is_root)):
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
        _orient(draft, name)
    return draft


def _edge_columns(header: Header) -> tuple[int, int, int, bool]:
    """Where the parent, child and relation are, and whether the file says which end is which."""
    columns = header.data_columns()
    relations = [
        k for k in columns if any(_RELATION.fullmatch(_relation(it)) for it in header.sample(k))
    ]
    if not header.names:
        return (2, 0, 1, True) if relations[:1] == [1] and header.width == 3 else (0, 1, 2, False)
    third = [*header.find("relation"), *relations, header.width][0]
    parents, children = header.find("parent"), header.find("child")
    terms = header.find("term") or [
        k for k in header.find("protein") if k not in parents + children
    ]
    if sum(map(bool, (parents, children, terms))) > 1:
        return (parents or terms)[0], (children or terms)[0], third, True
    if len(columns) < 2 or (header.is_named and len(header.find("node")) < 2):
        raise InputError(
            f"{header.name} starts with {header.names!r:.80}, which does not say which columns "
            f"hold the edges. Give an edge list the header 'parent child'. {_FORMATS}"
        )
    return columns[0], columns[1], third, False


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
    if not draft.stated_relations and _direction(draft) < 0:
        raise InputError("The edges must run from parent to child. Pass graph.reverse().")
    return draft


def _relation(word: str) -> str:
    return _SPELLINGS.get(column_key(word), re.sub(r"[ -]", "_", word.lower()))


def _orient(draft: Draft, name: str) -> None:
    """Read edges that do not say which end is the parent in the way that their shape shows."""
    direction = _direction(draft)
    if direction == 0:
        raise InputError(
            f"{name} could have the parent or the child first. "
            "Add the header 'child parent' or 'parent child'."
        )
    if direction < 0:
        draft.parents, draft.children = draft.children, draft.parents
        logger.warning("%s: read the edges as 'child parent', which their shape shows.", name)


def _direction(draft: Draft) -> int:
    """1 if the edges plainly run from parent to child, -1 if the other way, and otherwise 0.

    A chain looks alike from both ends. It keeps the documented order, unless it comes from a
    published ontology, whose databases export either order.
    """
    edges = set(zip(draft.parents, draft.children, strict=True))
    firsts, seconds = {it for it, _ in edges}, {it for _, it in edges}
    roots, leaves = firsts - seconds, seconds - firsts
    if (roots | leaves) & _ROOTS:
        return 1 if roots & _ROOTS else -1
    for sign in (1, -1):
        if all(edge[::sign][1].startswith(f"{edge[::sign][0]}.") for edge in edges):
            return sign
    if len(roots) == len(leaves) > 0 and all(map(_PUBLISHED_ID.fullmatch, roots)):
        return 0
    is_forest, is_inverted_forest = len(seconds) == len(edges), len(firsts) == len(edges)
    if is_forest or len(leaves) >= 2 * len(roots) or len(roots) <= 1:  # hierarchies widen downwards
        return 1
    # A few edges that meet may as well be the ancestors of one term.
    if is_inverted_forest and len(edges) > 3 and len(roots) > 2 * len(leaves):
        return -1
    return -1 if len(roots) >= 10 and len(roots) > 2 * len(leaves) else 0


def parse_scheme(lines: list[tuple[int, str]], name: str) -> Draft | None:
    """The tree that these numbered lines list, or None if they are no such list."""
    ec = [_EC.fullmatch(line) for _, line in lines]
    classes = list(filter(None, ec))
    # The ENZYME database puts prose around its classes. FunCat ids have four parts too.
    if any("-" in match[1] or not _FUNCAT.fullmatch(match[0]) for match in classes):
        for match, (number, line) in zip(ec, lines, strict=True):
            if not match and _LIKE_EC.match(line):
                raise InputError(
                    f"{name}, line {number}: {line[:60]!r} is not an EC class. "
                    "Each line needs an id of four parts, like 1.1.-.-, and then its name."
                )
        if 2 * len(classes) >= len(lines):
            return _ec_tree(classes)
    funcat = [_FUNCAT.fullmatch(line) for _, line in lines]
    if 2 * sum(map(bool, funcat)) <= len(lines):
        return None
    for k, (match, (number, line)) in enumerate(zip(funcat, lines, strict=True)):
        is_header = k == 0 and not line.lstrip(' \t"')[0].isdigit()
        if not match and not is_header:
            raise InputError(
                f"{name}, line {number}: {line[:60]!r} is not a FunCat class. "
                "Each line needs an id of two-digit parts, like 01.01.03, and then its name."
            )
    draft = Draft()
    for match in filter(None, funcat):
        parts = match[1].split(".")
        _add_path(draft, [".".join(parts[: k + 1]) for k in range(len(parts))], _name(match))
    return draft


def _ec_tree(matches: list[re.Match[str]]) -> Draft:
    draft = Draft()
    for match in matches:
        parts = [part.strip() for part in match[1].split(".") if "-" not in part]
        path = [".".join([*parts[: k + 1], *"---"][:4]) for k in range(len(parts))]
        _add_path(draft, path, _name(match).removesuffix("."))
    for term in draft.names:
        for spelling in (term, term.replace(".-", "")):
            draft.aliases |= {prefix + spelling: term for prefix in ("", "EC:", "EC ")}
    return draft


def _name(match: re.Match[str]) -> str:
    """The next cell of a table, or else the rest of the line."""
    rest = (match["rest"] or "").lstrip(" ")
    if rest.startswith((",", ";", "\t")):
        return next(filter(None, split_fields(rest, rest[0])), "")
    return rest[1:-1] if rest.startswith('"') and rest.endswith('"') else rest


def _add_path(draft: Draft, path: list[str], name: str) -> None:
    draft.names[path[-1]] = name
    for depth in range(1, len(path)):
        draft.add_edge(path[depth - 1], path[depth])
