"""The stored solution: in each span of time, polynomials for the modes that matter.

A sum over all modes would be slow at scattered points. So the model is the periodic spline with
those modes, on a grid fine enough to add no others of weight, and a point reads a few cells.
Between walls it is the spline through the sum, on cells that crowd towards them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from pinngen.runtime.methods.fourier.grids import Grid
from pinngen.runtime.methods.fourier.walls import applied
from pinngen.runtime.problem.batches import in_chunks, marks_below
from pinngen.runtime.problem.boxes import Boxes
from pinngen.runtime.problem.model import Model
from pinngen.runtime.problem.records import Axis, Jet, Problem
from pinngen.runtime.space.basis import derivative_matrix, legendre_layer
from pinngen.runtime.space.cell_tables import GATHERED_WEIGHTS
from pinngen.runtime.space.splines import EvenSplines, GradedSplines, graded_fit, graded_knots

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
    # and imaginary parts, or only real ones in a box with no periodic axis, with as many digits as
    # they need. They stay on the CPU.
    entries: tuple[tuple[Tensor, Tensor], ...]

    def spline_weights(
        self, axes: Sequence[Axis], unknowns: int, width: int, device: torch.device
    ) -> Tensor:
        """`(degree + 1, unknowns, splines)`."""
        grid = Grid.plain(axes, self.sizes, device)
        count = (self.degree + 1) * unknowns * math.prod(grid.shape)
        table = torch.zeros(count, 2 if grid.dims else 1, dtype=torch.float64, device=device)
        for bits, values in self.entries:
            places = np.flatnonzero(np.unpackbits(bits.cpu().numpy()))
            table[torch.as_tensor(places, device=device)] = self.unit * values.to(table)
        if grid.dims:
            shares = (grid.numbers[dim] / self.sizes[dim] for dim in grid.dims)
            gains = math.prod(torch.sinc(share) ** -width for share in shares)
            table = torch.view_as_complex(table).view(-1, *grid.shape).mul_(gains)
        weights = grid.summed_waves(table)
        for dim in grid.walled:
            weights = applied(weights.new_tensor(graded_fit(self.sizes[dim], width)), weights, dim)
        return weights.reshape(self.degree + 1, unknowns, -1)


def packed(kept: Tensor, table: Tensor, kind: torch.dtype) -> tuple[Tensor, Tensor]:
    """Some `(entries, 2)` of a table, as a piece holds them."""
    return torch.from_numpy(np.packbits(kept.cpu().numpy())), table[kept].to("cpu", kind)


class SplineTables(nn.Module):
    """The spline's weights in all pieces. No shape and no branch depends on the points."""

    edges: Tensor
    offsets: Tensor

    def __init__(self, model: "FourierModel", device: torch.device) -> None:
        super().__init__()
        pieces, self.axis, self.width = model.pieces, model.axis, model.width
        self.degree = max(piece.degree for piece in pieces)
        like = torch.empty(0, dtype=torch.float64, device=device)
        beyond = np.array([0 if axis.periodic else self.width - 1 for axis in model.space])
        offsets = np.cumsum([0, *((beyond + piece.sizes).prod() for piece in pieces)])
        weights = like.new_zeros(offsets[-1], model.unknowns, self.degree + 1)
        for piece, own in zip(pieces, torch.split(weights, np.diff(offsets).tolist()), strict=True):
            found = piece.spline_weights(model.space, model.unknowns, self.width, device)
            own[..., : piece.degree + 1] = found.permute(2, 1, 0)
        self.weights = nn.Parameter(weights, requires_grad=False)
        self.chunk_size = (
            GATHERED_WEIGHTS // (self.width ** len(model.origin) * weights[0].numel()) + 1
        )
        self.register_buffer("edges", like.new_tensor([pieces[0].start, *(p.end for p in pieces)]))
        self.register_buffer("offsets", torch.tensor(offsets, device=device))
        cells = zip(*(piece.sizes for piece in pieces), strict=True)
        self.lines = nn.ModuleList(
            EvenSplines(axis, origin, self.width, own)
            if axis.periodic
            else GradedSplines(axis, self.width, own)
            for axis, origin, own in zip(model.space, model.origin, cells, strict=True)
        ).to(device)

    def forward(self, points: Tensor) -> Tensor:
        values = partial(self.read, derivatives=[(0,) * points.shape[1]])
        return in_chunks(values, points, self.chunk_size)[:, 0]

    def read(self, points: Tensor, derivatives: Sequence[tuple[int, ...]]) -> Tensor:
        """`(points, derivatives, unknowns)`."""
        times, width = points[:, self.axis], self.width
        pieces = marks_below(self.edges[1:-1], times)
        start, end = (edges.index_select(0, pieces) for edges in (self.edges, self.edges[1:]))
        space = [axis for axis in range(points.shape[1]) if axis != self.axis]
        rows, in_space = torch.zeros_like(pieces)[:, None], []
        for axis, line in zip(space, self.lines, strict=True):
            count, own, places, gains, splines = line(points[:, axis], pieces)
            rows = ((rows * count[:, None])[..., None] + own[:, None]).flatten(1)
            in_space.append((legendre_layer(places, width - 1), gains, splines))
        rows = rows + self.offsets.index_select(0, pieces)[:, None]
        gathered = self.weights.index_select(0, rows.flatten())
        gathered = gathered.view(-1, rows.shape[1] * self.weights.shape[1], self.degree + 1)
        in_time = legendre_layer(2 * (times - start) / (end - start) - 1, self.degree)
        sums, found = {}, []
        for orders in derivatives:
            if (order := orders[self.axis]) not in sums:
                layer = differentiated(in_time, order, 2 / (end - start))
                sums[order] = (gathered @ layer[..., None])[..., 0]
            result = sums[order]
            for axis, (layer, gains, splines) in zip(space, in_space, strict=True):
                values = differentiated(layer, orders[axis], gains)[:, None] @ splines
                result = (values @ torch.unflatten(result, 1, (width, -1)))[:, 0]
            found.append(result)
        return torch.stack(found, dim=1)


def differentiated(layer: Tensor, order: int, gains: Tensor) -> Tensor:
    if not order:
        return layer
    matrix = layer.new_tensor(derivative_matrix(layer.shape[1] - 1, order))
    return layer @ matrix * gains[:, None] ** order


def cell_edges(axis: Axis, parts: int) -> list[float]:
    nodes = np.linspace(-1, 1, parts + 1) if axis.periodic else graded_knots(parts, 1)
    return list(map(float, np.interp(nodes, [-1, 1], [axis.low, axis.high])))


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
        self.space = [own for index, own in enumerate(problem.axes) if index != axis]
        self.unknowns = len(problem.unknowns)
        self.tables = SplineTables(self, torch.device(device))

    @classmethod
    def random(cls, problem: Problem, generator: torch.Generator) -> Self:
        """A smooth random instance, for checking the fast path."""
        axis = next(index for index, own in enumerate(problem.axes) if not own.periodic)
        along, sizes, degree = problem.axes[axis], (12,) * (len(problem.axes) - 1), 4
        grid = Grid.plain(
            problem.axes[:axis] + problem.axes[axis + 1 :], sizes, torch.device("cpu")
        )
        count = (degree + 1) * len(problem.unknowns) * math.prod(grid.shape)
        values = torch.randn(count, 2 if grid.dims else 1, generator=generator, dtype=torch.float64)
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
        found = []
        for piece in self.pieces:
            parts = [math.ceil(size / CELL_POINTS[len(self.space)]) for size in piece.sizes]
            edges = list(map(cell_edges, self.space, parts))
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
