"""Which equation determines which unknown, and the order of each coupled system in each axis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import sympy

from pinngen.analysis.checks.wellposed.algebra import assign
from pinngen.analysis.checks.wellposed.findings import Finding, counted
from pinngen.analysis.checks.wellposed.linearised import Linearised, Row

ABSENT = -(10**6)


@dataclass(frozen=True)
class Order:
    """The degree of a system's determinant in one axis: how many conditions that axis takes.

    Unknown `j` leads equation `i` where its order is `row_shift[i] + column_shift[j]`.
    """

    total: int
    row_shift: list[int]
    column_shift: list[int]
    highest: list[int]  # of each unknown, in any equation


@dataclass(frozen=True, eq=False)
class System:
    """Coupled unknowns over the same axes; `equations[i]` determines `unknowns[i]`."""

    axes: tuple[int, ...]
    unknowns: tuple[int, ...]
    equations: tuple[Row, ...]
    conditions: tuple[Row, ...]
    orders: Mapping[int, Order]

    @cached_property
    def coefficient_symbols(self) -> set[sympy.Symbol]:
        slopes = (slope for row in self.equations for slope in row.slopes.values())
        return {symbol for slope in slopes for symbol in slope.free_symbols}


@dataclass(frozen=True)
class Structure:
    systems: tuple[System, ...]
    without_equation: tuple[int, ...]
    spare_equations: tuple[Row, ...]


def find_structure(linear: Linearised) -> Structure:
    unknowns = linear.problem.unknowns
    candidates = [row for row in linear.rows if _can_govern(row)]
    weights = [[ABSENT] * len(candidates) + [0] * len(unknowns) for _ in unknowns]
    for column, row in enumerate(candidates):
        for unknown in row.unknowns:
            weights[unknown][column] = _fitness(linear, row, unknown)
    governing = {
        unknown: candidates[column]
        for unknown, column in enumerate(assign(weights)[0])
        if weights[unknown][column] > 0
    }
    taken = set(governing.values())
    others = [row for row in linear.rows if row not in taken]
    coupled = {unknown: {unknown} for unknown in governing}
    for row in linear.rows:
        for unknown in row.unknowns & governing.keys():
            axes = set(unknowns[unknown].axes)
            alike = [k for k in row.unknowns & governing.keys() if set(unknowns[k].axes) == axes]
            if any(coupled[k] is not coupled[unknown] for k in alike):
                joined = set().union(*(coupled[k] for k in alike))
                coupled.update(dict.fromkeys(joined, joined))
    systems = []
    for members in sorted(tuple(sorted(g)) for u, g in coupled.items() if u == min(g)):
        equations = tuple(governing[unknown] for unknown in members)
        own = tuple(sorted(unknowns[members[0]].axes))
        conditions = tuple(row for row in others if row.unknowns & coupled[members[0]])
        orders = {axis: _order(members, equations, axis) for axis in own}
        systems.append(System(own, members, equations, conditions, orders))
    return Structure(
        tuple(systems),
        tuple(unknown for unknown in range(len(unknowns)) if unknown not in governing),
        tuple(row for row in others if row.jets and not any(j.at for j in row.jets.values())),
    )


def _can_govern(row: Row) -> bool:
    """An equation may hold some arguments; a condition that holds none is an equation too."""
    return row.term.kind == "equation" or not any(jet.at for jet in row.jets.values())


def _fitness(linear: Linearised, row: Row, unknown: int) -> int:
    orders = [sum(jet.orders) for jet in row.jets.values() if jet.unknown == unknown and not jet.at]
    declared = linear.problem.unknowns[unknown]
    if not orders or declared.learned or not set(row.term.free) <= set(declared.axes):
        return ABSENT
    return -ABSENT + max(orders)


def _order(unknowns: tuple[int, ...], equations: tuple[Row, ...], axis: int) -> Order:
    weights = []
    for row in equations:
        highest: dict[int, int] = {}
        for jet in row.jets.values():
            if not jet.at:
                highest[jet.unknown] = max(jet.orders[axis], highest.get(jet.unknown, 0))
        weights.append([highest.get(unknown, ABSENT) for unknown in unknowns])
    columns, row_shift, column_shift = assign(weights)
    total = sum(row[column] for row, column in zip(weights, columns, strict=True))
    return Order(total, row_shift, column_shift, list(map(max, zip(*weights, strict=True))))


def check_equations(linear: Linearised, structure: Structure, spare: bool) -> Iterator[Finding]:
    """`spare`: there may be conditions beyond those that the equations need."""
    problem = linear.problem
    for index in structure.without_equation:
        unknown = problem.unknowns[index]
        # An integral equation of the first kind holds its unknown only under the integral.
        if unknown.learned or any(j.runs and j.unknown == index for j in problem.jets.values()):
            continue
        users = [row for row in linear.rows if index in row.unknowns]
        # A function of fewer coordinates, such as a source c(t), can be fixed by a condition.
        if spare and any(
            len(problem.unknowns[other].axes) > len(unknown.axes)
            for row in users
            for other in row.unknowns
        ):
            continue
        equations = len({term.name for term in problem.terms if term.kind == "equation"})
        tally = f"{counted(equations, 'equation')} for {counted(len(problem.unknowns), 'unknown')}"
        yield Finding(
            "conflict",
            True,
            unknown.place,
            f"no equation is left to determine {unknown.name} ({tally})",
            f"if the data are to determine it, add `learn: {unknown.name}`; else add an equation"
            if problem.data
            else f"add an equation in {unknown.name}, or if it is known, move it to `definitions`",
        )
    for row in () if structure.without_equation else structure.spare_equations:
        yield Finding(
            "excess",
            False,
            row.term.place,
            f"there are more equations than unknowns, so `{row.term.text}` can hold only if it"
            " agrees with the others",
            "remove an equation, or declare the unknown that is missing",
        )
