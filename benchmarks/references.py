"""The race's problems: the error to reach, and the true solution at points that no solver sees."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import pi
from numpy.typing import NDArray

Array = NDArray[np.float64]
POINTS = 4096


def heat(x: Array, t: Array) -> list[Array]:
    return [np.exp(-(pi**2) * t) * np.sin(pi * x)]


def helmholtz(x: Array, y: Array) -> list[Array]:
    return [np.sin(pi * x) * np.sin(4 * pi * y)]


def kovasznay(x: Array, y: Array) -> list[Array]:
    rate = 10 - np.sqrt(100 + 4 * pi**2)
    decay, turn = np.exp(rate * x), 2 * pi * y
    return [1 - decay * np.cos(turn), rate / (2 * pi) * decay * np.sin(turn), (1 - decay**2) / 2]


def burgers(x: Array, t: Array) -> list[Array]:
    """The Cole-Hopf integrals. On a smooth bell, the trapezoid rule is exact to rounding."""
    viscosity, z = 0.01 / pi, np.linspace(-14, 14, 561)[:, None]
    source = x - np.sqrt(4 * viscosity * t) * z
    weights = np.exp(-(z**2) - np.cos(pi * source) / (2 * pi * viscosity))
    return [-(np.sin(pi * source) * weights).sum(0) / weights.sum(0)]


def kepler(t: Array) -> list[Array]:
    anomaly = t
    for _ in range(60):  # Kepler's equation; each round at least halves the error
        anomaly = t + np.sin(anomaly) / 2
    return [np.cos(anomaly) - 1 / 2, np.sqrt(3) / 2 * np.sin(anomaly)]


@dataclass(frozen=True)
class Course:
    goal: float  # the worst unknown's relative L2 error
    box: tuple[tuple[float, float], ...]
    solution: Callable[..., list[Array]]

    def reference(self) -> tuple[Array, Array]:
        """Points `(n, coordinates)`, and values `(n, unknowns)`."""
        low, high = zip(*self.box, strict=True)
        points = np.random.default_rng(2024).uniform(low, high, (POINTS, len(low)))
        return points, np.column_stack(self.solution(*points.T))


COURSES = {
    "heat": Course(1e-7, ((0, 1), (0, 1)), heat),
    "helmholtz": Course(1e-6, ((-1, 1), (-1, 1)), helmholtz),
    "kovasznay": Course(1e-5, ((-0.5, 1), (-0.5, 1.5)), kovasznay),
    "burgers": Course(1e-4, ((-1, 1), (0, 1)), burgers),
    "kepler": Course(1e-8, ((0, 20 * pi),), kepler),
}
