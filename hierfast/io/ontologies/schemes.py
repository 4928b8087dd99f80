"""FunCat schemes and EC classes: trees whose dotted ids spell out their own ancestors."""

import re

from hierfast.errors import InputError
from hierfast.io.ontologies.draft import Draft
from hierfast.io.text.dialect import Dialect

# An id after the id, with or without a relation, makes the file an edge list.
_SECOND_ID = r"""[\s,;"]+((is_a|part_of)[\s,;"]+)?(EC[: ])?[\d.-]+"?([\s,;]+\S+)?[,;]*$"""
_REST = rf"""(?!{_SECOND_ID})"?(?P<rest>[\s,;].*)?"""
_FUNCAT = re.compile(r'\s*"?(\d\d(?:\.\d\d)*)' + _REST)
_EC = re.compile(r'\s*"?(?:EC[: ])?(\d+(?:\. *(?:n?\d+|-(?!\. *[n\d]))){3})' + _REST)
_LIKE_EC = re.compile(r'\s*"?(EC[: ])?\d+(\.|$)')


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
    for place, (match, (number, line)) in enumerate(zip(funcat, lines, strict=True)):
        is_header = place == 0 and not line.lstrip(' \t"')[0].isdigit()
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
        return next(filter(None, Dialect(rest[0]).split(rest)), "")
    return rest[1:-1] if rest.startswith('"') and rest.endswith('"') else rest


def _add_path(draft: Draft, path: list[str], name: str) -> None:
    draft.names[path[-1]] = name
    for depth in range(1, len(path)):
        draft.add_edge(path[depth - 1], path[depth])
