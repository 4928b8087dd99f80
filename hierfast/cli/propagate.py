from typing import Any

import click

from hierfast.api.files.propagate import propagate_file
from hierfast.cli.annotation_options import annotation_options
from hierfast.cli.options import (
    INPUT,
    file_option,
    jobs_option,
    names_option,
    ontology_argument,
    output_option,
    slim_option,
)
from hierfast.cli.progress import progress_bar
from hierfast.errors import counted
from hierfast.io.annotations.gaf import Filter
from hierfast.io.ids import read_ids
from hierfast.ontology import Ontology


@click.command("propagate")
@ontology_argument
@click.argument("annotations", type=INPUT)
@output_option
@annotation_options
@file_option("--proteins", help="Keep the proteins that this file lists.")
@file_option("--terms", help="For a .npy matrix: a file of one id a column.")
@slim_option
@click.option(
    "--most-specific", is_flag=True, help="Keep only terms without an annotated descendant."
)
@names_option
@jobs_option
def command(
    ontology: Ontology,
    annotations: str,
    output: str,
    wanted: Filter,
    proteins: str | None,
    **options: Any,
) -> None:
    """Give the proteins in ANNOTATIONS the ancestors of their terms.

    ANNOTATIONS is GAF, GPAD, a table or a matrix. Text output has a protein and a term
    on each line.
    """
    options["proteins"] = read_ids(proteins) if proteins else None
    with progress_bar() as options["progress"]:
        found = propagate_file(annotations, output, ontology, **options, **vars(wanted))
    click.echo(
        f"{counted(found.n_before, 'annotation')} of {counted(found.n_proteins, 'protein')} "
        f"became {found.n_after:,}."
        + (f" Left out: {counted(found.n_negated, 'NOT annotation')}." if found.n_negated else ""),
        err=True,
    )
