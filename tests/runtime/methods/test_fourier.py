"""Initial-value problems in a periodic box."""

import math

import numpy as np
import pytest
import torch

import pinngen
from pinngen.compiler import compile_spec
from pinngen.runtime.methods.fourier.adams import moments
from pinngen.runtime.problem.formulas import by_autograd
from pinngen.runtime.problem.records import Jet
from pinngen.spec import make_spec

FLOW = [
    "u_t + u*u_x + v*u_y + p_x = laplacian(u)/10",
    "v_t + u*v_x + v*v_y + p_y = laplacian(v)/10",
    "u_x + v_y = 0",
]
VORTICITY = ["w_t + s_y*w_x - s_x*w_y = laplacian(w)/10", "laplacian(s) = -w"]


def spec(equations, conditions, exact=None, space="x", end=1, unknowns="u", **more):
    domain = {name: [0, "2*pi"] for name in space} | {"t": [0, end]}
    keys = {"domain": domain, "periodic": list(space), "unknowns": unknowns}
    keys |= {"equations": equations, "conditions": conditions, **more}
    return keys | ({"exact": exact if isinstance(exact, dict) else {"u": exact}} if exact else {})


HEAT = spec("u_t = u_xx", "u(x, 0) = sin(x)")
STEEPENING = spec("u_t + u*u_x = u_xx/20", "u(x, 0) = sin(x)", end=2)
SOLVED = {
    "advection and diffusion": spec(
        "u_t + u*u_x = u_xx", "u(x, 0) = 2*sin(x)/(1.2 + cos(x))", "2*sin(x)/(1.2*exp(t) + cos(x))"
    ),
    "a wave whose mean drifts": spec(
        "u_tt = c^2*laplacian(u)",
        ["u(x, y, 0) = sin(3*x + 4*y)", "u_t(x, y, 0) = 0.3"],
        "sin(3*x + 4*y)*cos(5*c*t) + 0.3*t",
        "xy",
        parameters={"c": 2},
    ),
    "critical damping of every wave": spec(
        "u_tt - 2*u_txx + u_xxxx = 0",
        ["u(x, 0) = sin(3*x)", "u_t(x, 0) = 0"],
        "sin(3*x)*(1 + 9*t)*exp(-9*t)",
    ),
    "a complex field": spec(
        "I*u_t + u_xx + abs(u)^2*u = 0", "u(x, 0) = exp(2*I*x)", "exp(I*(2*x - 3*t))", complex="u"
    ),
    "a pressure": spec(
        FLOW,
        ["u(x, y, 0) = 1 + sin(x)*cos(y)", "v(x, y, 0) = -cos(x)*sin(y)", "p(0, 0, t) = t"],
        {
            "u": "1 + sin(x - t)*cos(y)*exp(-t/5)",
            "v": "-cos(x - t)*sin(y)*exp(-t/5)",
            "p": "t + (cos(2*(x - t)) + cos(2*y) - cos(2*t) - 1)/4*exp(-2*t/5)",
        },
        "xy",
        unknowns="u, v, p",
    ),
    "a stream function": spec(
        VORTICITY,
        ["w(x, y, 0) = 5*cos(x)*cos(2*y)", "s(0, 0, t) = 0"],
        {"w": "5*cos(x)*cos(2*y)*exp(-t/2)", "s": "(cos(x)*cos(2*y) - 1)*exp(-t/2)"},
        "xy",
        unknowns="w, s",
    ),
    "three axes": spec(
        "u_t + u_z = laplacian(u)/6",
        "u(x, y, z, 0) = sin(x)*cos(2*y + z)",
        "sin(x)*cos(2*y + z - t)*exp(-t)",
        "xyz",
    ),
    "harmonics that leap the tail": spec(
        "u_t = -u^3", "u(x, 0) = cos(8*x)", "cos(8*x)/sqrt(1 + 2*t*cos(8*x)^2)"
    ),
    "a source that a coarse grid takes for a constant": spec(
        "u_t = cos(48*x)", "u(x, 0) = sin(x)", "sin(x) + t*cos(48*x)"
    ),
    "a flash": spec(
        "u_t = 1000*exp(-1e6*(t - 0.33)^2)*cos(x)",
        "u(x, 0) = sin(x)",
        "sin(x) + sqrt(pi)/2*(erf(330) + erf(1000*(t - 0.33)))*cos(x)",
    ),
    "a faint source at an unstable wavelength": spec(
        "u_t = -u/20 - 1.05*(2*u_xx/256 + u_xxxx/256^2) + 1e-8*cos(16*x)",
        "u(x, 0) = 1",
        "exp(-t/20) + 1e-8*(exp(t) - 1)*cos(16*x)",
        end=18,
    ),
}


@pytest.mark.parametrize("tolerance", [1e-3, 1e-7])
@pytest.mark.parametrize("name", SOLVED)
def test_modes_solve(solve_exactly, name, tolerance):
    assert "Fourier" in solve_exactly(SOLVED[name], tolerance).summary["method"]


def test_roundings_of_the_initial_values_that_outgrow_a_seed_are_in_the_estimate(solve):
    equation = "u_t = -2*u_xx/256 - u_xxxx/256^2"
    keys = spec(equation, "u(x, 0) = 1 + 1e-9*cos(8*x)", "1 + 1e-9*exp(7*t/16)*cos(8*x)", end=25)
    summary = solve(keys, tolerance=3e-2).summary
    assert summary["error_against_exact"] < 10 * summary["errors"]["u"]["absolute"]


def test_a_switch_in_time_and_outputs(solve_to):
    outputs = {"bend": "u_xx", "energy": "integral(u^2, x, 0, 2*pi)"}
    keys = HEAT | {"equations": "u_t = u_xx + (cos(2*x) if t > 0.4 else 0)", "outputs": outputs}
    x, t = np.random.default_rng(0).random((2, 50)) * [[2 * np.pi], [1]]
    first, second = np.exp(-t), (1 - np.exp(-4 * (t - 0.4).clip(min=0))) / 4
    bend, energy = -first * np.sin(x) - 4 * second * np.cos(2 * x), np.pi * (first**2 + second**2)
    result = solve_to(keys, np.column_stack([x, t]), bend=bend, energy=energy)
    assert "Fourier" in result.summary["method"]


def test_a_chemical_potential_gives_what_the_equation_of_fourth_order_does(solve, at):
    start = "u(x, 0) = 0.1 + 0.3*cos(2*x)"
    equations = ["u_t = m_xx", "m = u^3 - u - u_xx/10"]
    mixed = solve(spec(equations, start, unknowns="u, m"))
    whole = solve(spec("u_t = laplacian(u^3 - u - u_xx/10)", start))
    x, t = np.linspace(0, 6, 20), np.ones(20)
    assert all("Fourier" in result.summary["method"] for result in (mixed, whole))
    assert at(mixed, x, t)[:, 0] == pytest.approx(at(whole, x, t)[:, 0], abs=1e-6)


def test_the_grid_grows_and_shrinks(solve):
    details = []
    solve(STEEPENING | {"domain": {"x": [0, "2*pi"], "t": [0, 40]}}, details.append, tolerance=1e-3)
    sizes = [int(progress.detail.split()[-2]) for progress in details if progress.stage == "modes"]
    assert max(sizes) > 3 * max(sizes[0], sizes[-1])


@pytest.mark.parametrize(
    "keys",
    [
        spec("u_t = u_xx/100", "u(x, 0) = x*(2*pi - x)", end=0.1),
        spec(
            "u_t = u_xx - 1e5*(u^3 - (2 + sin(x - t))^3) + sin(x - t) - cos(x - t)",
            "u(x, 0) = 2 + sin(x)",
            end=5,
        ),
    ],
    ids=["a kink", "a stiff reaction"],
)
def test_elements_take_over(solve, keys):
    summary = solve(keys, tolerance=1e-5).summary
    assert summary["verdict"] == "converged"
    assert "elements" in summary["method"]


@pytest.fixture
def modes_alone(solve, monkeypatch):
    monkeypatch.setattr("pinngen.compiler.with_weak_form", lambda plan, *_: first_rung(plan))
    return solve


def first_rung(plan):
    return type(plan)(plan.rungs[:1], plan.breaks, plan.trials)


def test_a_blow_up_leaves_what_came_before_it(modes_alone, at):
    result = modes_alone(spec("u_t = u_xx + u^2", "u(x, 0) = 1", end=2), tolerance=1e-3)
    assert result.summary["verdict"] == "failed"
    assert result.summary["reached"] == pytest.approx(1, abs=1e-3)
    assert at(result, [1.0], [0.5]) == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize(
    ("equations", "conditions", "unknowns"),
    [
        (VORTICITY, ["w(x, y, 0) = 0.01 + sin(x)", "s(0, 0, t) = 0"], "w, s"),
        (FLOW, ["u(x, y, 0) = sin(x)", "v(x, y, 0) = 0", "p(0, 0, t) = 0"], "u, v, p"),
    ],
    ids=["a net vorticity", "a start with sources"],
)
def test_a_constraint_that_cannot_hold_fails(modes_alone, equations, conditions, unknowns):
    summary = modes_alone(spec(equations, conditions, None, "xy", unknowns=unknowns)).summary
    assert summary["verdict"] == "failed"
    assert "constraint" in summary["reason"]


def test_too_little_memory_gives_fewer_digits(modes_alone):
    keys = spec("u_t + u*u_x + u*u_y = laplacian(u)/5", "u(x, y, 0) = sin(x + y)", None, "xy")
    summary = modes_alone(keys, tolerance=1e-9, max_memory=0.015).summary
    assert (summary["verdict"], summary["stop"]) == ("approximate", "too_large")


@pytest.mark.parametrize(
    "change",
    [
        {"periodic": None, "conditions": ["u(x, 0) = sin(x)", "u = 0 on boundary"]},
        {"equations": "(2 + sin(x))*u_t = u_xx"},
        {"equations": "u_t = u_xx + u(1, t)"},
        {"equations": "u_t = u_xx + integral(u, x, 0, 2*pi)"},
        {"equations": "u_t = k*u_xx", "parameters": {"k": {"range": [1, 2]}}},
    ],
)
def test_other_forms_are_not_planned_for_modes(change):
    plan = compile_spec(make_spec(HEAT | change)).plan
    assert "FourierMarch" not in [rung.factory for rung in plan.rungs]


def test_the_model_is_periodic_and_its_fast_path_is_autograd(solve):
    model = solve(STEEPENING).model
    points = torch.rand(40, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    jets = [Jet(0, orders) for orders in [(0, 0), (2, 0), (1, 1), (0, 2)]]
    torch.testing.assert_close(model.derivatives(points, jets), by_autograd(model)(points, jets))
    torch.testing.assert_close(model(points - points.new_tensor([math.tau, 0])), model(points))


def test_a_network_is_taught_by_modes(solve):
    summary = solve(STEEPENING | {"network": "auto"}, tolerance=1e-3).summary
    assert summary["verdict"] == "converged"
    assert "taught by up to" in summary["method"]


def test_a_constant_that_is_set_reaches_the_linear_part(tmp_path):
    keys = HEAT | {"equations": "u_t = k*u_xx", "parameters": {"k": 1}}
    solution = pinngen.solve(keys, out=tmp_path / "run", set={"k": 3})
    assert solution(1.0, 0.5) == pytest.approx(math.sin(1) * math.exp(-1.5), abs=1e-6)


def test_the_weights_are_the_integrals_near_zero_and_far_from_it():
    rates = torch.tensor([[0, 1e-9, 0.99j, -1.01, 3 + 4j, -60]], dtype=torch.complex128)
    nodes, weights = map(torch.tensor, np.polynomial.legendre.leggauss(80))
    shares = (nodes + 1) / 2
    powers = shares ** torch.arange(8)[:, None] * weights / 2
    expected = powers.to(rates) @ torch.exp((1 - shares[:, None]) * rates)
    torch.testing.assert_close(moments(rates, 1.0, 8)[1][:, 0], expected, rtol=0, atol=1e-11)
