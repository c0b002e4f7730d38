"""L-BFGS: the inverse Hessian that the last few steps imply."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pinngen.runtime.recipe.quasi_newton import QuasiNewton


@dataclass(frozen=True)
class LBFGS(QuasiNewton):
    history: int

    def newton_move(self, gradient: Tensor, model: dict[str, Any]) -> Tensor:
        """The two-loop recursion, with each loop as one triangular solve."""
        moves, changes = model["moves"], model["changes"]
        overlaps, solve = moves @ changes.T, torch.linalg.solve_triangular
        first = solve(overlaps, (moves @ gradient)[:, None], upper=True)[:, 0]
        guess = (gradient - first @ changes) * (overlaps[-1, -1] / changes[-1].square().sum())
        rest = overlaps.diagonal() * first - changes @ guess
        result: Tensor = guess + solve(overlaps.T, rest[:, None], upper=False)[:, 0] @ moves
        return result

    def learn(self, model: dict[str, Any], move: Tensor, change: Tensor, curvature: float) -> None:
        for name, new in ("moves", move[None]), ("changes", change[None]):
            model[name] = torch.cat([model.get(name, new[:0]), new])[-self.history :]
