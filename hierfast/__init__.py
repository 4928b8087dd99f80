from hierfast.api.reconcile import reconcile
from hierfast.io.ontologies import read_ontology
from hierfast.ontology import Ontology
__version__ = "0.1.0"
