"""Splits proteins into folds that keep related ones together, and predicts each fold.

A *group* is a set of proteins that must be held out together, such as a sequence cluster.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import pairwise
from numbers import Integral
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from hierfast.core.batches import progress
from hierfast.core.checks import require_count
from hierfast.core.containers import Mask, Positions
from hierfast.errors import InputError

Fold = tuple[Positions, Positions]
"""The training rows and the held-out rows."""

Seed: TypeAlias = "int | np.random.RandomState | None"
Prediction = TypeVar("Prediction")


class Splitter(Protocol):
    """A cross-validator of scikit-learn's, such as ``GroupKFold``."""

    def split(self, X: Any, y: Any, groups: Any) -> Iterable[Fold]: ...


CrossValidator = int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]
"""What a ``cv`` parameter takes."""


@dataclass(frozen=True, eq=False)
class Folds:
    """A partition of the rows. Iterating gives the training and held-out rows of each fold.

    `of_row` numbers each row's fold from 0. `training` holds the training rows of those folds
    that do not simply train on all other rows.

    Examples
    --------
    >>> list(Folds(np.arange(3) % 2))
    [(array([1]), array([0, 2])), (array([0, 2]), array([1]))]
    """

    of_row: Positions
    training: Mapping[int, Positions] = field(default_factory=dict)

    @classmethod
    def stratified(
        cls,
        labels: Any,
        n_folds: int,
        groups: ArrayLike | None = None,
        random_state: Seed = 0,
        *,
        shuffle: bool = True,
    ) -> Self:
        """Give each fold about the same fraction of every column of the 0/1 `labels`."""
        from sklearn.utils import check_random_state

        require_count("n_splits", n_folds, 2)
        group = group_numbers(groups, labels.shape[0])
        if (n_groups := group.max() + 1) < n_folds:
            unit = "proteins" if groups is None else "groups"
            raise InputError(f"{n_groups} {unit} cannot fill {n_folds} folds. Ask for fewer.")
        if shuffle:
            group = check_random_state(random_state).permutation(n_groups)[group]
        # Large groups go first, so that small ones can even out what they leave.
        group = np.argsort(np.argsort(-np.bincount(group), kind="stable"))[group]
        return cls(_stratify(group_sums(labels, group), np.bincount(group), n_folds)[group])

    def __len__(self) -> int:
        return int(self.of_row.max()) + 1

    def __getitem__(self, fold: int) -> Fold:
        is_held_out = self.of_row == fold
        return self.training.get(fold, np.flatnonzero(~is_held_out)), np.flatnonzero(is_held_out)

    def __iter__(self) -> Iterator[Fold]:
        return map(self.__getitem__, range(len(self)))


def make_folds(
    cv: CrossValidator, X: Any, labels: Any, groups: ArrayLike | None = None, random_state: Seed = 0
) -> Folds:
    """Turn a user's `cv` into folds that hold out each protein once, together with its group.

    `cv` is a number of stratified folds, a splitter, or pairs of training and held-out rows.
    `labels` is a dense or sparse 0/1 matrix.
    """
    if isinstance(cv, Integral):
        return Folds.stratified(labels, int(cv), groups, random_state)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(f"cv is {cv!r:.60}. Give a number of folds, a splitter, or a list.")
    rows = np.arange(labels.shape[0])
    group = group_numbers(groups, len(rows))
    of_row, training, times_held_out = np.zeros_like(rows), {}, np.zeros_like(rows)
    pairs: Any = cv.split(X, labels, groups) if hasattr(cv, "split") else cv
    for fold, (train, test) in enumerate(pairs):
        train, test = rows[train], rows[test]
        of_row[test] = fold
        np.add.at(times_held_out, test, 1 + np.isin(test, train))
        if groups is not None and np.isin(group[test], group[train]).any():
            raise InputError("cv splits a group. Give a number of folds, or GroupKFold.")
        if not np.array_equal(train, np.delete(rows, test)):
            training[fold] = train
    if (times_held_out != 1).any():
        raise InputError("cv must hold each protein out exactly once. Use K folds.")
    return Folds(of_row, training)


def cross_predict(
    predict: Callable[[Positions, Positions], Prediction], folds: Folds, verbose: int = 0
) -> Prediction:
    """Call ``predict(train, test)`` on each fold, and put the results in the order of the rows.

    `predict` returns an array with a row for each of `test`, or a tuple of such arrays.

    Examples
    --------
    >>> y = np.array([1.0, 2.0, 5.0, 8.0])
    >>> cross_predict(lambda train, test: y[test] - y[train].mean(), Folds(np.arange(4) % 2))
    array([-4., -1.,  0.,  5.])
    """
    results: Any = None
    for train, test in progress(folds, verbose, "folds"):
        found = predict(train, test)
        parts: Any = found if isinstance(found, tuple) else (found,)
        if results is None:
            results = tuple(np.empty((len(folds.of_row), *it.shape[1:]), it.dtype) for it in parts)
        for result, part in zip(results, parts, strict=True):
            result[test] = part
    prediction: Prediction = results if isinstance(found, tuple) else results[0]
    return prediction


def _stratify(counts: Any, sizes: Positions, n_folds: int) -> Positions:
    """Assign each group to a fold, given its size and how many of its proteins have each term.

    This is iterative stratification: the term with the fewest unassigned proteins goes next,
    and each of its groups joins the fold that has the fewest of that term, or else the smallest.
    """
    by_term, unassigned = counts.tocsc(), counts.sum(axis=0)
    fold_counts = np.zeros((n_folds, len(unassigned)), np.int64)
    folds, fold_sizes = np.full(len(sizes), -1), np.zeros(n_folds, np.int64)
    while len(waiting := np.flatnonzero(unassigned)):
        term = waiting[unassigned[waiting].argmin()]
        groups = by_term.indices[by_term.indptr[term] : by_term.indptr[term + 1]]
        for group in groups[folds[groups] < 0].tolist():
            fold = folds[group] = np.lexsort((fold_sizes, fold_counts[:, term]))[0]
            stored = slice(counts.indptr[group], counts.indptr[group + 1])
            fold_counts[fold][counts.indices[stored]] += counts.data[stored]
            unassigned[counts.indices[stored]] -= counts.data[stored]
            fold_sizes[fold] += sizes[group]
    for group in np.flatnonzero(folds < 0).tolist():
        fold = folds[group] = fold_sizes.argmin()
        fold_sizes[fold] += sizes[group]
    return folds


def group_numbers(groups: ArrayLike | None, n_proteins: int) -> Positions:
    """Check a user's `groups` and number them from 0. Without any, each protein is its own."""
    if groups is None:
        return np.arange(n_proteins)
    if np.shape(groups) != (n_proteins,):
        raise InputError(
            f"groups has shape {np.shape(groups)}. Give an id for each of {n_proteins:,} proteins, "
            "in a list, an array or a pandas Series."
        )
    try:
        ids, numbers = np.unique(groups, return_inverse=True)
    except TypeError:  # None or NaN among text
        ids = np.array([np.nan])
    if (ids != ids).any():
        raise InputError("Some proteins have no group. Give each of those an id of its own.")
    if len(ids) == 1:
        raise InputError("1 group leaves nothing to hold out. Give more groups, or none.")
    return numbers


def group_sums(labels: Any, groups: Positions) -> Any:
    """Count the proteins of each group that have each term, as a CSR array."""
    from scipy.sparse import csr_array

    members = csr_array((np.ones(len(groups), np.int32), (groups, np.arange(len(groups)))))
    return members @ csr_array(labels, dtype=bool)


def sample_groups(
    groups: Positions, n_proteins: int, random: np.random.Generator | np.random.RandomState
) -> Mask:
    """Mark about `n_proteins` proteins, by drawing whole groups at random.

    A group that is larger than `n_proteins` is drawn only if it is the smallest of all.
    """
    sizes = np.bincount(groups)
    order = random.permutation(len(sizes))
    order = order[sizes[order] <= max(n_proteins, sizes.min())]
    return np.isin(groups, order[sizes[order].cumsum() - sizes[order] < n_proteins])


def group_batches(groups: Positions, size: int) -> list[Positions]:
    """Split the rows into batches of about `size`, none of which splits a group."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    batch = ((sizes.cumsum() - sizes) // size)[groups[order]]
    return np.split(order, np.flatnonzero(np.diff(batch)) + 1)


def distinct_rows(matrix: Any) -> tuple[Positions, Positions]:
    """Find the equal rows of a dense or sparse `matrix`.

    Returns the index of the first occurrence of each distinct row, in ascending order, and
    each row's index into those, so that ``matrix[firsts][inverse]`` equals `matrix`.
    """
    if hasattr(matrix, "tocsr"):
        matrix = matrix.tocsr(copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        keys = (
            matrix.indices[start:stop].tobytes() + matrix.data[start:stop].tobytes()
            for start, stop in pairwise(matrix.indptr.tolist())
        )
    else:  # digests, as the rows themselves would take as much memory again
        keys = (blake2b(row.tobytes()).digest() for row in matrix)
    first: dict[bytes, int] = {}
    return np.unique([first.setdefault(key, k) for k, key in enumerate(keys)], return_inverse=True)
