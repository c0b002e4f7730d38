"""A trained model's unknowns and outputs at a user's points."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from pinngen.runtime.formulas import apply_formula, take_jets
from pinngen.runtime.measurements import lies_outside
from pinngen.runtime.model import Model
from pinngen.runtime.plain_tables import Table, write_plain_table
from pinngen.runtime.problem import Problem, UsageError
from pinngen.runtime.runs import SUMMARY_FILE, files_of_run, open_run
from pinngen.runtime.tabulated import device_of_model

POINTS_PER_CHUNK = 8192  # bounds memory, yet leaves each time window a worthwhile share


def result_names(problem: Problem) -> list[str]:
    return [*(unknown.name for unknown in problem.unknowns), *problem.outputs]


@torch.no_grad()
def predict_values(
    problem: Problem, model: Model, points: NDArray[np.float64]
) -> NDArray[np.float64]:
    """One row per point, with the columns of `result_names`."""
    jets = [jet for formula in problem.outputs.values() for jet in formula.jets]
    values = np.empty((len(points), len(result_names(problem))))
    for start in range(0, len(points), POINTS_PER_CHUNK):
        rows = slice(start, start + POINTS_PER_CHUNK)
        chunk = torch.tensor(points[rows], device=device_of_model(model))
        known = take_jets(model.derivatives, chunk, jets)
        outputs = [apply_formula(problem, f, chunk, {**known}) for f in problem.outputs.values()]
        values[rows] = torch.column_stack([model(chunk), *outputs]).cpu().numpy()
    return values


@torch.no_grad()
def predict_band(model: Model, points: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Each unknown's standard deviation, if the model knows it."""
    parts = []
    for chunk in torch.tensor(points, device=device_of_model(model)).split(POINTS_PER_CHUNK):
        if (part := model.band(chunk)) is None:
            return None
        parts.append(part.cpu().numpy())
    return np.concatenate(parts)


def admit_points(problem: Problem, table: Table, extrapolate: bool) -> NDArray[np.float64]:
    """The points to evaluate. Only on request do periodic coordinates wrap, or others stray."""

    def refuse(faulty: NDArray[np.bool_], cause: str) -> None:
        if faulty.any():
            row, column = np.argwhere(faulty)[0]
            axis, value = problem.axes[column], float(table.values[row, column])
            count = int(faulty.any(axis=1).sum())
            raise UsageError(
                f"{table.file}:{table.lines[row]}: in row {row + 1}"
                + (f" (the first of {count} such rows), " if count > 1 else ", ")
                + cause.format(axis=axis, value=value)
            )

    if not len(table.values):
        raise UsageError(f"{table.file} has no rows under its header. Add one row per point.")
    refuse(~np.isfinite(table.values), "{axis.name} has no finite value. Fill it in.")
    low, high = np.array([(axis.low, axis.high) for axis in problem.axes]).T
    outside = lies_outside(table.values, low, high)
    if not extrapolate:
        refuse(
            outside,
            "{axis.name} = {value} is outside the domain [{axis.low:.12g}, {axis.high:.12g}]. "
            "Check its units, or add --extrapolate.",
        )
    wrapped = outside & [axis.periodic for axis in problem.axes]
    return np.where(wrapped, low + (table.values - low) % (high - low), table.values)


def predict_file(
    define: Callable[..., Problem],
    run: Path,
    points: Path,
    out: Path,
    read: Callable[[Path, Sequence[str]], Table],
    extrapolate: bool = False,
    band: bool = False,
) -> None:
    """Write the points in a file, row for row, with the model's values there."""
    (problem, model), own = open_run(define, run), files_of_run(run)
    if out.resolve() in {points.resolve(), *((run / name).resolve() for name in own)}:
        raise UsageError(f"{out} is an input, and would be lost. Choose another --out.")
    if out.is_dir() or out.suffix.lower() in {".xlsx", ".xls", ".ods", ".npy", ".json"}:
        raise UsageError(f"Cannot write a table to {out}. Name a .csv, .tsv or .npz file.")
    table = read(points, [axis.name for axis in problem.axes])
    admitted = admit_points(problem, table, extrapolate)
    blocks = [table.values, predict_values(problem, model, admitted)]
    names = [*table.names, *result_names(problem)]
    if band:
        if (spread := predict_band(model, admitted)) is None:
            raise UsageError(f"{run} has no band: it was not fitted to noisy data. Drop --band.")
        blocks.append(spread)
        names += [f"{unknown.name}_std" for unknown in problem.unknowns]
        if len({*names}) < len(names):
            raise UsageError(f"--band would repeat the column {max(names, key=names.count)}.")
    write_plain_table(out, names, np.hstack(blocks))
    if own and json.loads((run / SUMMARY_FILE).read_bytes()).get("verdict") == "failed":
        print(
            f"warning: the verdict of {run} is failed: do not trust these values.", file=sys.stderr
        )
