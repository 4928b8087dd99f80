"""The flags that say how to evaluate. Those with one dash are cafaeval's."""

from functools import wraps
from typing import Any

import click

from hierfast.cli.annotation_options import annotation_options
from hierfast.cli.options import INPUT, Command, combine, file_option, read_slim
from hierfast.metrics.settings import METRICS, PRESETS
from hierfast.ontology import Ontology

_SETTINGS = ("propagation", "norm", "step", "max_terms", "metric", "roots")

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
    click.option(
        "-j",
        "--jobs",
        "--threads",
        "-threads",
        "n_jobs",
        type=int,
        help="Threads.  [default: all cores]",
    ),
)


def benchmark_options(command: Command) -> Command:
    """Add TRUTH and the flags.

    `command` gets the `settings` that were given, the filter `wanted` for the truth, and
    `scope`, the other arguments that `hierfast.evaluate` takes.
    """

    @click.argument("truth", type=INPUT)
    @_flags
    @annotation_options
    @wraps(command)
    def build(ontology: Ontology, *, no_roots: bool, **rest: Any) -> Any:
        rest["roots"] = False if no_roots else None
        settings = {name: value for name in _SETTINGS if (value := rest.pop(name)) is not None}
        scope = {
            "ia": rest.pop("ia"),
            "known": rest.pop("known"),
            "terms_of_interest": read_slim(ontology, rest.pop("toi")),
            "n_jobs": rest.pop("n_jobs") or None,
        }
        return command(ontology, settings=settings, scope=scope, **rest)

    return build
