"""The ground truth and the settings of an evaluation, prepared once for any predictions."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from math import ceil
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hierfast.core.checks import require_choice
from hierfast.core.containers import (
    Annotations,
    Positions,
    Scores,
    check_unique,
    expand_to_ontology,
    get_indexer,
    take,
)
from hierfast.core.files import FilePath, is_path, is_pipe, is_zarr, label, open_input
from hierfast.core.propagation import (
    annotated_aspects,
    propagate_matrix,
)
from hierfast.core.protein_ids import ProteinIndex
from hierfast.core.ranking import at_least, keep_top
from hierfast.core.sweep import FillAbsent, Sweep
from hierfast.errors import InputError, ParameterError, choices, examples
from hierfast.io.annotations import read_annotations
from hierfast.io.gaf import Filter, columns_of
from hierfast.io.ids import read_term_values
from hierfast.io.rows import read_rows
from hierfast.io.species import Species, files_in
from hierfast.io.text import Table, unguard
from hierfast.ontology import Ontology
from hierfast.ontology.ontology import report_matches
from hierfast.ontology.plan import as_ids, plan_for
from hierfast.transforms.inputs import Input, is_frame
from hierfast.transforms.propagate import read_truth, slim_terms

METRICS = ("f", "s", "f_micro", "f_w", "s_w", "f_micro_w")
"""What can be maximised over the thresholds, or for ``s`` minimised. ``_w`` is weighted."""

PRESETS: dict[str, dict[str, Any]] = {
    "cafa5": {"propagation": "fill", "step": 0.001, "max_terms": 500, "metric": "f_w"},
    "lafa": {"propagation": "fill", "roots": False, "metric": "f_micro_w"},
}

_BATCH_SCORES = 1 << 22

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The choices that `hierfast.evaluate` documents."""

    propagation: Literal["max", "fill", "none"] = "max"
    norm: Literal["cafa", "pred", "gt"] = "cafa"
    step: float = 0.01
    roots: bool = True
    max_terms: int | None = None
    metric: str = "f"

    def __post_init__(self) -> None:
        require_choice("propagation", self.propagation, "max", "fill", "none")
        require_choice("norm", self.norm, "cafa", "pred", "gt")
        require_choice("metric", self.metric, *METRICS)
        if not (isinstance(self.step, Real) and 1e-5 <= self.step < 1):
            raise InputError(f"step is {self.step!r}. Give a number from 0.00001 to below 1.")
        most: object = self.max_terms
        if most is not None and not (isinstance(most, Integral) and int(most) > 0):
            raise InputError(f"max_terms is {most!r}. Give a whole number from 1 up.")

    @classmethod
    def of(cls, preset: str | None, **changes: Any) -> Settings:
        """The settings of `preset`, or the defaults, with `changes`."""
        if preset is not None:
            require_choice("preset", preset, *PRESETS)
        known = [field.name for field in fields(cls)]
        for name in changes.keys() - known:
            raise ParameterError(f"There is no setting {name!r}. {choices(name, known)}")
        return cls(**PRESETS.get(preset or "", {}) | changes)

    def require_ia(self, ia: object) -> None:
        """Refuse a weighted metric without its weights."""
        if ia is None and self.metric.endswith("_w"):
            raise InputError(
                f"The metric {self.metric} is weighted by information accretion. "
                "Give that with ia= or --ia; `hierfast ia` computes it."
            )

    @cached_property
    def thresholds(self) -> NDArray[np.float64]:
        """The multiples of `step` below 1, each the float nearest to its decimal."""
        step = Decimal(str(self.step))
        return np.array([float(k * step) for k in range(1, ceil(1 / step))])


@dataclass(frozen=True, eq=False)
class Benchmark:
    """What predictions are scored against.

    Attributes
    ----------
    truth : Annotations
        Closed upwards, over ``ontology.terms``.
    known : csr_array or None
        The pairs to leave out, closed upwards, with the rows and columns of `truth`.
    of_interest : ndarray of bool or None
        The terms to keep.
    weights : ndarray or None
        Each term's information accretion.
    """

    ontology: Ontology
    truth: Annotations
    settings: Settings
    known: Any = None
    of_interest: NDArray[np.bool_] | None = None
    weights: NDArray[np.float64] | None = None
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        self.settings.require_ia(self.weights)
        if not self.aspects:
            raise InputError("The truth has no annotation left to score against.")

    @cached_property
    def term_aspects(self) -> NDArray[np.int32]:
        """Each term's aspect code, or -1 if it is not evaluated."""
        kept = (self.ontology.depths > 0) | self.settings.roots
        if self.of_interest is not None:
            kept &= self.of_interest
        return np.where(kept, self.ontology.aspect_codes[1], -1).astype(np.int32)

    @cached_property
    def to_find(self) -> Any:
        """The true pairs that are not known."""
        return self.truth.values if self.known is None else self.truth.values > self.known

    @cached_property
    def true_weights(self) -> NDArray[np.float64]:
        """Protein x aspect x (plain, weighted): the weight to find, or -1 outside the benchmark.

        A protein belongs to each aspect in which it is annotated. With known terms or
        terms of interest, the annotation must be to an evaluated term that has weight.
        """
        aspects, codes = self.ontology.aspect_codes
        in_aspect = self.term_aspects[:, None] == np.arange(len(aspects))
        weights = np.ones(len(codes)) if self.weights is None else self.weights

        def weigh(labels: Any) -> NDArray[np.float64]:
            return np.stack([labels @ (in_aspect * w) for w in (1.0, weights[:, None])], axis=2)

        totals = weigh(self.to_find)
        if self._is_partial:
            totals[weigh(self.truth.values) == 0] = -1
        else:
            totals[~annotated_aspects(self.truth.values, self.ontology)] = -1
        return totals

    @cached_property
    def members(self) -> NDArray[np.bool_]:
        """Protein x aspect: whether it belongs."""
        return self.true_weights[:, :, 0] >= 0

    @property
    def counted(self) -> NDArray[np.bool_]:
        """Whether a protein is among those that means are taken over, like `true_weights`.

        As in the partial-knowledge evaluator, one with nothing left to find is not,
        though its false predictions count.
        """
        return self.true_weights > 0 if self._is_partial else self.true_weights >= 0

    @property
    def _is_partial(self) -> bool:
        return self.known is not None or self.of_interest is not None

    @cached_property
    def aspects(self) -> dict[str, int]:
        """The code of each aspect that has proteins; "all" where terms have no namespace."""
        used = self.counted[:, :, 0].sum(axis=0)
        names = self.ontology.aspect_codes[0]
        return {name or "all": code for code, name in enumerate(names) if used[code]}

    @cached_property
    def terms_to_find(self) -> Positions:
        """The evaluated terms that some protein has still to be given."""
        return np.flatnonzero((self.to_find.sum(axis=0) > 0) & (self.term_aspects >= 0))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {protein: row for row, protein in enumerate(self.truth.proteins)}

    def prepare(self, scores: Scores, floor: float = 0) -> Iterator[tuple[Positions, Any]]:
        """The truth's rows and their capped and propagated predictions, a batch at a time.

        Scores below `floor` are of no interest to the caller, and may be left out.
        """
        rows = np.fromiter(map(self._rows.get, scores.proteins, repeat(-1)), np.intp)
        width = scores.values.nnz // max(len(rows), 1) if scores.is_sparse else len(scores.terms)
        step = _BATCH_SCORES // (width + 64) + 1
        if not scores.is_sparse:
            plan_for(self.ontology, scores.terms)  # checks and reports the columns, once
        scores.require_within(0, 1)
        shared = np.flatnonzero(rows >= 0)
        for start in range(0, len(shared), step):
            chosen, batch = shared[start : start + step], scores
            if len(chosen) < len(rows):
                proteins = [scores.proteins[row] for row in chosen]
                batch = Scores(scores.values[chosen], proteins, scores.terms)
            yield rows[chosen], self._propagated(batch, floor)

    def _propagated(self, scores: Scores, floor: float) -> Any:
        ontology, settings = self.ontology, self.settings
        filling = settings.propagation == "fill"
        floor = 0 if filling else floor  # under "fill", even a low score hides what is below it
        listed = at_least(scores, 0 if scores.is_sparse else floor)
        listed = expand_to_ontology(listed, ontology, report=False)
        pairs = keep_top(listed, ontology, settings.max_terms, per_aspect=True, floor=floor).values
        if settings.propagation == "none":
            return pairs
        if not filling:
            return propagate_matrix(pairs, ontology, proteins=scores.proteins, n_jobs=self.n_jobs)
        sweep = Sweep(pairs, ontology, proteins=scores.proteins, n_jobs=self.n_jobs)
        return sweep.apply(FillAbsent())

    def with_settings(self, **changes: Any) -> Benchmark:
        return replace(self, settings=replace(self.settings, **changes))


def make_benchmark(
    truth: Any,
    ontology: Ontology,
    settings: Settings,
    beside: Input | None = None,
    *,
    ia: Any = None,
    known: Any = None,
    terms_of_interest: Iterable[str] | None = None,
    n_jobs: int | None = None,
) -> Benchmark:
    """A plain matrix of labels takes its rows and columns from the scores `beside` it."""
    labels = read_truth(truth, ontology, beside, n_jobs)
    check_unique(labels.proteins)
    if known is not None:
        known = ProteinIndex(labels.proteins).rename_rows(
            read_truth(known, ontology, beside, n_jobs)
        )
        if known.proteins and set(known.proteins).isdisjoint(labels.proteins):
            logger.warning(
                "The known terms change nothing: their proteins (%s) are not in the truth.",
                examples(known.proteins),
            )
        known = known.align(labels.proteins).values
    of_interest = None
    if terms_of_interest is not None:
        wanted = slim_terms(ontology, terms_of_interest, "terms_of_interest")
        of_interest = np.zeros(len(ontology), bool)
        of_interest[ontology.locate(wanted)] = True
    weights = None if ia is None else _weights(ia, ontology, beside)
    return Benchmark(ontology, labels, settings, known, of_interest, weights, n_jobs)


def _weights(ia: Any, ontology: Ontology, beside: Input | None) -> NDArray[np.float64]:
    """Terms without a value weigh 0."""
    given: Any = read_term_values(ia) if is_path(ia) else ia
    if is_frame(given) and given.shape[1] == 2:
        given = dict(zip(*(given[name] for name in given.columns), strict=True))
    if is_path(ia):
        ids, values = tuple(given), list(given.values())
    elif hasattr(given, "items"):
        ids, values = as_ids(given.keys()), [value for _, value in given.items()]
    else:
        columns = beside.terms_if(np.size(given)) if beside else None
        ids, values = tuple(columns or ontology.terms), given
    amounts = np.asarray(values, float)
    if amounts.shape != (len(ids),) or not (np.isfinite(amounts) & (amounts >= 0)).all():
        raise InputError("ia needs one number from 0 up for each term: a mapping by id, or a file.")
    places = ontology.locate(ids)
    report_matches(
        ontology, ids, places, np.ones_like(places), unit="value", action="dropped", source="IA"
    )
    weights = np.zeros(len(ontology) + 1)  # [-1] takes the unknown ids
    weights[places] = amounts
    for k in np.flatnonzero(np.bincount(places + 1)[places + 1] > 1).tolist():
        if ontology.terms[places[k]] == ids[k]:  # a term's own value wins over an old id's
            weights[places[k]] = amounts[k]
    return weights[:-1]


def truths_of(
    everyone: list[Species], path: FilePath, ontology: Ontology, wanted: Filter
) -> Iterator[Annotations]:
    """For each species in turn, its file in the folder `path`, or its taxon's part of a GAF."""
    if Path(path).is_dir() and not is_zarr(path):
        files = [_file_of(species, Path(path)) for species in everyone]
        return (read_annotations(file, ontology, **vars(wanted)) for file in files)
    taxa = [species.taxon for species in everyone if species.taxon]
    if len(taxa) < len(everyone) or is_pipe(path):
        raise InputError(
            f"Which annotations are those of {everyone[0].name}? Make TRUTH a folder with a file "
            "of each species' name, or give a manifest of taxa and a GAF file."
        )
    truth = read_annotations(path, ontology, **vars(replace(wanted, taxa=taxa)))
    members = _proteins_and_taxa(path, taxa)
    members = members.with_columns(
        row=get_indexer(truth.proteins, map(unguard, members["protein"]))
    )
    members = members.filter(pl.col("row") >= 0)
    if lacking := sorted(set(taxa) - set(members["taxon"])):
        raise InputError(f"{path} has no annotations for taxon {examples(lacking)}. Leave it out.")
    parts = (members.filter(taxon=taxon)["row"].sort().to_numpy() for taxon in taxa)
    return (
        Annotations(take(truth.values, rows), [truth.proteins[row] for row in rows], truth.terms)
        for rows in parts
    )


def _file_of(species: Species, folder: Path) -> Path:
    files = [file for file in files_in(folder) if Species(file).name == species.name]
    if len(files) != 1:
        raise InputError(f"{folder} needs one file called {species.name}, not {len(files)}.")
    return files[0]


def _proteins_and_taxa(gaf: FilePath, taxa: list[str]) -> pl.DataFrame:
    texts = pl.col("protein", "taxon").cast(pl.String).str.strip_chars()
    number = pl.col("taxon").str.extract(r"(\d+)")
    with open_input(gaf) as stream:
        table = Table(stream, label(gaf), least=2)
        columns = {name: (columns_of(table) or {})[name] for name in ("protein", "taxon")}
        parts = [
            rows.select(texts).unique().with_columns(number).filter(pl.col("taxon").is_in(taxa))
            for rows in read_rows(table, columns)
        ]
    members = pl.concat(parts).unique()
    if shared := members.filter(pl.col("protein").is_duplicated())["protein"].unique().to_list():
        raise InputError(
            f"{gaf} has proteins of more than one taxon ({examples(sorted(shared))}). "
            "Make TRUTH a folder with a file for each species."
        )
    return members
