"""Writes docs/api.md from the public names and their docstrings."""

import inspect
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import FunctionType

from hierfast.methods import Method

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
MODULES = [
    "hierfast",
    "hierfast.methods",
    "hierfast.metrics",
    "hierfast.metrics.plots",
    "hierfast.learn",
    "hierfast.learn.networks.scores",
    "hierfast.localize",
]
MEMBER_KINDS = FunctionType | classmethod | property | cached_property
INTRODUCTION = """# API reference

Every public name, with its parameters. `help(name)` explains each parameter, and
`hierfast COMMAND --help` each flag. `python -m scripts.make_api_reference` writes this page.
"""


def parameters(function):
    """The signature without its annotations, and without `self`."""
    signature = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty, default=plain(parameter.default))
        for parameter in signature.parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def plain(default):
    is_plain = isinstance(default, str | int | float | tuple | None)
    return default if is_plain or default is inspect.Parameter.empty else ...


def summary(item):
    first = inspect.getdoc(item).partition("\n\n")[0]
    return " ".join(first.split()).replace("``", "`").replace("|", r"\|")


def members(kind):
    """The names of the public methods and properties that this package gives a class."""
    own = (base for base in kind.__mro__ if base.__module__.startswith("hierfast"))
    names = {
        name
        for base in own
        for name, member in vars(base).items()
        if isinstance(member, MEMBER_KINDS) and not name.startswith(("_", "set_"))
    }
    return [] if issubclass(kind, Method) else sorted(names)


def row(name, item):
    is_error = inspect.isclass(item) and issubclass(item, Exception)
    text = summary(item)
    if inspect.isclass(item) and not is_error and (names := members(item)):
        text += " Has " + ", ".join(f"`{member}`" for member in names) + "."
    return f"| `{name}{'' if is_error else parameters(item)}` | {text} |"


def reference():
    lines = [INTRODUCTION]
    for name in MODULES:
        module = import_module(name)
        items = ((key, getattr(module, key)) for key in sorted(module.__all__, key=str.lower))
        lines += [f"## `{name}`", "", "| Name | What it is |", "|---|---|"]
        lines += [row(key, item) for key, item in items if callable(item)]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(reference())
