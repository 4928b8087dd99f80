"""Methods that learn, for each term, how to weigh the results of other methods."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hierfast.core.batches import row_slices
from hierfast.core.containers import Doubles, as_dense
from hierfast.core.sweep import Job, Sweep, working_dtype
from hierfast.errors import InputError
from hierfast.methods.learned import TermwiseMethod, TrainingSet
from hierfast.methods.method import Method, Record, get_method, parameter

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step

_FOLDS = 3
_MIN_POSITIVES = 5
_BATCH_SCORES = 1 << 20


@dataclass(frozen=True, eq=False)
class MixtureModel:
    """The fitted `members`, and their weights.

    `weights` has a column for each member, a row for each of `terms`, and a last row for any
    other term.
    """

    terms: tuple[str, ...]
    members: tuple[Method, ...]
    weights: Doubles


@dataclass(frozen=True, kw_only=True)
class _Mixture(TermwiseMethod):
    """``sum(weights[i, m] * q_m[i])`` over the results of `methods`, then the projection."""

    methods: Sequence[str | Method] = parameter(
        ("isotonic", "htd", "max", "tpr-w", "and", "or", "bplr"),
        "The methods to weigh, comma-separated.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.methods
        names = given.replace(",", " ").split() if isinstance(given, str) else given
        if not isinstance(names, Sequence) or not names:
            raise InputError(f"methods is {given!r}. Give a list of names or method objects.")
        object.__setattr__(self, "methods", tuple(names))
        members = tuple(map(get_method, names))
        if self.model is not None and repr(members) != repr(self.model.members):
            raise InputError(f"The methods of a fitted {self.name!r} cannot change. Fit a new one.")

    @abstractmethod
    def _weigh(self, errors: Doubles, n_positive: Doubles) -> Doubles:
        """Return the weights of some terms, from each one's Gram matrix of the members' errors."""

    @property
    def relative_cost(self) -> int:
        return super().relative_cost + sum(get_method(it).relative_cost for it in self.methods)

    @property
    def overhead(self) -> int:
        return 0 if self.model is None else sum(it.overhead for it in self.model.members)

    def learn(self, data: TrainingSet) -> MixtureModel:
        if len(data) < _FOLDS:
            raise InputError(f"{self.name} needs {_FOLDS} proteins or more, not {len(data)}.")
        errors = np.zeros((len(data.terms), len(self.methods), len(self.methods)))
        n_positive, aspects = np.zeros(len(data.terms)), data.aspects[data.slots]
        for members, batch in self._cross_fitted(data):
            counted, truth = batch.annotated.T[aspects], data.by_slot(batch.labels, data.slots)
            scores = np.asarray(as_dense(batch.scores), working_dtype(batch.scores.dtype))
            results = (
                Sweep(scores, data.ontology, data.plan.columns, n_jobs=data.n_jobs).apply(member)
                for member in members
            )
            residuals = np.array([(data.by_slot(q, data.slots) - truth) * counted for q in results])
            errors += np.einsum("atp,btp->tab", residuals, residuals)
            n_positive += (truth & counted).sum(axis=1)
        weights = np.empty((len(errors) + 1, len(self.methods)))
        weights[-1] = self._weigh(errors.sum(axis=0, keepdims=True), n_positive[:1])
        for aspect in np.unique(aspects):
            rows = np.flatnonzero(aspects == aspect)
            weights[rows] = self._weigh(errors[rows], n_positive[rows])
        return MixtureModel(data.terms, self._members(data), weights)

    def _members(self, data: TrainingSet) -> tuple[Method, ...]:
        members = map(get_method, self.methods)
        return tuple(it.fitted(data) if isinstance(it, TermwiseMethod) else it for it in members)

    def _cross_fitted(self, data: TrainingSet) -> Iterator[tuple[tuple[Method, ...], TrainingSet]]:
        """Yield batches of proteins, each with members that were fitted without them."""
        from hierfast.core.folds import Folds  # not needed by `import hierfast`

        # Unlike `cross_predict`, this never holds every member's results for all proteins.
        step = _BATCH_SCORES // len(data.plan.columns) + 1
        for train, test in Folds(np.arange(len(data)) % _FOLDS):
            members = self._members(data.take(train))
            for rows in row_slices(len(test), step=step):
                yield members, data.take(test[rows])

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
    model : object, optional
        What `fit` has learned. Leave it out.
    methods : sequence of str or Method
        Those that learn are judged by 3-fold cross-validation, then fitted on everything.
    """

    name = "test-and-select"

    def _weigh(self, errors: Doubles, n_positive: Doubles) -> Doubles:
        own = errors.diagonal(axis1=1, axis2=2)
        best = np.where(n_positive < _MIN_POSITIVES, own.sum(axis=0).argmin(), own.argmin(axis=1))
        return np.asarray(np.eye(len(self.methods))[best])


@dataclass(frozen=True, kw_only=True)
class MetaIntegration(_Mixture):
    """The weighted mean of `methods` with the least held-out squared error in each aspect.

    The weights are not negative and sum to 1. Valentini (2014) leaves this as an open
    problem.

    Parameters
    ----------
    model : object, optional
        What `fit` has learned. Leave it out.
    methods : sequence of str or Method
        As in `SelectPerTerm`.
    """

    name = "meta-integration"

    def _weigh(self, errors: Doubles, n_positive: Doubles) -> Doubles:
        from scipy.optimize import nnls

        values, vectors = np.linalg.eigh(errors.sum(axis=0))
        root = np.sqrt(values.clip(0) / max(values[-1], 1e-300))[:, None] * vectors.T
        # The last row asks for a sum of 1. Missing that sum scales the weights, but keeps their
        # ratios, because the error is quadratic in them.
        weights = nnls(np.vstack([root, np.ones(len(root))]), np.eye(len(root) + 1)[-1])[0]
        return np.asarray(weights / weights.sum())
