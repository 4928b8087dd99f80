"""ARFF files: Clus's hierarchical ones, and multi-label ones."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast.io.files import FilePath, decode, label, open_input
from hierfast.ontology import Ontology


@dataclass(frozen=True)
class Dataset:
    """Features and labels."""

    X: Any
    Y: NDArray[np.int8]
    ontology: Ontology
    feature_names: tuple[str, ...]


def read_arff(path: FilePath, *, labels: FilePath | None = None) -> Dataset:
    """Read a Clus or multi-label ARFF file."""
    with open_input(path) as stream:
        head, body = re.split(r"(?im)^@data", decode(stream.read(), label(path)))
    declared = re.findall(r"(?im)^@attribute\s+(\S+)\s+(.*\S)", head)
    rows = [line for line in map(str.strip, body.splitlines()) if line and line[0] != "%"]
    if declared[-1][1].startswith("hierarchical"):
        return _clus(declared, [row.split(",") for row in rows])
    names = [name for name, _ in declared]
    if count := re.search(r"-C (-?\d+)", head):
        terms = names[: int(count[1])] if int(count[1]) > 0 else names[int(count[1]) :]
    else:
        xml = Path(labels or re.sub(r"\.arff(\.gz)?$", ".xml", str(path)))
        terms = re.findall(r'<label name="(.*?)"', xml.read_text())
    cells = [
        (k, *cell.split()) for k, row in enumerate(rows) for cell in row[1:-1].split(",") if cell
    ]
    row, column, value = np.array(cells, float).T
    table = csr_array(
        (value, (row.astype(np.int32), column.astype(np.int32))), (len(rows), len(names))
    )
    ontology = Ontology(terms, [], [])
    Y = table[:, [names.index(term) for term in ontology.terms]].toarray().astype(np.int8)
    kept = [k for k, name in enumerate(names) if name not in ontology]
    return Dataset(table[:, kept], Y, ontology, tuple(names[k] for k in kept))


def _clus(declared: list[tuple[str, str]], rows: list[list[str]]) -> Dataset:
    paths = [path.split("/") for path in declared[-1][1].split(None, 1)[1].split(",")]
    if any(path[0] == "root" for path in paths):
        ontology = Ontology.from_edges(paths)
    else:
        edges = [(".".join(path[:-1]), ".".join(path)) for path in paths if path[1:]]
        ontology = Ontology.from_edges(edges, terms=map(".".join, paths))
    Y = np.zeros((len(rows), len(ontology)), np.int8)
    for k, row in enumerate(rows):
        Y[k, [ontology.index(term) for term in row[-1].replace("/", ".").split("@")]] = 1
    for term in reversed(range(len(ontology))):
        Y[:, ontology.parent_csr[term]] |= Y[:, [term]]
    columns, names = [], []
    for (name, kind), cells in zip(declared[:-1], np.array(rows, object).T, strict=False):
        for value in kind[1:-1].split(",") if kind[0] == "{" else [""]:
            columns.append(np.where(cells == "?", np.nan, cells == value if value else cells))
            names.append(f"{name}={value}" if value else name)
    return Dataset(np.column_stack(columns).astype(float), Y, ontology, tuple(names))
