"""B-splines along one axis of a model whose pieces each have a number of cells of their own."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import torch
from scipy.interpolate import BSpline, make_interp_spline
from torch import Tensor, nn

from pinngen.runtime.problem.records import Axis
from pinngen.runtime.space.basis import Reals, fitting_matrix, gauss_rule, unit_legendre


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


def graded_knots(cells: int, width: int) -> Reals:
    """From -1 to 1, crowded towards the ends as a polynomial's zeros are."""
    return np.pad(-np.cos(np.pi * np.arange(cells + 1) / cells), width - 1, mode="edge")


@lru_cache(64)
def graded_table(cells: int, width: int) -> Reals:
    """As `spline_table`, for each cell between graded knots."""
    knots = graded_knots(cells, width)
    edges, shares = knots[width - 1 : cells + width], (np.array(gauss_rule(width)[0]) + 1) / 2
    places = edges[:-1, None] + np.diff(edges)[:, None] * shares
    values = BSpline.design_matrix(places.ravel(), knots, width - 1).data
    return np.asarray(fitting_matrix(width - 1) @ values.reshape(cells, width, width))


@lru_cache(64)
def graded_fit(cells: int, width: int) -> Reals:
    """Maps as many coefficients of `unit_legendre` as there are cells to the splines' weights."""
    knots = graded_knots(cells, width)
    places = np.convolve(knots[1:-1], np.ones(width - 1), "valid") / (width - 1)  # Greville's
    return np.asarray(make_interp_spline(places, unit_legendre(places, cells), width - 1, knots).c)


class EvenSplines(nn.Module):
    """Around a periodic axis, with a knot at `origin`. Each is `width` cells wide."""

    cells: Tensor
    tables: Tensor

    def __init__(self, axis: Axis, origin: float, width: int, cells: Sequence[int]) -> None:
        super().__init__()
        self.origin, self.length, self.width = float(origin), float(axis.length), width
        self.register_buffer("cells", torch.tensor(cells))
        self.register_buffer("tables", torch.tensor(spline_table(width)))

    def forward(self, values: Tensor, pieces: Tensor) -> tuple[Tensor, ...]:
        """For each value: the number of splines, those that reach it, its place in its cell, the
        scale of that place, and the splines' Legendre coefficients there."""
        count = self.cells.index_select(0, pieces)
        places = (values - self.origin) / self.length * count
        cell = places.detach().nan_to_num(0.0, 0.0, 0.0).floor()
        reach = torch.arange(self.width, device=values.device) - (self.width // 2 - 1)
        rows = (cell.long()[:, None] + reach) % count[:, None]
        gains = 2 * count.to(values.dtype) / self.length
        return count, rows, 2 * (places - cell) - 1, gains, self.tables


class GradedSplines(nn.Module):
    """Between two walls. It answers as `EvenSplines` does."""

    cells: Tensor
    firsts: Tensor  # of each piece's cells, among those of all sizes
    starts: Tensor
    gains: Tensor
    tables: Tensor

    def __init__(self, axis: Axis, width: int, cells: Sequence[int]) -> None:
        super().__init__()
        self.low, self.length, self.width = float(axis.low), float(axis.length), width
        sizes, which = np.unique(cells, return_inverse=True)
        edges = [axis.low + axis.length * (graded_knots(n, 1) + 1) / 2 for n in sizes]
        buffers = {
            "cells": np.array(cells),
            "firsts": (sizes.cumsum() - sizes)[which],
            "starts": np.hstack([own[:-1] for own in edges]),
            "gains": np.hstack([2 / np.diff(own) for own in edges]),
            "tables": np.vstack([graded_table(int(n), width) for n in sizes]),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, torch.tensor(buffer))

    def forward(self, values: Tensor, pieces: Tensor) -> tuple[Tensor, ...]:
        count = self.cells.index_select(0, pieces)
        cosines = (1 - 2 * (values.detach() - self.low) / self.length).nan_to_num(0.0).clamp(-1, 1)
        cell = (cosines.acos() / math.pi * count).long().minimum(count - 1)
        own = cell + self.firsts.index_select(0, pieces)
        starts, gains, tables = (
            column.index_select(0, own) for column in (self.starts, self.gains, self.tables)
        )
        rows = cell[:, None] + torch.arange(self.width, device=values.device)
        return count + self.width - 1, rows, (values - starts) * gains - 1, gains, tables
