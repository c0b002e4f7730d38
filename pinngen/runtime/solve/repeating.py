"""Solves on one mesh for many values of the constants, so that solutions vary smoothly."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from pinngen.runtime.control.session import Candidate
from pinngen.runtime.problem.model import Model

Constants = Mapping[str, float]


class FixedMesh(Protocol):
    @property
    def shadow(self) -> Model:
        """Of the solution that the mesh was made for."""

    def adapt(self, values: Constants, tolerance: float) -> Candidate | None:
        """Make a mesh for these values, and give the solution that it was made for."""

    def solution(self, values: Constants) -> Model | None: ...

    def banded(self, values: Constants, moves: Sequence[Constants]) -> Model | None:
        """The solution, with a band from its changes over these independent deviations."""
