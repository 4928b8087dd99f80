"""Works out which column of a long table holds what."""

import re
from dataclasses import dataclass

from hierfast.errors import InputError
from hierfast.io.text.dialect import PREFIXED_ID, PROTEIN_HEADING, PROTEIN_WORDS, column_key
from hierfast.io.text.table import Table
from hierfast.ontology import Ontology

STARTS_LIKE_PROTEIN = re.compile(rf"({PROTEIN_WORDS}|acc|seq).*|id")

# The headings of each role, from the surest to the vaguest.
_HEADINGS = {
    "term": [
        r"(go|hpo?|ec|funcat|geneontology)?(term|class)ids?|(go|hpo|geneontology)ids?",
        r"(go|hpo?|ec|funcat)?terms?|go",
        r"(go|hpo?|ec|funcat)?(class|label|function|annotation)(ids?)?",
    ],
    "score": [r"scores?", r".*(score|prob(?!e)|conf).*|pred(iction)?s?", r"value|p"],
    "protein": [
        r"(protein|entry|uniprot)(id|acc|accession)?|acc(ession)?",
        rf"(?!ids?$)(?:{PROTEIN_HEADING.pattern})",
        STARTS_LIKE_PROTEIN.pattern,
    ],
}
_DEFAULT_HEADING = re.compile(r"(?:v|x|column)?(\d)")
_FIRST_ITEM = re.compile(r"""[\s"'\[{]*([^;,|"'\]}]*)""")


@dataclass(frozen=True)
class Header:
    """What the start of a long table says about its columns."""

    places: list[int]
    """Where each of the roles is."""
    names: list[str]
    """The heading over each column, or none at all."""
    rows: list[list[str]]
    """The first few rows of data."""

    def sample(self, place: int) -> list[str]:
        """The fields that `rows` have in a column."""
        return [row[place] for row in self.rows if len(row) > place and row[place]]


def named_columns(header: list[str], roles: list[str]) -> list[int] | None:
    """Where a `header` puts each of `roles`, or None if it does not name them.

    One role may go by any name, and then takes the first column that is left.
    """
    found: dict[str, int] = {}
    left = dict(enumerate(map(column_key, header)))
    for role, patterns in _HEADINGS.items():
        matches = ([k for k in left if re.fullmatch(pattern, left[k])] for pattern in patterns)
        places = next(filter(None, matches), [])
        if role == "term" and not places:
            return None
        if role == "score" and role in roles and len(places) > 1:
            raise InputError(
                f"The columns {header[places[0]]!r} and {header[places[1]]!r} could both be "
                "the score. Call only the right one 'score'."
            )
        if places:
            found[role] = places[0]
            del left[places[0]]
    spare = [k for k in left if not is_index(header[k])]
    # After ``reset_index``, proteins that were the index go by that name.
    spare = spare or [k for k in left if left[k] == "index" and "protein" not in found]
    if sum(role not in found for role in roles) > min(len(spare), 1):
        return None
    return [found[role] if role in found else spare[0] for role in roles]


def is_index(heading: str) -> bool:
    """Whether `heading` is what pandas puts over its row numbers."""
    return column_key(heading) in ("", "unnamed0", "index")


def is_term(field: str, ontology: Ontology | None) -> bool:
    """Whether `field` is a term's id, or a list that starts with one."""
    item = next(_FIRST_ITEM.finditer(field))[1].strip()
    word = item.partition(" ")[0]
    return bool(PREFIXED_ID.fullmatch(word)) or any(
        text in (ontology or ()) for text in (field, item, word)
    )


def take_header(table: Table, roles: list[str], ontology: Ontology | None) -> Header:
    """Find the columns of `roles`, and leave the table at its first row of data."""
    first, *rows = table.head
    try:
        places = named_columns(first, roles)
        if not places and (commented := _commented_header(table, roles, ontology)):
            return commented
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
    if not places and not _has_other_headings(table, roles, ontology):
        return Header(list(range(len(roles))), [], table.head)
    table.skip_header()
    places = places or [k + (not first[0]) for k in range(len(roles))]
    if first[0] and _has_row_names(Header(places, first, rows), ontology):
        return Header([place + 1 for place in places], ["", *first], rows)
    return Header(places, first, rows)


def _commented_header(table: Table, roles: list[str], ontology: Ontology | None) -> Header | None:
    """The last comment, if it names the protein and the term, and has a word for each column."""
    comment = next(filter(None, reversed(table.preamble)), "")
    names = table.dialect.split(comment.lstrip("# "))
    if len(names) != len(table.head[0]) or any(":" in name for name in names):
        return None
    places = named_columns(names, roles)
    if not places or not STARTS_LIKE_PROTEIN.fullmatch(column_key(names[places[0]])):
        return None
    return (
        None if is_term(table.head[0][places[0]], ontology) else Header(places, names, table.head)
    )


def _has_other_headings(table: Table, roles: list[str], ontology: Ontology | None) -> bool:
    """Whether the first row has words, or a library's default names, where data would be."""
    first, *rows = table.head
    if len(first) < len(roles) or any(is_term(field, ontology) for field in first[1:]):
        return False
    defaults = [_DEFAULT_HEADING.fullmatch(column_key(name)) for name in first if name]
    numbers = "".join(match[1] if match else "?" for match in defaults)
    is_numbered = "0123456789".startswith(numbers) or "123456789".startswith(numbers)
    is_wordy = not any(map(str.isdigit, "".join(first[1 : len(roles)])))
    if "score" in roles and is_wordy:
        return first[2].lower() not in ("na", "nan", "inf")
    has_terms = any(is_term(field, ontology) for row in rows for field in row[1:3])
    return has_terms and (is_wordy or is_numbered)


def _has_row_names(header: Header, ontology: Ontology | None) -> bool:
    """R writes no heading over its row names."""
    rows, place = header.rows, header.places[1]
    if not rows or any(len(row) != len(header.names) + 1 for row in rows):
        return False
    if any(is_term(field, ontology) for field in header.sample(place)):
        return False
    counts_rows = header.sample(0) == [str(k + 1) for k in range(len(rows))]
    return counts_rows or any(is_term(field, ontology) for field in header.sample(place + 1))
