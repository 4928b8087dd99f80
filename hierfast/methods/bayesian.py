"""Methods that give each term's posterior probability in a Bayesian network."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from hierfast.core.checks import require_fraction
from hierfast.core.sweep import Job
from hierfast.errors import InputError
from hierfast.methods.learned import TermwiseMethod, TrainingSet
from hierfast.methods.method import Record, parameter

if TYPE_CHECKING:
    from hierfast._kernels.protocol import Step
    from hierfast.methods.belief_network import BayesianModel

_MAX_ROUNDS = 1000


def _require_rounds(name: str, value: object) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) <= _MAX_ROUNDS):
        raise InputError(f"{name} is {value!r}. Give a whole number from 1 to {_MAX_ROUNDS}.")


@dataclass(frozen=True, kw_only=True)
class BayesNet(TermwiseMethod):
    """BAYES NET-ENS: the marginals of ``prior(y) * product(density(p[i] | y[i]))``.

    The prior is upward: a term holds if any child does, and otherwise at a counted
    rate. The densities are Gaussian on the logit. Belief propagation gives the marginals,
    exactly on trees. Valentini (2014), equations 7 to 9.

    Parameters
    ----------
    model : object, optional
        What `fit` has learned. Leave it out.
    max_rounds : int
        The most rounds of messages for a protein.
    tolerance : float
        A protein stops once a round moves none of its probabilities by more than this.
    """

    name = "bayes-net"
    _downward: ClassVar[bool] = False
    _evidence: ClassVar[Literal["gaussian", "laplace", "logistic"]] = "gaussian"
    _networks: ClassVar[Literal["components", "blankets", "nearest"]] = "components"

    max_rounds: int = parameter(
        100, "The most rounds of messages for a protein.", check=_require_rounds
    )
    tolerance: float = parameter(
        1e-4, "A protein stops once no probability moves by more than this.", check=require_fraction
    )

    @property
    def overhead(self) -> int:
        return 0 if self.model is None else 2 * self.max_rounds * len(self.model.prior.terms)

    def learn(self, data: TrainingSet) -> BayesianModel:
        from hierfast.methods import belief_network as network  # which imports SciPy

        neighbourhoods = getattr(network, self._networks)
        prior = network.LabelPrior.fit(data, neighbourhoods, negated=self._downward)
        curves = getattr(network, self._evidence)(data)
        return network.BayesianModel(data.terms, prior, curves.rows())

    def _step(self, job: Job, slots: NDArray[np.int32], record: Record | None) -> Step:
        return job.kernels.PassMessages(
            self.model.prior, self.model.evidence, slots, self.max_rounds, self.tolerance, record
        )


@dataclass(frozen=True, kw_only=True)
class HierMB(BayesNet):
    """HIER-MB: `BayesNet` for each term on its Markov blanket, with the rates counted there.

    Valentini (2014), section 5.2.

    Parameters
    ----------
    model, max_rounds, tolerance : optional
        As in `BayesNet`.
    """

    name = "hier-mb"
    _networks = "blankets"


@dataclass(frozen=True, kw_only=True)
class HierBFS(BayesNet):
    """HIER-BFS: as `HierMB`, on the first 30 terms of a breadth-first search from the term.

    Parameters
    ----------
    model, max_rounds, tolerance : optional
        As in `BayesNet`.
    """

    name = "hier-bfs"
    _networks = "nearest"


@dataclass(frozen=True, kw_only=True)
class BPAL(BayesNet):
    """As `BayesNet`, with asymmetric Laplace densities and a downward prior.

    A term fails if any parent does, and otherwise holds at a counted rate. Valentini
    (2014), section 6.3.

    Parameters
    ----------
    model, max_rounds, tolerance : optional
        As in `BayesNet`.
    """

    name = "bpal"
    _downward = True
    _evidence = "laplace"


@dataclass(frozen=True, kw_only=True)
class BPALF(BayesNet):
    """`BPAL` with the edges flipped: the prior is upward.

    Parameters
    ----------
    model, max_rounds, tolerance : optional
        As in `BayesNet`.
    """

    name = "bpalf"
    _evidence = "laplace"


@dataclass(frozen=True, kw_only=True)
class BPLR(BayesNet):
    """As `BPAL`, with a logistic fit's log-odds, minus the term's prior ones, as the evidence.

    Parameters
    ----------
    model, max_rounds, tolerance : optional
        As in `BayesNet`.
    """

    name = "bplr"
    _downward = True
    _evidence = "logistic"


@dataclass(frozen=True, kw_only=True)
class BPLRF(BayesNet):
    """`BPLR` with the edges flipped: the prior is upward.

    Parameters
    ----------
    model, max_rounds, tolerance : optional
        As in `BayesNet`.
    """

    name = "bplrf"
    _evidence = "logistic"
