"""Even grids in a periodic box, and their modes, which lie in one row as a real FFT leaves them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.problem.records import Axis
from pinngen.runtime.space.basis import Reals

# Points along an axis: four to an octave, with only factors that transform quickly.
SIZES = (8, 12, *(factor << power for power in range(2, 19) for factor in (4, 5, 6, 7)))
BAND = 0.8  # the waves above this share of the highest are a grid's tail


@dataclass(frozen=True)
class Grid:
    axes: tuple[Axis, ...]
    sizes: tuple[int, ...]
    origin: tuple[float, ...]  # a point of the grid, from which the modes' phases count
    device: torch.device

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return mode_shape(self.sizes)

    @cached_property
    def dims(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.sizes) + 1))

    @property
    def points(self) -> int:
        return math.prod(self.sizes)

    @cached_property
    def numbers(self) -> list[Tensor]:
        return wave_numbers(self.sizes, self.device)

    @cached_property
    def copies(self) -> Tensor:
        """How many modes each stands for: its conjugate is left out."""
        last = self.numbers[-1]
        return self.spread(2.0 - ((last == 0) | (2 * last == self.sizes[-1])).to(last))

    def coordinates(self) -> list[Tensor]:
        """Shaped to broadcast."""
        found = []
        for index, (axis, size) in enumerate(zip(self.axes, self.sizes, strict=True)):
            shares = torch.arange(size, dtype=torch.float64, device=self.device) / size
            shares = (shares + (self.origin[index] - axis.low) / axis.length) % 1
            found.append(along(axis.low + axis.length * shares, index, len(self.sizes)))
        return found

    def spread(self, table: Tensor) -> Tensor:
        return table.expand(self.shape).flatten()

    def symbol(self, orders: Sequence[int]) -> Tensor:
        """What a derivative multiplies each mode by; only one number, if that is the same."""
        table = self.copies.new_ones(1)
        for axis, numbers, order in zip(self.axes, self.numbers, orders, strict=True):
            table = table * (math.tau / axis.length * numbers) ** order if order else table
        table = table * (1 + 0j, 1j, -1 + 0j, -1j)[sum(orders) % 4]
        return self.spread(table) if any(orders) else table

    def phases(self, place: Sequence[float]) -> Tensor:
        """Each mode's value at a place."""
        lines = zip(self.axes, self.numbers, place, self.origin, strict=True)
        turns = sum(numbers * ((at - origin) / axis.length) for axis, numbers, at, origin in lines)
        return self.spread(torch.exp(1j * math.tau * torch.as_tensor(turns).frac()))

    def to_modes(self, values: Tensor) -> Tensor:
        modes: Tensor = torch.fft.rfftn(values, dim=self.dims, norm="forward")
        return modes.flatten(1)

    def to_values(self, modes: Tensor) -> Tensor:
        values: Tensor = torch.fft.irfftn(
            modes.view(-1, *self.shape), dim=self.dims, norm="forward"
        )
        return values

    def with_sizes(self, sizes: Sequence[int]) -> "Grid":
        return replace(self, sizes=tuple(sizes))

    def taken_from(self, other: "Grid", modes: Tensor) -> Tensor:
        """Modes `(..., modes)` of a grid with the same origin, padded or cut to this one's."""
        if other.sizes == self.sizes:
            return modes
        given = torch.unflatten(modes, -1, other.shape)
        taken = modes.new_zeros(*modes.shape[:-1], *self.shape)
        halves = [min(pair) // 2 for pair in zip(self.sizes, other.sizes, strict=True)]
        sides = ((slice(half), slice(1 - half, None)) for half in halves[:-1])
        for corner in product([...], *sides, [slice(halves[-1])]):
            taken[corner] = given[corner]  # type: ignore[index]
        return taken.flatten(-len(self.shape))

    def power(self, modes: Tensor) -> Tensor:
        """Each mode's part of the mean square."""
        return torch.addcmul(modes.real.square(), modes.imag, modes.imag).mul_(self.copies)

    def spectra(self, power: Tensor) -> list[Reals]:
        """Along each axis, the sum for each wave number from zero up."""
        table, found = power.view(-1, *self.shape).sum(dim=0).cpu().numpy(), []
        for index, numbers in enumerate(self.numbers):
            line = table.sum(axis=tuple(a for a in range(table.ndim) if a != index))
            waves = abs(numbers.cpu().numpy().ravel()).astype(int)
            found.append(np.bincount(waves, line).astype(np.float64))
        return found


def norm(modes: Tensor) -> float:
    flat = torch.view_as_real(modes).view(-1)
    return math.sqrt(flat.dot(flat))


def combined(matrix: Reals, rows: Tensor) -> Tensor:
    """Real combinations of complex rows."""
    real = torch.view_as_real(rows).flatten(1)
    return torch.view_as_complex((real.new_tensor(matrix) @ real).view(-1, *rows.shape[1:], 2))


def along(line: Tensor, index: int, axes: int) -> Tensor:
    return line.view([-1 if axis == index else 1 for axis in range(axes)])


def mode_shape(sizes: Sequence[int]) -> tuple[int, ...]:
    return (*sizes[:-1], sizes[-1] // 2 + 1)


def wave_numbers(sizes: Sequence[int], device: torch.device) -> list[Tensor]:
    """Periods over each axis, shaped to broadcast."""
    found = []
    for index, (size, count) in enumerate(zip(sizes, mode_shape(sizes), strict=True)):
        numbers = torch.arange(count, dtype=torch.float64, device=device)
        found.append(along(numbers.where(2 * numbers <= size, numbers - size), index, len(sizes)))
    return found


def tail(spectrum: Reals, size: int) -> float:
    """The root mean square of the waves in and beyond the tail of a grid of this size."""
    return math.sqrt(spectrum[int(BAND * size / 2) :].sum())


def size_for(spectrum: Reals, allowed: float) -> int:
    """The smallest with no more in its tail."""
    beyond = np.count_nonzero(spectrum[::-1].cumsum() > allowed**2)
    return size_holding(int(beyond) - 1)


def size_holding(wave: float) -> int:
    """The smallest that has this wave number below its tail."""
    return next((size for size in SIZES if int(BAND * size / 2) > wave), SIZES[-1])


def larger(size: int, steps: int = 1) -> int:
    return SIZES[min(SIZES.index(size) + steps, len(SIZES) - 1)]
