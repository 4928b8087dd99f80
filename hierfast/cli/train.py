from typing import Any

import click

from hierfast.api.annotation.train import train
from hierfast.cli.annotation_options import annotation_options
from hierfast.cli.options import INPUT, jobs_option, ontology_argument
from hierfast.cli.source_options import model_option, source_options
from hierfast.io.annotations.gaf import Filter
from hierfast.ontology import Ontology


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
def command(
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
