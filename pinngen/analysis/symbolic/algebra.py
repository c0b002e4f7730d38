"""SymPy's constructors, kept from running away: left alone, they would work out 9^9^9^9.

Errors raised here have no place; the caller knows it.
"""

import math
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache, partial

import mpmath
import sympy

from pinngen.analysis.symbolic.functions import has_steps
from pinngen.analysis.symbolic.numeric import NotRealError, Real, evaluate
from pinngen.errors import InputError
from pinngen.spec.text import MAX_NESTING

MAX_SIZE = 50_000
_MAX_BITS = 12_000  # of an exact numerator or denominator; Python prints no more than 14,000
DIGITS = 40
_ALL_DIGITS = 400  # of the largest float64, and some after the point
_DEEP = 12
_MAX_CASES = 32
_MAX_TERMS = 200  # that an expansion may produce
_ARITHMETIC = (sympy.Add, sympy.Mul)
_NOT_REAL = (sympy.I, sympy.zoo, sympy.nan, sympy.oo, -sympy.oo)


def float64(value: sympy.Expr, known: Mapping[sympy.Symbol, Real], small: bool = False) -> Real:
    """A constant's value, if float64 can hold it. With `small`, it may underflow."""
    try:
        with mpmath.workdps(DIGITS):
            number = evaluate(value, known)
    except NotRealError as error:
        raise InputError(None, f"this constant {error}") from None
    if math.isinf(float(number)) or (not small and 0 < abs(number) < sys.float_info.min):
        raise InputError(None, "this constant is outside float64's range", "rescale the problem")
    return number


def check_constants(value: sympy.Basic, known: Mapping[sympy.Symbol, Real]) -> None:
    """Refuses a part made of parameters, such as 1/k or sqrt(k), that has no float64 value."""
    if not value.args or not isinstance(value, sympy.Expr):
        return
    if value.free_symbols <= known.keys():
        try:
            float64(value, known, small=True)
        except InputError as error:
            raise InputError(None, error.cause.replace("this constant", str(value))) from None
    elif not value.is_Piecewise:
        for part in value.args:
            check_constants(part, known)


def number(digits: str) -> sympy.Rational:
    """A decimal or a fraction, exactly."""
    mantissa, _, exponent = digits.lower().partition("e")
    if len(mantissa) > 2500 or len(exponent.lstrip("+-0")) > 3:
        raise InputError(None, "this number is too long, or outside float64's range")
    value = sympy.Rational(mantissa) * sympy.Integer(10) ** int(float(exponent or 0))
    float64(value, {})
    return value


def bounded(value: sympy.Basic) -> sympy.Basic:
    """The value, unless it is too large to work with or plainly not a real number."""
    size, depth = extent(value)
    if size > MAX_SIZE or depth > 3 * MAX_NESTING:
        limit = f"{MAX_SIZE:,} parts" if size > MAX_SIZE else f"{MAX_NESTING} levels of nesting"
        cause = f"with its definitions and derivatives written out, this has more than {limit}"
        raise InputError(None, cause, "make a part of it an unknown with its own equation")
    return value


@lru_cache(maxsize=1 << 17)
def extent(value: sympy.Basic) -> tuple[int, int]:
    """The number of parts and of levels, counted without visiting a shared part twice."""
    if not value.args:
        if value in _NOT_REAL:
            raise InputError(None, "this divides by zero, or is not a real number")
        if value.is_Rational:
            if _bits(value) > _MAX_BITS:
                raise InputError(None, "a number here has too many digits to be kept exactly")
            if abs(value.p) // value.q > sys.float_info.max:
                float64(value, {})
        return 1, 0
    sizes, depths = zip(*[extent(part) for part in value.args], strict=True)
    return 1 + sum(sizes), 1 + max(depths)


def _bits(value: sympy.Rational) -> int:
    return int(max(abs(value.p), value.q).bit_length() - 1)


def _cost(base: sympy.Expr, exponent: sympy.Expr) -> int:
    """Bits in the integers that SymPy would compute for this power."""
    if base.is_Pow:
        return _cost(base.base, base.exp * exponent)
    if base.is_Mul:
        return sum(_cost(factor, exponent) for factor in base.args)
    whole = exponent.as_coeff_Add()[0]
    exact = base.is_Rational and whole.is_Rational and whole != 0
    return int(max(abs(whole.p), whole.q)) * _bits(base) if exact else 0


def _is_deep(*arguments: object) -> bool:
    return any(isinstance(part, sympy.Expr) and extent(part)[1] > _DEEP for part in arguments)


def _verbatim(function: Callable[..., sympy.Expr], *arguments: sympy.Expr) -> sympy.Expr:
    """A call that SymPy does not try to simplify, which takes time exponential in the depth."""
    value = function(*arguments, evaluate=False)
    return sympy.Float(float64(value, {}), DIGITS) if value.is_number else bounded(value)


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if _is_deep(base, exponent):
        return _verbatim(sympy.Pow, base, exponent)
    costly = _cost(base, exponent) > _MAX_BITS // 2
    if base.is_number and exponent.is_number:
        value = float64(sympy.Pow(base, exponent, evaluate=False), {})
        return sympy.Float(value, DIGITS) if costly else base**exponent
    if costly and exponent.is_number:
        factor, rest = base.as_independent(*base.free_symbols, as_Add=False)
        return power(abs(factor), exponent) * (sympy.sign(factor) * rest) ** exponent
    if costly and abs(whole := exponent.as_coeff_Add()[0]) > 1:
        return power(base, whole) * base ** (exponent - whole)
    return base**exponent


def exponential(argument: sympy.Expr) -> sympy.Expr:
    """SymPy turns exp(n*log(b)) into b^n, so that power has to pass our checks."""
    factors, rest = [], []
    for term in sympy.Add.make_args(argument):
        coefficient, other = term.as_coeff_Mul()
        if isinstance(other, sympy.log):
            factors.append(power(other.args[0], coefficient))
        else:
            rest.append(term)
    return sympy.Mul(*factors) * sympy.exp(sympy.Add(*rest))


def absolute(argument: sympy.Expr) -> sympy.Expr:
    """Every value here is real, even where SymPy cannot tell."""
    value = sympy.Abs(argument)
    if value.atoms(sympy.re, sympy.im, sympy.arg, sympy.atan2) - argument.atoms(sympy.atan2):
        return argument * sympy.sign(argument)
    return value


def piecewise(*pieces: tuple[sympy.Expr, sympy.Basic]) -> sympy.Expr:
    """SymPy writes out every combination of the choices that stand inside a test."""
    for _, test in pieces:
        choices = test.atoms(sympy.Piecewise)
        if math.prod(len(choice.args) for choice in choices) > _MAX_CASES:
            cause = f"the conditionals inside one test may make at most {_MAX_CASES} cases"
            raise InputError(None, cause, "test the coordinates directly")
    return sympy.Piecewise(*pieces)


def _whole_part(rounding: type[sympy.Function], argument: sympy.Expr) -> sympy.Expr:
    """SymPy leaves floor(1e300*pi) open for want of digits, and then fails to print it."""
    value = rounding(argument)
    if not value.is_number or value.is_Integer:
        return value
    with mpmath.workdps(_ALL_DIGITS):
        return sympy.Integer(int(evaluate(value, {})))


_GUARDED: dict[object, Callable[..., sympy.Basic]] = {
    sympy.Pow: power,
    sympy.exp: exponential,
    sympy.Abs: absolute,
    sympy.Piecewise: piecewise,
    sympy.floor: partial(_whole_part, sympy.floor),
    sympy.ceiling: partial(_whole_part, sympy.ceiling),
}


def construct(function: Callable[..., sympy.Basic], *arguments: sympy.Basic) -> sympy.Basic:
    """`function(*arguments)`, for any SymPy class."""
    try:
        if _is_deep(*arguments) and function not in _ARITHMETIC and isinstance(function, type):
            return _verbatim(function, *arguments)
        return bounded(_GUARDED.get(function, function)(*arguments))
    except (TypeError, ValueError, ArithmeticError):
        raise InputError(None, "this cannot be worked out as a real number") from None


def substitute(value: sympy.Basic, replacements: Mapping[sympy.Basic, sympy.Basic]) -> sympy.Basic:
    """Like `xreplace`, within the limits. A branch that is ruled out is never worked out."""
    done = dict(replacements)

    def visit(part: sympy.Basic) -> sympy.Basic:
        if part not in done:
            if part.is_Piecewise:
                tests = [(piece, visit(test)) for piece, test in part.args]
                sure = next((i for i, (_, test) in enumerate(tests) if test is sympy.true), None)
                live = tests if sure is None else tests[: sure + 1]
                new = [(visit(piece), test) for piece, test in live if test is not sympy.false]
            else:
                new = [visit(argument) for argument in part.args]
            done[part] = part if tuple(new) == part.args else construct(part.func, *new)
        return done[part]

    return visit(value)


def differentiate(value: sympy.Expr, slope: Callable[[sympy.Symbol], sympy.Expr]) -> sympy.Expr:
    """The derivative, given each symbol's. It is taken piece by piece: a jump adds no impulse."""
    done: dict[sympy.Expr, sympy.Expr] = {}

    def visit(part: sympy.Expr) -> sympy.Expr:
        if part not in done:
            done[part] = bounded(rule(part))
        return done[part]

    def rule(part: sympy.Expr) -> sympy.Expr:
        arguments = part.args
        if part.is_Symbol:
            return slope(part)
        if not arguments or has_steps(part):
            return sympy.S.Zero
        if part.is_Piecewise:
            return sympy.Piecewise(*[(visit(piece), test) for piece, test in arguments])
        slopes = [visit(argument) for argument in arguments]
        if part.is_Add or not any(slope != 0 for slope in slopes):
            return sympy.Add(*slopes)
        if isinstance(part, sympy.Max | sympy.Min):
            first, rest = arguments[0], part.func(*arguments[1:])
            wins = first >= rest if isinstance(part, sympy.Max) else first <= rest
            return piecewise((slopes[0], wins), (visit(rest), sympy.true))
        terms, size = [], 0
        for index, inner in enumerate(slopes):
            if inner != 0:
                terms.append(_partial(part, index) * inner)
                if (size := size + extent(terms[-1])[0]) > MAX_SIZE:
                    break  # the sum is refused
        return sympy.Add(*terms) if size <= MAX_SIZE else sympy.Add(*terms, evaluate=False)

    return visit(value)


def _partial(value: sympy.Expr, index: int) -> sympy.Expr:
    arguments = value.args
    if value.is_Mul:
        return sympy.Mul(*arguments[:index], *arguments[index + 1 :])
    if value.is_Pow:
        base, exponent = arguments
        return value * sympy.log(base) if index else exponent * base ** (exponent - 1)
    if isinstance(value, sympy.Abs):
        return sympy.sign(arguments[0])
    return value.fdiff(index + 1)


def expanded(value: sympy.Expr) -> sympy.Expr:
    """With its brackets multiplied out, if that is sure to be quick."""
    if extent(value)[0] > 2 * _MAX_TERMS or _terms(value) > _MAX_TERMS:
        return value
    return sympy.expand(value, power_exp=False, power_base=False, log=False)


def addends(expression: sympy.Expr) -> tuple[sympy.Expr, ...]:
    """The terms of a sum, with products multiplied out but powers and functions left whole."""
    parts = sympy.Add.make_args(sympy.expand_mul(expression, deep=False))
    if len(parts) == 1:
        return tuple(parts)
    return tuple(piece for part in parts for piece in addends(part))


def _terms(value: sympy.Basic) -> float:
    """At least as many terms as expanding makes, in any part."""
    counts = [min(_terms(part), _MAX_TERMS + 1.0) for part in value.args]
    if value.is_Pow and counts[0] > 1:
        whole = abs(value.exp.as_coeff_Add()[0])
        return float(counts[0] ** float(min(max(whole, 1), 20)) * counts[1])
    return sum(counts) if value.is_Add else math.prod(counts)
