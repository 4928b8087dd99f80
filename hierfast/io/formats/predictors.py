"""What other predictors write: InterProScan, eggNOG-mapper, PANNZER2, DeepGOPlus and DeepFRI."""

import json
import re
from dataclasses import replace

import numpy as np
import polars as pl

from hierfast.core.containers import Scores
from hierfast.core.files import decode, readable
from hierfast.errors import InputError
from hierfast.io.formats import Evidence, Format, InputFile, Source
from hierfast.io.formats.tables import read_long
from hierfast.io.records import Records, read_fixed, two_readings
from hierfast.io.table import finite_numbers
from hierfast.io.text import column_key, is_number

_TERM = pl.col("term").cast(pl.String)


def _keys(file: InputFile) -> list[str]:
    return list(map(column_key, file.table.names))


def _recognise_interproscan(file: InputFile) -> Evidence:
    """The second column is the sequence's MD5 digest, and the third its length."""
    rows = (row for row in file.table.rows if len(row) > 10 and row[2].isdigit())
    return Evidence.FIXED_COLUMNS.given(
        any(re.fullmatch("[0-9a-fA-F]{32}", row[1]) for row in rows)
    )


def _read_interproscan(file: InputFile) -> Records:
    records = read_fixed(file, {"protein": 0, "term": 13})
    return replace(records, remedy="Run InterProScan with --goterms.")


def _recognise_gff3(file: InputFile) -> Evidence:
    return Evidence.SIGNATURE.given(
        any(line.startswith("##gff-version") for line in file.table.preamble)
    )


def _read_gff3(file: InputFile) -> Records:
    """InterProScan's matches lie on proteins. A genome's features name their own gene."""

    def convert(frame: pl.DataFrame) -> pl.DataFrame:
        own_id = _TERM.str.extract(r"(?:^|;)ID=([^;]+)")
        is_on_protein = pl.col("type").cast(pl.String).is_in(["protein_match", "polypeptide"])
        return frame.with_columns(
            protein=pl.when(is_on_protein)
            .then(pl.col("protein").cast(pl.String))
            .otherwise(own_id),
            term=_TERM.str.extract(r"(?:^|;)Ontology_term=([^;]+)"),
        ).with_columns(pl.when(pl.col("protein").is_not_null()).then("term").alias("term"))

    return read_fixed(file, {"protein": 0, "type": 2, "term": 8}, convert)


def _eggnog_column(file: InputFile) -> int | None:
    """Where the terms are. Version 2.1 put the orthologous groups before them."""
    keys = _keys(file)
    if any(re.fullmatch("seed(eggnog)?ortholog", key) for key in keys):
        is_enzymes = file.ontology is not None and file.ontology.terms[0].endswith(".-")
        wanted = ["ec"] if is_enzymes else ["gos", "goterms"]
        return next((k for k, key in enumerate(keys) if key in wanted), None)
    rows = [row for row in file.table.rows if len(row) > 6 and all(map(is_number, row[2:4]))]
    if file.table.is_named or not rows or len(rows) < len(file.table.rows):
        return None
    if all("@" in row[4] for row in rows):
        return 9
    return 6 if all(any("@" in cell for cell in row[17:19]) for row in rows) else None


def _read_eggnog(file: InputFile) -> Records:
    if (column := _eggnog_column(file)) is None:
        raise InputError(f"{file.name} has no column 'GOs'. Give the .emapper.annotations file.")
    return read_fixed(file, {"protein": (file.table.find("protein") or [0])[0], "term": column})


def _recognise_eggnog(file: InputFile) -> Evidence:
    is_one = _eggnog_column(file) is not None
    return (Evidence.SIGNATURE if file.table.is_named else Evidence.FIXED_COLUMNS).given(is_one)


def _read_pannzer(file: InputFile) -> Records:
    """The scores are ARGOT's positive predictive values, and ids lack their ``GO:``."""
    table, keys = file.table, _keys(file)
    protein, term = table.pick(["qpid", "goid" if "goid" in keys else "id"])
    scores = [k for k, key in enumerate(keys) if key.endswith("ppv")]
    scores = [k for k in scores if keys[k] == "argotppv"] or scores
    if len(scores) != 1 and not file.columns:
        problem = "it has no column ARGOT_PPV to take the scores from"
        raise two_readings(
            table, problem, *([protein, term, k] for k in scores[:2]), [protein, term]
        )
    roles = {"protein": protein, "term": term} | dict(zip(["score"], scores, strict=False))
    prefixed = "GO:" + _TERM.str.strip_chars().str.strip_prefix("GO:").str.zfill(7)
    if "goid" in keys:
        return read_fixed(file, roles, lambda frame: frame.with_columns(term=prefixed))

    # The summary, anno.out, also has descriptions and EC numbers, some without a score.
    def convert(frame: pl.DataFrame) -> pl.DataFrame:
        rows = frame.filter(pl.col("type").cast(pl.String).str.contains("^(BP|MF|CC)_ARGOT$"))
        rows = rows.with_columns(score=pl.col("text").cast(pl.String), term=prefixed)
        return rows.with_columns(finite_numbers(table, rows, "score"))

    columns = {"protein": protein, "term": term, "text": scores[0], "type": table.pick(["type"])[0]}
    return read_fixed(file, columns, convert)


def _recognise_pannzer(file: InputFile) -> Evidence:
    keys = {*_keys(file)}
    return Evidence.SIGNATURE.given(
        {"qpid", "goid"} <= keys or {"qpid", "type", "ppv", "id"} <= keys
    )


def _lists_information(file: InputFile) -> bool:
    """Whether each row is a protein, a term, its name, its information content and the score."""
    pattern = r"[^\t]+\t\w+:\d+\t[^\t]+\t-?\d+\.\d\d\t[01]\.\d{3}"
    rows = [] if file.table.names else file.table.rows
    return bool(rows) and all(re.fullmatch(pattern, "\t".join(row)) for row in rows)


def _recognise_deepgoplus(file: InputFile) -> Evidence:
    if _lists_information(file):
        return Evidence.FIXED_COLUMNS
    cells = [cell for row in file.table.rows for cell in row[1:]]
    return Evidence.SIGNATURE.given(
        cells and all(re.fullmatch(r"\w+:\d+\|[-+.\deE]+", it) for it in cells)
    )


def _read_deepgoplus(file: InputFile) -> Records:
    """A protein, and then ``term|score`` in each further field; or else a row for each term."""
    if _lists_information(file):
        return read_fixed(file, {"protein": 0, "term": 1, "score": 4})

    def convert(frame: pl.DataFrame) -> pl.DataFrame:
        pairs = (
            frame.with_columns(_TERM.str.extract_all(r'[^\s"]+')).explode("term").drop_nulls("term")
        )
        rows = pairs.with_columns(
            term=_TERM.str.extract(r"^[^|]*", 0), score=_TERM.str.extract(r"\|(.*)")
        )
        return rows.with_columns(finite_numbers(file.table, rows, "score"))

    file.table.start_at(0)
    return Records.read(file.table, {"protein": 0, "term": 1}, convert, is_list=True)


def _read_deepfri_json(file: InputFile) -> Source:
    try:
        content = json.loads(decode(file.stream.read(), file.name))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{file.name} is not valid JSON ({error}).") from None
    if not (isinstance(content, dict) and {"Y_hat", "pdb_chains", "goterms"} <= {*content}):
        raise InputError(
            f"{file.name} is JSON, but lacks DeepFRI's 'Y_hat', 'pdb_chains' and 'goterms'. "
            "Give a table of protein, term and score."
        )
    with readable(file.name, ValueError, TypeError):
        values = np.array(content["Y_hat"], float)
        return Source.of(Scores(values, content["pdb_chains"], content["goterms"]))


FORMATS = [
    Format("interproscan", "InterProScan's table", _recognise_interproscan, _read_interproscan),
    Format("gff3", "GFF3", _recognise_gff3, _read_gff3),
    Format("eggnog", "eggNOG-mapper's annotations", _recognise_eggnog, _read_eggnog),
    Format("pannzer", "PANNZER2's table", _recognise_pannzer, _read_pannzer),
    Format("deepgoplus", "DeepGOPlus's table", _recognise_deepgoplus, _read_deepgoplus),
    Format(
        "deepfri",
        "DeepFRI's table",
        lambda file: Evidence.SIGNATURE.given("gotermecnumber" in _keys(file)),
        read_long,
    ),
    Format(
        "deepfri-json",
        "DeepFRI's JSON",
        lambda file: Evidence.SIGNATURE.given(re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', file.start)),
        _read_deepfri_json,
        is_table=False,
    ),
]
