"""The equations near one value of the eigenvalue, and the modes that lie nearest to it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.assembly.weak.solver import Solver
from pinngen.runtime.control.budget import TooLargeError
from pinngen.runtime.methods.weak.fields import blend, change_weights
from pinngen.runtime.methods.weak.steady.constants import at_constants
from pinngen.runtime.methods.weak.steady.stationary import Linearised, Stationary
from pinngen.runtime.solve.branching.modes import NEAREST, REPEATED
from pinngen.runtime.space.trees.partition import UnsuitedError

NUDGE = 1e-3  # of the eigenvalue's size; central differences are exact up to its square
MOST_BLOCKS = 60
SETTLED = 1e-8  # of a mode; Newton's method then needs no second factorisation
SEEN = 1e-3  # the same for those further off, which only have to be told apart
WITHIN = 2.0  # times the nearest real one's distance: modes up to there must have been seen


class Pencil:
    """A mode at `value + shift` has `rows(mode) = shift * masses(mode)`, to first order."""

    def __init__(self, equations: Stationary, value: float, size: float) -> None:
        self.name, self.value, self.size = (
            equations.system.shape.problem.learned[0].name,
            value,
            size,
        )
        self.equations, self.model = equations, linearised(equations, self.name, value)

    @cached_property
    def beside(self) -> list[Linearised]:
        values = (self.value + sign * NUDGE * self.size for sign in (-1, 1))
        found = [linearised(self.equations, self.name, value) for value in values]
        for other in found:
            other.tangent.stiffness = self.model.tangent.stiffness
        return found

    def masses(self, modes: Tensor) -> Tensor:
        below, above = (other.tangent.product(modes[None]) for other in self.beside)
        return (below - above) / (2 * NUDGE * self.size)

    @property
    def solver(self) -> Solver:
        if not self.model.solver.exact:  # iteration would not settle so near an eigenvalue
            raise TooLargeError
        return self.model.solver


def linearised(equations: Stationary, name: str, value: float) -> Linearised:
    zero = torch.zeros_like(equations.pattern.mask)
    return Linearised(at_constants(equations, {name: value}), zero)


@dataclass(frozen=True)
class Spectrum:
    shifts: list[complex]  # the nearest first
    modes: Tensor  # their real parts

    @property
    def real(self) -> list[int]:
        return [n for n, s in enumerate(self.shifts) if abs(s.imag) <= REPEATED * abs(s)]


def nearest_modes(pencil: Pencil, starts: Tensor) -> Spectrum:
    """By Arnoldi's method on the inverse, from several starts: one would miss a mode's twins."""
    equations = pencil.equations
    weights = change_weights(equations.space, equations.scales)

    def invert(block: Tensor) -> Tensor:
        equations.budget.check_clock()
        rows = pencil.masses(block.view(-1, *weights.shape) / weights)
        return (torch.cat([pencil.solver(own[None]) for own in rows]) * weights).flatten(1)

    block = invert((starts * weights).flatten(1))
    basis = images = block[:0]
    small = block.new_zeros(0, 0)
    for step in range(min(MOST_BLOCKS, block.shape[1] // len(block) // 2)):
        for _ in range(2):
            block = torch.linalg.qr((block - block @ basis.T @ basis).T)[0].T.contiguous()
        image, basis = invert(block), torch.cat([basis, block])
        small = torch.cat([torch.cat([small, block @ images.T]), basis @ image.T], dim=1)
        images, block = torch.cat([images, image]), image
        if not small.isfinite().all():
            break
        if len(basis) < 2 * NEAREST or step % 2:
            continue
        values, mixes = np.linalg.eig(small.cpu().numpy())
        order = np.argsort(-abs(values))[:NEAREST]
        values, mixes = values[order], mixes[:, order]
        beyond = torch.linalg.qr((image - image @ basis.T @ basis).T, mode="r")[1].cpu().numpy()
        left = np.linalg.norm(beyond @ mixes[-len(block) :], axis=0) / abs(values)
        real = abs(values.imag) <= REPEATED * abs(values)
        reach = abs(values[real.argmax()] / values)
        if real.any() and left[real.argmax()] < SETTLED and (left < SEEN)[reach < WITHIN].all():
            # Rounding may turn twins into a complex pair, whose two parts are their modes.
            parts = np.where(values.imag < 0, mixes.imag, mixes.real).T
            modes = blend(parts, basis).view(-1, *weights.shape) / weights
            return Spectrum((1 / values).astype(complex).tolist(), modes)
    raise UnsuitedError
