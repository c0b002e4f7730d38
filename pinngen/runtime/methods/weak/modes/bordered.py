"""The equations at an eigenvalue, where they are singular, for changes across its modes."""

import torch
from torch import Tensor

from pinngen.runtime.assembly.weak.solver import Solver
from pinngen.runtime.methods.weak.modes.pencil import Pencil
from pinngen.runtime.methods.weak.steady.constants import at_constants
from pinngen.runtime.methods.weak.steady.stationary import KRYLOV_TOLERANCE, Linearised

ROUGH = 1e-2


class BorderedSolver(Solver):
    """Its solutions hold none of some modes. What only those could answer moves the eigenvalue."""

    def __init__(self, pencil: Pencil, modes: Tensor) -> None:
        plain = pencil.solver
        super().__init__(plain.pattern, plain.factors, plain.single, plain.middle)
        self.exact = False  # its factors lie beside the eigenvalue
        self.plain, self.masses = plain, pencil.masses(modes)
        self.aims = modes * pencil.equations.row_weights**2
        self.rights = dual(torch.cat([plain(own[None]) for own in self.masses]), self.aims)
        self.lefts = dual(torch.cat([plain(own[None], True) for own in self.aims]), self.masses)

    def __call__(self, rows: Tensor, transposed: bool = False) -> Tensor:
        before, after = (self.lefts, self.masses), (self.aims, self.rights)
        if transposed:
            before, after = after[::-1], before[::-1]
        return without(self.plain(without(rows, *before), transposed), *after)

    def shifts(self, rows: Tensor) -> Tensor:
        """The change of the eigenvalue that answers these rows, and then their pull on twins."""
        return self.lefts.flatten(1) @ rows.flatten()


def dual(vectors: Tensor, tests: Tensor) -> Tensor:
    """Mixed so that each gives one with its own test, and zero with the others."""
    flat = vectors.flatten(1)
    mixed: Tensor = torch.linalg.solve_ex(flat @ tests.flatten(1).T, flat)[0]
    return mixed.reshape(vectors.shape)


def without(vectors: Tensor, tests: Tensor, parts: Tensor) -> Tensor:
    return vectors - (vectors.flatten(1) @ tests.flatten(1).T @ parts.flatten(1)).view_as(vectors)


class Bordered(Linearised):
    """At a value so near the pencil's that its factors serve."""

    def __init__(self, pencil: Pencil, solver: BorderedSolver, value: float) -> None:
        equations = at_constants(pencil.equations, {pencil.name: value})
        super().__init__(equations, pencil.model.point)
        self.solver = solver

    def solve(self, rows: Tensor, tolerance: float = KRYLOV_TOLERANCE) -> Tensor:
        """Rounding in such factors is unseen by GMRES, so a fine solve takes a second pass."""
        found = super().solve(rows, tolerance)
        if tolerance > KRYLOV_TOLERANCE:
            return found
        return found + super().solve(rows - self.product(found), ROUGH)
