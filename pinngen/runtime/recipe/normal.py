"""Normal weights and biases of one standard deviation in every layer."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class NormalWeights:
    std: float

    def __call__(self, _: int, matrix: Tensor, bias: Tensor, generator: torch.Generator) -> None:
        matrix.normal_(0, self.std, generator=generator)
        bias.normal_(0, self.std, generator=generator)
