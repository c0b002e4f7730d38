"""One optimiser's turn in a recipe."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from pinngen.runtime.recipe.objective import Evaluation, Objective


def not_finite(objective: Objective, found: Evaluation) -> str:
    squares = objective.mean_squares(found)
    names = [name for name, value in squares.items() if not math.isfinite(value)]
    return f"{names[0] if names else 'the loss'} is not finite"


@dataclass(frozen=True)
class RecipeStage(ABC):
    steps: int
    resample: int  # new points after this many steps; 0 for never

    @property
    def name(self) -> str:
        return type(self).__name__

    def length(self, objective: Objective) -> int:
        return self.steps

    def renew(self, objective: Objective, step: int) -> bool:
        """Draw new points if they are due. True if this step's points are new to the stage."""
        if due := bool(self.resample and step and step % self.resample == 0):
            objective.redraw()
        return due or not step

    @abstractmethod
    def advance(
        self, objective: Objective, memory: dict[str, Any], step: int
    ) -> tuple[Evaluation, str]:
        """Move `objective.weights` by one step. Returns the loss, and the reason to stop if any."""

    @staticmethod
    def settled(before: float, after: float, tolerance: float) -> str:
        slow = before - after <= tolerance * before
        return f"a step cut the loss by less than {tolerance:g} of it" if slow else ""
