"""Writes batches as long or wide tables, in text or Parquet."""

import gzip
import logging
from dataclasses import replace
from io import BytesIO
from typing import IO

import polars as pl

from hierfast._kernels.threads import count_threads, spread
from hierfast.io.files import is_zipped, suffix
from hierfast.io.scores.long import LongFrames
from hierfast.io.scores.parquet import wide_frame
from hierfast.io.scores.wide import write_wide
from hierfast.io.sinks.cafa import for_submission
from hierfast.io.workspace import Workspace
from hierfast.labelled import Scores
from hierfast.ontology import Ontology
from hierfast.ranking import at_least, ranked

logger = logging.getLogger(__name__)

MANY_ROWS = 100_000_000
_GZIP_BYTES = 1 << 22


class _Table:
    """Text, where each batch is zipped by itself; or Parquet, put together at the end."""

    def __init__(self, workspace: Workspace, n_jobs: int | None) -> None:
        self._workspace, self._n_jobs = workspace, n_jobs
        self._stream = workspace.open("output", workspace.path)
        self._is_text = suffix(workspace.path) != ".parquet"
        self._separator = "," if suffix(workspace.path) == ".csv" else "\t"
        workspace.state.setdefault("parts", 0)

    def write(self, batch: Scores) -> None:
        workspace, state = self._workspace, self._workspace.state
        if not self._is_text:
            frame = self._frame(batch)
            state["group"] = max(state.get("group", 1), len(frame))
            frame.write_ipc(workspace.folder / f"{state['parts']}.arrow", compression="lz4")
        elif is_zipped(workspace.path):
            self._write_text(text := BytesIO(), batch, is_first=not state["parts"])
            self._stream.writelines(_zipped(text.getbuffer(), self._n_jobs))
        else:
            self._write_text(self._stream, batch, is_first=not state["parts"])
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

    def _frame(self, batch: Scores) -> pl.DataFrame:
        raise NotImplementedError

    def _write_text(self, stream: IO[bytes], batch: Scores, is_first: bool) -> None:
        raise NotImplementedError


def _zipped(text: memoryview, n_jobs: int | None) -> list[bytes]:
    """Gzip members, which may follow one another in a file."""

    def compress(start: int, stop: int) -> bytes:
        return gzip.compress(text[start:stop], 2, mtime=0)

    return spread(lambda: compress, len(text) or 1, _GZIP_BYTES, count_threads(n_jobs))


class WideSink(_Table):
    def _frame(self, batch: Scores) -> pl.DataFrame:
        return wide_frame(batch)

    def _write_text(self, stream: IO[bytes], batch: Scores, is_first: bool) -> None:
        write_wide(stream, batch, self._separator, is_first)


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
        self._ontology, self._content, self._names = ontology, content, names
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
        return self._frames.of(ranked(pairs, self._ontology, self._n_jobs))

    def _write_text(self, stream: IO[bytes], batch: Scores, is_first: bool) -> None:
        self._frame(batch).write_csv(
            stream,
            separator=self._separator,
            include_header=self._names and is_first,
            float_scientific=False if self._content == "cafa" else None,
        )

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
