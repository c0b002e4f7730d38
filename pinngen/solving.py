"""Runs that hold all it takes to use them: the spec, a standalone solver and a picture."""

from collections.abc import Callable, Mapping
from itertools import chain, count
from pathlib import Path
from types import ModuleType
from typing import Any

import sympy
import yaml

from pinngen.analysis.records import Problem
from pinngen.analysis.splines import Tabulation
from pinngen.codegen import link_solver
from pinngen.codegen.files import clean_data
from pinngen.codegen.solver import render_solver
from pinngen.compiler import Compilation, compile_spec
from pinngen.errors import InputError
from pinngen.runtime.flags import Settings
from pinngen.runtime.runs import files_of_run, train_run, with_learned
from pinngen.runtime.session import Progress
from pinngen.runtime.training import Result
from pinngen.spec import Spec
from pinngen.spec.edits import with_settings
from pinngen.spec.objects import meant_digits
from pinngen.spec.reader import parse_spec
from pinngen.spec.schema import Entry

SPEC_FILE, SOLVER_FILE, PICTURE_FILE = "spec.yaml", "solver.py", "solution.png"
FIT_FILE = "fit.png"


def default_run_folder(compilation: Compilation, overwrite: bool) -> Path:
    """runs/heat, or if that is taken, runs/heat-2 and so on."""
    suffixes = chain([""], (f"-{number}" for number in count(2)))
    folders = (Path("runs", compilation.problem.name + suffix) for suffix in suffixes)
    return next(folder for folder in folders if overwrite or not folder.exists())


def solve_into(
    out: Path,
    compilation: Compilation,
    text: bytes,
    *,
    set: Settings = (),
    listener: Callable[[Progress], None] = lambda _: None,
    **options: Any,
) -> Result:
    """`text` is the spec's, before `set` was applied. The options are those of `train_run`."""
    problem, history = compilation.problem, []
    solver = link_solver(problem, compilation.plan)
    files = {SOLVER_FILE: render_solver(problem, compilation.plan), **clean_data(problem)}
    if set or problem.data or problem.tables:
        files |= {table_file(table): table.text for table in problem.tables}
        text = spec_text(_self_contained(with_settings(parse_spec(text, SPEC_FILE), set), problem))

    def listen(progress: Progress) -> None:
        history.append(progress)
        listener(progress)

    def picture(result: Result) -> bytes:
        from pinngen.report.picture import solution_png  # matplotlib is slow to import

        solved = with_learned(solver.define(), result.summary)
        return solution_png(solved, result.model, result.summary)

    def fit_picture(result: Result) -> bytes:
        from pinngen.report.fit import fit_png

        return fit_png(solver.define(), result.model, result.summary, history)

    def fixed(content: bytes) -> Callable[[Result], bytes]:
        return lambda _: content

    extras = {SPEC_FILE: fixed(text)} | {name: fixed(s.encode()) for name, s in files.items()}
    extras |= {PICTURE_FILE: picture} | ({FIT_FILE: fit_picture} if problem.data else {})
    return train_run(solver.define, solver.ladder(), out, listener=listen, extras=extras, **options)


def table_file(table: Tabulation) -> str:
    return f"table.{table.index + 1}.csv"  # no copy of data has a dot in its stem


def _self_contained(spec: Spec, problem: Problem) -> dict[str, object]:
    """The spec with the run's clean copies in place of its files."""
    data = [
        {
            "file": source.file,
            "noise": {q.name: source.noise.get(q.name) for q in source.measured},
            "columns": {name: name for name in source.table.names},
        }
        for source in problem.data
    ]
    tables = {t.key: {"table": table_file(t)} for t in problem.tables}
    given = {key: value for key, value in spec if key in spec.model_fields_set - {"place"}}
    return given | {"name": problem.name, "definitions": spec.definitions | tables, "data": data}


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
        if isinstance(value, Entry):
            return plain({key: item for key, item in value if item})
        if isinstance(value, Mapping):
            return {plain(key): plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple | sympy.Tuple | sympy.MatrixBase):
            return [plain(item) for item in value]
        if isinstance(value, float):
            return meant_digits(float(value))
        if isinstance(value, sympy.Basic):
            settled = {n: sympy.Rational(meant_digits(float(n))) for n in value.atoms(sympy.Float)}
            return str(value.xreplace(settled))
        return "" if value is None else str(value)

    given = {
        key: value
        for key, value in mapping.items()
        if not (isinstance(value, list | dict) and not value)
    }
    return yaml.safe_dump(plain(given), sort_keys=False, allow_unicode=True).encode()
