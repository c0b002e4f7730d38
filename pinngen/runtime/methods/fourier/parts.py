"""Formulas on a grid: the parts of the equations that are not linear, and the initial values."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.methods.fourier.grids import Grid
from pinngen.runtime.problem.formulas import linearise
from pinngen.runtime.problem.records import Formula, Input, Jet, Problem, Term


class Parts:
    """All jets go to the grid in one transform, and all parts come back in another."""

    def __init__(self, problem: Problem, axis: int, names: Sequence[str], grid: Grid) -> None:
        self.grid, self.time = grid, problem.axes[axis].name
        formulas = [problem.parts[name] for name in names]
        self.jets = list(dict.fromkeys(jet for formula in formulas for jet in formula.jets))
        self.clock = grid.copies.new_zeros(())
        self.given: dict[Input, Tensor] = {
            **{name: self.clock.new_tensor(value) for name, value in problem.constants.items()},
            **{axis.name: line for axis, line in zip(grid.axes, grid.coordinates(), strict=True)},
            self.time: self.clock,
        }
        self.rows = [row for row, f in enumerate(formulas) if f.jets or self.time in f.inputs]
        self.varying = [formulas[row] for row in self.rows]
        self.timed = any(self.time in formula.inputs for formula in formulas)
        # Steady sources keep their rows.
        self.steady = self.clock.new_zeros(len(formulas), len(grid.copies), dtype=torch.complex128)
        for row in set(range(len(formulas))) - set(self.rows):
            self.steady[row] = self.transformed([formulas[row]])[0]

    def modes(self, jets: Tensor, time: float) -> Tensor:
        """Of the parts, from those of the jets."""
        if not self.varying:
            return self.steady
        if self.timed:
            self.clock.fill_(time)
        if self.jets:
            self.given.update(zip(self.jets, self.grid.to_values(jets).unbind(), strict=True))
        found = self.transformed(self.varying)
        if len(found) == len(self.steady):
            return found
        varying = iter(found)
        rows = enumerate(self.steady)
        return torch.stack([next(varying) if n in self.rows else row for n, row in rows])

    def transformed(self, formulas: Sequence[Formula]) -> Tensor:
        given, sizes, values = self.given, self.grid.sizes, []
        for formula in formulas:
            value = formula.function(*[given[entry] for entry in formula.inputs])
            value = value if isinstance(value, Tensor) else self.clock.new_tensor(value)
            values.append(value if value.shape == sizes else value.expand(sizes))
        return self.grid.to_modes(values[0][None] if len(values) == 1 else torch.stack(values))


def stated_values(problem: Problem, term: Term, places: Mapping[str, Tensor]) -> Tensor:
    """What a linear condition asks its one jet to be, at coordinates that broadcast."""
    (jet,), formula = term.residual.jets, term.residual
    like, shape = next(iter(places.values())), torch.broadcast_shapes(*map(np.shape, places.values()))
    fixed = {problem.axes[axis].name: like.new_tensor(at) for axis, at in term.fixed}
    known: dict[Input, Tensor] = {**fixed, **places, jet: like.new_zeros(())}  # type: ignore[dict-item]
    points = like.new_full((), math.nan).expand(*shape, 1)  # only their shape is read
    residual, slopes = linearise(problem, formula, points, known)
    return -residual / slopes[jet]


def conditions_of(problem: Problem, axis: int, initial: bool) -> dict[Jet, Term]:
    """The initial ones, or those that give an unknown's level at one place."""
    terms = (t for t in problem.terms if t.kind == "condition" and (axis in t.free) != initial)
    return {term.residual.jets[0]: term for term in terms}
