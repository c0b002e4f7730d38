"""Gives each value or derivative of an unknown one symbol, and differentiates through them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy

from pinngen.analysis.algebra import differentiate, substitute
from pinngen.analysis.records import Jet, Unknown
from pinngen.errors import InputError

MAX_ORDER = 12
ORDER_LIMIT = f"a derivative's order may be at most {MAX_ORDER}"


class JetTable:
    def __init__(self, coordinates: Sequence[sympy.Symbol], unknowns: Sequence[Unknown]) -> None:
        self.coordinates, self.unknowns = coordinates, unknowns
        self.jets: dict[sympy.Symbol, Jet] = {}
        self._symbols: dict[Jet, sympy.Symbol] = {}

    def value(self, unknown: int) -> sympy.Symbol:
        return self.symbol(Jet(unknown, (0,) * len(self.coordinates)))

    def symbol(self, jet: Jet) -> sympy.Symbol:
        if jet not in self._symbols:
            if sum(jet.orders) > MAX_ORDER:
                raise InputError(None, ORDER_LIMIT)
            symbol = sympy.Symbol(self._name(jet), real=True)
            while symbol in self.jets:  # u_xx can be read two ways if a coordinate is called xx
                symbol = sympy.Symbol(f"{symbol.name}_", real=True)
            self._symbols[jet], self.jets[symbol] = symbol, jet
        return self._symbols[jet]

    def _name(self, jet: Jet) -> str:
        unknown, pins = self.unknowns[jet.unknown], dict(jet.pins)
        suffix = "".join(self.coordinates[axis].name * jet.orders[axis] for axis in unknown.axes)
        name = f"{unknown.name}_{suffix}" if suffix else unknown.name
        if not pins:
            return name
        return f"{name}({', '.join(str(pins.get(a, self.coordinates[a])) for a in unknown.axes)})"

    def within(self, expression: sympy.Basic) -> dict[sympy.Symbol, Jet]:
        symbols = sorted(expression.free_symbols & self.jets.keys(), key=str)
        return {symbol: self.jets[symbol] for symbol in symbols}

    def moving_axes(self, jet: Jet) -> set[int]:
        return set(self.unknowns[jet.unknown].axes) - dict(jet.pins).keys()

    def axes_of(self, expression: sympy.Basic) -> set[int]:
        """The axes along which the expression varies."""
        symbols = expression.free_symbols
        bare = {axis for axis, symbol in enumerate(self.coordinates) if symbol in symbols}
        return bare.union(*map(self.moving_axes, self.within(expression).values()))

    def slope(self, symbol: sympy.Symbol, axis: int) -> sympy.Expr:
        """Derivatives are taken before arguments are fixed, so a pinned jet has one too."""
        jet = self.jets.get(symbol)
        if jet is None or axis not in self.unknowns[jet.unknown].axes:
            return sympy.Integer(int(symbol == self.coordinates[axis]))
        orders = tuple(order + (index == axis) for index, order in enumerate(jet.orders))
        return self.symbol(replace(jet, orders=orders))

    def derivative(self, expression: sympy.Expr, axis: int) -> sympy.Expr:
        return differentiate(expression, lambda symbol: self.slope(symbol, axis))

    def pinned(self, expression: sympy.Expr, values: Mapping[int, sympy.Expr]) -> sympy.Expr:
        """The expression at the place where some coordinates have these values."""
        replacements = {self.coordinates[axis]: value for axis, value in values.items()}
        for symbol, jet in self.within(expression).items():
            added = [(axis, values[axis]) for axis in self.moving_axes(jet) & values.keys()]
            replacements[symbol] = self.symbol(
                replace(jet, pins=tuple(sorted([*jet.pins, *added])))
            )
        return substitute(expression, replacements)
