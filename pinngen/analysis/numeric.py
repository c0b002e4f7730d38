"""The numerical value of a SymPy expression, in time proportional to its size."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import mpmath
import sympy

from pinngen.analysis.records import Parameter

Real: TypeAlias = Any  # an mpmath number, at the precision in force

_MAX_ARGUMENT_BITS = 1100  # a little past float64
_MAX_EXPONENT_BITS = 64
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: mpmath.fsum(terms),
    "Mul": lambda *factors: mpmath.fprod(factors),
    "Abs": abs,
    "Max": max,
    "Min": min,
    "Mod": operator.mod,
    "ceiling": mpmath.ceil,
    "And": lambda *tests: all(tests),
    "Or": lambda *tests: any(tests),
    "Not": operator.not_,
    "ITE": lambda test, yes, no: yes if test else no,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "BooleanTrue": lambda: True,
    "BooleanFalse": lambda: False,
    "Pi": lambda: +mpmath.pi,
    "Exp1": lambda: +mpmath.e,
}


class NotRealError(ArithmeticError):
    """A value is complex, infinite or far outside float64's range."""


def parameter_values(parameters: Iterable[Parameter]) -> dict[sympy.Symbol, float]:
    """The value of each of `Problem.parameters`."""
    with mpmath.workdps(50):
        return {symbol: float(value) for symbol, value in precise_values(parameters).items()}


def constant_value(expression: sympy.Expr, values: Mapping[sympy.Symbol, Real]) -> float:
    """A bound, a pin or any other expression whose symbols all have `values`."""
    with mpmath.workdps(50):
        return float(evaluate(expression, values))


def precise_values(parameters: Iterable[Parameter]) -> dict[sympy.Symbol, Real]:
    values: dict[sympy.Symbol, Real] = {}
    for parameter in parameters:
        values[parameter.symbol] = evaluate(parameter.value, values)
    return values


def evaluate(expression: sympy.Basic, values: Mapping[sympy.Symbol, Real]) -> Real:
    """A real number at mpmath's current precision, or a test's truth. Raises `NotRealError`."""
    done: dict[sympy.Basic, Real] = {}

    def value(part: sympy.Basic) -> Real:
        if part not in done:
            done[part] = compute(part)
        return done[part]

    def compute(part: sympy.Basic) -> Real:
        if part.is_Symbol:
            return mpmath.mpf(values[part])
        if part.is_Rational:
            return mpmath.mpf(part.p) / part.q
        if part.is_Float:
            return mpmath.mpf(part)
        if part.is_Piecewise:
            return value(next((piece for piece, test in part.args if value(test)), sympy.nan))
        return _apply(type(part).__name__, [value(argument) for argument in part.args])

    return value(expression)


def _apply(name: str, arguments: list[Real]) -> Real:
    if name in _OPERATIONS and name != "Mod":
        return _OPERATIONS[name](*arguments)
    if not arguments:
        raise NotRealError("is not a finite real number")
    limit = _MAX_EXPONENT_BITS if name == "Pow" else _MAX_ARGUMENT_BITS
    if mpmath.mag(arguments[-1]) > limit:
        raise NotRealError("is outside float64's range")
    try:
        function = _OPERATIONS.get(name) or getattr(mpmath, "power" if name == "Pow" else name)
        result = function(*arguments)
    except (ZeroDivisionError, ValueError):
        raise NotRealError("divides by zero") from None
    except OverflowError:
        raise NotRealError("is outside float64's range") from None
    if not isinstance(result, mpmath.mpf) or not mpmath.isfinite(result):
        raise NotRealError("is not a finite real number")
    return result
