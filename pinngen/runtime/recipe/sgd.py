"""Plain gradient descent, with momentum if any is stated."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pinngen.runtime.recipe.descent import Descent


@dataclass(frozen=True)
class SGD(Descent):
    momentum: float

    def direction(self, gradient: Tensor, memory: dict[str, Any], step: int) -> Tensor:
        velocity: Tensor = memory.setdefault("velocity", torch.zeros_like(gradient))
        return velocity.mul_(self.momentum).add_(gradient)
