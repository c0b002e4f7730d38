"""The modes of the initial values, from a grid much finer than the march will need."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

from pinngen.runtime.control.accuracy import ROUNDING
from pinngen.runtime.control.session import Session
from pinngen.runtime.methods.fourier.grids import Grid, along, size_for, size_holding
from pinngen.runtime.methods.fourier.matrices import UnsuitedError
from pinngen.runtime.methods.fourier.parts import conditions_of, stated_values
from pinngen.runtime.methods.fourier.system import Equations
from pinngen.runtime.methods.fourier.walls import HELD
from pinngen.runtime.problem.records import Jet, Term, along_one_axis
from pinngen.runtime.space.basis import Reals

# Points along an axis, by the number of axes. No round wave number is a multiple of these.
FIRST_SAMPLES = {1: 4116, 2: 196, 3: 42}
SAMPLED_SHARE = 0.75  # of the sample's waves, at most, so that the rest show the decay
MOST_JUMP = 10.0  # times the allowed tail: a layer that modes miss is far thinner than the box
ROUGH = 2.5  # times the modes, for two more digits
SHELF, SHELF_FALL = 4, 10.0  # over so many waves, a level spectrum's power falls by less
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
        axes = equations.space
        sizes = [FIRST_SAMPLES[len(axes)]] * len(axes)
        conditions = conditions_of(problem, time, initial=True)
        terms = [
            conditions[Jet(unknown, along_one_axis(len(problem.axes), time, order))]
            for unknown, order in equations.states
        ]
        horizon = problem.axes[time].length
        units = torch.stack([scales[unknown] / horizon**n for unknown, n in equations.states])
        check_walls(equations, terms, allowed * units)
        while True:
            grid = equations.grid(sizes).offset(offset)
            session.budget.check_clock()
            session.budget.afford(8 * len(terms) * grid.points)
            modes = grid.to_modes(initial_states(equations, terms, grid.coordinates()))
            spectra = grid.spectra(modes * reaches(grid, equations) / units[:, None])
            if not np.isfinite(spectra[0]).all():
                raise UnsuitedError("the initial values are not finite")
            needed = [max(size_for(s, allowed), n) for s, n in zip(spectra, least, strict=True)]
            short = [SAMPLED_SHARE * size < need for size, need in zip(sizes, needed, strict=True)]
            if not any(short):
                return cls(grid, modes, spectra)
            if any(2 * need > most for need, most in zip(needed, grid.most_sizes, strict=True)):
                raise UnsuitedError("the initial values are rough, or not periodic")
            sizes = [size << flag for size, flag in zip(sizes, short, strict=True)]

    def is_rough(self, allowed: float) -> bool:
        """Whether more digits take many more modes, as they do at a kink."""
        sizes = ([size_for(own, allowed * share) for own in self.spectra] for share in (1, 1e-2))
        return any(fine > ROUGH * coarse for coarse, fine in zip(*sizes, strict=True))

    def seeded_sizes(self) -> list[int]:
        """That hold each wave which stands out from the decay before it, however faint."""
        found = []
        for spectrum, walls in zip(self.spectra, self.grid.walls, strict=True):
            before = sliding_window_view(np.pad(spectrum, (GAP - 1, 0)), GAP).max(axis=1)
            seeds = spectrum[1:] > SEED * np.minimum.accumulate(before)[:-1]
            seeds = seeds | shelves(spectrum)[1:] if walls else seeds
            seeds &= spectrum[1:] > ROUNDING**2 * spectrum.sum()
            found.append(size_holding(np.flatnonzero(seeds).max(initial=0) + 1))
        return found

    def on(self, grid: Grid) -> Tensor:
        return grid.taken_from(self.grid, self.modes)


def shelves(spectrum: Reals) -> NDArray[np.bool_]:
    """In polynomials a faint wave does not stand out. It spreads evenly over all the degrees up to
    its own, where the spectrum falls off a cliff."""
    highest = sliding_window_view(np.pad(spectrum, 2 * SHELF), SHELF).max(axis=1)
    before, level, _, beyond = (highest[n * SHELF + 1 :][: len(spectrum)] for n in range(4))
    found = (SHELF_FALL * level > before) & (level > SEED**2 * beyond) & (beyond > 0)
    return np.asarray(found & (SEED**2 * level < spectrum.sum()))


def initial_states(equations: Equations, terms: Sequence[Term], lines: Sequence[Tensor]) -> Tensor:
    """Less the lift, where the lines of coordinates cross."""
    places = {axis.name: line for axis, line in zip(equations.space, lines, strict=True)}
    values = torch.stack([stated_values(equations.problem, term, places) for term in terms])
    if equations.lift:
        values[[not order for _, order in equations.states]] -= equations.lift.at(lines)
    return values


def check_walls(equations: Equations, terms: Sequence[Term], allowed: Tensor) -> None:
    """A jump to a held value starts a layer of no width, which the modes' tail would understate."""
    space, count = equations.space, FIRST_SAMPLES[len(equations.space)]
    for index, (axis, walls) in enumerate(zip(space, equations.walls, strict=True)):
        if walls and walls.held:
            places = [np.linspace(own.low, own.high, count + 2)[1:-1] for own in space]
            places[index] = np.array([axis.low, axis.high])[np.equal(walls.losses, HELD)]
            lines = [along(allowed.new_tensor(own), n, len(space)) for n, own in enumerate(places)]
            jumps = initial_states(equations, terms, lines).flatten(1).square().mean(dim=1).sqrt()
            if (jumps > MOST_JUMP * allowed).any():
                raise UnsuitedError("the initial values disagree with the walls")


def reaches(grid: Grid, equations: Equations) -> Tensor:
    """A rate acts on a short wave for less than the horizon, at most in inverse proportion."""
    shortest = grid.spread(reduce(torch.maximum, map(torch.abs, grid.numbers)))
    return torch.stack([shortest.clamp(min=1) ** -order for _, order in equations.states])
