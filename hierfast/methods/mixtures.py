"""Methods that learn, for each term, how to weigh the results of other methods."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hierfast.core.containers import Doubles
from hierfast.core.sweep import Job, Sweep
from hierfast.errors import InputError
from hierfast.methods.learned import LearnedMethod
from hierfast.methods.method import Method, Record, get_method, parameter

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step
    from hierfast.methods.evidence import HeldOut


_FOLDS = 3
_LEAST_POSITIVES = 5
_BATCH_SCORES = 1 << 20


@dataclass(frozen=True, eq=False)
class MixtureModel:
    """`weights` has a column for each of `members`.

    It has a row for each of `terms`, and a last one for any other term.
    """

    terms: tuple[str, ...]
    members: tuple[Method, ...]
    weights: Doubles


@dataclass(frozen=True, kw_only=True)
class _Mixture(LearnedMethod):
    """``sum(weights[i, m] * q_m[i])`` over the results of `methods`, then the projection."""

    methods: Sequence[str | Method] = parameter(
        ("isotonic", "htd", "max", "tpr-w", "and", "or", "bplr"),
        "The methods to weigh, comma-separated.",
    )

    def __post_init__(self) -> None:
        given = self.methods
        names = given.replace(",", " ").split() if isinstance(given, str) else given
        if not isinstance(names, Sequence) or not names:
            raise InputError(f"methods is {given!r}. Give a list of names or method objects.")
        object.__setattr__(self, "methods", tuple(names))
        members = list(map(get_method, names))
        if self.model is not None and list(map(repr, members)) != list(
            map(repr, self.model.members)
        ):
            raise InputError(f"The methods of a fitted {self.name!r} cannot change. Fit a new one.")

    @abstractmethod
    def _weigh(self, errors: Doubles, n_positive: Doubles) -> Doubles:
        """Weights for some terms, from each one's summed products of the members' errors."""

    @property
    def relative_cost(self) -> int:
        return super().relative_cost + sum(
            get_method(member).relative_cost for member in self.methods
        )

    @property
    def overhead(self) -> int:
        return 0 if self.model is None else sum(it.overhead for it in self.model.members)

    def learn(self, held: HeldOut) -> MixtureModel:
        if len(held) < _FOLDS:
            raise InputError(f"{self.name} needs {_FOLDS} proteins or more, not {len(held)}.")
        errors = np.zeros((len(held.terms), len(self.methods), len(self.methods)))
        n_positive, aspects = np.zeros(len(held.terms)), held.aspects[held.slots]
        for members, batch in self._cross_fitted(held):
            counted, truth = batch.annotated.T[aspects], held.by_slot(batch.labels, held.slots)
            scores = batch.dense_scores()
            results = (
                Sweep(scores, held.ontology, held.plan.columns, n_jobs=held.n_jobs).apply(member)
                for member in members
            )
            misses = np.array([(held.by_slot(q, held.slots) - truth) * counted for q in results])
            errors += np.einsum("atp,btp->tab", misses, misses)
            n_positive += (truth & counted).sum(axis=1)
        weights = np.empty((len(errors) + 1, len(self.methods)))
        weights[-1] = self._weigh(errors.sum(axis=0, keepdims=True), n_positive[:1])
        for aspect in np.unique(aspects):
            rows = np.flatnonzero(aspects == aspect)
            weights[rows] = self._weigh(errors[rows], n_positive[rows])
        return MixtureModel(held.terms, self._members(held), weights)

    def _members(self, held: HeldOut) -> tuple[Method, ...]:
        members = map(get_method, self.methods)
        return tuple(it.fitted(held) if isinstance(it, LearnedMethod) else it for it in members)

    def _cross_fitted(self, held: HeldOut) -> Iterator[tuple[tuple[Method, ...], HeldOut]]:
        """Batches of proteins, each with members that were fitted without them."""
        folds, step = np.arange(len(held)) % _FOLDS, _BATCH_SCORES // len(held.plan.columns) + 1
        for fold in range(_FOLDS):
            members = self._members(held.take(np.flatnonzero(folds != fold)))
            rows = np.flatnonzero(folds == fold)
            for start in range(0, len(rows), step):
                yield members, held.take(rows[start : start + step])

    def _step(self, job: Job, slots: NDArray[np.int32], record: Record | None) -> Step:
        rows = np.full(len(job.plan.slots) + 1, -1)
        rows[slots] = np.arange(len(slots))
        members = [member.recording_steps(job, record) for member in self.model.members]
        return job.kernels.Mix(members, self.model.weights[rows[:-1]])


@dataclass(frozen=True, kw_only=True)
class SelectPerTerm(_Mixture):
    """Test and select: each term takes the method with the least held-out squared error.

    A term with under 5 positives takes the best method of its aspect. Valentini (2014),
    section 5.2.

    Parameters
    ----------
    methods : sequence of str or Method
        Those that learn are judged by 3-fold cross-validation, then fitted on everything.
    """

    name = "test-and-select"

    def _weigh(self, errors: Doubles, n_positive: Doubles) -> Doubles:
        own = errors.diagonal(axis1=1, axis2=2)
        best = np.where(n_positive < _LEAST_POSITIVES, own.sum(axis=0).argmin(), own.argmin(axis=1))
        return np.asarray(np.eye(len(self.methods))[best])


@dataclass(frozen=True, kw_only=True)
class MetaIntegration(_Mixture):
    """The weighted mean of `methods` with the least held-out squared error in each aspect.

    The weights are not negative and sum to 1. Valentini (2014) leaves this as an open
    problem. `methods` is as in `SelectPerTerm`.
    """

    name = "meta-integration"

    def _weigh(self, errors: Doubles, n_positive: Doubles) -> Doubles:
        from scipy.optimize import nnls

        values, vectors = np.linalg.eigh(errors.sum(axis=0))
        root = np.sqrt(values.clip(0) / max(values[-1], 1e-300))[:, None] * vectors.T
        # The error is quadratic in the weights' sum, so asking for 1 only loosely just scales them.
        weights = nnls(np.vstack([root, np.ones(len(root))]), np.eye(len(root) + 1)[-1])[0]
        return np.asarray(weights / weights.sum())
