"""Lays a problem out on a mesh: numbers the features and places the collocation points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pinngen.runtime.basis import (
    Indices,
    Reals,
    feature_table,
    gauss_rule,
    joining_inverse,
    joining_modes,
    mean_squares,
)
from pinngen.runtime.collocation import Block, Site, System
from pinngen.runtime.features import Patch, own_mesh
from pinngen.runtime.formulas import apply_formula
from pinngen.runtime.frontal import Tree
from pinngen.runtime.mesh import Line, Mesh, Piecewise, along_axes
from pinngen.runtime.problem import Jet, Problem, Term, equation_orders

# Conditions outweigh equations enough to hold as if they were built in.
CONDITION_BOOST = 300.0


def combine_axes(parts: Sequence[NDArray[Any]], operation: np.ufunc) -> NDArray[Any]:
    """From `(groups, items)` arrays, one per axis, the same for their tensor product."""

    def pair(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
        both = operation(first[:, None, :, None], second[None, :, None, :])
        return np.reshape(both, (len(first) * len(second), -1))

    return reduce(pair, parts)


@dataclass(frozen=True)
class JoinedLine:
    """A line's features, shared between segments so that `joints` derivatives are continuous."""

    line: Line
    joints: int

    @property
    def count(self) -> int:
        inner = self.line.segments * (self.line.degree + 1 - self.joints)
        return inner + (0 if self.line.periodic else self.joints)

    @cached_property
    def numbers(self) -> Indices:
        first = np.arange(self.line.segments)[:, None] * (self.line.degree + 1 - self.joints)
        return (first + np.arange(self.line.degree + 1)) % self.count

    @cached_property
    def factors(self) -> Reals:
        """A shared weight is a derivative along the line, which each segment sees stretched."""
        ends = list(range(self.joints))
        powers = ends + [0] * (self.line.degree + 1 - 2 * self.joints) + ends
        return (self.line.widths[:, None] / self.line.length) ** np.array(powers)

    @cached_property
    def norms(self) -> Reals:
        modes = mean_squares(self.line.degree) @ joining_modes(self.line.degree, self.joints) ** 2
        local = self.line.widths[:, None] / self.line.length * modes * self.factors**2
        return np.sqrt(np.bincount(self.numbers.ravel(), local.ravel()))

    def to_legendre(self, weights: Tensor) -> Tensor:
        modes = joining_modes(self.line.degree, self.joints) * self.factors[:, None]
        return (weights.new_tensor(modes) @ weights[self.numbers]).flatten(0, 1)

    def from_legendre(self, weights: Tensor) -> Tensor:
        """Where segments disagree at a joint, the longer one counts for more."""
        totals = np.bincount(self.numbers.ravel(), self.factors.ravel() ** 2)[self.numbers]
        inverse = joining_inverse(self.line.degree, self.joints)
        local = weights.new_tensor((self.factors / totals)[..., None] * inverse) @ weights.reshape(
            *self.numbers.shape, -1
        )
        numbers = torch.as_tensor(self.numbers.ravel(), device=weights.device)
        joined = weights.new_zeros(self.count, weights.shape[1])
        return joined.index_add_(0, numbers, local.flatten(0, 1))


@dataclass(frozen=True)
class Stations:
    """Where a term is sampled along one axis: the same nodes in each of some segments."""

    segments: Indices
    nodes: tuple[float, ...]
    values: Reals  # (segments, nodes)
    shares: Reals  # (segments, nodes)


@dataclass(frozen=True)
class Grid:
    """The points of all terms that hold on one place."""

    stations: Sequence[Stations]
    points: Tensor
    shares: Tensor
    cells: Indices
    sites: dict[object, Site] = field(default_factory=dict)  # unknowns that look alike share them


@dataclass(frozen=True)
class Placed:
    """A term, and for its extra inputs the functions and derivatives that supply them."""

    term: Term
    supplied: Mapping[str, tuple[Piecewise, tuple[int, ...]]] = field(default_factory=dict)


class Layout:
    """The features of every unknown on one mesh."""

    def __init__(self, problem: Problem, mesh: Mesh, like: Tensor) -> None:
        self.problem, self.mesh, self.like = problem, mesh, like
        shared: dict[JoinedLine, JoinedLine] = {}
        self.spaces = [
            tuple(
                shared.setdefault(joined, joined)
                for joined in map(JoinedLine, own_mesh(mesh, unknown.axes), orders)
            )
            for unknown, orders in zip(problem.unknowns, equation_orders(problem), strict=True)
        ]
        self.counts = [math.prod(joined.count for joined in space) for space in self.spaces]
        self.shape = tuple(line.segments for line in mesh)
        self.grids: dict[object, Grid] = {}

    def weights_of(self, patch: Patch, offsets: Tensor) -> Tensor:
        parts = []
        for function, space, offset in zip(patch, self.spaces, offsets, strict=True):
            local = function.shifted(-offset).refitted(tuple(joined.line for joined in space))
            steps = ((joined.line.size, joined.from_legendre) for joined in space)
            parts.append(along_axes(local.weights, steps))
        return torch.cat(parts)

    def patch_of(self, weights: Tensor, offsets: Tensor) -> Patch:
        return tuple(
            Piecewise(
                tuple(joined.line for joined in space),
                along_axes(own, ((joined.count, joined.to_legendre) for joined in space)),
            ).shifted(offset)
            for own, space, offset in zip(
                weights.split(self.counts), self.spaces, offsets, strict=True
            )
        )

    def system(
        self, terms: Sequence[Placed], offsets: Tensor, scales: Tensor, discount: float
    ) -> System:
        norms = [
            combine_axes([joined.norms[None] for joined in space], np.multiply)[0] / scale
            for space, scale in zip(self.spaces, scales.tolist(), strict=True)
        ]
        blocks = [self.block(placed) for placed in terms]
        tree = self.dissect(np.arange(math.prod(self.shape)).reshape(self.shape))
        all_norms = self.like.new_tensor(np.concatenate(norms))
        return System(
            self.problem, blocks, tree, math.prod(self.shape), all_norms, offsets, scales, discount
        )

    def dissect(self, cells: Indices) -> Tree:
        """Halve the box across its longest side, where the fewest features are shared."""
        if cells.size == 1:
            return int(cells.item())
        sides = [
            count * line.degree if count > 1 else 0
            for count, line in zip(cells.shape, self.mesh, strict=True)
        ]
        return tuple(map(self.dissect, np.array_split(cells, 2, axis=sides.index(max(sides)))))

    def stations(self, term: Term, axis: int, even_count: int) -> Stations:
        line = self.mesh[axis]
        if axis in term.free:
            nodes, weights = gauss_rule(line.degree + 1)
            if even_count:
                nodes = tuple(((2 * np.arange(even_count) + 1) / even_count - 1).tolist())
                weights = np.full(even_count, 1 / even_count)
            shares = np.outer(line.widths / line.length, weights)
            return Stations(np.arange(line.segments), nodes, line.spread_out(nodes), shares)
        value = np.array([dict(term.fixed).get(axis, line.edges[0])])
        segment, node = line.locate(value)
        share = line.widths[segment] / line.length if axis in dict(term.fixed) else np.ones(1)
        return Stations(segment, (float(node[0]),), value[None], share[None])

    def grid(self, term: Term, even_counts: tuple[int, ...]) -> Grid:
        key = term.free, term.fixed, even_counts
        if key not in self.grids:
            counts = even_counts or [0] * len(self.mesh)
            axes = [self.stations(term, axis, count) for axis, count in enumerate(counts)]
            zeros = [np.zeros_like(stations.values) for stations in axes]
            coordinates = [
                combine_axes([*zeros[:axis], stations.values, *zeros[axis + 1 :]], np.add)
                for axis, stations in enumerate(axes)
            ]
            shares = np.sqrt(combine_axes([stations.shares for stations in axes], np.multiply))
            cells = np.ravel_multi_index(np.ix_(*(s.segments for s in axes)), self.shape).ravel()
            points = self.like.new_tensor(np.stack(coordinates, axis=-1))
            self.grids[key] = Grid(axes, points, self.like.new_tensor(shares), cells)
        return self.grids[key]

    def block(self, placed: Placed, even_counts: tuple[int, ...] = ()) -> Block:
        """The term at each cell's Gauss points, or else at so many evenly spaced ones."""
        term = placed.term
        grid = self.grid(term, even_counts)
        shares = grid.shares
        if term.where:
            shares = shares * apply_formula(self.problem, term.where, grid.points, {})
        places: dict[object, list[Jet]] = {}
        for jet in term.residual.jets:
            places.setdefault((jet.unknown, jet.pins), []).append(jet)
        sites = tuple(self.site(tuple(jets), grid) for jets in places.values())
        given: dict[Jet | str, Tensor] = {}
        rank = 2 * len(self.mesh)
        for name, (function, orders) in placed.supplied.items():
            values = function.on_grid([s.values.ravel() for s in grid.stations], orders)
            values = values.reshape([size for s in grid.stations for size in s.values.shape])
            given[name] = values.permute(*range(0, rank, 2), *range(1, rank, 2)).reshape_as(shares)
        boost = CONDITION_BOOST if term.kind == "condition" else 1.0
        return Block(term, grid.points, shares, grid.cells, sites, given, boost)

    def site(self, jets: tuple[Jet, ...], grid: Grid) -> Site:
        unknown = jets[0].unknown
        space = self.spaces[unknown]
        key = tuple(map(id, space)), tuple(jet.orders for jet in jets), jets[0].pins
        if key not in grid.sites:
            grid.sites[key] = self.first_site(space, jets, grid.stations)
        site = grid.sites[key]
        return replace(site, jets=jets, columns=site.columns + sum(self.counts[:unknown]))

    def first_site(
        self, space: Sequence[JoinedLine], jets: tuple[Jet, ...], grid: Sequence[Stations]
    ) -> Site:
        """The site as if its unknown's weights came first."""
        pins, tensor = dict(jets[0].pins), self.like.new_tensor
        axes, numbers, factors, shares = [], [], [], []
        for axis, (joined, stations) in enumerate(zip(space, grid, strict=True)):
            line, segments, nodes = joined.line, stations.segments, stations.nodes
            if axis in pins or not line.degree:
                segment, node = line.locate(np.array([pins.get(axis, 0.0)]))
                segments, nodes = segment.repeat(len(segments)), (float(node[0]),) * len(nodes)
            axes.append((nodes, line.degree, joined.joints))
            stride = math.prod(later.count for later in space[axis + 1 :])
            numbers.append(joined.numbers[segments] * stride)
            factors.append(joined.factors[segments])
            shares.append(line.widths[segments] / line.length)
        sides = np.stack(np.meshgrid(*shares, indexing="ij"), axis=-1).reshape(-1, len(space))
        gains, reach = measure_reach([joined.line for joined in space], sides, jets)
        return Site(
            jets,
            feature_table(tuple(axes), tuple(jet.orders for jet in jets), self.like.device),
            tensor(gains.T[..., None]),
            torch.as_tensor(combine_axes(numbers, np.add), device=self.like.device),
            tensor(combine_axes(factors, np.multiply)),
            tensor(reach),
        )


def measure_reach(lines: Sequence[Line], sides: Reals, jets: Sequence[Jet]) -> tuple[Reals, Reals]:
    """`Site.gains` and `Site.reach` for cells with the given shares of each line."""
    orders = np.array([jet.orders for jet in jets])
    lengths = np.array([line.length for line in lines])
    degrees = np.array([max(line.degree, 1) for line in lines])
    cut = np.array([line.segments > 1 for line in lines])
    longest = np.where(cut, (sides * cut).max(axis=1, keepdims=True), 1.0)
    whole = np.ones_like(sides)
    waves = np.stack([2 / sides, degrees / sides, degrees / longest, degrees * whole, whole], 1)
    powers = ((waves / lengths)[:, None] ** orders[:, None]).prod(axis=-1)
    return powers[..., 0], powers[..., 1:]
