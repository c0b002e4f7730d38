"""Rewrites the equations and conditions as M y' + L y + N(y, t) = 0, symbolically."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import sympy
from scipy.optimize import linear_sum_assignment

from pinngen.analysis.ir.records import Term
from pinngen.analysis.symbolic.algebra import addends
from pinngen.analysis.symbolic.numeric import constant_value, parameter_values
from pinngen.errors import InputError
from pinngen.operators.family import Family
from pinngen.spec.text import unsupported


class Pointwise:
    """An expression as a function of arrays."""

    def __init__(self, expression: sympy.Basic) -> None:
        self.expression = sympy.sympify(expression, strict=True)
        self.symbols = sorted(self.expression.free_symbols, key=str)
        self.function = sympy.lambdify(self.symbols, expression, ["scipy", "numpy"], dummify=True)

    def __call__(self, values: Mapping[sympy.Symbol, Any]) -> Any:
        return self.function(*(values[symbol] for symbol in self.symbols))


class Slot(NamedTuple):
    """Where a jet comes from: a derivative in space of one block of y, or of y'."""

    block: int
    orders: tuple[int, ...]
    rate: bool


@dataclass(frozen=True)
class Row:
    """One residual, for one block of the system: everywhere, or on one layer of nodes."""

    block: int
    linear: tuple[tuple[Slot, Pointwise], ...]
    rest: Pointwise
    slopes: tuple[tuple[Slot, Pointwise], ...]  # of `rest`, in a steady problem
    face: tuple[int, int] | None = None  # the axis of space, and the end: 0 or -1
    depth: int = 0  # a second condition on one unknown takes the second layer's rows
    where: Pointwise | None = None

    @property
    def evolves(self) -> bool:
        return any(slot.rate for slot, _ in self.linear)


class Splitting:
    """y has a block for each unknown, and for each time derivative below its highest."""

    def __init__(self, family: Family) -> None:
        self.family, problem = family, family.problem
        self.time = None if problem.time is None else problem.coordinates[problem.time].symbol
        self.top = dict.fromkeys(family.solved, 0)
        for term in family.equations:
            for jet in self.state_jets(term.residual):
                name = family.field(jet)
                self.top[name] = max(self.top[name], family.orders(jet)[0])
        self.blocks = [(name, n) for name, top in self.top.items() for n in range(max(top, 1))]
        self.slots = {jet: self.slot(jet) for jet in problem.jets if family.field(jet) in self.top}
        self.owners = self.match_equations()
        self.fourier = self.suits_fourier()
        self.rows = [
            self.row(self.blocks.index((name, max(self.top[name] - 1, 0))), term)
            for name, term in self.owners.items()
        ]
        flat = (0,) * len(family.space)
        for block, (name, n) in enumerate(self.blocks):
            if n + 1 < self.top[name]:
                chain = (Slot(block, flat, True), 1), (Slot(block + 1, flat, False), -1)
                linear = tuple((slot, Pointwise(sign)) for slot, sign in chain)
                self.rows.append(Row(block, linear, Pointwise(0), ()))
        self.initial: dict[int, Pointwise] = {}
        for term in problem.terms:
            if term.kind == "condition":
                self.add_condition(term)
        self.check_complete()

    def state_jets(self, expression: sympy.Basic) -> list[sympy.Symbol]:
        return [jet for jet in self.family.jets(expression) if self.family.field(jet) in self.top]

    def slot(self, jet: sympy.Symbol) -> Slot:
        name, (n, *orders) = self.family.field(jet), self.family.orders(jet)
        level = min(n, max(self.top[name] - 1, 0))
        return Slot(self.blocks.index((name, level)), tuple(orders), n > level)

    def match_equations(self) -> dict[str, Term]:
        """Gives each unknown the equation in which it has the highest derivative."""
        family, equations = self.family, self.family.equations
        if len(equations) != len(self.top):
            cause = f"there are {len(equations)} equations for {len(self.top)} unknowns"
            raise InputError(equations[0].place, cause, "give one equation for each unknown")
        score = np.zeros((len(self.top), len(equations)))
        for column, term in enumerate(equations):
            for jet in self.state_jets(term.residual):
                n, *orders = family.orders(jet)
                row = family.solved.index(family.field(jet))
                score[row, column] = max(score[row, column], 1 + 100 * n + sum(orders))
        _, columns = linear_sum_assignment(score, maximize=True)
        return {name: equations[column] for name, column in zip(self.top, columns, strict=True)}

    def linear_part(self, term: Term) -> list[tuple[sympy.Symbol, sympy.Expr]]:
        """The addends that are one jet times something that stays the same over time."""
        found = []
        for part in addends(term.residual):
            for jet in self.state_jets(part)[:1]:
                if not (part / jet).has(self.time or jet, *self.slots):
                    found.append((jet, part / jet))
        return found

    def is_uniform(self, coefficient: sympy.Expr) -> bool:
        return all(symbol.name in self.family.constants for symbol in coefficient.free_symbols)

    def suits_fourier(self) -> bool:
        """Whether all that must be implicit is diagonal in Fourier space."""
        family = self.family
        periodic = all(family.problem.coordinates[axis].periodic for axis in family.space)
        diagonal = all(
            self.is_uniform(coefficient)
            for name, term in self.owners.items()
            for jet, coefficient in self.linear_part(term)
            if not self.top[name] or self.slots[jet].rate or sum(self.slots[jet].orders) > 1
        )
        return periodic and diagonal and self.time is not None and not family.rough

    def row(self, block: int, term: Term) -> Row:
        parts = [p for p in self.linear_part(term) if not self.fourier or self.is_uniform(p[1])]
        rest = sympy.Add(*addends(term.residual)) - sympy.Add(*(jet * c for jet, c in parts))
        left = self.state_jets(rest)
        slopes = [] if self.time else [(self.slots[jet], Pointwise(rest.diff(jet))) for jet in left]
        linear = tuple((self.slots[jet], Pointwise(coefficient)) for jet, coefficient in parts)
        row = Row(block, linear, Pointwise(rest), tuple(slopes))
        for jet in left if self.time else ():
            if self.slots[jet].rate or not row.evolves:
                fix = (
                    "the highest time derivatives, constraints and boundary conditions must be "
                    "linear, with coefficients that do not change over time"
                )
                raise unsupported(term.place, f"simulating with {jet} entering this way", fix)
        return row

    def add_condition(self, term: Term) -> None:
        family, problem = self.family, self.family.problem
        (axis, value), jets = term.fixed[0], self.state_jets(term.residual)
        at = constant_value(value, parameter_values(problem.parameters))
        low, high = family.bounds[axis]
        ends = [end for end in (0, -1) if abs(at - (low, high)[end]) < 1e-12 * (high - low)]
        if len(term.fixed) > 1 or not ends or not jets or problem.coordinates[axis].periodic:
            fix = "give initial values, and conditions on faces that are not periodic"
            raise unsupported(term.place, "simulating with a condition in this place", fix)
        jet = max(jets, key=lambda jet: sum(family.orders(jet)))
        if axis == problem.time:
            slope, slot = term.residual.diff(jet), self.slots[jet]
            plain = len(jets) == 1 and not slope.has(jet) and not any(slot.orders) and not slot.rate
            evolves = self.top[family.field(jet)] and slot.block not in self.initial
            if not plain or not evolves or ends != [0] or term.where is not sympy.true:
                fix = "give each unknown that has a time derivative one value at the start"
                raise unsupported(term.place, "simulating from this condition", fix)
            self.initial[slot.block] = Pointwise(-term.residual.xreplace({jet: 0}) / slope)
            return
        row = self.row(self.blocks.index((family.field(jet), 0)), term)
        face = family.space.index(axis), ends[0]
        whole = (r for r in self.rows if r.where and r.where.expression is sympy.true)
        depth = sum((other.block, other.face) == (row.block, face) for other in whole)
        self.rows.append(replace(row, face=face, depth=depth, where=Pointwise(term.where)))

    def check_complete(self) -> None:
        family = self.family
        for block, (name, n) in enumerate(self.blocks):
            place = self.owners[name].place
            if self.top[name] and block not in self.initial:
                missing = f"{name}_{str(self.time) * n}" if n else name
                raise InputError(place, f"{missing} has no initial value", "add it to 'conditions'")
        for index, axis in enumerate(family.space):
            needed = sum(
                max(
                    (self.slots[jet].orders[index] for jet in jets if family.field(jet) == name),
                    default=0,
                )
                for name, term in self.owners.items()
                for jets in [self.state_jets(term.residual)]
            )
            given = sum(row.face is not None and row.face[0] == index for row in self.rows)
            coordinate = family.problem.coordinates[axis]
            if given < needed and not coordinate.periodic:
                cause = f"{coordinate.symbol} needs {needed} boundary conditions, and has {given}"
                raise InputError(coordinate.place, cause, "add them, or make it periodic")
