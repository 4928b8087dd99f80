"""The interface of csrc/sweeps, which every sweeps_<instruction set>_<bits> module has."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hierfast.ontology import Relation
from hierfast.ontology.plan import Plan

class Step: ...

class DenseDriver(Protocol):
    def run(self, scores: NDArray[Any], out: NDArray[Any] | None, first_protein: int) -> bool: ...

class SparseDriver(Protocol):
    def run(
        self,
        indptr: NDArray[np.int64],
        indices: NDArray[np.int32],
        scores: NDArray[Any],
        first_protein: int,
        counts: NDArray[np.int64],
        out_indices: NDArray[np.int32],
        out_scores: NDArray[Any],
    ) -> tuple[int, int]: ...

class Sweeps(Protocol):
    def DenseDriver(
        self,
        plan: Plan,
        steps: Sequence[Step],
        low: float,
        high: float,
        streaming: bool,
        tile_bytes: int,
    ) -> DenseDriver: ...
    def SparseDriver(self, plan: Plan, steps: Sequence[Step], unscored: bool) -> SparseDriver: ...
    def TopDown(self) -> Step: ...
    def BottomUp(self) -> Step: ...
    def Blend(self, w: float) -> Step: ...
    def MostSpecific(self) -> Step: ...
    def CountViolations(self, counts: NDArray[np.int64]) -> Step: ...
    def And(self) -> Step: ...
    def Or(self) -> Step: ...
    def TruePath(
        self,
        w: float | None,
        threshold: NDArray[Any] | None,
        accuracy: NDArray[Any] | None,
        descendants: bool,
    ) -> Step: ...
    def TruePathTau(self, tau: float) -> Step: ...
    def HBayes(self, costs: NDArray[Any], conditional: bool) -> Step: ...
    def Project(
        self, weights: NDArray[np.float64], exact: bool, logits: bool, labels: bool
    ) -> Step: ...
    def PassMessages(
        self,
        network: Any,
        evidence: NDArray[np.float64],
        slots: NDArray[np.int32],
        max_rounds: int,
        tolerance: float,
        record: NDArray[np.float64] | None,
    ) -> Step: ...
    def Mix(self, members: Sequence[Sequence[Step]], weights: NDArray[np.float64]) -> Step: ...
    def UserRule(
        self, compiled: Any, related: Relation, depths: NDArray[np.int32], upwards: bool
    ) -> Step: ...
