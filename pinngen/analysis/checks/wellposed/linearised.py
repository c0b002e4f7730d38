"""The problem's terms linearised in their jets, and the points and states to freeze them at."""

import math
import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice

import sympy

from pinngen.analysis.geometry.domain import Domain
from pinngen.analysis.ir.records import Jet, Problem, Term
from pinngen.analysis.symbolic.numeric import Values, rough_value
from pinngen.analysis.symbolic.sampling import Sampler

WILD_STATES = 8
INNER_POINTS, MOST_TRIED = 100, 2000  # in a geometry
ON_A_SURFACE = (-1, 0.0)  # stands in `Located.at` like a held axis


@dataclass(frozen=True)
class Located:
    """A jet with every held argument resolved, whether its term or the jet itself holds it."""

    unknown: int
    orders: tuple[int, ...]
    at: tuple[tuple[int, float], ...]


@dataclass(frozen=True, eq=False)
class Row:
    """A term with its slope in each jet that it depends on."""

    term: Term
    held: Values  # its fixed coordinates
    jets: Mapping[sympy.Symbol, Located]
    slopes: Mapping[sympy.Symbol, sympy.Expr]
    nonlinear: frozenset[sympy.Symbol]  # the jets whose slope varies with the solution
    everywhere: sympy.Basic  # the geometry, in which all the points tried lie

    @cached_property
    def unknowns(self) -> frozenset[int]:
        return frozenset(jet.unknown for jet in self.jets.values())

    def holds_at(self, point: Values) -> bool:
        return self.term.where in (sympy.true, self.everywhere) or bool(
            rough_value(self.term.where, {**point, **self.held})
        )

    def frozen(self, values: Values) -> dict[sympy.Symbol, float]:
        values = {**values, **self.held}
        return {symbol: rough_value(slope, values) for symbol, slope in self.slopes.items()}

    def source(self, point: Values) -> float:
        """The residual when the unknowns are zero."""
        return rough_value(
            self.term.residual, {**point, **self.held, **dict.fromkeys(self.jets, 0.0)}
        )


def jet_slopes(problem: Problem, term: Term) -> Mapping[sympy.Symbol, sympy.Expr]:
    """In the order of the jets' names."""
    return _slopes(term.residual, frozenset(term.residual.free_symbols & problem.jets.keys()))


@lru_cache(maxsize=1 << 15)  # the same terms are checked again with other constants
def _slopes(residual: sympy.Expr, jets: frozenset[sympy.Symbol]) -> dict[sympy.Symbol, sympy.Expr]:
    parts: dict[sympy.Symbol, list[sympy.Expr]] = {}
    for summand in sympy.Add.make_args(residual):
        for symbol in summand.free_symbols & jets:
            factor, rest = summand.as_independent(symbol, as_Add=False)
            parts.setdefault(symbol, []).append(
                factor if rest == symbol else factor * rest.diff(symbol)
            )
    return {symbol: sympy.Add(*parts[symbol]) for symbol in sorted(parts, key=lambda s: s.name)}


class Linearised:
    """What every check reads."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        box = Sampler.of(problem)
        self.constants = dict(box.held)
        for entry in problem.learned:  # a guess of zero does not take a term out of its equation
            negative = entry.high is not None and rough_value(entry.high, self.constants) <= 0
            self.constants[entry.symbol] = self.constants[entry.symbol] or (-1) ** negative * 0.37
        self.sampler = Sampler(self.constants, box.ranges)
        self.symbols, self.bounds = list(box.ranges), list(box.ranges.values())
        self.rows = [self._linearise(term) for term in problem.terms]

    def along(self, axis: int, fraction: float) -> float:
        return float(self.sampler.along(self.symbols[axis], fraction))

    def length(self, axis: int) -> float:
        return self.bounds[axis][1] - self.bounds[axis][0]

    def per_length(self, orders: Iterable[int]) -> float:
        """The size of a derivative of something that varies by 1 across the domain."""
        return math.prod(1 / self.length(axis) for axis, n in enumerate(orders) for _ in range(n))

    def points(self, count: int) -> Iterator[Values]:
        """The same well-spread inner points each time, with the parameters' values."""
        yield from self._inner[:count] if self.problem.has_geometry else self.sampler.points(count)

    @cached_property
    def _inner(self) -> list[Values]:
        geometry = self.problem.geometry
        inside = (
            point for point in self.sampler.points(MOST_TRIED) if rough_value(geometry, point)
        )
        found: list[Values] = list(islice(inside, INNER_POINTS))
        if len(found) <= 2 * len(self.symbols):  # as in many dimensions, where a shape is a speck
            points = Domain.of(self.problem).geometry.survey.points_in(geometry)
            rows = zip(*(points[symbol].tolist() for symbol in self.symbols), strict=True)
            found += map(self.at, islice(rows, INNER_POINTS))
        return found or [self.at((self.problem.whole or self.problem).boundary[0].point)]

    def at(self, point: Iterable[float]) -> Values:
        return self.constants | dict(zip(self.symbols, point, strict=True))

    def points_for(self, rows: list[Row]) -> list[Values]:
        """A few points from each of the parts into which `rows` divide a face."""
        partial = {
            (row.term.where, row.term.fixed): row
            for row in rows
            if row.term.where not in (sympy.true, row.everywhere)
        }
        parts: dict[tuple[bool, ...], list[Values]] = {}
        for point in self.points(400 if partial else 8):
            part = tuple(row.holds_at(point) for row in partial.values())
            parts.setdefault(part, []).append(point)
        return [point for points in parts.values() for point in points[:8]]

    @cached_property
    def stated(self) -> dict[int, tuple[float, float]]:
        """The lowest and highest value that conditions give each unknown."""
        corners = [
            self.constants | {s: self.along(axis, end) for axis, s in enumerate(self.symbols)}
            for end in (0, 1)
        ]
        found: dict[int, list[float]] = {}
        for row in self.rows:
            if len(row.jets) != 1 or row.nonlinear:
                continue
            ((symbol, jet),) = row.jets.items()
            for point in () if any(jet.orders) else (*corners, *self.points(12)):
                value = -row.source(point) / (row.frozen(point)[symbol] or math.nan)
                if math.isfinite(value):
                    found.setdefault(jet.unknown, []).append(value)
        return {unknown: (min(values), max(values)) for unknown, values in found.items()}

    @cached_property
    def likely_states(self) -> list[Values]:
        """Flat solutions within the stated values. What holds only in these is a doubt."""
        if not any(row.nonlinear for row in self.rows):
            return [{}]
        states: list[Values] = []
        for fraction in (0.6, 0.0, 1.0):
            state = {}
            for symbol, jet in self.problem.jets.items():
                low, high = self.stated.get(jet.unknown, (-1.0, 1.0))
                state[symbol] = 0.0 if any(jet.orders) else low + fraction * (high - low)
            states.append(state)
        return states

    @cached_property
    def all_states(self) -> list[Values]:
        """The likely states, and wild ones that keep at most the sign of the stated values."""
        if self.likely_states == [{}]:
            return self.likely_states
        draw = random.Random(0)
        states: list[dict[sympy.Symbol, float]] = [{} for _ in range(WILD_STATES)]
        for symbol, jet in self.problem.jets.items():
            low, high = self.stated.get(jet.unknown, (0.0, 0.0))
            one_sign = not any(jet.orders) and low * high >= 0 and low + high != 0
            signs = [math.copysign(1, low + high)] * 2 if one_sign else [1.0, -1.0]
            factors = [sign * 10**power for sign in signs for power in (-5, -0.7, 0.7, 5)]
            for state, factor in zip(states, draw.sample(factors, WILD_STATES), strict=True):
                state[symbol] = abs(self._size(jet)) * factor * draw.uniform(1, 1.5)
        return [*self.likely_states, *states, self.generic_state]

    @cached_property
    def generic_state(self) -> Values:
        """One of ordinary size in which nothing vanishes by chance."""
        draw = random.Random(0)
        return {
            symbol: self._size(jet) * draw.uniform(0.3, 0.9)
            for symbol, jet in self.problem.jets.items()
        }

    def _size(self, jet: Jet) -> float:
        size = max(self.stated.get(jet.unknown, [0.0]), key=abs) or 1.0
        return size * self.per_length(jet.orders)

    def _position(self, axis: int, value: sympy.Expr) -> float:
        position, (low, high) = rough_value(value, self.constants), self.bounds[axis]
        for end in (low, high):
            if abs(position - end) <= 1e-12 * (high - low):
                return low if self.problem.coordinates[axis].periodic else end
        return position

    def _linearise(self, term: Term) -> Row:
        problem = self.problem
        held = {
            self.symbols[axis]: rough_value(value, self.constants) for axis, value in term.fixed
        }
        parts = jet_slopes(problem, term)
        # A jet that only switches between branches has no slope to show for it.
        tests = term.residual.atoms(sympy.core.relational.Relational)
        switches = {symbol for test in tests for symbol in test.free_symbols}
        jets, slopes, nonlinear = {}, {}, set()
        for symbol, slope in parts.items():
            jet = problem.jets[symbol]
            if symbol in switches or slope.free_symbols & problem.jets.keys():
                nonlinear.add(symbol)
            pins = dict(term.fixed) | dict(jet.pins)
            axes = sorted(pins.keys() & problem.unknowns[jet.unknown].axes)
            at = tuple((axis, self._position(axis, pins[axis])) for axis in axes)
            at += (ON_A_SURFACE,) * (term.surface is not None)
            if symbol not in switches and self._is_switched_off(slope):
                nonlinear.discard(symbol)
                continue
            jets[symbol], slopes[symbol] = Located(jet.unknown, jet.orders, at), slope
        idle = dict.fromkeys(parts.keys() - jets.keys(), 0.0)
        return Row(term, held | idle, jets, slopes, frozenset(nonlinear), problem.geometry)

    def _is_switched_off(self, slope: sympy.Expr) -> bool:
        """Whether a parameter of zero, as in `nu: 0`, takes the jet out of its term."""
        return all(
            any(rough_value(factor, self.constants) == 0 for factor in sympy.Mul.make_args(summand))
            for summand in sympy.Add.make_args(slope)
        )
