"""Counts how often the 95% intervals of learned parameters cover the truth, over noise draws.

    python benchmarks/error_bars.py [PROBLEM...] [--draws 200] [--compared 5]

An interval is the value ± 1.96 standard deviations. The first draws are also fitted by SciPy's
least squares around solve_ivp. It prints a Markdown table, and exits with 1 if a fit fails or a
coverage lies outside 92 to 98%. By chance alone, a perfect interval does so in 4% of such counts.
"""

import argparse
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from problems.solutions import Array, integrate
from scipy.optimize import least_squares

from pinngen.codegen import link_solver
from pinngen.compiler import compile_spec

PROBLEMS = Path(__file__).parent / "problems" / "inverse"


@dataclass(frozen=True)
class Experiment:
    header: str
    times: Array
    truth: dict[str, float]
    forward: Callable[..., Array]
    noise: float
    noise_is_stated: bool


def flight(t: Array, k: float) -> Array:
    def slope(t: float, x: float, y: float, u: float, v: float) -> Array:
        return u, v, -k * u * np.hypot(u, v), -9.81 - k * v * np.hypot(u, v)

    return integrate(slope, [0, 0, 30 / np.sqrt(2), 30 / np.sqrt(2)], t)[:2]


def growth(t: Array, rate: float, capacity: float, inoculum: float) -> Array:
    return integrate(lambda t, n: [rate * n * (1 - n / capacity)], [inoculum], t)


YEAST = {"rate": 0.55, "capacity": 660, "inoculum": 10}
EXPERIMENTS = {
    "projectile_drag": Experiment("t,x,y", np.arange(1, 36) / 10, {"k": 0.02}, flight, 0.5, True),
    "yeast_growth": Experiment("t,N", np.arange(1, 37) / 2, YEAST, growth, 15, False),
}


def classical_fit(experiment: Experiment, measured: Array) -> tuple[Array, Array]:
    """The parameters' values and standard deviations."""
    fit = least_squares(
        lambda values: (experiment.forward(experiment.times, *values) - measured).ravel(),
        list(experiment.truth.values()),
        "3-point",
        x_scale="jac",
        ftol=1e-13,
        xtol=1e-13,
    )
    estimated = 2 * fit.cost / (fit.fun.size - fit.x.size)
    variance = experiment.noise**2 if experiment.noise_is_stated else estimated
    return fit.x, np.sqrt(variance * np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))


def fit_draws(name: str, draws: Array, work: Path) -> list[dict[str, Array]]:
    """Each draw's summary, all from one solver."""
    experiment, table = EXPERIMENTS[name], work / "measured.csv"
    solver, summaries = None, []
    for measured in draws:
        rows = np.column_stack([experiment.times, *measured])
        np.savetxt(table, rows, delimiter=",", header=experiment.header, comments="")
        if solver is None:
            compiled = compile_spec(Path(shutil.copy(PROBLEMS / f"{name}.yaml", work)))
            solver = link_solver(compiled.problem, compiled.plan)
        summaries.append(solver.train(work / "run", data=[table], overwrite=True).summary)
    return summaries


def report(name: str, count: int, compared: int) -> bool:
    """Print a row per parameter, and say whether the goal is met."""
    experiment = EXPERIMENTS[name]
    clean = experiment.forward(experiment.times, **experiment.truth)
    draws = np.random.default_rng(0).normal(clean, experiment.noise, (count, *clean.shape))
    start = time.process_time()
    with TemporaryDirectory() as work:
        summaries = fit_draws(name, draws, Path(work))
    seconds = (time.process_time() - start) / count
    failed = sum(summary["verdict"] == "failed" for summary in summaries)
    warned = sum(bool(summary["warnings"]) for summary in summaries)
    classical = np.array([classical_fit(experiment, measured) for measured in draws[:compared]])

    met = not failed
    for column, (parameter, truth) in enumerate(experiment.truth.items()):
        found = [summary["parameters"][parameter] for summary in summaries]
        values, stds = np.array([(one["value"], one["std"]) for one in found], dtype=float).T
        scores = (values - truth) / stds
        covered = np.mean(abs(scores) <= 1.96)
        their_values, their_stds = classical[:, :, column].T
        distance = np.max(abs(values[:compared] - their_values) / their_stds)
        widths = stds[:compared] / their_stds
        print(
            f"| {name} | {parameter} | {covered:.1%} | {scores.mean():.2f} ± {scores.std():.2f} "
            f"| {distance:.1e} | {widths.min():.4f} to {widths.max():.4f} | {failed} | {warned} "
            f"| {seconds:.2f} |",
            flush=True,
        )
        met &= 0.92 <= covered <= 0.98
    return bool(met)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"{' or '.join(EXPERIMENTS)}; both by default")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--compared", type=int, default=5, help="draws that SciPy also fits")
    options = parser.parse_args()
    if unknown := set(options.names) - EXPERIMENTS.keys():
        parser.error(f"no such problem: {', '.join(sorted(unknown))}")
    print(
        "| Problem | Parameter | Covered | Error / std | Furthest from SciPy, in stds "
        "| Std / SciPy's | Failed | Warned | CPU s per fit |"
    )
    print("|---" * 9 + "|")
    met = [report(name, options.draws, options.compared) for name in options.names or EXPERIMENTS]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
