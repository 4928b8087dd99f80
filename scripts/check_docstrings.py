"""Validates every public docstring with numpydoc.

Usage: ``python -m scripts.check_docstrings [PREFIX ...]``, where a prefix selects the modules
that define the names, such as ``hierfast.metrics``.
"""

import inspect
import sys
from importlib import import_module

from numpydoc.validate import validate
from sklearn.base import BaseEstimator

from hierfast.methods import Method
from scripts.make_api_reference import MODULES, members

# The summary starts on the first line, and further prose, See Also and Examples are optional.
IGNORED = {"GL01", "ES01", "SA01", "EX01"}


def public_objects():
    """The dotted name and the object of each public function, class, method and property."""
    for module in map(import_module, MODULES):
        for name in module.__all__:
            if callable(item := getattr(module, name)):
                yield f"{module.__name__}.{name}", item, item.__module__
            for member in members(item) if inspect.isclass(item) else ():
                owner = documenting_class(item, member)
                if owner.__module__.startswith("hierfast"):
                    path = f"{owner.__module__}.{owner.__name__}.{member}"
                    yield path, vars(owner)[member], owner.__module__


def documenting_class(kind, member):
    """The class whose docstring `member` has. An override inherits one if its parameters match."""
    owners = [base for base in kind.__mro__ if member in vars(base)]
    documented = next((base for base in owners if vars(base)[member].__doc__), owners[0])
    own, inherited = (getattr(base, member) for base in (owners[0], documented))
    if callable(own) and parameter_names(own) != parameter_names(inherited):
        return owners[0]
    return documented


def parameter_names(function):
    return list(inspect.signature(function).parameters)


def is_made_by_users(kind):
    """Estimators and reconcilers are. A result is not, and its Attributes describe it."""
    return issubclass(kind, BaseEstimator | Method)


def faults(name, item):
    """What numpydoc finds, but for the rules that do not apply to `item`."""
    validated, ignored = validate(name), set(IGNORED)
    text = validated["docstring"]
    if not (inspect.isfunction(item) or isinstance(item, classmethod | staticmethod)):
        ignored.add("SS05")  # a class or a property is described by a noun, not by a verb
    if inspect.isclass(item) and not is_made_by_users(item) and "Attributes\n" in text:
        ignored.add("PR01")
    return [f"{code} {fault}" for code, fault in validated["errors"] if code not in ignored]


def main(prefixes):
    seen, found = set(), []
    for name, item, module in public_objects():
        if id(item) not in seen and module.startswith(tuple(prefixes) or ""):
            seen.add(id(item))
            found += [f"{name} ({module}): {fault}" for fault in faults(name, item)]
    return "\n".join(found) or None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
