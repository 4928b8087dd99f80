"""Hierarchies of terms."""

from hierfast.ontology.ontology import Ontology
from hierfast.ontology.relation import Relation

__all__ = ["Ontology", "Relation"]
