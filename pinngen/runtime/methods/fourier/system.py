"""The equations on one grid, as y' = rates * y + N(y, t) for each mode of their linear part.

For each wave number the equations are solved for the highest time derivatives and the unknowns
that have none, and the small matrix that remains is diagonalised.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor

from pinngen.runtime.control.accuracy import ROUNDING
from pinngen.runtime.methods.fourier.faces import read_faces
from pinngen.runtime.methods.fourier.grids import Grid, norm
from pinngen.runtime.methods.fourier.matrices import (
    Matrix,
    Rows,
    UnsuitedError,
    diagonalised,
    summed,
)
from pinngen.runtime.methods.fourier.parts import Parts
from pinngen.runtime.problem.formulas import apply_formula
from pinngen.runtime.problem.records import Formula, Problem, equation_orders


@dataclass(frozen=True)
class Addend:
    """Of an equation: a constant times a derivative. Strings are names in `Problem.parts`."""

    equation: int
    factor: float | str
    source: int | str  # an unknown's number, or a part
    orders: tuple[int, ...]


class Equations:
    """What is the same on every grid. A column is an unknown with an order in time, or a part."""

    def __init__(self, problem: Problem, axis: int, sums: Sequence[Addend], scales: Tensor) -> None:
        self.problem, self.axis, self.scales = problem, axis, scales
        orders = [own[axis] for own in equation_orders(problem)]
        self.tops = list(enumerate(orders))
        self.states = [(unknown, n) for unknown, top in self.tops for n in range(top)]
        self.space = problem.axes[:axis] + problem.axes[axis + 1 :]
        self.walls, self.lift = read_faces(problem, axis, scales)
        sums = [*sums, *self.lifted(sums)]
        self.parts = list(dict.fromkeys(a.source for a in sums if isinstance(a.source, str)))
        self.columns = [*self.tops, *self.states, *self.parts]
        self.sums = [(addend, factor) for addend in sums if (factor := self.value(addend.factor))]
        led = {a.equation for a, _ in self.sums if self.column(a) < len(orders)}
        # Such as incompressibility. They hold if they do at first and their rates vanish.
        self.constraints = [row for row in range(len(orders)) if row not in led]
        if any(a.equation not in led and a.source in self.parts for a in sums):
            raise UnsuitedError("a constraint is not linear")

    def lifted(self, sums: Sequence[Addend]) -> list[Addend]:
        """What the linear part makes of the lift, as steady parts that the problem gains."""
        if not (lift := self.lift):
            return []

        def values(unknown: int, orders: Sequence[int], *lines: Tensor) -> Tensor:
            return lift.at(lines, self.in_space(orders))[unknown]

        parts, found = dict(self.problem.parts), []
        for a in sums:
            if isinstance(a.source, int) and not a.orders[self.axis]:
                name, inputs = f"lift {a.source} {a.orders}", tuple(x.name for x in self.space)
                parts[name] = Formula(partial(values, a.source, a.orders), inputs)
                found.append(replace(a, source=name, orders=(0,) * len(a.orders)))
        self.problem = replace(self.problem, parts=parts)
        return found

    def grid(self, sizes: Sequence[int]) -> Grid:
        """Its modes are real if nothing can turn them: no periodic axis, and no coupled states."""
        linear = {(a.equation, a.source) for a, _ in self.sums if isinstance(a.source, int)}
        real = (
            all(self.walls) and len(linear) == len(self.tops) and {n for _, n in self.tops} == {1}
        )
        plain = Grid.plain(self.space, sizes, self.scales.device)
        return replace(plain, walls=self.walls, kind=torch.float64 if real else plain.kind)

    def parts_on(self, grid: Grid) -> Parts:
        return Parts(self.problem, self.axis, self.parts, grid, self.lift)

    def value(self, factor: float | str) -> float:
        if not isinstance(factor, str):
            return factor
        point = self.scales.new_zeros(len(self.problem.axes))
        return float(apply_formula(self.problem, self.problem.parts[factor], point, {}))

    def column(self, addend: Addend, later: int = 0) -> int:
        source, order = addend.source, addend.orders[self.axis] + later
        return self.columns.index(source if isinstance(source, str) else (source, order))

    def in_space(self, orders: Sequence[int]) -> tuple[int, ...]:
        return (*orders[: self.axis], *orders[self.axis + 1 :])

    def matrix(self, grid: Grid, rows: Iterable[int], rates_of: Sequence[int] = ()) -> Matrix:
        """Of some equations, of which some may be differentiated in time."""
        found = [
            summed(
                (self.column(a, row in rates_of), factor * grid.symbol(self.in_space(a.orders)))
                for a, factor in self.sums
                if a.equation == row
            )
            for row in rows
        ]
        return Matrix(found, len(self.columns))


class System:
    """States `y` are `(states, modes)`, in the basis in which the linear part is diagonal."""

    def __init__(self, equations: Equations, grid: Grid) -> None:
        self.equations, self.grid = equations, grid
        states, columns, tops = equations.states, equations.columns, len(equations.tops)
        self.zero = grid.copies.new_zeros(len(grid.copies), dtype=grid.kind)
        inverse, solved, self.unsolved = self.solved_columns()
        self.written = equations.matrix(grid, self.unsolved).part(
            range(len(self.unsolved)), range(tops, len(columns))
        )
        of_states, of_parts = range(len(states)), range(len(states), solved.width)
        following = [columns.index((unknown, n + 1)) for unknown, n in states]
        linear = solved.part(following, of_states).table(self.zero) + self.zero
        if equations.constraints:
            linear = self.with_fading_drift(linear, inverse, following)
        length = equations.problem.axes[equations.axis].length
        self.rates, self.to_states, self.from_states, self.rest = diagonalised(
            linear, states, equations.scales, length
        )
        self.speeds = self.rates.abs()
        self.fading = self.rates - self.rates.real.clamp(min=0)
        values = [columns.index((unknown, 0)) for unknown, _ in equations.tops]
        self.to_unknowns = solved.part(values, of_states) @ self.to_states
        self.parts_to_unknowns = solved.part(values, of_parts)
        self.drive = self.from_states @ solved.part(following, of_parts)
        self.parts = equations.parts_on(grid)
        rows = [columns.index((j.unknown, j.orders[equations.axis])) for j in self.parts.jets]
        if any(solved.part(rows, of_parts).rows):
            raise UnsuitedError("a nonlinear term takes an unknown that another one gives")
        symbols = [grid.symbol(equations.in_space(jet.orders)) for jet in self.parts.jets]
        self.to_jets = Matrix.diagonal(symbols) @ solved.part(rows, of_states) @ self.to_states

    def solved_columns(self) -> tuple[Matrix, Matrix, list[int]]:
        """The tops from the other terms of each equation; the tops and the states from the states
        and the parts; and the equations that are not solved for anything, at least in the mean."""
        equations, rows = self.equations, range(len(self.equations.tops))
        whole = equations.matrix(self.grid, rows, equations.constraints)
        lead = whole.part(rows, rows).table(self.zero)
        # The mean of a pressure or a stream function is in no equation, and is zero for now.
        idle, unused = ((~lead[..., 0].any(dim=dim)).nonzero()[:, 0] for dim in (1, 0))
        if len(idle) != len(unused):
            raise UnsuitedError("the equations leave a mean open")
        lead[idle, unused, 0] = 1
        inverses, failed = torch.linalg.inv_ex(lead.permute(2, 0, 1))
        if failed.any():
            raise UnsuitedError("the equations do not give every wave's rate")
        inverses[0, unused] = 0
        inverse = Matrix.of(inverses.neg_().permute(1, 2, 0))
        tops = inverse @ whole.part(rows, range(len(rows), whole.width))
        itself = Matrix.diagonal([self.zero[:1] + 1] * len(equations.states))
        unsolved = sorted({*idle.tolist(), *equations.constraints})
        return inverse, Matrix([*tops.rows, *itself.rows], tops.width), unsolved

    def with_fading_drift(self, linear: Tensor, inverse: Matrix, following: list[int]) -> Tensor:
        """What breaks a constraint may fade at any rate. At the mean of the others, a flow's matrix
        is a multiple of the identity."""
        rows = dict(zip(self.unsolved, self.written.rows, strict=True))
        broken = [rows[n] if n in self.equations.constraints else {} for n in range(inverse.width)]
        answers = [inverse.rows[n] if n < inverse.width else {} for n in following]
        drift = (Matrix(answers, inverse.width) @ Matrix(broken, len(linear))).table(linear)
        own, lost = (matrix.diagonal().sum(dim=1).real for matrix in (linear, drift))
        rate = (own / (len(linear) + lost).clamp(min=1)).clamp(max=0)
        return linear.addcmul_(rate.to(linear), drift, value=-1)

    def explicit(self, state: Tensor, time: float, out: Tensor) -> Rows:
        """Writes N to `out`, and gives the parts' modes."""
        parts = self.parts.modes(self.to_jets, state, time)
        self.drive(parts, out)
        self.rest.add(state, out)
        return parts

    def write_unknowns(self, state: Tensor, parts: Rows, out: Tensor) -> None:
        self.parts_to_unknowns.add(parts, self.to_unknowns(state, out))

    @cached_property
    def reach(self) -> Tensor:
        """Of each state's square into each unknown's mean square."""
        return self.grid.power(self.to_unknowns.table(self.zero) + self.zero)

    def weights(self, scales: Tensor) -> Tensor:
        """By which a change of the states has the norm of the unknowns' change, in their scales."""
        return (scales**-2 @ self.reach.flatten(1)).sqrt().view_as(self.rates)

    def aliased(self, state: Tensor, rest: Tensor, time: float, axis: int) -> Tensor:
        """How N changes when the grid has other points, as only waves beyond it do."""
        moved, phases = self.grid.moved(axis)
        parts = self.equations.parts_on(moved)
        found = self.drive(parts.modes(self.to_jets, state * phases, time), torch.empty_like(state))
        self.rest.add(state, found.mul_(phases.conj()))
        return found.sub_(rest)

    def unmet(self, state: Tensor, parts: Rows) -> float:
        """Against their terms: how far the constraints are from holding, and the equations that
        have a solution only if the mean of their terms is zero."""
        given, worst = [*self.to_states(state), *parts] if self.unsolved else [], 0.0
        for number, row in zip(self.unsolved, self.written.rows, strict=True):
            terms = [entry * given[column] for column, entry in row.items()] or [self.zero]
            total = sum(terms[1:], terms[0])
            left = norm(total if number in self.equations.constraints else total[:1])
            # Terms that vanish one by one, as in a shear flow, leave only roundings of the whole.
            left -= (
                ROUNDING
                * norm(state)
                * max((float(e.abs().max()) for e in row.values()), default=0)
            )
            worst = max(worst, left / sum(map(norm, terms)) if left > 0 else 0.0)
        return worst
