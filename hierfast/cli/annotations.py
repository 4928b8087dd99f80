"""The commands that read annotations alone: ``propagate``, ``ia`` and ``naive``."""

import sys
from functools import wraps
from typing import Any

import click

from hierfast.cli.options import (
    INPUT,
    OUTPUT,
    Command,
    file_option,
    jobs_option,
    names_option,
    ontology_argument,
    output_option,
    slim_option,
)
from hierfast.core.containers import iter_batches
from hierfast.core.files import open_output
from hierfast.errors import counted
from hierfast.io.annotations import read_annotations
from hierfast.io.formats import Source
from hierfast.io.ids import read_ids
from hierfast.io.records import Filter
from hierfast.io.scores import write_scores
from hierfast.io.text import guard
from hierfast.metrics.baselines import information_accretion, naive_scores
from hierfast.ontology import Ontology
from hierfast.stream.runs import propagate_file


def annotation_options(command: Command) -> Command:
    """Add the options that filter annotations; `command` gets their `Filter` as `wanted`."""

    @click.option(
        "--evidence", metavar="CODES", help="Keep these evidence codes, or 'experimental'."
    )
    @click.option(
        "--taxon", "taxa", metavar="NUMBERS", help="Keep these NCBI taxa, such as 9606,10090."
    )
    @click.option("--since", metavar="DATE", help="Keep rows of this date or later.")
    @click.option("--before", metavar="DATE", help="Keep rows before this date.")
    @wraps(command)
    def build(*arguments: Any, **options: Any) -> Any:
        wanted = Filter(*map(options.pop, ("evidence", "taxa", "since", "before")))
        return command(*arguments, wanted=wanted, **options)

    return build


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
def propagate_command(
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
    options["verbose"] = sys.stderr.isatty()
    found = propagate_file(annotations, output, ontology, **options, **vars(wanted))
    click.echo(
        f"{counted(found.n_before, 'annotation')} of {counted(found.n_proteins, 'protein')} "
        f"became {found.n_after:,}."
        + (f" Left out: {counted(found.n_negated, 'NOT annotation')}." if found.n_negated else ""),
        err=True,
    )


@click.command("ia")
@ontology_argument
@click.argument("annotations", type=INPUT)
@click.option(
    "-o", "--output", default="-", type=OUTPUT, help="The file to write.  [default: print]"
)
@annotation_options
def ia_command(ontology: Ontology, annotations: str, output: str, wanted: Filter) -> None:
    """Compute each term's information accretion from ANNOTATIONS, for evaluate --ia."""
    bits = information_accretion(read_annotations(annotations, ontology, **vars(wanted)), ontology)
    with open_output(output) as stream:
        stream.write("".join(f"{guard(term)}\t{value}\n" for term, value in bits.items()).encode())


@click.command("naive")
@ontology_argument
@click.argument("annotations", type=INPUT)
@click.argument("proteins", type=INPUT)
@output_option
@click.option(
    "--min-score", type=float, default=0.01, show_default=True, help="Leave out rarer terms."
)
@annotation_options
def naive_command(
    ontology: Ontology,
    annotations: str,
    proteins: str,
    output: str,
    min_score: float,
    wanted: Filter,
) -> None:
    """Predict CAFA's baseline: each term's frequency in ANNOTATIONS, for all PROTEINS.

    PROTEINS has an id at the start of each line.
    """
    known = read_annotations(annotations, ontology, **vars(wanted))
    scores = naive_scores(known, ontology, dict.fromkeys(read_ids(proteins)), min_score=min_score)
    write_scores(Source(iter_batches(scores), "long", len(scores.proteins)), output, ontology)
