"""Levenberg-Marquardt with geodesic acceleration, on the normal equations."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pinngen.runtime.network_loss import NetworkLoss

MARQUARDT_TRIES = 12
DAMPING_RANGE = 1e-20, 1e10
CURVATURE_STEP = 0.1  # of the velocity, for the second difference along it
LARGEST_ACCELERATION = 1.5  # against the velocity


@dataclass
class Marquardt:
    """The damping carries over from step to step, also when the points change."""

    damping: float = 0.1

    def step(self, loss: NetworkLoss, weights: Tensor) -> Tensor | None:
        """Weights with a lower, finite loss, or None if no damping that was tried gives any."""
        linear = loss.linearised(weights)
        gradient, gram = linear.pull_back(linear.residuals), linear.gram()
        diagonal = gram.diagonal().clone()
        for _ in range(MARQUARDT_TRIES):
            gram.diagonal().copy_(diagonal + self.damping)
            factor, singular = torch.linalg.cholesky_ex(gram)
            if not singular:
                velocity = -solve_factored(factor, gradient)
                ahead = loss.residuals(weights + CURVATURE_STEP * velocity)
                secant = linear.pull_back(ahead - linear.residuals) / CURVATURE_STEP
                tangent = -gradient - self.damping * velocity  # the Gram matrix times velocity
                acceleration = solve_factored(factor, tangent - secant) * (2 / CURVATURE_STEP)
                if acceleration.norm() < LARGEST_ACCELERATION * velocity.norm():
                    velocity = velocity + acceleration / 2
                if loss.residuals(weights + velocity).norm() < linear.residuals.norm():
                    self.damping = max(self.damping / 3, DAMPING_RANGE[0])
                    return weights + velocity
            self.damping = min(self.damping * 4, DAMPING_RANGE[1])
        return None


def solve_factored(lower: Tensor, right: Tensor) -> Tensor:
    """Like `torch.cholesky_solve`, which spends most of its time copying the factor."""
    half = torch.linalg.solve_triangular(lower, right[:, None], upper=False)
    solution: Tensor = torch.linalg.solve_triangular(lower.T, half, upper=True)
    return solution[:, 0]
