"""SymPy expressions in the notation of a spec, for messages and reports."""

from collections.abc import Mapping

import sympy
from sympy.printing.str import StrPrinter

from pinngen.analysis.records import Problem


class _SpecPrinter(StrPrinter):  # type: ignore[misc]
    def _print_Rational(self, number: sympy.Rational) -> str:
        decimal = f"{float(number):.6g}"
        return decimal if sympy.Rational(decimal) == number else f"{number.p}/{number.q}"

    def _print_Piecewise(self, choice: sympy.Piecewise) -> str:
        branches = (
            self._print(value) + ("" if test is sympy.true else f" if {self._print(test)}")
            for value, test in choice.args
        )
        return f"({' else '.join(branches)})"

    def _print_And(self, tests: sympy.And) -> str:
        return " and ".join(map(self._print, tests.args))

    def _print_Or(self, tests: sympy.Or) -> str:
        return f"({' or '.join(map(self._print, tests.args))})"


def written(expression: sympy.Basic) -> str:
    return str(_SpecPrinter().doprint(expression)).replace("**", "^")


def spell(
    problem: Problem, unknown: int, at: Mapping[int, sympy.Expr], axis: int = 0, order: int = 0
) -> str:
    """An unknown or its derivative along `axis` as a spec has it: `u_t(x, 0)` or `y'(0)`."""
    name, axes = problem.unknowns[unknown].name, problem.unknowns[unknown].axes
    if order:
        suffix = "_" + problem.coordinates[axis].symbol.name * order
        name += "'" * order if len(axes) == 1 else suffix
    arguments = (written(at.get(each, problem.coordinates[each].symbol)) for each in axes)
    return f"{name}({', '.join(arguments)})"
