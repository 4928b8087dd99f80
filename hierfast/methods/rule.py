"""Reconcilers whose steps are the user's own functions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hierfast.core.sweep import Job
from hierfast.errors import InputError
from hierfast.methods.method import Method

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step


@dataclass(frozen=True)
class Rule(Method):
    """A method of your own, as plain functions that Numba can compile.

    Each function takes a term's score and an array of the results of its related
    terms, and returns the term's result, from 0 to 1. A term with no related terms
    keeps its score. A top-down minimum follows, so the outcome is always consistent.

    On sparse input, a term with nothing stored at or below it stays 0.

    Parameters
    ----------
    bottom_up : function, optional
        ``f(score, children)``, run from the leaves up. If the second parameter is
        called ``descendants``, it gets all of them. An optional third gets how many
        levels of depth each related term is away.
    top_down : function, optional
        ``f(score, parents)``, or ``ancestors``, run afterwards from the roots down.

    Examples
    --------
    >>> import hierfast as hf
    >>> def halfway(score, children):
    ...     return max(score, (score + children.max()) / 2)
    >>> toy = hf.Ontology.from_edges([("a", "b"), ("a", "c")])
    >>> hf.reconcile([0.25, 0.75, 0.1], toy, hf.Rule(bottom_up=halfway))
    array([0.5, 0.5, 0.1])
    """

    bottom_up: Callable[..., float] | None = None
    top_down: Callable[..., float] | None = None

    def __post_init__(self) -> None:
        given = [rule for rule in (self.bottom_up, self.top_down) if rule is not None]
        if not given or not all(map(callable, given)):
            raise InputError("A Rule needs a function for bottom_up, for top_down or for both.")

    @property
    def relative_cost(self) -> int:
        return 32

    def steps(self, job: Job) -> list[Step]:
        from hierfast.methods.compiler import compile_rule

        depths = job.ontology.depths[job.plan.term_indices]
        steps = []
        for function, near, far in [
            (self.bottom_up, "children", "descendants"),
            (self.top_down, "parents", "ancestors"),
        ]:
            if function:
                compiled, parameter = compile_rule(function, job.dtype)
                related = getattr(job.plan, far if parameter == far else near)
                steps.append(job.kernels.UserRule(compiled, related, depths, near == "children"))
        return [*steps, job.kernels.TopDown()]
