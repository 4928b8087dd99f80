"""The arguments that `locate train` and `locate evaluate` share."""

from functools import wraps
from typing import Any

import click
from click.core import ParameterSource

from hierfast.api.locate.examples import Examples
from hierfast.api.locate.methods import WEIGHTINGS
from hierfast.api.locate.reference import VECTOR_OPTIONS
from hierfast.cli.annotation_options import annotation_options
from hierfast.cli.options import (
    INPUT,
    Command,
    combine,
    file_option,
    file_or_name,
    jobs_option,
    read_slim,
)
from hierfast.cli.source_options import fasta_option
from hierfast.io.annotations.gaf import Filter
from hierfast.io.annotations.term_counts import read_term_counts
from hierfast.io.arff import read_arff
from hierfast.io.hits import read_hits
from hierfast.io.ids import read_ids
from hierfast.io.locations import read_locations
from hierfast.io.ontologies import read_ontology
from hierfast.localize import slim_locations
from hierfast.localize.vectors import SOURCES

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
    """The files that were named, with the lists of proteins and the hits read."""
    named = {name: path for name, path in paths.items() if path is not None}
    return named | {name: read(named[name]) for name, read in _READERS.items() if name in named}


def _weights(text: str) -> list[float]:
    return [float(weight) for weight in text.replace(",", " ").split()]


def example_arguments(command: Command) -> Command:
    """Add the files to learn from; `command` gets their `Examples`, and `n_jobs`."""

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
        "--fusion", type=_weights, metavar="WEIGHTS", help="Their weights, such as 4,3,2,1."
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
