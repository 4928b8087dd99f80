"""The annotations that databases export: GAF, GPAD, gene2go, QuickGO and UniProt."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial

import polars as pl

from hierfast._version import __version__
from hierfast.core.containers import Scores
from hierfast.core.protein_ids import UNIPROT_ACCESSION
from hierfast.errors import InputError
from hierfast.io.formats import Evidence, Format, InputFile
from hierfast.io.formats.gene_sets import AnnotationSink
from hierfast.io.formats.tables import read_long
from hierfast.io.ids import taxon_number
from hierfast.io.records import Records, read_fixed
from hierfast.io.text import Row, column_key

_GAF = {"protein": 1, "qualifier": 3, "term": 4, "evidence": 6, "taxon": 12, "date": 13}
_GPAD = {"protein": 1, "qualifier": 2, "term": 3, "evidence": 5, "date": 8, "properties": 11}
_GPAD_2 = {"protein": 0, "qualifier": 1, "term": 3, "evidence": 5, "date": 8}
_GENE2GO = {"taxon": 0, "protein": 1, "term": 2, "evidence": 3, "qualifier": 4}

_ASPECTS = {
    "molecular_function": ("enables", "F"),
    "biological_process": ("involved_in", "P"),
    "cellular_component": ("located_in", "C"),
}
_COMPLEX = "GO:0032991"  # a protein is part of a complex, and not located in it
_UNIDENTIFIED = 32644  # NCBI's taxon for an unknown species


def _recogniser(version: str, fits: Callable[[Row], object]) -> Callable[[InputFile], Evidence]:
    """Know a format by its `version` line, or else by a row that `fits` its columns."""

    def recognise(file: InputFile) -> Evidence:
        if any(re.match(version, line) for line in file.table.preamble):
            return Evidence.SIGNATURE
        return Evidence.FIXED_COLUMNS.given(any(map(fits, file.table.rows)))

    return recognise


def _is_gaf(row: Row) -> bool:
    return len(row) > 12 and ":" in row[4] and (row[8] in ("P", "F", "C") or "taxon" in row[12])


def _is_gpad(row: Row) -> bool:
    return len(row) > 8 and ":" in row[3] and row[5].startswith("ECO:")


def _is_gene2go(row: Row) -> bool:
    return len(row) == 8 and (row[0] + row[1]).isdigit() and row[2].startswith("GO:")


def _read_gpad(file: InputFile) -> Records:
    def convert(frame: pl.DataFrame) -> pl.DataFrame:
        stated = pl.col("properties").cast(pl.String).str.extract(r"go_evidence=(\w+)")
        return frame.with_columns(evidence=stated.fill_null(pl.col("evidence").cast(pl.String)))

    # Version 2 joins the database to the id, and gives negation the column that this frees.
    if not all(row[1] in ("", "NOT") for row in file.table.rows if _is_gpad(row)):
        return read_fixed(file, _GPAD, convert, required=["term", "evidence"])
    bare = pl.col("protein").cast(pl.String).str.replace(r"^[^:]*:", "")
    return read_fixed(
        file, _GPAD_2, lambda it: it.with_columns(bare), required=["term", "evidence"]
    )


def _has_headings(*keys: str) -> Callable[[InputFile], Evidence]:
    """Know a format by a heading that fits each of the patterns `keys`."""

    def recognise(file: InputFile) -> Evidence:
        names = list(map(column_key, file.table.names))
        has_all = all(any(re.fullmatch(key, name) for name in names) for key in keys)
        return Evidence.SIGNATURE.given(has_all)

    return recognise


class _GafSink(AnnotationSink):
    """GAF 2.2, in which every annotation is an electronic one."""

    def preamble(self) -> str:
        return (
            f"!gaf-version: 2.2\n!generated-by: hierfast {__version__}\n"
            f"!date-generated: {date.today()}\n"
        )

    def term_columns(self, terms: Sequence[str]) -> list[pl.Series]:
        ontology = self.file.ontology
        if ontology is None or not {*ontology.aspects} <= {*_ASPECTS}:
            raise InputError("A GAF file needs the Gene Ontology with its namespaces. Write .tsv.")
        complexes = {_COMPLEX, *ontology.descendants(_COMPLEX)} if _COMPLEX in ontology else ()
        found = [_ASPECTS[ontology.aspect(it)] if it in ontology else (None, None) for it in terms]
        relations = [
            "part_of" if it in complexes else x for it, (x, _) in zip(terms, found, strict=True)
        ]
        aspects = pl.Series("aspect", [aspect for _, aspect in found], pl.String)
        return [self.texts("term", terms), pl.Series("relation", relations, pl.String), aspects]

    def frame(self, batch: Scores) -> pl.DataFrame:
        protein = pl.col("protein").str.replace(r"^(?:(?:sp|tr)\||UniProtKB:)([^|]+).*", "$1")
        is_uniprot = protein.str.contains(rf"^(?:{UNIPROT_ACCESSION})(-\d+)?$")
        columns = {
            "database": pl.when(is_uniprot).then(pl.lit("UniProtKB")).otherwise(pl.lit("hierfast")),
            "id": protein,
            "symbol": protein,
            "relation": pl.col("relation"),
            "term": pl.col("term"),
            "reference": pl.lit(f"hierfast:{__version__}"),
            "evidence": pl.lit("IEA"),
            "with": None,
            "aspect": pl.col("aspect"),
            "name": None,
            "synonyms": None,
            "type": pl.lit("protein"),
            "taxon": pl.lit(f"taxon:{taxon_number(str(self.file.taxon or _UNIDENTIFIED))}"),
            "date": pl.lit(f"{date.today():%Y%m%d}"),
            "assigned_by": pl.lit("hierfast"),
            "extension": None,
            "form": None,
        }
        return super().frame(batch).drop_nulls("aspect").select(**columns)


FORMATS = [
    Format(
        "gaf",
        "GAF",
        _recogniser(r'"?!\s*gaf-version', _is_gaf),
        lambda file: read_fixed(file, _GAF, required=["term", "evidence"]),
        (".gaf",),
        _GafSink,
    ),
    Format("gpad", "GPAD", _recogniser(r'"?!\s*gpad?-version', _is_gpad), _read_gpad),
    Format(
        "gene2go",
        "NCBI's gene2go",
        _recogniser(r"#(Format: )?tax_id\sGeneID\sGO_ID\sEvidence\sQualifier", _is_gene2go),
        lambda file: read_fixed(file, _GENE2GO, required=["term"]),
    ),
    Format(
        "quickgo",
        "a QuickGO export",
        _has_headings("geneproductid", "go(term|id)"),
        partial(read_long, scored=False),
    ),
    Format(
        "uniprot",
        "a UniProt export",
        _has_headings("entry", "geneontology.*|ecnumber"),
        partial(read_long, scored=False),
    ),
]
