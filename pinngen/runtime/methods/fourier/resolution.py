"""Chooses the grid for the next window from the spectrum that the last one left."""

import math
from dataclasses import dataclass

from torch import Tensor

from pinngen.runtime.control.accuracy import EPSILON
from pinngen.runtime.methods.fourier.adams import Window
from pinngen.runtime.methods.fourier.grids import SIZES, norm, size_for, tail

REPEATED = 3.0  # times the allowed tail: a window with more is done again
# A coarser grid must have no more than this share of the allowed tail, and of the points, or the
# grid would change back and forth.
SHRUNK_TAIL, SHRUNK_SIZE = 0.1, 0.85
# Of a size: for the next window's sharpening, for a window that is done again, and in all.
MOST_TREND, MARGIN, MOST_GROWTH = 1.25, 1.1, 2.0
LEAP = 10.0  # aliases so far above the tail come from waves that the tail says nothing of


@dataclass(frozen=True)
class Resolution:
    sizes: tuple[int, ...]
    least: tuple[int, ...]  # below which they never fall
    sufficed: bool  # the window's own grid


def resolution(window: Window, target: float, scales: Tensor, least: tuple[int, ...]) -> Resolution:
    """No margin is kept against aliasing, which is measured instead."""
    system, steps, allowed = window.rule.system, window.steps, target * scales
    grid = system.grid
    middle, last = (
        grid.spectra(window.values[step] / allowed[:, None]) for step in (steps // 2, steps)
    )
    # A source acts on a mode until it fades or turns, or the window ends.
    weights = system.weights(allowed) / (system.speeds + 1 / (steps * window.rule.step))

    def digits(excess: float) -> float:
        """If the spectrum falls exponentially, they go as the size."""
        return -math.log(min(max(excess * target, EPSILON), 0.5))

    sizes, floors, sufficed = [], list(least), True
    for axis, size in enumerate(grid.sizes):
        before, own = tail(middle[axis], size), tail(last[axis], size)
        aliases = system.aliased(window.state, window.history[-1], window.time_of(steps), axis)
        aliased = norm(aliases.mul_(weights))
        excess = max(before, own, aliased) if math.isfinite(aliased) else math.inf
        trend = min(max(digits(before) / digits(own), 1.0) ** 2, MOST_TREND)
        if excess > REPEATED:
            sufficed, trend = False, MARGIN
        if (factor := min(trend * digits(1.0) / digits(excess), MOST_GROWTH)) > 1:
            sizes.append(next(larger for larger in SIZES if larger >= factor * size))
            floors[axis] = sizes[-1] if aliased > max(1, LEAP * own) else floors[axis]
        else:
            smaller = max(size_for(last[axis], SHRUNK_TAIL), least[axis])
            sizes.append(smaller if smaller < SHRUNK_SIZE * size else size)
    return Resolution(tuple(sizes), tuple(floors), sufficed)
