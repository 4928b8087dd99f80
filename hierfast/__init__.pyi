"""The public names, which `__init__.py` imports from here on first use."""

from . import methods as methods
from ._kernels import instruction_set as instruction_set
from .annotate.model import Annotator as Annotator, read_model as read_model
from .annotate.prediction import (
    Prediction as Prediction,
    predict as predict,
    predict_file as predict_file,
)
from .annotate.training import train as train
from .core.containers import (
    Annotations as Annotations,
    Features as Features,
    Network as Network,
    Scores as Scores,
)
from .errors import CycleError as CycleError, InputError as InputError
from .io.annotations import (
    read_annotations as read_annotations,
    write_annotations as write_annotations,
)
from .io.arff import Dataset as Dataset, read_arff as read_arff
from .io.fasta import read_fasta as read_fasta
from .io.features import read_features as read_features
from .io.hits import Hits as Hits, read_hits as read_hits
from .io.networks import read_network as read_network
from .io.ontologies import read_ontology as read_ontology
from .io.scores import read_scores as read_scores, write_scores as write_scores
from .methods import Rule as Rule
from .metrics.baselines import (
    information_accretion as information_accretion,
    naive_scores as naive_scores,
)
from .metrics.comparison import Comparison as Comparison, compare as compare
from .metrics.evaluation import evaluate as evaluate, scorer as scorer
from .metrics.report import Report as Report
from .ontology import Ontology as Ontology
from .stream.runs import (
    PropagationCounts as PropagationCounts,
    propagate_file as propagate_file,
    reconcile_file as reconcile_file,
    reconcile_species as reconcile_species,
)
from .transforms.combine import average as average, normalise as normalise
from .transforms.fit import (
    Convergence as Convergence,
    convergence as convergence,
    fit_method as fit_method,
)
from .transforms.method_file import load_method as load_method, save_method as save_method
from .transforms.propagate import propagate as propagate, to_slim as to_slim
from .transforms.reconcile import reconcile as reconcile
from .transforms.select import forbid as forbid, select as select
from .transforms.submission import write_cafa as write_cafa
from .transforms.violations import (
    Tally as Tally,
    Violation as Violation,
    Violations as Violations,
    violations as violations,
)

__version__: str
