"""A trained model, its validation report, and the file that it is saved in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator

from hierfast.annotate.classifiers import EstimatorClassifier, LogisticClassifier
from hierfast.annotate.format1 import Stacker, apply_stacker
from hierfast.annotate.sources import HomologySource, Inputs, KmerSource, Source, TableSource
from hierfast.annotate.stacking import SourceOutput, TermScores, combine
from hierfast.core import model_file
from hierfast.core.files import FilePath
from hierfast.core.perceptron import Perceptron
from hierfast.core.versions import Versions
from hierfast.errors import InputError
from hierfast.io.hits import Hits
from hierfast.learn.forest import NODE, HierarchicalForest, HierarchicalTree, Trees
from hierfast.learn.logistic import AllTermsLogistic
from hierfast.learn.neural import MultitaskNetwork
from hierfast.learn.scaling import Scaling
from hierfast.learn.sequences import by_aspect
from hierfast.methods import Stack
from hierfast.metrics.report import format_table
from hierfast.ontology import Ontology
from hierfast.transforms import method_file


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
        In a model of format 1, the network that combines the sources in each aspect. Else empty.
    validation : Validation
        How well it did on held-out proteins, and its thresholds. Print it to see them.
    versions : dict
        The versions of hierfast, the ontology and DIAMOND, as far as training used them. It is
        empty for a model from a release that recorded none.
    stack : hierfast.methods.Stack or None
        What combines the sources. If there was too little to learn from, their mean is taken.
    """

    ontology: Ontology
    proteins: Sequence[str]
    labels: csr_array
    sources: Sequence[Source]
    stackers: Mapping[str, Stacker]
    validation: Validation
    versions: Versions = field(default_factory=dict)
    stack: Stack | None = None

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
            If the model was trained with an estimator that a model file cannot hold.
        """
        fields = _fields(self) | {
            "sources": list(map(_encode_source, self.sources)),
            "validation": _fields(self.validation),
            "versions": self.versions,
        }
        if self.stack:
            fields["stack"] = method_file.encode(self.stack)
        model_file.write_model(path, _KIND, fields, version=1 if self.stackers else 2)

    @cached_property
    def _labels_by_aspect(self) -> dict[str, csr_array]:
        return by_aspect(self.labels, self.ontology)


def combine_outputs(model: Annotator, outputs: Sequence[SourceOutput]) -> list[csr_array]:
    """The combined scores, which are not yet consistent, followed by each source's own."""
    labels, ontology = model._labels_by_aspect, model.ontology
    if model.stackers:
        aspects = [
            apply_stacker(stacker, outputs, labels[aspect], ontology)
            for aspect, stacker in model.stackers.items()
        ]
        return [sum(others, first) for first, *others in zip(*aspects, strict=True)]
    sources = [TermScores.of(output, labels) for output in outputs]
    return [combine(sources, model.stack, ontology), *(source.mean() for source in sources)]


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


# The file format. These names and keys are in users' files, and must never change. A key is also
# the name of its attribute, unless it is written "key:attribute", as a renamed one must be.
_KIND = "annotation"
_SOURCE_TYPES = {"Homology": HomologySource, "Kmers": KmerSource, "Table": TableSource}
SAVED_ESTIMATORS: dict[str, type] = {
    "AllTermsLogistic": AllTermsLogistic,
    "HierarchicalForest": HierarchicalForest,
    "HierarchicalTree": HierarchicalTree,
    "MultitaskNetwork": MultitaskNetwork,
}
_NODE_KEYS = ("threshold", "next", "feature", "any_missing", "missing_left", "size", "gain")
_HIERARCHICAL_KEYS = (
    "n_features:n_features_in_ ontology:learned_ontology_ learned:learned_ frequencies:frequencies_"
)
_KEYS: dict[type, str] = {
    Annotator: "ontology proteins labels sources stackers validation",
    HomologySource: "proteins sequences",
    KmerSource: "",
    TableSource: "name kind n_columns names:columns centre scale n_reference rows points",
    LogisticClassifier: "terms n_terms coef intercept",
    Validation: "evidence n_proteins fmax thresholds by_identity",
    # Since format 2. Of an estimator, only what `predict_proba` needs is saved.
    EstimatorClassifier: "terms n_terms estimators columns",
    AllTermsLogistic: "n_features:n_features_in_ coef:coef_ intercept:intercept_",
    HierarchicalForest: _HIERARCHICAL_KEYS,
    HierarchicalTree: _HIERARCHICAL_KEYS,
    MultitaskNetwork: _HIERARCHICAL_KEYS,
    Trees: "nodes roots starts terms fractions:shares",
    Scaling: "sparse:is_sparse_ medians:medians_ spreads:spreads_ means:means_ weights:weights_",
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
    return model_file.read_model(path, BUILDERS)


def _attributes(kind: type) -> dict[str, str]:
    """The attribute of `kind` that each of its saved keys stands for."""
    return {entry.split(":")[0]: entry.split(":")[-1] for entry in _KEYS[kind].split()}


def _fields(part: object) -> dict[str, Any]:
    """The attributes of one `part` of a model, under their saved keys."""
    return {key: getattr(part, attribute) for key, attribute in _attributes(type(part)).items()}


def _from_fields(kind: type, fields: Mapping[str, Any], **others: Any) -> Any:
    """Undo `_fields`, and set `others` too. An estimator gets its default parameters."""
    attributes = {name: fields[key] for key, name in _attributes(kind).items()} | others
    if not issubclass(kind, BaseEstimator):
        return kind(**attributes)
    vars(estimator := kind()).update(attributes)
    return estimator


def _saved_name(table: Mapping[str, type], part: object) -> str | None:
    return next((name for name, kind in table.items() if type(part) is kind), None)


def _decode(**fields: Any) -> Annotator:
    fields["proteins"] = tuple(fields["proteins"])
    fields["sources"] = list(map(_decode_source, fields["sources"]))
    fields["validation"] = _from_fields(Validation, fields["validation"])
    stack, versions = method_file.decode(fields.get("stack")), fields.get("versions", {})
    model: Annotator = _from_fields(Annotator, fields, versions=versions, stack=stack)
    if model.labels.shape != (len(model.proteins), len(model.ontology)):
        raise ValueError("the labels do not fit the proteins and terms")
    # Parts that do not fit together fail on any protein, so one without data is enough to try.
    nothing = Inputs(hits=Hits(csr_array((0, 0)), (), ()))
    combine_outputs(model, [source.apply(nothing, ["?"], 1, 1) for source in model.sources])
    return model


BUILDERS = {_KIND: _decode}
"""For `hierfast.core.model_file.read_model`."""


def _encode_source(source: Source) -> dict[str, Any]:
    fields = {"type": _saved_name(_SOURCE_TYPES, source), **_fields(source)}
    if isinstance(classifier := getattr(source, "classifier", None), EstimatorClassifier):
        estimators = list(map(_encode_estimator, classifier.estimators))
        fields["estimator"] = _fields(classifier) | {"estimators": estimators}
    elif classifier:
        fields["linear"] = _fields(classifier)
    return fields


def _decode_source(fields: Mapping[str, Any]) -> Any:
    others = {}
    if saved := fields.get("estimator"):
        estimators = list(map(_decode_estimator, saved["estimators"]))
        others["classifier"] = _from_fields(EstimatorClassifier, saved, estimators=estimators)
    elif saved := fields.get("linear"):
        others["classifier"] = _from_fields(LogisticClassifier, saved)
    return _from_fields(_SOURCE_TYPES[fields["type"]], fields, **others)


def _encode_estimator(estimator: Any) -> dict[str, Any]:
    if not (name := _saved_name(SAVED_ESTIMATORS, estimator)):
        raise InputError(
            f"A model file cannot hold the estimator {type(estimator).__name__}. Train with one of "
            f"{', '.join(SAVED_ESTIMATORS)}, or keep this model with pickle or joblib, for use "
            "with this version of hierfast only."
        )
    fields: dict[str, Any] = {"type": name, **_fields(estimator)}
    if isinstance(estimator, HierarchicalForest | HierarchicalTree):
        # An array for each field, since the layout of a node in memory belongs to the kernel.
        nodes = {key: estimator.trees_.nodes[key] for key in _NODE_KEYS}
        fields["trees"] = _fields(estimator.trees_) | {"nodes": nodes}
        fields["n_trees"] = estimator._coverage * estimator._n_seeds  # that score each term
    elif isinstance(estimator, MultitaskNetwork):
        fitted = vars(estimator.scaling_)  # for a wide sparse table, it has no medians or means
        fields["scaling"] = {key: fitted.get(it) for key, it in _attributes(Scaling).items()}
        fields["networks"] = [network.layers() for network in estimator.networks_]
    return fields


def _decode_estimator(fields: Mapping[str, Any]) -> Any:
    estimator = _from_fields(SAVED_ESTIMATORS[fields["type"]], fields)
    if isinstance(estimator, HierarchicalForest | HierarchicalTree):
        nodes = np.zeros(len(fields["trees"]["nodes"]["next"]), NODE)
        for key in _NODE_KEYS:
            nodes[key] = fields["trees"]["nodes"][key]
        estimator.trees_ = _from_fields(Trees, fields["trees"], nodes=nodes)
        estimator._coverage, estimator._n_seeds = fields["n_trees"], 1
    elif isinstance(estimator, MultitaskNetwork):
        estimator.scaling_ = _from_fields(Scaling, fields["scaling"])
        estimator.networks_ = list(map(Perceptron.from_layers, fields["networks"]))
    return estimator
