"""The commands that read annotations alone: ``propagate``, ``ia`` and ``naive``."""

import csv
import io
import logging
import sys
from dataclasses import asdict
from functools import wraps
from typing import Any

import click
from click.core import ParameterSource

from hierfast.cli.command import Result, Subcommand
from hierfast.cli.options import (
    INPUT,
    Command,
    file_option,
    forbid_options,
    format_options,
    jobs_option,
    names_option,
    ontology_argument,
    output_option,
    printed_table_option,
    slim_option,
)
from hierfast.core.containers import iter_batches
from hierfast.core.files import open_output, suffix
from hierfast.core.versions import current_versions
from hierfast.errors import counted
from hierfast.io.annotations import read_annotations
from hierfast.io.formats import Content, Source, writer_for
from hierfast.io.formats.gene_sets import AnnotationSink
from hierfast.io.ids import read_ids
from hierfast.io.records import Filter
from hierfast.io.scores import write_batches
from hierfast.io.text import guard
from hierfast.metrics.baselines import information_accretion, naive_scores
from hierfast.ontology import Ontology
from hierfast.stream.runs import propagate_file

logger = logging.getLogger(__name__)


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


@click.command("propagate", cls=Subcommand)
@ontology_argument
@click.argument("annotations", type=INPUT)
@output_option
@format_options("ANNOTATIONS")
@annotation_options
@file_option("--proteins", help="Keep the proteins that this file lists.")
@file_option("--terms", help="For a .npy matrix: a file of one id a column.")
@forbid_options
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
) -> Result:
    """Give the proteins in ANNOTATIONS the ancestors of their terms.

    ANNOTATIONS is GAF, GPAD, a table or a matrix. Text output has a protein and a term
    on each line.
    """
    writer_for(output)  # refuses a format that is never written, before any work
    options["proteins"] = read_ids(proteins) if proteins else None
    options["verbose"] = sys.stderr.isatty()
    found = propagate_file(annotations, output, ontology, **options, **vars(wanted))
    logger.info(
        f"{counted(found.n_before, 'annotation')} of {counted(found.n_proteins, 'protein')} "
        f"became {found.n_after:,}."
        + (f" Left out: {counted(found.n_negated, 'NOT annotation')}." if found.n_negated else ""),
    )
    return Result({"output": output, **asdict(found), "versions": current_versions(ontology)})


@click.command("ia", cls=Subcommand)
@ontology_argument
@click.argument("annotations", type=INPUT)
@printed_table_option
@format_options("ANNOTATIONS")
@annotation_options
def ia_command(
    ontology: Ontology, annotations: str, output: str, wanted: Filter, **reading: Any
) -> Result:
    """Compute each term's information accretion from ANNOTATIONS, for evaluate --ia."""
    known = read_annotations(annotations, ontology, **vars(wanted), **reading)
    bits, text = information_accretion(known, ontology), io.StringIO()
    rows = csv.writer(
        text, delimiter="," if suffix(output) == ".csv" else "\t", lineterminator="\n"
    )
    rows.writerows((guard(term), value) for term, value in bits.items())
    with open_output(output) as stream:
        stream.write(text.getvalue().encode())
    counts = {"n_proteins": len(known.proteins), "n_terms": len(bits)}
    return Result({"output": output, **counts, "versions": current_versions(ontology)})


@click.command("naive", cls=Subcommand)
@ontology_argument
@click.argument("annotations", type=INPUT)
@click.argument("proteins", type=INPUT)
@output_option
@click.option(
    "--min-score", type=float, default=0.01, show_default=True, help="Leave out rarer terms."
)
@format_options("ANNOTATIONS")
@annotation_options
def naive_command(
    ontology: Ontology,
    annotations: str,
    proteins: str,
    output: str,
    min_score: float,
    wanted: Filter,
    **reading: Any,
) -> Result:
    """Predict CAFA's baseline: each term's frequency in ANNOTATIONS, for all PROTEINS.

    PROTEINS is a FASTA file, or has an id at the start of each line.
    """
    source = click.get_current_context().get_parameter_source("min_score")
    sink = writer_for(output).write
    lacks_scores = isinstance(sink, type) and issubclass(sink, AnnotationSink)
    if lacks_scores and source == ParameterSource.DEFAULT:
        raise click.UsageError(
            f"{output} has no column for scores. Say which terms to keep, with --min-score."
        )
    targets = dict.fromkeys(read_ids(proteins))
    known = read_annotations(annotations, ontology, **vars(wanted), **reading)
    batches = iter_batches(naive_scores(known, ontology, targets, min_score=min_score))
    content: Content = "selection" if lacks_scores else "scores"
    write_batches(Source(batches, "long", len(targets)), output, ontology, content=content)
    counts = {"n_proteins": len(targets), "n_annotated": len(known.proteins)}
    return Result({"output": output, **counts, "versions": current_versions(ontology)})
