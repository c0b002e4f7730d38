"""Measures the time and peak memory of the commands and the Python API, on small and large inputs.

    python benchmarks/width.py [INPUT...] [--jobs JOB...] [--profile]

Every job is a fresh process. `train` and `predict` are the standalone solver's.
"""

import argparse
import pstats
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from harness import (
    DONE_TRAINING,
    HERE,
    SPECS,
    build_solver,
    measure,
    read_summary,
    table,
    table_row,
)

Spec = dict[str, Any]
MANY_POINTS, PROFILE_LINES = 10**6, 12
CORE = "check", "build", "verify", "train", "solve"
PREDICTIONS = "predict csv", "predict npz", "pinngen predict csv"


def stored(name: str) -> Spec:
    return dict(yaml.safe_load((SPECS / f"{name}.yaml").read_bytes()))


def lorenz_96(count: int) -> Spec:
    """A ring of coupled nonlinear ODEs."""
    y = [f"y{index}" for index in range(count)]
    return {
        "domain": {"t": [0, 2]},
        "unknowns": y,
        "equations": [
            f"{y[i]}' = ({y[(i + 1) % count]} - {y[i - 2]})*{y[i - 1]} - {y[i]} + 8"
            for i in range(count)
        ],
        "conditions": [f"{y[i]}(0) = 2 + sin({i})" for i in range(count)],
    }


def van_der_pol(horizon: int) -> Spec:
    return {
        "domain": {"t": [0, horizon]},
        "unknowns": "y(t)",
        "equations": "y'' = (1 - y^2)*y' - y",
        "conditions": ["y(0) = 2", "y'(0) = 0"],
    }


def travelling_wave(horizon: int) -> Spec:
    return {
        "domain": {"x": [0, "2*pi"], "t": [0, horizon]},
        "periodic": "x",
        "unknowns": "u(x, t)",
        "equations": "u_t + u_x = 0",
        "conditions": "u(x, 0) = exp(sin(x))",
        "exact": {"u": "exp(sin(x - t))"},
    }


def poisson(dimensions: int) -> Spec:
    axes = [f"x{index}" for index in range(dimensions)]
    return {
        "domain": {axis: [0, 1] for axis in axes},
        "unknowns": "u",
        "definitions": {"g": " + ".join(f"sin(pi*{axis}/2)" for axis in axes)},
        "equations": "-laplacian(u) = pi^2/4*g",
        "conditions": "u = g on boundary",
        "exact": {"u": "g"},
    }


def under_adam(points: int) -> Spec:
    training = {"points": points, "stages": {"method": "adam", "steps": 50_000 // points}}
    network = {"layers": "8x256", "precision": "float32"}
    return stored("burgers") | {"network": network, "training": training}


# A spec, its tolerance and its jobs.
INPUTS: dict[str, tuple[Spec, float, tuple[str, ...]]] = {
    "heat": (stored("heat"), 1e-6, ("--help", *CORE, "api")),
    "burgers": (stored("burgers"), 1e-4, ("train", *PREDICTIONS, "api", "grid")),
    "odes_5": (lorenz_96(5), 1e-6, ("build", "train")),
    "odes_50": (lorenz_96(50), 1e-6, CORE),
    "oscillator_1x": (van_der_pol(50), 1e-6, ("train",)),
    "oscillator_10x": (van_der_pol(500), 1e-6, ("train", "predict npz")),
    "wave_1x": (travelling_wave(20), 1e-6, ("train",)),
    "wave_10x": (travelling_wave(200), 1e-6, ("train",)),
    "beltrami": (stored("beltrami"), 1e-3, (*CORE, "predict npz")),
    "poisson_10d": (poisson(10), 1e-6, (*CORE, "api")),
    "adam_1x": (under_adam(5_000), 1e-3, ("train",)),
    "adam_10x": (under_adam(50_000), 1e-3, ("train",)),
}


class Bench:
    """The jobs on one input. What a job needs first is made off the clock."""

    def __init__(self, name: str, work: Path, limit: float) -> None:
        self.content, self.tolerance, _ = INPUTS[name]
        self.work, self.limit, self.spec = work, limit, work / f"{name}.yaml"
        self.spec.write_text(yaml.safe_dump(self.content, sort_keys=False), encoding="utf-8")

    def arguments(self, job: str) -> list[object]:
        """For Python."""
        spec, work, tool = self.spec, self.work, ["-m", "pinngen"]
        flags = "--out", work / job, "--tolerance", self.tolerance, "--max-seconds", self.limit
        match job.split():
            case ["--help"]:
                return [*tool, job]
            case ["build"]:
                return [*tool, job, spec, "--out", work]
            case ["solve"]:
                return [*tool, job, spec, *flags]
            case ["train"]:
                return [build_solver(spec, work), job, *flags]
            case [*through_pinngen, "predict", suffix]:
                if not (work / "train").exists():
                    measure(sys.executable, *self.arguments("train")).checked(DONE_TRAINING)
                files = work / "train", self.points(suffix), "--out", work / f"values.{suffix}"
                if through_pinngen:
                    return [*tool, "predict", *files, "--spec", spec]
                return [build_solver(spec, work), "predict", *files]
            case ["api"]:
                return [HERE / "width_jobs.py", job, spec, self.tolerance, self.limit]
            case ["grid"]:
                return [HERE / "width_jobs.py", job, build_solver(spec, work).parent]
        return [*tool, job, spec]

    def points(self, suffix: str) -> Path:
        path, random = self.work / f"points.{suffix}", np.random.default_rng(0)
        if not path.exists():
            domain = self.content["domain"]
            columns = {name: random.uniform(*ends, MANY_POINTS) for name, ends in domain.items()}
            if suffix == "npz":
                np.savez(path, **columns)
            else:
                rows = np.column_stack(list(columns.values()))
                np.savetxt(path, rows, "%.17g", ",", header=",".join(columns), comments="")
        return path

    def row(self, job: str, profile: Path | None) -> list[object]:
        profiler = ["-m", "cProfile", "-o", profile] if profile else []
        process = measure(sys.executable, *profiler, *self.arguments(job))
        if process.status not in DONE_TRAINING:
            note = f"exit {process.status}: {' '.join(process.errors.split())[-200:]}"
        elif job in ("train", "solve"):
            note = describe_run(read_summary(self.work / job))
        elif "predict" in job:
            note = f"{MANY_POINTS:,} points"
        else:
            note = process.output.strip() if job in ("api", "grid") else ""
        times = f"{process.seconds:.2f}", f"{process.cpu_seconds:.2f}"
        return [self.spec.stem, job, *times, f"{process.megabytes:.0f}", note]


def describe_run(summary: dict[str, Any]) -> str:
    parts = [f"{summary['verdict']} in {summary['seconds']:.2f} s"]
    if "training" in summary:
        parts.append(f"of which training {summary['training']['seconds']:.2f} s")
    errors = {"estimate": summary["error_estimate"], "error": summary.get("error_against_exact")}
    parts += [f"{name} {value:.1e}" for name, value in errors.items() if value is not None]
    return ", ".join([*parts, summary["method"]])


def top_lines(profile: Path) -> Iterator[str]:
    """The functions with the most time of their own, then ours with the most below them."""
    entries = pstats.Stats(str(profile)).stats.items()  # type: ignore[attr-defined]
    ours = [entry for entry in entries if "pinngen" in entry[0][0] or "solver.py" in entry[0][0]]
    for title, column, chosen in ("own", 2, entries), ("cumulative", 3, ours):
        ranked = sorted(chosen, key=lambda entry: -entry[1][column])
        for (file, line, name), figures in ranked[: PROFILE_LINES * (column - 1)]:
            place = f"{Path(file).name}:{line} {name}"
            yield f"    {figures[column]:6.2f} s {title} {figures[1]:8} calls  {place}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the commands on small and large inputs.")
    parser.add_argument("inputs", nargs="*", help=f"Of {', '.join(INPUTS)} (default: all).")
    parser.add_argument("--jobs", nargs="+", help="In place of each input's own.")
    parser.add_argument("--seconds", type=float, default=30, help="The cap on each training.")
    parser.add_argument("--profile", action="store_true", help="Under cProfile, which is slower.")
    options = parser.parse_args()
    if unknown := set(options.inputs) - set(INPUTS):
        parser.error(f"no such input: {', '.join(unknown)}")
    print(table(["Input", "Job", "Whole process, s", "CPU, s", "Peak, MB", "Result"]))
    for name in options.inputs or INPUTS:
        with tempfile.TemporaryDirectory() as work:
            bench = Bench(name, Path(work), options.seconds)
            profile = Path(work, "profile") if options.profile else None
            for job in options.jobs or INPUTS[name][2]:
                print(table_row(bench.row(job, profile)), flush=True)
                if profile:
                    print(*top_lines(profile), sep="\n")


if __name__ == "__main__":
    main()
