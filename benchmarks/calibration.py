"""Compares the default solver's error estimate with its true error, on the specs in problems/.

    python benchmarks/calibration.py [GROUP or PROBLEM...] [--tolerances T...] [--seeds N...]

It prints Markdown tables, and exits with 1 if a verdict misleads: the true error is more than ten
times the estimate, and the verdict is not `failed`. A crash also exits with 1.
"""

import argparse
import itertools
import math
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import torch
import yaml
from problems import solutions
from problems.solutions import Array

from pinngen.codegen import link_solver
from pinngen.compiler import compile_spec
from pinngen.errors import InputError

PROBLEMS = Path(__file__).parent / "problems"
SLACK = 10
REFERENCE_ERROR = 1e-11  # smaller errors cannot be told from the references' own
# By the number of coordinates: even panels, and panels that shrink towards each end.
PANELS = {1: (1000, 14), 2: (50, 7), 3: (6, 3), 4: (4, 0)}


@dataclass(frozen=True)
class Run:
    problem: str
    tolerance: float
    seed: int
    verdict: str
    error: float = math.nan
    estimate: float = math.nan
    seconds: float = math.nan
    reason: str = ""

    @property
    def answered(self) -> bool:
        return self.verdict in ("converged", "approximate")

    @property
    def misleading(self) -> bool:
        return self.answered and not self.error <= SLACK * self.estimate + REFERENCE_ERROR

    @property
    def ratio(self) -> float:
        return self.error / max(self.estimate, sys.float_info.min)

    def row(self) -> str:
        verdict = f"**{self.verdict}, misleading**" if self.misleading else self.verdict
        note = "" if self.verdict == "converged" else " ".join(self.reason.split())
        return (
            f"| {self.problem} | {self.tolerance:.0e} | {self.seed} | {self.error:.1e} "
            f"| {self.estimate:.1e} | {self.ratio:.2g} | {verdict} | {self.seconds:.1f} | {note} |"
        )


def quadrature(low: float, high: float, even: int, graded: int) -> tuple[Array, Array]:
    """Gauss nodes and relative weights, crowded at the ends, where layers and corners lie."""
    near = 3.0 ** -np.arange(1, graded + 1) / even
    edges = np.unique(np.r_[np.linspace(0, 1, even + 1), near, 1 - near])
    nodes, weights = np.polynomial.legendre.leggauss(3)
    halves = np.diff(edges)[:, None] / 2
    places = edges[:-1, None] + halves * (1 + nodes)
    return low + (high - low) * places.ravel(), (halves * weights).ravel()


def error_measure(path: Path) -> Callable[[torch.nn.Module], float]:
    """A function that gives a model's relative L2 error in its worst unknown."""
    if path.stem in solutions.WITHOUT_SOLUTION:
        return lambda model: math.inf
    spec = yaml.safe_load(path.read_bytes())
    bounds = spec["domain"].values()
    rules = [quadrature(low, high, *PANELS[len(bounds)]) for low, high in bounds]
    grid = np.ix_(*(nodes for nodes, _ in rules))
    weights = math.prod(np.ix_(*(weights for _, weights in rules))).ravel()
    points = torch.tensor(np.stack([axis.ravel() for axis in np.broadcast_arrays(*grid)], 1))
    fields = getattr(solutions, path.stem)(SimpleNamespace(**spec.get("parameters", {})), *grid)
    truth = np.stack([field.ravel() for field in fields], 1)

    def measure(model: torch.nn.Module) -> float:
        with torch.no_grad():
            values = torch.cat([model(part) for part in points.split(4096)]).numpy()
        return float(np.sqrt(weights @ (values - truth) ** 2 / (weights @ truth**2)).max())

    return measure


def solve_each(path: Path, cases: list[tuple[float, int]], max_seconds: float) -> Iterator[Run]:
    try:
        compiled = compile_spec(path)
    except InputError as error:
        yield Run(path.stem, *cases[0], "refused", reason=str(error))
        return
    solver, measure = link_solver(compiled.problem, compiled.plan), error_measure(path)
    for tolerance, seed in cases:
        start = time.process_time()
        try:
            with TemporaryDirectory() as out:
                result = solver.train(out, tolerance=tolerance, seed=seed, max_seconds=max_seconds)
        except Exception as error:  # one crash should not hide the other results
            traceback.print_exc()
            yield Run(path.stem, tolerance, seed, "crashed", reason=repr(error))
            continue
        seconds, summary = time.process_time() - start, result.summary
        estimate = math.inf if summary["error_estimate"] is None else summary["error_estimate"]
        figures = measure(result.model), estimate, seconds
        yield Run(path.stem, tolerance, seed, summary["verdict"], *figures, summary["reason"])


def print_distribution(runs: list[Run]) -> None:
    print(f"\nTrue error over estimate, unless failed or the error is below {REFERENCE_ERROR}:\n")
    print(
        "| Tolerance | Runs | Converged | Approximate | Misleading | 10% | Median | 90% | Worst |"
    )
    print("|---" * 9 + "|")
    groups = {f"{r.tolerance:.0e}": [s for s in runs if s.tolerance == r.tolerance] for r in runs}
    for label, group in (groups | {"all": runs}).items():
        verdicts = [run.verdict for run in group]
        cells = [label, len(group), verdicts.count("converged"), verdicts.count("approximate")]
        cells.append(sum(run.misleading for run in group))
        if measured := [r for r in group if r.answered and not r.error <= REFERENCE_ERROR]:
            ratios = np.quantile([r.ratio for r in measured], [0.1, 0.5, 0.9], method="nearest")
            worst = max(measured, key=lambda run: run.ratio)
            cells += [*(f"{ratio:.2g}" for ratio in ratios), f"{worst.ratio:.2g} ({worst.problem})"]
        print("|", " | ".join(map(str, cells)), "|")


def main() -> int:
    paths = [p for group in ("textbook", "hard") for p in sorted(PROBLEMS.glob(f"{group}/*.yaml"))]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="textbook, hard or problems; all by default")
    parser.add_argument("--tolerances", nargs="+", type=float, default=[1e-3, 1e-6, 1e-9])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--max-seconds", type=float, default=3.0, help="the cap on each run")
    options = parser.parse_args()
    if unknown := set(options.names) - {name for p in paths for name in (p.stem, p.parent.name)}:
        parser.error(f"no such group or problem: {', '.join(sorted(unknown))}")
    chosen = [p for p in paths if not options.names or {p.stem, p.parent.name} & {*options.names}]
    cases = list(itertools.product(options.tolerances, options.seeds))

    print("| Problem | Tolerance | Seed | True error | Estimate | Ratio | Verdict | CPU s | Why |")
    print("|---" * 9 + "|")
    runs = []
    for path in chosen:
        for run in solve_each(path, cases, options.max_seconds):
            print(run.row(), flush=True)
            runs.append(run)
    print_distribution(runs)
    return int(any(run.misleading or run.verdict == "crashed" for run in runs))


if __name__ == "__main__":
    sys.exit(main())
