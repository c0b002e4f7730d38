"""The self-scaled Broyden method: a dense inverse Hessian, rescaled at every update."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pinngen.runtime.recipe.quasi_newton import QuasiNewton


@dataclass(frozen=True)
class Broyden(QuasiNewton):
    def newton_move(self, gradient: Tensor, model: dict[str, Any]) -> Tensor:
        inverse: Tensor = model["inverse"]
        return inverse @ gradient

    def learn(self, model: dict[str, Any], move: Tensor, change: Tensor, curvature: float) -> None:
        if not model:
            model["inverse"] = torch.eye(len(move), dtype=move.dtype, device=move.device)
        image = model["inverse"] @ change
        overlap, stretch = float(move @ change), float(change @ image)
        if not (stretch > 0 and curvature > 0):
            model.clear()
            return
        # Al-Baali's choice: theta picks a member of Broyden's family, and tau rescales.
        b, h = curvature / overlap, stretch / overlap
        a = max(b * h - 1, 1e-12)
        rho = min(1.0, h / ((1 + a) * (1 + math.sqrt(a / (1 + a)))))
        theta = max((rho - 1) / a, min(1 / rho, (1 - b) / b))
        sigma = max(1 + a * theta, rho)
        tau, root = min(1.0, 1 / b), sigma ** (1 / (1 - len(move)))
        tau = min(tau * root, sigma) if theta <= 0 else tau * min(root, 1 / theta)
        vectors = torch.stack([image, move / overlap - image / stretch, move])
        factors = [[-1 / (stretch * tau)], [(1 - theta) * stretch / (sigma * tau)], [1 / overlap]]
        model["inverse"].addmm_(vectors.T, vectors * vectors.new_tensor(factors), beta=1 / tau)
