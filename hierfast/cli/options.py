"""The arguments and options that several commands share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from hierfast.core.cluster import connect
from hierfast.core.files import FilePath, is_pipe, require_folder_for, suffix
from hierfast.errors import InputError
from hierfast.io.formats import formats, writer_for
from hierfast.io.ontologies import RELATIONS, read_ontology
from hierfast.ontology import Ontology

Command = Callable[..., Any]


class _DistinctPath(click.Path):
    """A path that no output of the same command may overwrite."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = super().convert(value, param, ctx)
        if ctx and not is_pipe(value):
            if not self.exists:
                require_folder_for(value)  # before any work is done
            uses = ctx.meta.setdefault("hierfast.paths", {})
            other, is_input = uses.setdefault(Path(value).resolve(), (param, self.exists))
            if other is not param and not (is_input and self.exists):
                self.fail(f"{value} is also given as {other.get_error_hint(ctx)}.", param, ctx)
        return path


INPUT = _DistinctPath(exists=True, allow_dash=True)
OUTPUT = _DistinctPath(allow_dash=True)
REPLACEABLE = click.Path(exists=True, allow_dash=True)
"""An input that the output may overwrite."""


def file_or_name(context: click.Context, option: click.Parameter, given: str | None) -> Any:
    """A callback for an option whose value is an input if there is such a file."""
    return INPUT.convert(given, option, context) if given and Path(given).is_file() else given


def file_option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """An option for one input file. It refuses a second, where click would drop the first."""

    def only(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> str | None:
        if len(given) > 1:
            raise click.BadParameter("It takes one file. Join them, and give it once.")
        return given[0] if given else None

    return click.option(*names, type=INPUT, multiple=True, callback=only, **settings)


def combine(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Join `decorators` into one, in the order in which they would be written."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def ontology_argument(command: Command) -> Command:
    """Add ONTOLOGY and the options for reading it; `command` gets the `Ontology`."""

    @click.argument("ontology", type=INPUT)
    @click.option(
        "--relations",
        default=",".join(RELATIONS),
        show_default=True,
        help="The relations that make a term a parent.",
    )
    @click.option(
        "--drop-edge",
        nargs=2,
        multiple=True,
        metavar="PARENT CHILD",
        help="Leave this edge out, for example to break a cycle.",
    )
    @wraps(command)
    def read(ontology: str, relations: str, drop_edge: list[tuple[str, str]], **rest: Any) -> Any:
        followed = relations.replace(",", " ").split()
        return command(read_ontology(ontology, relations=followed, drop_edges=drop_edge), **rest)

    return read


id_options = combine(
    file_option("--terms", help="For .npy scores: a file of one id a column."),
    file_option("--proteins", help="For .npy scores: a file of one id a row."),
)


class _FormatOption(click.Option):
    """Lists the formats only when the help is shown, because their modules load Polars."""

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        names = ", ".join(sorted(it.name for it in formats() if it.read))
        return "--format NAME", f"{self.help} One of {names}."


def format_options(argument: str) -> Callable[[Command], Command]:
    """The options that say how to read the file `argument`, in place of what it shows."""
    return combine(
        click.option("--format", cls=_FormatOption, help=f"Read {argument} in this format."),
        click.option(
            "--columns",
            metavar="PROTEIN,TERM[,SCORE]",
            help=f"The columns of {argument}, by heading or by number from 1.",
        ),
    )


truth_format_options = combine(
    click.option("--truth-format", metavar="NAME", help="As --format, for TRUTH."),
    click.option("--truth-columns", metavar="PROTEIN,TERM", help="As --columns, for TRUTH."),
)


def truth_format(options: dict[str, Any]) -> dict[str, Any]:
    """Take the `truth_format_options` that were given out of `options`, for `read_annotations`."""
    return {it: value for it in ("format", "columns") if (value := options.pop(f"truth_{it}"))}


def require_no_format(path: FilePath, what: str, example: str) -> None:
    """Refuse a name that promises a format of file, for an output that is `what` instead."""
    try:
        is_format = writer_for(path).name != "long" or suffix(path) in (".tsv", ".csv")
    except InputError:  # a format that is never written
        is_format = True
    if is_format:
        raise InputError(f"The output is {what}, not a {suffix(path)} file. Call it {example}.")


def _plain_table(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    if path and (found := writer_for(path)).name != "long":
        raise InputError(f"This table cannot be written as {found.title}. Use .tsv or .csv.")
    return path


def table_output_option(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """An option for an output that is only ever a text table."""
    return click.option(*names, type=OUTPUT, callback=_plain_table, **settings)


printed_table_option = table_output_option(
    "-o", "--output", default="-", help="The file to write.  [default: print]"
)

output_option = click.option(
    "-o",
    "--output",
    required=True,
    type=OUTPUT,
    help="The file to write, or - for standard output. Its extension chooses the format.",
)

taxon_option = click.option(
    "--taxon",
    type=click.IntRange(1),
    metavar="NUMBER",
    help="For GAF output: the species' NCBI taxon.",
)

JOBS_FLAGS = "-j", "--jobs", "--threads", "-threads"  # the last is cafaeval's

jobs_option = click.option(
    *JOBS_FLAGS[:2], "n_jobs", type=int, help="Threads.  [default: all cores]"
)

names_option = click.option("--names", is_flag=True, help="Add each term's name and aspect.")

slim_option = click.option(
    "--slim",
    metavar="FILE|NAME",
    callback=file_or_name,
    help="Keep only a slim's terms: an OBO file, a list of ids, or a subset that ONTOLOGY names.",
)


def read_slim(ontology: Ontology, slim: str | None) -> tuple[str, ...] | None:
    """The terms in the file or the subset `slim`."""
    if slim is None:
        return None
    from hierfast.transforms.propagate import slim_terms

    return slim_terms(ontology, slim)


def forbid_options(command: Command) -> Command:
    """Add the options that ban terms; `command` gets `forbidden` and `forbidden_terms`."""

    @file_option(
        "--forbid",
        "forbidden",
        help="First rule out these terms and their descendants: a GAF's NOT rows, or "
        "'protein term' rows.",
    )
    @file_option("--forbid-terms", help="The same for a list of terms and all proteins.")
    @wraps(command)
    def read(ontology: Ontology, forbid_terms: str | None, **rest: Any) -> Any:
        return command(ontology, forbidden_terms=read_slim(ontology, forbid_terms) or (), **rest)

    return read


def cluster_options(command: Command) -> Command:
    """Add the flags for Dask; `command` gets a `client`, or None."""

    @click.option("--scheduler", metavar="ADDRESS", help="Compute on this Dask cluster.")
    @click.option(
        "--workers", type=click.IntRange(1), help="Compute on so many local Dask workers."
    )
    @wraps(command)
    def connected(*arguments: Any, scheduler: str | None, workers: int | None, **rest: Any) -> Any:
        with connect(scheduler, workers) as client:
            return command(*arguments, client=client, **rest)

    return connected


def _files(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    """The files as a list or, if any is written ``NAME=FILE``, by name."""
    pairs = [text.split("=", 1) if not Path(text).exists() else [text] for text in given]
    paths = [INPUT.convert(pair[-1], option, context) for pair in pairs]
    if all(len(pair) == 1 for pair in pairs):
        return paths
    named = {pair[0]: path for pair, path in zip(pairs, paths, strict=True) if len(pair) == 2}
    if len(named) < len(paths):
        raise click.BadParameter("Give each file a name of its own, or name none.")
    return named


def _table_option(*names: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, callback=_files, metavar="[NAME=]FILE", help=help)


def fasta_option(name: str, help: str) -> Callable[[Command], Command]:
    """An option for FASTA files, which gives None without any."""
    return click.option(
        name,
        type=INPUT,
        multiple=True,
        callback=lambda context, option, given: given or None,
        metavar="FASTA",
        help=f"{help} May be repeated.",
    )


def _model_name(context: click.Context, option: click.Parameter, path: str) -> str:
    if Path(path).is_dir():  # saving would find this out only after the training
        raise click.BadParameter(f"{path} is a folder. Name a file.")
    if suffix(path) != ".npz":  # which a model is
        require_no_format(path, "a model", "something like my.model")
    return path


model_option = click.option(
    "-o", "--output", required=True, type=OUTPUT, callback=_model_name, help="The model to write."
)

source_options = combine(
    fasta_option("--sequences", "For homology and k-mers."),
    file_option(
        "--hits", help="Your own search against the annotated proteins, in place of DIAMOND's."
    ),
    _table_option("--embeddings", help="A matrix of proteins' embeddings. May be repeated."),
    _table_option("--features", help="A wide table or a 'protein feature' list. May be repeated."),
    _table_option("--network", "networks", help="An edge list. May be repeated."),
)
