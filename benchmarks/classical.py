"""Time to a given error on problems of engineering size, against NGSolve, Dedalus and SciPy.

Each package may live in an environment of its own: give its Python.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import torch
from harness import DONE_TRAINING, HERE, build_solver, measure, read_summary, table, table_row
from packages.ladder import distance

import pinngen
from pinngen.export.solution import Solution

# The package, the goal, and the number of times at which the solutions are compared.
PROBLEMS = {
    "cantilever": ("NGSolve", 1e-4, 0),
    "heat_sink": ("NGSolve", 1e-5, 0),
    "patchwork": ("NGSolve", 1e-3, 0),
    "back_step": ("NGSolve", 1e-3, 0),
    "cylinder_wake": ("NGSolve", 1e-4, 0),
    "fast_cavity": ("NGSolve", 1e-3, 0),
    "bracket": ("NGSolve", 1e-3, 0),
    "porous_cube": ("NGSolve", 1e-3, 0),
    "heat_exchanger": ("NGSolve", 1e-4, 6),
    "long_heating": ("NGSolve", 3e-3, 10),
    "starting_flow": ("NGSolve", 5e-3, 6),
    "burgers_2d": ("Dedalus", 1e-4, 10),
    "chaotic_flame": ("Dedalus", 1e-4, 10),
    "gray_scott": ("Dedalus", 1e-3, 10),
    "long_orbit": ("SciPy", 1e-6, 400),
    "relaxation": ("SciPy", 1e-6, 400),
    "spring_chain": ("SciPy", 1e-8, 200),
}
HEADER = ["Problem", "Goal", "Ours, s", "Whole process, s", "Distance", "Verdict"]
HEADER += ["Package", "Checked, s", "Sufficient, s", "Checked over ours"]


def compared_points(solution: Solution, frames: int) -> dict[str, np.ndarray]:
    drawn = solution.terms.sample(700, torch.Generator().manual_seed(0), dtype=torch.float64)
    points = torch.cat([own for term, own in drawn.items() if term.startswith("equation")])
    points = points[:: max(1, len(points) // 700)].numpy()
    at = dict(zip(solution.inputs, points.T, strict=True))
    if frames:
        end = solution.terms.problem.axes[solution.inputs.index("t")].high
        at["t"] = (np.arange(len(points)) % frames + 1) * end / frames
    return at


def race(name: str, pythons: dict[str, str], work: Path) -> tuple[float, float]:
    """Prints its row, and gives the ratios of `checked` and `sufficient` to our time."""
    package, goal, frames = PROBLEMS[name]
    spec, run = HERE / "problems/large" / f"{name}.yaml", work / f"{name}_run"
    train = sys.executable, build_solver(spec, work), "train", "--out", run, "--tolerance", goal
    process, summary = measure(*train).checked(DONE_TRAINING), read_summary(run)
    solution = pinngen.load(run)
    np.savez(work / "points.npz", **(at := compared_points(solution, frames)))
    threads = ["env", "OMP_NUM_THREADS=1"] * (package == "Dedalus")  # as its manual asks
    script = HERE / "packages" / f"{package.lower()}_peer.py"
    files = work / "points.npz", work / "reference.npz"
    peer = measure(*threads, pythons[package.lower()], script, name, goal, *files).answer()
    values = solution.model(torch.tensor(np.column_stack([*at.values()]))).detach().numpy()
    gap = distance(dict(zip(solution.columns, values.T, strict=False)), np.load(files[1]))
    ours = summary["seconds"]
    own = f"{goal:.0e}", f"{ours:.2f}", f"{process.seconds:.1f}", f"{gap:.0e}", summary["verdict"]
    times = (f"{value:.3g}" for value in (peer["checked"], peer["sufficient"]))
    print(table_row([name, *own, package, *times, f"{peer['checked'] / ours:.2g}"]), flush=True)
    return peer["checked"] / ours, peer["sufficient"] / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS))
    for package in "ngsolve", "dedalus", "scipy":
        parser.add_argument(f"--{package}", default=sys.executable, metavar="PYTHON")
    options = parser.parse_args()
    print(table(HEADER))
    with tempfile.TemporaryDirectory() as work:
        ratios = [race(name, vars(options), Path(work)) for name in options.problems]
    checked, sufficient = map(geometric_mean, zip(*ratios, strict=True))
    print(f"\nGeometric means over ours: checked {checked:.2f}, sufficient {sufficient:.2f}")


if __name__ == "__main__":
    main()
