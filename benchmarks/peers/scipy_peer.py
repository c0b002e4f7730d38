"""Classical methods on SciPy, each written for its one problem.

The resolution rises until the reference says that the goal is met, and only the last solve is
timed. So the time holds no search and no error estimate.
"""

import time
from collections.abc import Callable

import numpy as np
from numpy import pi
from references import Array
from scipy.integrate import solve_ivp
from scipy.interpolate import BarycentricInterpolator
from scipy.linalg import eig, solve, solve_sylvester

from peers.judge import Judge, compete

Field = Callable[..., Array]  # from the coordinates to the unknowns
LEVELS = 12


def chebyshev(degree: int) -> tuple[Array, Array]:
    """The Lobatto nodes on [-1, 1], and the matrix that differentiates values there."""
    nodes = np.cos(pi * np.arange(degree + 1) / degree)
    weights = (-1.0) ** np.arange(degree + 1)
    weights[[0, -1]] /= 2
    slope = weights / weights[:, None] / (nodes[:, None] - nodes + np.eye(degree + 1))
    return nodes, slope - np.diag(slope.sum(1))


def cardinals(nodes: Array, where: Array) -> Array:
    """`(points, inner nodes)`: interpolates what is zero at both ends."""
    return BarycentricInterpolator(nodes, np.eye(len(nodes)))(where)[:, 1:-1]


def heat(level: int) -> Field:
    """Chebyshev collocation in space, and its eigenvectors for time."""
    nodes, slope = chebyshev(4 + 2 * level)
    rates, modes = eig(4 * (slope @ slope)[1:-1, 1:-1])
    modes = modes * solve(modes, np.sin(pi * (nodes[1:-1] + 1) / 2))
    return lambda x, t: (
        (cardinals(nodes, 2 * x - 1) @ modes * np.exp(np.outer(t, rates))).sum(1).real
    )


def helmholtz(level: int) -> Field:
    """Chebyshev collocation, whose matrix is a Kronecker sum."""
    nodes, slope = chebyshev(12 + 4 * level)
    inner, bend = nodes[1:-1], (slope @ slope)[1:-1, 1:-1]
    source = (1 - 17 * pi**2) * np.outer(np.sin(pi * inner), np.sin(4 * pi * inner))
    values = solve_sylvester(bend + np.eye(len(inner)), bend.T, source)
    return lambda x, y: (cardinals(nodes, x) @ values * cardinals(nodes, y)).sum(1)


def burgers(level: int) -> Field:
    """Chebyshev collocation, stretched towards where the front is known to form, and LSODA."""
    (nodes, slope), stretch = chebyshev(32 + 16 * level), 5.0
    slope = slope * (np.sinh(stretch) / stretch / np.cosh(stretch * nodes))[:, None]
    diffusion, slope = 0.01 / pi * (slope @ slope)[1:-1, 1:-1], slope[1:-1, 1:-1].copy()
    tolerance = 10 ** (-3 - level / 2)
    path = solve_ivp(
        lambda _, u: diffusion @ u - u * (slope @ u),
        (0, 1),
        -np.sin(pi * np.sinh(stretch * nodes[1:-1]) / np.sinh(stretch)),
        "LSODA",
        jac=lambda _, u: diffusion - u[:, None] * slope - np.diag(slope @ u),
        rtol=tolerance,
        atol=tolerance,
        dense_output=True,
    ).sol
    return lambda x, t: (
        cardinals(nodes, np.arcsinh(x * np.sinh(stretch)) / stretch) * path(t).T
    ).sum(1)


def kepler(level: int) -> Field:
    """The Dormand-Prince method of order 8."""

    def rates(_: float, state: Array) -> list[float]:
        x, y, x_speed, y_speed = state.tolist()
        pull = -((x * x + y * y) ** -1.5)
        return [x_speed, y_speed, pull * x, pull * y]

    start, tolerance = [0.5, 0, 0, np.sqrt(3)], 10.0 ** (-4 - level)
    options = {"rtol": tolerance, "atol": tolerance, "dense_output": True}
    path = solve_ivp(rates, (0, 20 * pi), start, "DOP853", **options).sol
    return lambda t: path(t)[:2].T


METHODS = {"heat": heat, "helmholtz": helmholtz, "burgers": burgers, "kepler": kepler}


def refine(problem: str, _seed: int, judge: Judge) -> None:
    for level in range(LEVELS):
        start = time.perf_counter()
        field = METHODS[problem](level)
        seconds = time.perf_counter() - start
        if judge.record(seconds, field(*judge.points.T).reshape(judge.truth.shape)):
            return


if __name__ == "__main__":
    compete(refine)
