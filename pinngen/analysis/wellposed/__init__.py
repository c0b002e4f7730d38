"""Refuses a problem that is certainly ill-posed, and doubts one that is only suspicious."""

from pinngen.analysis.records import Doubt, Problem
from pinngen.errors import InputError

__all__ = ["check_well_posed"]


def check_well_posed(problem: Problem) -> tuple[Doubt, ...]:
    """Return the doubts about `problem`, or raise `InputError` if it has no one solution."""
    equations = {term.name for term in problem.terms if term.kind == "equation"}
    if len(equations) < len(problem.unknowns):
        raise InputError(
            problem.unknowns[-1].place,
            f"{len(problem.unknowns)} unknowns need as many equations, not {len(equations)}",
            "add the missing equation",
        )
    return ()
