"""Writes a family's grid residuals, and the module that learns to invert it."""

import hashlib
import math
from dataclasses import dataclass
from types import ModuleType

import sympy

from pinngen.analysis.ir.records import Term
from pinngen.analysis.symbolic.algebra import addends
from pinngen.codegen.backends import TORCH
from pinngen.codegen.files import load_source
from pinngen.codegen.functions import Functions
from pinngen.codegen.rendering import render_template
from pinngen.codegen.standalone import standalone
from pinngen.codegen.text import literal, tuple_of
from pinngen.operators.family import Family, lower_family
from pinngen.operators.section import EXAMPLE, refusal
from pinngen.spec import Spec

RESIDUALS, INVERSION = "grid_residuals.py", "inversion.py"


def render_operator(spec: Spec) -> dict[str, str]:
    """Each file's path and text. Raises `InputError` for a spec that has no meaning on a grid."""
    family = lower_family(spec)
    files = [RESIDUALS, INVERSION] if family.section.infer else [RESIDUALS]
    return standalone({file: render_file(family, file) for file in files})


def link_operator(family: Family, file: str = INVERSION) -> ModuleType:
    """The same module in memory. It imports pinngen's runtime where a folder holds a copy."""
    if file == INVERSION and not family.section.infer:
        raise refusal(family.spec, [], "'infer' is missing", f"write it like '{EXAMPLE}'")
    return load_source(file.removesuffix(".py"), render_file(family, file))


@dataclass(frozen=True)
class Hidden:
    """An unknown that is not observed, and the equation that it follows from."""

    name: str
    term: Term
    jets: list[sympy.Symbol]


def hidden_fields(family: Family) -> list[Hidden]:
    """In an order in which each follows from those before it."""
    missing = [name for name in family.solved if name not in family.observed]
    periodic = all(family.problem.coordinates[axis].periodic for axis in family.space)
    found: list[Hidden] = []
    while missing:
        for term in family.equations if periodic else ():
            jets = [jet for jet in family.jets(term.residual) if family.field(jet) in missing]
            if len({family.field(jet) for jet in jets}) == 1 and _fixes(family, term, jets):
                found.append(Hidden(family.field(jets[0]), term, jets))
                missing.remove(found[-1].name)
                break
        else:
            cause = (
                f"{missing[0]} is not observed, so it must follow from a linear equation with "
                "known constant coefficients and no time derivative, on a periodic domain"
            )
            raise refusal(family.spec, ["observe"], cause, f"add {missing[0]} to 'observe'")
    return found


def _fixes(family: Family, term: Term, jets: list[sympy.Symbol]) -> bool:
    slopes = sympy.Tuple(*(term.residual.diff(jet) for jet in jets))
    return (
        all(symbol.name in family.constants for symbol in slopes.free_symbols)
        and not any(family.orders(jet)[0] for jet in family.jets(term.residual))
        and not term.residual.has(*_inferred(family))
    )


def _inferred(family: Family) -> list[sympy.Symbol]:
    """The symbols that stand for a target or for one of its derivatives."""
    names, problem = family.section.infer, family.problem
    constants = [p.symbol for p in problem.parameters if p.symbol.name in names]
    return constants + [jet for jet in problem.jets if family.field(jet) in names]


def _check_window(family: Family) -> None:
    """Against what the spec states. Files are checked when they are read."""
    if family.problem.time is None:
        return
    training, time = family.section.training, family.axis_name(family.problem.time)
    jets = (jet for term in family.equations for jet in family.jets(term.residual))
    fewest = 1 + max(family.orders(jet)[0] for jet in jets)
    if "frames" in training.model_fields_set and training.frames < fewest:
        cause = f"the time derivatives need a window of {fewest} frames or more"
        raise refusal(family.spec, ["training", "frames"], cause, f"write 'frames: {fewest}'")
    if stored := family.section.grid.get(time):
        usable = max(math.ceil(training.share.time * (stored - training.skip)), 0)
        if usable < training.frames:
            left = f", and 'skip' and 'share' leave {usable}" * (usable < stored)
            cause = f"a window takes {training.frames} frames, but the grid has {stored}{left}"
            fix = f"lower 'frames', or raise '{time}' under 'grid'"
            raise refusal(family.spec, ["training", "frames"], cause, fix)


def render_file(family: Family, file: str) -> str:
    if file == INVERSION:
        _check_window(family)
    problem, section = family.problem, family.section
    functions, inferred = Functions(problem, TORCH), _inferred(family)

    def formula(name: str, value: sympy.Expr, term: Term, summary: str = "") -> str:
        function = functions.add(name, value, term.place, summary)
        return f"GridFormula({function.name}, {literal(tuple(s.name for s in function.symbols))})"

    def equation(term: Term) -> list[str]:
        name, parts = term.name, addends(term.residual)
        known = sympy.Add(*(part for part in parts if not part.has(*inferred)))
        slopes = [
            formula(f"{name}_by_{target}", term.residual.diff(symbol), term)
            for target in (section.infer if term.residual.has(*inferred) else ())
            for symbol in [sympy.Symbol(target, real=True)]
        ]
        return [
            literal(term.text),
            formula(name, term.residual, term, term.text),
            formula(f"{name}_size", sympy.Add(*(abs(part) for part in parts)), term),
            formula(f"{name}_known", known, term),
            tuple_of(slopes),
        ]

    def constraint(hidden: Hidden) -> list[str]:
        term = hidden.term
        operator = [
            tuple_of([literal(family.orders(jet)[1:]), formula(f"factor_of_{jet}", slope, term)])
            for jet in hidden.jets
            for slope in [term.residual.diff(jet)]
        ]
        source = term.residual.xreplace(dict.fromkeys(hidden.jets, sympy.S.Zero))
        name = f"source_of_{hidden.name}"
        return [literal(hidden.name), tuple_of(operator), formula(name, source, term)]

    def target(name: str) -> tuple[object, ...]:
        if name in section.sample:
            return name, *section.sample[name].range, section.sample[name].logarithmic
        return name, *(section.random[name].levels or ())

    used = sympy.Tuple(*(term.residual for term in family.equations))
    constants = {s.name for s in used.free_symbols} & family.constants.keys()
    return render_template(
        f"operators/{file}",
        problem=problem,
        family=family,
        fingerprint=hashlib.sha256(sympy.sstr(used).encode()).hexdigest()[:16],
        functions=functions,
        equations=[equation(term) for term in family.equations],
        constraints=[constraint(hidden) for hidden in hidden_fields(family)],
        time=None if problem.time is None else family.axis_name(problem.time),
        space=[
            (family.axis_name(axis), *family.bounds[axis], problem.coordinates[axis].periodic)
            for axis in family.space
        ],
        constants={name: family.constants[name] for name in sorted(constants)},
        sampled=tuple(name for name in section.sample if name in constants),
        targets=[target(name) for name in section.infer],
        jets={jet.name: (family.field(jet), family.orders(jet)) for jet in family.jets(used)},
        settings=section.training.model_dump(exclude_unset=True),
    )
