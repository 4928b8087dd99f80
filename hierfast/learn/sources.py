"""Sources of data in which an estimator looks proteins up by id, and their fusion.

An estimator here holds its `Features` and `Network` objects as a parameter, and its `X` is a
list of protein ids. Before learning, sources can be fused into one network, matrix or kernel.
"""

from __future__ import annotations

import logging
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial, reduce
from numbers import Real
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import nnls
from scipy.sparse import csr_array, hstack, issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hierfast.core.batches import row_slices
from hierfast.core.checks import require_choice
from hierfast.core.containers import (
    Doubles,
    Features,
    Mask,
    Matrix,
    Network,
    Positions,
    check_unique,
    take,
)
from hierfast.core.parallel import one_blas_thread
from hierfast.core.protein_ids import ProteinIndex, report_unmatched, unite_ids
from hierfast.core.ranking import row_indices, with_values
from hierfast.errors import InputError, examples
from hierfast.learn.base import (
    HierarchicalEstimator,
    Ids,
    Labels,
    label_matrix,
    protein_ids,
    row_names,
)
from hierfast.learn.scaling import column_statistics, unit_rows

logger = logging.getLogger(__name__)

Source = Features | Network
Kernel = str | Callable[[Any, Any], Matrix]

MAX_CELLS = 1_000_000_000

_BLOCK_CELLS = 1 << 22
_DIAGONAL_ROWS = 128
_INDEXES: WeakKeyDictionary[Source, ProteinIndex] = WeakKeyDictionary()
_KERNELS = {"linear": linear_kernel, "rbf": partial(rbf_kernel, gamma=1), "precomputed": None}
_JOINS: Any = {"sum": operator.add, "union": csr_array.maximum, "intersection": csr_array.minimum}


class _TakesIds(BaseEstimator):
    """A mixin that tells scikit-learn that `X` is a vector of text."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.string = True
        tags.input_tags.two_d_array = tags.input_tags.sparse = False
        return tags


class EstimatorById(_TakesIds, HierarchicalEstimator):
    """An estimator whose `X` is a list or a column of protein ids."""

    def _features(self, X: Any, *, reset: bool) -> Any:
        ids = protein_ids(X)
        if reset:
            check_unique(ids.tolist())
        return ids[:, None]


class SourceTransformer(_TakesIds, TransformerMixin, BaseEstimator):
    """The first step of a pipeline whose `X` lists proteins by id.

    A subclass has ``_fit(sources, ids, Y)`` and ``_transform(ids)``, whose arguments are checked.
    """

    sources: Any
    _transform: Callable[..., Matrix | csr_array]

    def fit(self, X: ArrayLike, Y: Labels | None = None) -> Self:
        """Learn how to normalise and weight each source, from the training proteins.

        Parameters
        ----------
        X : array-like of shape (n_proteins,)
            The ids of the training proteins.
        Y : array-like, sparse matrix or Annotations, optional
            Their 0/1 labels, in the order of `X`. Only learned weights need them.

        Returns
        -------
        self
            The fitted transformer.
        """
        ids, sources = protein_ids(X), check_sources(self.sources)
        if (names := row_names(Y)) and ProteinIndex(ids).rename(names) != ids.tolist():
            raise InputError(
                "A pipeline takes the labels in the order of X. Pass Y.align(X), or Y.loc[X]."
            )
        for name, source in sources.items():
            require_overlap(source, f"The source {name!r}", ids)
        self._fit(sources, ids, Y)
        return self

    def transform(self, X: ArrayLike) -> Matrix | csr_array:
        """Look each protein up in the sources.

        Parameters
        ----------
        X : array-like of shape (n_proteins,)
            The ids of the proteins.

        Returns
        -------
        ndarray or csr_array of shape (n_proteins, n_columns)
            The features, which are sparse if any source is, or the dense kernel.
        """
        check_is_fitted(self)
        ids = protein_ids(X)
        warn_if_all_unknown(self.sources.values(), ids)
        return self._transform(ids)


def fuse_networks(
    networks: Mapping[str, Network], how: str = "sum", *, weights: Mapping[str, float] | None = None
) -> Network:
    """Merge several networks into one, over the proteins of all.

    Each is first scaled so that its mean edge has the weight that `weights` gives it, or 1.

    Parameters
    ----------
    networks : dict from name to Network
        The networks, whose proteins may differ.
    how : {"sum", "union", "intersection"}
        An edge gets the sum of its weights, the largest, or the smallest. Where a network
        lacks the edge or its proteins, the weight is 0.
    weights : dict from name to float, optional
        The mean weight of each network's edges. A network with 0 is left out.

    Returns
    -------
    Network
        The fused network.

    Examples
    --------
    >>> one, other = Network([[0, 9], [9, 0]], ["A", "B"]), Network(np.ones((3, 3)), [*"ABC"])
    >>> fuse_networks({"physical": one, "genetic": other}, weights={"genetic": 0.5}).values[0, 1]
    np.float64(1.5)
    """
    if not all(isinstance(source, Network) for source in check_sources(networks).values()):
        raise InputError("Only networks can be fused into one. For features, use LateFusion.")
    require_choice("how", how, *_JOINS)
    proteins, names = unite_ids([it.proteins for it in networks.values()])
    renamed = (
        it if tuple(own) == it.proteins else Network(it.values, own)
        for it, own in zip(networks.values(), names, strict=True)
    )
    weighted = zip(renamed, _source_weights(weights, networks), strict=True)
    scaled = (k * rescale_edges(network.align(proteins).values) for network, k in weighted if k)
    return Network(reduce(_JOINS[how], scaled), proteins)


@dataclass(repr=False, eq=False)
class Concatenation(SourceTransformer):
    """Turns protein ids into the features of all `sources`, side by side.

    Each source's rows are given a length of about 1, so that neither its units nor its width
    matter: dense columns are standardised, and sparse rows are divided by their length. A missing
    value gives 0.

    Parameters
    ----------
    sources : dict from name to Features or Network
        The data on the proteins.
    weights : dict from name to float, optional
        A factor on each source's contribution to the dot products, by default 1.
    """

    sources: Mapping[str, Source] | None = None
    _: KW_ONLY
    weights: Mapping[str, float] | None = None

    def _fit(self, sources: Mapping[str, Source], ids: Ids, Y: Labels | None) -> None:
        self.weights_ = _source_weights(self.weights, sources)
        self.scalings_ = {name: _NormalisedSource(it, ids) for name, it in sources.items()}

    def _transform(self, ids: Ids) -> Matrix | csr_array:
        factors = np.sqrt(self.weights_).tolist()
        parts = [k * scale(ids) for k, scale in zip(factors, self.scalings_.values(), strict=True)]
        if any(map(issparse, parts)):
            return hstack([*map(csr_array, parts)], format="csr")
        return np.hstack(parts)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : object, optional
            Ignored, as the input is ids.

        Returns
        -------
        ndarray of str
            Each column as ``source__feature``.
        """
        check_is_fitted(self)
        names = {source: it.features.names for source, it in self.scalings_.items()}
        return np.array([f"{source}__{it}" for source in names for it in names[source]], object)


@dataclass(repr=False, eq=False)
class KernelSum(SourceTransformer):
    """Turns protein ids into a kernel to the training proteins, for a learner that takes one.

    It is the weighted mean over the `sources` of ``k(x, y) / sqrt(k(x, x) * k(y, y))``, where
    a source that lacks `x` or `y` gives 0. Pavlidis et al. (2002).

    Parameters
    ----------
    sources : dict from name to Features or Network
        The data on the proteins.
    kernel : {"linear", "rbf", "precomputed"}, callable, or dict from name to one of these
        It is applied to two matrices of rows, normalised as by `Concatenation`. "rbf" is
        ``exp(-|x - y|^2)``. A precomputed kernel is `Features` whose names are its proteins.
    weights : dict from name to float, or "alignment"
        Equal by default. "alignment" learns the weights, none negative, whose sum of centred
        kernels is most like the labels' ``Y @ Y.T``. Cortes et al. (2012).

    Attributes
    ----------
    weights_ : dict from name to float
        The weight of each source. They add up to 1.
    """

    sources: Mapping[str, Source] | None = None
    _: KW_ONLY
    kernel: Kernel | Mapping[str, Kernel] = "linear"
    weights: Mapping[str, float] | str | None = None

    def _fit(self, sources: Mapping[str, Source], ids: Ids, Y: Labels | None) -> None:
        self.proteins_ = ids
        self._check_size(ids)
        kernels = by_source(self.kernel, sources, "kernel", "linear")
        with one_blas_thread():
            self.kernels_ = [
                _NormalisedKernel(source, kernel, ids)
                for source, kernel in zip(sources.values(), kernels, strict=True)
            ]
            if isinstance(self.weights, str) and self.weights == "alignment":
                weights = self._alignment_weights(Y)
            else:
                weights = _source_weights(self.weights, sources)
        self.weights_ = dict(zip(sources, (weights / weights.sum()).tolist(), strict=True))

    def _transform(self, ids: Ids) -> Doubles:
        self._check_size(ids)
        total = np.zeros((len(ids), len(self.proteins_)))
        with one_blas_thread():
            for rows in self._batches(ids):
                for kernel, weight in zip(self.kernels_, self.weights_.values(), strict=True):
                    total[rows] += weight * kernel(ids[rows]) if weight else 0
        return total

    def _check_size(self, ids: Ids) -> None:
        if len(ids) * len(self.proteins_) > MAX_CELLS:
            raise InputError(
                f"A kernel of {len(ids):,} by {len(self.proteins_):,} proteins is over the limit "
                f"of {MAX_CELLS:,} cells. Use fewer at a time, or Concatenation or LateFusion."
            )

    def _batches(self, ids: Ids) -> list[slice]:
        return row_slices(len(ids), step=_BLOCK_CELLS // len(self.proteins_))

    def _alignment_weights(self, Y: Any) -> Doubles:
        """Find the non-negative weights whose sum of centred kernels best fits ``Y @ Y.T``.

        The diagonals are left out, or a kernel would gain by making every protein unique. The
        centring is therefore that of Song et al. (2012), which needs only sums over rows.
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


class _NormalisedSource:
    """Looks up a source's rows by id, scaled by `unit_rows`. A protein that it lacks gets zeros.

    Dense columns are standardised over the training `proteins`.
    """

    def __init__(self, source: Source, proteins: Ids) -> None:
        self.features = source.as_features() if isinstance(source, Network) else source
        width = len(self.features.names)
        self.centre, self.scale = np.zeros(width), np.ones(width)
        if not self.features.is_sparse:
            self.centre, self.scale = column_statistics(self._rows(proteins))

    def __call__(self, proteins: Ids) -> Any:
        return unit_rows(self._rows(proteins), self.centre, self.scale)

    def _rows(self, proteins: Ids) -> Any:
        return take(self.features.values, find_rows(self.features, proteins), fill=np.nan)


class _NormalisedKernel:
    """One source's ``k(x, y) / sqrt(k(x, x) * k(y, y))``, where `y` is a training protein."""

    def __init__(self, source: Source, kernel: Kernel, proteins: Ids) -> None:
        if not callable(kernel):
            require_choice("kernel", kernel, *_KERNELS)
        self.source, self.function = source, kernel if callable(kernel) else _KERNELS[kernel]
        if self.function is not None:
            self.look_up: Callable[[Ids], Any] = _NormalisedSource(source, proteins)
        elif isinstance(source, Network) or source.is_sparse or source.names != source.proteins:
            raise InputError("Give a precomputed kernel as dense Features named by its proteins.")
        else:
            self.look_up = partial(find_rows, source)
        self.rows, self.factors = self._prepare(proteins)

    def __call__(self, proteins: Ids) -> Doubles:
        rows, factors = self._prepare(proteins)
        return np.asarray(self._between(rows, self.rows) * factors[:, None] * self.factors)

    def _prepare(self, proteins: Ids) -> tuple[Any, Doubles]:
        """Return the rows that `_between` takes, and ``1 / sqrt(k(x, x))`` or, if absent, 0."""
        rows = self.look_up(proteins)
        batches = row_slices(len(proteins), step=_DIAGONAL_ROWS)
        diagonal = np.concatenate([self._between(rows[k], rows[k]).diagonal() for k in batches])
        diagonal = np.where(has_data(self.source, proteins) & (diagonal > 0), diagonal, np.inf)
        return rows, diagonal.astype(float) ** -0.5

    def _between(self, rows: Any, others: Any) -> Any:
        if self.function is None:
            return np.nan_to_num(self.source.values[np.ix_(rows, others)])
        return self.function(rows, others)


def check_sources(sources: Any) -> Mapping[str, Source]:
    """Return a user's `sources`, if they are a dictionary of one source or more."""
    given = sources.values() if isinstance(sources, Mapping) else ()
    if not given or not all(isinstance(source, Source) for source in given):
        raise InputError(
            f"sources is {sources!r:.60}. Give a dictionary from names to Features or Networks."
        )
    return dict(sources)


def find_rows(source: Source, proteins: Ids, *, unique: bool = False) -> Positions:
    """Return the row of each of `proteins` in a source, or -1, as `ProteinIndex.find` does."""
    if source not in _INDEXES:
        _INDEXES[source] = ProteinIndex(check_unique(source.proteins))
    return _INDEXES[source].find(proteins, unique=unique)


def has_data(source: Source, proteins: Ids) -> Mask:
    """Return whether a source has anything on each of `proteins`, however it spells their ids."""
    rows = find_rows(source, proteins).tolist()
    return source.has(
        source.proteins[k] if k >= 0 else it for it, k in zip(proteins, rows, strict=True)
    )


def require_overlap(source: Source, name: str, proteins: Ids) -> Mask:
    """Return which of the training `proteins` a source has. Refuse a source that has none."""
    found = has_data(source, proteins)
    if not found.any():
        raise InputError(
            f"{name} has none of the training proteins ({examples(proteins)}). Its ids look like "
            f"{examples(source.proteins)}. Use the same ids in both."
        )
    lacking = proteins[~found].tolist()
    report_unmatched(lacking, f"had no data in {name[0].lower()}{name[1:]}", level=logging.INFO)
    return found


def warn_if_all_unknown(sources: Iterable[Source], proteins: Ids) -> None:
    """Warn if no source has any of `proteins`, whose ids are then probably of another kind."""
    if not any(has_data(source, proteins).any() for source in sources):
        logger.warning("There is no data on any of %s. Check the ids.", examples(proteins))


def by_source(setting: Any, sources: Mapping[str, Source], name: str, default: Any) -> list[Any]:
    """Return a parameter's value for each source, from one value or a dictionary by name."""
    if not isinstance(setting, Mapping):
        return [default if setting is None else setting] * len(sources)
    if unknown := [key for key in setting if key not in sources]:
        raise InputError(
            f"{name} names {examples(unknown)}, but the sources are {examples(sources, 9)}."
        )
    return [setting.get(key, default) for key in sources]


def _source_weights(weights: Any, sources: Mapping[str, Source]) -> Doubles:
    """Return a weight for each source, from a dictionary in which 1 is the default."""
    values = by_source(weights, sources, "weights", 1.0)
    if not (all(isinstance(it, Real) and 0 <= float(it) < np.inf for it in values) and any(values)):
        raise InputError(
            f"weights is {weights!r:.60}. Give a dictionary from the sources' names to numbers "
            "from 0 up, not all of them 0."
        )
    return np.array(values, float)


def rescale_edges(edges: Any, by_degree: bool = False) -> Any:
    """Scale `edges` to a mean weight of 1, first dividing by ``sqrt(d_i * d_j)`` if `by_degree`."""
    weights = edges.data / edges.data.max(initial=0)
    if by_degree:
        roots = np.sqrt(np.bincount(row_indices(edges), weights))
        weights /= np.maximum(roots[row_indices(edges)] * roots[edges.indices], 1e-300)
    weights /= weights.mean() if len(weights) else 1
    return with_values(edges, weights)
