"""Keeps a fitted reconciler in a model file.

A method and each part of its model is a dataclass, which is written as ``{"class": name,
"fields": ...}``. Only the registered methods and the classes of `_PARTS` are ever built from a
file. The kernels trust their arrays, so each part is checked as it is built.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hierfast.core.containers import Scores
from hierfast.core.files import FilePath
from hierfast.core.model_file import read_model, write_model
from hierfast.core.versions import Versions, current_versions
from hierfast.errors import InputError
from hierfast.methods import Method
from hierfast.methods.bayesian import BayesNet
from hierfast.methods.belief_network import BayesianModel, EvidenceCurves, LabelPrior
from hierfast.methods.candidates import Frequencies, Scale
from hierfast.methods.method import all_methods
from hierfast.methods.mixtures import MetaIntegration, MixtureModel, SelectPerTerm
from hierfast.methods.rescoring import FrequencyBlend, Rescorer, Stack
from hierfast.methods.stacking import BlendModel, Context, StackModel
from hierfast.ontology import Ontology
from hierfast.ontology.relation import Relation

KIND = "reconciling"


def save_method(method: Method, path: FilePath, ontology: Ontology | None = None) -> None:
    """Write a fitted method to a model file, which appears whole or not at all.

    Parameters
    ----------
    method : Method
        What `fit_method` returned, or the ``best`` of `compare`.
    path : path
        The file to write.
    ontology : Ontology, optional
        The one that it was fitted with. The file records only its version.
    """
    if not _is_ready(method):
        raise InputError(f"Cannot save {method!r}. Give the method that fit_method returned.")
    write_model(path, KIND, {"method": encode(method), "versions": current_versions(ontology)})


def load_method(path: FilePath) -> Method:
    """Read a method that `save_method` or ``hierfast fit`` wrote. No code in the file is run.

    Parameters
    ----------
    path : path
        The model file.

    Returns
    -------
    Method
        Ready for `reconcile` and `reconcile_file`, with the same results as before it was saved.

    Raises
    ------
    InputError
        If the file is damaged, of another kind, or from a newer hierfast.
    """
    return read_model(path, BUILDERS).method


@dataclass(frozen=True)
class SavedMethod:
    """All that a file holds."""

    method: Method
    versions: Versions = field(default_factory=dict)


def _build(method: Any, **others: Any) -> SavedMethod:
    _require(_is_ready(method := decode(method)), "it holds no fitted method")
    return SavedMethod(method, **others)


BUILDERS = {KIND: _build}


def _is_ready(method: Any) -> bool:
    return isinstance(method, Method) and getattr(method, "model", True) is not None


def _classes() -> dict[str, type]:
    """The classes by their names in a file. To rename one, keep its old name here."""
    return all_methods() | {kind.__name__: kind for kind in (dict, *_PARTS)}


def encode(value: Any) -> Any:
    """Convert a method, or any part of one, to what `write_model` takes."""
    if isinstance(value, list | tuple):
        return list(map(encode, value))
    if isinstance(value, str | int | float | np.generic | np.ndarray | None):
        return value
    if isinstance(value, Mapping):
        return {"class": "dict", "fields": {key: encode(it) for key, it in value.items()}}
    name = next((name for name, kind in _classes().items() if kind is type(value)), None)
    if name is None or not is_dataclass(value):
        raise InputError(f"A model file cannot hold a {type(value).__name__}. Use pickle for it.")
    # Known terms belong to one run's proteins, and are no part of what was fitted.
    kept = (it.name for it in fields(value) if it.init and it.name != "known")
    return {"class": name, "fields": {it: encode(getattr(value, it)) for it in kept}}


def decode(value: Any) -> Any:
    """Undo `encode`, inside a builder of `read_model`, which reports any error as damage."""
    if isinstance(value, list):
        return tuple(map(decode, value))
    if isinstance(value, np.ndarray):
        _require(value.dtype.kind in "biuf" and np.isfinite(value).all(), "a number is not finite")
        return np.asarray(value, order="C")
    if not isinstance(value, dict):
        return value
    _require(value["class"] in _classes(), f"this release has no {value['class']!r}")
    kind = _classes()[value["class"]]
    _require("known" not in value["fields"], "it has known terms")
    built = kind(**{name: decode(it) for name, it in value["fields"].items()})
    if check := _PARTS.get(kind):
        check(built)
    if isinstance(built, Method) and (model := getattr(built, "model", None)) is not None:
        expected = (it for family, it in _MODEL_OF.items() if isinstance(built, family))
        _require(type(model) in expected, f"its model is not that of {built.name}")
        if isinstance(built, Rescorer):
            _try_rescorer(built)
    return built


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _require_array(
    array: Any, dtype: DTypeLike, shape: tuple[int, ...], low: float = -1e30, high: float = 1e30
) -> None:
    fits = isinstance(array, np.ndarray) and (array.dtype, array.shape) == (dtype, shape)
    _require(fits, "an array has the wrong type or shape")
    _require(((low <= array) & (array <= high)).all(), "a number is out of range")


def _require_offsets(offsets: Any, n_groups: int, n_items: int) -> None:
    _require_array(offsets, np.int32, (n_groups + 1,), 0, n_items)
    is_whole = offsets[0] == 0 and offsets[-1] == n_items
    _require(is_whole and (np.diff(offsets) >= 0).all(), "its offsets are out of order")


def _require_ids(terms: Any) -> None:
    are_ids = isinstance(terms, tuple) and all(isinstance(term, str) for term in terms)
    _require(are_ids and 0 < len(terms) == len(set(terms)), "its terms are not distinct ids")


def _check_prior(prior: LabelPrior) -> None:
    _require(isinstance(prior.outputs, Relation) and prior.negated in (0, 1), "it has no network")
    n_nodes, n_edges = len(prior.terms), len(prior.outputs.indices)
    _require(n_nodes, "its network is empty")
    _require_array(prior.answers, np.uint8, (n_nodes,))
    _require_array(prior.leaks, np.float64, (n_nodes,), low=0)
    _require_array(prior.outputs.indices, np.int32, (n_edges,), 0, n_edges - 1)
    _require_offsets(prior.starts, len(prior.starts) - 1, n_nodes)
    _require_offsets(prior.first_input, n_nodes, n_edges)
    _require_offsets(prior.outputs.indptr, n_nodes, n_edges)
    # The kernel has room for one network's messages, and reads only those that it has sent.
    n_inputs, nodes = np.diff(prior.first_input), np.arange(n_nodes)
    firsts = prior.starts[:-1].repeat(np.diff(prior.starts))
    sources, targets = prior.outputs.row_indices, nodes.repeat(n_inputs)[prior.outputs.indices]
    _require(
        np.bincount(prior.outputs.indices, minlength=n_edges).all()
        and ((firsts[targets] <= sources) & (sources < targets)).all()
        and (n_inputs <= nodes - firsts).all(),
        "an edge does not lead forwards within its network",
    )


def _check_network(model: BayesianModel) -> None:
    _require_ids(model.terms)
    _require(isinstance(model.prior, LabelPrior), "it has no network")
    _require_array(model.prior.terms, np.int32, (len(model.prior.terms),), 0, len(model.terms) - 1)
    _require_array(model.evidence, np.float64, (len(model.terms), len(EvidenceCurves._fields)))


def _check_mixture(model: MixtureModel) -> None:
    _require_ids(model.terms)
    _require(all(map(_is_ready, model.members)), "a member is not a fitted method")
    _require_array(model.weights, np.float64, (len(model.terms) + 1, len(model.members)), 0, 1)


def _check_scale(scale: Scale) -> None:
    _require_array(scale.levels, np.float64, scale.knots.shape, 0, 1)
    _require(len(scale.knots) and (np.diff(scale.knots) >= 0).all(), "a scale does not rise")
    _require(np.isfinite(float(scale.cutoff)) and scale.is_unit in (0, 1), "a scale has no range")


def _check_frequencies(frequencies: Frequencies) -> None:
    _require_ids(frequencies.terms)
    _require(0 <= frequencies.n_common <= len(frequencies.terms), "it has too few terms")
    for shares in frequencies.reference, frequencies.held_out:
        _require_array(shares, np.float32, (len(frequencies.terms),), 0, 1)


def _check_context(context: Context) -> None:
    _require_array(
        context.weights, np.float32, (len(context.column_scales), len(context.intercepts))
    )


def _check_stack(model: StackModel) -> None:
    _require(len(model.networks) == len(model.aspects), "an aspect has no network")
    _require((model.context is None) == (not model.aspects), "it has no context")


def _try_rescorer(method: Rescorer) -> None:
    """Score one pair. NumPy and the kernels then refuse any arrays that do not fit each other."""
    terms, aspects = method.model.frequencies.terms[:1], method.model.aspects
    _require(all(isinstance(it, str) for it in aspects), "its aspects are not names")
    ontology = Ontology(terms, [], [], aspects=list(aspects)[:1] or None)
    method.combine([Scores(np.ones((1, 1)), ["P"], terms)] * method.model.n_sources, ontology, 1)


_PARTS: dict[type, Callable[[Any], None] | None] = {
    Relation: None,
    LabelPrior: _check_prior,
    BayesianModel: _check_network,
    MixtureModel: _check_mixture,
    Scale: _check_scale,
    Frequencies: _check_frequencies,
    Context: _check_context,
    StackModel: _check_stack,
    BlendModel: None,
}
_MODEL_OF: dict[type, type] = {
    BayesNet: BayesianModel,
    SelectPerTerm: MixtureModel,
    MetaIntegration: MixtureModel,
    Stack: StackModel,
    FrequencyBlend: BlendModel,
}
