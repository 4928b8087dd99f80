"""The inputs of `train` and `predict`, and the sources that a model makes of them.

A source is one kind of evidence: homology, k-mers, or a table of features. It holds what it
learned from the reference, which is the set of annotated proteins. Its `apply` method gives the
nearest reference proteins of new ones, probabilities for their terms, or both.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array, eye_array, issparse
from sklearn.preprocessing import normalize

from hierfast.annotate.classifiers import TermClassifier
from hierfast.annotate.stacking import SourceOutput
from hierfast.core.containers import (
    Doubles,
    Features,
    Floats,
    Mask,
    Network,
    Positions,
    as_dense,
    get_indexer,
    numbered_ids,
)
from hierfast.core.files import FilePath, is_path
from hierfast.core.protein_ids import ProteinIndex, accession
from hierfast.errors import InputError, choices, examples
from hierfast.io.features import read_features
from hierfast.io.hits import Hits
from hierfast.io.networks import read_network
from hierfast.learn.scaling import column_statistics, unit_rows
from hierfast.learn.sequences import kmer_counts, search
from hierfast.learn.similarity import nearest_neighbours

logger = logging.getLogger(__name__)

Table = FilePath | Features | Network
Tables = Table | Sequence[Table] | Mapping[str, Table]
"""One table, a list of them, or a mapping from names to them."""

_MAX_DEVIATION = 6  # standard deviations, as the root mean square over a protein's columns
_TERMINUS = 30  # residues; about the length of a signal peptide


@dataclass(frozen=True)
class Inputs:
    """What the user gave to `train` or `predict`. `tables` are keyed by their source's name."""

    sequences: Mapping[str, str] | None = None
    hits: Hits | None = None
    tables: Mapping[str, Features] = field(default_factory=dict)

    def sequences_of(self, proteins: Sequence[str]) -> dict[str, str]:
        """The sequence of each of `proteins`, which is empty if there is none."""
        known, ids = self.sequences or {}, self._sequence_index.rename(proteins)
        return {protein: known.get(it, "") for protein, it in zip(proteins, ids, strict=True)}

    def matched_to(self, proteins: Sequence[str]) -> Self:
        """The same inputs, in whose tables `proteins` can be looked up by their exact ids."""
        tables = dict(self.tables)
        for name, table in self.tables.items():
            if (ids := self._table_indexes[name].rename(proteins)) != list(proteins):
                tables[name] = replace(table.align(ids), proteins=proteins)
        return replace(self, tables=tables)

    @cached_property
    def _sequence_index(self) -> ProteinIndex:
        return ProteinIndex(self.sequences or ())

    @cached_property
    def _table_indexes(self) -> dict[str, ProteinIndex]:
        return {name: ProteinIndex(table.proteins) for name, table in self.tables.items()}


def read_tables(kind: str, given: Tables | None) -> dict[str, Features]:
    """The `given` embeddings, features or networks by name, each as `Features`.

    Unless a mapping names them, a file takes the stem of its path and anything else its `kind`.
    """
    if isinstance(given, Mapping):
        return {str(name): _read_table(kind, item) for name, item in given.items()}
    items: Any = given if isinstance(given, list | tuple) else [] if given is None else [given]
    names = [Path(it).name.partition(".")[0] if is_path(it) else kind for it in items]
    if len(set(names)) < len(names):
        names = [f"{name} {number}" for number, name in enumerate(names, 1)]
    return read_tables(kind, dict(zip(names, items, strict=True)))


def _read_table(kind: str, item: Any) -> Features:
    if is_path(item):
        item = read_network(item) if kind == "networks" else read_features(item)
    if not isinstance(item, wanted := Network if kind == "networks" else Features):
        raise InputError(
            f"{kind} must be files or hierfast.{wanted.__name__} objects, which name their "
            f"proteins, not a {type(item).__name__}."
        )
    if (proteins := tuple(map(accession, item.proteins))) != item.proteins:
        item = replace(item, proteins=proteins)  # only if needed, as it checks a network again
    return item.as_features() if isinstance(item, Network) else item


@dataclass(frozen=True)
class HomologySource:
    """Hits in the reference `proteins`, whose `sequences` are empty if they were not given."""

    name: ClassVar[str] = "homology"

    proteins: Sequence[str]
    sequences: Sequence[str]

    def hits(
        self, inputs: Inputs, queries: Sequence[str], n_jobs: int | None, **options: Any
    ) -> Hits:
        """The user's hits if there are any, and otherwise those of `search` with `options`."""
        if inputs.hits is not None:
            return inputs.hits.matched(queries, self.proteins)
        reference = dict(zip(self.proteins, self.sequences, strict=True))
        return search(inputs.sequences_of(queries), reference, n_jobs=n_jobs, **options)

    def apply(
        self, inputs: Inputs, queries: Sequence[str], n_neighbours: int, n_jobs: int | None
    ) -> SourceOutput:
        hits = self.hits(inputs, queries, n_jobs, max_hits=n_neighbours)
        unknown = csr_array(hits.values.shape, dtype=np.float32)
        return SourceOutput(hits.values, unknown if hits.identity is None else hits.identity)


@dataclass(frozen=True)
class KmerSource:
    """A classifier on a sequence's residues, their pairs, its two ends and its length."""

    name: ClassVar[str] = "k-mers"
    min_frequency: ClassVar[float] = 0.01  # composition says nothing about rarer terms

    classifier: TermClassifier | None = None

    def features(self, inputs: Inputs, proteins: Sequence[str]) -> tuple[Floats, Mask]:
        """The features of `proteins`, and whether each has a sequence."""
        sequences = list(inputs.sequences_of(proteins).values())
        lengths = np.fromiter(map(len, sequences), np.float32, len(sequences))
        ends = [[s[part] for s in sequences] for part in (np.s_[:_TERMINUS], np.s_[-_TERMINUS:])]
        counts = [kmer_counts(sequences, 1), kmer_counts(sequences, 2)]
        counts += [kmer_counts(end, 1) for end in ends]
        blocks = [np.sqrt(normalize(block, "l1").toarray()) for block in counts]
        return np.column_stack([*blocks, np.log1p(lengths) / 4]), counts[0].sum(axis=1) > 0

    def apply(
        self, inputs: Inputs, queries: Sequence[str], n_neighbours: int, n_jobs: int | None
    ) -> SourceOutput:
        assert self.classifier
        features, is_present = self.features(inputs, queries)
        probabilities = self.classifier.probabilities(features, is_present, n_jobs)
        return SourceOutput(probabilities=probabilities)


@dataclass(frozen=True)
class TableSource:
    """Nearest neighbours and a classifier, on embeddings, features or the rows of a network.

    Of the `n_columns` that it learned from, it uses the `columns` that differ between reference
    proteins. `centre` and `scale` standardise a dense table. A sparse one is not centred, and
    `scale` is each column's inverse document frequency. `rows` are the indices of those of the
    `n_reference` proteins that are in the table, and `points` are their scaled features.
    """

    min_frequency: ClassVar[float] = 0

    name: str
    kind: str
    n_columns: int
    columns: Sequence[str]
    centre: Doubles
    scale: Doubles
    n_reference: int
    rows: Positions
    points: Any
    classifier: TermClassifier | None = None

    @classmethod
    def from_inputs(cls, name: str, kind: str, inputs: Inputs, reference: Sequence[str]) -> Self:
        """Learn the scaling of the table `name`, and keep the rows of the `reference` proteins."""
        rows = np.flatnonzero(inputs.tables[name].has(reference))
        known = inputs.tables[name].align([reference[row] for row in rows.tolist()])
        if known.is_sparse:
            counts = np.bincount(known.values.indices, minlength=len(known.names))
            scale = np.log1p(len(rows) / counts.clip(1)) * (counts > 0)
            centre = np.zeros(len(scale))
        else:
            centre, scale = column_statistics(known.values)
        if not len(used := np.flatnonzero(scale)):
            raise InputError(f"{name} is the same for all annotated proteins. Leave it out.")
        columns = [known.names[column] for column in used.tolist()]
        centre, scale, empty = centre[used], scale[used], known.values[:0]
        source = cls(
            name, kind, len(known.names), columns, centre, scale, len(reference), rows, empty
        )
        return replace(source, points=source.features(inputs, known.proteins)[0])

    @property
    def is_dense_embedding(self) -> bool:
        return self.kind == "embeddings" and not issparse(self.points)

    def features(self, inputs: Inputs, proteins: Sequence[str]) -> tuple[Any, Mask]:
        """The rows of `proteins` scaled to a length of about 1, and whether each has a row."""
        table = inputs.tables.get(self.name) or Features(self.points[:0], (), self.columns)
        table = table.align(proteins, self.columns)
        values, is_present = table.values, table.has(proteins)
        if issparse(self.points):
            values = csr_array(values if table.is_sparse else np.nan_to_num(values))
        else:
            values = as_dense(values)
        scaled = unit_rows(values, self.centre, self.scale, limit=10)
        return scaled.astype(np.float32, copy=False), is_present

    def apply(
        self, inputs: Inputs, queries: Sequence[str], n_neighbours: int, n_jobs: int | None
    ) -> SourceOutput:
        assert self.classifier
        features, is_present = self.features(inputs, queries)
        near = nearest_neighbours(features, self.points, n_neighbours)
        weights = np.exp(-2 * near.data.clip(0, 40))  # a Gaussian of the distance, never 0
        shape = len(queries), self.n_reference
        similarity = csr_array((weights, self.rows[near.indices], near.indptr), shape)
        probabilities = self.classifier.probabilities(features, is_present, n_jobs)
        return SourceOutput(similarity, probabilities=probabilities).masked(is_present)

    def checked(self, table: Features) -> Features:
        """A new `table`, ready for `apply`. It is refused if it is unlike the training table."""
        if self.kind == "networks":  # its columns are proteins, whose ids may have another form
            matched = ProteinIndex(self.columns).rename(table.names)
            names = list(dict.fromkeys(matched))
            identity = eye_array(len(names), dtype=table.values.dtype, format="csr")
            merged = table.values @ identity[get_indexer(names, matched)]
            table = Features(merged, table.proteins, names)
        remedy, width = f"Give {self.kind} of the kind it was trained on.", len(table.names)
        is_positional = self.is_dense_embedding or table.names == numbered_ids(0, width)
        if is_positional and not table.is_sparse and width != self.n_columns:
            raise InputError(
                f"The matrix given for {self.name!r} has {width:,} columns, but the model learned "
                f"from {self.n_columns:,}. {remedy}"
            )
        missing = list(compress(self.columns, get_indexer(table.names, self.columns) < 0))
        if table.is_sparse and issparse(self.points):
            if len(missing) == len(self.columns):
                logger.warning("The model has seen none of the names in %s. %s", self.name, remedy)
        elif missing:
            raise InputError(
                f"The {self.kind} given for {self.name!r} lack columns that the model learned "
                f"from ({examples(missing)}). {remedy}"
            )
        elif not issparse(self.points):
            sample = self.features(Inputs(tables={self.name: table}), table.proteins[:1000])[0]
            if np.median(np.linalg.norm(sample, axis=1)) > _MAX_DEVIATION:
                raise InputError(
                    f"The {self.kind} given for {self.name!r} lie far outside the values that the "
                    f"model learned from. {remedy}"
                )
        return table


Source = HomologySource | KmerSource | TableSource


def match_tables(trained: Sequence[Source], kind: str, given: Tables | None) -> dict[str, Features]:
    """The `given` tables of one `kind`, keyed by the name of the source that each is for."""
    tables = read_tables(kind, given)
    sources = {s.name: s for s in trained if isinstance(s, TableSource) and s.kind == kind}
    if tables and not sources:
        raise InputError(f"The model was not trained on {kind}. Leave them out, or train again.")
    if unknown := [name for name in tables if name not in sources]:
        if len(tables) != len(sources) or (isinstance(given, Mapping) and sources.keys() != {kind}):
            raise InputError(
                f"Which of the model's {kind} is {unknown[0]!r}? Name it, as in NAME=FILE. "
                + choices(unknown[0], sources)
            )
        renamed = dict(zip(unknown, (name for name in sources if name not in tables), strict=True))
        if len(renamed) > 1:
            pairs = ", ".join(f"{name} for {source}" for name, source in renamed.items())
            logger.warning("Going by their order, taking %s.", pairs)
        tables = {renamed.get(name, name): table for name, table in tables.items()}
    return {name: sources[name].checked(table) for name, table in tables.items()}
