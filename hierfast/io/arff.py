"""ARFF files: Clus's hierarchical ones, and multi-label ones."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import IO, Any, Literal
from xml.etree import ElementTree

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack, vstack

from hierfast.core.containers import get_indexer
from hierfast.core.files import FilePath, decode, label, open_input, read_line
from hierfast.core.propagation import propagate_matrix
from hierfast.errors import InputError, counted, examples
from hierfast.ontology import Ontology

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
# A % starts a comment unless it is inside a word, as in ``salt_2%_after_5_min``.
_UNCOMMENTED = re.compile(
    rf"(?:{QUOTED}|[^%]|(?<=[^\s}}'\"])%(?=\S|\s+(?i:numeric|real|integer|string|\{{)))*"
)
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

_BLOCK_BYTES = 1 << 22
_TOKEN = rf"{QUOTED}|%.*|[^\s,{{}}%]+(?:%[^\s,{{}}%]+)*|[{{}}]"

logger = logging.getLogger(__name__)

_TRUTH = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}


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
    """The labels of a multi-label file, and the position of each term among the attributes."""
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
    positions = get_indexer(names, ontology.terms).tolist()
    if lacking := [
        term for term, position in zip(ontology, positions, strict=True) if position < 0
    ]:
        raise InputError(
            f"{label(path)} has no attribute for the labels {examples(lacking)}. Give the XML "
            "file that belongs to it as labels=."
        )
    return ontology, positions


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


@dataclass(frozen=True)
class Cells:
    """The stored cells of some rows, in order.

    A nominal value is its position in the declaration, and ``?`` is NaN.
    """

    lines: NDArray[Any]
    """The line number of each row."""
    rows: NDArray[Any]
    columns: NDArray[Any]
    values: NDArray[np.float64]
    paths: pl.Series
    """Each row's text for the hierarchical attribute, if there is one."""
    is_sparse: bool


class CellReader:
    """Reads what follows `header`, a block of lines at a time."""

    def __init__(self, stream: IO[bytes], name: str, header: ArffHeader) -> None:
        self._stream, self._name, self._header = stream, name, header
        self._kinds = {
            kind: np.array([it.kind == kind for it in header.attributes])
            for kind in ("numeric", "nominal", "hierarchical")
        }
        codes = [
            (column, value, code)
            for column, it in enumerate(header.attributes)
            if it.kind == "nominal"
            for code, value in enumerate(it.values)
        ]
        schema = {"column": pl.Int64, "text": pl.String, "code": pl.Float64}
        self._codes = pl.DataFrame(codes, schema, orient="row")

    def __iter__(self) -> Iterator[Cells]:
        first_line = self._header.n_lines + 1
        while data := self._stream.read(_BLOCK_BYTES) + read_line(self._stream, self._name):
            lines = pl.Series(decode(data, self._name, first_line).split("\n")).str.strip_chars()
            kept = (lines != "") & ~lines.str.starts_with("%")
            if kept.any():
                numbers = first_line + np.flatnonzero(kept.to_numpy())
                yield self._cells(numbers, _tokens(lines.filter(kept), data))
            first_line += len(lines) - 1

    def error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._name}, line {line}: {problem}")

    def _cells(self, lines: NDArray[Any], tokens: pl.Series) -> Cells:
        width, sizes = len(self._header.attributes), tokens.list.len().to_numpy().astype(np.int64)
        is_sparse = (tokens.list.first() == "{").fill_null(False).to_numpy()
        is_closed = (tokens.list.last() == "}").fill_null(False).to_numpy()
        is_whole = np.where(is_sparse, is_closed & (sizes % 2 == 0), ~is_closed & (sizes == width))
        for line in lines[~is_whole][:1]:
            raise self.error(
                line,
                f"expected {width:,} values, or pairs of index and value in braces. Complete the "
                "row and give it no weight or, if the file is truncated, copy it again.",
            )
        texts = tokens.explode()
        rows = np.repeat(np.arange(len(lines)), sizes)
        columns = np.arange(len(texts)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        if is_sparse.any():
            # In "{ index value ... }", a value has an even position, and its index the one before.
            kept = np.flatnonzero(~is_sparse[rows] | ((columns > 0) & (columns % 2 == 0)))
            rows, columns, listed = rows[kept], columns[kept], is_sparse[rows[kept]]
            indices = texts.gather(kept[listed] - 1).cast(pl.Int64, strict=False).fill_null(-1)
            columns[listed] = self._indices(lines[rows[listed]], indices.to_numpy())
            texts = texts.gather(kept)
        values = self._values(texts, columns, lambda cell: lines[rows[cell]])
        at = np.flatnonzero(self._kinds["hierarchical"][columns])
        paths = pl.repeat("?", len(lines), eager=True).scatter(rows[at], _unquoted(texts[at]))
        return Cells(lines, rows, columns, values, paths, bool(is_sparse.any()))

    def _indices(self, lines: NDArray[Any], indices: NDArray[Any]) -> NDArray[Any]:
        """Clus counts from 1 and Weka from 0. A last class, which every row has, tells which."""
        width = len(self._header.attributes)
        if self._kinds["hierarchical"][-1] and width in indices:
            indices = indices - 1
        faulty = (indices < 0) | (indices >= width)
        faulty[1:] |= (lines[1:] == lines[:-1]) & (indices[1:] <= indices[:-1])
        for line in lines[faulty][:1]:
            raise self.error(line, f"give indices from 0 to {width - 1:,} in ascending order.")
        return indices

    def _values(
        self, texts: pl.Series, columns: NDArray[Any], line_of: Callable[[int], int]
    ) -> NDArray[np.float64]:
        values = texts.cast(pl.Float64, strict=False).to_numpy(writable=True)
        is_numeric, is_nominal = self._kinds["numeric"][columns], self._kinds["nominal"][columns]
        if len(at := np.flatnonzero(is_nominal)):
            cells = pl.DataFrame({"column": columns[at], "text": _unquoted(texts[at])})
            coded = cells.join(self._codes, ["column", "text"], "left", maintain_order="left")
            values[at] = coded["code"].to_numpy()
        odd = np.flatnonzero((is_numeric | is_nominal) & ~np.isfinite(values))
        for cell in odd[~texts[odd].is_in(["?", "NaN", "nan"]).to_numpy()][:1].tolist():
            attribute = self._header.attributes[columns[cell]]
            allowed = f"one of {attribute.values!s:.80}" if attribute.values else "a finite number"
            raise self.error(
                line_of(cell), f"{attribute.name} is {texts[cell]!r:.60}. Give {allowed}, or ?."
            )
        return values


def _tokens(lines: pl.Series, data: bytes) -> pl.Series:
    """The values, indices and braces of each line, without a closing comment."""
    if not any(mark in data for mark in (b" ", b"\t", b"'", b'"', b"%", b"{")):
        return lines.str.split(",")
    tokens = lines.str.extract_all(_TOKEN)
    return tokens.list.filter(~pl.element().str.starts_with("%")) if b"%" in data else tokens


def _unquoted(texts: pl.Series) -> pl.Series:
    if not (is_quoted := texts.str.contains("^['\"]")).any():
        return texts
    return (
        texts.str.slice(1).str.head(-1).str.replace_all(r"\\(.)", "$1").zip_with(is_quoted, texts)
    )


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The features and labels of an ARFF file.

    Attributes
    ----------
    X : ndarray or csr_array of shape (n_proteins, n_features)
        Sparse if the file is. A missing value is NaN.
    Y : ndarray of shape (n_proteins, n_terms)
        0/1 labels over ``ontology.terms``, propagated.
    ontology : Ontology
        The hierarchy of the labels.
    feature_names : tuple of str
        A nominal attribute has a column ``name=value`` for each value.
    """

    X: Any
    Y: NDArray[np.int8]
    ontology: Ontology
    feature_names: tuple[str, ...]

    def __repr__(self) -> str:
        (n_proteins, n_features), n_terms = self.X.shape, len(self.ontology)
        return f"<Dataset: {n_proteins:,} proteins, {n_features:,} features, {n_terms:,} terms>"


def read_arff(path: FilePath, *, labels: FilePath | None = None) -> Dataset:
    """Read a Clus or multi-label ARFF file, dense or sparse.

    The header alone decides the columns, so the splits of a set have the same ones.

    Parameters
    ----------
    path : path
        The file may be gzipped; ``"-"`` is standard input.
    labels : path, optional
        A Mulan XML file that names the labels. Without it they are the ``hierarchical``
        attribute, those that ``-C n`` in the relation counts, or those in ``x.xml``
        beside ``x.arff``.

    Returns
    -------
    Dataset
        The features, the labels and their ontology.
    """
    name = label(path)
    with open_input(path) as stream:
        header = read_header(stream, name)
        attributes = header.attributes
        terms: dict[str, str] = {}
        positions = [k for k, it in enumerate(attributes) if it.kind == "hierarchical"]
        if len(positions) + (labels is not None) > 1:
            raise InputError(f"{name} has a hierarchical attribute and other labels. Keep one.")
        if positions:
            ontology, terms = clus_hierarchy(attributes[positions[0]].values)
        else:
            ontology, positions = find_labels(header, path, labels)
        reader, tables, label_blocks = CellReader(stream, name, header), [], []
        for cells in reader:
            tables.append(_table(cells, len(attributes)))
            if terms:
                label_blocks.append(_listed_labels(reader, cells, ontology, terms))
            else:
                columns = _dense(tables[-1][:, positions])
                label_blocks.append(
                    _labels(reader, cells, columns, [attributes[k] for k in positions])
                )
    if not tables:
        raise InputError(f"{name} has no rows after @data. Check that it was written in full.")
    is_dense = all(isinstance(table, np.ndarray) for table in tables)
    table = np.concatenate(tables) if is_dense else vstack([*map(csr_array, tables)], "csr")
    X, names = _features(table, attributes, {*positions}, name)
    Y = propagate_matrix(vstack(label_blocks, "csr").astype(bool), ontology)
    return Dataset(X, Y.astype(np.int8).toarray(), ontology, names)


def _table(cells: Cells, width: int) -> Any:
    """A column for each attribute."""
    if not cells.is_sparse:
        return cells.values.reshape(-1, width)
    positions = cells.rows.astype(np.int32), cells.columns.astype(np.int32)
    return csr_array((cells.values, positions), (len(cells.lines), width))


def _dense(table: Any) -> NDArray[np.float64]:
    return np.asarray(table if isinstance(table, np.ndarray) else table.toarray())


def _listed_labels(
    reader: CellReader, cells: Cells, ontology: Ontology, terms: Mapping[str, str]
) -> Any:
    lists = cells.paths.str.split("@")
    rows, listed = np.repeat(np.arange(len(lists)), lists.list.len()), lists.explode()
    columns = listed.replace_strict(
        list(terms), ontology.locate(terms.values()), default=-1, return_dtype=pl.Int32
    ).to_numpy()
    for at in np.flatnonzero(columns < 0)[:1].tolist():
        raise reader.error(
            cells.lines[rows[at]],
            f"the class {listed[at]!r:.60} is not in the hierarchy, whose classes look like "
            f"{[*terms][-1]!r}. Declare it, or remove the row.",
        )
    return csr_array((np.ones(len(rows), bool), (rows, columns)), (len(lists), len(ontology)))


def _labels(
    reader: CellReader, cells: Cells, columns: NDArray[np.float64], attributes: list[Attribute]
) -> Any:
    for column, attribute in zip(columns.T, attributes, strict=True):
        if attribute.kind != "numeric":
            truths = [_TRUTH.get(value.lower(), np.nan) for value in attribute.values]
            codes = np.nan_to_num(column, nan=-1).astype(int) if truths else -1
            column[:] = np.take([*truths, np.nan], codes)
        for line in cells.lines[(column != 0) & (column != 1)][:1]:
            raise reader.error(
                line,
                f"the label {attribute.name} is neither 0 nor 1. Correct it or remove the row. "
                "If it is a feature, correct -C in the relation, or the XML file.",
            )
    return csr_array(columns == 1)


def _features(
    table: Any, attributes: list[Attribute], labels: set[int], name: str
) -> tuple[Any, tuple[str, ...]]:
    """The other columns, with one for each value of a nominal attribute that is not 0/1."""
    if texts := [it.name for it in attributes if it.kind == "text"]:
        left_out = counted(len(texts), "attribute")
        logger.warning("%s: left out %s of text or dates: %s", name, left_out, examples(texts))
    names, columns = [], []
    codes: list[int] = []
    for column, it in enumerate(attributes):
        if column in labels or it.kind == "text":
            continue
        values = () if it.values == ("0", "1") else it.values
        names += [f"{it.name}={value}" for value in values] or [it.name]
        codes += range(len(values)) or [-1]
        columns += [column] * max(len(values), 1)
    X, is_coded = table[:, columns], np.array(codes) >= 0
    stored = _dense(X[:, is_coded])
    one_hot = np.where(np.isnan(stored), np.nan, stored == np.array(codes)[is_coded])
    if isinstance(X, np.ndarray):
        X[:, is_coded] = one_hot
        return np.ascontiguousarray(X), tuple(names)
    order = np.argsort(np.argsort(is_coded, kind="stable"))
    X = hstack([X[:, ~is_coded], csr_array(one_hot)], "csr")[:, order]
    X.eliminate_zeros()
    X.sort_indices()
    return X, tuple(names)
