"""Progress bars for those who ask with ``verbose``."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def shown(
    items: Iterable[Item], verbose: int, unit: str, total: int | None = None
) -> Iterable[Item]:
    """`items`, counted in `unit` on standard error if `verbose`."""
    if not verbose:
        return items
    from tqdm import tqdm

    return tqdm(items, total=total, unit=f" {unit}")
