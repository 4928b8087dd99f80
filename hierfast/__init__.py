"""Consistent protein function scores over GO and other hierarchies, at memory speed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hierfast import methods
from hierfast._kernels import instruction_set
from hierfast.api.reconcile import reconcile
from hierfast.api.violations import violations
from hierfast.errors import CycleError, InputError
from hierfast.labelled import Annotations, Scores
from hierfast.methods import Rule
from hierfast.ontology import Ontology

if TYPE_CHECKING:
    from hierfast.api.annotation.predict import predict, predict_file
    from hierfast.api.annotation.train import train
    from hierfast.api.combine import average, normalise
    from hierfast.api.convergence import convergence
    from hierfast.api.evaluation.compare import compare
    from hierfast.api.evaluation.evaluate import evaluate
    from hierfast.api.evaluation.frequencies import information_accretion, naive_scores
    from hierfast.api.evaluation.scorer import scorer
    from hierfast.api.files.propagate import propagate_file
    from hierfast.api.files.reconcile import reconcile_file
    from hierfast.api.files.species import reconcile_species
    from hierfast.api.fit_method import fit_method
    from hierfast.api.forbid import forbid
    from hierfast.api.propagate import propagate, to_slim
    from hierfast.api.select import select
    from hierfast.api.submission import write_cafa
    from hierfast.io.annotations import read_annotations, write_annotations
    from hierfast.io.arff import read_arff
    from hierfast.io.fasta import read_fasta
    from hierfast.io.features import Features, read_features
    from hierfast.io.features.networks import Network, read_network
    from hierfast.io.hits import read_hits
    from hierfast.io.ontologies import read_ontology
    from hierfast.io.scores import read_scores
    from hierfast.io.sinks import write_scores
    from hierfast.learn.annotator.model import read_model

__version__ = "0.1.0"

__all__ = [
    "Annotations",
    "CycleError",
    "Features",
    "InputError",
    "Network",
    "Ontology",
    "Rule",
    "Scores",
    "average",
    "compare",
    "convergence",
    "evaluate",
    "fit_method",
    "forbid",
    "information_accretion",
    "instruction_set",
    "methods",
    "naive_scores",
    "normalise",
    "predict",
    "predict_file",
    "propagate",
    "propagate_file",
    "read_annotations",
    "read_arff",
    "read_fasta",
    "read_features",
    "read_hits",
    "read_model",
    "read_network",
    "read_ontology",
    "read_scores",
    "reconcile",
    "reconcile_file",
    "reconcile_species",
    "scorer",
    "select",
    "to_slim",
    "train",
    "violations",
    "write_annotations",
    "write_cafa",
    "write_scores",
]

# These are imported on first use, which keeps `import hierfast` as quick as NumPy's.
_DEFERRED = {
    "fit_method": "api.fit_method",
    "convergence": "api.convergence",
    "Features": "io.features",
    "Network": "io.features.networks",
    "train": "api.annotation.train",
    "predict": "api.annotation.predict",
    "predict_file": "api.annotation.predict",
    "read_model": "learn.annotator.model",
    "read_fasta": "io.fasta",
    "read_hits": "io.hits",
    "propagate_file": "api.files.propagate",
    "reconcile_file": "api.files.reconcile",
    "reconcile_species": "api.files.species",
    "evaluate": "api.evaluation.evaluate",
    "compare": "api.evaluation.compare",
    "scorer": "api.evaluation.scorer",
    "information_accretion": "api.evaluation.frequencies",
    "naive_scores": "api.evaluation.frequencies",
    "average": "api.combine",
    "normalise": "api.combine",
    "forbid": "api.forbid",
    "select": "api.select",
    "propagate": "api.propagate",
    "to_slim": "api.propagate",
    "write_cafa": "api.submission",
    "read_arff": "io.arff",
    "read_features": "io.features",
    "read_network": "io.features.networks",
    "read_annotations": "io.annotations",
    "write_annotations": "io.annotations",
    "read_ontology": "io.ontologies",
    "read_scores": "io.scores",
    "write_scores": "io.sinks",
}


def __getattr__(name: str) -> Any:
    if name not in _DEFERRED:
        raise AttributeError(f"module 'hierfast' has no attribute {name!r}")
    return getattr(import_module(f"hierfast.{_DEFERRED[name]}"), name)


def __dir__() -> list[str]:
    return __all__
