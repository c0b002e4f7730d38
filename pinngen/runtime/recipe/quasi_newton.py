"""Steps along a learned Newton direction, with a line search for the strong Wolfe conditions."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from pinngen.runtime.recipe.objective import Evaluation, Objective
from pinngen.runtime.recipe.stage import RecipeStage, not_finite

WOLFE_DECREASE, WOLFE_CURVATURE = 1e-4, 0.9


class LinePoint(NamedTuple):
    length: float
    slope: float
    found: Evaluation


def cubic_minimum(low: LinePoint, high: LinePoint) -> float:
    """Between two points of a line and clear of both; the middle if no cubic has one there."""
    width = high.length - low.length
    mixed = low.slope + high.slope - 3 * (high.found.loss - low.found.loss) / width
    square = mixed * mixed - low.slope * high.slope
    root = math.copysign(math.sqrt(square), width) if 0 <= square < math.inf else math.nan
    below = high.slope - low.slope + 2 * root
    share = 1 - (high.slope + root - mixed) / below if below else math.nan
    return low.length + width * (min(max(share, 0.1), 0.9) if math.isfinite(share) else 0.5)


def wolfe_search(
    objective: Objective, start: Evaluation, direction: Tensor, length: float, evaluations: int
) -> LinePoint:
    """The lowest point with enough decrease; the start if there is none."""
    first = low = LinePoint(0.0, float(start.gradient @ direction), start)
    high = None
    for _ in range(evaluations if first.slope < 0 else 0):
        found = objective.evaluate(start.weights + length * direction)
        point = LinePoint(length, float(found.gradient @ direction), found)
        enough = found.loss <= start.loss + WOLFE_DECREASE * length * first.slope
        if not (enough and found.loss < low.found.loss):
            high = point
        elif abs(point.slope) <= -WOLFE_CURVATURE * first.slope:
            return point
        else:
            low, high = point, low if point.slope * (length - low.length) >= 0 else high
        if high and math.isclose(high.length, low.length):
            break
        length = cubic_minimum(low, high) if high else 3 * length
    return low


@dataclass(frozen=True)
class QuasiNewton(RecipeStage):
    line_search: int  # evaluations of the loss in one step, at most
    tolerance: float  # on the loss's relative decrease in one step

    @abstractmethod
    def newton_move(self, gradient: Tensor, model: dict[str, Any]) -> Tensor:
        """The inverse Hessian, as far as `model` knows it, times the gradient."""

    @abstractmethod
    def learn(self, model: dict[str, Any], move: Tensor, change: Tensor, curvature: float) -> None:
        """`change` is the gradient's; `curvature` is what the model expected of `move @ change`."""

    def advance(
        self, objective: Objective, memory: dict[str, Any], step: int
    ) -> tuple[Evaluation, str]:
        if self.renew(objective, step):
            objective.use()
            memory["here"] = vars(objective.evaluate(objective.weights))
        here, model = Evaluation(**memory["here"]), memory.setdefault("model", {})
        if not math.isfinite(here.loss):
            return here, not_finite(objective, here)
        while True:
            direction = -self.newton_move(here.gradient, model) if model else -here.gradient
            length = 1.0 if model else 1 / max(1.0, float(here.gradient.abs().sum()))
            length, _, there = wolfe_search(objective, here, direction, length, self.line_search)
            if length:
                break
            if not model:
                return here, f"{self.line_search} trials along the gradient found no lower loss"
            model.clear()
        move, change = length * direction, there.gradient - here.gradient
        if move @ change > 0:
            self.learn(model, move, change, -length * float(move @ here.gradient))
        objective.weights, memory["here"] = there.weights, vars(there)
        return there, self.settled(here.loss, there.loss, self.tolerance)
