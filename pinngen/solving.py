"""Runs that hold all it takes to use them: the spec, a standalone solver and a picture."""

from collections.abc import Callable, Mapping
from itertools import chain, count
from pathlib import Path
from types import ModuleType
from typing import Any

import sympy
import yaml

from pinngen.codegen import link_solver, render
from pinngen.compiler import Compilation, compile_spec
from pinngen.errors import InputError
from pinngen.runtime.runs import files_of_run, train_run
from pinngen.runtime.training import Result
from pinngen.spec.objects import _digits

SPEC_FILE, SOLVER_FILE, PICTURE_FILE = "spec.yaml", "solver.py", "solution.png"


def default_run_folder(compilation: Compilation, overwrite: bool) -> Path:
    """runs/heat, or if that is taken, runs/heat-2 and so on."""
    suffixes = chain([""], (f"-{number}" for number in count(2)))
    folders = (Path("runs", compilation.problem.name + suffix) for suffix in suffixes)
    return next(folder for folder in folders if overwrite or not folder.exists())


def solve_into(out: Path, compilation: Compilation, text: bytes, **options: Any) -> Result:
    """`text` is the spec's, and the options are those of `train_run`."""
    solver = link_solver(compilation.problem, compilation.plan)
    source = render(compilation.problem, compilation.plan)[SOLVER_FILE]

    def picture(result: Result) -> bytes:
        from pinngen.report.picture import solution_png  # matplotlib is slow to import

        return solution_png(solver.define(), result.model, result.summary)

    extras: dict[str, Callable[[Result], bytes]] = {
        SPEC_FILE: lambda _: text,
        SOLVER_FILE: lambda _: source.encode(),
        PICTURE_FILE: picture,
    }
    return train_run(solver.define, solver.ladder(), out, extras=extras, **options)


def solver_of_run(run: Path, spec: Path | None) -> ModuleType:
    """Compiled afresh from the spec: code that is found in a run is never executed."""
    if spec is None and not (run / SPEC_FILE).is_file():
        if files_of_run(run):
            fix = "name the spec that its solver was built from with --spec"
            raise InputError(None, f"{run} does not hold its spec", fix)
        raise InputError(None, f"{run} is not a run", "name the folder that `solve` wrote")
    compilation = compile_spec(spec or run / SPEC_FILE)
    return link_solver(compilation.problem, compilation.plan)


def spec_text(mapping: Mapping[str, object]) -> bytes:
    """YAML for a mapping that `make_spec` accepts. The language reads SymPy's spellings."""

    def plain(value: object) -> object:
        if isinstance(value, Mapping):
            return {plain(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple | sympy.Tuple | sympy.MatrixBase):
            return [plain(item) for item in value]
        if isinstance(value, float):
            return _digits(float(value))
        if isinstance(value, sympy.Basic):
            settled = {n: sympy.Rational(_digits(float(n))) for n in value.atoms(sympy.Float)}
            return str(value.xreplace(settled))
        return "" if value is None else str(value)

    return yaml.safe_dump(plain(mapping), sort_keys=False, allow_unicode=True).encode()
