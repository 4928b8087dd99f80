"""The commands ``train`` and ``predict``."""

import logging
import sys
from typing import Any

import click
import polars as pl

from hierfast.annotate.model import SAVED_ESTIMATORS, read_model
from hierfast.annotate.prediction import predict_file
from hierfast.annotate.training import train
from hierfast.cli.annotations import annotation_options
from hierfast.cli.command import Result, Subcommand
from hierfast.cli.info import describe_annotator
from hierfast.cli.options import (
    INPUT,
    file_option,
    format_options,
    jobs_option,
    model_option,
    ontology_argument,
    output_option,
    source_options,
    table_output_option,
    taxon_option,
)
from hierfast.core.versions import current_versions
from hierfast.errors import choices, counted, examples
from hierfast.io.records import Filter
from hierfast.io.writers import write_table
from hierfast.ontology import Ontology

logger = logging.getLogger(__name__)

_MAX_SHOWN = 20


def _estimators(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    """The estimators by source. One that could not be saved is refused before any training."""
    estimators = {}
    for text in given:
        source, _, name = text.rpartition("=")
        if not source or source in estimators:
            raise click.BadParameter("Give one for each source, as in esm=MultitaskNetwork.")
        if name not in SAVED_ESTIMATORS:
            raise click.BadParameter(
                f"A model file cannot hold {name!r}. {choices(name, SAVED_ESTIMATORS)}"
            )
        estimators[source] = SAVED_ESTIMATORS[name]()
    return estimators


@click.command("train", cls=Subcommand)
@ontology_argument
@click.argument("annotations", type=INPUT)
@source_options
@click.option(
    "--estimator",
    "estimators",
    multiple=True,
    callback=_estimators,
    metavar="SOURCE=CLASS",
    help="Learn from a table or from k-mers with this class, in place of logistic regression: "
    f"{', '.join(SAVED_ESTIMATORS)}. May be repeated.",
)
@model_option
@format_options("ANNOTATIONS")
@annotation_options
@click.option(
    "--cluster-identity",
    type=click.FloatRange(0, 1),
    default=0.5,
    show_default=True,
    help="Proteins linked by hits of this identity are held out together.",
)
@click.option("--seed", "random_state", type=click.IntRange(0), default=0, show_default=True)
@jobs_option
def train_command(
    ontology: Ontology, annotations: str, output: str, wanted: Filter, **options: Any
) -> Result:
    """Learn ANNOTATIONS from sequences, embeddings, features and networks, for `predict`.

    Give one source or several; a protein may be missing from some. It prints how well
    each source and their ensemble do on held-out proteins.
    """
    model = train(ontology, annotations, **vars(wanted), **options)
    model.save(output)
    text = f"Learned from {len(model.proteins):,} proteins.\n{model.validation}"
    return Result({"output": output, **describe_annotator(model)}, text)


@click.command("predict", cls=Subcommand)
@click.argument("model", type=INPUT)
@source_options
@file_option("--proteins", help="Only these proteins: a file of one id a line.")
@output_option
@click.option(
    "--summary",
    is_flag=True,
    help="For people: the most specific named terms above the validated threshold, with sources.",
)
@taxon_option
@table_output_option(
    "--unannotated",
    "listing",
    help="Write all the proteins that it has nothing for, and why, to this file.",
)
@jobs_option
def predict_command(model: str, output: str, listing: str | None, **options: Any) -> Result:
    """Annotate proteins with a MODEL from `train`.

    Writes consistent scores as a long table, and lists the proteins that it has nothing for.
    A .gaf, .gmt, .map or .term2gene file gets the terms that reach the model's thresholds.
    """
    trained = read_model(model)
    reasons = predict_file(trained, output, verbose=sys.stderr.isatty(), **options)
    if listing:
        write_table([pl.DataFrame({"protein": [*reasons], "reason": [*reasons.values()]})], listing)
    for reason in dict.fromkeys(reasons.values()):
        proteins = [protein for protein, why in reasons.items() if why == reason]
        shown = examples(proteins, _MAX_SHOWN if listing else len(proteins))
        logger.warning("%s (%s): %s", counted(len(proteins), "protein"), reason, shown)
    searched = bool(options["sequences"]) and not options["hits"]
    versions = {
        "versions": current_versions(used_diamond=searched),
        "model_versions": trained.versions,
    }
    return Result({"output": output, "unannotated": reasons, **versions})
