"""Adam: the gradient's running mean over the root of its running mean square."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pinngen.runtime.recipe.descent import Descent


@dataclass(frozen=True)
class Adam(Descent):
    beta1: float
    beta2: float
    eps: float

    def direction(self, gradient: Tensor, memory: dict[str, Any], step: int) -> Tensor:
        if not step:
            memory.update(mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        mean: Tensor = memory["mean"].lerp_(gradient, 1 - self.beta1)
        square: Tensor = memory["square"].lerp_(gradient.square(), 1 - self.beta2)
        root = square.sqrt().div_(math.sqrt(1 - self.beta2 ** (step + 1))).add_(self.eps)
        return (mean / root).div_(1 - self.beta1 ** (step + 1))
