"""The scaled exponential linear unit. Its slope jumps at zero."""

import torch
from torch import Tensor

from pinngen.runtime.recipe.nonlinearity import Nonlinearity

SELU_SCALE, SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


class Selu(Nonlinearity):
    def __call__(self, inputs: Tensor, order: int) -> list[Tensor]:
        left = SELU_SCALE * SELU_ALPHA * inputs.clamp(max=0).exp()
        slopes = (left.masked_fill(inputs > 0, 0 if n else SELU_SCALE) for n in range(order))
        return [torch.selu(inputs), *slopes]
