"""Matches the ids in users' data to an ontology, and reports what did not match."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hierfast.errors import InputError, counted, examples
from hierfast.ontology.ontology import Ontology
from hierfast.ontology.relation import Indices

logger = logging.getLogger(__name__)


def report_matches(
    ontology: Ontology,
    ids: Sequence[str],
    places: Indices,
    uses: NDArray[np.integer],
    *,
    unit: str,
    fate: str,
    source: str = "The scores",
) -> None:
    """Log the `ids` that were remapped or not found, and refuse if most were not found.

    `places` is ``ontology.locate(ids)``. Each id stands in `uses` rows or columns,
    as `unit` calls them, and `fate` says what happens to those without a term.
    """
    lost = np.flatnonzero(places < 0).tolist()
    n_lost = int(uses[lost].sum())
    if 2 * n_lost > uses.sum():
        raise InputError(
            f"{source}: {n_lost:,} of {counted(int(uses.sum()), unit)} name no term "
            f"of the ontology "
            f"({examples([repr(ids[i]) for i in lost])}), whose ids look like "
            f"{ontology.terms[0]!r}. Check that this is the right ontology, and that the data "
            "names its terms by id."
        )
    moved = [i for i, at in enumerate(places.tolist()) if at >= 0 and ontology.terms[at] != ids[i]]
    if moved:
        logger.warning(
            "%s: remapped %s from an alternative or replaced id: %s",
            source,
            counted(int(uses[moved].sum()), unit),
            examples([f"{ids[i]} -> {ontology.terms[places[i]]}" for i in moved]),
        )
    if n_lost:
        logger.warning(
            "%s: %s %s with an obsolete or unknown id: %s",
            source,
            fate,
            counted(n_lost, unit),
            examples([ids[i] for i in lost]),
        )
