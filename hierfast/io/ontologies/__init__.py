"""Reads an ontology, whichever format it is in."""

from collections.abc import Collection, Iterable
from io import StringIO
from typing import Any

from hierfast.errors import InputError, choices
from hierfast.io.files import FilePath, decode, label, read_whole
from hierfast.io.ontologies.draft import Draft
from hierfast.io.ontologies.edges import parse_edges, parse_networkx
from hierfast.io.ontologies.obo import is_obo, parse_obo
from hierfast.io.ontologies.schemes import parse_scheme
from hierfast.io.text.dialect import is_remark
from hierfast.ontology import Ontology
from hierfast.ontology.ontology import MAX_TERMS

RELATIONS = ("is_a", "part_of")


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
        The relations that make a term a parent.
    drop_edges : iterable of (parent, child)
        Edges to leave out, for example to break a cycle.
    """
    relations = [relations] if isinstance(relations, str) else list(relations)
    if hasattr(source, "is_directed"):
        name, draft = "The graph", parse_networkx(source, relations)
    else:
        name, draft = label(source), _parse(source, relations)
    if not draft.names:
        raise InputError(f"{name} has no terms. Check that it is an ontology, and complete.")
    stated = sorted(draft.stated_relations)
    for relation in set(relations) - {*RELATIONS, *stated}:
        raise InputError(
            f"{name} has no relation {relation!r}. {choices(relation, stated or RELATIONS)}"
        )
    if stated and not set(stated) & set(relations):
        raise InputError(
            f"{name} has no edge of {' or '.join(relations)}. Say which relations to follow, "
            f"with relations= or --relations. {choices('', stated[:20])}"
        )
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
