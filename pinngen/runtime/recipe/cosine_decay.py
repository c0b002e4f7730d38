"""A learning rate that falls along half a cosine wave, to a share of itself at the stage's end."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class CosineDecay:
    final: float

    def __call__(self, step: int, steps: int) -> float:
        return self.final + (1 - self.final) * (1 + math.cos(math.pi * step / steps)) / 2
