"""Writes long and wide tables of scores, CAFA submissions, and tables of results."""

import gzip
import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from hierfast.core.containers import Scores, as_floats
from hierfast.core.files import FilePath, Workspace, is_zipped, open_output, separator_for, suffix
from hierfast.core.parallel import count_threads, spread
from hierfast.core.ranking import at_least, sort_by_score, top_terms
from hierfast.errors import InputError
from hierfast.io.scores import MATRIX_FORMATS
from hierfast.io.text import MISLEADING_START, guard
from hierfast.ontology import Ontology

TERMS_AN_ASPECT = 500
TERMS_A_PROTEIN = 1500
_SMALLEST = 1e-20  # powers of ten are exact only up to 1e22

logger = logging.getLogger(__name__)

MANY_ROWS = 100_000_000
_GZIP_BYTES = 1 << 22


def three_figures(scores: NDArray[np.floating]) -> NDArray[np.float64]:
    """Positive `scores` rounded to three significant figures, which keeps their order."""
    exact = np.maximum(scores.astype(np.float64), _SMALLEST)
    scale = (10.0 ** np.arange(23))[2 - np.floor(np.log10(exact)).clip(max=2).astype(int)]
    rounded: NDArray[np.float64] = np.rint(exact * scale) / scale
    return rounded


def for_submission(batch: Scores, ontology: Ontology, n_jobs: int | None) -> Scores:
    """Round, rank and cap a sparse `batch` that is above 0 and closed upwards."""
    batch.require_within(0, 1)
    if batch.proteins[:2] == ("0", "1"):
        raise InputError("A submission needs protein ids, not row numbers. Give --proteins.")
    pairs = batch.values
    rounded = csr_array((three_figures(pairs.data), pairs.indices, pairs.indptr), pairs.shape)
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
                (three_figures(valid).astype(valid.dtype) != valid) & (valid > _SMALLEST)
            ),
            f"proteins with more than {TERMS_A_PROTEIN:,} terms": np.count_nonzero(
                np.diff(batch.values.indptr) > TERMS_A_PROTEIN
            ),
        }
    )


def wide_frame(batch: Scores, for_text: bool) -> pl.DataFrame:
    """A column of proteins, and one for each term."""
    repeated = [name for name, times in Counter(["protein", *batch.terms]).items() if times > 1]
    if repeated:
        raise InputError(f"Two columns would be called {repeated[0]!r}. Rename or remove one.")
    values, terms = batch.values, list(batch.terms)
    if for_text:
        values = as_floats(values)
        terms = list(map(guard, terms))
    proteins = _texts({"protein": batch.proteins}, for_text).to_series()
    return pl.from_numpy(values, terms, orient="row").insert_column(0, proteins)


class LongFrames:
    """Turns sparse batches into rows, in the order in which they are stored."""

    def __init__(self, ontology: Ontology | None, names: bool, for_text: bool) -> None:
        self._names_from, self._for_text = ontology if names else None, for_text
        self._terms: Sequence[str] | None = None

    def of(self, batch: Scores) -> pl.DataFrame:
        if batch.terms != self._terms:
            self._terms, self._labels = batch.terms, self._label(batch.terms)
        pairs = batch.values.tocoo(copy=False)
        frame: pl.DataFrame = self._labels[pairs.col].insert_column(
            1, pl.Series("score", pairs.data)
        )
        proteins = _texts({"protein": batch.proteins}, self._for_text).to_series()
        return frame.insert_column(0, proteins.gather(pairs.row))

    def _label(self, terms: Sequence[str]) -> pl.DataFrame:
        texts, ontology = {"term": terms}, self._names_from
        if ontology is not None:
            places = ontology.locate(terms).tolist()
            for title, column in [("name", ontology.names), ("aspect", ontology.aspects)]:
                texts[title] = [column[place] if place >= 0 else "" for place in places]
        return _texts(texts, self._for_text)


def _texts(columns: Mapping[str, Sequence[str]], guarded: bool) -> pl.DataFrame:
    frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
    for column in frame if guarded else ():
        if column.str.contains(f"^{MISLEADING_START}").any():
            frame = frame.with_columns(pl.Series(column.name, list(map(guard, column))))
    return frame


class _Table(ABC):
    """Text, where each batch is zipped by itself; or Parquet, put together at the end."""

    _has_header = True
    _has_exponents: bool | None = None
    """None lets each score be the shortest decimal that reads back the same."""

    def __init__(self, workspace: Workspace, n_jobs: int | None) -> None:
        self._workspace, self._n_jobs = workspace, n_jobs
        self._stream = workspace.open("output", workspace.path)
        self._is_text = suffix(workspace.path) != ".parquet"
        self._separator = separator_for(workspace.path)
        workspace.state.setdefault("parts", 0)

    @abstractmethod
    def _frame(self, batch: Scores) -> pl.DataFrame: ...

    def write(self, batch: Scores) -> None:
        workspace, state, frame = self._workspace, self._workspace.state, self._frame(batch)
        if not self._is_text:
            state["group"] = max(state.get("group", 1), len(frame))
            frame.write_ipc(workspace.folder / f"{state['parts']}.arrow", compression="lz4")
        elif is_zipped(workspace.path):
            self._write_text(frame, text := BytesIO())
            self._stream.writelines(_zipped(text.getbuffer(), self._n_jobs))
        else:
            self._write_text(frame, self._stream)
        state["parts"] += 1

    def close(self) -> None:
        if not self._is_text:
            folder, state = self._workspace.folder, self._workspace.state
            parts = [folder / f"{number}.arrow" for number in range(state["parts"])]
            try:
                pl.scan_ipc(parts, glob=False).sink_parquet(
                    self._stream, row_group_size=state["group"]
                )
            except pl.exceptions.ComputeError as error:  # how Polars reports a failed write
                raise OSError(
                    f"Cannot write {self._workspace.path} ({error}). The disk may be full"
                ) from None

    def _write_text(self, frame: pl.DataFrame, stream: IO[bytes]) -> None:
        frame.write_csv(
            stream,
            separator=self._separator,
            include_header=self._has_header and not self._workspace.state["parts"],
            float_scientific=self._has_exponents,
        )


def _zipped(text: memoryview, n_jobs: int | None) -> list[bytes]:
    """Gzip members, which may follow one another in a file."""

    def compress(start: int, stop: int) -> bytes:
        return gzip.compress(text[start:stop], 2, mtime=0)

    return spread(lambda: compress, len(text) or 1, _GZIP_BYTES, count_threads(n_jobs))


class WideSink(_Table):
    def _frame(self, batch: Scores) -> pl.DataFrame:
        return wide_frame(batch, self._is_text)


class LongSink(_Table):
    """Rows of "scores", best first; of a "cafa" submission; or of bare "pairs"."""

    def __init__(
        self,
        workspace: Workspace,
        ontology: Ontology | None,
        content: str,
        names: bool,
        n_proteins: int | None,
        n_jobs: int | None,
    ) -> None:
        super().__init__(workspace, n_jobs)
        self._ontology, self._content = ontology, content
        self._has_header, self._has_exponents = names, False if content == "cafa" else None
        self._frames = LongFrames(ontology, names, for_text=self._is_text)
        self._expected_proteins = n_proteins
        self._n_rows = self._n_proteins = 0
        self._warned = content != "scores"

    def _frame(self, batch: Scores) -> pl.DataFrame:
        pairs = at_least(batch)
        self._warn_of_size(pairs)
        if self._content == "pairs":
            in_order = replace(pairs, values=pairs.values.sorted_indices())
            return self._frames.of(in_order).drop("score")
        if self._content == "cafa" and self._ontology is not None:
            return self._frames.of(for_submission(pairs, self._ontology, self._n_jobs))
        return self._frames.of(sort_by_score(pairs, self._ontology, self._n_jobs))

    def _warn_of_size(self, pairs: Scores) -> None:
        self._n_rows += pairs.values.nnz
        self._n_proteins += len(pairs.proteins)
        expected = (
            self._n_rows * (self._expected_proteins or self._n_proteins) // (self._n_proteins or 1)
        )
        if expected > MANY_ROWS and not self._warned:
            self._warned = True
            logger.warning(
                "Writing about %s rows. --min-score would leave out the lowest.", f"{expected:,}"
            )


def write_results(tables: Mapping[str, pl.DataFrame], folder: Path) -> None:
    """Write each table as cafaeval's ``evaluation_NAME.tsv``. None appears until all do."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        for name, table in tables.items():
            stream = files.enter_context(open_output(folder / f"evaluation_{name}.tsv"))
            _as_text(table).write_csv(stream, separator="\t", float_scientific=False)


def write_table(parts: Iterable[pl.DataFrame], path: FilePath) -> None:
    """Write frames one below the other under one header: with commas for ``.csv``, else tabs."""
    if (kind := suffix(path)) in (*MATRIX_FORMATS, ".parquet"):
        raise InputError(f"This table is written as text, not as {kind}. Use .tsv or .csv.")
    separator = separator_for(path)
    with open_output(path) as stream:
        for number, part in enumerate(parts):
            text = _as_text(part).write_csv(separator=separator, include_header=not number)
            stream.write(text.encode())


def _as_text(table: pl.DataFrame) -> pl.DataFrame:
    """`table` with its text kept from being taken for formulas. Empty text is an empty cell."""
    return table.with_columns(
        pl.Series(column.name, [guard(text) if text else None for text in column], pl.String)
        for column in table
        if column.dtype == pl.String
    )
