"""Chooses each window's step, order and length from how the last one went."""

import math
from dataclasses import dataclass, replace

from pinngen.runtime.methods.fourier.adams import HIGHEST_ORDER, LOWEST_ORDER, Window
from pinngen.runtime.methods.fourier.spans import FEWEST_STEPS, MOST_STEPS, fitted_degree

AIMED = 0.15  # of the allowed error, which leaves it room to grow within a window
WORTH_CHANGING, MOST_GROWTH, MOST_SHRINKING = 1.1, 3.0, 0.2  # of a step against the last
# A step that failed may have been unstable, which shows only after some steps. The next ones keep
# below this share of it, which rises by the second factor, and then by ever higher powers of it.
BELOW_FAILURE, FORGETTING = 0.85, 1.1
HIGHER_ORDER_COST = 1.1  # in sums, and in stability
STEADY_ORDER = 4  # failures lower the order no further
STARTING_ORDER = FEWEST_STEPS - 2  # at most, so that some steps of a first window check its start
SETTLED_WINDOWS = 6  # in which the step has not doubled


@dataclass(frozen=True)
class Pace:
    step: float  # that is wanted next
    order: int
    spacing: float = math.nan  # of the history
    ceiling: float = math.inf
    calm: int = 0  # windows since a step failed
    growing: bool = True  # the step would have grown by more, so the window should be short
    failures: int = 0  # in a row
    steady: int = 0  # windows since the step last doubled
    mark: float = 0.0  # the step then

    @classmethod
    def first(cls, target: float, speed: float, horizon: float) -> "Pace":
        """`speed` is the rate at which the unknowns change, in their scales."""
        order = min(max(round(2.5 - math.log10(target) / 2), LOWEST_ORDER), STARTING_ORDER)
        return cls(target ** (1 / (order + 1)) / 4 / max(speed, MOST_STEPS / horizon), order)

    @property
    def settled(self) -> bool:
        return self.steady >= SETTLED_WINDOWS

    def planned(self, left: float, longest: float) -> tuple[float, int, bool]:
        """The step, their number, and whether they reach the end of the time that is left."""
        step, count = min(self.step, longest), FEWEST_STEPS if self.growing else MOST_STEPS
        needed = math.ceil(left / step - 1e-9)
        if needed >= count + FEWEST_STEPS:
            return step, count, False
        if needed > MOST_STEPS:
            return left / needed, needed // 2, False
        return left / max(needed, FEWEST_STEPS), max(needed, FEWEST_STEPS), True

    def shortened(self, step: float, factor: float) -> "Pace":
        factor = min(factor, BELOW_FAILURE) if factor > MOST_SHRINKING else MOST_SHRINKING
        return replace(self, step=step * factor, failures=self.failures + 1)

    def after_failure(self, step: float, error: float) -> "Pace":
        shorter = self.shortened(step, (AIMED / error) ** (1 / (self.order + 1)))
        if self.failures:  # a lower order is less upset by whatever the history holds
            return replace(shorter, order=self.order - (self.order > STEADY_ORDER))
        return replace(shorter, ceiling=BELOW_FAILURE * step, calm=0)

    def after_roughness(self, step: float, roughness: float, steps: int) -> "Pace":
        return self.shortened(step, room(roughness, fitted_degree(steps) - 1))

    def after_success(self, window: Window, roughness: float, cut: bool, longest: float) -> "Pace":
        """`cut`: a step failed after enough of them for a window."""
        step, own, rows = window.rule.step, window.rule.order, len(window.history)
        orders = range(max(own - 1, LOWEST_ORDER), min(own + 1, HIGHEST_ORDER, rows - 2) + 1)
        rooms = {order: room(window.error_at(order), order + 1) for order in orders}
        order = max(rooms, key=lambda order: rooms[order] / HIGHER_ORDER_COST**order)
        if rooms[own] * step > longest:  # the step is held back for a wave too faint to show
            order = max(order, own)
        calm = 0 if cut else min(self.calm + 1, 100)
        ceiling = BELOW_FAILURE * step if cut else FORGETTING**calm * self.ceiling
        wanted = min(rooms[order], room(roughness, fitted_degree(window.steps) - 1), ceiling / step)
        factor = min(wanted, MOST_GROWTH, (rows - 1) / (order - 1))
        following = step * (1 if 1 <= factor < WORTH_CHANGING else max(factor, MOST_SHRINKING))
        steady, mark = (
            (0, step) if step > 2 * self.mark else (self.steady + 1, min(self.mark, step))
        )
        return Pace(following, order, step, ceiling, calm, wanted > 2, 0, steady, mark)


def room(error: float, power: int) -> float:
    """By what factor a step may grow, if its error goes as this power of it."""
    return float((AIMED / (error + 1e-300)) ** (1 / power))
