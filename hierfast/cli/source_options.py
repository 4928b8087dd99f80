"""The flags that ``train``, ``predict`` and ``locate`` share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hierfast.cli.options import INPUT, OUTPUT, Command, combine, file_option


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


def _no_folder(context: click.Context, option: click.Parameter, path: str) -> str:
    if Path(path).is_dir():  # which saving would find only after the training
        raise click.BadParameter(f"{path} is a folder. Name a file.")
    return path


model_option = click.option(
    "-o", "--output", required=True, type=OUTPUT, callback=_no_folder, help="The model to write."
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
