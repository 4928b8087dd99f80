"""``--method`` and a flag for each parameter of the registered methods."""

from functools import wraps
from typing import Any

import click

from hierfast.cli.options import Command, combine
from hierfast.io.term_values import read_term_values
from hierfast.methods import get_method
from hierfast.methods.method import all_methods

_HELP = {
    "w": "The weight of a term against what lies below it, from 0 to 1.",
    "threshold": "A child is positive above this: a number, a file of 'term value' rows, "
    "or 'none' to compare it with its parent.",
    "accuracy": "A file of 'term value' rows that weight the positive children.",
    "alpha": "The cost of a false negative over a false positive's: a number or a file.",
    "conditional": "The scores are probabilities given the parents.",
    "costs": "The H-loss costs: normalised or uniform.",
    "tau": "The weight of the children against deeper descendants, from 0 to 1.",
    "positive": "Where positive terms are taken from: children or descendants.",
    "top_down": "The second step: htd, gpav or isotonic.",
    "weights": "A file of 'term value' rows; heavier terms move less.",
    "max_rounds": "The most rounds of messages for a protein.",
    "tolerance": "A protein stops once no probability moves by more than this.",
    "methods": "The methods to weigh, comma-separated.",
}


def _parse(text: str, annotation: str) -> Any:
    if text.lower() == "none":
        return None
    try:
        return int(text) if annotation == "int" else float(text)
    except ValueError:
        return read_term_values(text) if "PerTerm" in annotation else text


def method_options(command: Command) -> Command:
    """Add the flags; `command` gets the `Method` that they describe."""
    takes = {key: kind.parameters() for key, kind in all_methods().items()}
    types = {field.name: str(field.type) for fields in takes.values() for field in fields}

    @wraps(command)
    def build(*arguments: Any, method: str, **options: Any) -> Any:
        given = {name: value for name in types if (value := options.pop(name))}
        parameters = {
            name: value if value is True else _parse(value, types[name])
            for name, value in given.items()
        }
        return command(*arguments, method=get_method(method, **parameters), **options)

    def flag(name: str) -> Any:
        users = [key for key, fields in takes.items() if name in (f.name for f in fields)]
        return click.option(
            *(["-w"] if name == "w" else []),
            f"--{name.replace('_', '-')}",
            is_flag=types[name] == "bool",
            help=f"{_HELP.get(name, '')} For {', '.join(users)}.",
        )

    choose = click.option(
        "-m", "--method", default="isotonic", show_default=True, help=f"{', '.join(takes)}."
    )
    return combine(choose, *map(flag, types))(build)
