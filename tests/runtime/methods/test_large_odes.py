"""Systems of many equations, and long marches."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from pinngen.codegen import link_solver
from pinngen.compiler import compile_spec
from pinngen.runtime.methods.ode.algebra import DenseAlgebra
from pinngen.runtime.methods.ode.equations.dynamics import Dynamics
from pinngen.runtime.methods.ode.growth import is_tame
from pinngen.runtime.methods.ode.rung import OdeMarch
from pinngen.runtime.methods.ode.sparse import SparseAlgebra
from pinngen.runtime.problem.formulas import along_a_line, by_autograd, linearise_by_autograd
from pinngen.runtime.problem.records import Jet
from pinngen.runtime.solve.audit import audited
from pinngen.runtime.space.elements import ElementModel
from pinngen.runtime.space.mesh import Line, Piecewise
from pinngen.spec import make_spec


def chain(count, end, equation, *starts, left="0"):
    """In the equation, `{u}` lies between `{a}` and `{b}`, and is number `{i}`."""
    names = [left, *(f"u{i}" for i in range(1, count + 1)), "0"]
    return {
        "domain": {"t": [0, end]},
        "unknowns": ", ".join(names[1:-1]),
        "equations": [
            equation.format(a=names[i - 1], u=names[i], b=names[i + 1], i=i)
            for i in range(1, count + 1)
        ],
        "conditions": [
            f"u{i}{chr(39) * order}(0) = {start.format(i=i)}"
            for i in range(1, count + 1)
            for order, start in enumerate(starts)
        ],
    }


def defined(keys):
    compilation = compile_spec(make_spec(keys))
    return link_solver(compilation.problem, compilation.plan).define()


def integrated(rates, start, t):
    return solve_ivp(rates, (0, t[-1]), start, "DOP853", t, rtol=1e-13, atol=1e-14).y


def test_heat_enters_a_cold_stiff_rod(solve_to):
    t, count = np.linspace(0, 0.5, 9), 40
    keys = chain(count, 0.5, "{u}' = 1600*({a} - 2*{u} + {b})", "0", left="1")
    matrix = 1600 * (np.eye(count, k=1) + np.eye(count, k=-1) - 2 * np.eye(count))
    steady = 1 - np.arange(1, count + 1) / (count + 1)
    path = np.array([steady - expm(matrix * at) @ steady for at in t])
    solve_to(keys, t, u1=path[:, 0], u40=path[:, -1])


def test_a_mass_at_rest_between_moving_ones_costs_no_windows(solve_to):
    def rates(_, state):
        stretch = np.diff(state[:11], prepend=0, append=0)
        return np.append(state[11:], np.diff(stretch + stretch**2 / 4))

    t = np.linspace(0, 40)
    keys = chain(11, 40, "{u}'' = ({a} - 2*{u} + {b})*(1 + ({b} - {a})/4)", "sin({i}*pi/6)", "0")
    path = integrated(rates, np.append(np.sin(np.arange(1, 12) * np.pi / 6), np.zeros(11)), t)
    result = solve_to(keys, t, u1=path[0], u8=path[7])
    assert result.model.meshes[0][0][0].segments < 40


def test_many_algebraic_unknowns(solve_to):
    t = np.linspace(0, 2)
    keys = chain(6, 2, "{u}' = -q{i}", "{i}/6")
    keys["unknowns"] += "".join(f", q{i}" for i in range(1, 7))
    keys["equations"] += [f"q{i}^3 + q{i} = u{i}^3 + u{i}" for i in range(1, 7)]
    solve_to(keys, t, u3=np.exp(-t) / 2, q6=np.exp(-t))


def test_each_equation_has_a_narrow_pulse_of_its_own(solve_to):
    keys = chain(9, 100, "{u}' = exp(-((t - 10.1*{i})/0.001)^2)", "0")
    mass = np.full(2, np.sqrt(np.pi) / 1000)
    solve_to(keys, np.array([95.0, 100.0]), u1=mass, u9=mass)


def test_a_pulse_after_many_quiet_windows(solve_to):
    keys = chain(2, 400, "{u}' = cos(3*t) + 100*exp(-((t - 333.3)/0.001)^2)", "0")
    t = np.array([300.0, 350.0, 400.0])
    solve_to(keys, t, u1=np.sin(3 * t) / 3 + (t > 333) * np.sqrt(np.pi) / 10)


@pytest.mark.parametrize("end", [2.3, 4, 5])
def test_a_flow_reverses_wherever_the_windows_fall(solve_to, end):
    t = np.linspace(0, end)
    keys = chain(1, end, "{u}' = 1", "0") | {"unknowns": "u1, q"}
    keys["equations"].append("q*abs(q) = cos(u1)")
    solve_to(keys, t, q=np.sign(np.cos(t)) * abs(np.cos(t)) ** 0.5)


def test_the_tape_gives_what_torch_does():
    equation = "{u}' = {i}*erf({a})*tanh(t) + (sqrt({u}) if {u} > {b} else {b}^3) - max({u}, t)/{i}"
    problem = defined(chain(7, 1, equation, "1"))
    dynamics, random = Dynamics(problem), np.random.default_rng(0)
    times, jets = random.random(5), random.random((len(dynamics.jets), 5))
    system = dynamics.written
    reading = system.at(times, {})
    values, slopes = reading.values(jets), reading.slopes()
    assert len(system.families) < 7
    known = dict(zip(dynamics.jets, torch.from_numpy(jets), strict=True))
    for index, term in enumerate(dynamics.terms):
        value, by = linearise_by_autograd(
            problem, term.residual, torch.tensor(times)[:, None], known
        )
        assert values[index] == pytest.approx(value.numpy())
        for entry in np.flatnonzero(system.formulas == index):
            assert slopes[entry] == pytest.approx(by[dynamics.jets[system.rows[entry]]].numpy())


def linearised(keys):
    equations = Dynamics(defined(keys)).equations({})
    reading = equations.at(np.zeros(1), {})
    reading.values(np.zeros((len(equations.dynamics.jets), 1)))
    return equations, reading.slopes()


@pytest.mark.parametrize(
    ("equation", "tame"),
    [
        ("{u}' = 1e4*({a} - 2*{u} + {b}) + 3*{u}", True),
        ("{u}' = 1e4*({a} - 2*{u} + {b}) + 900*{u}", False),
        ("{u}'' = 1e4*({a} - 2*{u} + {b})", True),
        ("{u}'' = 1e4*({a} - 2*{u} + {b}) + 5*{u}'", False),
        ("{u}'' = 1e4*({a} - 2*{u} - {b})", False),
    ],
)
def test_bounds_clear_only_what_does_not_grow(equation, tame):
    equations, slopes = linearised(chain(12, 1, equation, *"1" * (1 + ("''" in equation))))
    rates = DenseAlgebra().rates(equations, slopes, np.ones(1))
    assert ((rates.real > 1) & (abs(rates) > 20)).any() != tame
    assert is_tame(equations, slopes, np.ones(1), 20)[0] == tame


@pytest.mark.parametrize("source", [0, 2e3, 1e5])
def test_one_growing_mode_is_found_among_many_stiff_ones(source):
    keys = chain(110, 1, "{u}' = 1e4*({a} - 2*{u} + {b})", "1")
    keys["equations"][50] += f" + {source}*u51"
    equations, slopes = linearised(keys)
    found, every = (
        a.rates(equations, slopes, np.full(1, 10.0)) for a in (SparseAlgebra(), DenseAlgebra())
    )
    assert found.real.max() == pytest.approx(max(every.real.max(), 0), rel=1e-2)


def test_many_curves_are_read_as_each_alone():
    generator = torch.Generator().manual_seed(0)
    mesh = (Line((0.0, 0.1, 0.5, 0.6, 1.0), 5),)
    weights = torch.randn(9, mesh[0].size, generator=generator, dtype=torch.float64)
    functions = tuple(Piecewise(mesh, own) for own in weights)
    model, points = (
        ElementModel.of([functions]),
        torch.rand(70, 1, generator=generator).double() ** 3,
    )
    jets = [Jet(unknown, (order,)) for unknown in (7, 0, 3) for order in (2, 0, 1)]
    expected = torch.stack([functions[j.unknown].at(points, [j.orders])[0] for j in jets])
    for provider in model.derivatives, by_autograd(model), along_a_line(model):
        assert torch.allclose(torch.stack(provider(points, jets)), expected)


def test_the_audit_names_the_one_equation_that_is_not_met(session_of):
    keys = chain(12, 1, "{u}' = {a} - {i}*{u}", "1")
    session = session_of(keys)
    OdeMarch(SparseAlgebra).climb(session)
    keys["equations"][7] = "u8' = u7 - 8.1*u8"
    found = audited(session_of(keys), replace(session.best, audited=False))
    assert found.findings["audit"] == "Equation 8 is not met."
