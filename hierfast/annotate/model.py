"""A trained model: how it scores proteins, and how it is saved."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from scipy.sparse import csr_array

from hierfast.annotate.data import Data
from hierfast.annotate.sources import Homology, Kmers, Linear, Source, Table
from hierfast.annotate.stacking import Finding, Reference, Stacker, as_matrix, candidates, tempered
from hierfast.annotate.validation import Validation
from hierfast.core import model_file
from hierfast.core.files import FilePath
from hierfast.io.hits import Hits
from hierfast.learn.sequences import by_aspect
from hierfast.ontology import Ontology

_KIND = "annotation"
_SOURCES = {kind.__name__: kind for kind in (Homology, Kmers, Table)}


@dataclass(frozen=True, eq=False, repr=False)
class Annotator:
    """What `hierfast.train` gives and `hierfast.predict` takes.

    Attributes
    ----------
    ontology : Ontology
    proteins : sequence of str
        The reference: the annotated proteins that it learned from.
    labels : csr_array of shape (n_proteins, n_terms)
        Their terms, closed upwards.
    sources : sequence
        Each has a ``name``.
    stackers : mapping
        One for each aspect that it predicts.
    validation : Validation
        How well it did on held-out proteins, and its thresholds. Print it.
    """

    ontology: Ontology
    proteins: Sequence[str]
    labels: Any
    sources: Sequence[Source]
    stackers: Mapping[str, Stacker]
    validation: Validation

    def __repr__(self) -> str:
        names = ", ".join(source.name for source in self.sources)
        return f"<Annotator: {len(self.proteins):,} reference proteins; {names}>"

    @cached_property
    def references(self) -> dict[str, Reference]:
        return {name: Reference(own) for name, own in by_aspect(self.labels, self.ontology).items()}

    def judge(self, findings: Sequence[Finding], n_proteins: int) -> list[Any]:
        """The stackers' CSR scores, followed by each source's own for the same pairs."""
        shape, aspects = (n_proteins, len(self.ontology)), []
        for aspect, stacker in self.stackers.items():
            pairs = candidates(findings, self.references[aspect])
            values = tempered(pairs, stacker(pairs.inputs), self.ontology), *pairs.support
            aspects.append([as_matrix(pairs, column, shape) for column in values])
        return list(map(sum, zip(*aspects, strict=True)))

    def save(self, path: FilePath) -> None:
        """Write the model to a file, which `hierfast.read_model` reads."""
        sources = [
            {"type": type(source).__name__}
            | {key: vars(it) if isinstance(it, Linear) else it for key, it in vars(source).items()}
            for source in self.sources
        ]
        fields = {
            "ontology": self.ontology,
            "proteins": self.proteins,
            "labels": self.labels,
            "sources": sources,
            "stackers": {aspect: vars(stacker) for aspect, stacker in self.stackers.items()},
            "validation": vars(self.validation),
        }
        model_file.write_model(path, _KIND, fields)


def read_model(path: FilePath) -> Annotator:
    """Read a model that ``hierfast train`` or `Annotator.save` wrote. No code in it is run."""
    return model_file.read_model(path, _KIND, _build)


def _build(
    ontology: Ontology, proteins: Any, labels: Any, sources: Any, stackers: Any, validation: Any
) -> Annotator:
    if labels.shape != (len(proteins), len(ontology)):
        raise ValueError("the labels do not fit the proteins and terms")
    model = Annotator(
        ontology,
        tuple(proteins),
        labels,
        [_source(**fields) for fields in sources],
        {aspect: Stacker(**fields) for aspect, fields in stackers.items()},
        Validation(**validation),
    )
    # Parts that do not fit together fail on any protein, so one without data is tried.
    nothing = Data(hits=Hits(csr_array((0, 0)), (), ()))
    model.judge([source.find(nothing, ["?"], 1, 1) for source in model.sources], 1)
    return model


def _source(type: str, **fields: Any) -> Any:
    if "linear" in fields:
        fields["linear"] = Linear(**fields["linear"])
    return _SOURCES[type](**fields)
