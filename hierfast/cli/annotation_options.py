"""The flags that filter annotations as they are read."""

from functools import wraps
from typing import Any

import click

from hierfast.cli.options import Command
from hierfast.io.annotations.gaf import Filter


def annotation_options(command: Command) -> Command:
    """Add the flags; `command` gets their `Filter` as `wanted`."""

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
