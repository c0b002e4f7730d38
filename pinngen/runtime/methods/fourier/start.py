"""The modes of the initial values, from a grid much finer than the march will need."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from pinngen.runtime.control.accuracy import ROUNDING
from pinngen.runtime.control.session import Session
from pinngen.runtime.methods.fourier.grids import Grid, size_for, size_holding
from pinngen.runtime.methods.fourier.matrices import UnsuitedError
from pinngen.runtime.methods.fourier.parts import conditions_of, stated_values
from pinngen.runtime.methods.fourier.system import Equations
from pinngen.runtime.problem.records import Jet, along_one_axis
from pinngen.runtime.space.basis import Reals

# Points along an axis, by the number of axes. No round wave number is a multiple of these.
FIRST_SAMPLES = {1: 4116, 2: 196, 3: 42}
# With more, an axis has a jump or a front that cells which follow it resolve for far less.
MOST_POINTS = {1: 1 << 14, 2: 1 << 11, 3: 1 << 8}
SAMPLED_SHARE = 0.75  # of the sample's waves, at most, so that the rest show the decay
ROUGH = 2.5  # times the modes, for two more digits
GAP, SEED = 9, 100.0  # a wave is a seed if its power rises so far above so many before it


@dataclass(frozen=True)
class Start:
    grid: Grid
    modes: Tensor  # of each state
    spectra: list[Reals]  # in the unknowns' scales

    @classmethod
    def sampled(
        cls,
        session: Session,
        equations: Equations,
        allowed: float,
        most_scales: Sequence[float],
        least: Sequence[int],
        offset: float = 0.0,
    ) -> "Start":
        """Finely enough to show a tail below the `allowed` one, and beyond the `least` sizes.

        Grids with another `offset` have other roundings, which an instability may bring out.
        """
        scales = session.scales.scale.minimum(session.scales.scale.new_tensor(most_scales))
        scales = scales.maximum(ROUNDING / allowed * session.scales.offset.abs())
        problem, time = equations.problem, equations.axis
        axes = tuple(axis for index, axis in enumerate(problem.axes) if index != time)
        sizes = [FIRST_SAMPLES[len(axes)]] * len(axes)
        conditions = conditions_of(problem, time, initial=True)
        terms = [
            conditions[Jet(unknown, along_one_axis(len(problem.axes), time, order))]
            for unknown, order in equations.states
        ]
        horizon = problem.axes[time].length
        units = torch.stack([scales[unknown] / horizon**n for unknown, n in equations.states])
        # The offsets along the axes differ, or a diagonal would keep its symmetry.
        origin = tuple(a.low + offset * math.sqrt(n) % 1 * a.length for n, a in enumerate(axes, 1))
        while True:
            grid = Grid(axes, tuple(sizes), origin, scales.device)
            session.budget.check_clock()
            session.budget.afford(8 * len(terms) * grid.points)
            places = {axis.name: line for axis, line in zip(axes, grid.coordinates(), strict=True)}
            modes = grid.to_modes(torch.stack([stated_values(problem, t, places) for t in terms]))
            spectra = grid.spectra(grid.power(modes * reaches(grid, equations) / units[:, None]))
            if not np.isfinite(spectra[0]).all():
                raise UnsuitedError("the initial values are not finite")
            needed = [max(size_for(s, allowed), n) for s, n in zip(spectra, least, strict=True)]
            short = [SAMPLED_SHARE * size < need for size, need in zip(sizes, needed, strict=True)]
            if not any(short):
                return cls(grid, modes, spectra)
            if max(needed) > MOST_POINTS[len(axes)] // 2:
                raise UnsuitedError("the initial values are rough, or not periodic")
            sizes = [size << flag for size, flag in zip(sizes, short, strict=True)]

    def is_rough(self, allowed: float) -> bool:
        """Whether more digits take many more modes, as they do at a kink."""
        sizes = ([size_for(own, allowed * share) for own in self.spectra] for share in (1, 1e-2))
        return any(fine > ROUGH * coarse for coarse, fine in zip(*sizes, strict=True))

    def seeded_sizes(self) -> list[int]:
        """That hold each wave which stands out from the decay before it, however faint."""
        found = []
        for spectrum in self.spectra:
            before = sliding_window_view(np.pad(spectrum, (GAP - 1, 0)), GAP).max(axis=1)
            seeds = spectrum[1:] > SEED * np.minimum.accumulate(before)[:-1]
            seeds &= spectrum[1:] > ROUNDING**2 * spectrum.sum()
            found.append(size_holding(np.flatnonzero(seeds).max(initial=0) + 1))
        return found

    def on(self, grid: Grid) -> Tensor:
        return grid.taken_from(self.grid, self.modes)


def reaches(grid: Grid, equations: Equations) -> Tensor:
    """A rate acts on a short wave for less than the horizon, at most in inverse proportion."""
    shortest = grid.spread(reduce(torch.maximum, map(torch.abs, grid.numbers)))
    return torch.stack([shortest.clamp(min=1) ** -order for _, order in equations.states])
