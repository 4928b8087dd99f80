"""The OBO format."""

import re
from bisect import bisect_left
from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import compress, repeat
from operator import eq, not_

from hierfast._kernels.obo import scan
from hierfast.errors import InputError, examples
from hierfast.io.files import decode
from hierfast.io.ontologies.draft import Draft, report_dropped

_TAGS = [
    *("id", "name", "namespace", "is_a", "relationship", "alt_id", "subset"),
    *("is_obsolete", "replaced_by", "default-namespace"),
]
_MODIFIERS = re.compile(r"\s+\{\s*[\w:/.#-]+\s*=.*\}$")
_ESCAPE = re.compile(r"\\(.)")
_RELATIONS = {"BFO:0000050": "part_of"}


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
    draft = Draft(dict.fromkeys(ids, ""))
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
    draft.obsolete |= ends.keys()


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
