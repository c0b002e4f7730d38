"""Evenly spaced points, ends included, as many along every axis."""

import torch
from torch import Tensor

from pinngen.runtime.recipe.objective import Sampler


class GridPoints(Sampler):
    def unit_points(self, count: int, axes: int, generator: torch.Generator) -> Tensor:
        along = max(round(count ** (1 / axes)), 2)
        ticks = torch.linspace(0, 1, along, dtype=torch.float64, device=generator.device)
        return torch.cartesian_prod(*[ticks] * axes).view(-1, axes)
