"""The flags that give ``train`` and ``predict`` their data."""

from pathlib import Path
from typing import Any

import click

from hierfast.cli.options import INPUT, combine, file_option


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


def _table_option(*names: str, help: str) -> Any:
    return click.option(*names, multiple=True, callback=_files, metavar="[NAME=]FILE", help=help)


source_options = combine(
    click.option(
        "--sequences",
        type=INPUT,
        multiple=True,
        callback=lambda context, option, given: given or None,
        metavar="FASTA",
        help="For homology and k-mers. May be repeated.",
    ),
    file_option(
        "--hits", help="Your own search against the annotated proteins, in place of DIAMOND's."
    ),
    _table_option("--embeddings", help="A matrix of proteins' embeddings. May be repeated."),
    _table_option("--features", help="A wide table or a 'protein feature' list. May be repeated."),
    _table_option("--network", "networks", help="An edge list. May be repeated."),
)
