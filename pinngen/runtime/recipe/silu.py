"""The activation `x * sigmoid(x)`."""

from torch import Tensor

from pinngen.runtime.recipe.nonlinearity import Nonlinearity
from pinngen.runtime.recipe.sigmoid import Sigmoid


class Silu(Nonlinearity):
    def __call__(self, inputs: Tensor, order: int) -> list[Tensor]:
        gate = Sigmoid()(inputs, order)
        slopes = ((inputs * gate[n]).add_(gate[n - 1], alpha=n) for n in range(1, order + 1))
        return [inputs * gate[0], *slopes]
