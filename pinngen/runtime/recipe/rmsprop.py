"""RMSprop: the gradient over the root of its running mean square."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pinngen.runtime.recipe.descent import Descent


@dataclass(frozen=True)
class RMSprop(Descent):
    alpha: float
    eps: float

    def direction(self, gradient: Tensor, memory: dict[str, Any], step: int) -> Tensor:
        square: Tensor = memory.setdefault("square", torch.zeros_like(gradient))
        return gradient / square.lerp_(gradient.square(), 1 - self.alpha).sqrt().add_(self.eps)
