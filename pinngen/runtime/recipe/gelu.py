"""The activation `x * Phi(x)`, with the normal distribution itself and no approximation."""

import math

import torch
from torch import Tensor

from pinngen.runtime.recipe.nonlinearity import Nonlinearity


class Gelu(Nonlinearity):
    def __call__(self, inputs: Tensor, order: int) -> list[Tensor]:
        cumulative = (inputs * math.sqrt(0.5)).erf().add(1).mul_(0.5)
        if not order:
            return [inputs * cumulative]
        # Hermite's recurrence, with the signs left out: the density's derivatives are +-these.
        hermite = [cumulative, (inputs * inputs).mul_(-0.5).exp_().div_(math.sqrt(2 * math.pi))]
        for n in range(order):
            hermite.append(inputs * hermite[-1])
            if n:
                hermite[-1].sub_(hermite[-3], alpha=n)
        found = [inputs * cumulative, cumulative + hermite[2]]
        for n in range(2, order + 1):
            lower, upper = hermite[n - 1], hermite[n + 1]
            found.append(torch.sub(upper, lower) if n % 2 else torch.sub(lower, upper))
        return found
