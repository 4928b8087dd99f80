"""The commands ``reconcile``, ``fit`` and ``demo``."""

import logging
import sys
from collections.abc import Callable, Iterator
from functools import partial, wraps
from pathlib import Path
from textwrap import indent
from time import perf_counter
from typing import Any

import click
import numpy as np
from click.core import ParameterSource

import hierfast as hf
from hierfast.cli.command import Result, Subcommand
from hierfast.cli.options import (
    INPUT,
    REPLACEABLE,
    Command,
    cluster_options,
    combine,
    file_option,
    forbid_options,
    format_options,
    id_options,
    jobs_option,
    model_option,
    names_option,
    ontology_argument,
    output_option,
    require_no_format,
    slim_option,
    taxon_option,
    truth_format,
    truth_format_options,
)
from hierfast.core.files import is_zarr
from hierfast.core.sweep import Absent
from hierfast.core.versions import Versions, current_versions
from hierfast.errors import counted
from hierfast.io.formats import writer_for
from hierfast.methods import LEARNED_METHODS, Method, get_method
from hierfast.methods.method import Parameter, all_methods
from hierfast.methods.rescoring import Rescorer, Stack
from hierfast.transforms.violations import Tally, Violations

logger = logging.getLogger(__name__)

DATA = Path(hf.__file__).with_name("data")
_MAX_ROWS = 14
_COPIES = 16  # of the demo's scores, for timing
_COUNTS = "n_proteins", "n_terms", "violations_before", "violations_after", "n_unconverged"


def _read_term_values(path: str) -> dict[str, float]:
    from hierfast.io.lookups import read_term_values  # which loads Polars

    return read_term_values(path)


def method_options(command: Command, *, to_fit: bool = False) -> Command:
    """Add ``--method`` and an option for each parameter of a method; `command` gets a `Method`.

    That is read from a file instead if the command has a ``--model``, and it was given.
    """
    kinds = LEARNED_METHODS if to_fit else all_methods()
    by_name: dict[str, dict[str, Parameter]] = {}  # a parameter's name, then a method's
    for method_name, kind in kinds.items():
        for parameter in kind.parameters():
            by_name.setdefault(parameter.name, {})[method_name] = parameter

    @wraps(command)
    def build(*arguments: Any, method: str, **options: Any) -> Any:
        given = {name: text for name in by_name if (text := options.pop(name))}
        chosen = get_method(method)
        if options.get("model"):
            is_named = click.get_current_context().get_parameter_source("method")
            if is_named != ParameterSource.DEFAULT or options["fit_on"]:
                raise click.UsageError("--model is a fitted method. Leave out -m and --fit-on.")
            chosen = hf.load_method(options["model"])
        for it in chosen.parameters():
            if it.name in given and not it.is_flag:
                given[it.name] = it.parse(given[it.name], _read_term_values)
        return command(*arguments, method=get_method(chosen, **given), **options)

    def option(name: str) -> Callable[[Command], Command]:
        first = next(iter(by_name[name].values()))
        return click.option(
            *([f"-{name}"] if len(name) == 1 else []),
            f"--{name.replace('_', '-')}",
            is_flag=first.is_flag,
            help=f"{first.help} For {', '.join(by_name[name])}.",
        )

    names, default = f"{', '.join(kinds)}.", "stack" if to_fit else "isotonic"
    choose = click.option("-m", "--method", default=default, show_default=True, help=names)
    return combine(choose, *map(option, by_name))(build)


def _parse_weights(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else list(map(float, text.replace(",", " ").split()))
    except ValueError:
        raise click.BadParameter("Give numbers with commas between them, such as 2,1.") from None


_fitting_options = combine(
    truth_format_options,
    file_option(
        "--reference",
        help="For fitting the stack: other proteins' annotations, for the terms' frequencies.",
    ),
    file_option("--known", help="For the stack: the terms that the proteins are known to have."),
    click.option(
        "--absent",
        type=click.Choice(["unscored", "zero"]),
        default="unscored",
        show_default=True,
        help="What an ancestor means that a long table lacks.",
    ),
)


@click.command("reconcile", cls=Subcommand)
@ontology_argument
@click.argument("scores", type=REPLACEABLE, nargs=-1, required=True)
@output_option
@format_options("SCORES")
@method_options
@file_option("--model", help="Apply the method that `fit` saved in this file.")
@click.option(
    "--fit-on",
    type=INPUT,
    nargs=2,
    metavar="SCORES TRUTH",
    help="For a method that learns: held-out scores, and those proteins' annotations.",
)
@_fitting_options
@click.option(
    "--source-weights",
    metavar="W1,W2,...",
    callback=_parse_weights,
    help="For averaging: a weight for each file of SCORES.  [default: equal]",
)
@click.option(
    "--normalise",
    "--normalize",
    type=click.Choice(["max", "quantile", "sigmoid"]),
    help="First bring each term's raw scores into [0, 1]. For logits, use sigmoid.",
)
@forbid_options
@slim_option
@click.option("--min-score", type=float, help="Keep the terms that reach this score.")
@click.option("--most-specific", is_flag=True, help="Keep only terms without a kept descendant.")
@click.option(
    "--top", type=click.IntRange(1), metavar="K", help="Keep each protein's best K terms."
)
@click.option("--per-aspect", is_flag=True, help="Count --top within each aspect.")
@names_option
@click.option("--layout", type=click.Choice(["long", "wide"]), help="[default: as the input]")
@click.option("--cafa", is_flag=True, help="Write a CAFA submission.")
@taxon_option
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
    model: str | None,
    fit_on: tuple[str, str] | None,
    reference: str | None,
    source_weights: list[float] | None,
    manifest: bool,
    constraints: str | None,
    **options: Any,
) -> Result:
    """Make SCORES consistent with ONTOLOGY.

    SCORES is a long table of protein, term and score, a wide table, Parquet, Zarr, .npz,
    or .npy with --terms. Several are averaged first, unless a stack was fitted on them: then
    give them in the same order. For a folder or a manifest of one file a species, the output
    is a folder. A killed run resumes when it is run again.
    """
    by_species = manifest or (Path(scores[0]).is_dir() and not is_zarr(scores[0]))
    if by_species and len(scores) > 1:
        raise click.UsageError("Give one folder or manifest.")
    if source_weights is not None and len(scores) == 1:
        raise click.UsageError("--source-weights is for averaging. Give several files of SCORES.")
    if constraints and not by_species:
        raise click.UsageError("--constraints is for many species. For one, use --forbid-terms.")
    if options["per_aspect"] and not options["top"]:
        raise click.UsageError("--per-aspect says how --top counts. Give --top too.")
    if not by_species:
        writer_for(output)  # refuses a format that is never written, before any work
    elif not Path(output).is_dir():
        require_no_format(output, "a folder", "something like reconciled")
    truth_reading = truth_format(options)
    if options["normalise"] and method.learns and (fit_on or model):
        raise click.UsageError(
            "--normalise would put these scores and the held-out ones on different scales. Leave "
            "it out of a run with --fit-on or --model. The stack takes any scale; for another "
            "method, bring both into [0, 1] by one rule."
        )
    if fit_on:
        if not method.learns:
            raise click.UsageError(f"{method.name} learns nothing. Leave out --fit-on, or give -m.")
        if isinstance(method, Rescorer) and len(scores) > 1:
            raise click.UsageError(
                "--fit-on takes one predictor. For several, run `hierfast fit` and give --model."
            )
        reading = {name: options[name] for name in ("format", "columns")}
        method = hf.fit_method(
            method,
            hf.read_scores(fit_on[0], ontology, **reading),
            hf.read_annotations(fit_on[1], ontology, **truth_reading),
            ontology,
            reference=reference,
            **{name: options[name] for name in ("known", "absent", "n_jobs")},
        )
    elif truth_reading or reference:
        raise click.UsageError(
            "--reference, --truth-format and --truth-columns are for --fit-on. Give it too."
        )
    options["verbose"] = sys.stderr.isatty()
    if by_species:
        tallies = hf.reconcile_species(
            scores[0], output, ontology, method, constraints=constraints, **options
        )
    else:
        tally = hf.reconcile_file(
            scores, output, ontology, method, source_weights=source_weights, **options
        )
        tallies = {"": tally}
    for name, tally in tallies.items():
        logger.info(f"{name}: " * by_species + _summary(tally, method))
    counts = {name: _counts(tally) for name, tally in tallies.items()}
    found = {"species": counts} if by_species else counts[""]
    return Result(
        {"output": output, "method": method.name, **found, "versions": current_versions(ontology)}
    )


def _counts(tally: Tally) -> dict[str, Any]:
    return {name: getattr(tally, name) for name in _COUNTS}


def _summary(tally: Tally, method: Method) -> str:
    summary = (
        f"Reconciled {counted(tally.n_proteins, 'protein')} over {counted(tally.n_terms, 'term')} "
        f"with {method.name}.\n"
        f"Violations: {tally.violations_before:,} before, {tally.violations_after:,} after."
    )
    if tally.n_unconverged:
        summary += f"\nMessages had not converged for {counted(tally.n_unconverged, 'protein')}."
    return summary


@click.command("fit", cls=Subcommand)
@ontology_argument
@click.argument("scores", type=INPUT, nargs=-1, required=True)
@click.argument("truth", type=INPUT)
@model_option
@format_options("SCORES")
@partial(method_options, to_fit=True)
@_fitting_options
@click.option(
    "--folds",
    type=click.IntRange(0),
    default=5,
    show_default=True,
    help="For measuring the gain. 0 skips that, which takes most of the time.",
)
@id_options
@jobs_option
def fit_command(
    ontology: hf.Ontology,
    scores: tuple[str, ...],
    truth: str,
    output: str,
    method: Method,
    reference: str | None,
    known: str | None,
    absent: Absent,
    folds: int,
    n_jobs: int | None,
    **reading: Any,
) -> Result:
    """Fit a reconciler on held-out SCORES and their TRUTH, for `reconcile --model`.

    SCORES is a file for each predictor, which must not have been trained on these proteins.
    It prints what the method gains over them, by cross-validation.
    """
    if not method.learns:
        raise click.UsageError(f"{method.name} learns nothing. Give it to `reconcile` with -m.")
    labels = hf.read_annotations(truth, ontology, **truth_format(reading))
    sources = [hf.read_scores(path, ontology, **reading) for path in scores]
    shared: dict[str, Any] = {"n_jobs": n_jobs}
    if folds == 1:
        raise click.UsageError("One fold holds nothing out. Give --folds 2 or more, or 0.")
    for name, path in ("reference", reference), ("known", known):
        shared[name] = hf.read_annotations(path, ontology) if path else None
    fitted = hf.fit_method(method, sources, labels, ontology, absent=absent, **shared)
    found = {"output": output, **describe_method(fitted, current_versions(ontology))}
    lines = [f"Saved the fitted {method.name} in {output}."]
    if isinstance(fitted, Stack) and not found["rescored_aspects"]:
        lines.append("It had too few proteins or nothing to gain, and does what isotonic does.")
    if folds:
        shared["verbose"] = sys.stderr.isatty()
        gains = hf.compare(sources, labels, ontology, [method], folds=folds, **shared)
        found["validation"] = gains.to_dict()
        lines.insert(0, str(gains))
    hf.save_method(fitted, output, ontology)
    return Result(found, "\n".join(lines))


def describe_method(method: Any, versions: Versions) -> dict[str, Any]:
    """What ``fit`` and ``info`` say of a saved method."""
    settings = {it.name: getattr(method, it.name) for it in method.parameters()}
    found = {
        "kind": "reconciling",
        "versions": versions,
        "method": method.name,
        "parameters": {
            name: it for name, it in settings.items() if isinstance(it, str | int | float)
        },
    }
    if "methods" in settings:
        found["members"] = [it.name for it in method.model.members]
    if isinstance(method, Rescorer):
        found["predictors"] = method.model.n_sources
    if isinstance(method, Stack):
        found["rescored_aspects"] = list(method.model.aspects)
    return found


@click.command("demo", cls=Subcommand)
def demo_command() -> Result:
    """Reconcile real predictions for human proteins, and show what changes."""
    go = hf.read_ontology(DATA / "go.obo.gz")
    flat = hf.read_scores(DATA / "scores.npz")
    before = hf.violations(flat, go)
    methods = ["htd", "max", "blend", "tpr", "tpr-w", "hbayes", "isotonic", "kl"]
    speeds = [_speed(go, flat, method) for method in ("htd", "tpr-w", "hbayes", "isotonic")]
    gains = hf.compare(flat, DATA / "truth.tsv.gz", go, methods, roots=False)
    transfer = hf.read_scores(DATA / "transfer.tsv.gz", go)
    learners = ["max", "frequency-blend", "stack"]
    stacked = hf.compare(transfer, DATA / "transfer_truth.tsv.gz", go, learners, roots=False)
    lines = [
        f"Real flat predictions: {len(flat.proteins)} human proteins x {len(flat.terms):,} GO "
        f"terms.\nA child outscores its parent {len(before):,} times.\n",
        *_one_protein(go, flat, hf.reconcile(flat, go), before),
        f"\nOn {_COPIES * len(flat.proteins):,} rows, with {hf.instruction_set} kernels:",
        "  method    violations left  proteins a second",
        *("  {:<9} {:>15,} {:>18,.0f}".format(*speed.values()) for speed in speeds),
        "\nWhat reconciling gains on these proteins, tuned and judged by cross-validation:",
        indent(str(gains), "  "),
        f"\nWhat the stack learns to gain on terms that DIAMOND transferred to "
        f"{len(transfer.proteins):,} human proteins\nfrom their homologs, by cross-validation:",
        indent(str(stacked), "  "),
        f"\nData: see {DATA / 'README.md'}",
    ]
    found = {
        "n_proteins": len(flat.proteins),
        "n_terms": len(flat.terms),
        "violations_before": len(before),
        "speeds": speeds,
        "flat": gains.flat,
        "methods": gains.table.to_dicts(),
        "transfer": stacked.to_dict(),
        "versions": current_versions(go),
    }
    return Result(found, "\n".join(lines))


def _one_protein(
    go: hf.Ontology, flat: hf.Scores, fixed: hf.Scores, found: Violations
) -> Iterator[str]:
    """Describe the ancestors of the worst violation that has few enough of them to show."""
    worst = max(
        (v for v in found if v.child_score > 0.5 and 4 < len(go.ancestors(v.child)) < _MAX_ROWS),
        key=lambda v: v.child_score - v.parent_score,
    )
    terms = [*go.ancestors(worst.child), worst.child]
    old, new = (
        dict(zip(terms, scores.align([worst.protein], terms).values[0], strict=True))
        for scores in (flat, fixed)
    )
    yield f"Protein {worst.protein} (! marks a term above one of its parents)"
    yield "  before    after"
    for term in terms:
        mark = "!" if any(old[term] > old[parent] for parent in go.parents(term)) else " "
        indented = f"{'  ' * go.depth(term)}{go.name(term)}"
        yield f"   {old[term]:.3f} {mark}  {new[term]:.3f}  {term}  {indented}"


def _speed(go: hf.Ontology, flat: hf.Scores, method: str) -> dict[str, Any]:
    scores = np.tile(flat.values, (_COPIES, 1))
    out = scores.copy()
    start = perf_counter()
    hf.reconcile(scores, go, method, terms=flat.terms, out=out)
    rate = len(scores) / (perf_counter() - start)
    left = len(hf.violations(out, go, terms=flat.terms))
    return {"method": method, "violations_after": left, "proteins_per_second": rate}
