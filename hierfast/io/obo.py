"""The OBO format."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection

from hierfast._kernels.obo import scan
from hierfast.errors import InputError, counted, examples
from hierfast.io.draft import Draft

logger = logging.getLogger(__name__)

_TAGS = [
    *("id", "name", "namespace", "is_a", "relationship", "alt_id", "subset"),
    *("is_obsolete", "replaced_by", "default-namespace"),
]
_MODIFIERS = re.compile(r"\s+\{\s*[\w:/.#-]+\s*=.*\}$")
_ESCAPE = re.compile(r"\\(.)")
_RELATIONS = {"BFO:0000050": "part_of"}


def is_obo(text: str) -> bool:
    return "[Term]" in text or text.lstrip().startswith("format-version:")


def parse_obo(text: str, name: str, relations: Collection[str]) -> Draft:
    """The live terms of an OBO file and its edges of the given `relations`."""
    stanza_lines, tags, untagged = scan(text.encode(), _TAGS)
    for line in untagged:
        if line > text.count("\n"):
            raise InputError(f"{name}, line {line}: the file is truncated. Download it again.")
    stanzas, ids = tags["id"]
    id_of = dict(zip(stanzas, map(_first_word, ids), strict=True))
    for stanza, times in Counter(stanzas).items() if len(id_of) < len(stanzas) else ():
        if times > 1 and stanza >= 0:
            raise InputError(
                f"{name}, line {stanza_lines[stanza]}: this [Term] has {times} ids. "
                "Start each term with its own [Term] line."
            )
    for stanza, line in enumerate(stanza_lines):
        if not id_of.get(stanza):
            raise InputError(
                f"{name}, line {line}: this [Term] has no id. Add one, or if the file is "
                "truncated, download it again."
            )
    id_of.pop(-1, None)

    def values(tag: str) -> list[tuple[str, str]]:
        return [(id_of[at], value) for at, value in zip(*tags[tag], strict=True) if at >= 0]

    def words(tag: str) -> list[tuple[str, str]]:
        return [(term, _first_word(value)) for term, value in values(tag)]

    obsolete = {term for term, value in words("is_obsolete") if value.lower() == "true"}
    draft = Draft(dict.fromkeys((term for term in id_of.values() if term not in obsolete), ""))
    draft.names.update((term, _prose(value)) for term, value in values("name") if term in draft)
    default = next(map(_first_word, tags["default-namespace"][1]), "")
    draft.aspects = dict.fromkeys(draft.names, default) | dict(words("namespace"))
    draft.obsolete = obsolete
    for term, slim in words("subset"):
        draft.slims.setdefault(slim, []).append(term)
    _add_aliases(draft, words("alt_id"), words("replaced_by"))

    stated = [(child, "is_a", value) for child, value in values("is_a")]
    for child, value in values("relationship"):
        relation, target = [*value.split(None, 1), "", ""][:2]
        stated.append((child, _RELATIONS.get(relation, relation), target))
    draft.stated_relations = {relation for _, relation, _ in stated}
    wanted = [edge for edge in stated if edge[1] in relations and edge[0] not in obsolete]
    _add_edges(draft, wanted, name, ends_cleanly=text.endswith("\n"))
    return draft


def _first_word(value: str) -> str:
    if " " in value or "{" in value or "\t" in value:
        return next(iter(value.partition("{")[0].split()), "")
    return value


def _prose(value: str) -> str:
    if value.endswith("}"):
        value = _MODIFIERS.sub("", value)
    if "\\" in value:
        value = _ESCAPE.sub(lambda match: " " if match[1] in "ntW" else match[1], value)
    return value


def _add_aliases(
    draft: Draft, alt_ids: list[tuple[str, str]], replaced_by: list[tuple[str, str]]
) -> None:
    """Follow each ``alt_id`` and each chain of single replacements to a live term."""
    replacements = defaultdict(set)
    for term, replacement in replaced_by:
        replacements[term].add(replacement)
    successor = {term: new.pop() for term, new in replacements.items() if len(new) == 1}
    successor.update((alt_id, term) for term, alt_id in alt_ids)
    ends: dict[str, str] = {}
    for term in successor:
        chain = set()
        while term not in draft and term in successor and term not in ends and term not in chain:
            chain.add(term)
            term = successor[term]
        ends.update(dict.fromkeys(chain, ends.get(term, term)))
    draft.aliases = {alias: term for alias, term in ends.items() if term in draft}
    draft.obsolete |= ends.keys()


def _add_edges(
    draft: Draft, stated: list[tuple[str, str, str]], name: str, ends_cleanly: bool
) -> None:
    unknown, crossing, conditional = [], [], []
    live, aspects = draft.names, draft.aspects
    for child, relation, value in stated:
        parent = value
        if parent not in live:
            parent = _first_word(value)
            parent = draft.aliases.get(parent, parent)
            if "gci_" in value:
                conditional.append(f"{child} {relation} {parent}")
                continue
            if parent not in live:
                unknown.append(f"{child} {relation} {parent}")
                continue
        if aspects[parent] == aspects[child] or not (aspects[parent] and aspects[child]):
            draft.edges.append((parent, child, relation))
        else:
            crossing.append(f"{child} {relation} {parent}")
    # A file may lack its last newline, or some parents, but hardly both at once.
    cut_short = not ends_cleanly and len(unknown) > max(20, len(stated) // 100)
    if cut_short or 2 * len(unknown) > max(len(stated), 4):
        raise InputError(
            f"{name}: {len(unknown):,} of {len(stated):,} edges lead to terms that the file does "
            f"not define ({examples(unknown)}). It looks truncated: download it again."
        )
    for dropped, why in [
        (unknown, "to an unknown or obsolete parent"),
        (crossing, "across namespaces"),
        (conditional, "with a gci_ modifier"),
    ]:
        if dropped:
            count = counted(len(dropped), "edge")
            logger.warning("%s: dropped %s %s: %s", name, count, why, examples(dropped))
