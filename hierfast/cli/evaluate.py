import json
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click
import polars as pl

from hierfast.api.evaluation.benchmark import make_benchmark
from hierfast.api.evaluation.evaluate import score_against
from hierfast.api.evaluation.species import truths_of
from hierfast.cli.benchmark_options import benchmark_options
from hierfast.cli.options import INPUT, cluster_options, id_options, ontology_argument
from hierfast.cli.progress import with_progress
from hierfast.errors import InputError
from hierfast.io.annotations import read_annotations
from hierfast.io.annotations.gaf import Filter
from hierfast.io.files import is_zarr
from hierfast.io.results import write_results
from hierfast.io.scores import open_scores, stack
from hierfast.io.species import files_in, read_species
from hierfast.labelled import Annotations
from hierfast.metrics.benchmark import Benchmark
from hierfast.metrics.report import Report
from hierfast.metrics.settings import Settings
from hierfast.ontology import Ontology

_LEVELS = ["debug", "info", "warning", "error", "critical"]


def _set_log_level(context: click.Context, _: click.Parameter, level: str) -> None:
    logger = logging.getLogger("hierfast")
    before = logger.level
    logger.setLevel(level.upper())
    context.call_on_close(lambda: logger.setLevel(before))


@click.command("evaluate")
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
    help="The folder for the tables.",
)
@click.option(
    "--bootstrap",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Resamples for 95% intervals.",
)
@click.option(
    "--details", is_flag=True, help="Also write per-term, per-level and hierarchical results."
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    default=0.5,
    show_default=True,
    help="For --details.",
)
@click.option("--plots", is_flag=True, help="Also draw the curves.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the summary.")
@click.option(
    "--log-level",
    "-log_level",
    type=click.Choice(_LEVELS),
    default="info",
    expose_value=False,
    callback=_set_log_level,
    help="'error' hides the notes on remapped and dropped rows.",
)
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
def command(
    ontology: Ontology,
    predictions: str,
    truth: str,
    wanted: Filter,
    settings: dict[str, Any],
    scope: dict[str, Any],
    preset: str | None,
    out_dir: Path,
    bootstrap: int,
    details: bool,
    threshold: float,
    plots: bool,
    as_json: bool,
    binned: bool,
    by_species: bool,
    client: Any,
    **ids: Any,
) -> None:
    """Score PREDICTIONS, a file or a folder of files, against the annotations in TRUTH.

    It takes cafaeval's arguments and writes its tables.
    """
    if plots:
        from hierfast.metrics.plots import save_plots
    chosen = Settings.of(preset, **settings)

    def benchmark_of(labels: Annotations) -> Benchmark:
        return make_benchmark(labels, ontology, chosen, **scope)

    benchmarks: Iterable[Benchmark]
    if by_species:
        everyone = read_species(predictions)
        files = {species.name: species.path for species in everyone}
        benchmarks = map(benchmark_of, truths_of(everyone, truth, ontology, wanted))
    else:
        files = _files(Path(predictions), out_dir)
        benchmarks = [benchmark_of(read_annotations(truth, ontology, **vars(wanted)))] * len(files)

    reports = {}
    for (name, path), against in zip(files.items(), benchmarks, strict=True):
        with open_scores(path, ontology, **ids) as source:
            batches = with_progress(source.batches, source.n_proteins)
            try:
                scores = stack(list(batches)) if details else batches
                reports[name] = score_against(against, scores, bootstrap, 0, binned, client)
            except InputError as error:
                raise error if str(path) in str(error) else InputError(f"{path}: {error}") from None
    write_results(_tables(reports, bool(bootstrap), threshold if details else None), out_dir)
    if plots:
        save_plots(reports, out_dir, threshold if details else None)
    if as_json:
        click.echo(
            json.dumps({name: report.to_dict() for name, report in reports.items()}, indent=2)
        )
    else:
        click.echo("\n\n".join(f"{name}\n{report}" for name, report in reports.items()))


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
    reports: dict[str, Report], intervals: bool, threshold: float | None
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
        for table in Report.per_term, Report.per_level, Report.per_aspect, Report.hierarchical:
            tables[table.__name__] = of_all(table, threshold)
    return tables
