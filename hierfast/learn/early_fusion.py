"""Fusion before learning: several sources as one matrix, one network or one kernel."""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import chain
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import nnls
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hierfast.core.batches import row_slices
from hierfast.core.checks import require_choice
from hierfast.core.containers import Doubles, Features, Network, get_indexer
from hierfast.core.parallel import one_blas_thread
from hierfast.errors import InputError
from hierfast.learn.base import Ids, label_matrix, protein_ids, row_names
from hierfast.learn.by_id import (
    Source,
    by_source,
    checked_sources,
    present,
    report_unknown,
    taking_ids,
)
from hierfast.learn.networks.scores import rescaled
from hierfast.learn.scaling import column_statistics, unit_rows

_JOINS = {
    "sum": lambda one, other: one + other,
    "union": lambda one, other: one.maximum(other),
    "intersection": lambda one, other: one.minimum(other),
}

MAX_CELLS = 1_000_000_000
_BLOCK_CELLS = 1 << 22
_DIAGONAL_ROWS = 128


def source_weights(weights: Any, sources: Mapping[str, Source]) -> NDArray[np.float64]:
    """A weight for each source, from a dictionary in which 1 is the default."""
    values = by_source(weights, sources, "weights", 1.0)
    if not (all(isinstance(it, Real) and 0 <= float(it) < np.inf for it in values) and any(values)):
        raise InputError(
            f"weights is {weights!r:.60}. Give a dictionary from the sources' names to numbers "
            "from 0 up, not all of them 0."
        )
    return np.array(values, float)


class NormalisedSource:
    """Looks up a source's rows by id, scaled by `unit_rows`. A protein that it lacks gets zeros.

    Dense columns are standardised over the training `proteins`.
    """

    def __init__(self, source: Source, proteins: Ids) -> None:
        self.features = source.as_features() if isinstance(source, Network) else source
        self.centre, self.scale = (
            np.zeros(len(self.features.names)),
            np.ones(len(self.features.names)),
        )
        if not self.features.is_sparse:
            self.centre, self.scale = column_statistics(self.features.align(proteins).values)

    def __call__(self, proteins: Ids) -> Any:
        return unit_rows(self.features.align(proteins).values, self.centre, self.scale)


class SourceTransformer(TransformerMixin, BaseEstimator):
    """The first step of a pipeline whose `X` lists proteins by id."""

    sources: Any

    def _training_ids(self, X: Any, Y: Any) -> Ids:
        ids = protein_ids(X)
        if row_names(Y) not in ((), tuple(ids)):
            raise InputError(
                "A pipeline takes the labels in the order of X. Pass Y.align(X), or Y.loc[X]."
            )
        for name, source in checked_sources(self.sources).items():
            present(source, f"The source {name!r}", ids)
        return ids

    def _new_ids(self, X: Any) -> Ids:
        check_is_fitted(self)
        ids = protein_ids(X)
        report_unknown(self.sources.values(), ids)
        return ids

    def __sklearn_tags__(self) -> Tags:
        return taking_ids(super().__sklearn_tags__())


def fuse_networks(
    networks: Mapping[str, Network], how: str = "sum", *, weights: Mapping[str, float] | None = None
) -> Network:
    """One network over the proteins of all `networks`.

    Each is first scaled so that its mean edge has the weight that `weights` gives it, or 1.

    Parameters
    ----------
    networks : dict from name to Network
    how : {"sum", "union", "intersection"}
        An edge gets the sum of its weights, the largest, or the smallest. Where a network
        lacks the edge or its proteins, the weight is 0.
    weights : dict from name to float, optional

    Examples
    --------
    >>> one, other = Network([[0, 9], [9, 0]], ["A", "B"]), Network(np.ones((3, 3)), [*"ABC"])
    >>> fuse_networks({"physical": one, "genetic": other}, weights={"genetic": 0.5}).values[0, 1]
    np.float64(1.5)
    """
    if not all(isinstance(source, Network) for source in checked_sources(networks).values()):
        raise InputError("Only networks can be fused into one. For features, use LateFusion.")
    require_choice("how", how, *_JOINS)
    proteins = tuple(dict.fromkeys(chain.from_iterable(it.proteins for it in networks.values())))
    scaled = (
        weight * rescaled(network.align(proteins).values, by_degree=False)
        for network, weight in zip(
            networks.values(), source_weights(weights, networks), strict=True
        )
        if weight
    )
    return Network(reduce(_JOINS[how], scaled), proteins)


class Concatenation(SourceTransformer):
    """Turns protein ids into the features of all `sources`, side by side.

    Each source is normalised by `UnitRows`, so that neither its units nor its width matter.
    The result is sparse if any source is.

    Parameters
    ----------
    sources : dict from name to Features or Network
    weights : dict from name to float, optional
        A factor on a source's share of the dot products; 1 by default.
    """

    def __init__(self, sources: Any = None, *, weights: Mapping[str, float] | None = None) -> None:
        self.sources = sources
        self.weights = weights

    def fit(self, X: Any, Y: Any = None) -> Self:
        ids = self._training_ids(X, Y)
        self.weights_ = source_weights(self.weights, self.sources)
        self.scalings_ = {
            name: NormalisedSource(source, ids) for name, source in self.sources.items()
        }
        return self

    def transform(self, X: Any) -> Any:
        ids, factors = self._new_ids(X), np.sqrt(self.weights_).tolist()
        parts = [k * scale(ids) for k, scale in zip(factors, self.scalings_.values(), strict=True)]
        if any(map(sparse.issparse, parts)):
            return sparse.hstack([*map(sparse.csr_array, parts)], format="csr")
        return np.hstack(parts)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Each column as ``source__feature``."""
        check_is_fitted(self)
        names = [
            f"{key}__{it}" for key, scale in self.scalings_.items() for it in scale.features.names
        ]
        return np.array(names, object)


def _rbf(rows: Any, others: Any) -> Any:
    return rbf_kernel(rows, others, gamma=1)


_KERNELS = {"linear": linear_kernel, "rbf": _rbf, "precomputed": None}


class _Kernel:
    """``k(x, y) / sqrt(k(x, x) * k(y, y))`` to the training `proteins`; 0 if either is lacking."""

    def __init__(self, source: Source, kernel: Any, proteins: Ids) -> None:
        if not callable(kernel):
            require_choice("kernel", kernel, *_KERNELS)
        self.source, self.function = source, kernel if callable(kernel) else _KERNELS[kernel]
        if self.function is not None:
            self.scaling = NormalisedSource(source, proteins)
        elif (
            not isinstance(source, Features) or source.is_sparse or source.names != source.proteins
        ):
            raise InputError("Give a precomputed kernel as dense Features named by its proteins.")
        self.rows, self.factors = self._prepare(proteins)

    def __call__(self, proteins: Ids) -> Doubles:
        rows, factors = self._prepare(proteins)
        return np.asarray(self._between(rows, self.rows) * factors[:, None] * self.factors)

    def _prepare(self, proteins: Ids) -> tuple[Any, Doubles]:
        """What `_between` takes, and each protein's ``1 / sqrt(k(x, x))``."""
        is_given = self.function is None
        rows = get_indexer(self.source.proteins, proteins) if is_given else self.scaling(proteins)
        batches = row_slices(len(proteins), step=_DIAGONAL_ROWS)
        diagonal = np.concatenate([self._between(rows[k], rows[k]).diagonal() for k in batches])
        diagonal = np.where(self.source.has(proteins) & (diagonal > 0), diagonal, np.inf)
        return rows, diagonal.astype(float) ** -0.5

    def _between(self, rows: Any, others: Any) -> Any:
        if self.function is None:
            return np.nan_to_num(self.source.values[np.ix_(rows, others)])
        return self.function(rows, others)


class KernelSum(SourceTransformer):
    """Turns protein ids into a kernel to the training proteins, for a learner that takes one.

    It is the weighted mean over the `sources` of ``k(x, y) / sqrt(k(x, x) * k(y, y))``, where
    a source that lacks `x` or `y` gives 0. Pavlidis et al. (2002).

    Parameters
    ----------
    sources : dict from name to Features or Network
    kernel : {"linear", "rbf", "precomputed"}, callable, or dict from name to one of these
        It is applied to two matrices of rows after `UnitRows`; "rbf" is ``exp(-|x - y|^2)``.
        A precomputed kernel is `Features` whose names are its proteins.
    weights : dict from name to float, or "alignment"
        Equal by default. "alignment" learns the weights, none negative, whose sum of centred
        kernels is most like the labels' ``Y @ Y.T``. Cortes et al. (2012).

    Attributes
    ----------
    weights_ : dict from name to float
        They add up to 1.
    """

    def __init__(self, sources: Any = None, *, kernel: Any = "linear", weights: Any = None) -> None:
        self.sources = sources
        self.kernel = kernel
        self.weights = weights

    def fit(self, X: Any, Y: Any = None) -> Self:
        self.proteins_ = self._training_ids(X, Y)
        self._require_room(self.proteins_)
        kernels = by_source(self.kernel, self.sources, "kernel", "linear")
        with one_blas_thread():
            self.kernels_ = [
                _Kernel(source, kernel, self.proteins_)
                for source, kernel in zip(self.sources.values(), kernels, strict=True)
            ]
            is_learned = isinstance(self.weights, str) and self.weights == "alignment"
            weights = self._aligned(Y) if is_learned else source_weights(self.weights, self.sources)
        self.weights_ = dict(zip(self.sources, (weights / weights.sum()).tolist(), strict=True))
        return self

    def transform(self, X: Any) -> Doubles:
        """The kernel, of shape (n_proteins, n_training_proteins)."""
        ids = self._new_ids(X)
        self._require_room(ids)
        total = np.zeros((len(ids), len(self.proteins_)))
        with one_blas_thread():
            for rows in self._batches(ids):
                for kernel, weight in zip(self.kernels_, self.weights_.values(), strict=True):
                    total[rows] += weight * kernel(ids[rows]) if weight else 0
        return total

    def _require_room(self, ids: Ids) -> None:
        if len(ids) * len(self.proteins_) > MAX_CELLS:
            raise InputError(
                f"A kernel of {len(ids):,} by {len(self.proteins_):,} proteins is over the limit "
                f"of {MAX_CELLS:,} cells. Use fewer at a time, or Concatenation or LateFusion."
            )

    def _batches(self, ids: Ids) -> Iterator[slice]:
        yield from row_slices(len(ids), step=max(_BLOCK_CELLS // len(self.proteins_), 1))

    def _aligned(self, Y: Any) -> Doubles:
        """The diagonals are left out, or a kernel would gain by making every protein unique.

        That takes the centring of Song et al. (2012), which needs only sums over rows.
        """
        ids, n = self.proteins_, len(self.proteins_)
        if Y is None or n < 4 or (labels := label_matrix(Y).astype(float)).shape[0] != n:
            raise InputError("Learned weights need 4 or more proteins, and labels for each.")
        products, sums = np.zeros((len(self.kernels_) + 1,) * 2), []
        for rows in self._batches(ids):
            target = (labels[rows] @ labels.T).toarray()
            blocks = np.stack([*(kernel(ids[rows]) for kernel in self.kernels_), target])
            blocks[:, np.arange(len(target)), np.arange(n)[rows]] = 0
            products += np.tensordot(blocks, blocks, ((1, 2), (1, 2)))
            sums.append(blocks.sum(axis=2))
        row_sums = np.hstack(sums)
        totals = row_sums.sum(axis=1)
        products += (np.outer(totals, totals) / (n - 1) - 2 * row_sums @ row_sums.T) / (n - 2)
        # Any root of the products has the same least squares as the kernels themselves.
        eigenvalues, vectors = np.linalg.eigh(products)
        root = np.sqrt(np.maximum(eigenvalues, 0))[:, None] * vectors.T
        weights = nnls(root[:, :-1], root[:, -1])[0]
        return np.asarray(weights if weights.any() else weights + 1)
