"""Initial-value problems in a box with walls, which the Fourier march takes too."""

import math

import numpy as np
import pytest
import torch

import pinngen
from pinngen.compiler import compile_spec
from pinngen.runtime.methods.fourier.walls import HELD, Transform, Walls, eigenmodes
from pinngen.runtime.problem.formulas import by_autograd
from pinngen.runtime.problem.records import Jet
from pinngen.spec import make_spec

HEAT, ZERO, INSULATED = "u_t = laplacian(u)/10", "u = 0 on boundary", "dn(u) = 0 on boundary"
SHUT_SIDES = "u_y(x, 0, t) = 0", "u_y(x, 1, t) = 0"
BUMP = "sin(pi*x)*sin(pi*y)"


def spec(equations, conditions, exact=None, space="xy", end=1, unknowns="u", **more):
    domain = {name: [0, 1] for name in space} | {"t": [0, end]}
    keys = {"domain": domain, "unknowns": unknowns, "equations": equations}
    keys |= {"conditions": conditions, **more}
    return keys | ({"exact": exact if isinstance(exact, dict) else {"u": exact}} if exact else {})


COOLING = spec(HEAT, [f"u(x, y, 0) = {BUMP}", ZERO], f"{BUMP}*exp(-pi^2*t/5)")
BLOCK = "*".join(f"cos(pi/2*({name} - 0.5))" for name in "xyz")
SOLVED = {
    "a source that does not vanish at the walls": spec(
        "u_t = laplacian(u) + (x*(1 - x)*y*(1 - y))*cos(t) + 2*(x*(1 - x) + y*(1 - y))*sin(t)",
        ["u(x, y, 0) = 0", ZERO],
        "x*(1 - x)*y*(1 - y)*sin(t)",
    ),
    "a membrane": spec(
        "u_tt = laplacian(u)",
        [f"u(x, y, 0) = x + {BUMP}", "u_t(x, y, 0) = 0", "u = x on boundary"],
        f"x + {BUMP}*cos(sqrt(2)*pi*t)",
    ),
    "a cooled block": spec(
        HEAT,
        [f"u(x, y, z, 0) = 20 + {BLOCK}", "dn(u) = -pi/2*(u - 20) on boundary"],
        f"20 + {BLOCK}*exp(-0.075*pi^2*t)",
        "xyz",
    ),
    "a channel with unlike walls": spec(
        "u_t + u_x = laplacian(u)/10",
        ["u(x, y, 0) = 1 + 2*y + sin(2*pi*x)*sin(pi*y/2)", "u(x, 0, t) = 1", "u_y(x, 1, t) = 2"],
        "1 + 2*y + sin(2*pi*(x - t))*sin(pi*y/2)*exp(-0.425*pi^2*t)",
        periodic=["x"],
    ),
    "a net inflow, and an unknown that does not spread": spec(
        [HEAT, "v_t = u^2"],
        ["u(x, y, 0) = x^2", "v(x, y, 0) = y", "u_x(0, y, t) = 0", "u_x(1, y, t) = 2", *SHUT_SIDES],
        {"u": "x^2 + t/5", "v": "y + x^4*t + x^2*t^2/5 + t^3/75"},
        unknowns="u, v",
    ),
    "a faint wave that outgrows the rest": spec(
        "u_t = laplacian(u)/1e4 + 2*u - 2*exp(-t)*cos(pi*y)*(1.5 - pi^2/2e4)",
        ["u(x, y, 0) = cos(pi*y) + 1e-4*cos(16*pi*x)", INSULATED],
        "exp(-t)*cos(pi*y) + 1e-4*cos(16*pi*x)*exp((2 - 0.0256*pi^2)*t)",
        end=4,
    ),
}


@pytest.mark.parametrize("tolerance", [1e-3, 1e-7])
@pytest.mark.parametrize("name", SOLVED)
def test_modes_solve(solve_exactly, name, tolerance):
    assert "modes of the box" in solve_exactly(SOLVED[name], tolerance).summary["method"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"conditions": ["u(x, y, 0) = 1", ZERO]}, "disagree with the walls"),
        ({"conditions": ["u(x, y, 0) = 1 if x < 0.4 else 0", INSULATED]}, "rough"),
        ({"conditions": ["u(x, y, 0) = 1", "dn(u) = u on boundary"]}, "feeds"),
        (
            {
                "conditions": [
                    "u(x, y, 0) = 0",
                    "u(0, y, t) = 1",
                    "u(1, y, t) = 0",
                    "u(x, 0, t) = 0",
                    "u(x, 1, t) = 0",
                ]
            },
            "no simple polynomial",
        ),
        (
            {
                "unknowns": "u, v",
                "equations": [HEAT, "v_t = laplacian(v) + u"],
                "conditions": ["u(x, y, 0) = 1", "v(x, y, 0) = 0", INSULATED, "v = 0 on boundary"],
            },
            "different kinds",
        ),
    ],
)
def test_modes_give_way(solve, monkeypatch, change, reason):
    def first_rung(plan, *_):
        return type(plan)(plan.rungs[:1], plan.breaks, plan.trials)

    monkeypatch.setattr("pinngen.compiler.with_weak_form", first_rung)
    assert reason in solve(spec(HEAT, []) | change).summary["reason"]


@pytest.mark.parametrize(
    "change",
    [
        {"equations": "u_t + u_x = laplacian(u)"},
        {"equations": "u_t + u*u_x = laplacian(u)"},
        {"equations": "u_t = laplacian(u) + u_xy"},
        {"equations": "u_t = (1 + x)*laplacian(u)"},
        {"conditions": ["u(x, y, 0) = 0", "u = t on boundary"]},
        {"conditions": ["u(x, y, 0) = sin(x)", "u = sin(x) on boundary"]},
        {"conditions": ["u(x, y, 0) = 1", "dn(u) = -u^4 on boundary"]},
        {"conditions": ["u(x, y, 0) = 1", "dn(u) = -(1 + x*y)*u on boundary"]},
    ],
)
def test_what_does_not_separate_is_not_planned_for_modes(change):
    plan = compile_spec(make_spec(spec(HEAT, COOLING["conditions"]) | change)).plan
    assert "FourierMarch" not in [rung.factory for rung in plan.rungs]


def test_the_model_is_right_up_to_the_walls(solve):
    result = solve(COOLING)
    points = torch.rand(40, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    points[:10, 0], points[5:15, 1] = 0, 1
    model, (x, y, t) = result.model, points.T
    jets = [Jet(0, orders) for orders in [(1, 0, 0), (0, 0, 0), (0, 2, 0), (1, 1, 1)]]
    found = model.derivatives(points, jets)
    torch.testing.assert_close(found, by_autograd(model)(points, jets))
    slope = math.pi * (math.pi * x).cos() * (math.pi * y).sin() * (-(math.pi**2) * t / 5).exp()
    torch.testing.assert_close(found[0], slope, atol=1e-4, rtol=0)


def test_a_stored_run_is_exported(tmp_path):
    solution = pinngen.solve(COOLING, out=tmp_path / "run")
    exported = torch.export.load(solution.export(tmp_path / "model.pt2")).module()
    points = torch.tensor([[0.3, 0.6, 0.5], [0.0, 1.0, 1.0], [0.99, 0.5, 0.0]], dtype=torch.float64)
    assert exported(points)[:, 0].tolist() == pytest.approx(solution(*points.T.numpy()))


@pytest.mark.parametrize("losses", [(HELD, HELD), (0.0, 0.0), (HELD, 0.0)])
@pytest.mark.parametrize("dim", [-1, -2])
def test_transforms_give_the_sines_and_cosines_that_the_walls_allow(losses, dim):
    walls = Walls(losses)
    transform, waves = Transform(walls, 96, 98, torch.device("cpu")), eigenmodes(walls, 96)[0]
    modes = torch.eye(len(waves), dtype=torch.float64)
    values = transform.to_values(modes, dim)
    torch.testing.assert_close(transform.to_modes(values, dim), modes, atol=1e-13, rtol=0)
    shape, mode = np.sin if walls.held else np.cos, waves.argsort()[5]
    expected = math.sqrt(2) * shape(waves[mode] * (transform.nodes + 1))
    assert abs(values.movedim(dim, 0)[:, mode].numpy()) == pytest.approx(abs(expected), abs=1e-10)
