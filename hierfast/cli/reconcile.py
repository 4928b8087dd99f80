from pathlib import Path
from typing import Any

import click

import hierfast as hf
from hierfast.api.files.tally import Tally
from hierfast.cli.method_options import method_options
from hierfast.cli.options import (
    INPUT,
    REPLACEABLE,
    cluster_options,
    file_option,
    id_options,
    jobs_option,
    names_option,
    ontology_argument,
    output_option,
    read_slim,
    slim_option,
)
from hierfast.cli.progress import progress_bar
from hierfast.errors import counted
from hierfast.io.files import is_zarr
from hierfast.methods import Method


@click.command("reconcile")
@ontology_argument
@click.argument("scores", type=REPLACEABLE, nargs=-1, required=True)
@output_option
@method_options
@click.option(
    "--fit-on",
    type=INPUT,
    nargs=2,
    metavar="SCORES TRUTH",
    help="For a method that learns: held-out scores, and those proteins' annotations.",
)
@click.option(
    "--absent",
    type=click.Choice(["unscored", "zero"]),
    default="unscored",
    show_default=True,
    help="What an ancestor means that a long table lacks.",
)
@click.option(
    "--normalise",
    "--normalize",
    type=click.Choice(["max", "quantile"]),
    help="First bring each term's raw scores into [0, 1].",
)
@file_option(
    "--forbid",
    help="Zero these terms and their descendants first: a GAF's NOT rows, or 'protein term' rows.",
)
@file_option("--forbid-terms", help="The same for a list of terms and all proteins.")
@slim_option
@click.option("--min-score", type=float, default=0, help="Keep the terms that reach this score.")
@click.option("--most-specific", is_flag=True, help="Keep only terms without a kept descendant.")
@click.option(
    "--top", type=click.IntRange(1), metavar="K", help="Keep each protein's best K terms."
)
@click.option("--per-aspect", is_flag=True, help="Count --top within each aspect.")
@names_option
@click.option("--layout", type=click.Choice(["long", "wide"]), help="[default: as the input]")
@click.option("--cafa", is_flag=True, help="Write a CAFA submission.")
@click.option("--manifest", is_flag=True, help="SCORES lists a file and a taxon on each line.")
@file_option(
    "--constraints",
    help="For many species: rows of a taxon and a term that it cannot have.",
)
@click.option(
    "--resume", is_flag=True, help="Fail, rather than start over, if a killed run cannot go on."
)
@id_options
@jobs_option
@cluster_options
def command(
    ontology: hf.Ontology,
    scores: tuple[str, ...],
    output: str,
    method: Method,
    fit_on: tuple[str, str] | None,
    forbid: str | None,
    forbid_terms: str | None,
    slim: str | None,
    manifest: bool,
    constraints: str | None,
    **options: Any,
) -> None:
    """Make SCORES consistent with ONTOLOGY.

    SCORES is a long table of protein, term and score, a wide table, Parquet, Zarr, .npz,
    or .npy with --terms. Several are averaged first. For a folder or a manifest of one
    file a species, the output is a folder. A killed run resumes when it is run again.
    """
    by_species = manifest or (Path(scores[0]).is_dir() and not is_zarr(scores[0]))
    if by_species and len(scores) > 1:
        raise click.UsageError("Give one folder or manifest.")
    if constraints and not by_species:
        raise click.UsageError("--constraints is for many species. For one, use --forbid-terms.")
    if options["per_aspect"] and not options["top"]:
        raise click.UsageError("--per-aspect says how --top counts. Give --top too.")
    if fit_on:
        method = _fitted(method, *fit_on, ontology, options)
    options |= {
        "forbidden": hf.read_annotations(forbid, ontology) if forbid else None,
        "forbidden_terms": read_slim(ontology, forbid_terms) or (),
        "slim": read_slim(ontology, slim),
    }
    with progress_bar() as options["progress"]:
        if by_species:
            tallies = hf.reconcile_species(
                scores[0], output, ontology, method, constraints=constraints, **options
            )
        else:
            tallies = {"": hf.reconcile_file(scores, output, ontology, method, **options)}
    for name, tally in tallies.items():
        click.echo(f"{name}: " * by_species + _summary(tally, method), err=True)


def _fitted(
    method: Method, scores: str, truth: str, ontology: hf.Ontology, options: dict[str, Any]
) -> Method:
    if not method.learns:
        raise click.UsageError(f"{method.name} learns nothing. Leave out --fit-on, or give -m.")
    if options["normalise"]:
        raise click.UsageError(
            "--normalise would put the two files on different scales. Leave it out of a run "
            "with --fit-on, and bring both into [0, 1] by one rule."
        )
    shared = {name: options[name] for name in ("absent", "n_jobs")}
    return hf.fit_method(method, scores, truth, ontology, **shared)


def _summary(tally: Tally, method: Method) -> str:
    summary = (
        f"Reconciled {counted(tally.n_proteins, 'protein')} over {counted(tally.n_terms, 'term')} "
        f"with {method.name}.\n"
        f"Violations: {tally.violations_before:,} before, {tally.violations_after:,} after."
    )
    if tally.n_unconverged:
        summary += f"\nMessages had not converged for {counted(tally.n_unconverged, 'protein')}."
    return summary
