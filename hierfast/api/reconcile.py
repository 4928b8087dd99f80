"""Make scores consistent."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from hierfast.api.arrays import is_instance, unwrap
from hierfast.errors import InputError
from hierfast.methods import Method, get_method
from hierfast.methods.dense import DenseSweep, Matrix, result_dtype, working_dtype
from hierfast.methods.method import Job
from hierfast.ontology import Ontology


def reconcile(
    scores: Any,
    ontology: Ontology,
    method: str | Method = "isotonic",
    *,
    terms: Iterable[str] | None = None,
    out: Any = None,
    n_jobs: int | None = None,
    **parameters: Any,
) -> Any:
    """Make `scores` obey the hierarchy: no term ends above any of its ancestors."""
    method = get_method(method, **parameters)
    given = unwrap(scores)
    values = given.values
    job = Job(ontology, given.plan(ontology, terms), working_dtype(values.dtype))
    steps = job.steps_of(method)
    sweep = DenseSweep(job, values, given.proteins, method.any_range, n_jobs)
    if out is None:
        result = np.empty_like(values, result_dtype(values.dtype))
        sweep.run(steps, result, cost=method.cost)
        return given.wrap(result)
    sweep.run(steps, out, cost=method.cost)
    return out
