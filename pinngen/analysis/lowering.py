"""Lowers a spec, which is text, to a problem, which is mathematics."""

import sys

import sympy

from pinngen.analysis.ambiguity import refuse_unnamed_metric, refuse_unnamed_time
from pinngen.analysis.expressions import Scope, blaming
from pinngen.analysis.faces import Faces
from pinngen.analysis.names import Names
from pinngen.analysis.operators import OPERATORS
from pinngen.analysis.records import Coordinate, Exact, Jet, Output, Problem, Source
from pinngen.analysis.terms import Terms, check_constants
from pinngen.errors import InputError
from pinngen.spec import Spec
from pinngen.spec.syntax import parse_expression, parse_list
from pinngen.spec.text import MAX_NESTING, TOO_DEEP, Text, suggestion, unsupported

_CURVED = ("polar", "cylindrical", "spherical")
_FRAMES_PER_LEVEL = 40


def lower(spec: Spec) -> Problem:
    """Raises `InputError` for whatever has no meaning, or more than one."""
    # SymPy recurses over an expression, here and in every later stage.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_PER_LEVEL * MAX_NESTING))
    try:
        return _lower(spec)
    except RecursionError:
        raise InputError(spec.place, f"with its definitions written out, {TOO_DEEP}") from None


def _lower(spec: Spec) -> Problem:
    _check_metric(spec.coordinates)
    names = Names(spec)
    scope = Scope(names, _time(spec.time, names), OPERATORS)
    for name in names.of_kind("parameter"):
        scope.meaning(name, spec.place)
    coordinates = _coordinates(spec, scope)
    for name in names.of_kind("definition"):
        scope.meaning(name, spec.place)
    terms = Terms(scope, Faces(scope, coordinates))
    for number, text in enumerate(spec.equations, 1):
        terms.add("equation", number, text)
    named_axes = set(scope.named_axes)
    scope.section = "conditions"
    for number, text in enumerate(spec.conditions, 1):
        terms.add("condition", number, text)
    exact = _exact(spec, scope)
    outputs = _outputs(scope)
    data: tuple[Source, ...] = ()
    if spec.data:
        from pinngen.analysis.data import lower_data  # numpy is slow to import

        data = lower_data(spec, scope)
    values = [entry.value for entry in (*outputs, *(q for s in data for q in s.quantities))]
    used = sympy.Tuple(*[term.residual for term in terms.terms], *values)
    problem = Problem(
        name=str(spec.name),
        description=str(spec.description or "").strip(),
        place=spec.place,
        coordinates=coordinates,
        time=scope.time,
        unknowns=names.unknowns,
        parameters=tuple(scope.parameters),
        jets=dict(sorted(scope.table.within(used).items(), key=lambda item: _order(*item))),
        terms=tuple(terms.terms),
        outputs=outputs,
        exact=exact,
        learned=tuple(scope.learned.values()),
        data=data,
        tables=tuple(scope.tables.values()),
    )
    if problem.tables:
        from pinngen.analysis.tabulated import check_coverage

        check_coverage(problem)
    for word in scope.space_words[:1]:
        if spec.coordinates is None:
            refuse_unnamed_metric(problem, word)
        if spec.time is None and scope.time is None:
            refuse_unnamed_time(problem, word, named_axes, terms.on_boundary)
    return problem


def _order(symbol: sympy.Symbol, jet: Jet) -> tuple[int, int, int, str]:
    return jet.unknown, len(jet.pins), sum(jet.orders), symbol.name


def _check_metric(metric: Text | None) -> None:
    if metric is None or metric == "cartesian":
        return
    if metric in _CURVED:
        fix = "leave 'coordinates' out, write out the derivatives and name the faces"
        raise unsupported(metric.place, f"'coordinates: {metric}'", fix)
    fix = suggestion(metric, ["cartesian", *_CURVED]) or "the axes' names go under 'domain'"
    raise InputError(metric.place, f"'{metric}' is not a system of coordinates", fix)


def _time(time: Text | None, names: Names) -> int | None:
    if time is None:
        return names.axes.get("t")
    return None if time in ("none", "None") else names.axis(parse_expression(time))


def _coordinates(spec: Spec, scope: Scope) -> tuple[Coordinate, ...]:
    names = scope.names
    periodic = {names.axis(node) for text in spec.periodic for node in parse_list(text)}
    coordinates = []
    for axis, (key, bounds) in enumerate(spec.domain.items()):
        symbol = names.coordinates[axis]
        low, high = (scope.constant(parse_expression(b), f"a bound of {symbol}") for b in bounds)
        start, end = scope.number(low, key.place), scope.number(high, key.place)
        if not start < end:
            cause = f"the bounds of {symbol} must rise, but run from {start:g} to {end:g}"
            fix = f"write [{bounds[1]}, {bounds[0]}]" if start > end else "give it some length"
            raise InputError(key.place, cause, fix)
        scope.number(high - low, key.place)
        scope.ranges[symbol] = start, end
        coordinates.append(Coordinate(symbol, low, high, axis in periodic, key.place))
    return tuple(coordinates)


def _outputs(scope: Scope) -> tuple[Output, ...]:
    scope.section = "outputs"
    outputs = []
    for name, body in scope.names.outputs.items():
        value = scope.scalar(parse_expression(body))
        with blaming(body.place):
            check_constants(scope, value)
        if value.has(*scope.normal.values()):
            cause = "an output is given everywhere, but dn() and normal() only on the boundary"
            raise InputError(body.place, cause, "name the direction instead, as in u_x")
        outputs.append(Output(name, value, body.place))
    return tuple(outputs)


def _exact(spec: Spec, scope: Scope) -> tuple[Exact, ...]:
    exact: dict[int, Exact] = {}
    for key, body in spec.exact.items():
        head = parse_expression(key)
        name = (head.children[0] if head.kind == "call" else head).value
        index = scope.names.unknown_index.get(name)
        if index is None or scope.scalar(head) != scope.table.value(index):
            cause = f"'exact' names '{key}', which is not an unknown"
            raise head.error(cause, suggestion(key, scope.names.unknown_index))
        if index in exact:
            raise head.error(f"'exact' gives '{name}' twice", "keep one of them")
        node = parse_expression(body)
        value = scope.scalar(node)
        arguments = {scope.names.coordinates[axis] for axis in scope.names.unknowns[index].axes}
        if others := [symbol for symbol in scope.varying(value) if symbol not in arguments]:
            cause = f"the exact {name} may hold its arguments and parameters, but not {others[0]}"
            raise node.error(cause)
        with blaming(node):
            check_constants(scope, value)
        exact[index] = Exact(index, value, key.place)
    return tuple(exact[index] for index in sorted(exact))
