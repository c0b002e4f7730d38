"""Equations of one form are written once."""

import pytest
import sympy

from pinngen.codegen import draft
from pinngen.codegen.forms import term_instances
from pinngen.compiler import compile_spec
from pinngen.spec import make_spec
from pinngen.verify import verify_problem

COUNT = 12


def compiled(equation):
    """`{u}` lies between `{a}` and `{b}` on a ring, and is number `{i}`."""
    names = [f"u{i}" for i in range(COUNT)]
    equations = [
        equation.format(a=names[i - 1], u=u, b=names[(i + 1) % COUNT], i=i + 1)
        for i, u in enumerate(names)
    ]
    keys = {
        "domain": {"t": [0, 1]},
        "unknowns": ", ".join(names),
        "parameters": {f"k{i + 1}": i + 1 for i in range(COUNT)},
        "equations": equations,
        "conditions": [f"{u}(0) = 2 + sin({i})" for i, u in enumerate(names)],
    }
    return compile_spec(make_spec(keys))


@pytest.mark.parametrize(
    ("equation", "most_forms"),
    [
        ("{u}' = {a} - 2*{u} + {b}", 4),
        ("{u}' = k{i}*{a}*{u} - {i}*{b}/3 + exp(-{i}*t - 1)", 4),
        ("{u}' = ({i}*{b} if {u} > {a} else 1) - max({u}, {i}*t)", 5),
        ("{u}' = -k{i}*{u}^k{i}", COUNT + 1),
    ],
)
def test_each_term_is_its_form_with_its_own_symbols(equation, most_forms):
    problem = compiled(equation).problem
    members = term_instances(problem, lambda number: sympy.Symbol(f"number_{number}", real=True))
    assert len({member.first for member in members}) <= most_forms
    for term, member in zip(problem.terms, members, strict=True):
        assert sympy.expand(member.form.xreplace(member.own) - term.residual) == 0


def test_shared_functions_and_kernels_agree():
    compilation = compiled("{u}' = k{i}*({a} - {u}) - {i}*{u}^2/7")
    assert draft(compilation.problem, compilation.plan)["solver.py"].count("def equation_") <= 4
    assert verify_problem(compilation.problem, compilation.plan).passed
