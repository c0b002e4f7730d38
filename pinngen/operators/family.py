"""Lowers a spec to a family of problems on a grid, whose members differ by what is drawn."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import sympy

from pinngen.analysis.ir.records import Problem, Term
from pinngen.analysis.passes.pipeline import lower
from pinngen.analysis.symbolic.numeric import constant_value, parameter_values
from pinngen.errors import InputError
from pinngen.operators.section import Section, read_section, refusal
from pinngen.spec import Spec
from pinngen.spec.text import Text, suggestion, unsupported

MOST_SPACE_AXES = 3
BEYOND_GRIDS = ("geometry", "shapes", "complex", "learn", "data", "guess")


@dataclass(frozen=True)
class Family:
    """Each random field is one of the problem's unknowns, and each sampled value a constant."""

    spec: Spec
    section: Section
    problem: Problem  # its terms hold only the parameters in `constants`
    space: tuple[int, ...]
    bounds: tuple[tuple[float, float], ...]  # by axis
    constants: Mapping[str, float]

    @property
    def equations(self) -> list[Term]:
        return [term for term in self.problem.terms if term.kind == "equation"]

    @property
    def solved(self) -> list[str]:
        return [u.name for u in self.problem.unknowns if u.name not in self.section.random]

    @property
    def observed(self) -> list[str]:
        return list(self.section.observe) or self.solved

    @property
    def coefficients(self) -> list[str]:
        """The random fields that the equations hold."""
        used = {self.field(s) for term in self.equations for s in self.jets(term.residual)}
        return [name for name in self.section.random if name in used]

    @property
    def rough(self) -> bool:
        """Whether the equations differentiate a coefficient that jumps."""
        stepped = [name for name, field in self.section.random.items() if field.levels]
        jets = (s for term in self.equations for s in self.jets(term.residual))
        return any(self.field(s) in stepped and any(self.orders(s)) for s in jets)

    def axis_name(self, axis: int) -> str:
        return str(self.problem.coordinates[axis].symbol.name)

    def jets(self, expression: sympy.Basic) -> list[sympy.Symbol]:
        return [symbol for symbol in self.problem.jets if symbol in expression.free_symbols]

    def field(self, jet: sympy.Symbol) -> str:
        return self.problem.unknowns[self.problem.jets[jet].unknown].name

    def orders(self, jet: sympy.Symbol) -> tuple[int, ...]:
        """Along time, and then along each axis of space."""
        orders, time = self.problem.jets[jet].orders, self.problem.time
        return (0 if time is None else orders[time], *(orders[axis] for axis in self.space))


def lower_family(spec: Spec) -> Family:
    section = read_section(spec)
    for key in BEYOND_GRIDS:
        if getattr(spec, key, None):
            raise unsupported(spec.place, f"'{key}' in a problem on a grid")
    problem = lower(_rewritten(spec, section))
    for learned in problem.learned:
        fix = "give it a range under 'operator: sample', and name it under 'infer'"
        raise unsupported(learned.place, "on a grid, a parameter with a guess", fix)
    if problem.tables:
        raise unsupported(spec.place, "on a grid, a table of values")
    derived: dict[sympy.Symbol, sympy.Expr] = {}
    for parameter in problem.parameters:
        if parameter.value.free_symbols:
            derived[parameter.symbol] = parameter.value.xreplace(derived)
    values = parameter_values(problem.parameters)
    terms = tuple(replace(t, residual=t.residual.xreplace(derived)) for t in problem.terms)
    for axis in problem.coordinates:
        if any(
            s.name in section.sample for s in (axis.high - axis.low).xreplace(derived).free_symbols
        ):
            raise InputError(axis.place, "the domain cannot depend on a sampled parameter")
    family = Family(
        spec,
        section,
        replace(problem, terms=terms),
        tuple(axis for axis in range(len(problem.coordinates)) if axis != problem.time),
        tuple(
            (constant_value(c.low, values), constant_value(c.high, values))
            for c in problem.coordinates
        ),
        {symbol.name: value for symbol, value in values.items() if symbol not in derived},
    )
    _check_terms(family)
    _check_names(family)
    return family


def _rewritten(spec: Spec, section: Section) -> Spec:
    document = spec.operator or {}
    space = ", ".join(key for key in spec.domain if key != (spec.time or "t"))
    fields = [Text(f"{key}({space})", key.place) for key in document.get("random") or ()]
    typical = {
        key: Text(repr(section.sample[key].at(0.5)), key.place)
        for key in document.get("sample") or ()
        if "." not in key
    }
    changes = {"unknowns": (*spec.unknowns, *fields), "parameters": {**spec.parameters, **typical}}
    return spec.model_copy(update=changes)


def _check_terms(family: Family) -> None:
    problem = family.problem
    if not 1 <= len(family.space) <= MOST_SPACE_AXES:
        raise InputError(problem.place, f"a grid needs 1 to {MOST_SPACE_AXES} coordinates of space")
    for unknown in problem.unknowns:
        if unknown.name in family.solved and len(unknown.axes) < len(problem.coordinates):
            raise InputError(unknown.place, f"on a grid, {unknown.name} must take every coordinate")
    local = {c.symbol for c in problem.coordinates}
    local |= {symbol for symbol, jet in problem.jets.items() if not jet.pins}
    for term in problem.terms:
        for symbol in sorted(term.residual.free_symbols - local, key=str):
            if symbol.name not in family.constants:
                fix = "use only constants, and values and derivatives at the point itself"
                raise unsupported(term.place, f"on a grid, '{symbol}'", fix)


def _check_names(family: Family) -> None:
    section = family.section
    in_terms = {s.name for term in family.problem.terms for s in term.residual.free_symbols}
    in_equations = {s.name for term in family.equations for s in term.residual.free_symbols}
    lengths = [f"{name}.length" for name in section.random]
    inferable = [name for name in section.sample if name in in_equations]
    inferable += [name for name in family.coefficients if section.random[name].levels]
    axes = [family.axis_name(axis) for axis in range(len(family.bounds))]
    sampled = [*(name for name in family.constants if name in in_terms), *lengths]
    for key, allowed, kind in [
        ("sample", sampled, "a parameter that the problem uses, or a random field's '.length'"),
        ("infer", inferable, "in the equations as a parameter under 'sample' or a field of levels"),
        ("observe", family.solved, "an unknown"),
        ("grid", axes, "a coordinate"),
    ]:
        given = list(getattr(section, key))
        for name in given:
            if name not in allowed:
                fix = suggestion(name, allowed)
                raise refusal(family.spec, [key, name], f"this is not {kind}", fix)
            if given.count(name) > 1:
                raise refusal(family.spec, [key, name], "this is given twice")
    if len(section.infer) > 1 and set(section.infer) & section.random.keys():
        raise refusal(family.spec, ["infer"], "a field can only be inferred on its own")
