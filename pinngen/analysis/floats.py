"""Quick evaluation of SymPy expressions in floats, where a value lost to rounding is zero."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import sympy

from pinngen.analysis.records import Problem

Values = Mapping[sympy.Symbol, float]
Number = TypeVar("Number", float, complex)
ROUNDING = 1e-13


def add_up(parts: Iterable[Number], tolerance: float = ROUNDING) -> Number:
    """The sum, or zero if the parts cancel. Being relative, this holds in any units."""
    listed = list(parts)
    total = sum(listed, 0.0)
    return 0.0 if abs(total) < tolerance * sum(map(abs, listed)) else total


def _wave(function: Callable[[float], float]) -> Callable[[float], float]:
    return lambda angle: 0.0 if abs(y := function(angle)) < 1e-15 * abs(angle) else y


_sin, _cos = _wave(math.sin), _wave(math.cos)
_FUNCTIONS: dict[type, Callable[..., float]] = {
    sympy.Add: lambda *parts: add_up(parts),
    sympy.Mul: lambda *factors: math.prod(factors),
    sympy.Pow: math.pow,
    sympy.sin: _sin,
    sympy.cos: _cos,
    sympy.tan: lambda angle: _sin(angle) / _cos(angle),
    sympy.cot: lambda angle: _cos(angle) / _sin(angle),
    sympy.exp: math.exp,
    sympy.log: math.log,
    sympy.tanh: math.tanh,
    sympy.cosh: math.cosh,
    sympy.sinh: math.sinh,
    sympy.sech: lambda x: 2 * math.exp(-abs(x)) / (1 + math.exp(-2 * abs(x))),
    sympy.erf: math.erf,
    sympy.sign: lambda x: (x > 0) - (x < 0),
    sympy.Abs: abs,
    sympy.Max: max,
    sympy.Min: min,
    sympy.StrictLessThan: operator.lt,
    sympy.LessThan: operator.le,
    sympy.StrictGreaterThan: operator.gt,
    sympy.GreaterThan: operator.ge,
    sympy.Equality: operator.eq,
    sympy.Unequality: operator.ne,
    sympy.And: lambda *tests: all(tests),
    sympy.Or: lambda *tests: any(tests),
    sympy.Not: operator.not_,
    sympy.ITE: lambda test, then, otherwise: then if test else otherwise,
    type(sympy.true): lambda: True,
    type(sympy.false): lambda: False,
}


def evaluate(expression: sympy.Basic, values: Values) -> float:
    """The value, 1 or 0 for a test, and NaN wherever there is no finite real one."""
    try:
        value = float(_walk(expression, values))
    except (ArithmeticError, ValueError, TypeError, KeyError):
        return math.nan
    return value if math.isfinite(value) else math.nan


def parameter_values(problem: Problem) -> dict[sympy.Symbol, float]:
    values: dict[sympy.Symbol, float] = {}
    for parameter in problem.parameters:
        values[parameter.symbol] = evaluate(parameter.value, values)
    return values


def _walk(node: sympy.Basic, values: Values) -> float:
    if node.is_Symbol:
        return values[node]
    if node.is_Rational:
        return float(node.p / node.q)
    if isinstance(node, sympy.Piecewise):
        chosen = (value for value, test in node.args if _walk(test, values))
        return _walk(next(chosen, sympy.nan), values)
    arguments = [_walk(argument, values) for argument in node.args]
    if type(node) in _FUNCTIONS:
        return _FUNCTIONS[type(node)](*arguments)
    return float(node.func(*arguments) if arguments else node)
