"""The files of enrichment tools: GMT, topGO's gene-to-terms map, clusterProfiler's TERM2GENE."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from hierfast.core.containers import Scores
from hierfast.core.files import suffix
from hierfast.core.ranking import at_least
from hierfast.errors import InputError
from hierfast.io.formats import Evidence, Format, InputFile, OutputFile
from hierfast.io.formats.tables import LongSink, read_long
from hierfast.io.records import Records
from hierfast.io.table import read_columns
from hierfast.io.text import KNOWN, is_number, n_terms, term_likeness


class AnnotationSink(LongSink):
    """Writes pairs without their scores, so somebody must have chosen which pairs hold."""

    is_for_people = False

    def __init__(self, file: OutputFile) -> None:
        if file.content == "cafa" or file.names or file.layout:
            raise InputError(
                f"{file.workspace.path} has fixed columns. Leave out --cafa, --names and --layout."
            )
        super().__init__(file)

    def frame(self, batch: Scores) -> pl.DataFrame:
        pairs = at_least(batch)
        scores = pairs.values.data
        if (scores < 0).any() or (self.file.content == "scores" and (scores != 1).any()):
            raise InputError(
                f"{self.file.workspace.path} has no column for scores, so the lowest would count "
                "like the highest. Say which terms to keep, with --min-score or --top."
            )
        return self.rows(replace(pairs, values=pairs.values.sorted_indices()))


class _GmtSink(AnnotationSink):
    is_collected = True

    def term_columns(self, terms: Sequence[str]) -> list[pl.Series]:
        ontology = self.file.ontology
        names = [(ontology.name(it) if ontology and it in ontology else "") or "na" for it in terms]
        return [self.texts("term", terms), self.texts("name", names)]

    def finish(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.group_by("term", "name").agg(pl.col("protein").str.join("\t")).sort("term")


class _TopGoSink(AnnotationSink):
    def frame(self, batch: Scores) -> pl.DataFrame:
        rows = super().frame(batch).group_by("protein", maintain_order=True)
        return rows.agg(pl.col("term").str.join(", "))


class _Term2GeneSink(AnnotationSink):
    has_header = True

    def frame(self, batch: Scores) -> pl.DataFrame:
        return super().frame(batch).select("term", gene="protein")


def _recognise_gmt(file: InputFile) -> Evidence:
    """Each line has another term, a description, and any number of proteins."""
    table, ontology = file.table, file.ontology
    if suffix(file.path) == ".gmt":
        return Evidence.SIGNATURE
    terms, descriptions = table.sample(0), table.sample(1)
    if (
        file.columns
        or table.names
        or table.separator != "\t"
        or min(map(len, table.rows)) < 3
        or len({*terms}) < len(terms)
        or any(table.has_fractions(k) for k in range(1, table.width))
        or any(n_terms(row[2:], ontology) for row in table.rows)
        or not all(n_terms([it], ontology) or "GO:" in it for it in terms)
        or any(term_likeness(it, ontology) == KNOWN for it in descriptions)
    ):
        return Evidence.NONE
    names = {ontology.name(it) for it in terms if it in ontology} if ontology else set()
    is_prose = any(
        it in names or it in ("na", "NA") or " " in it or "/" in it for it in descriptions
    )
    if is_prose or len({*map(len, table.rows)}) > 1 or len(descriptions) < len(terms):
        return Evidence.FIXED_COLUMNS
    if all(map(is_number, table.sample(2))) or n_terms(descriptions, None):
        return Evidence.NONE
    raise InputError(
        f"{file.name}: the second column may hold proteins, or the descriptions of gene sets. "
        "Choose --columns 2,1 or --format gmt."
    )


def _read_gmt(file: InputFile) -> Records:
    table = file.table
    table.start_at(0)
    table.separator, table.is_verbatim = "\t", True
    columns = {"term": 0, "description": 1, "protein": 2}
    # Enrichr and g:Profiler put the id inside the set's name, and others in its description.
    ids = (pl.col(it).str.extract(r"GO:\d+", 0) for it in ("term", "description"))
    rows = read_columns(table, columns, optional=["description", "protein"], rest="protein")
    frames = (
        frame.with_columns(
            pl.col("protein").str.extract_all(r"[^\t]+"), term=pl.coalesce(*ids, "term")
        )
        .explode("protein")
        .drop_nulls("protein")
        for frame in rows
    )
    return Records(table, ["protein", "term"], frames)


FORMATS = [
    Format("gmt", "GMT", _recognise_gmt, _read_gmt, (".gmt",), _GmtSink),
    Format(
        "topgo", "a topGO map", read=read_long, suffixes=(".map", ".topgo.tsv"), write=_TopGoSink
    ),
    Format(
        "term2gene",
        "a TERM2GENE table",
        read=read_long,
        suffixes=(".term2gene", ".term2gene.tsv"),
        write=_Term2GeneSink,
    ),
]
