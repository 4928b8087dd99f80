"""What an ARFF file declares before its data, and which of its attributes are labels."""

import re
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import IO, Literal
from xml.etree import ElementTree

from hierfast.errors import InputError, examples
from hierfast.io.files import FilePath, decode, label, open_input, read_line
from hierfast.labelled import places_of
from hierfast.ontology import Ontology

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_UNCOMMENTED = re.compile(rf"(?:{QUOTED}|[^%])*")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*(.*)")
_VALUE = re.compile(rf"{QUOTED}|[^\s,][^,]*")
_SPLIT = re.compile(r"(?i)([-_.](train|valid|test)\w*)?\.arff(\.gz)?$")
_LABEL = "{*}label[@name]"

Kind = Literal["numeric", "nominal", "hierarchical", "text"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["numeric", "real", "integer"], "numeric"),
    **dict.fromkeys(["string", "date", "key"], "text"),
    "hierarchical": "hierarchical",
}


@dataclass(frozen=True)
class Attribute:
    """A column. A nominal or hierarchical one lists its `values`."""

    name: str
    kind: Kind
    values: tuple[str, ...] = ()


@dataclass(frozen=True)
class ArffHeader:
    relation: str
    attributes: list[Attribute]
    n_lines: int


def unquoted(text: str) -> str:
    is_quoted = text[0] in "'\"" and re.fullmatch(QUOTED, text)
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if is_quoted else text


def read_header(stream: IO[bytes], name: str) -> ArffHeader:
    """Read up to ``@data``, and leave `stream` at the line after it."""
    relation = ""
    attributes: list[Attribute] = []
    for number, raw in enumerate(iter(lambda: read_line(stream, name), b""), 1):
        line = decode(raw, name, number).strip()
        if "%" in line:
            line = next(_UNCOMMENTED.finditer(line))[0].rstrip()
        if line.lower() == "@data":
            return ArffHeader(relation, attributes, number)
        if line.lower().startswith("@relation"):
            relation = line
        elif attribute := _attribute(line):
            attributes.append(attribute)
        elif line:
            raise InputError(
                f"{name}, line {number}: {line!r:.80} is no ARFF declaration. Give '@attribute "
                "NAME TYPE', where the type is numeric, {a,b}, string, date or hierarchical."
            )
    raise InputError(f"{name} has no @data line. Check that it is an ARFF file, and complete.")


def _attribute(line: str) -> Attribute | None:
    if not (match := _ATTRIBUTE.fullmatch(line)):
        return None
    name, word, rest = match.groups()
    kind = "nominal" if word[0] == "{" else _KINDS.get(word.lower())
    listed = word[1:-1] if kind == "nominal" else rest if kind == "hierarchical" else ""
    values = dict.fromkeys(unquoted(value.strip()) for value in _VALUE.findall(listed))
    if kind is None or (kind in ("nominal", "hierarchical") and not values):
        return None
    return Attribute(unquoted(name), kind, tuple(values))


def clus_hierarchy(entries: tuple[str, ...]) -> tuple[Ontology, dict[str, str]]:
    """The ontology of a ``hierarchical`` attribute, and the term for each label in the data."""
    paths = [entry.split("/") for entry in entries]
    if {*map(len, paths)} == {2} and any(path[0] == "root" for path in paths):
        ontology = Ontology.from_edges(paths)
        return ontology, {term: term for term in ontology}
    is_funcat = all(len(part) == 2 and part.isdigit() for part in {*chain(*paths)})
    prefixes = (it for path in paths for it in accumulate(path, "{}/{}".format))
    terms = {it: it.replace("/", ".") if is_funcat else it for it in prefixes}
    edges = [(terms[it.rpartition("/")[0]], term) for it, term in terms.items() if "/" in it]
    return Ontology.from_edges(edges, terms=terms.values()), terms


def find_labels(
    header: ArffHeader, path: FilePath, xml: FilePath | None
) -> tuple[Ontology, list[int]]:
    """The labels of a multi-label file, and the place of each term among the attributes."""
    names = [attribute.name for attribute in header.attributes]
    if xml is None and (option := re.search(r"-C\s*(-?\d+)", header.relation)):
        count = int(option[1])
        if not 0 < abs(count) <= len(names):
            raise InputError(
                f"{label(path)} says -C {count}, but has {len(names):,} attributes. Give the "
                "number of labels, with a minus sign if they come last."
            )
        ontology = Ontology(names[:count] if count > 0 else names[count:], [], [])
    else:
        ontology = _read_mulan(xml or _xml_beside(path))
    places = places_of(ontology.terms, names).tolist()
    if lacking := [term for term, place in zip(ontology, places, strict=True) if place < 0]:
        raise InputError(
            f"{label(path)} has no attribute for the labels {examples(lacking)}. Give the XML "
            "file that belongs to it as labels=."
        )
    return ontology, places


def _xml_beside(path: FilePath) -> Path:
    """``x.xml`` serves ``x.arff``, and also splits such as ``x-train.arff``."""
    whole = re.sub(r"(?i)\.arff(\.gz)?$", "", str(path))
    for stem in (whole, _SPLIT.sub("", str(path))):
        if (xml := Path(f"{stem}.xml")).is_file():
            return xml
    raise InputError(
        f"{label(path)} does not say which attributes are labels. Add '-C n' to its relation, "
        f"or give a Mulan XML file as labels= or as {whole}.xml."
    )


def _read_mulan(path: FilePath) -> Ontology:
    """A label inside another is its child."""
    with open_input(path) as stream:
        try:
            labels = ElementTree.parse(stream).findall(".//" + _LABEL)
        except ElementTree.ParseError as error:
            raise InputError(f"{label(path)} is not XML ({error}). Copy it again.") from None
    if not labels:
        raise InputError(f'{label(path)} lists no labels. Give a <label name="..."/> for each.')
    edges = [(it.get("name"), child.get("name")) for it in labels for child in it.findall(_LABEL)]
    return Ontology.from_edges(edges, terms=[it.get("name") for it in labels])
