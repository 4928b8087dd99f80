"""What every command does alike: ``--json``, ``--log-level``, threads, and ending on a signal."""

import json
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import click

from hierfast.cli.options import JOBS_FLAGS, OUTPUT
from hierfast.core.files import guard_inputs
from hierfast.core.parallel import count_threads, limit_threads

_LEVELS = ["debug", "info", "warning", "error", "critical"]
_STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1")


@dataclass(frozen=True)
class Result:
    """What a command did or `found`, for ``--json``, and otherwise the `text` to print."""

    found: Mapping[str, Any]
    text: str = ""
    has_failed: bool = False


class Subcommand(click.Command):
    """A command whose function returns a `Result`, and logs its remarks."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        cafaeval_flags = ["-log_level"] if self.name == "evaluate" else []
        self.params += [
            click.Option(["--json"], is_flag=True, help="Print the result as one JSON object."),
            click.Option(
                ["--log-level", *cafaeval_flags],
                type=click.Choice(_LEVELS, case_sensitive=False),
                default="info",
                show_default=True,
                help="'warning' hides what was read and done, and 'error' also what was skipped.",
            ),
        ]

    def invoke(self, ctx: click.Context) -> None:
        as_json, level = ctx.params.pop("json"), ctx.params.pop("log_level")
        outputs = [ctx.params[it.name] for it in self.params if it.name and it.type is OUTPUT]
        prints_output = any(path in _STANDARD_OUTPUT for path in outputs)
        if as_json and prints_output:
            raise click.UsageError(
                "--json needs standard output, where this run's own output goes. Name a file "
                "for that with -o, or leave out --json."
            )
        ctx.meta["hierfast.json"] = as_json
        with _logging(level), guard_inputs():
            result: Result = super().invoke(ctx)
        if as_json:
            click.echo(_strict_json(result.found))
        elif result.text:
            click.echo(result.text, err=prints_output)
        if result.has_failed:
            ctx.exit(1)


def _strict_json(found: Mapping[str, Any]) -> str:
    """JSON has no NaN and no infinity, so they become null."""
    text = json.dumps(found, default=lambda number: number.tolist())
    return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2)


class _EchoHandler(logging.Handler):
    """Prints the log on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        click.echo(record.getMessage(), err=True)


@contextmanager
def _logging(level: str) -> Iterator[None]:
    logger, handler = logging.getLogger("hierfast"), _EchoHandler()
    before = logger.level
    logger.setLevel(level.upper())
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before)


@contextmanager
def thread_limit(arguments: list[str]) -> Iterator[None]:
    """Bound the threads of Polars and BLAS as those of the kernels are bounded.

    Polars fixes its number when it is imported, which a command's module may do. So ``-j`` is
    picked out of the `arguments` before the command is loaded and parses them.
    """
    option = click.Option([*JOBS_FLAGS, "n_jobs"], type=int)
    parser = click.Command(None, params=[option], add_help_option=False)
    lenient: dict[str, Any] = {"resilient_parsing": True, "ignore_unknown_options": True}
    n_jobs = parser.make_context(None, list(arguments), **lenient).params["n_jobs"] or None
    environment = dict(os.environ)
    with ExitStack() as undo:  # for a program that calls `main`, and goes on
        undo.callback(os.environ.update, environment)
        limit_threads(n_jobs)
        for name in os.environ.keys() - environment.keys():
            undo.callback(os.environ.pop, name)
        # NumPy's BLAS is loaded already, and has read the environment as it was.
        has_changed = os.environ["OMP_NUM_THREADS"] != environment.get("OMP_NUM_THREADS")
        if has_changed and (n_threads := count_threads(n_jobs)) < (os.cpu_count() or 1):
            from threadpoolctl import threadpool_limits

            undo.enter_context(threadpool_limits(n_threads))
        yield


@contextmanager
def clean_termination() -> Iterator[None]:
    """Let SIGTERM and SIGHUP unwind the command as Ctrl-C does, and exit with their status."""
    received: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # `timeout` sends two, and the second must not stop the clean-up
            raise KeyboardInterrupt

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGTERM, signal.SIGHUP:
                if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has it ignored
                    undo.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            yield
        finally:
            if received:
                click.echo("Aborted!", err=True)
                sys.exit(128 + received[0])
