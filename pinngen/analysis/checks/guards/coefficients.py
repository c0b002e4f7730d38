"""Guards on the coefficients on which well-posedness rests.

The checks see a coefficient by whether it is zero, and by its sign against the leading one of its
equation. Each such change is tried on the checks themselves, alone and in pairs, so a guard
refuses only what they have refused.
"""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from itertools import combinations

import sympy
from sympy.logic.boolalg import Boolean

from pinngen.analysis.checks.wellposed import structural_fault
from pinngen.analysis.checks.wellposed.findings import Finding
from pinngen.analysis.checks.wellposed.linearised import jet_slopes
from pinngen.analysis.ir.records import Guard, Parameter, Problem, Term
from pinngen.analysis.symbolic.numeric import NotRealError, Values, parameter_values, rough_value

MOST_TERMS_TRIED = 600  # over all trials: about a tenth of a build's time at the very most
_SIGNS = sympy.Lt, sympy.Gt

Overrides = Mapping[sympy.Symbol, float]
Changes = frozenset[Boolean]  # tests that are false as built, and true in a trial


def coefficient_guards(problem: Problem, constants: Set[sympy.Symbol]) -> Iterator[Guard]:
    faults = _Trials(problem, constants).run()
    covered: list[tuple[Changes, list[Changes]]] = []
    refused: dict[tuple[str, str], list[Boolean]] = {}
    for changes in sorted(faults, key=len):
        known = any(
            own <= changes and not any(c <= changes for c in cures) for own, cures in covered
        )
        if (fault := faults[changes]) and not known:
            cures = [other - changes for other in faults if other > changes and not faults[other]]
            covered.append((changes, cures))
            test = sympy.And(*changes, *(~sympy.And(*cure) for cure in cures))
            refused.setdefault((fault.cause, fault.fix), []).append(test)
    return (Guard(sympy.Or(*tests), *words) for words, tests in refused.items())


@dataclass(frozen=True)
class _Change:
    """Something that can happen to a coefficient."""

    test: Boolean  # of an expression against zero
    principal: bool  # the coefficient is a derivative's, or stands in a condition


class _Trials:
    def __init__(self, problem: Problem, constants: Set[sympy.Symbol]) -> None:
        self.problem, self.built = problem, parameter_values(problem.parameters)
        whole = problem.whole or problem
        found = (c for term in whole.terms for c in _changes(whole, term, constants))
        self.changes = [
            change
            for change in sorted(dict.fromkeys(found), key=lambda change: not change.principal)
            if rough_value(change.test, self.built) == 0
        ]
        ends = [end for c in problem.coordinates for end in (c.low, c.high)]
        ends += [value for term in whole.terms for _, value in term.fixed]
        self.adjustable = constants - problem.parameters_behind(sympy.Tuple(*ends, *problem.frozen))
        self.most = max(2, MOST_TERMS_TRIED // len(whole.terms))
        self.faults: dict[Changes, Finding | None] = {}

    def run(self) -> dict[Changes, Finding | None]:
        singles: dict[Changes, tuple[Overrides, bool]] = {}
        for change in self.changes:
            if len(self.faults) >= self.most:
                return self.faults
            ways = self._bringing_about(change.test)
            overrides = min(
                ways, key=lambda way: len(self._changed(self.built | way)), default=None
            )
            if overrides and (changes := self._try(overrides)) and change.principal:
                vanishes = isinstance(change.test, sympy.Eq)
                singles.setdefault(changes, (overrides, vanishes and bool(self.faults[changes])))
        for (first, lost), (second, other_lost) in combinations(singles.values(), 2):
            # A term that is missed is only made up for by one that is switched on.
            switched_on = any(self.built[symbol] == 0 for symbol in (*first, *second))
            if first.keys() != second.keys() and (switched_on or not (lost or other_lost)):
                self._try({**first, **second})
        return self.faults

    def _bringing_about(self, test: Boolean) -> Iterator[dict[sympy.Symbol, float]]:
        """Other values for one constant, at or beyond where a factor vanishes."""
        for factor in sympy.Mul.make_args(test.lhs):
            for symbol in sorted(factor.free_symbols & self.adjustable, key=str):
                value = self.built[symbol]
                here, there = (rough_value(factor, self.built | {symbol: v}) for v in (value, 0))
                root = value * there / (there - here) if there != here else 0.0
                for other in (root, 2 * root - value, 1.0, -1.0, 1e3 * value, 1e-3 * value):
                    if rough_value(test, self.built | {symbol: other}) == 1:
                        yield {symbol: other}
                        break

    def _changed(self, values: Values) -> Changes:
        return frozenset(c.test for c in self.changes if rough_value(c.test, values) == 1)

    def _try(self, overrides: Overrides) -> Changes | None:
        def overridden(parameters: tuple[Parameter, ...]) -> tuple[Parameter, ...]:
            return tuple(
                replace(p, value=sympy.Float(overrides[p.symbol])) if p.symbol in overrides else p
                for p in parameters
            )

        whole = self.problem.whole
        whole = whole and replace(whole, parameters=overridden(whole.parameters))
        problem = replace(self.problem, parameters=overridden(self.problem.parameters), whole=whole)
        try:
            values = parameter_values(problem.parameters)
        except NotRealError:
            return None
        changes = self._changed(values)
        if changes and changes not in self.faults and len(self.faults) < self.most:
            self.faults[changes] = structural_fault(problem)
        return changes if changes in self.faults else None


def _changes(problem: Problem, term: Term, constants: Set[sympy.Symbol]) -> Iterator[_Change]:
    if not term.residual.free_symbols & constants:
        return
    slopes = jet_slopes(problem, term)
    ranked = sorted(slopes, key=lambda jet: problem.seniority(problem.jets[jet]), reverse=True)
    # Along a single coordinate nothing has a frequency, and so no sign makes it grow.
    signed = term.kind == "equation" and sum(not c.parametric for c in problem.coordinates) > 1
    leads = _constant_parts(problem, slopes[ranked[0]], constants) if ranked else []
    for jet in ranked:
        principal = term.kind == "condition" or any(problem.jets[jet].orders)
        for part in _constant_parts(problem, slopes[jet], constants):
            for base, power in _factors(part):
                if not power.is_negative:
                    yield _Change(sympy.Eq(base, 0, evaluate=False), principal)
            for lead in leads if signed else ():
                odd = sympy.Mul(*(base for base, power in _factors(part * lead) if power.is_odd))
                if odd.free_symbols:
                    yield from (_Change(r(odd, 0, evaluate=False), principal) for r in _SIGNS)


def _factors(product: sympy.Expr) -> list[tuple[sympy.Expr, sympy.Expr]]:
    """The bases that hold a constant, with their exponents."""
    pairs = (factor.as_base_exp() for factor in sympy.Mul.make_args(product))
    return [(base, power) for base, power in pairs if base.free_symbols]


def _constant_parts(
    problem: Problem, slope: sympy.Expr, constants: Set[sympy.Symbol]
) -> list[sympy.Expr]:
    """Expressions of the constants whose signs are the slope's: in each material, at each end."""
    varying = slope.free_symbols - constants
    if not varying or not slope.free_symbols & constants:
        return [sympy.S.One if varying else slope]
    if slope.is_Piecewise:
        return [
            part for piece, _ in slope.args for part in _constant_parts(problem, piece, constants)
        ]
    factor, rest = sympy.factor_terms(slope).as_independent(*varying, as_Add=False)
    if factor != 1:
        return [factor * part for part in _constant_parts(problem, rest, constants)]
    if rest.is_Mul:
        return [part for each in rest.args for part in _constant_parts(problem, each, constants)]
    if not rest.is_Add:
        return [sympy.S.One]
    at_rest = dict.fromkeys(varying, sympy.S.Zero)
    corners = ({c.symbol: (c.low, c.high)[end] for c in problem.coordinates} for end in (0, 1))
    ends = (rest.xreplace(at_rest | corner) for corner in corners)
    return [end for end in ends if not end.has(sympy.nan, sympy.zoo, sympy.I)]
