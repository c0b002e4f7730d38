"""The equations on one grid, as y' = rates * y + N(y, t) for each mode of their linear part.

For each wave number the equations are solved for the highest time derivatives and the unknowns
that have none, and the small matrix that remains is diagonalised.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pinngen.runtime.control.accuracy import ROUNDING
from pinngen.runtime.methods.fourier.grids import Grid
from pinngen.runtime.methods.fourier.matrices import Mixer, UnsuitedError, diagonalised, product
from pinngen.runtime.methods.fourier.parts import Parts
from pinngen.runtime.problem.formulas import apply_formula
from pinngen.runtime.problem.records import Problem, equation_orders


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
        self.parts = list(dict.fromkeys(a.source for a in sums if isinstance(a.source, str)))
        self.columns = [*self.tops, *self.states, *self.parts]
        self.sums = [(addend, factor) for addend in sums if (factor := self.value(addend.factor))]
        led = {a.equation for a, _ in self.sums if self.column(a) < len(orders)}
        # Such as incompressibility. They hold if they do at first and their rates vanish.
        self.constraints = [row for row in range(len(orders)) if row not in led]
        if any(a.equation not in led and a.source in self.parts for a in sums):
            raise UnsuitedError("a constraint is not linear")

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

    def table(self, grid: Grid, differentiated: Sequence[int] = ()) -> Tensor:
        """`(equations, columns, modes)`, with some equations differentiated in time."""
        shape = len(self.tops), len(self.columns), len(grid.copies)
        table = grid.copies.new_zeros(shape, dtype=torch.complex128)
        for addend, factor in self.sums:
            column = self.column(addend, addend.equation in differentiated)
            table[addend.equation, column] += factor * grid.symbol(self.in_space(addend.orders))
        return table


class System:
    """States `y` are `(states, modes)`, in the basis in which the linear part is diagonal."""

    def __init__(self, equations: Equations, grid: Grid) -> None:
        self.equations, self.grid = equations, grid
        states, columns = equations.states, equations.columns
        self.written, solved, drift = self.solved_columns()
        count, following = len(states), [columns.index((u, n + 1)) for u, n in states]
        linear, driven = solved[following, :count], solved[following, count:]
        if equations.constraints:
            linear = with_drift_at_mean_rate(linear, drift[following])
        length = equations.problem.axes[equations.axis].length
        self.rates, basis, inverse, rest = diagonalised(linear, states, equations.scales, length)

        def reading(rows: Sequence[int]) -> Tensor:
            return product(solved[list(rows), :count], basis)

        values = [columns.index((unknown, 0)) for unknown, _ in equations.tops]
        self.to_states, self.from_states = Mixer(basis), Mixer(inverse)
        self.to_unknowns = Mixer(unknowns := reading(values))
        self.parts_to_unknowns = Mixer(solved[values, count:])
        self.reach = grid.power(unknowns)  # of each state's square into each unknown's
        self.drive, self.rest = Mixer(product(inverse, driven)), Mixer(rest)
        self.parts = Parts(equations.problem, equations.axis, equations.parts, grid)
        rows = [columns.index((j.unknown, j.orders[equations.axis])) for j in self.parts.jets]
        if solved[rows, count:].any():
            raise UnsuitedError("a nonlinear term takes an unknown that another one gives")
        jets = reading(rows)
        for row, jet in zip(jets, self.parts.jets, strict=True):
            row *= grid.symbol(equations.in_space(jet.orders))
        self.to_jets = Mixer(jets)

    def solved_columns(self) -> tuple[Tensor, Tensor, Tensor]:
        """The equations that are not solved for anything, at least in their mean; each top and
        state from the states and parts; and from a drift of the constraints at a unit rate."""
        equations, tops = self.equations, len(self.equations.tops)
        constraints, count = equations.constraints, len(equations.states)
        table = equations.table(self.grid, constraints)
        # The mean of a pressure or a stream function is in no equation, and is zero for now.
        idle, unused = (~table[:, :tops, 0].any(dim=dim) for dim in (1, 0))
        if idle.sum() != unused.sum():
            raise UnsuitedError("the equations leave a mean open")
        written = equations.table(self.grid) if idle.any() else table[..., :0]
        self.unsolved = idle.nonzero()[:, 0].tolist()
        table[idle, :, 0] = 0
        table[idle.nonzero()[:, 0], unused.nonzero()[:, 0], 0] = 1
        lead, given = table[:, :tops].permute(2, 0, 1), -table[:, tops:]
        if constraints:
            drift = torch.zeros_like(given[:, :count])
            drift[constraints] = written[constraints, tops : tops + count]
            given = torch.cat([given, drift], dim=1)
        inverse, failed = torch.linalg.inv_ex(lead[:1] if (lead == lead[0]).all() else lead)
        found = product(inverse.permute(1, 2, 0), given)
        if failed.any() or not torch.view_as_real(found).sum().isfinite():
            raise UnsuitedError("the equations do not give every wave's rate")
        itself = torch.eye(count, found.shape[1], device=found.device).to(found)
        found = torch.cat([found, itself[..., None].expand(-1, -1, found.shape[2])])
        width = len(equations.columns) - tops
        return written[self.unsolved, tops:], found[:, :width], found[:, width:]

    def explicit(self, state: Tensor, time: float, out: Tensor) -> Tensor:
        """Writes N to `out`, and gives the parts' modes."""
        parts = self.parts.modes(self.to_jets(state), time)
        self.drive.write(parts, out)
        self.rest.add(state, out)
        return parts

    def write_unknowns(self, state: Tensor, parts: Tensor, out: Tensor) -> None:
        self.to_unknowns.write(state, out)
        self.parts_to_unknowns.add(parts, out)

    def weights(self, scales: Tensor) -> Tensor:
        """By which a change of the states has the norm of the unknowns' change, in their scales."""
        return (self.reach / scales.square()[:, None, None]).sum(dim=0).sqrt()

    def aliased(self, state: Tensor, parts: Tensor, time: float, axis: int) -> Tensor:
        """How N changes when the grid moves by a part of a cell, as only waves beyond it do."""
        grid, origin = self.grid, list(self.grid.origin)
        # An irrational part, so that no multiple of the grid's own wave comes back into phase.
        origin[axis] += grid.axes[axis].length / grid.sizes[axis] / math.e
        equations, phases = self.equations, grid.phases(origin)
        moved = replace(grid, origin=tuple(origin))
        other = Parts(equations.problem, equations.axis, equations.parts, moved)
        found = other.modes(self.to_jets(state) * phases, time) * phases.conj()
        return self.drive(found - parts)

    def unmet(self, state: Tensor, parts: Tensor) -> float:
        """Against their terms: how far the constraints are from holding, and the equations that
        have a solution only if the mean of their terms is zero."""
        if not self.unsolved:
            return 0.0
        terms = self.written * torch.cat([self.to_states(state), parts])
        sizes = self.grid.power(terms).sum(dim=(1, 2)).sqrt()
        # Terms that vanish one by one, as in a shear flow, leave only roundings of the whole.
        whole = self.written[:, : len(state)].abs().amax(dim=(1, 2)) * state.abs().max()
        squares = self.grid.power(terms.sum(dim=1))
        for squared, row in zip(squares, self.unsolved, strict=True):
            squared[1:] *= row in self.equations.constraints
        left = (squares.sum(dim=1).sqrt() - ROUNDING * whole).clamp(min=0)
        return float((left / sizes).nan_to_num(0.0).max())


def with_drift_at_mean_rate(linear: Tensor, drift: Tensor) -> Tensor:
    """What breaks a constraint may fade at any rate. At the mean of the others, a flow's matrix
    is a multiple of the identity."""
    own, lost = (matrix.diagonal().sum(dim=1).real for matrix in (linear, drift))
    return linear + (own / (len(linear) - lost).clamp(min=1)).clamp(max=0) * drift
