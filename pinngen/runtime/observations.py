"""Turns tables of measurements into a problem's observations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from pinngen.runtime.measurements import measured_rows
from pinngen.runtime.plain_tables import Table, TableError, read_plain_table
from pinngen.runtime.problem import Observation, Problem, Source, UsageError


def with_observations(
    problem: Problem, own: Path | Mapping[str, Table], data: Sequence[str | Path] | None
) -> Problem:
    """Reads the `data` files, or if None, those of the spec from the folder or mapping `own`."""
    sources = problem.sources
    if data is None:
        data = [own / source.file if isinstance(own, Path) else source.file for source in sources]
        tables = {} if isinstance(own, Path) else own
        sources = tuple(replace(source, headers={}) for source in sources)
    else:
        tables = {}
        sources = sources if len(data) == len(sources) else (merged_source(sources),) * len(data)
    observations = []
    for file, source in zip(data, sources, strict=True):
        table = tables.get(str(file)) or read_measurements(problem, source, Path(file))
        observations += observations_in(problem, source, table)
    return replace(problem, observations=tuple(observations))


def merged_source(sources: Sequence[Source]) -> Source:
    """For files that do not pair off with the spec's: the first to name a column has its way."""
    return Source(
        "",
        {name: formula for s in sources for name, formula in s.quantities.items()},
        {name: noise for s in reversed(sources) for name, noise in s.noise.items()},
        {name: header for s in reversed(sources) for name, header in s.headers.items()},
    )


def read_measurements(problem: Problem, source: Source, path: Path) -> Table:
    names = [*(axis.name for axis in problem.axes), *source.quantities]
    try:
        return read_plain_table(path, names, aliases=source.headers)
    except TableError as error:
        line, cause = error.args
        raise UsageError(
            f"{path}:{max(line, 1)}: {cause}.\n  A solver reads only plain CSV and npz. "
            f"For other tables, use: pinngen solve SPEC --data {path}"
        ) from None


def observations_in(problem: Problem, source: Source, table: Table) -> list[Observation]:
    domain = {axis.name: (axis.low, axis.high) for axis in problem.axes}
    found = []
    for name, column in zip(table.names, table.values.T, strict=True):
        if name in domain or np.isnan(column).all():
            continue
        formula = source.quantities[name]
        needed = {entry for entry in formula.inputs if isinstance(entry, str)}
        for jet in formula.jets:
            axes = set(problem.unknowns[jet.unknown].axes) - dict(jet.pins).keys()
            needed |= {problem.axes[axis].name for axis in axes}
        try:
            points, values = map(torch.from_numpy, measured_rows(table, name, domain, needed))
        except TableError as error:
            line, cause, fix = error.args
            raise UsageError(f"{table.file}:{line}: {cause}: {fix}.") from None
        found.append(Observation(name, formula, points, values, source.noise.get(name)))
    if not found:
        wanted = " or ".join(source.quantities)
        raise UsageError(f"{table.file} holds no values of {wanted}. Check its headers.")
    return found
