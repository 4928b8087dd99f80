"""ARFF files: Clus's hierarchical ones, and multi-label ones."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack, vstack

from hierfast.errors import InputError, counted, examples
from hierfast.io.arff.cells import CellReader, Cells
from hierfast.io.arff.header import Attribute, clus_hierarchy, find_labels, read_header
from hierfast.io.files import FilePath, label, open_input
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

_TRUTH = {"0": 0, "1": 1, "false": 0, "true": 1, "no": 0, "yes": 1}


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The features and labels of an ARFF file.

    Attributes
    ----------
    X : ndarray or csr_array of shape (n_proteins, n_features)
        Sparse if the file is. A missing value is NaN.
    Y : ndarray of shape (n_proteins, n_terms)
        0/1 labels over ``ontology.terms``, closed upwards.
    ontology : Ontology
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
    """
    name = label(path)
    with open_input(path) as stream:
        header = read_header(stream, name)
        attributes = header.attributes
        terms: dict[str, str] = {}
        places = [k for k, it in enumerate(attributes) if it.kind == "hierarchical"]
        if len(places) + (labels is not None) > 1:
            raise InputError(f"{name} has a hierarchical attribute and other labels. Keep one.")
        if places:
            ontology, terms = clus_hierarchy(attributes[places[0]].values)
        else:
            ontology, places = find_labels(header, path, labels)
        reader, tables, label_blocks = CellReader(stream, name, header), [], []
        for cells in reader:
            tables.append(_table(cells, len(attributes)))
            if terms:
                label_blocks.append(_listed_labels(reader, cells, ontology, terms))
            else:
                columns = _dense(tables[-1][:, places])
                label_blocks.append(
                    _labels(reader, cells, columns, [attributes[k] for k in places])
                )
    if not tables:
        raise InputError(f"{name} has no rows after @data. Check that it was written in full.")
    is_dense = all(isinstance(table, np.ndarray) for table in tables)
    table = np.concatenate(tables) if is_dense else vstack([*map(csr_array, tables)], "csr")
    X, names = _features(table, attributes, {*places}, name)
    return Dataset(X, _closed(vstack(label_blocks, "csr"), ontology), ontology, names)


def _table(cells: Cells, width: int) -> Any:
    """A column for each attribute."""
    if not cells.is_sparse:
        return cells.values.reshape(-1, width)
    places = cells.rows.astype(np.int32), cells.columns.astype(np.int32)
    return csr_array((cells.values, places), (len(cells.lines), width))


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


def _closed(labels: Any, ontology: Ontology) -> NDArray[np.int8]:
    above = ontology.parent_csr.transitive()
    ones = np.ones(len(above.indices), bool)
    ancestors = csr_array((ones, above.indices, above.indptr), (len(above), len(above)))
    return np.asarray((labels + labels @ ancestors).astype(np.int8).toarray())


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
