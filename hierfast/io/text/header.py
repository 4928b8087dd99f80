"""Works out which column of a long table holds what."""

import re
from dataclasses import dataclass

from hierfast.errors import InputError
from hierfast.io.text.dialect import PREFIXED_ID
from hierfast.io.text.headings import (
    LIKE_PROTEIN_HEADING,
    PROTEIN_HEADING,
    best_headed,
    column_key,
    is_headed,
    is_index,
)
from hierfast.io.text.table import Table
from hierfast.ontology import Ontology

ASPECT_HEADING = "geneontology(biologicalprocess|molecularfunction|cellularcomponent)"
"""UniProt can give each aspect a column."""

# The headings of each role, from the surest to the vaguest.
_HEADINGS = {
    "term": [
        r"(go|hpo?|ec|funcat|geneontology)?(term|class)(ids?|accession)"
        r"|(go|hpo|geneontology)ids?",
        r"(go|hpo?|ec|funcat)?terms?|gos?|geneontology(go)?",
        ASPECT_HEADING,
        r"(go|hpo?|ec|funcat)?(class|label|function|annotation)(ids?)?",
    ],
    "score": [r"scores?", r".*(score|prob(?!e)|conf).*|pred(iction)?s?", r"value|p"],
    "protein": [
        r"(protein|entry|uniprot)(id|acc|accession)?|acc(ession)?|dbobjectid",
        rf"(?!ids?$|.*(name|symbol))(?:{PROTEIN_HEADING}|seq)",
        LIKE_PROTEIN_HEADING,
    ],
}
_LOWER_IS_BETTER = r"(adj(usted)?)?[peq]val(ue)?s?|padj(ust(ed)?)?|fdr|rank"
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

    @property
    def width(self) -> int:
        """The number of columns."""
        return max(max(self.places) + 1, *map(len, [self.names, *self.rows]))

    def sample(self, place: int) -> list[str]:
        """The fields that `rows` have in a column."""
        return [row[place] for row in self.rows if len(row) > place and row[place]]


def named_columns(header: list[str], roles: list[str]) -> list[int] | None:
    """Where a `header` puts each of `roles`, or None if it does not name them.

    One role may go by any name, and then takes the first column that is left.
    """
    found: dict[str, int] = {}
    left = list(header)  # a column that has a role loses its heading
    for role, patterns in _HEADINGS.items():
        places = best_headed(left, patterns)
        if role == "term" and not places:
            return None
        if role == "score" and role in roles and len(places) > 1:
            raise InputError(
                f"The columns {header[places[0]]!r} and {header[places[1]]!r} could both be "
                "the score. Call only the right one 'score'."
            )
        if places:
            found[role], left[places[0]] = places[0], ""
    spare = [k for k, name in enumerate(left) if not is_index(name)]
    # After ``reset_index``, proteins that were the index go by that name.
    if not spare and "protein" not in found:
        spare = best_headed(left, ["index"])
    if sum(role not in found for role in roles) > min(len(spare), 1):
        return None
    places = [found[role] if role in found else spare[0] for role in roles]
    if "score" in roles and is_headed(heading := header[places[2]], _LOWER_IS_BETTER):
        raise InputError(
            f"The column {heading!r} is low for the best terms, and a score is high. "
            "Convert it, and call it 'score'."
        )
    return places


def is_term(field: str, ontology: Ontology | None) -> bool:
    """Whether `field` is a term's id, or a list that starts with one."""
    item = next(_FIRST_ITEM.finditer(field))[1].strip()
    word = item.partition(" ")[0]
    return bool(PREFIXED_ID.fullmatch(word.partition("(")[0])) or any(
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
    if not places and any(_names_protein_and_term(row, ontology) for row in rows[:3]):
        raise table.buried_header()
    if not places and not _has_other_headings(table, roles, ontology):
        return Header(list(range(len(roles))), [], table.head)
    table.skip_header()
    places = places or [k + (not first[0]) for k in range(len(roles))]
    if first[0] and _has_row_names(Header(places, first, rows), ontology):
        return Header([place + 1 for place in places], ["", *first], rows)
    return Header(places, first, rows)


def _names_protein_and_term(row: list[str], ontology: Ontology | None) -> bool:
    has_headings = all(best_headed(row, _HEADINGS[role]) for role in ("protein", "term"))
    return has_headings and not any(is_term(field, ontology) for field in row)


def _commented_header(table: Table, roles: list[str], ontology: Ontology | None) -> Header | None:
    """The last comment, if it names the protein and the term, and has a word for each column."""
    names = table.last_comment()
    if len(names) != len(table.head[0]) or any(":" in name for name in names):
        return None
    places = named_columns(names, roles)
    if not places or not is_headed(names[places[0]], LIKE_PROTEIN_HEADING):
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
    # R's ``melt`` calls the rows and columns of a matrix Var1 and Var2.
    is_wordy = not re.search(r"(?<!Var)\d", " ".join(first[1 : len(roles)]))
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
