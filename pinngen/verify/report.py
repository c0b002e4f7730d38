"""Runs every check on a problem's generated code, and words the result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pinngen.analysis.ir.records import Plan, Problem
from pinngen.codegen import draft
from pinngen.codegen.files import linked, load_source
from pinngen.codegen.runtime_copy import imported_by, runtime_modules

if TYPE_CHECKING:
    from pinngen.runtime.verify.checks import Finding


@dataclass(frozen=True)
class Report:
    findings: tuple["Finding", ...]

    @property
    def passed(self) -> bool:
        return all(finding.status != "FAILED" for finding in self.findings)

    def lines(self) -> list[str]:
        width = max(len(finding.subject) for finding in self.findings)
        rows = [
            f"{f.status:7} {f.subject:{width}}  {f.check:11}  {f.detail}" for f in self.findings
        ]
        statuses = [finding.status for finding in self.findings]
        words = {"ok": "passed", "FAILED": "failed", "skipped": "skipped"}
        counts = [f"{statuses.count(s)} {word}" for s, word in words.items() if s in statuses]
        return [*rows, f"Checks: {', '.join(counts)}."]


def verify_problem(problem: Problem, plan: Plan, seed: int = 0) -> Report:
    """Checks the code that `build` writes, before it is laid out."""
    return verify_sources(draft(problem, plan), seed, problem)


def verify_sources(
    files: Mapping[str, str], seed: int = 0, problem: Problem | None = None
) -> Report:
    """A solver with data takes those from the `problem`."""
    from pinngen.runtime.problem.model import Model  # torch is slow to import
    from pinngen.runtime.verify.checks import Subject

    solver, kernels = (load_source(name, files[f"{name}.py"]) for name in ("solver", "fd_kernels"))
    subject = Subject(linked(solver, problem) if problem else solver, kernels)
    terms = subject.chosen_terms(seed)
    findings = [finding for index in terms for finding in subject.check_term(index, seed)]
    # In memory all solvers share one runtime, which may know other plans' models too.
    own = runtime_modules(imported_by([files["solver.py"]]))
    kinds = [kind for kind in subject.model_kinds if Model.kinds[kind].__module__ in own]
    findings += [subject.check_fast_path(kind, seed) for kind in kinds]
    return Report(tuple(findings))
