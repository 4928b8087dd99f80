"""The ``hierfast`` command. Each subcommand parses, calls the library and prints."""

import atexit
import errno
import gc
from functools import partial
from importlib import import_module
from typing import Any

import click

from hierfast import __version__, instruction_set
from hierfast.cli.command import clean_termination, thread_limit
from hierfast.errors import InputError, MissingExtraError

# The module that holds each command, in the order in which the help lists them.
_COMMANDS = {
    "reconcile": "reconcile",
    "fit": "reconcile",
    "check": "check",
    "evaluate": "evaluate",
    "compare": "evaluate",
    "train": "annotate",
    "predict": "annotate",
    "locate": "locate",
    "info": "info",
    "propagate": "annotations",
    "ia": "annotations",
    "naive": "annotations",
    "demo": "reconcile",
}


class _BadInput(click.ClickException):
    """Prints its message without a traceback, and exits with the status of a usage error."""

    exit_code = 2


class _Commands(click.Group):
    """Imports only the command that is run, and turns bad input into a plain message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.with_resource(thread_limit(args))
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        # Imports and commands make many objects and hardly any reference cycles, so garbage
        # collection would waste time, above all when the process ends.
        ctx.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
        try:
            with clean_termination():
                return super().invoke(ctx)
        except (InputError, MissingExtraError) as error:
            raise _BadInput(str(error)) from None
        except OSError as error:
            if "Broken pipe" in str(error):  # Polars gives its errors no number
                raise BrokenPipeError(errno.EPIPE, "") from None  # click ends quietly, for `| head`
            prefix = f"{error.filename}: " if error.filename else ""
            raise _BadInput(f"{prefix}{error.strerror or error}.") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message=f"hierfast %(version)s ({instruction_set})")
def main() -> None:
    """Predict protein functions, make their scores obey the ontology, and evaluate them."""
