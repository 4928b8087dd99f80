"""A trained model, its validation report, and the file that it is saved in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from hierfast import learn
from hierfast.annotate.classifiers import EstimatorClassifier, LogisticClassifier
from hierfast.annotate.sources import HomologySource, Inputs, KmerSource, Source, TableSource
from hierfast.annotate.stacking import (
    ReferenceLabels,
    SourceOutput,
    find_candidates,
    shrink_low_confidence,
    stacker_probabilities,
)
from hierfast.core import model_file
from hierfast.core.files import FilePath
from hierfast.errors import InputError
from hierfast.io.hits import Hits
from hierfast.learn.forest import Trees
from hierfast.learn.neural import Perceptron
from hierfast.learn.scaling import Scaling
from hierfast.learn.sequences import by_aspect
from hierfast.learn.similarity import LandmarkKernel
from hierfast.metrics.report import format_table
from hierfast.ontology import Ontology


@dataclass(frozen=True, eq=False, repr=False)
class Annotator:
    """The model that `hierfast.train` returns and `hierfast.predict` takes.

    Attributes
    ----------
    ontology : Ontology
        The terms that it predicts.
    proteins : sequence of str
        The reference: the annotated proteins that it learned from.
    labels : csr_array of shape (n_proteins, n_terms)
        Their propagated terms.
    sources : sequence
        What it learned from each kind of input. Each has a ``name``.
    stackers : mapping
        For each aspect that it predicts, the network that combines the sources.
    validation : Validation
        How well it did on held-out proteins, and its thresholds. Print it to see them.
    """

    ontology: Ontology
    proteins: Sequence[str]
    labels: csr_array
    sources: Sequence[Source]
    stackers: Mapping[str, Perceptron]
    validation: Validation

    def __repr__(self) -> str:
        names = ", ".join(source.name for source in self.sources)
        return f"<Annotator: {len(self.proteins):,} reference proteins; {names}>"

    def save(self, path: FilePath) -> None:
        """Write the model to a file, which `hierfast.read_model` reads.

        Parameters
        ----------
        path : path
            The file to write.

        Raises
        ------
        InputError
            If the model was trained with an estimator that cannot be stored as plain data.
        """
        model_file.write_model(path, _KIND, _encode(self))

    @cached_property
    def _references(self) -> dict[str, ReferenceLabels]:
        labels = by_aspect(self.labels, self.ontology)
        return {aspect: ReferenceLabels(own) for aspect, own in labels.items()}


def stack(model: Annotator, outputs: Sequence[SourceOutput]) -> list[csr_array]:
    """The stackers' scores in all aspects, followed by each source's own for the same pairs."""
    aspects = []
    for aspect, stacker in model.stackers.items():
        pairs = find_candidates(outputs, model._references[aspect])
        probabilities = stacker_probabilities(stacker, pairs.features)
        scores = shrink_low_confidence(pairs, probabilities, model.ontology)
        aspects.append([pairs.to_matrix(values) for values in (scores, *pairs.source_scores)])
    return [sum(others, first) for first, *others in zip(*aspects, strict=True)]


@dataclass(frozen=True, repr=False)
class Validation:
    """Figures from held-out proteins, each of which counts in the aspects where it is annotated.

    Attributes
    ----------
    evidence : mapping
        The number of annotations with each evidence code; empty if they had none.
    n_proteins : mapping
        The number of held-out proteins in each aspect.
    fmax : mapping
        By aspect, then by source and ``"ensemble"``. Whole sequence clusters were held out.
    thresholds : mapping
        For each aspect, the threshold at which the ensemble reached its Fmax.
    by_identity : sequence of mappings
        Precision and recall at those thresholds, by the identity of a protein's best hit.
    """

    evidence: Mapping[str, int]
    n_proteins: Mapping[str, int]
    fmax: Mapping[str, Mapping[str, float]]
    thresholds: Mapping[str, float]
    by_identity: Sequence[Mapping[str, str | float | None]]

    def __repr__(self) -> str:
        codes = ", ".join(f"{code} {count:,}" for code, count in self.evidence.items())
        fmax = [
            {"aspect": aspect, "proteins": f"{self.n_proteins[aspect]:,}"}
            | {name: f"{value:.3f}" for name, value in figures.items()}
            | {"threshold": f"{self.thresholds[aspect]:.2f}"}
            for aspect, figures in self.fmax.items()
        ]
        parts = [
            f"Evidence codes used: {codes or 'the annotations give none, so all were used'}",
            f"Fmax on held-out proteins:\n{format_table(fmax)}",
        ]
        if self.by_identity:
            rows = [{key: _cell(it) for key, it in row.items()} for row in self.by_identity]
            title = "At the threshold, by the identity of the best annotated hit:"
            parts.append(f"{title}\n{format_table(rows, n_left=2)}")
        else:
            parts.append(
                "Without sequences, close relatives could not be held out together. Expect less "
                "on proteins that have none among the annotated ones."
            )
        return "\n\n".join(parts)


def _cell(value: str | float | None) -> str:
    if isinstance(value, str | None):
        return value or "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


# The file format. These keys are in users' files and must never change. Each is also the name of
# its attribute, unless `_RENAMED` gives another: renaming an attribute needs an entry there.
_KIND = "annotation"
_SOURCE_TYPES = {"Homology": HomologySource, "Kmers": KmerSource, "Table": TableSource}
_CLASSIFIER_KEYS = {"linear": LogisticClassifier, "estimator": EstimatorClassifier}
_STACKER_KEYS = ("inner", "bias", "outer")  # the hidden weights and biases, the output weights
_KEYS: dict[type, str] = {
    Annotator: "ontology proteins labels sources stackers validation",
    HomologySource: "proteins sequences",
    KmerSource: "",
    TableSource: "name kind n_columns names centre scale n_reference rows points",
    LogisticClassifier: "terms n_terms coef intercept",
    EstimatorClassifier: "terms n_terms estimators columns",
    Validation: "evidence n_proteins fmax thresholds by_identity",
}
_RENAMED: dict[tuple[type, str], str] = {(TableSource, "names"): "columns"}

SAVED_ESTIMATORS: dict[str, type] = {
    "AllTermsLogistic": learn.AllTermsLogistic,
    "AutoEnsemble": learn.AutoEnsemble,
    "HierarchicalForest": learn.HierarchicalForest,
    "HierarchicalKernelRidge": learn.HierarchicalKernelRidge,
    "HierarchicalTree": learn.HierarchicalTree,
    "HMCLMLP": learn.HMCLMLP,
    "MultitaskNetwork": learn.MultitaskNetwork,
    "NearestProfiles": learn.NearestProfiles,
}
"""The estimators that a model file can hold. They are saved under their attributes' own names."""

_SAVED_CLASSES = SAVED_ESTIMATORS | {
    "LandmarkKernel": LandmarkKernel,
    "Perceptron": Perceptron,
    "Scaling": Scaling,
    "Trees": Trees,
}


def read_model(path: FilePath) -> Annotator:
    """Read a model that ``hierfast train`` or `Annotator.save` wrote. No code in it is run.

    Parameters
    ----------
    path : path
        The model file.

    Returns
    -------
    Annotator
        The model, for `predict`.
    """
    return model_file.read_model(path, _KIND, _decode)


def _attributes(kind: type) -> dict[str, str]:
    """The attribute of `kind` that each of its saved keys stands for."""
    return {key: _RENAMED.get((kind, key), key) for key in _KEYS[kind].split()}


def _fields(part: object) -> dict[str, Any]:
    """The attributes of one `part` of a model, under their saved keys."""
    return {key: getattr(part, attribute) for key, attribute in _attributes(type(part)).items()}


def _from_fields(kind: type, fields: Mapping[str, Any], **others: Any) -> Any:
    return kind(**{name: fields[key] for key, name in _attributes(kind).items()}, **others)


def _saved_name(table: Mapping[str, type], part: object) -> str | None:
    return next((name for name, kind in table.items() if type(part) is kind), None)


def _encode(model: Annotator) -> dict[str, Any]:
    return _fields(model) | {
        "sources": list(map(_encode_source, model.sources)),
        "stackers": {aspect: _encode_stacker(it) for aspect, it in model.stackers.items()},
        "validation": _fields(model.validation),
    }


def _decode(**fields: Any) -> Annotator:
    fields["proteins"] = tuple(fields["proteins"])
    fields["sources"] = list(map(_decode_source, fields["sources"]))
    fields["stackers"] = {aspect: _decode_stacker(it) for aspect, it in fields["stackers"].items()}
    fields["validation"] = _from_fields(Validation, fields["validation"])
    model: Annotator = _from_fields(Annotator, fields)
    if model.labels.shape != (len(model.proteins), len(model.ontology)):
        raise ValueError("the labels do not fit the proteins and terms")
    # Parts that do not fit together fail on any protein, so one without data is enough to try.
    nothing = Inputs(hits=Hits(csr_array((0, 0)), (), ()))
    stack(model, [source.apply(nothing, ["?"], 1, 1) for source in model.sources])
    return model


def _encode_stacker(stacker: Perceptron) -> dict[str, Any]:
    (weights, biases), (output_weights, _) = stacker.layers()  # the output's bias is always 0
    return dict(zip(_STACKER_KEYS, (weights, biases, output_weights[:, 0]), strict=True))


def _decode_stacker(fields: Mapping[str, Any]) -> Perceptron:
    weights, biases, output_weights = (fields[key] for key in _STACKER_KEYS)
    return Perceptron.from_layers([(weights, biases), (output_weights[:, None], 0)])


def _encode_source(source: Source) -> dict[str, Any]:
    fields = {"type": _saved_name(_SOURCE_TYPES, source), **_fields(source)}
    if key := _saved_name(_CLASSIFIER_KEYS, classifier := getattr(source, "classifier", None)):
        fields[key] = {name: _to_plain_data(it) for name, it in _fields(classifier).items()}
    return fields


def _decode_source(fields: Mapping[str, Any]) -> Any:
    attributes = {}
    for key, kind in _CLASSIFIER_KEYS.items():
        if key in fields:
            saved = {name: _from_plain_data(it) for name, it in fields[key].items()}
            attributes["classifier"] = _from_fields(kind, saved)
    return _from_fields(_SOURCE_TYPES[fields["type"]], fields, **attributes)


def _to_plain_data(value: Any) -> Any:
    """`value` in the types that a model file holds. A fitted estimator becomes its attributes."""
    if name := _saved_name(_SAVED_CLASSES, value):
        return {"class": name, "attributes": _to_plain_data(vars(value))}
    if isinstance(value, dict):
        return {"items": {key: _to_plain_data(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return list(map(_to_plain_data, value))
    if isinstance(value, np.dtype):
        return {"dtype": value.str}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": _to_plain_data(value.tolist())}
    if issparse(value) or isinstance(
        value, str | int | float | None | np.generic | np.ndarray | Ontology
    ):
        return value
    raise InputError(
        f"A model file holds only plain data, and so cannot hold a {type(value).__name__}. Keep "
        "this model with pickle or joblib instead, or train with one of these estimators from "
        f"hierfast.learn: {', '.join(SAVED_ESTIMATORS)}."
    )


def _from_plain_data(value: Any) -> Any:
    """Undo `_to_plain_data`. Only the listed classes are made, and none of their code is run."""
    match value:
        case {"class": str(name), "attributes": attributes}:
            instance: object = object.__new__(_SAVED_CLASSES[name])
            vars(instance).update(_from_plain_data(attributes))
            return instance
        case {"items": dict(items)}:
            return {key: _from_plain_data(item) for key, item in items.items()}
        case {"dtype": str(code)}:
            return np.dtype(code)
        case {"objects": list(items)}:
            return np.array(items, object)
        case list(items):
            return list(map(_from_plain_data, items))
    return value
