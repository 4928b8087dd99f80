"""The commands ``reconcile`` and ``demo``."""

import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from textwrap import indent
from time import perf_counter
from typing import Any

import click
import numpy as np

import hierfast as hf
from hierfast.cli.options import (
    INPUT,
    REPLACEABLE,
    Command,
    cluster_options,
    combine,
    file_option,
    id_options,
    jobs_option,
    names_option,
    ontology_argument,
    output_option,
    read_slim,
    slim_option,
)
from hierfast.core.files import is_zarr
from hierfast.errors import counted
from hierfast.methods import Method, get_method
from hierfast.methods.method import Parameter, all_methods
from hierfast.transforms.violations import Tally, Violations

DATA = Path(hf.__file__).with_name("data")
_MAX_ROWS = 14


def _read_term_values(path: str) -> dict[str, float]:
    from hierfast.io.lookups import read_term_values  # which loads Polars

    return read_term_values(path)


def method_options(command: Command) -> Command:
    """Add ``--method`` and an option for each parameter of a method; `command` gets a `Method`."""
    by_name: dict[str, dict[str, Parameter]] = {}  # a parameter's name, then a method's
    for method_name, kind in all_methods().items():
        for parameter in kind.parameters():
            by_name.setdefault(parameter.name, {})[method_name] = parameter

    @wraps(command)
    def build(*arguments: Any, method: str, **options: Any) -> Any:
        given = {name: text for name in by_name if (text := options.pop(name))}
        for it in get_method(method).parameters():
            if it.name in given and not it.is_flag:
                given[it.name] = it.parse(given[it.name], _read_term_values)
        return command(*arguments, method=get_method(method, **given), **options)

    def option(name: str) -> Callable[[Command], Command]:
        first = next(iter(by_name[name].values()))
        return click.option(
            *([f"-{name}"] if len(name) == 1 else []),
            f"--{name.replace('_', '-')}",
            is_flag=first.is_flag,
            help=f"{first.help} For {', '.join(by_name[name])}.",
        )

    names = f"{', '.join(all_methods())}."
    choose = click.option("-m", "--method", default="isotonic", show_default=True, help=names)
    return combine(choose, *map(option, by_name))(build)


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
def reconcile_command(
    ontology: hf.Ontology,
    scores: tuple[str, ...],
    output: str,
    method: Method,
    fit_on: tuple[str, str] | None,
    forbid: str | None,
    forbid_terms: str | None,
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
        "verbose": sys.stderr.isatty(),
    }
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


@click.command("demo")
def demo_command() -> None:
    """Reconcile real predictions for human proteins, and show what changes."""
    go = hf.read_ontology(DATA / "go.obo.gz")
    flat = hf.read_scores(DATA / "scores.npz")
    before = hf.violations(flat, go)
    click.echo(
        f"Real flat predictions: {len(flat.proteins)} human proteins x {len(flat.terms):,} GO "
        f"terms.\nA child outscores its parent {len(before):,} times.\n"
    )
    _show_protein(go, flat, hf.reconcile(flat, go), before)
    _show_speed(go, flat)
    click.echo("\nWhat reconciling gains on these proteins, tuned and judged by cross-validation:")
    methods = ["htd", "max", "blend", "tpr", "tpr-w", "hbayes", "isotonic", "kl"]
    click.echo(indent(str(hf.compare(flat, DATA / "truth.tsv.gz", go, methods, roots=False)), "  "))
    click.echo(f"\nData: see {DATA / 'README.md'}")


def _show_protein(go: hf.Ontology, flat: hf.Scores, fixed: hf.Scores, found: Violations) -> None:
    """Print the ancestors of the worst violation that has few enough of them to show."""
    worst = max(
        (v for v in found if v.child_score > 0.5 and 4 < len(go.ancestors(v.child)) < _MAX_ROWS),
        key=lambda v: v.child_score - v.parent_score,
    )
    terms = [*go.ancestors(worst.child), worst.child]
    old, new = (
        dict(zip(terms, scores.align([worst.protein], terms).values[0], strict=True))
        for scores in (flat, fixed)
    )
    click.echo(f"Protein {worst.protein} (! marks a term above one of its parents)")
    click.echo("  before    after")
    for term in terms:
        mark = "!" if any(old[term] > old[parent] for parent in go.parents(term)) else " "
        indented = f"{'  ' * go.depth(term)}{go.name(term)}"
        click.echo(f"   {old[term]:.3f} {mark}  {new[term]:.3f}  {term}  {indented}")


def _show_speed(go: hf.Ontology, flat: hf.Scores) -> None:
    scores = np.tile(flat.values, (16, 1))
    out = scores.copy()
    click.echo(f"\nOn {len(scores):,} rows, with {hf.instruction_set} kernels:")
    click.echo("  method    violations left  proteins a second")
    for method in ("htd", "tpr-w", "hbayes", "isotonic"):
        start = perf_counter()
        hf.reconcile(scores, go, method, terms=flat.terms, out=out)
        rate = len(scores) / (perf_counter() - start)
        left = len(hf.violations(out, go, terms=flat.terms))
        click.echo(f"  {method:<9} {left:>15,} {rate:>18,.0f}")
