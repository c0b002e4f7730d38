"""Formulas on a grid: the parts of the equations that are not linear, and the initial values."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.methods.fourier.faces import Lift
from pinngen.runtime.methods.fourier.grids import Grid
from pinngen.runtime.methods.fourier.matrices import Matrix, Rows
from pinngen.runtime.problem.formulas import linearise
from pinngen.runtime.problem.records import Formula, Input, Jet, Problem, Term

FEW_POINTS = 1 << 13  # on a larger grid, one field at a time stays in the cache


class Parts:
    """On a small grid, all jets come in one transform, and all parts go back in another."""

    def __init__(
        self, problem: Problem, axis: int, names: Sequence[str], grid: Grid, lift: Lift | None
    ) -> None:
        self.grid, time = grid, problem.axes[axis].name
        self.formulas = formulas = [problem.parts[name] for name in names]
        self.jets = list(dict.fromkeys(jet for formula in formulas for jet in formula.jets))
        self.clock = grid.copies.new_zeros(())
        self.given: dict[Input, Tensor] = {
            **{name: self.clock.new_tensor(value) for name, value in problem.constants.items()},
            **{axis.name: line for axis, line in zip(grid.axes, grid.coordinates(), strict=True)},
            time: self.clock,
        }
        lifts = lift.at(grid.coordinates()) if lift else None
        self.lifts = {
            j: lifts[j.unknown] for j in self.jets if lifts is not None and not any(j.orders)
        }
        self.timed = any(time in formula.inputs for formula in formulas)
        self.varying = [formula for formula in formulas if formula.jets or time in formula.inputs]
        self.steady = {f: self.transformed([f])[0] for f in formulas if f not in self.varying}
        self.together = grid.points <= FEW_POINTS

    def modes(self, to_jets: Matrix, state: Tensor, time: float) -> Rows:
        if self.timed:
            self.clock.fill_(time)
        if self.jets and self.together:
            self.given.update(zip(self.jets, self.grid.to_values(to_jets(state)), strict=True))
        for jet, row in () if self.together else zip(self.jets, to_jets.rows, strict=True):
            self.given[jet] = self.grid.to_values(Matrix([row], len(state))(state.unbind()))[0]
        for jet, lift in self.lifts.items():
            self.given[jet] = self.given[jet] + lift
        found: Rows
        if self.varying and self.together:
            found = self.transformed(self.varying)
        else:
            found = [self.transformed([formula])[0] for formula in self.varying]
        if not self.steady:
            return found
        varying = iter(found)
        return [self.steady[f] if f in self.steady else next(varying) for f in self.formulas]

    def transformed(self, formulas: Sequence[Formula]) -> Tensor:
        given, sizes, values = self.given, self.grid.counts, []
        for formula in formulas:
            value = formula.function(*[given[entry] for entry in formula.inputs])
            value = value if isinstance(value, Tensor) else self.clock.new_tensor(value)
            values.append(value if value.shape == sizes else value.expand(sizes))
        return self.grid.to_modes(values[0][None] if len(values) == 1 else torch.stack(values))


def stated_values(problem: Problem, term: Term, places: Mapping[str, Tensor]) -> Tensor:
    """What a linear condition asks its one jet to be, at coordinates that broadcast."""
    (jet,), formula = term.residual.jets, term.residual
    like = next(iter(places.values()))
    shape = np.broadcast_shapes(*(line.shape for line in places.values()))
    known: dict[Input, Tensor] = {problem.axes[a].name: like.new_tensor(at) for a, at in term.fixed}
    known.update([*places.items(), (jet, like.new_zeros(()))])
    points = like.new_full((), math.nan).expand(*shape, 1)  # only their shape is read
    residual, slopes = linearise(problem, formula, points, known)
    return -residual / slopes[jet]


def conditions_of(problem: Problem, axis: int, initial: bool) -> dict[Jet, Term]:
    """The initial ones, or those that give an unknown's level at one place."""
    terms = (t for t in problem.terms if t.kind == "condition" and (axis in t.free) != initial)
    return {term.residual.jets[0]: term for term in terms if initial or len(term.free) == 1}
