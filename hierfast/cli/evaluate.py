"""The commands that assess scores: ``evaluate`` and ``compare``."""

import re
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from pathlib import Path
from typing import Any

import click
import polars as pl
from click.core import ParameterSource

from hierfast.cli.annotations import annotation_options
from hierfast.cli.check import with_progress
from hierfast.cli.command import Result, Subcommand
from hierfast.cli.options import (
    INPUT,
    JOBS_FLAGS,
    Command,
    cluster_options,
    combine,
    file_option,
    format_options,
    id_options,
    ontology_argument,
    read_slim,
    require_no_format,
    truth_format,
    truth_format_options,
)
from hierfast.core.containers import Annotations, concat_batches
from hierfast.core.files import is_zarr
from hierfast.core.versions import current_versions
from hierfast.errors import InputError
from hierfast.io.annotations import read_annotations
from hierfast.io.records import Filter
from hierfast.io.scores import open_scores, read_scores
from hierfast.io.species import files_in, read_species, read_species_truths
from hierfast.io.writers import write_results
from hierfast.metrics.benchmark import METRICS, PRESETS, Benchmark, Settings, make_benchmark
from hierfast.metrics.comparison import compare
from hierfast.metrics.evaluation import score_against
from hierfast.metrics.report import Report, Threshold
from hierfast.ontology import Ontology

_SETTINGS = ("preset", "propagation", "norm", "step", "max_terms", "metric", "roots")

_flags = combine(
    file_option("--ia", "-ia", help="Information accretion: 'term value' rows."),
    click.option("--preset", type=click.Choice(list(PRESETS)), help="A challenge's settings."),
    click.option(
        "--propagation",
        "--prop",
        "-prop",
        type=click.Choice(["max", "fill", "none"]),
        help="How ancestors get their scores.  [default: max]",
    ),
    click.option(
        "--norm",
        "-norm",
        type=click.Choice(["cafa", "pred", "gt"]),
        help="Which proteins to average over.  [default: cafa]",
    ),
    click.option(
        "--step", "--th-step", "-th_step", type=float, help="Between thresholds.  [default: 0.01]"
    ),
    click.option(
        "--max-terms",
        "-max_terms",
        type=int,
        help="The best terms to keep, for a protein and aspect.",
    ),
    click.option(
        "--no-roots",
        "--no-orphans",
        "-no_orphans",
        "no_roots",
        is_flag=True,
        help="Leave the roots out.",
    ),
    file_option("--known", "-known", help="Annotations known beforehand, which do not count."),
    file_option("--toi", "-toi", help="Terms of interest: count only these."),
    click.option("--metric", type=click.Choice(METRICS), help="The headline metric.  [default: f]"),
    click.option(*JOBS_FLAGS, "n_jobs", type=int, help="Threads.  [default: all cores]"),
)

# All that `evaluate` ever writes. Whatever else is in its folder is the user's.
_RESULT_FILE = re.compile(
    rf"evaluation_((all|best_({'|'.join(METRICS)})|binned|intervals|versions"
    r"|per_(protein|term|level|aspect)|hierarchical|calibration)\.tsv"
    r"|(precision_recall|uncertainty_misinformation|per_level|calibration)\.png)"
)


def benchmark_options(command: Command) -> Command:
    """Add TRUTH and the options that ``evaluate`` and ``compare`` share.

    `command` gets them in two dicts: the `settings` that were given, for `Settings.of`, and
    `scope`, for `make_benchmark`. The truth's filter is `wanted`, and its format `truth_reading`.
    """

    @click.argument("truth", type=INPUT)
    @format_options("the scores")
    @truth_format_options
    @_flags
    @annotation_options
    @wraps(command)
    def build(ontology: Ontology, *, no_roots: bool, **rest: Any) -> Any:
        rest["roots"] = False if no_roots else None
        settings = {name: value for name in _SETTINGS if (value := rest.pop(name)) is not None}
        ontology = Settings.of(**settings).ontology_for(ontology)
        scope = {
            "ia": rest.pop("ia"),
            "known": rest.pop("known"),
            "terms_of_interest": read_slim(ontology, rest.pop("toi")),
            "n_jobs": rest.pop("n_jobs") or None,
        }
        rest["truth_reading"] = truth_format(rest)
        return command(ontology, settings=settings, scope=scope, **rest)

    return build


def _folder_name(context: click.Context, option: click.Parameter, path: Path) -> Path:
    if str(path) == "-":
        raise click.BadParameter("The tables need a folder. To print the results, use --json.")
    if not path.is_dir():
        require_no_format(path, "a folder", "something like results")
    return path


@click.command("evaluate", cls=Subcommand)
@ontology_argument
@click.argument("predictions", type=INPUT)
@benchmark_options
@click.option(
    "-o",
    "--out-dir",
    "-out_dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="results",
    show_default=True,
    callback=_folder_name,
    help="The folder for the tables. --json alone writes none.",
)
@click.option(
    "--bootstrap",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Resamples for 95% intervals.",
)
@click.option(
    "--details",
    is_flag=True,
    help="Also write results by protein, term and level, hierarchical ones, and the calibration.",
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    help="For --details.  [default: each aspect's best]",
)
@click.option("--plots", is_flag=True, help="Also draw the curves.")
@click.option(
    "--binned", is_flag=True, help="Also write binned AUROC and average precision, streaming."
)
@click.option(
    "--by-species",
    is_flag=True,
    help="PREDICTIONS is a folder or manifest of species, each with its own truth.",
)
@id_options
@cluster_options
def evaluate_command(
    ontology: Ontology,
    predictions: str,
    truth: str,
    wanted: Filter,
    truth_reading: dict[str, Any],
    settings: dict[str, Any],
    scope: dict[str, Any],
    out_dir: Path,
    bootstrap: int,
    details: bool,
    threshold: float | None,
    plots: bool,
    binned: bool,
    by_species: bool,
    client: Any,
    **reading: Any,
) -> Result:
    """Score PREDICTIONS, a file or a folder of files, against the annotations in TRUTH.

    It takes cafaeval's arguments and writes its tables.
    """
    if plots:
        from hierfast.metrics.plots import save_plots
    chosen = Settings.of(**settings)

    def benchmark_of(labels: Annotations) -> Benchmark:
        return make_benchmark(labels, ontology, chosen, **scope)

    benchmarks: Iterable[Benchmark]
    if by_species:
        if truth_reading:
            raise click.UsageError("--by-species takes no --truth-format or --truth-columns.")
        listing = read_species(predictions)
        files = {species.name: species.path for species in listing}
        benchmarks = map(benchmark_of, read_species_truths(listing, truth, ontology, wanted))
    else:
        files = _files(Path(predictions), out_dir)
        labels = read_annotations(truth, ontology, **vars(wanted), **truth_reading)
        benchmarks = [benchmark_of(labels)] * len(files)

    reports = {}
    for (name, path), benchmark in zip(files.items(), benchmarks, strict=True):
        with open_scores(path, ontology, **reading) as source:
            batches = with_progress(source.batches, source.n_proteins)
            try:
                scores = concat_batches(batches) if details else batches
                reports[name] = score_against(benchmark, scores, bootstrap, 0, binned, client)
            except InputError as error:
                raise error if str(path) in str(error) else InputError(f"{path}: {error}") from None

    context, versions = click.get_current_context(), current_versions(ontology)
    is_named = context.get_parameter_source("out_dir") != ParameterSource.DEFAULT
    if is_named or details or plots or binned or not context.meta["hierfast.json"]:
        cut: Threshold = "best" if threshold is None else threshold
        tables = _tables(reports, bool(bootstrap), cut if details else None)
        tables["versions"] = pl.DataFrame({"name": [*versions], "version": [*versions.values()]})
        write_results(tables, out_dir)
        _remove_earlier_results(out_dir, tables)
        if plots:
            save_plots(reports, out_dir, cut if details else None)
    return Result(
        {name: report.to_dict() | {"versions": versions} for name, report in reports.items()},
        "\n\n".join(f"{name}\n{report}" for name, report in reports.items()),
    )


def _remove_earlier_results(folder: Path, tables: Iterable[str]) -> None:
    """Leave no table or plot of an earlier run beside these `tables`."""
    current = {f"evaluation_{name}.tsv" for name in tables}
    for path in folder.iterdir():
        if _RESULT_FILE.fullmatch(path.name) and path.name not in current and path.is_file():
            path.unlink()


def _files(given: Path, out_dir: Path) -> dict[str, Path]:
    """The files of predictions, by the names that cafaeval gives them."""
    if not given.is_dir() or is_zarr(given):
        return {given.name: given}
    files: dict[str, Path] = {}
    for path in files_in(given):
        if path.name.startswith("evaluation_") and path.parent.resolve() == out_dir.resolve():
            continue
        parts = path.relative_to(given).parts
        if (other := files.setdefault("_".join(parts), path)) != path:
            raise InputError(f"{path} and {other} would get one name in the results. Rename one.")
    if not files:
        raise InputError(f"The folder {given} holds no predictions.")
    return files


def _tables(
    reports: dict[str, Report], intervals: bool, threshold: Threshold | None
) -> dict[str, pl.DataFrame]:
    def of_all(table: Callable[..., pl.DataFrame], *arguments: Any) -> pl.DataFrame:
        return pl.concat(
            table(report, *arguments).select(pl.lit(name).alias("filename"), pl.all())
            for name, report in reports.items()
        )

    tables = {"all": of_all(lambda report: report.curves)}
    for metric in next(iter(reports.values())).metrics:
        tables[f"best_{metric}"] = of_all(Report.best, metric)
    if next(iter(reports.values())).binned is not None:
        tables["binned"] = of_all(lambda report: report.binned)
    if intervals:
        tables["intervals"] = of_all(lambda report: report.intervals)
    if threshold is not None:
        for name in "per_protein", "per_term", "per_level", "per_aspect", "hierarchical":
            tables[name] = of_all(getattr(Report, name), threshold)
        tables["calibration"] = of_all(Report.calibration)
    return tables


@click.command("compare", cls=Subcommand)
@ontology_argument
@click.argument("scores", type=INPUT, nargs=-1, required=True)
@benchmark_options
@file_option("--reference", help="Other proteins' annotations, for the terms' frequencies.")
@click.option(
    "-m",
    "--methods",
    metavar="NAMES",
    help="Comma-separated, or 'all'.  [default: all but the slower ones that learn]",
)
@click.option("--folds", type=int, default=5, show_default=True, help="For tuning.")
@click.option("--seed", type=click.IntRange(0), default=0, help="For the folds and the bootstrap.")
@id_options
def compare_command(
    ontology: Ontology,
    scores: tuple[str, ...],
    truth: str,
    wanted: Filter,
    truth_reading: dict[str, Any],
    settings: dict[str, Any],
    scope: dict[str, Any],
    reference: str | None,
    methods: str | None,
    folds: int,
    seed: int,
    **reading: Any,
) -> Result:
    """Show what each reconciler gains on SCORES, judged on held-out proteins of TRUTH.

    Several files of SCORES are several predictors. The stack learns how to weigh them, and the
    flat scores are their average.
    """
    found = compare(
        [read_scores(path, ontology, **reading) for path in scores],
        read_annotations(truth, ontology, **vars(wanted), **truth_reading),
        ontology,
        methods.replace(",", " ").split() if methods else None,
        reference=reference,
        folds=folds,
        random_state=seed,
        verbose=sys.stderr.isatty(),
        **scope,
        **settings,
    )
    return Result(found.to_dict(), str(found))
