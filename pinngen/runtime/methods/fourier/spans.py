"""Turns a march's steps into the model's pieces: fits, joins and prunes polynomials in time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.polynomial import legendre
from torch import Tensor

from pinngen.runtime.methods.fourier.faces import Lift
from pinngen.runtime.methods.fourier.grids import SIZES, Grid, combined, norm, reals, rows_like
from pinngen.runtime.methods.fourier.model import Piece, packed
from pinngen.runtime.space.basis import Reals, fitting_matrix, gauss_rule, mean_squares

FEWEST_STEPS, MOST_STEPS = 8, 16  # in a window
DEGREE = 12  # of a span
NODES = np.array(gauss_rule(DEGREE + 1)[0])
# Entries with so much of the allowed square between them lose a tenth of it in eight binary digits.
FEW_DIGITS_POWER = 3e4
MOST_PADDING = 1.5  # a span is joined to none whose grid has more times its points


def fitted_degree(steps: int) -> int:
    """As high as evenly spaced values bear."""
    return min(DEGREE, (steps + FEWEST_STEPS) // 2)


@cache
def even_fit(steps: int) -> Reals:
    table = legendre.legvander(np.linspace(-1, 1, steps + 1), degree := fitted_degree(steps))
    return np.pad(np.linalg.pinv(table), ((0, DEGREE - degree), (0, 0)))


def joining_matrix(share: float) -> Reals:
    """Maps the coefficients on two parts of a span, of which the first has this share, to the
    nearest on the whole, and below those to a vector as long as their distance."""
    unit, roots = (NODES + 1) / 2, np.sqrt(mean_squares(DEGREE))
    places = np.stack([share * unit, share + (1 - share) * unit])
    cuts = fitting_matrix(DEGREE) @ legendre.legvander(2 * places - 1, DEGREE)
    turn, triangle = np.linalg.qr((cuts * roots[:, None]).reshape(-1, DEGREE + 1), mode="complete")
    matrix: Reals = turn.T * np.tile(roots, 2)
    matrix[: DEGREE + 1] = np.linalg.solve(triangle[: DEGREE + 1], matrix[: DEGREE + 1])
    return matrix


@dataclass(frozen=True)
class Span:
    start: float
    end: float
    grid: Grid
    table: Tensor  # Legendre coefficients `(DEGREE + 1, unknowns, modes)`
    steps: int
    loss: float = 0.0  # from joining, against what is allowed

    @classmethod
    def through(cls, start: float, end: float, grid: Grid, values: Tensor) -> "Span":
        return cls(start, end, grid, combined(even_fit(len(values) - 1), values), len(values) - 1)

    def gauge(self, allowed: Tensor) -> Tensor:
        return (self.grid.copies.sqrt() / allowed[:, None]).to(self.table)

    def tail(self, allowed: Tensor) -> float:
        """Of a single window: its two highest degrees, against what is allowed in each unknown."""
        degree = fitted_degree(self.steps)
        return norm(self.table[degree - 1 : degree + 1] * self.gauge(allowed)) / math.sqrt(
            2 * degree
        )

    def joined(self, later: "Span", allowed: Tensor) -> "Span | None":
        """If one polynomial follows both. Each counts alike, so that a short one is not lost."""
        grid = self.grid.with_sizes(list(map(max, self.grid.sizes, later.grid.sizes)))
        if grid.points > MOST_PADDING * min(self.grid.points, later.grid.points):
            return None
        grid = later.grid if grid == later.grid else grid
        matrix = joining_matrix((self.end - self.start) / (later.end - self.start))
        tables = [grid.taken_from(span.grid, span.table) for span in (self, later)]
        first, second = (reals(table).flatten(1) for table in tables)
        (fit, misfit), (fit_later, misfit_later) = (
            half.chunk(2) for half in first.new_tensor(matrix).chunk(2, dim=1)
        )
        whole = replace(self, end=later.end, grid=grid, steps=self.steps + later.steps)
        found = (misfit @ first).addmm_(misfit_later, second)
        table = rows_like(found, tables[0])
        if not (loss := self.loss + norm(table.mul_(whole.gauge(allowed)))) <= 1:
            return None
        torch.mm(fit, first, out=found).addmm_(fit_later, second)
        return replace(whole, table=table, loss=loss)

    def pruned(self, allowed: Tensor, width: int, lift: Lift | None) -> Piece:
        """On the coarsest grid for splines of this width, and without the smallest entries."""
        weights = allowed.new_tensor(mean_squares(DEGREE))[:, None] / allowed.square()
        plain, table = self.grid.expanded(self.table)
        if lift:
            corner = slice(None), *map(slice, lift.table.shape[1:])
            table[0].view(-1, *plain.shape)[corner] += lift.table
        gauge = weights.sqrt()[..., None]
        grid = plain.with_sizes([spline_size(s, width) for s in plain.spectra(table * gauge)])
        table = grid.taken_from(plain, table)
        power = grid.power(table).mul_(weights[..., None]).flatten()
        octaves = power.view(torch.int64) >> 52  # a float's exponent
        below = torch.bincount(octaves, power).cumsum(dim=0)
        kept, large = (octaves >= int((below <= most).sum()) for most in (1, FEW_DIGITS_POWER))
        degree = int(kept.view(DEGREE + 1, -1).any(dim=1).cumsum(dim=0).argmax())
        count, unit = (degree + 1) * len(power) // (DEGREE + 1), float(allowed.log().mean().exp())
        table = reals(table.flatten()[:count]) / unit
        groups = (large, torch.float64), (kept & ~large, torch.bfloat16)
        entries = tuple(packed(own[:count], table, kind) for own, kind in groups)
        return Piece(self.start, self.end, grid.sizes, degree, unit, entries)


@dataclass
class Track:
    """The pieces so far, and a last span that may still grow."""

    width: int
    lift: Lift | None
    pieces: list[Piece] = field(default_factory=list)
    span: Span | None = None
    weights: int = 0  # that the pieces' splines have for each unknown

    def add(self, span: Span, allowed: Tensor, joins: bool) -> None:
        whole = self.span.joined(span, allowed) if self.span and joins else None
        if self.span and not whole:
            self.pieces.append(piece := self.span.pruned(allowed, self.width, self.lift))
            self.weights += (DEGREE + 1) * math.prod(piece.sizes)
        self.span = whole or span

    def close(self, allowed: Tensor, end: float) -> None:
        if (span := self.span) and span.end < end:
            table = torch.zeros_like(span.table)
            table[0] = span.table.sum(dim=0)
            self.add(replace(span, start=span.end, end=end, table=table), allowed, joins=False)
        if self.span:
            self.pieces.append(self.span.pruned(allowed, self.width, self.lift))
        self.span = None

    def record(self) -> dict[str, Any]:
        span = self.span and vars(self.span) | {"grid": self.span.grid.sizes}
        return {"pieces": list(map(vars, self.pieces)), "span": span, "weights": self.weights}

    def resume(self, record: Mapping[str, Any], grid: Grid) -> None:
        self.pieces, self.weights = [Piece(**own) for own in record["pieces"]], record["weights"]
        if span := record["span"]:
            self.span = Span(**span | {"grid": grid.with_sizes(span["grid"])})


def spline_size(spectrum: Reals, width: int) -> int:
    """Beside a wave k, a spline on n points has a wave n - k, (k / (n - k))^width as high."""
    waves, beyond = np.arange(len(spectrum)), spectrum[::-1].cumsum()
    for size in SIZES[np.searchsorted(SIZES, 2 * np.count_nonzero(beyond > 1) - 2) :]:
        if spectrum @ (waves / np.maximum(size - waves, waves)) ** (2 * width) <= 1:
            break
    return size
