"""Scales a mode so that it meets the one condition that zero does not."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from pinngen.runtime.assembly.weak.space import Space
from pinngen.runtime.methods.weak.fields import levelled, steady_model
from pinngen.runtime.problem.formulas import apply_formula, take_jets
from pinngen.runtime.problem.model import following
from pinngen.runtime.problem.quadrature import integrate
from pinngen.runtime.problem.records import Input, Integral, Problem, Term
from pinngen.runtime.space.trees.model import TreeModel
from pinngen.runtime.space.trees.partition import UnsuitedError

MET = 1e-13  # of the condition's value at zero
MOST_STEPS = 30


@dataclass(frozen=True)
class Normalisation:
    term: Term
    point: Tensor  # the term's only one

    def residual(self, problem: Problem, space: Space, mode: Tensor) -> tuple[float, float]:
        """With the relative error of its integrals."""
        formula, model, doubt = self.term.residual, steady_model(space, mode), 0.0
        known = dict[Input, Tensor](take_jets(model.derivatives, self.point, formula.jets).items())
        for integral in formula.integrals:
            if (whole := over_the_domain(problem, integral, space, model)) is not None:
                known[integral] = whole[None]
                continue
            found = integrate(following(problem, model), integral, model.derivatives, self.point)
            known[integral] = found.value
            doubt += float((found.error / found.value.abs()).nan_to_num(0.0))
        return float(apply_formula(problem, formula, self.point, known)), doubt

    def scaled(self, problem: Problem, space: Space, mode: Tensor) -> tuple[Tensor, float]:
        """With the doubt in its size. Where either sign would do, it keeps its own. Most conditions
        go as a power of the size, which the secant method on logarithms finds in one step."""
        mode, zero = levelled(space, mode), self.residual(problem, space, 0 * mode)[0]
        power, before = 1.0 + bool(self.term.residual.integrals), None
        for step in range(MOST_STEPS):
            residual, doubt = self.residual(problem, space, mode)
            if abs(residual / zero) < MET + doubt:
                return mode, doubt + abs(residual / zero)
            share = 1 - residual / zero
            if share < 0 and not step:
                mode = -mode
            elif share == 0 and not before:  # so small that it is lost in the sum
                mode = mode / MET
            elif share > 0:
                if before and abs(before[1]) > math.sqrt(MET):
                    power = (math.log(share) - before[0]) / before[1]
                if not power > 0.1:
                    break
                before = math.log(share), -math.log(share) / power
                mode = mode * math.exp(before[1])
            else:
                break
        raise UnsuitedError

    def is_blind_to(
        self, problem: Problem, space: Space, modes: Tensor, outsize: float
    ) -> list[bool]:
        """Which of some modes of one size have a node at the points that it reads."""
        if self.term.residual.integrals:
            return [False] * len(modes)
        zero = self.residual(problem, space, 0 * modes[0])[0]
        felt = [abs(self.residual(problem, space, mode)[0] - zero) for mode in modes]
        return [outsize * own < max(felt) for own in felt]


def over_the_domain(
    problem: Problem, integral: Integral, space: Space, model: TreeModel
) -> Tensor | None:
    """By the space's own points, if it is such an integral: they already follow the shape."""
    integrand, points = integral.integrand, space.points
    runs = {(jet.runs, jet.pins) for jet in integrand.jets}
    if len(runs) != 1 or integrand.integrals or len(integral.variables) != space.axes:
        return None
    axes = {name: axis for axis, name in integrand.jets[0].runs}
    for name, *bounds in integral.variables:
        if name not in axes or any(
            entry not in problem.constants and not isinstance(entry, float)
            for bound in bounds
            for entry in bound.inputs
        ):
            return None
        along = problem.axes[axes[name]]
        ends = [float(apply_formula(problem, bound, points[:1], {})) for bound in bounds]
        if not np.allclose(ends, [along.low, along.high], 0, MET * along.length):
            return None
    known: dict[Input, Tensor] = {name: points[:, axis] for name, axis in axes.items()}
    known.update(zip(integrand.jets, model.derivatives(points, integrand.jets), strict=True))
    weights = space.shares * space.tensor(space.parts.pieces.measure[space.piece_of_point])
    return apply_formula(problem, integrand, points, known) @ weights
