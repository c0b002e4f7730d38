"""Glorot's initialisation: weights of variance `2 / (inputs + outputs)`, and no bias."""

import torch
from torch import Tensor, nn


class GlorotUniform:
    def __call__(self, _: int, matrix: Tensor, bias: Tensor, generator: torch.Generator) -> None:
        nn.init.xavier_uniform_(matrix, generator=generator)


class GlorotNormal:
    def __call__(self, _: int, matrix: Tensor, bias: Tensor, generator: torch.Generator) -> None:
        nn.init.xavier_normal_(matrix, generator=generator)
