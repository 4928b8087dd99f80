"""Plain tables, long and wide, as text or as Parquet; and CAFA submissions."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BytesIO
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast.core.containers import Scores, as_floats, numbered_ids
from hierfast.core.files import is_pipe, readable, suffix
from hierfast.core.parallel import require_polars
from hierfast.core.ranking import at_least, sort_by_score, top_terms
from hierfast.errors import InputError, counted, examples
from hierfast.io.formats import Evidence, Format, InputFile, OutputFile, Sink, Source
from hierfast.io.formats.arrays import BATCH_BYTES, Densified
from hierfast.io.pairs import BATCH_ROWS
from hierfast.io.records import Records, find_roles, frame_header, frame_records, is_long_frame
from hierfast.io.table import read_matrix, refuse_summaries
from hierfast.io.text import (
    SAMPLE_ROWS,
    Header,
    Table,
    is_index,
    is_value,
    n_terms,
    term_likeness,
    unguard,
)
from hierfast.io.writers import TableSink
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

PARQUET_START = b"PAR1\x15"  # PAR1 alone is a gene
MANY_ROWS = 100_000_000
TERMS_AN_ASPECT = 500
TERMS_A_PROTEIN = 1500
_SMALLEST = 1e-20  # powers of ten are exact only up to 1e22
_ID_HEADING = re.compile(r"[\W_](?i:id)$|[a-z]I[dD]$")  # but not lipid or ACID
_PARQUET_FAULTS = pl.exceptions.PolarsError, pl.exceptions.PanicException


def read_long(file: InputFile, *, scored: bool = True) -> Records:
    """A protein and its terms on each line. Unless it is `scored`, no column is a score."""
    table, ontology = file.table, file.ontology
    if not table.rows:
        raise file.empty()
    roles = find_roles(table, ontology, scored=file.scored and scored, columns=file.columns)
    if not (scored or file.columns):
        roles.pop("score", None)
    if "score" in roles and _may_split_decimals(table, roles):
        return Records.read(
            table, roles | {"decimals": roles["score"] + 1}, lambda it: _without_decimals(table, it)
        )
    return Records.read(table, roles, is_list=not file.columns and _ends_in_terms(file, roles))


def _ends_in_terms(file: InputFile, roles: dict[str, int]) -> bool:
    """Whether all the fields from the term's column on are terms, however many a row has."""
    table, after = file.table, roles["term"] + 1
    if roles.keys() != {"protein", "term"} or roles["protein"] > roles["term"]:
        return False
    if table.is_named and any(table.names[after:]):
        return False
    following = next(filter(None, map(table.sample, range(after, table.width))), [])
    return not following or n_terms(following, file.ontology) > 0


def _may_split_decimals(table: Table, roles: dict[str, int]) -> bool:
    """In ``P1,GO:1,0,5`` the score has a decimal comma, and would be read as 0."""
    at, n_names = roles["score"], len(table.names)
    return (
        table.separator == ","
        and at + 1 not in roles.values()
        and all(cell.lstrip("-").isdecimal() for cell in table.sample(at))
        and (n_names <= at + 1 or table.width > n_names)
    )


def _without_decimals(table: Table, frame: pl.DataFrame) -> pl.DataFrame:
    is_digits = pl.col("decimals").cast(pl.String).str.contains(r"^\d+([eE][-+]?\d+)?\s*$")
    for line in frame.filter(is_digits)["line"].head(1):
        raise table.error(
            line,
            "commas may both separate the fields and mark decimals. Use tabs, or give every "
            "column a heading.",
        )
    return frame.drop("decimals")


def _recognise_long(file: InputFile) -> Evidence:
    table = file.table
    return Evidence.HEADER if table.find("term") and table.find("protein") else Evidence.DEFAULT


def _recognise_wide(file: InputFile) -> Evidence:
    """Terms head its columns, or else it has only numbers after the ids."""
    table = file.table
    if file.columns:
        return Evidence.NONE
    if table.is_named and any(term_likeness(name, file.ontology) for name in table.names):
        return Evidence.SIGNATURE
    others = table.data_columns()[1:]
    cells = [cell for k in others for cell in table.sample(k)]
    is_numbers = any(map(table.is_numeric, others)) and all(map(is_value, cells))
    has_terms = any(_may_hold_terms(table, k, file.ontology) for k in table.data_columns()[:2])
    is_wide = is_numbers and not has_terms and not table.find("term")
    return Evidence.FIXED_COLUMNS.given(is_wide)


def _may_hold_terms(table: Table, column: int, ontology: Ontology | None) -> bool:
    if table.names and table.has_fractions(column):  # 10.25 is a score, and not FunCat's id
        return n_terms(table.sample(column), ontology) > 0
    return any(term_likeness(cell, ontology) for cell in table.sample(column))


def _read_wide(file: InputFile) -> Source:
    table, ontology = file.table, file.ontology
    if not table.names:
        raise InputError(
            f"{table.name} starts with scores ({examples(table.rows[0])}). "
            "Put a header of term ids above them or, for a long table, give --columns 1,2,3."
        )
    terms = _undo_r_names(tuple(map(unguard, table.names)), ontology, table.name)
    likeness = [term_likeness(term, ontology) for term in terms]
    protein = protein_column(table, [k for k, it in enumerate(likeness) if not it])
    columns = [k for k in table.data_columns() if k != protein and k < len(terms)]
    # Beside terms, a column that is no term and holds no scores is a remark.
    has_ids = ontology is not None and any(term_likeness(it, None) for it in terms)
    remarks = [k for k in columns if not likeness[k] and (has_ids or not table.is_numeric(k))]
    if remarks and any(likeness):
        ignored = examples([repr(terms[k]) for k in remarks])
        logger.warning("%s: ignored %s: %s", table.name, counted(len(remarks), "column"), ignored)
        columns = sorted({*columns} - {*remarks})
    if not columns:
        raise InputError(f"{table.name} names no terms. Start it with a header of term ids.")
    terms = tuple(terms[k] for k in columns)

    def batches() -> Iterator[Scores]:
        n_read = 0
        for ids, values in read_matrix(table, protein, columns, has_gaps=not file.scored):
            rows = numbered_ids(n_read, n_read := n_read + len(values)) if protein is None else ids
            yield Scores(values if file.scored else np.nan_to_num(values), tuple(rows), terms)
        if not n_read and not table.rows:
            yield Scores(np.empty((0, len(terms))), (), terms)

    return Source(batches())


def protein_column(header: Header, candidates: Sequence[int]) -> int | None:
    """Which of the `candidates` among the columns of a wide table holds the ids, if any does."""
    columns = header.data_columns()
    free = [k for k in candidates if k in columns]
    indices = [k for k in candidates if k not in columns and header.sample(k)]
    if named := [k for k in header.find("protein") if k in free and not header.has_fractions(k)]:
        return named[0]
    if first := [k for k in free[:1] if k == columns[0]]:
        is_text = not all(map(is_value, header.sample(first[0])))
        # After row numbers, only a heading such as ``taxID`` tells ids from a feature.
        heading = header.heading(first[0])
        is_id = _ID_HEADING.search(heading) or is_index(heading) or not indices
        if is_text or (is_id and not header.has_fractions(first[0])):
            return first[0]
    texts = [k for k in free if not all(map(is_value, header.sample(k)))]
    return next(iter(indices[-1:] or (texts if len(texts) == 1 else [])), None)


def _undo_r_names(terms: tuple[str, ...], ontology: Ontology | None, name: str) -> tuple[str, ...]:
    """R's data frames turn ``GO:0005634`` into ``GO.0005634``, and ``01.01`` into ``X01.01``."""
    restored = {
        term: spelling
        for term in terms
        for spelling in (term.replace(".", ":", 1), term.removeprefix("X"))
        if ontology and term not in ontology and spelling in ontology
    }
    if restored:
        changes = examples([f"{old} -> {new}" for old, new in restored.items()])
        logger.warning(
            "%s: undid R's renaming of %s: %s", name, counted(len(restored), "column"), changes
        )
    return tuple(restored.get(term, term) for term in terms)


# The Thrift header of a Parquet data page: its type, two sizes and perhaps a checksum, then its
# count of values and its encodings. A count whose first byte is odd is negative.
_NUMBER = rb"[\x80-\xff]{0,4}[\x00-\x7f]"
_ODD_BYTE = b"[%b]" % re.escape(bytes(range(1, 256, 2)))
_NEGATIVE_PAGE = re.compile(
    rb"\x15\x00\x15%b\x15%b(?:\x2c|\x15%b\x1c)\x15(?=%b)%b\x15[\x00-\x12]\x15"
    % (_NUMBER, _NUMBER, _NUMBER, _ODD_BYTE, _NUMBER)
)


def _require_valid_counts(source: Path | bytes, name: str) -> None:
    """Polars takes a page's negative count for a huge one, and aborts for lack of memory."""
    with BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
        block = b""
        while more := stream.read(1 << 18):
            if _NEGATIVE_PAGE.search(block := block[-40:] + more):
                raise InputError(
                    f"{name} is damaged (a page has a negative number of values). "
                    "Copy, download or save it again."
                )


class ParquetFile:
    """A Parquet file, or its bytes, read a slice of rows at a time."""

    def __init__(self, source: Path | bytes, name: str) -> None:
        require_polars()
        _require_valid_counts(source, name)
        self._name = name
        with readable(name, *_PARQUET_FAULTS):
            self.table = pl.scan_parquet(source, glob=False, hive_partitioning=False)
            self.schema = self.table.collect_schema()
            self.n_rows: int = self.table.select(pl.len()).collect().item()

    def read(self) -> pl.DataFrame:
        return next(self.slices(self.table, self.n_rows))

    def slices(self, table: pl.LazyFrame, size: int) -> Iterator[pl.DataFrame]:
        for start in range(0, max(self.n_rows, 1), max(size, 1)):
            with readable(self._name, *_PARQUET_FAULTS):
                frame = table.slice(start, max(size, 1)).collect()
            yield frame


def _read_parquet(file: InputFile) -> Source | Records:
    is_plain = file.stream.seekable() and not is_pipe(file.path)
    parquet = ParquetFile(Path(file.path) if is_plain else file.stream.read(), file.name)
    names, table = parquet.schema.names(), parquet.table
    is_text = [not (it.is_numeric() or it == pl.Boolean) for it in parquet.schema.dtypes()]
    if file.columns or is_long_frame(Header(file.name, [], names), is_text):
        header = frame_header(file.name, names, next(parquet.slices(table, SAMPLE_ROWS)).rows())
        roles = find_roles(header, file.ontology, scored=file.scored, columns=file.columns)
        rows = table.select(pl.nth(at).alias(role) for role, at in roles.items())
        return frame_records(header, roles, parquet.slices(rows, BATCH_ROWS))
    # pandas stores its index last. It holds the ids, unless another column does.
    indices, texts = list(filter(is_index, names)), list(compress(names, is_text))
    named = [names[k] for k in Header(file.name, [], names).find("protein")]
    ids = [*(it for it in named if it in texts), *texts, *named, *indices][:1]
    if len(texts) > 1 and not named:
        raise InputError(
            f"{file.name} has the text columns {examples(texts, 5)}. Call the right one 'protein', "
            "or name three columns protein, term and score."
        )

    def batches() -> Iterator[Scores]:
        start = 0
        # Each slice costs time for every column, so they are longer than other batches.
        for frame in parquet.slices(table, BATCH_BYTES // max(len(names), 1)):
            rows = frame[ids[0]].cast(pl.String) if ids else np.arange(start, start + len(frame))
            if ids and frame[ids[0]].has_nulls():
                raise InputError(f"{file.name} has a row without a protein id. Remove it.")
            frame = frame.drop({*ids, *texts, *indices})
            batch = Scores(frame.to_numpy(), list(rows), frame.columns)
            refuse_summaries(file.name, batch.proteins)
            yield batch
            start += len(frame)

    return Source(batches(), n_proteins=parquet.n_rows)


class _WideSink(TableSink):
    has_header = True

    def frame(self, batch: Scores) -> pl.DataFrame:
        repeated = [it for it, times in Counter(["protein", *batch.terms]).items() if times > 1]
        if repeated:
            raise InputError(f"Two columns would be called {repeated[0]!r}. Rename or remove one.")
        is_text = suffix(self.file.workspace.path) != ".parquet"
        values, terms = as_floats(batch.values) if is_text else batch.values, batch.terms
        frame = pl.from_numpy(values, self.texts("", terms).to_list(), orient="row")
        return frame.insert_column(0, self.texts("protein", batch.proteins))


class LongSink(TableSink):
    """Rows of scores, best first; of a CAFA submission; or of bare pairs."""

    def __init__(self, file: OutputFile) -> None:
        super().__init__(file)
        self.has_header |= file.names
        self.has_exponents = False if file.content == "cafa" else None
        self._terms: Sequence[str] | None = None
        self._n_rows = self._n_proteins = 0
        self._has_warned = file.content in ("cafa", "pairs")

    def frame(self, batch: Scores) -> pl.DataFrame:
        pairs, file = at_least(batch), self.file
        self._warn_of_size(pairs)
        if file.content == "pairs":
            return self.rows(replace(pairs, values=pairs.values.sorted_indices())).drop("score")
        if file.content == "cafa" and file.ontology is not None:
            return self.rows(_for_submission(pairs, file.ontology, file.n_jobs))
        return self.rows(sort_by_score(pairs, file.ontology, file.n_jobs))

    def rows(self, batch: Scores) -> pl.DataFrame:
        """The protein, term and score of each stored pair, and the `term_columns`."""
        if batch.terms != self._terms:
            self._terms, self._by_term = batch.terms, pl.DataFrame(self.term_columns(batch.terms))
        pairs = batch.values.tocoo(copy=False)
        frame: pl.DataFrame = self._by_term[pairs.col]
        frame.insert_column(1, pl.Series("score", pairs.data))
        return frame.insert_column(0, self.texts("protein", batch.proteins).gather(pairs.row))

    def term_columns(self, terms: Sequence[str]) -> list[pl.Series]:
        """The ids of `terms` and, if they were asked for, their names and aspects."""
        columns, ontology = [self.texts("term", terms)], self.file.ontology
        if self.file.names and ontology is not None:
            positions = ontology.locate(terms).tolist()
            for name, texts in [("name", ontology.names), ("aspect", ontology.aspects)]:
                columns.append(self.texts(name, [texts[at] if at >= 0 else "" for at in positions]))
        return columns

    def _warn_of_size(self, pairs: Scores) -> None:
        self._n_rows += pairs.values.nnz
        self._n_proteins += len(pairs.proteins)
        n_expected = self.file.source.n_proteins or self._n_proteins
        expected = self._n_rows * n_expected // (self._n_proteins or 1)
        if expected > MANY_ROWS and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "Writing about %s rows. --min-score would leave out the lowest.", f"{expected:,}"
            )


def _write_table(file: OutputFile) -> Sink:
    kind = suffix(file.workspace.path)
    if file.content == "cafa" and kind in (".csv", ".parquet"):
        raise InputError(f"A CAFA submission is tab-separated text, not {kind}. Use .tsv.")
    if file.content == "cafa" and (file.names or file.layout == "wide"):
        raise InputError("A CAFA submission has three columns. Leave out --names and --layout.")
    if file.names and (file.ontology is None or file.layout == "wide"):
        raise InputError("Names need the ontology, and a long table to stand in.")
    layout = file.layout or (file.source.layout if file.content == "scores" else "long")
    return LongSink(file) if file.names or layout == "long" else Densified(_WideSink(file))


def _three_figures(scores: NDArray[np.floating]) -> NDArray[np.float64]:
    """Positive `scores` rounded to three significant figures, which keeps their order."""
    exact = np.maximum(scores.astype(np.float64), _SMALLEST)
    scale = (10.0 ** np.arange(23))[2 - np.floor(np.log10(exact)).clip(max=2).astype(int)]
    rounded: NDArray[np.float64] = np.rint(exact * scale) / scale
    return rounded


def _for_submission(batch: Scores, ontology: Ontology, n_jobs: int | None) -> Scores:
    """Round, rank and cap a sparse `batch` that is above 0 and propagated."""
    batch.require_within(0, 1)
    if batch.proteins[:2] == ("0", "1"):
        raise InputError("A submission needs protein ids, not row numbers. Give --proteins.")
    pairs = batch.values
    rounded = csr_array((_three_figures(pairs.data), pairs.indices, pairs.indptr), pairs.shape)
    kept = top_terms(
        replace(batch, values=rounded), ontology, TERMS_AN_ASPECT, per_aspect=True, n_jobs=n_jobs
    )
    if len(ontology.aspect_codes[0]) * TERMS_AN_ASPECT > TERMS_A_PROTEIN:
        kept = top_terms(kept, ontology, TERMS_A_PROTEIN, per_aspect=False, n_jobs=n_jobs)
    return kept


def count_breaches(batch: Scores) -> Counter[str]:
    """How often the sparse `batch` breaks each rule."""
    scores = batch.values.data
    valid = scores[(scores > 0) & (scores <= 1)]
    return Counter(
        {
            "scores outside (0, 1]": len(scores) - len(valid),
            "scores with more than three significant figures": np.count_nonzero(
                (_three_figures(valid).astype(valid.dtype) != valid) & (valid > _SMALLEST)
            ),
            f"proteins with more than {TERMS_A_PROTEIN:,} terms": np.count_nonzero(
                np.diff(batch.values.indptr) > TERMS_A_PROTEIN
            ),
        }
    )


def _recognise_parquet(file: InputFile) -> Evidence:
    return Evidence.SIGNATURE.given(file.start.startswith(PARQUET_START))


FORMATS = [
    Format("long", "a long table", _recognise_long, read_long, (".tsv", ".csv"), _write_table),
    Format("wide", "a wide table", _recognise_wide, _read_wide),
    Format(
        "parquet",
        "a Parquet table",
        _recognise_parquet,
        _read_parquet,
        (".parquet",),
        _write_table,
        is_table=False,
    ),
]
