"""The jobs of width.py that are Python calls. Each prints a line on what it measured."""

import sys
import time
import timeit
from pathlib import Path

import numpy as np

import pinngen

GRID = 3163, 3163  # 1e7 cells


def api(spec: str, tolerance: str, limit: str) -> str:
    """`pinngen.solve`, then the model and its gradient at a million points."""
    import torch
    import yaml

    start = time.perf_counter()
    model = pinngen.solve(spec, tolerance=float(tolerance), max_seconds=float(limit)).model
    solved = time.perf_counter()
    low, high = zip(*yaml.safe_load(Path(spec).read_bytes())["domain"].values(), strict=True)
    points = torch.tensor(np.random.default_rng(0).uniform(low, high, (10**6, len(low))))
    with torch.no_grad():
        model(points)
    evaluated = time.perf_counter()
    torch.autograd.grad(model(points.requires_grad_()).sum(), points)
    return (
        f"solve {solved - start:.2f} s; at 1e6 points, values {evaluated - solved:.2f} s "
        f"and gradients {time.perf_counter() - evaluated:.2f} s"
    )


def grid(folder: str) -> str:
    """The residual of Burgers' equation, by the generated kernel and by NumPy's slices."""
    sys.path.insert(0, folder)
    import fd_kernels

    x, t = np.linspace(-1, 1, GRID[0]), np.linspace(0, 1, GRID[1])
    u, dx, dt = np.outer(np.sin(np.pi * x), np.exp(-t)), x[1] - x[0], t[1] - t[0]
    kernel = fd_kernels.define()[0]

    def generated() -> np.ndarray:
        return kernel.on_grid([x, t], [u])

    def sliced() -> np.ndarray:
        left, middle, right = u[:-2, 1:-1], u[1:-1, 1:-1], u[2:, 1:-1]
        return (
            (u[1:-1, 2:] - u[1:-1, :-2]) * (0.5 / dt)
            + middle * (right - left) * (0.5 / dx)
            - (right - 2 * middle + left) * (0.01 / np.pi / dx**2)
        )

    first = timeit.timeit(generated, number=1)
    np.testing.assert_allclose(generated(), sliced(), atol=1e-9)
    ours, theirs = (min(timeit.repeat(job, number=1, repeat=5)) for job in (generated, sliced))
    return (
        f"kernel {ours * 1e3:.1f} ms, NumPy {theirs * 1e3:.0f} ms: {theirs / ours:.1f} times; "
        f"the first call, which compiles, {first:.2f} s"
    )


if __name__ == "__main__":
    print({"api": api, "grid": grid}[sys.argv[1]](*sys.argv[2:]))
