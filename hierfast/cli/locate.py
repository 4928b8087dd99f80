"""The command ``locate``, which trains, evaluates and applies predictors of locations."""

import logging
import sys
from dataclasses import replace
from functools import wraps
from typing import Any

import click
import polars as pl
from click.core import ParameterSource

from hierfast.cli.annotations import annotation_options
from hierfast.cli.command import Result, Subcommand
from hierfast.cli.info import describe_locator
from hierfast.cli.options import (
    INPUT,
    Command,
    combine,
    fasta_option,
    file_option,
    file_or_name,
    jobs_option,
    model_option,
    printed_table_option,
    read_slim,
)
from hierfast.core.versions import Versions, current_versions
from hierfast.errors import counted
from hierfast.io.annotations import read_term_counts
from hierfast.io.arff import read_arff
from hierfast.io.hits import read_hits
from hierfast.io.ids import read_ids
from hierfast.io.lookups import read_locations
from hierfast.io.ontologies import read_ontology
from hierfast.io.records import Filter
from hierfast.io.writers import write_table
from hierfast.localize import CrossValidationResult, slim_locations
from hierfast.localize.evaluation import FoldsOrLeaveOneOut
from hierfast.localize.examples import VECTOR_OPTIONS, Examples
from hierfast.localize.model import LINEAR, METHODS, WEIGHTINGS, LocationModel, make_predictor
from hierfast.localize.vectors import SOURCES
from hierfast.metrics.report import format_table

logger = logging.getLogger(__name__)

_FILES = "proteins", "sequences", "reference", "hits"
_READERS: dict[str, Command] = {"proteins": read_ids, "hits": read_hits}
_FOR_GO = {"locations", "slim", "evidence", "taxa", "since", "before", *_FILES, *VECTOR_OPTIONS}

_POSITIVE = click.FloatRange(0, min_open=True)

labels_option = file_option("--labels", help="For ARFF: Mulan's XML file of labels.")

protein_options = combine(
    file_option("--proteins", help="A file of accessions: take only these."),
    fasta_option("--sequences", "The proteins' sequences."),
    file_option("--hits", help="Their hits in the reference, in place of a search."),
)

parameter_options = combine(
    click.option("-C", "--C", "C", type=_POSITIVE, help="The SVMs' cost.  [default: chosen]"),
    click.option("--rho", type=_POSITIVE, help="mPLR-Loc's penalty.  [default: chosen]"),
    click.option("--theta", type=float, help="Of the adaptive rules.  [default: chosen]"),
    click.option(
        "--weighting",
        type=click.Choice(list(WEIGHTINGS)),
        help="Of the terms; all but none scale vectors to length 1.  [default: chosen]",
    ),
)


def read_given(paths: dict[str, Any]) -> dict[str, Any]:
    """Drop the options that were not given, and read the files of proteins and of hits."""
    named = {name: path for name, path in paths.items() if path is not None}
    return named | {name: read(named[name]) for name, read in _READERS.items() if name in named}


def _parse_weights(text: str) -> list[float]:
    return [float(weight) for weight in text.replace(",", " ").split()]


def example_arguments(command: Command) -> Command:
    """Add the options that name the training data, and pass it to `command` as `Examples`."""

    @click.argument("files", nargs=-1, type=INPUT, metavar="ARFF | ONTOLOGY ANNOTATIONS")
    @file_option("--locations", help="A table of proteins and their locations.")
    @click.option(
        "--slim",
        metavar="FILE|NAME",
        callback=file_or_name,
        help="Or take locations from ANNOTATIONS, as the cellular components of this slim.",
    )
    @protein_options
    @fasta_option("--reference", "The sequences to search, if not --sequences.")
    @click.option(
        "--source",
        type=click.Choice(SOURCES),
        help="Whose terms make a vector.  [default: homologs if there are any, else own]",
    )
    @click.option(
        "--homologs",
        "n_homologs",
        type=click.IntRange(1, 1000),
        default=1,
        show_default=True,
        help="How many of the best annotated hits to average.",
    )
    @click.option(
        "--fusion", type=_parse_weights, metavar="WEIGHTS", help="Their weights, such as 4,3,2,1."
    )
    @click.option("--frequency/--binary", default=True, help="Count annotations, or use 0 and 1.")
    @click.option("--ancestors", is_flag=True, help="Count the terms' ancestors too.")
    @click.option(
        "--chapter-protocol",
        is_flag=True,
        help="Keep own cellular-component terms and self hits, which give locations away.",
    )
    @labels_option
    @annotation_options
    @jobs_option
    @wraps(command)
    def read(files: tuple[str, ...], labels: str | None, wanted: Filter, **options: Any) -> Any:
        table, slim = options.pop("locations"), options.pop("slim")
        paths, vectors = (
            {name: options.pop(name) for name in it} for it in (_FILES, VECTOR_OPTIONS)
        )
        if len(files) == 1:
            refuse_with_arff(_FOR_GO)
            return command(Examples.from_arff(read_arff(files[0], labels=labels)), **options)
        if len(files) != 2 or labels is not None:
            raise click.UsageError(
                "Give an ARFF file, or ONTOLOGY and ANNOTATIONS without --labels."
            )
        if (table is None) == (slim is None):
            raise click.UsageError("Say where the proteins are, with --locations or else --slim.")
        ontology, given = read_ontology(files[0]), read_given(paths)
        counts = read_term_counts(files[1], ontology, wanted)
        if slim is None:
            locations = read_locations(table)
        else:
            locations = slim_locations(counts, ontology, read_slim(ontology, slim) or ())
            if given.keys() == {"hits"}:  # the rest of ANNOTATIONS is then only the reference
                given["proteins"] = given["hits"].proteins
        given |= vectors | {"n_jobs": options["n_jobs"]}
        return command(Examples.from_go(counts, ontology, locations, **given), **options)

    return read


def refuse_with_arff(names: set[str]) -> None:
    """Stop if one of these options was given, since it would be ignored."""
    context = click.get_current_context()
    for option in context.command.params:
        name = option.name or ""
        if name in names and context.get_parameter_source(name) != ParameterSource.DEFAULT:
            flags = "/".join(option.opts + option.secondary_opts)
            raise click.UsageError(f"{flags} is for GO annotations, and not for an ARFF file.")


def _parse_folds(text: str) -> int | str:
    if text != "loo" and not (text.isdecimal() and int(text) > 1):
        raise click.BadParameter("Give a number from 2 up, or loo.")
    return text if text == "loo" else int(text)


@click.group("locate")
def locate_command() -> None:
    """Predict subcellular locations from GO terms."""


@locate_command.command(cls=Subcommand)
@example_arguments
@click.option(
    "-m", "--method", type=click.Choice(list(LINEAR)), default="ad-svm", show_default=True
)
@parameter_options
@model_option
def train(data: Examples, output: str, **options: Any) -> Result:
    """Learn locations from an ARFF file, or from the GO terms of proteins and their homologs.

    ANNOTATIONS is GAF, GPAD or a table. What is not given of the weighting, C, rho and theta is
    chosen by cross-validation.
    """
    model = LocationModel.train(data, verbose=sys.stderr.isatty(), **options)
    model = replace(model, versions=_versions(data))
    model.save(output)
    settings = "".join(f", {name} {value:g}" for name, value in model.parameters.items())
    logger.info(
        f"Trained {model.method} on {counted(len(data.Y), 'protein')} and "
        f"{counted(len(model.locations), 'location')}: weighting {model.weighting}{settings}.",
    )
    return Result({"output": output, "n_proteins": len(data.Y), **describe_locator(model)})


@locate_command.command(cls=Subcommand)
@example_arguments
@click.option(
    "-m", "--method", type=click.Choice(list(METHODS)), default="ad-svm", show_default=True
)
@parameter_options
@click.option("--folds", type=_parse_folds, default="5", show_default=True, metavar="NUMBER|loo")
def evaluate(data: Examples, folds: FoldsOrLeaveOneOut, **options: Any) -> Result:
    """Cross-validate what `train` would learn, or another multi-label method."""
    result = data.evaluate(make_predictor(**options), folds, verbose=sys.stderr.isatty())
    summary = _summary(result, data)
    overall = [{"measure": name, "value": value} for name, value in summary["overall"].items()]
    text = (
        f"{_table(overall, 1)}\n\n{_table(summary['locations'], 1 + any(data.names))}\n\n"
        f"{counted(len(data.Y), 'protein')}, of which {summary['no_usable_term']:,} had no usable "
        "term and got no location."
    )
    return Result(summary | {"versions": _versions(data)}, text)


@locate_command.command(cls=Subcommand)
@click.argument("model", type=INPUT)
@click.argument("arff", type=INPUT, required=False)
@protein_options
@file_option("--annotations", help="Their own terms, if the model's reference lacks them.")
@labels_option
@click.option("--all", "is_all", is_flag=True, help="Also list the locations not predicted.")
@printed_table_option
@jobs_option
def predict(
    model: str,
    arff: str | None,
    annotations: str | None,
    labels: str | None,
    is_all: bool,
    output: str,
    n_jobs: int | None,
    **paths: Any,
) -> Result:
    """Write locations and confidences for sequences, accessions or the rows of ARFF."""
    trained = LocationModel.load(model)
    if arff is not None:
        if trained.reference is not None:
            raise click.UsageError(f"Say what {arff} is, with --sequences, --proteins or --hits.")
        refuse_with_arff({"annotations", *paths})
        table = trained.predict_arff(read_arff(arff, labels=labels))
    else:
        ontology = trained.require_reference().ontology
        own = None if annotations is None else read_term_counts(annotations, ontology)
        table = trained.predict(**read_given(paths), annotations=own, n_jobs=n_jobs)
    shown = table if is_all else table.filter(pl.col("status") != "not predicted")
    write_table([shown.with_columns(pl.col("confidence").round(4))], output)
    counts = {
        "n_proteins": table["protein"].n_unique(),
        "no_usable_term": (table["status"] == "no usable term").sum(),
    }
    versions = {"versions": current_versions(), "model_versions": trained.versions}
    return Result({"output": output, **counts, **versions})


def _versions(data: Examples) -> Versions:
    has_hits = click.get_current_context().params["hits"] is not None
    ontology = None if data.vectors is None else data.vectors.ontology
    return current_versions(ontology, used_diamond=bool(data.reference) and not has_hits)


def _summary(result: CrossValidationResult, data: Examples) -> dict[str, Any]:
    found = result.measures
    names = {"name": data.names} if any(data.names) else {}
    locations = {"location": data.locations, **names, "proteins": found.n_true, **found.by_location}
    return {
        "proteins": len(data.Y),
        "no_usable_term": int((~result.usable).sum()),
        "overall": found.overall,
        "locations": pl.DataFrame(locations).to_dicts(),
    }


def _table(rows: list[dict[str, Any]], n_left: int) -> str:
    def text(value: Any) -> str:
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    return format_table([{name: text(it) for name, it in row.items()} for row in rows], n_left)
