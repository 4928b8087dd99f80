"""The commands ``train`` and ``predict``."""

from typing import Any

import click
import polars as pl

from hierfast.annotate.prediction import predict_file
from hierfast.annotate.training import train
from hierfast.cli.annotations import annotation_options
from hierfast.cli.options import (
    INPUT,
    OUTPUT,
    file_option,
    jobs_option,
    model_option,
    ontology_argument,
    output_option,
    progress_bar,
    source_options,
)
from hierfast.errors import counted, examples
from hierfast.io.gaf import Filter
from hierfast.io.writers import write_table
from hierfast.ontology import Ontology

_MOST_SHOWN = 20


@click.command("train")
@ontology_argument
@click.argument("annotations", type=INPUT)
@source_options
@model_option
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
) -> None:
    """Learn ANNOTATIONS from sequences, embeddings, features and networks, for `predict`.

    Give one source or several; a protein may be missing from some. It prints how well
    each source and their ensemble do on held-out proteins.
    """
    model = train(
        ontology,
        annotations,
        **vars(wanted),
        **options,
        announce=lambda stage: click.echo(f"{stage}...", err=True),
    )
    model.save(output)
    click.echo(f"Learned from {len(model.proteins):,} proteins.", err=output == "-")
    click.echo(model.validation, err=output == "-")


@click.command("predict")
@click.argument("model", type=INPUT)
@source_options
@file_option("--proteins", help="Only these proteins: a file of one id a line.")
@output_option
@click.option(
    "--summary",
    is_flag=True,
    help="For people: the most specific named terms above the validated threshold, with sources.",
)
@click.option(
    "--unannotated",
    "listing",
    type=OUTPUT,
    help="Write all the proteins that it has nothing for, and why, to this file.",
)
@jobs_option
def predict_command(model: str, output: str, listing: str | None, **options: Any) -> None:
    """Annotate proteins with a MODEL from `train`.

    Writes consistent scores as a long table, and lists the proteins that it has nothing for.
    """
    with progress_bar() as progress:
        reasons = predict_file(model, output, progress=progress, **options)
    if listing:
        write_table([pl.DataFrame({"protein": [*reasons], "reason": [*reasons.values()]})], listing)
    for reason in dict.fromkeys(reasons.values()):
        proteins = [protein for protein, why in reasons.items() if why == reason]
        shown = examples(proteins, _MOST_SHOWN if listing else len(proteins))
        click.echo(f"{counted(len(proteins), 'protein')} ({reason}): {shown}", err=True)
