"""Lowers a syntax tree to SymPy: one method for each construct of the grammar."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias

import sympy
from sympy.logic.boolalg import Boolean

from pinngen.analysis import algebra
from pinngen.analysis.algebra import construct
from pinngen.analysis.functions import FUNCTIONS, PLANNED
from pinngen.analysis.jets import JetTable
from pinngen.analysis.jumps import Region, first_jump
from pinngen.analysis.names import Names
from pinngen.analysis.numeric import Real
from pinngen.analysis.records import Learned, Parameter
from pinngen.analysis.splines import Tabulation
from pinngen.errors import InputError, Place
from pinngen.spec.schema import Guess, Tabulated
from pinngen.spec.syntax import parse_expression
from pinngen.spec.text import MAX_NESTING, Node, Text, shortened, suggestion, unsupported

Vector: TypeAlias = tuple[sympy.Expr, ...]
Value: TypeAlias = sympy.Basic | Vector
Operator: TypeAlias = Callable[["Scope", Node, tuple[Node, ...]], Value]

_RELATIONS = {
    "<": sympy.Lt,
    "<=": sympy.Le,
    ">": sympy.Gt,
    ">=": sympy.Ge,
    "=": sympy.Eq,
    "!=": sympy.Ne,
}
_CONSTANTS = {"pi": sympy.pi, "True": sympy.true, "False": sympy.false}


@contextmanager
def blaming(culprit: Node | Place) -> Iterator[None]:
    """Gives a place to errors that have none."""
    try:
        yield
    except InputError as error:
        if error.place is not None:
            raise
        place = culprit if isinstance(culprit, Place) else culprit.place
        raise InputError(place, error.cause, error.fix) from None


class Scope:
    """What the names of one spec mean. Parameters and definitions are lowered at first use."""

    def __init__(self, names: Names, time: int | None, operators: Mapping[str, Operator]) -> None:
        self.names, self.time, self.operators = names, time, operators
        self.table = JetTable(names.coordinates, names.unknowns)
        self.space = tuple(axis for axis in names.axes.values() if axis != time)
        # The outward normal stays symbolic until a condition is split into faces.
        self.normal = {axis: sympy.Dummy(f"normal_{axis}", real=True) for axis in self.space}
        self.parameters: list[Parameter] = []
        self.learned: dict[sympy.Symbol, Learned] = {}
        self.tables: dict[str, Tabulation] = {}
        self.values: dict[sympy.Symbol, Real] = {}
        self.ranges: dict[sympy.Symbol, tuple[float, float]] = {}
        self.region = Region(self.values, self.ranges)
        self.space_words: list[Node] = []  # uses of what depends on which axes are space
        self.named_axes: set[int] = set()  # differentiated along by name
        self.differentiating = 0
        self.section = "equations"  # the key whose entries are being lowered
        self._meanings: dict[str, Value] = {}
        self._pending: list[str] = []

    def lower(self, node: Node) -> Value:
        with blaming(node):
            value: Value = getattr(self, f"_{node.kind}")(node)
            for part in value if isinstance(value, tuple) else (value,):
                algebra.bounded(part)
        return value

    def scalar(self, node: Node) -> sympy.Expr:
        return self._as_scalar(self.lower(node), node)

    def field(self, node: Node) -> sympy.Expr | Vector:
        value = self.lower(node)
        return value if isinstance(value, tuple) else self._as_scalar(value, node)

    def test(self, node: Node) -> Boolean:
        value = self.lower(node)
        if isinstance(value, tuple | sympy.Expr):
            raise node.error("expected a test here, such as x < 0.5")
        return value

    def constant(self, node: Node, what: str, fix: str = "") -> sympy.Expr:
        """One that is known before the solve."""
        value = self._uniform(node, what, fix)
        with blaming(node):
            self.refuse_learned(value, what)
        return value

    def refuse_learned(self, value: sympy.Basic, what: str) -> None:
        for symbol in sorted(value.free_symbols & self.learned.keys(), key=str):
            fix = f"give {symbol} a value; to learn a length, rescale so that it is a coefficient"
            raise InputError(None, f"{what} cannot depend on {symbol}, which is learned", fix)

    def _uniform(self, node: Node, what: str, fix: str) -> sympy.Expr:
        value = self.scalar(node)
        if varying := self.varying(value):
            raise node.error(f"{what} must be a constant, but depends on {varying[0]}", fix)
        self.number(value, node)
        return value

    def number(self, value: sympy.Expr, culprit: Node | Place) -> float:
        with blaming(culprit):
            return float(algebra.float64(value, self.values))

    def varying(self, value: sympy.Basic) -> list[sympy.Symbol]:
        return sorted((s for s in value.free_symbols if s not in self.values), key=str)

    def position(self, node: Node, axis: int, fix: str = "") -> sympy.Expr:
        """A constant that lies within an axis."""
        symbol = self.names.coordinates[axis]
        value = self.constant(node, f"a fixed value of {symbol}", fix)
        number = self.number(value, node)
        low, high = self.ranges.get(symbol, (number, number))
        if not low - 1e-14 * (high - low) <= number <= high + 1e-14 * (high - low):
            cause = f"{symbol} = {number:.15g} is outside the domain"
            raise node.error(cause, f"{symbol} runs from {low:.15g} to {high:.15g}")
        return value

    def derivative(self, value: sympy.Expr, axis: int) -> sympy.Expr:
        coordinate, jets = self.names.coordinates[axis], self.table.within(value)
        moving = {s for s, jet in jets.items() if axis in self.table.moving_axes(jet)}
        held = [s for s, jet in jets.items() if axis in dict(jet.pins)]
        if held and (moving or value.has(coordinate)) and self.section != "conditions":
            cause = f"it is unclear whether {held[0]} varies under this derivative"
            raise InputError(None, cause, "write the derivative out, term by term")
        switch = first_jump(value, {coordinate, *moving}.__contains__, self.region)
        if switch is not None:
            cause = f"the derivative of what jumps at {shortened(switch)} = 0 is not yet supported"
            raise InputError(None, cause, "smooth the step, with tanh for instance")
        return self.table.derivative(value, axis)

    def along(self, value: Value, axes: tuple[int, ...], node: Node) -> Value:
        """A derivative whose coordinates the user named."""
        if isinstance(value, tuple):
            return tuple(self.along(part, axes, node) for part in value)
        self.named_axes.update(axes)
        value = self._as_scalar(value, node)
        for axis in axes:
            value = self.derivative(value, axis)
        return value

    def differentiand(self, node: Node) -> sympy.Expr | Vector:
        self.differentiating += 1
        try:
            return self.field(node)
        finally:
            self.differentiating -= 1

    def pinned(self, value: sympy.Expr, pins: Mapping[int, sympy.Expr]) -> sympy.Expr:
        if self.differentiating and value.has(*(self.names.coordinates[axis] for axis in pins)):
            cause = "it is unclear whether this is differentiated before its argument is fixed"
            raise InputError(None, cause, "fix the argument last, as in f_x(0)")
        return self.table.pinned(value, pins)

    def meaning(self, name: str, use: Node | Place) -> Value:
        """The value of a declared name."""
        if name not in self._meanings:
            with blaming(use):
                if name in self._pending:
                    cycle = " -> ".join([*self._pending[self._pending.index(name) :], name])
                    raise InputError(None, f"'{name}' is defined by itself: {shortened(cycle)}")
                if len(self._pending) > MAX_NESTING:
                    raise InputError(None, f"names are nested more than {MAX_NESTING} levels deep")
            self._pending.append(name)
            self._meanings[name] = self._declared(name)
            self._pending.pop()
        return self._meanings[name]

    def _declared(self, name: str) -> Value:
        entry, symbol = self.names.declared[name], self.names.symbol(name)
        if entry.kind == "unknown":
            return self.table.value(self.names.unknown_index[name])
        if entry.body is None:
            return symbol
        if isinstance(entry.body, Guess):
            return self._learn(symbol, entry.body, entry.place)
        if isinstance(entry.body, Tabulated):
            from pinngen.analysis.tabulated import read_function  # numpy is slow to import

            table = self.tables[name] = read_function(
                name, entry.body, self.names, len(self.tables)
            )
            return table.function(0)(self.meaning(table.argument, entry.place))
        node = parse_expression(entry.body)
        if entry.kind == "parameter":
            value = self._uniform(node, f"the parameter '{name}'", "move it to 'definitions'")
            # What follows from a learned parameter has to move with it.
            return value if value.has(*self.learned) else self._fix(symbol, value, entry.place)
        if entry.arguments is None:
            return self.lower(node)
        value = self.scalar(node)
        if others := self.table.axes_of(value) - set(entry.arguments):
            other = self.names.coordinates[min(others)]
            raise node.error(
                f"{self.names.signature(name, entry.arguments)} also varies in {other}"
            )
        return value

    def _fix(self, symbol: sympy.Symbol, value: sympy.Expr, place: Place) -> sympy.Symbol:
        self.values[symbol] = algebra.float64(value, self.values)
        self.parameters.append(Parameter(symbol, value, place))
        return symbol

    def _learn(self, symbol: sympy.Symbol, entry: Guess, place: Place) -> sympy.Symbol:
        def given(text: Text, what: str) -> sympy.Expr:
            return self.constant(parse_expression(text), f"the {what} of {symbol}")

        guess = given(entry.guess, "guess")
        low, high = (given(text, "bound") if text else None for text in (entry.min, entry.max))
        least = -math.inf if low is None else self.number(low, place)
        most = math.inf if high is None else self.number(high, place)
        if not least < most:
            raise InputError(place, f"the min of {symbol} must be below its max", "swap them")
        if not least <= self.number(guess, place) <= most:
            cause = f"the guess for {symbol} is outside its bounds [{least:g}, {most:g}]"
            raise InputError(entry.guess.place, cause, "move the guess, or widen the bounds")
        prior = None
        if entry.prior:
            prior = given(entry.prior.mean, "prior"), given(entry.prior.std, "prior")
            if not self.number(prior[1], place) > 0:
                fix = f"if {symbol} is known exactly, write '{symbol}: {entry.prior.mean}'"
                raise InputError(entry.prior.std.place, "a prior's std must be above 0", fix)
        self.learned[symbol] = Learned(symbol, low, high, prior, place)
        return self._fix(symbol, guess, place)

    def _as_scalar(self, value: Value, node: Node) -> sympy.Expr:
        if isinstance(value, tuple):
            if len(value) == 1:
                return value[0]
            fix = "use dot() or div(), or write one entry for each component"
            raise node.error("expected one value here, not a vector", fix)
        if not isinstance(value, sympy.Expr):
            raise node.error("expected a value here, not a test", "write '1 if x < 0.5 else 0'")
        return value

    def _number(self, node: Node) -> Value:
        return algebra.number(node.value)

    _fraction = _superscript = _number

    def _euler(self, node: Node) -> Value:
        return sympy.E

    def _name(self, node: Node) -> Value:
        if entry := self.names.declared.get(node.value):
            if entry.kind == "output" and self.section != "outputs":
                raise node.error(f"'{node.value}' is an output", "move it to 'definitions'")
            return self.meaning(node.value, node)
        if node.value in _CONSTANTS:
            return _CONSTANTS[node.value]
        stem, axes = self.names.shorthand(node)
        return self.along(self.meaning(stem, node), axes, node)

    def _vector(self, node: Node) -> Value:
        return tuple(self.scalar(part) for part in node.children)

    def _sum(self, node: Node) -> Value:
        terms = [self.field(part) for part in node.children]
        lengths = {len(term) if isinstance(term, tuple) else 1 for term in terms}
        if len(lengths) > 1:
            raise node.error("the terms of this sum have different numbers of components")
        if lengths == {1}:
            return sympy.Add(*[self._as_scalar(term, node) for term in terms])
        return tuple(sympy.Add(*column) for column in zip(*terms, strict=True))

    def _negative(self, node: Node) -> Value:
        value = self.field(node.children[0])
        return tuple(-part for part in value) if isinstance(value, tuple) else -value

    _subtracted = _negative

    def _product(self, node: Node) -> Value:
        factors = [self.field(part) for part in node.children]
        vectors = [factor for factor in factors if isinstance(factor, tuple)]
        if len(vectors) > 1:
            raise node.error("two vectors cannot be multiplied with '*'", "write dot(a, b)")
        scalars = [factor for factor in factors if not isinstance(factor, tuple)]
        while len(scalars) > 8:  # in stages, so that a long product of numbers is stopped early
            scalars = [construct(sympy.Mul, *scalars[i : i + 8]) for i in range(0, len(scalars), 8)]
        product = sympy.Mul(*scalars)
        return tuple(product * part for part in vectors[0]) if vectors else product

    def _divisor(self, node: Node) -> Value:
        return algebra.power(self.scalar(node.children[0]), sympy.S.NegativeOne)

    def _power(self, node: Node) -> Value:
        base, exponent = node.children
        euler = base.kind == "name" and base.value == "E" and "E" not in self.names.declared
        if euler and self.varying(value := self.scalar(exponent)):
            return algebra.exponential(value)
        return algebra.power(self.scalar(base), self.scalar(exponent))

    def _conditional(self, node: Node) -> Value:
        pieces = []
        while node.kind == "conditional":
            value, test, node = node.children
            pieces.append((self.scalar(value), self.test(test)))
        return construct(sympy.Piecewise, *pieces, (self.scalar(node), sympy.true))

    def _comparison(self, node: Node) -> Value:
        sides = [self.scalar(part) for part in node.children[::2]]
        links = zip(node.children[1::2], sides, sides[1:], strict=False)
        return sympy.And(*[construct(_RELATIONS[link.value], a, b) for link, a, b in links])

    def _both(self, node: Node) -> Value:
        return sympy.And(*map(self.test, node.children))

    def _either(self, node: Node) -> Value:
        return sympy.Or(*map(self.test, node.children))

    def _opposite(self, node: Node) -> Value:
        return sympy.Not(self.test(node.children[0]))

    def _prime(self, node: Node) -> Value:
        value = self._as_scalar(self.differentiand(node.children[0]), node)
        axes = self.table.axes_of(value).union(
            *(dict(jet.pins) for jet in self.table.within(value).values())
        )
        if len(axes := axes or set(self.names.axes.values())) > 1:
            fix = "name the coordinate, as in u_x or diff(u, x)"
            raise node.error("a prime needs a function of exactly one coordinate", fix)
        return self.along(value, tuple(axes) * len(node.value), node)

    def _method(self, node: Node) -> Value:
        if node.value not in ("diff", "subs"):
            raise node.error(f"'.{node.value}' is not understood", "only .diff() and .subs() are")
        return self.operators["Subs" if node.value == "subs" else "diff"](self, node, node.children)

    def _call(self, node: Node) -> Value:
        head, arguments = node.children[0], node.children[1:]
        while head.kind == "prime":
            head = head.children[0]
        if head.kind != "name":
            fix = "to multiply, write '*' before the bracket; for a power, write sin(x)^2"
            raise node.error("only a function can be followed by '('", fix)
        name = head.value
        if name in self.names.declared or name in _CONSTANTS:
            return self._field_at(node, name)
        if self.names.readings(name):
            return self._field_at(node, self.names.shorthand(head)[0])
        if head is not node.children[0]:
            self.lower(head)
        if name in self.operators:
            return self.operators[name](self, head, arguments)
        if name in PLANNED:
            raise unsupported(node.place, PLANNED[name])
        if name not in FUNCTIONS:
            if "_" in name:
                self.lower(head)
            known = [*FUNCTIONS, *self.operators, *self.names.of_kind("unknown", "definition")]
            raise node.error(
                f"'{shortened(name)}' is not a known function", suggestion(name, known)
            )
        function = FUNCTIONS[name]
        check_count(head, arguments, function.least, function.most)
        value = construct(function.build, *map(self.scalar, arguments))
        if value.is_number:
            algebra.float64(value, {}, small=True)
        return value

    def _field_at(self, node: Node, name: str) -> Value:
        """An unknown or a definition, or a derivative of one, with its arguments written out."""
        head, *arguments = node.children
        entry = self.names.declared.get(name)
        if entry is None or entry.kind not in ("unknown", "definition"):
            raise node.error(f"'{name}' is not a function", f"to multiply, write {name}*(...)")
        if isinstance(entry.body, Tabulated) and head.kind == "name" and head.value == name:
            self.meaning(name, node)
            check_count(head, tuple(arguments), 1, 1)
            return self.tables[name].function(0)(self.scalar(arguments[0]))
        axes = entry.arguments
        if axes is None:
            whole = self._as_scalar(self.meaning(name, node), node)
            every = tuple(self.names.axes.values())
            axes = (
                every if len(arguments) == len(every) else tuple(sorted(self.table.axes_of(whole)))
            )
            if not self.table.axes_of(whole):
                raise node.error(f"'{name}' is a constant", f"to multiply, write {name}*(...)")
        signature = self.names.signature(name, axes)
        if len(arguments) != len(axes):
            fix = f"give {signature} all its arguments or none; to multiply, write {name}*(...)"
            raise node.error(f"'{name}' takes {len(axes)} arguments, not {len(arguments)}", fix)
        fix = f"arguments cannot be shifted or swapped: each is a constant, or as in {signature}"
        pins = {
            axis: self.position(argument, axis, fix)
            for axis, argument in zip(axes, arguments, strict=True)
            if argument.kind != "name" or self.names.axes.get(argument.value) != axis
        }
        return self.pinned(self.scalar(head), pins)


def check_count(head: Node, arguments: tuple[Node, ...], least: int, most: int) -> None:
    if not least <= len(arguments) <= most:
        wanted = f"{least} to {most} arguments" if most > least else f"{least} argument"
        plural = "s" if most == least > 1 else ""
        raise head.error(f"'{head.value}' takes {wanted}{plural}, not {len(arguments)}")
