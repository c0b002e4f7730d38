"""A learning rate that falls smoothly by a factor over so many steps."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class ExponentialDecay:
    rate: float
    every: int

    def __call__(self, step: int, steps: int) -> float:
        return math.pow(self.rate, step / self.every)
