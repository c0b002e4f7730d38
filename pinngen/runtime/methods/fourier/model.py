"""The stored solution: in each span of time, polynomials for the modes that matter.

A sum over all modes would be slow at scattered points. So the model is the periodic spline with
those modes, on a grid fine enough to add no others of weight, and a point reads a few cells.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from pinngen.runtime.methods.fourier.grids import mode_shape, wave_numbers
from pinngen.runtime.problem.batches import in_chunks, marks_below
from pinngen.runtime.problem.boxes import Boxes
from pinngen.runtime.problem.model import Model
from pinngen.runtime.problem.records import Jet, Problem
from pinngen.runtime.space.basis import (
    Reals,
    derivative_matrix,
    fitting_matrix,
    gauss_rule,
    legendre_layer,
)
from pinngen.runtime.space.cell_tables import GATHERED_WEIGHTS

CELL_POINTS = {1: 16, 2: 32, 3: 32}  # of the grid along each axis, in one of the model's cells


@dataclass(frozen=True)
class Piece:
    """Some entries of a table `(degree + 1, unknowns, modes)` of Legendre coefficients."""

    start: float
    end: float
    sizes: tuple[int, ...]
    degree: int
    unit: float  # of the values
    # For the large entries and the small: a bit for each of the table's, and `(entries, 2)` real
    # and imaginary parts with as many digits as they need. They stay on the CPU.
    entries: tuple[tuple[Tensor, Tensor], ...]

    def spline_weights(self, unknowns: int, width: int, device: torch.device) -> Tensor:
        """`(degree + 1, unknowns, points)`."""
        shape = mode_shape(self.sizes)
        count = (self.degree + 1) * unknowns * math.prod(shape)
        table = torch.zeros(count, 2, dtype=torch.float64, device=device)
        for bits, values in self.entries:
            places = np.flatnonzero(np.unpackbits(bits.cpu().numpy()))
            table[torch.as_tensor(places, device=device)] = self.unit * values.to(table)
        pairs = zip(wave_numbers(self.sizes, device), self.sizes, strict=True)
        gains = math.prod(torch.sinc(numbers / size) ** -width for numbers, size in pairs)
        modes = torch.view_as_complex(table).view(-1, *shape).mul_(gains)
        weights: Tensor = torch.fft.irfftn(modes, self.sizes, norm="forward")
        return weights.reshape(self.degree + 1, unknowns, -1)


def packed(kept: Tensor, table: Tensor, kind: torch.dtype) -> tuple[Tensor, Tensor]:
    """Some `(entries, 2)` of a table, as a piece holds them."""
    return torch.from_numpy(np.packbits(kept.cpu().numpy())), table[kept].to("cpu", kind)


@cache
def spline_table(width: int) -> Reals:
    """A column of Legendre coefficients for each B-spline that reaches into a cell.

    They come from whole numbers, since derivatives would amplify the roundings of a fit.
    """
    degree = width - 1

    def coefficient(power: int, cell: int) -> float:
        """A B-spline is an alternating sum of truncated powers, one from each knot."""
        terms = (
            (-1) ** knot * math.comb(width, knot) * (2 * (cell - knot) + 1) ** (degree - power)
            for knot in range(cell + 1)
        )
        return float(math.comb(degree, power) * sum(terms) / (2**degree * math.factorial(degree)))

    powers = [[coefficient(power, degree - n) for n in range(width)] for power in range(width)]
    to_legendre = fitting_matrix(degree) @ np.vander(gauss_rule(width)[0], increasing=True)
    return np.asarray(np.triu(to_legendre) @ np.array(powers))


class SplineTables(nn.Module):
    """The spline's weights in all pieces. No shape and no branch depends on the points."""

    edges: Tensor
    sizes: Tensor
    offsets: Tensor
    origin: Tensor
    lengths: Tensor
    splines: Tensor

    def __init__(self, model: "FourierModel", device: torch.device) -> None:
        super().__init__()
        pieces, self.axis, self.width = model.pieces, model.axis, model.width
        self.degree = max(piece.degree for piece in pieces)
        like = torch.empty(0, dtype=torch.float64, device=device)
        offsets = np.cumsum([0, *(math.prod(piece.sizes) for piece in pieces)])
        weights = like.new_zeros(offsets[-1], model.unknowns, self.degree + 1)
        for piece, own in zip(pieces, torch.split(weights, np.diff(offsets).tolist()), strict=True):
            found = piece.spline_weights(model.unknowns, self.width, device)
            own[..., : piece.degree + 1] = found.permute(2, 1, 0)
        self.weights = nn.Parameter(weights, requires_grad=False)
        self.chunk_size = (
            GATHERED_WEIGHTS // (self.width ** len(model.origin) * weights[0].numel()) + 1
        )
        buffers = {
            "edges": like.new_tensor([pieces[0].start, *(piece.end for piece in pieces)]),
            "sizes": torch.tensor([piece.sizes for piece in pieces], device=like.device),
            "offsets": torch.tensor(offsets, device=like.device),
            "origin": like.new_tensor(model.origin),
            "lengths": like.new_tensor(model.lengths),
            "splines": like.new_tensor(spline_table(self.width)),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def forward(self, points: Tensor) -> Tensor:
        values = partial(self.read, derivatives=[(0,) * points.shape[1]])
        return in_chunks(values, points, self.chunk_size)[:, 0]

    def read(self, points: Tensor, derivatives: Sequence[tuple[int, ...]]) -> Tensor:
        """`(points, derivatives, unknowns)`."""
        times, width = points[:, self.axis], self.width
        pieces = marks_below(self.edges[1:-1], times)
        start, end = (edges.index_select(0, pieces) for edges in (self.edges, self.edges[1:]))
        space = [axis for axis in range(points.shape[1]) if axis != self.axis]
        sizes = self.sizes.index_select(0, pieces)
        places = (points[:, space] - self.origin) / self.lengths * sizes
        cells = places.detach().nan_to_num(0.0, 0.0, 0.0).floor()
        reach = torch.arange(width, device=points.device) - (width // 2 - 1)
        rows = torch.zeros_like(pieces)[:, None]
        for cell, size in zip(cells.long().unbind(1), sizes[..., None].unbind(1), strict=True):
            rows = ((rows * size)[..., None] + ((cell[:, None] + reach) % size)[:, None]).flatten(1)
        rows = rows + self.offsets.index_select(0, pieces)[:, None]
        gathered = self.weights.index_select(0, rows.flatten())
        gathered = gathered.view(-1, rows.shape[1] * self.weights.shape[1], self.degree + 1)
        in_time = legendre_layer(2 * (times - start) / (end - start) - 1, self.degree)
        in_space = legendre_layer(2 * (places - cells) - 1, width - 1).unbind(1)
        gains, sums, found = 2 * sizes / self.lengths, {}, []
        for orders in derivatives:
            if (order := orders[self.axis]) not in sums:
                layer = differentiated(in_time, order, 2 / (end - start))
                sums[order] = (gathered @ layer[..., None])[..., 0]
            result = sums[order]
            for index, axis in enumerate(space):
                layer = (
                    differentiated(in_space[index], orders[axis], gains[:, index]) @ self.splines
                )
                result = (layer[:, None] @ torch.unflatten(result, 1, (width, -1)))[:, 0]
            found.append(result)
        return torch.stack(found, dim=1)


def differentiated(layer: Tensor, order: int, gains: Tensor) -> Tensor:
    if not order:
        return layer
    matrix = layer.new_tensor(derivative_matrix(layer.shape[1] - 1, order))
    return layer @ matrix * gains[:, None] ** order


class FourierModel(Model):
    """Each spline is `width` cells wide, which is even, and its knots count from `origin`."""

    most_axes = 4

    def __init__(
        self,
        problem: Problem,
        axis: int,
        origin: Sequence[float],
        width: int,
        pieces: Sequence[Piece],
        device: torch.device | str = "cpu",
    ) -> None:
        super().__init__()
        self.axis, self.origin, self.width, self.pieces = axis, list(origin), width, list(pieces)
        self.lengths = [own.length for index, own in enumerate(problem.axes) if index != axis]
        self.unknowns = len(problem.unknowns)
        self.tables = SplineTables(self, torch.device(device))

    @classmethod
    def random(cls, problem: Problem, generator: torch.Generator) -> Self:
        """A smooth random instance, for checking the fast path."""
        axis = next(index for index, own in enumerate(problem.axes) if not own.periodic)
        along, sizes, degree = problem.axes[axis], (12,) * (len(problem.axes) - 1), 4
        count = (degree + 1) * len(problem.unknowns) * math.prod(mode_shape(sizes))
        values = torch.randn(count, 2, generator=generator, dtype=torch.float64)
        entries = packed(torch.ones(count, dtype=torch.bool), values, torch.float64)
        piece = Piece(along.low, along.high, sizes, degree, 1.0, (entries,))
        return cls(problem, axis, [0.0] * len(sizes), 10, [piece])

    def forward(self, points: Tensor) -> Tensor:
        return self.tables.forward(points.to(self.tables.weights.dtype))

    def traceable(self) -> nn.Module:
        return self.tables

    def derivatives(self, points: Tensor, jets: Sequence[Jet]) -> list[Tensor]:
        if not (jets and len(points)):
            return [points[:, 0] for _ in jets]
        orders, tables = list(dict.fromkeys(jet.orders for jet in jets)), self.tables
        read = partial(tables.read, derivatives=orders)
        found = in_chunks(read, points.to(tables.weights.dtype), tables.chunk_size)
        return [found[:, orders.index(jet.orders), jet.unknown] for jet in jets]

    def cells(self, problem: Problem) -> Boxes:
        space = [(a.low, a.high) for index, a in enumerate(problem.axes) if index != self.axis]
        found = []
        for piece in self.pieces:
            parts = [math.ceil(size / CELL_POINTS[len(space)]) for size in piece.sizes]
            edges = [
                np.linspace(*ends, n + 1).tolist() for ends, n in zip(space, parts, strict=True)
            ]
            counts = [size // n for size, n in zip(piece.sizes, parts, strict=True)]
            edges.insert(self.axis, [piece.start, piece.end])
            counts.insert(self.axis, self.tables.degree + 1)
            found.append(Boxes.between(edges, counts))
        return Boxes.joined(found)

    def record(self) -> dict[str, Any]:
        pieces = list(map(vars, self.pieces))
        return {"axis": self.axis, "origin": self.origin, "width": self.width, "pieces": pieces}

    @classmethod
    def restore(cls, problem: Problem, record: Mapping[str, Any]) -> Self:
        pieces = [Piece(**piece) for piece in record["pieces"]]
        return cls(problem, record["axis"], record["origin"], record["width"], pieces)
