"""The modes of the initial values, from a grid much finer than the march will need."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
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
GAP, SEED = 9, 100.0  # a wave is a seed if its power rises so far above so many before it


@dataclass(frozen=True)
class Start:
    grid: Grid
    modes: Tensor  # of each state
    spectra: list[Reals]  # in the unknowns' scales

    @classmethod
    def sampled(
        cls, session: Session, equations: Equations, scales: Tensor, allowed: float, least: list[int]
    ) -> "Start":
        """Finely enough to show a tail below the `allowed` one, and beyond the `least` sizes."""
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
        while True:
            grid = Grid(axes, tuple(sizes), tuple(axis.low for axis in axes), scales.device)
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
            if max(needed) > MOST_POINTS[len(axes)]:
                raise UnsuitedError("the initial values are rough, or not periodic")
            sizes = [size << flag for size, flag in zip(sizes, short, strict=True)]

    def seeded_sizes(self) -> list[int]:
        """That hold each wave which stands out from the decay before it, however faint."""
        found = []
        for spectrum in self.spectra:
            before = maximum_filter1d(spectrum, GAP, origin=GAP // 2, mode="constant")
            # Alone, since a tail's roundings add up, and a seed's power does not spread.
            seeds = spectrum[1:] > SEED * np.minimum.accumulate(before)[:-1]
            seeds &= spectrum[1:] > ROUNDING**2 * spectrum.sum()
            found.append(size_holding(np.flatnonzero(seeds).max(initial=0) + 1))
        return found

    def on(self, grid: Grid) -> Tensor:
        own = replace(grid, origin=self.grid.origin)
        return own.taken_from(self.grid, self.modes) * own.phases(grid.origin)


def reaches(grid: Grid, equations: Equations) -> Tensor:
    """A rate acts on a short wave for less than the horizon, at most in inverse proportion."""
    shortest = grid.spread(torch.stack(torch.broadcast_tensors(*grid.numbers)).abs().amax(dim=0))
    return torch.stack([shortest.clamp(min=1) ** -order for _, order in equations.states])
