"""Grids in a box, and their modes, which lie in one row.

A periodic axis has even points and waves, in the order that a real FFT leaves them. An axis between
walls has Gauss points and the modes of `walls`. In its spectrum, two degrees count as one wave.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.methods.fourier.walls import (
    Transform,
    Walls,
    applied,
    eigenmodes,
    projection,
    transform,
)
from pinngen.runtime.problem.records import Axis
from pinngen.runtime.space.basis import Reals

# Points along an axis: four to an octave, with only factors that transform quickly.
SIZES = (8, 12, *(factor << power for power in range(2, 19) for factor in (4, 5, 6, 7)))
BAND = 0.8  # the waves above this share of the highest are a grid's tail
# Points along an axis, by the number of axes. With more, it has a jump or a front that cells which
# follow it resolve for far less. Between walls that comes sooner, since transforms are dense.
MOST_POINTS, MOST_WALLED_POINTS = {1: 1 << 14, 2: 1 << 11, 3: 1 << 8}, {2: 512, 3: 128}
MOST_SPARE_PAIRS = (
    3  # of points between walls, where grids differ by their number instead of a shift
)


@dataclass(frozen=True)
class Grid:
    axes: tuple[Axis, ...]
    sizes: tuple[int, ...]
    origin: tuple[float, ...]  # a point of the grid, from which the modes' phases count
    device: torch.device
    walls: tuple[Walls | None, ...]
    spare: tuple[int, ...]  # points beyond the size, between walls
    kind: torch.dtype = torch.complex128  # of the modes

    @classmethod
    def plain(cls, axes: Sequence[Axis], sizes: Sequence[int], device: torch.device) -> "Grid":
        """With Legendre polynomials as the modes between walls."""
        walls = tuple(None if axis.periodic else Walls() for axis in axes)
        return cls(
            tuple(axes), tuple(sizes), tuple(a.low for a in axes), device, walls, (0,) * len(axes)
        )

    def offset(self, share: float) -> "Grid":
        """With other points, by shares that differ, or a diagonal would keep its symmetry."""
        pairs = [(axis, share * math.sqrt(n) % 1) for n, axis in enumerate(self.axes, 1)]
        origin = tuple(axis.low + own * axis.length for axis, own in pairs)
        spare = tuple(
            0 if axis.periodic else 2 * int(own * MOST_SPARE_PAIRS) for axis, own in pairs
        )
        return replace(self, origin=origin, spare=spare)

    def moved(self, axis: int) -> tuple["Grid", Tensor]:
        """With other points along an axis, and what that multiplies the modes by."""
        origin, spare = list(self.origin), list(self.spare)
        if self.walls[axis]:  # so many more that the two grids drift apart, and in pairs
            spare[axis] += 2 * (self.sizes[axis] // 16 + 1)
            return replace(self, spare=tuple(spare)), self.copies.new_ones(1)
        # An irrational part of a cell, so that no multiple of the grid's wave is in phase again.
        origin[axis] += self.axes[axis].length / self.sizes[axis] / math.e
        return replace(self, origin=tuple(origin)), self.phases(origin)

    @cached_property
    def dims(self) -> tuple[int, ...]:
        """Of the periodic axes, counted from the end."""
        return tuple(n - len(self.axes) for n, walls in enumerate(self.walls) if not walls)

    @cached_property
    def walled(self) -> dict[int, Walls]:
        return {n - len(self.axes): walls for n, walls in enumerate(self.walls) if walls}

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(numbers.numel() for numbers in self.numbers)

    @cached_property
    def counts(self) -> tuple[int, ...]:
        """Of the points along each axis."""
        return tuple(map(sum, zip(self.sizes, self.spare, strict=True)))

    @property
    def points(self) -> int:
        return math.prod(self.sizes)

    @property
    def most_sizes(self) -> list[int]:
        return [(MOST_WALLED_POINTS if own else MOST_POINTS)[len(self.axes)] for own in self.walls]

    @cached_property
    def numbers(self) -> list[Tensor]:
        """Periods over each axis, shaped to broadcast."""
        found = []
        for index, (size, walls) in enumerate(zip(self.sizes, self.walls, strict=True)):
            if walls:
                line = eigenmodes(walls, size)[0] / math.pi
            else:
                halved = index - len(self.axes) == self.dims[-1]
                line = np.arange(size // 2 + 1 if halved else size, dtype=np.float64)
                line[2 * line > size] -= size
            found.append(along(torch.tensor(line, device=self.device), index, len(self.axes)))
        return found

    @cached_property
    def copies(self) -> Tensor:
        """How many modes each stands for: its conjugate is left out."""
        if not self.dims:
            return self.numbers[0].new_ones(math.prod(self.shape))
        last, size = self.numbers[self.dims[-1]], self.sizes[self.dims[-1]]
        return self.spread(2.0 - ((last == 0) | (2 * last == size)).to(last))

    @cached_property
    def constant(self) -> Tensor:
        """The modes of the number one, or the nearest that the walls allow."""
        table = self.copies.new_ones(())
        for numbers, size, walls in zip(self.numbers, self.sizes, self.walls, strict=True):
            own = numbers.new_tensor(eigenmodes(walls, size)[1][0]) if walls else numbers == 0
            table = table * own.view_as(numbers)
        return table.flatten()

    def coordinates(self) -> list[Tensor]:
        """Shaped to broadcast."""
        found = []
        for index, (axis, count) in enumerate(zip(self.axes, self.counts, strict=True)):
            if self.walls[index]:
                shares = (self.transforms[index - len(self.axes)].nodes + 1) / 2
            else:
                shares = (
                    np.arange(count) / count + (self.origin[index] - axis.low) / axis.length
                ) % 1
            line = self.copies.new_tensor(axis.low + axis.length * shares)
            found.append(along(line, index, len(self.sizes)))
        return found

    def spread(self, table: Tensor) -> Tensor:
        return table.expand(self.shape).flatten()

    def typed(self, modes: Tensor) -> Tensor:
        return modes.to(self.kind) if self.kind.is_complex else modes.real

    def symbol(self, orders: Sequence[int]) -> Tensor:
        """What a derivative multiplies each mode by; only one number, if that is the same."""
        table = self.copies.new_ones(1)
        for axis, numbers, order in zip(self.axes, self.numbers, orders, strict=True):
            table = table * (math.tau / axis.length * numbers) ** order if order else table
        table = self.typed(table * (1 + 0j, 1j, -1 + 0j, -1j)[sum(orders) % 4])
        return self.spread(table) if any(orders) else table

    def phases(self, place: Sequence[float]) -> Tensor:
        """Each mode's value at a place."""
        lines = zip(self.axes, self.numbers, place, self.origin, strict=True)
        turns = sum(numbers * ((at - origin) / axis.length) for axis, numbers, at, origin in lines)
        return self.spread(torch.exp(1j * math.tau * torch.as_tensor(turns).frac()))

    @cached_property
    def transforms(self) -> dict[int, Transform]:
        return {
            dim: transform(walls, self.sizes[dim], self.counts[dim], self.device)
            for dim, walls in self.walled.items()
        }

    def to_modes(self, values: Tensor) -> Tensor:
        for dim, own in self.transforms.items():
            values = own.to_modes(values, dim)
        if self.dims:
            values = torch.fft.rfftn(values, dim=self.dims, norm="forward")
        return self.typed(values.flatten(1))

    def to_values(self, modes: Tensor) -> Tensor:
        values = self.summed_waves(modes)
        for dim, own in self.transforms.items():
            values = own.to_values(values, dim)
        return values

    def summed_waves(self, modes: Tensor) -> Tensor:
        """Values along the periodic axes, and still modes along the others."""
        table = modes.view(-1, *self.shape)
        return (
            torch.fft.irfftn(table, dim=self.dims, norm="forward")
            if self.dims
            else table.real.contiguous()
        )

    def with_sizes(self, sizes: Sequence[int]) -> "Grid":
        return replace(self, sizes=tuple(sizes))

    def taken_from(self, other: "Grid", modes: Tensor) -> Tensor:
        """Modes `(..., modes)` of a grid with the same origin, padded or cut to this one's."""
        if (other.sizes, other.walls) == (self.sizes, self.walls):
            return modes
        given = torch.unflatten(modes, -1, other.shape)
        for dim, walls in self.walled.items():
            old, new = (other.walled[dim], other.sizes[dim]), (walls, self.sizes[dim])
            given = given if old == new else applied(projection(old, new, self.device), given, dim)
        return self.padded(other, given) if self.dims else given.flatten(-len(self.shape))

    def padded(self, other: "Grid", given: Tensor) -> Tensor:
        """Along the periodic axes."""
        taken = given.new_zeros(*given.shape[: -len(self.shape)], *self.shape)
        sides = [[slice(None)] for _ in self.axes]
        for dim in self.dims:
            half = min(self.sizes[dim], other.sizes[dim]) // 2
            sides[dim] = [slice(half), slice(1 - half, None)][: 1 if dim == self.dims[-1] else 2]
        for corner in product([...], *sides):
            taken[corner] = given[corner]
        return taken.flatten(-len(self.shape))

    def expanded(self, modes: Tensor) -> tuple["Grid", Tensor]:
        """In Legendre polynomials between walls."""
        if not self.walled:
            return self, modes
        plain = Grid.plain(self.axes, self.sizes, self.device)
        return plain, plain.taken_from(self, modes if self.dims else modes.real.contiguous())

    def power(self, modes: Tensor) -> Tensor:
        """Each mode's part of the mean square."""
        if not modes.is_complex():
            return modes.square()
        return torch.addcmul(modes.real.square(), modes.imag, modes.imag).mul_(self.copies)

    def spectra(self, modes: Tensor) -> list[Reals]:
        """Along each axis, the power of all rows in each wave number from zero up."""
        plain, modes = self.expanded(modes)
        table, found = plain.power(modes).view(-1, *plain.shape).sum(dim=0).cpu().numpy(), []
        for index, numbers in enumerate(plain.numbers):
            line = table.sum(axis=tuple(a for a in range(table.ndim) if a != index))
            waves = abs(numbers.cpu().numpy().ravel()).astype(int)
            waves = np.arange(len(line)) // 2 if self.walls[index] else waves
            found.append(np.bincount(waves, line).astype(np.float64))
        return found


def reals(modes: Tensor) -> Tensor:
    """A view with a last dimension for the real part, and any imaginary one."""
    return torch.view_as_real(modes) if modes.is_complex() else modes[..., None]


def rows_like(real: Tensor, rows: Tensor) -> Tensor:
    """A view of real numbers as rows of the same kind and shape as these."""
    return real.view(rows.dtype).view(-1, *rows.shape[1:])


def norm(modes: Tensor) -> float:
    flat = reals(modes).view(-1)
    return math.sqrt(flat.dot(flat))


def combined(matrix: Reals, rows: Tensor) -> Tensor:
    """Real combinations of rows."""
    real = reals(rows).flatten(1)
    return rows_like(real.new_tensor(matrix) @ real, rows)


def along(line: Tensor, index: int, axes: int) -> Tensor:
    return line.view([-1 if axis == index else 1 for axis in range(axes)])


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
