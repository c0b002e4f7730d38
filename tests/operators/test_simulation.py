"""The simulator against exact solutions, and the data sets that it writes."""

import shutil

import h5py
import numpy as np
import pytest
from numpy import cos, exp, pi, sin

from pinngen.errors import InputError
from pinngen.operators.simulation.datasets import Simulator, simulate_into
from pinngen.operators.simulation.stepping import Member

UNIT = [0, 1]
TURN = [0, "2*pi"]


def problem(domain, equations, conditions, periodic=(), unknowns="u", **operator):
    return {
        "domain": domain,
        "periodic": list(periodic),
        "unknowns": unknowns,
        "equations": equations,
        "conditions": conditions,
        "operator": operator,
    }


def error_against(exact, simulator):
    found = simulator.trajectory({}, np.random.default_rng(0))["u"]
    lines = [line.nodes for line in simulator.space.lines]
    lines = lines if simulator.family.problem.time is None else [simulator.times, *lines]
    return abs(found - exact(*np.meshgrid(*lines, indexing="ij"))).max()


SOLITON = problem(
    {"x": [-25, 25], "t": UNIT},
    "u_t + u*u_x + u_xxx = 0",
    "u(x, 0) = 3*sech(x/2)^2",
    "x",
    grid={"x": 192, "t": 3},
)
CASES = {
    "soliton": (SOLITON, lambda t, x: 3 / np.cosh((x - t) / 2) ** 2),
    "constraint": (
        problem(
            {"x": TURN, "y": TURN, "t": [0, 0.5]},
            ["laplacian(u) = -w", "w_t + u_y*w_x - u_x*w_y = 0.1*laplacian(w)"],
            "w(x, y, 0) = 5*sin(x)*sin(2*y)",
            "xy",
            "w, u",
            grid={"x": 12, "y": 16, "t": 3},
        ),
        lambda t, x, y: sin(x) * sin(2 * y) * exp(-0.5 * t),
    ),
    "constraint between walls": (
        problem(
            {"x": UNIT, "t": UNIT},
            ["w_t = -w", "-u_xx = pi^2*w"],
            ["w(x, 0) = sin(pi*x)", "u = 0 on boundary"],
            unknowns="w, u",
            grid={"t": 3},
        ),
        lambda t, x: sin(pi * x) * exp(-t),
    ),
    "wave": (
        problem(
            {"x": UNIT, "t": UNIT},
            "u_tt = u_xx",
            ["u(x, 0) = 0", "u_t(x, 0) = pi*sin(pi*x)", "u = 0 on boundary"],
            grid={"t": 5},
        ),
        lambda t, x: sin(pi * x) * sin(pi * t),
    ),
    "moving boundary values, time first": (
        problem(
            {"t": UNIT, "x": UNIT},
            "u_t = u_xx",
            ["u(0, x) = cos(x)", "u(t, 0) = exp(-t)", "u_x(t, 1) = -sin(1)*exp(-t)"],
            grid={"t": 3},
        ),
        lambda t, x: cos(x) * exp(-t),
    ),
    "a channel": (
        problem(
            {"x": TURN, "y": UNIT, "t": UNIT},
            "u_t + u_x = 0.1*laplacian(u)",
            ["u(x, y, 0) = sin(x)*sin(y)", "u = 0 on y = 0", "u_y = u/tan(1) on y = 1"],
            "x",
            grid={"x": 9, "y": 17, "t": 3},
        ),
        lambda t, x, y: sin(x - t) * sin(y) * exp(-0.2 * t),
    ),
    "a mixed derivative": (
        problem(
            {"x": TURN, "t": UNIT}, "u_t - u_xxt + u_x = 0", "u(x, 0) = sin(x)", "x", grid={"t": 3}
        ),
        lambda t, x: sin(x - t / 2),
    ),
    "steady and nonlinear": (
        problem({"x": UNIT}, "u_xx = 2*u^3", ["u(0) = 1/2", "u(1) = 1/3"]),
        lambda x: 1 / (x + 2),
    ),
    "a clamped beam": (
        problem({"x": UNIT}, "u_xxxx = 24", ["u = 0 on boundary", "u_x = 0 on boundary"]),
        lambda x: x**2 * (1 - x) ** 2,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_exact_solutions_are_met(family, name):
    document, exact = CASES[name]
    assert error_against(exact, Simulator(family(document))) < 2e-5


def test_time_steps_are_third_order(family):
    simulator = Simulator(family(SOLITON))
    member = Member(simulator.splitting, simulator.space, {}, {})
    exact = CASES["soliton"][1](1, np.array(simulator.space.lines[0].nodes))
    coarse, fine = (
        abs(member.unknowns(member.advance(member.start(0), 0, 1, steps))["u"] - exact).max()
        for steps in (32, 64)
    )
    assert np.log2(coarse / fine) == pytest.approx(3, abs=0.25)


def test_differences_are_fourth_order(family):
    def error(nodes):
        document = problem(
            {"x": UNIT, "y": [0, 2]},
            "laplacian(u) = 0",
            ["u = exp(2*x)*sin(2*y) on x = 0 or y = 0 or y = 2", "u_x = 2*u on x = 1"],
            grid={"x": nodes, "y": nodes},
        )
        return error_against(lambda x, y: exp(2 * x) * sin(2 * y), Simulator(family(document)))

    assert np.log2(error(49) / error(97)) == pytest.approx(4, abs=0.3)


def test_the_flux_is_conserved_across_jumps(family):
    document = problem(
        {"x": UNIT},
        "div(a*grad(u)) = 0",
        ["u(0) = 0", "u(1) = 1"],
        random={"a": {"levels": [1, 50]}},
    )
    found = Simulator(family(document)).trajectory({}, np.random.default_rng(0))
    flux = (found["a"][1:] + found["a"][:-1]) * np.diff(found["u"])
    assert set(found["a"]) == {1, 50}
    assert flux == pytest.approx(flux[0], rel=1e-9)


@pytest.mark.parametrize(
    ("equation", "conditions", "message"),
    [
        ("u_t = u_xx", ["u(x, 0) = x", "u(0, t) = 0"], "needs 2 boundary conditions"),
        ("u_tt = u_xx", ["u(x, 0) = x", "u = 0 on boundary"], "u_t has no initial value"),
        ("u*u_t = u_xx", ["u(x, 0) = x", "u = 1 on boundary"], "must be linear"),
        ("u_t = u_xx", ["u(x, 0) = x", "dn(u) = u^4 on boundary"], "must be linear"),
        ("u_t = u_xx", ["u(x, 1) = x", "u = 0 on boundary"], "one value at the start"),
        ("u_xx = t", ["dn(u) = 0 on boundary"], "undetermined"),
        ("u_t = u^2", ["u(x, 0) = 10"], "blows up"),
    ],
)
def test_what_cannot_be_simulated_is_refused(family, monkeypatch, equation, conditions, message):
    monkeypatch.setattr("pinngen.operators.simulation.stepping.MOST_STEPS", 64)
    document = problem({"x": UNIT, "t": UNIT}, equation, conditions, grid={"x": 9, "t": 2})
    with pytest.raises(InputError, match=message):
        Simulator(family(document)).trajectory({}, np.random.default_rng(0))


def test_splits_cut_the_range(data):
    def shares(split):
        values = [h5py.File(path).attrs["nu"] for path in (data / split).iterdir()]
        return np.log10(np.array(values) / 0.05) - 0.5

    for split, low, high in [
        ("train", 0.08, 0.4),
        ("test", 0.08, 0.4),
        ("out_of_distribution", 0, 0.08),
        ("out_of_distribution_extreme", 0.4, 0.5),
    ]:
        assert ((low <= abs(shares(split))) & (abs(shares(split)) <= high)).all()
        assert np.sign(shares(split)).sum() == 0
    assert not set(shares("train")) & set(shares("test"))


def test_resuming_writes_only_what_is_missing(data, tmp_path, family, burgers):
    folder = shutil.copytree(data, tmp_path / "data")
    lost = min((folder / "test").iterdir())
    lost.unlink()
    heard = []
    outcome = simulate_into(folder, family(burgers()), lambda *counts: heard.append(counts))
    assert (outcome.written, outcome.kept) == (1, 27)
    assert heard == [(54, 56), (55, 56), (56, 56)]
    with h5py.File(lost) as again, h5py.File(data / "test" / lost.name) as first:
        assert np.array_equal(again["u"], first["u"])
    with pytest.raises(InputError, match=r"\.h5.*not simulated from this spec"):
        simulate_into(folder, family(burgers(grid={"x": 48, "t": 8})))


def test_a_grid_that_is_too_coarse_is_reported(data, tmp_path, family, burgers):
    few = {"values": 1, "held_out_values": 1, "trajectories": 1, "tolerance": 1e-3}
    rough = family(burgers(random={"u0": {"kind": "white"}}, simulate=few))
    assert len(simulate_into(tmp_path, rough).unresolved) == 5
    assert not simulate_into(data, family(burgers())).unresolved
