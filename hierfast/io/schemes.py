"""FunCat schemes and EC classes: trees whose dotted ids spell out their own ancestors."""

import re

from hierfast.errors import InputError
from hierfast.io.draft import Draft

# A number after the id would be a second id, and the file an edge list.
_NAME = (
    r"""(?:[\s,;]+(?![\s,;"]|[\d.-]+"?(?:[\s,;]|$)|EC[: ]\d)(.*)|[\s,;]+"([^\d].*|.*[a-z].*)")?"""
)
_FUNCAT = re.compile(r'"?(\d\d(?:\.\d\d)*)"?' + _NAME)
_EC = re.compile(r'"?(?:EC[: ])?(\d+(?:\. *(?:n?\d+|-)){3})"?' + _NAME)


def parse_scheme(lines: list[tuple[int, str]], name: str) -> Draft | None:
    """The tree that these numbered lines list, or None if they are no such list."""
    ec = [match for _, line in lines if (match := _EC.fullmatch(line))]
    # The ENZYME database puts prose around its classes.
    if any("-" in match[1] or len(ec) + 1 >= len(lines) for match in ec):
        return _ec_tree(ec)
    funcat = [_FUNCAT.fullmatch(line) for _, line in lines]
    if 2 * sum(map(bool, funcat)) <= len(lines):
        return None
    for number, (match, (line_number, line)) in enumerate(zip(funcat, lines, strict=True)):
        is_header = number == 0 and not line[0].isdigit()
        if not match and not is_header:
            raise InputError(
                f"{name}, line {line_number}: {line[:60]!r} is not a FunCat class. "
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
    return (match[2] or match[3] or "").strip()


def _add_path(draft: Draft, path: list[str], name: str) -> None:
    draft.names[path[-1]] = name
    for depth in range(1, len(path)):
        draft.add_edge(path[depth - 1], path[depth])
