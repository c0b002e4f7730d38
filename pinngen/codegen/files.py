"""The files of a generated folder, as text or as modules in memory."""

import hashlib
import linecache
import sys
from types import ModuleType

from pinngen.analysis.ir.records import Plan, Problem
from pinngen.codegen.kernels import render_kernels
from pinngen.codegen.rendering import render_template
from pinngen.codegen.solver import render_solver
from pinngen.codegen.standalone import standalone

SOLVER_FILE = "solver.py"


def draft(problem: Problem, plan: Plan) -> dict[str, str]:
    """The code of a folder by file name, as it runs in memory: it imports `pinngen.runtime`."""
    return {
        SOLVER_FILE: render_solver(problem, plan),
        "fd_kernels.py": render_kernels(problem),
        "test_residuals.py": render_template("test_residuals.py", problem=problem),
    }


def render(problem: Problem, plan: Plan) -> dict[str, str]:
    """Each file's path and text. The same problem and plan always give the same bytes."""
    return clean_data(problem) | standalone(draft(problem, plan))


def clean_data(problem: Problem) -> dict[str, str]:
    if not problem.data:
        return {}
    from pinngen.runtime.base.plain_tables import table_text  # numpy is slow to import

    return {
        source.file: b"".join(table_text(source.table.names, source.table.values)).decode()
        for source in problem.data
    }


def link_solver(problem: Problem, plan: Plan) -> ModuleType:
    """The solver in memory. It imports `pinngen.runtime` where a folder holds a copy."""
    return linked(load_source("solver", render_solver(problem, plan)), problem)


def linked(module: ModuleType, problem: Problem) -> ModuleType:
    tables = {source.file: source.table for source in problem.data}
    vars(module).update(own_data=tables.get, spec_files=dict)  # it has no folder to look in
    return module


def load_source(name: str, source: str) -> ModuleType:
    label = f"<{name} {hashlib.sha256(source.encode()).hexdigest()[:8]}>"
    linecache.cache[label] = len(source), None, source.splitlines(keepends=True), label
    module = ModuleType(label)
    sys.modules[label] = module  # dataclasses look their module up while they are being defined
    try:
        exec(compile(source, label, "exec"), module.__dict__)
    finally:
        del sys.modules[label]
    return module
