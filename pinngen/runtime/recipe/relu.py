"""The rectifier. Its slope jumps at zero, and its higher derivatives vanish."""

import torch
from torch import Tensor

from pinngen.runtime.recipe.nonlinearity import Nonlinearity


class Relu(Nonlinearity):
    def __call__(self, inputs: Tensor, order: int) -> list[Tensor]:
        found = [inputs.relu(), (inputs > 0).to(inputs.dtype)]
        return (found + [torch.zeros_like(inputs)] * (order - 1))[: order + 1]
