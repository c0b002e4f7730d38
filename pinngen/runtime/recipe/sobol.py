"""Sobol's sequence, scrambled anew for every draw."""

import torch
from torch import Tensor

from pinngen.runtime.recipe.objective import Sampler


class SobolPoints(Sampler):
    def unit_points(self, count: int, axes: int, generator: torch.Generator) -> Tensor:
        seed = int(torch.randint(2**62, (), generator=generator, device=generator.device))
        engine = torch.quasirandom.SobolEngine(axes, True, seed)  # type: ignore[no-untyped-call]
        return engine.draw(count, dtype=torch.float64).to(generator.device)
