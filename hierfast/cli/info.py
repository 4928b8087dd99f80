"""The command ``info``, which describes a model of any kind."""

from typing import Any

import click

from hierfast.annotate import model as annotators
from hierfast.cli.command import Result, Subcommand
from hierfast.cli.options import INPUT
from hierfast.cli.reconcile import describe_method
from hierfast.core.model_file import read_model
from hierfast.core.versions import Versions
from hierfast.localize import model as locators
from hierfast.transforms import method_file

_NOT_RECORDED = "not recorded"


def describe_annotator(model: annotators.Annotator) -> dict[str, Any]:
    return {
        "kind": "annotation",
        "versions": model.versions,
        "ontology_terms": len(model.ontology),
        "reference_proteins": len(model.proteins),
        "sources": [source.name for source in model.sources],
        "validation": vars(model.validation),
    }


def describe_locator(model: locators.LocationModel) -> dict[str, Any]:
    found = {
        "kind": "locations",
        "versions": model.versions,
        "method": model.method,
        "parameters": model.parameters,
        "weighting": model.weighting,
        "locations": [
            f"{it} {name}".strip() for it, name in zip(model.locations, model.names, strict=True)
        ],
        "features": len(model.features),
        "source": "ARFF",
    }
    if reference := model.reference:
        found |= {
            "source": reference.options["source"],
            "ontology_terms": len(reference.ontology),
            "reference_proteins": len(reference.proteins),
            "reference_sequences": len(reference.sequences),
        }
    return found


@click.command("info", cls=Subcommand)
@click.argument("path", metavar="MODEL", type=INPUT)
def info_command(path: str) -> Result:
    """Show what a MODEL from `fit`, `train` or `locate train` holds, and what made it."""
    builders: dict[str, Any] = {**annotators.BUILDERS, **locators.BUILDERS, **method_file.BUILDERS}
    model = read_model(path, builders)
    if isinstance(model, annotators.Annotator):
        found, validation = describe_annotator(model), f"\n\n{model.validation}"
    elif isinstance(model, method_file.SavedMethod):
        found, validation = describe_method(model.method, model.versions), ""
    else:
        found, validation = describe_locator(model), ""
    facts = {key: it for key, it in found.items() if key not in ("versions", "validation")}
    facts |= _stated(model.versions)
    lines = (f"{key.replace('_', ' ') + ':':<21}{_text(it)}" for key, it in facts.items())
    return Result(found, "\n".join(lines) + validation)


def _stated(versions: Versions) -> dict[str, str]:
    absent = "not used" if versions else _NOT_RECORDED
    return {
        f"{name} version": versions.get(name.lower(), absent) or _NOT_RECORDED
        for name in ("hierfast", "ontology", "DIAMOND")
    }


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_text(it)}" for name, it in value.items()) or "none"
    if isinstance(value, list):
        return ", ".join(value) or "none"
    if isinstance(value, float):
        return f"{value:g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
