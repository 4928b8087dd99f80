"""Labels and the hierarchy."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from hierfast.errors import InputError, examples
from hierfast.ontology import Ontology


def annotated_aspects(labels: Any, ontology: Ontology) -> Any:
    """Protein x aspect code: whether the boolean `labels` over ``ontology.terms`` have any."""
    aspects, codes = ontology.aspect_codes
    return labels @ (codes[:, None] == np.arange(len(aspects)))


def no_shared_protein(scored: Collection[str], annotated: Collection[str]) -> InputError:
    return InputError(
        f"The scores ({examples(scored) or 'none'}) and the truth ({examples(annotated)}) "
        "share no protein. Use the same ids in both."
    )
