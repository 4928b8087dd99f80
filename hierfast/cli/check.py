"""The ``check`` command, which needs neither the metrics nor Polars."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import click

from hierfast.cli.command import Result, Subcommand
from hierfast.cli.options import (
    INPUT,
    format_options,
    id_options,
    jobs_option,
    ontology_argument,
)
from hierfast.core.batches import progress
from hierfast.core.containers import Scores
from hierfast.core.versions import current_versions
from hierfast.errors import counted
from hierfast.io.scores import open_scores
from hierfast.ontology import Ontology
from hierfast.transforms.submission import check


def with_progress(batches: Iterable[Scores], total: int | None) -> Iterator[Scores]:
    return progress(batches, sys.stderr.isatty(), "proteins", total, lambda it: len(it.proteins))


@click.command("check", cls=Subcommand)
@ontology_argument
@click.argument("scores", type=INPUT)
@format_options("SCORES")
@click.option("--cafa", is_flag=True, help="Also fail on a breach of CAFA's submission rules.")
@click.option(
    "--show", type=click.IntRange(0), default=5, show_default=True, help="Violations to list."
)
@id_options
@jobs_option
def check_command(
    ontology: Ontology,
    scores: str,
    cafa: bool,
    show: int,
    n_jobs: int | None,
    **reading: Any,
) -> Result:
    """Report where SCORES break ONTOLOGY, or CAFA's submission rules.

    The exit status is 1 if a child outscores its parent.
    """
    with open_scores(scores, ontology, **reading) as source:
        found = check(
            replace(source, batches=with_progress(source.batches, source.n_proteins)),
            ontology,
            show,
            n_jobs,
        )
    lines = [
        f"{counted(found.n_violations, 'violation')} in {counted(found.n_proteins, 'protein')}."
    ]
    for v in found.examples:
        lines.append(
            f"  {v.protein}: {v.child} at {v.child_score:.6g} "
            f"is above {v.parent} at {v.parent_score:.6g}"
        )
    is_submission = source.layout == "long" and not found.breaches
    if is_submission:
        lines.append("The rows keep CAFA's rules on scores and terms.")
    elif cafa or found.breaches:
        lines.append("Not a valid CAFA submission; `hierfast reconcile --cafa` writes one.")
        lines += [f"  {rule}: {times:,}" for rule, times in found.breaches.items()]
    has_failed = bool(found.n_violations) or (cafa and not is_submission)
    summary = {
        "passed": not has_failed,
        **vars(found),
        "examples": [example._asdict() for example in found.examples],
        "keeps_cafa_rules": is_submission,
        "versions": current_versions(ontology),
    }
    return Result(summary, "\n".join(lines), has_failed)
