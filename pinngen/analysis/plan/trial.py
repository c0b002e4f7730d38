"""Builds conditions into the model, as `unknown = lift + mask * network`.

The lift interpolates the data of one face after another, and the mask vanishes on those faces.
Every test holds for all values of the parameters, since a solver's constants can be overridden.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import sympy

from pinngen.analysis.ir.records import Coordinate, Problem, Term, Trial
from pinngen.analysis.symbolic.functions import REGISTRY
from pinngen.analysis.symbolic.sampling import Sampler

# The lift can triple with each axis. Past this many nodes, residual blocks are cheaper.
LARGEST_LIFT = 300
SMOOTH_FUNCTIONS = tuple(function.build for function in REGISTRY if function.analytic)


@dataclass(frozen=True)
class FaceValue:
    """The unknown's derivative of some order across a face, as a condition states it."""

    term: int
    coordinate: Coordinate
    position: sympy.Expr
    order: int
    stated: sympy.Expr  # may still hold the coordinate

    @property
    def value(self) -> sympy.Expr:
        return self.stated.xreplace({self.coordinate.symbol: self.position})

    def trace(self, field: sympy.Expr) -> sympy.Expr:
        """What a field gives for the quantity that this condition states."""
        symbol = self.coordinate.symbol
        derivative = field.diff(symbol, self.order) if self.order else field
        return derivative.xreplace({symbol: self.position})


def trial_functions(problem: Problem) -> tuple[Trial, ...]:
    """A trial function for each unknown with conditions that can safely be built in."""
    if problem.has_geometry or problem.has_materials:
        return ()
    holding: dict[int, dict[int, None]] = {}  # the terms in which each unknown occurs
    for index, term in enumerate(problem.terms):
        for symbol in term.residual.free_symbols & problem.jets.keys():
            holding.setdefault(problem.jets[symbol].unknown, {})[index] = None
    trials = (trial_for(problem, unknown, holding[unknown]) for unknown in sorted(holding))
    return tuple(trial for trial in trials if trial)


def trial_for(problem: Problem, unknown: int, terms: Iterable[int]) -> Trial | None:
    stated = (face_value(problem, unknown, index) for index in terms)
    faces = [face for face in stated if face]
    faces = list(interpolable(problem, without_conflicts(faces)))
    time = None if problem.time is None else problem.coordinates[problem.time]
    initial = [face for face in faces if face.coordinate == time]
    spatial = [face for face in faces if face.coordinate != time]
    return interpolate(unknown, initial + spatial) or interpolate(unknown, initial)


def face_value(problem: Problem, unknown: int, index: int) -> FaceValue | None:
    """The term as `derivative = smooth data` over a whole face, if that is what it says."""
    term = problem.terms[index]
    symbols = [symbol for symbol in term.residual.free_symbols if symbol in problem.jets]
    if (
        term.kind != "condition"
        or term.where != sympy.true
        or len(symbols) != 1
        or term.residual.has(*problem.integrals)
    ):
        return None
    jet, axes = problem.jets[symbols[0]], problem.unknowns[unknown].axes
    held = [(axis, position) for axis, position in term.fixed if axis in axes]
    if jet.unknown != unknown or len(held) != 1 or not set(jet.pins) <= set(term.fixed):
        return None
    ((axis, position),) = held
    coordinate = problem.coordinates[axis]
    if coordinate.periodic or jet.orders[axis] != sum(jet.orders):
        return None
    stated = solved_for(symbols[0], term)
    if stated is None or not fits_the_axes(problem, axes, stated):
        return None
    return FaceValue(index, coordinate, position, jet.orders[axis], stated)


def solved_for(symbol: sympy.Symbol, term: Term) -> sympy.Expr | None:
    """A factor that holds a parameter might be overridden to zero, so it must be a number."""
    rest, part = term.residual.as_independent(symbol, as_Add=True)
    factor, bare = part.as_independent(symbol, as_Add=False)
    return -rest / factor if bare == symbol and factor.is_number else None


def fits_the_axes(problem: Problem, axes: Sequence[int], data: sympy.Expr) -> bool:
    """Whether the data are smooth, depend on these axes alone, and repeat along periodic ones."""
    own = [problem.coordinates[axis] for axis in axes]
    used = data.free_symbols & {coordinate.symbol for coordinate in problem.coordinates}
    return (
        is_small(data)
        and used <= {coordinate.symbol for coordinate in own}
        and is_smooth(data, used)
        and all(
            identical(data, data.xreplace({axis.symbol: axis.symbol + axis.high - axis.low}))
            for axis in own
            if axis.periodic
        )
    )


def is_small(expression: sympy.Expr) -> bool:
    beyond = itertools.islice(sympy.preorder_traversal(expression), LARGEST_LIFT, None)
    return next(beyond, None) is None


def is_smooth(expression: sympy.Expr, coordinates: set[sympy.Symbol]) -> bool:
    """Whether its form alone shows it to be analytic for all real values of the coordinates."""
    if expression.is_Atom or expression.is_number:
        return True
    if isinstance(expression, sympy.Pow | sympy.log):
        base = expression.args[0]
        polynomial = expression.is_Pow and expression.exp.is_Integer and expression.exp > 0
        if not (polynomial or base.free_symbols.isdisjoint(coordinates) or base.is_positive):
            return False
    elif expression.func not in (sympy.Add, sympy.Mul, *SMOOTH_FUNCTIONS):
        return False
    return all(is_smooth(argument, coordinates) for argument in expression.args)


def identical(first: sympy.Expr, second: sympy.Expr) -> bool:
    """Analytic functions that agree to 30 digits at an arbitrary point agree everywhere."""
    if first == second:
        return True
    (values,) = Sampler({}, {}).points(1, first.free_symbols | second.free_symbols)
    point = {symbol: sympy.Float(value, 40) for symbol, value in values.items()}
    left, right = (side.xreplace(point).evalf(40) for side in (first, second))
    if not (left.is_real and right.is_real):
        return False
    return bool(abs(left - right) <= 1e-30 * abs(left))


def without_conflicts(faces: Sequence[FaceValue]) -> list[FaceValue]:
    """Drop both sides of each disagreement: either one built in would force a jump on the other."""
    conflicted: set[int] = set()
    for first, second in itertools.combinations(faces, 2):
        one_formula = first.stated == second.stated and first.order == second.order == 0
        if first.coordinate == second.coordinate or one_formula:
            continue
        if not identical(first.trace(second.value), second.trace(first.value)):
            conflicted |= {first.term, second.term}
    return [face for face in faces if face.term not in conflicted]


def interpolable(problem: Problem, faces: Sequence[FaceValue]) -> Iterator[FaceValue]:
    """Axis by axis, the values and the derivatives that follow them without a gap in order."""
    for coordinate in problem.coordinates:
        stated = {(f.position, f.order): f for f in faces if f.coordinate == coordinate}
        positions = [position for position, order in stated if order == 0]
        # Two places inside the interval might come to coincide; its ends cannot.
        ends = [end for end in (coordinate.low, coordinate.high) if end in positions]
        for position in ends or positions[:1]:
            order = 0
            while (position, order) in stated:
                yield stated[position, order]
                order += 1


def interpolate(unknown: int, faces: Sequence[FaceValue]) -> Trial | None:
    """Hermite interpolation in Newton's form, along each axis in turn."""
    lift, mask = sympy.S.Zero, sympy.S.One
    for coordinate, group in itertools.groupby(faces, lambda face: face.coordinate):
        along = list(group)
        vanishing = sympy.S.One
        for face in along:
            lift += (face.value - face.trace(lift)) * vanishing / face.trace(vanishing)
            if not is_small(lift):
                return None
            vanishing *= (coordinate.symbol - face.position) / (coordinate.high - coordinate.low)
        two_sided = along[0].position != along[-1].position
        mask *= vanishing * (2 ** len(along) if two_sided else 1)  # at most about 1 in size
    return Trial(unknown, lift, mask, tuple(sorted(face.term for face in faces))) if faces else None
