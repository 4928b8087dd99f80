"""Fusion by a sum of kernels, one for each source."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.optimize import nnls
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.utils import gen_batches

from hierfast.errors import InputError
from hierfast.io.features import Features
from hierfast.labelled import places_of
from hierfast.learn.base import Doubles
from hierfast.learn.by_id import Source, by_source
from hierfast.learn.fusion.sources import SourceTransformer, UnitRows, source_weights
from hierfast.learn.labels import label_matrix
from hierfast.learn.rows import Ids
from hierfast.learn.tasks import one_blas_thread
from hierfast.methods.method import require_choice

MAX_CELLS = 1_000_000_000
_BLOCK_CELLS = 1 << 22
_DIAGONAL_ROWS = 128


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
            self.scaling = UnitRows(source, proteins)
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
        rows = places_of(proteins, self.source.proteins) if is_given else self.scaling(proteins)
        batches = gen_batches(len(proteins), _DIAGONAL_ROWS)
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
        yield from gen_batches(len(ids), max(_BLOCK_CELLS // len(self.proteins_), 1))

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
