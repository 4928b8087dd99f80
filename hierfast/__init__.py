"""Consistent protein function scores over GO and other hierarchies, at memory speed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hierfast import methods
from hierfast._kernels import instruction_set
from hierfast.core.containers import Annotations, Scores
from hierfast.errors import CycleError, InputError
from hierfast.methods import Rule
from hierfast.ontology import Ontology
from hierfast.transforms.reconcile import reconcile
from hierfast.transforms.violations import violations

if TYPE_CHECKING:
    from hierfast.annotate.model import read_model
    from hierfast.annotate.prediction import predict, predict_file
    from hierfast.annotate.training import train
    from hierfast.io.annotations import read_annotations, write_annotations
    from hierfast.io.arff import read_arff
    from hierfast.io.fasta import read_fasta
    from hierfast.io.features import Features, read_features
    from hierfast.io.hits import read_hits
    from hierfast.io.networks import Network, read_network
    from hierfast.io.ontologies import read_ontology
    from hierfast.io.scores import read_scores, write_scores
    from hierfast.metrics.baselines import information_accretion, naive_scores
    from hierfast.metrics.comparison import compare
    from hierfast.metrics.evaluation import evaluate, scorer
    from hierfast.stream.propagate import propagate_file
    from hierfast.stream.reconcile import reconcile_file
    from hierfast.stream.species import reconcile_species
    from hierfast.transforms.combine import average, normalise
    from hierfast.transforms.fit import convergence, fit_method
    from hierfast.transforms.propagate import propagate, to_slim
    from hierfast.transforms.select import forbid, select
    from hierfast.transforms.submission import write_cafa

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
    "fit_method": "transforms.fit",
    "convergence": "transforms.fit",
    "Features": "io.features",
    "Network": "io.networks",
    "train": "annotate.training",
    "predict": "annotate.prediction",
    "predict_file": "annotate.prediction",
    "read_model": "annotate.model",
    "read_fasta": "io.fasta",
    "read_hits": "io.hits",
    "propagate_file": "stream.propagate",
    "reconcile_file": "stream.reconcile",
    "reconcile_species": "stream.species",
    "evaluate": "metrics.evaluation",
    "compare": "metrics.comparison",
    "scorer": "metrics.evaluation",
    "information_accretion": "metrics.baselines",
    "naive_scores": "metrics.baselines",
    "average": "transforms.combine",
    "normalise": "transforms.combine",
    "forbid": "transforms.select",
    "select": "transforms.select",
    "propagate": "transforms.propagate",
    "to_slim": "transforms.propagate",
    "write_cafa": "transforms.submission",
    "read_arff": "io.arff",
    "read_features": "io.features",
    "read_network": "io.networks",
    "read_annotations": "io.annotations",
    "write_annotations": "io.annotations",
    "read_ontology": "io.ontologies",
    "read_scores": "io.scores",
    "write_scores": "io.scores",
}


def __getattr__(name: str) -> Any:
    if name not in _DEFERRED:
        raise AttributeError(f"module 'hierfast' has no attribute {name!r}")
    return getattr(import_module(f"hierfast.{_DEFERRED[name]}"), name)


def __dir__() -> list[str]:
    return __all__
