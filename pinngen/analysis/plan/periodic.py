"""Writes an initial-value problem in a box as Fourier modes, or those of walls, need it.

Each equation becomes a sum of constants times derivatives. What is differentiated is an unknown,
or a part: any pointwise expression, which is computed on a grid and costs a transform.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import sympy

from pinngen.analysis.ir.records import Problem, Rung, Term
from pinngen.analysis.symbolic.algebra import addends, extent
from pinngen.analysis.symbolic.jets import JetTable
from pinngen.errors import InputError

MOST_SPACE_AXES = 3
MOST_STATES = 12  # each wave number has a dense matrix of so many rows
MOST_DATA_DEGREE = 2  # on a wall, along each axis: that of the polynomial which carries them
LONGEST_EQUATION = 400  # parts of an expression that is still quick to multiply out


class Addend(NamedTuple):
    equation: int
    factor: sympy.Expr
    source: int | sympy.Expr  # an unknown's number, or a part
    orders: tuple[int, ...]


def fourier_rungs(problem: Problem, axis: int | None) -> list[Rung]:
    """One, if the problem marches along `axis` and has the form that the method needs."""
    if axis is None or not is_plain_box(problem, axis):
        return []
    equations = [term.residual for term in problem.terms if term.kind == "equation"]
    splitter = Splitter(problem, axis)
    linear, rests = zip(*map(splitter.split, range(len(equations)), equations), strict=True)
    found = [addend for own in linear for addend in own]
    tops = [
        max((a.orders[axis] for a in found if a.source == unknown), default=0)
        for unknown in range(len(problem.unknowns))
    ]
    jets = splitter.table.within(sympy.Tuple(*equations)).values()
    explicit = splitter.table.within(sympy.Tuple(*rests)).values()
    valued = {jet.unknown for jet in jets if sum(jet.orders) == jet.orders[axis]}
    walled = [n for n, c in enumerate(problem.coordinates) if n != axis and not c.periodic]
    if (
        not 0 < sum(tops) <= MOST_STATES
        or any(jet.pins for jet in jets)
        or any(jet.orders[axis] >= max(tops[jet.unknown], 1) for jet in explicit)
        or any(jet.orders[n] for jet in explicit for n in walled)
        or (walled and not (all(tops) and walls_suit(problem, axis, walled, found)))
        or not conditions_suit(problem, axis, tops, set(range(len(tops))) - valued)
    ):
        return []
    ways = [splitter.parts(rests, integrate) for integrate in (False, True)]
    for equation, own, rest in zip(equations, linear, rests, strict=True):
        if (
            not walled
            and own
            and rest == 0
            and all(sum(a.orders) == 1 and not a.orders[axis] for a in own)
        ):
            ways.append(splitter.parts([splitter.in_flux_form(r, equation) for r in rests], True))
    found += min(ways, key=splitter.transforms)
    modes, space = (
        ("Modes of the box", "it separates") if walled else ("Fourier modes", "space is periodic")
    )
    reason = (
        f"{modes}, with the linear part integrated exactly, because {space} and "
        f"the conditions give the whole state at one value of {problem.coordinates[axis].symbol}."
    )
    written = tuple(as_argument(addend) for addend in sorted(found, key=lambda a: a.equation))
    return [Rung("methods.fourier.rung", "FourierMarch", {"axis": axis, "sums": written}, reason)]


def as_argument(addend: Addend) -> Rung:
    factor = float(addend.factor) if addend.factor.is_number else addend.factor
    return Rung("methods.fourier.system", "Addend", addend._asdict() | {"factor": factor}, "")


def is_plain_box(problem: Problem, axis: int) -> bool:
    space = [c for index, c in enumerate(problem.coordinates) if index != axis]
    residuals = sympy.Tuple(*(term.residual for term in problem.terms))
    return (
        0 < len(space) <= MOST_SPACE_AXES
        and (len(space) > 1 or space[0].periodic)
        and not any(coordinate.parametric for coordinate in space)
        and not (problem.data or problem.learned or problem.nonlinear_fluxes)
        and not (problem.has_geometry or problem.has_materials)
        and not residuals.free_symbols & {*problem.integrals, *problem.normals}
        and all(len(unknown.axes) == len(problem.coordinates) for unknown in problem.unknowns)
        and sum(term.kind == "equation" for term in problem.terms) == len(problem.unknowns)
        and all(term.where is sympy.true and term.surface is None for term in problem.terms)
        and all(extent(term.residual)[0] <= LONGEST_EQUATION for term in problem.terms)
    )


def conditions_suit(problem: Problem, axis: int, tops: Sequence[int], unlevelled: set[int]) -> bool:
    """Each state has one initial value, and each unknown whose level the equations leave open, as
    they do a pressure's, has its value at one place."""
    started, levelled = [], []
    for term in (term for term in problem.terms if term.kind != "equation"):
        if is_on_a_wall(problem, term, axis):
            continue
        symbols = term.residual.free_symbols & problem.jets.keys()
        if len(symbols) != 1 or term.residual.diff(*symbols).has(*symbols):
            return False
        jet = problem.jets[symbols.pop()]
        if jet.pins or sum(jet.orders) != jet.orders[axis]:
            return False
        if term.fixed == ((axis, problem.coordinates[axis].low),):
            started.append((jet.unknown, jet.orders[axis]))
        elif is_at_one_place(problem, term, axis) and not any(jet.orders):
            levelled.append(jet.unknown)
        else:
            return False
    states = [(unknown, order) for unknown, top in enumerate(tops) for order in range(top)]
    return sorted(started) == states and sorted(levelled) == sorted(unlevelled)


def walls_suit(
    problem: Problem, axis: int, walled: Sequence[int], linear: Sequence[Addend]
) -> bool:
    """Across walls the equations take only pure second derivatives, and each unknown that they take
    them of has one condition on either face: constant factors, and steady data of a low degree."""
    crossing = [(a, n) for a in linear for n in walled if a.orders[n]]
    if any(a.orders[n] != 2 or sum(a.orders) - a.orders[axis] != 2 for a, n in crossing):
        return False
    symbols, stated = [coordinate.symbol for coordinate in problem.coordinates], []
    for term in (term for term in problem.terms if is_on_a_wall(problem, term, axis)):
        ((across, at),), jets = term.fixed, JetTable.of(problem).within(term.residual)
        residual = term.residual.subs(symbols[across], at)
        data = residual.subs(dict.fromkeys(jets, 0))
        if (
            len(unknowns := {jet.unknown for jet in jets.values()}) != 1
            or any(j.pins or sum(j.orders) > min(j.orders[across], 1) for j in jets.values())
            or any(residual.diff(jet).has(*jets, *symbols) for jet in jets)
            or data.has(symbols[axis])
            or not data.is_polynomial(*symbols)
            or any(sympy.degree(data, own) > MOST_DATA_DEGREE for own in symbols if data.has(own))
        ):
            return False
        stated.append((unknowns.pop(), across, at))
    ends = {n: (problem.coordinates[n].low, problem.coordinates[n].high) for n in walled}
    needed = {(a.source, n, at) for a, n in crossing for at in ends[n]}
    return (
        {n for _, n in crossing} == set(walled)
        and set(stated) == needed
        and len(stated) == len(needed)
    )


def is_on_a_wall(problem: Problem, term: Term, axis: int) -> bool:
    faces = [n for n, _ in term.fixed if n != axis and not problem.coordinates[n].periodic]
    return len(faces) == 1 and len(term.free) == len(problem.coordinates) - 1


def is_at_one_place(problem: Problem, term: Term, axis: int) -> bool:
    return term.free == (axis,) and len(term.fixed) == len(problem.coordinates) - 1


class Splitter:
    def __init__(self, problem: Problem, axis: int) -> None:
        self.problem, self.table = problem, JetTable.of(problem)
        self.time, self.flat = problem.coordinates[axis].symbol, (0,) * len(problem.coordinates)

    def products(self, expression: sympy.Expr) -> Iterator[tuple[sympy.Expr, sympy.Expr]]:
        """Each addend as a constant and the rest."""
        varying = *self.table.jets, *self.table.coordinates
        return (p.as_independent(*varying, as_Add=False) for p in addends(expression) if p != 0)

    def split(self, equation: int, residual: sympy.Expr) -> tuple[list[Addend], sympy.Expr]:
        """What is linear with constant coefficients, and the rest."""
        linear, rest = [], []
        for factor, varying in self.products(residual):
            if jet := self.table.jets.get(varying):
                linear.append(Addend(equation, factor, jet.unknown, jet.orders))
            else:
                rest.append(factor * varying)
        return linear, sympy.Add(*rest)

    def is_steady(self, expression: sympy.Expr) -> bool:
        return not expression.has(self.time, *self.table.jets)

    def parts(self, rests: Sequence[sympy.Expr], integrate: bool) -> list[Addend]:
        """A steady source is a part of its own, since it needs only one transform in all."""
        found = []
        for equation, rest in enumerate(rests):
            steady = sympy.Add(*filter(self.is_steady, sympy.Add.make_args(rest)))
            sums = self.integrated(rest - steady) if integrate else None
            for orders, part in [
                (self.flat, steady),
                *(sums or {self.flat: rest - steady}).items(),
            ]:
                if products := list(self.products(part)):
                    # Without its factor and sign, so that equations can share it.
                    factor, part = products[0] if len(products) == 1 else (sympy.S.One, part)
                    sign = -1 if part.could_extract_minus_sign() else 1
                    found.append(Addend(equation, sign * factor, sign * part, orders))
        return found

    def integrated(self, rest: sympy.Expr) -> dict[tuple[int, ...], sympy.Expr] | None:
        """As derivatives of parts that take no derivative, as u*u_x is of u^2/2, if it is that."""
        table = self.table
        sums: dict[tuple[int, ...], sympy.Expr] = {}
        for symbol in sorted(table.slopes_in(rest), key=lambda s: -sum(table.jets[s].orders)):
            jet, slope = table.jets[symbol], rest.diff(symbol)
            value = table.value(jet.unknown)
            if slope == 0:
                continue
            if table.has_slope(slope) or not slope.is_polynomial(value):
                return None
            if jet.orders[table.coordinates.index(self.time)] or value not in self.problem.jets:
                return None
            derivative = part = sympy.Poly(slope, value).integrate().as_expr()
            try:
                for axis in (a for a, order in enumerate(jet.orders) for _ in range(order)):
                    derivative = table.derivative(derivative, axis)
            except InputError:
                return None
            sums[jet.orders] = sums.get(jet.orders, 0) + part
            rest = sympy.Add(*addends(rest - derivative))
        return None if table.has_slope(rest) else sums | {self.flat: rest}

    def in_flux_form(self, rest: sympy.Expr, divergence: sympy.Expr) -> sympy.Expr:
        """With what a flow carries times its divergence, which vanishes, added to its advection."""
        table = self.table
        symbol, jet = next(iter(table.within(divergence).items()))
        along = rest.diff(table.value(jet.unknown)) / divergence.diff(symbol)
        slopes = table.within(along).items()
        carried = (
            along.diff(s) * table.value(j.unknown) for s, j in slopes if j.orders == jet.orders
        )
        whole = sympy.Add(*addends(rest + sympy.Add(*carried) * divergence))
        return whole if table.within(whole).keys() <= self.problem.jets.keys() else rest

    def transforms(self, found: Iterable[Addend]) -> int:
        """That one evaluation takes, to the grid and back."""
        parts = {a.source for a in found if not self.is_steady(a.source)}
        return len(parts) + len(self.table.within(sympy.Tuple(*parts)))
