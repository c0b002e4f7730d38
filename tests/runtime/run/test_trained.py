"""Every kind of loaded model behaves like any other module of torch."""

import copy
import io
import pickle
import runpy
import subprocess
import sys
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch.testing import assert_close

import pinngen
from pinngen.runtime.base.outlines import outline_level
from pinngen.runtime.problem.sampling import sample_domain
from pinngen.runtime.run.outlines import traceable_outline_level

pytestmark = pytest.mark.filterwarnings("error:There is a performance drop", "error:.*contiguous")

STORED = Path(__file__).parents[2] / "stored"
LINE = {"domain": {"x": [0, 1]}, "unknowns": "u(x)"}
SPECS = {
    "range": LINE
    | {
        "parameters": {"k": {"range": [0.1, 3]}},
        "equations": "u' = -k*u",
        "conditions": "u(0) = 1",
    },
    "many ranges": LINE
    | {
        "parameters": {name: {"range": [0.1, 2]} for name in "abc"},
        "equations": "a*u' = b - u",
        "conditions": "u(0) = c",
    },
    "wide network": {
        "domain": {name: [-1, 1] for name in "abcde"},
        "geometry": "a^2 + b^2 + c^2 + d^2 + e^2 < 1",
        "unknowns": "u",
        "equations": "laplacian(u) = 0",
        "conditions": "u = exp(a)*sin(b) on boundary",
    },
    "complex": LINE | {"complex": "u", "equations": "u' = 3*I*u", "conditions": "u(0) = 1"},
    "fewer axes": {
        "domain": {"x": [0, 1], "t": [0, 1]},
        "unknowns": ["u(x, t)", "c(t)", "v(x, t)"],
        "equations": ["u_t = u_xx + c", "c' = -c", "v_t = u"],
        "conditions": ["u(x, 0) = 0", "dn(u) = 0 on boundary", "c(0) = 1", "v(x, 0) = x"],
    },
    "modes": {
        "domain": {"x": [0, 1], "y": [0, 1], "t": [0, 1]},
        "periodic": ["x", "y"],
        "unknowns": "u",
        "equations": "u_t + 3*u_x = 0.01*laplacian(u) - u^2",
        "conditions": "u(x, y, 0) = 1 + 0.3*sin(2*pi*x)*cos(2*pi*y)",
    },
    "polygon": {
        "domain": {"x": [0, 1], "y": [0, 1]},
        "shapes": {"wedge": "polygon((0, 0), (0.7, 0), (0.3, 1), (0, 1))"},
        "unknowns": "u(x, y)",
        "equations": "div((3 if wedge else 1)*grad(u)) = 0",
        "conditions": "u = x + 0.4*y on boundary",
    },
    "float32 recipe": LINE
    | {
        "equations": "u' = -u",
        "conditions": "u(0) = 1",
        "network": {"layers": 6, "precision": "float32"},
        "training": {"points": 20, "conditions": "trial", "stages": "gauss_newton"},
    },
}
KINDS = [*sorted(path.parent.name for path in STORED.glob("*/model.pt")), *SPECS]
every_kind = pytest.mark.parametrize("kind", KINDS)


@cache
def solution(kind):
    return (
        pinngen.solve(SPECS[kind], tolerance=1e-2) if kind in SPECS else pinngen.load(STORED / kind)
    )


def case(kind):
    """The model, 24 points, and the values that the solution gives there by its own path."""
    solved = solution(kind)
    points = sample_domain(solved.run.problem, 24, torch.Generator().manual_seed(0))
    values = np.column_stack([solved[name](*points.T) for name in solved.columns])
    return solved.model, points, torch.tensor(values)


def assert_same(kind, found, expected):
    tolerance = 1e-5 if kind == "float32 recipe" else 1e-10
    assert_close(found, expected, rtol=tolerance, atol=tolerance)


@every_kind
def test_any_batch_shape(kind):
    model, points, values = case(kind)
    assert_same(kind, model(points), values)
    assert_same(kind, model(points.view(2, 3, 4, -1)), values.view(2, 3, 4, -1))
    assert_same(kind, model(points[5]), values[5])
    assert model(points[:0]).shape == values[:0].shape
    assert model(points.view(4, 6, -1)[:, :0]).shape == (4, 0, values.shape[1])


def test_a_network_answers_through_its_linear_layers():
    model, points, _ = case("wide network")
    model = copy.deepcopy(model)
    layers = [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)]
    assert len(layers) == 3
    layers[0].weight.zero_()
    assert model(points).std() < 1e-12


@pytest.mark.parametrize("kind", ["pde_windows", "many_dimensions"])
def test_more_points_than_a_chunk(kind):
    model, points, values = case(kind)
    assert_same(kind, model(points.expand(3000, -1, -1)), values.expand(3000, -1, -1))


@every_kind
def test_function_transforms(kind):
    model, points, values = case(kind)
    solved = solution(kind)
    first, name = solved[solved.columns[0]], solved.inputs[0]
    slopes = torch.tensor(np.column_stack([first.diff(n)(*points.T) for n in solved.inputs]))
    assert_same(kind, torch.vmap(model)(points), values)
    assert_same(kind, torch.vmap(model, 1, 1)(points.view(4, 6, -1)), values.view(4, 6, -1))
    assert_same(kind, torch.func.grad(lambda at: model(at)[0])(points[0]), slopes[0])
    assert_same(kind, torch.vmap(torch.func.jacrev(model))(points)[:, 0], slopes)
    bends = torch.vmap(torch.func.hessian(model))(points)[:, 0, 0, 0]
    assert_same(kind, bends, torch.tensor(first.diff(name, name)(*points.T)))


@every_kind
def test_it_compiles_as_one_graph(kind):
    model, points, values = case(kind)
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    found, plain = compiled(points.requires_grad_()), model(points)
    assert_same(kind, found, values)
    assert_same(kind, *(torch.autograd.grad(own.sum(), points) for own in (found, plain)))


def test_a_table_in_a_networks_trial_is_transformed_and_pickled_too(tmp_path):
    (tmp_path / "f.csv").write_text("x,f\n0,0\n0.3,0.5\n0.6,0.7\n1,0\n")
    spec = yaml.safe_load((STORED / "recipe" / "spec.yaml").read_text())
    spec["definitions"] = {"f": {"table": str(tmp_path / "f.csv")}}
    spec["conditions"] = ["u(x, 0) = f", "dn(u) = 0 on boundary"]
    spec["training"] = {
        "trial": {"u": "f + t*N"},
        "points": 20,
        "stages": {"method": "adam", "steps": 1},
    }
    with warnings.catch_warnings(action="ignore"):  # one step does not converge
        model = pickle.loads(pickle.dumps(pinngen.solve(spec).model))
    points = torch.tensor([[0.3, 0], [0.6, 0]], dtype=torch.float64)
    torch.compiler.reset()
    for form in torch.vmap(model), torch.compile(model, backend="aot_eager", fullgraph=True):
        assert_close(form(points), points.new_tensor([[0.5], [0.7]]))


@pytest.mark.filterwarnings("error:No complete tensor")
def test_materials_in_a_polygon_are_exported(tmp_path):
    _, points, values = case("polygon")
    program = torch.export.load(solution("polygon").export(tmp_path / "model.pt2"))
    assert_close(program.module()(points), values)


def test_one_graph_serves_every_batch_size():
    model, points, values = case("materials")
    torch.compiler.reset()
    compiled = torch.compile(model, backend="eager", fullgraph=True, dynamic=True)
    compiled(points.clone())
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_close(compiled(points.repeat(1000, 1)), values.repeat(1000, 1))


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, torch.nn.Module) or hasattr(value, "__dataclass_fields__"):
        value = vars(value)
    entries = value.values() if isinstance(value, dict) else value
    nested = isinstance(value, dict | list | tuple)
    return [tensor for entry in entries for tensor in tensors_in(entry)] if nested else []


@every_kind
def test_it_moves_to_a_device_as_a_whole(kind):
    model, points, values = case(kind)
    moved = copy.deepcopy(model).to("meta")
    assert {tensor.device.type for tensor in tensors_in(moved)} == {"meta"}
    assert_close(moved(points.to("meta")), values.to("meta"))
    assert_same(kind, model(points), values)


@every_kind
def test_copies_and_pickles(kind):
    model, points, values = case(kind)
    torch.save(model, file := io.BytesIO())
    saved = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for other in copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model)), saved:
        assert_same(kind, other(points), values)


@every_kind
def test_float32(kind):
    model, points, values = case(kind)
    assert_close(model(points.float()), values.float(), rtol=1e-4, atol=1e-4)
    single = copy.deepcopy(model).float()
    assert_close(single(points.float()), values.float(), rtol=1e-4, atol=1e-4)


def test_changing_the_model_leaves_the_solution_alone():
    solved = pinngen.load(STORED / "many_dimensions")
    before = solved(0.1, 0.2, 0.3, 0.4)
    next(solved.model.parameters()).zero_()
    solved.model.to("meta")
    assert solved(0.1, 0.2, 0.3, 0.4) == before


def test_a_solver_gives_the_same_module_and_its_pickle_opens_in_another_process(tmp_path):
    folder = pinngen.build(STORED / "materials" / "spec.yaml", tmp_path)
    solver = runpy.run_path(str(folder / "solver.py"))
    trained, points = solver["train"](tmp_path / "run", tolerance=1e-2), case("materials")[1]
    model = solver["load"](tmp_path / "run")
    assert_close(trained.model(points), model(points), rtol=0, atol=0)
    torch.save((model, points, model(points)), folder / "saved")
    code = "import torch; m, p, v = torch.load('saved', weights_only=False); print(m(p).equal(v))"
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr


def test_a_pickle_of_another_python_is_refused(monkeypatch):
    stored = pickle.dumps(solution("materials").model)
    monkeypatch.setattr(sys.implementation, "cache_tag", "cpython-27")
    with pytest.raises(pickle.UnpicklingError, match="Load it from its run"):
        pickle.loads(stored)


@pytest.mark.parametrize("k", [-40, 0.0999, 0.099999, 0.1, 3, 3.000002, 3.00001, 40])
def test_it_is_nan_where_predicting_refuses_a_range_parameter(k):
    solved, point = solution("range"), torch.tensor([0.5, k], dtype=torch.float64)
    free = torch.tensor([solved(0.5, k, extrapolate=True)])
    try:
        expected = torch.tensor([solved(0.5, k)])
    except pinngen.InputError:
        expected = free * torch.nan
    assert expected.isnan() == (k in (-40, 0.0999, 3.00001, 40))
    assert_close(torch.vmap(solved.model)(point[None])[0], expected, equal_nan=True)
    assert_close(solved.model(point.float()), expected.float(), equal_nan=True)
    assert torch.func.jacrev(solved.model)(point).isnan().all() == expected.isnan()
    assert_close(solved.model(point, extrapolate=True), free)


@pytest.mark.parametrize("shape", [(), (5,), (5, 1), (2, 5), (0, 3)])
def test_a_wrong_last_dimension_is_named(shape):
    with pytest.raises(ValueError, match=r"shape \(\.\.\., 2\), for x, k, not"):
        solution("range").model(torch.zeros(shape))


def test_points_must_be_a_real_tensor():
    model = solution("range").model
    for points in np.ones((1, 2)), torch.ones(1, 2, dtype=torch.complex64):
        with pytest.raises(TypeError, match="a tensor of real numbers"):
            model(points)
    assert_close(model(torch.tensor([1, 2])), model(torch.tensor([1.0, 2.0]).double()))


@pytest.mark.parametrize("part", range(3))
def test_a_polygon_has_the_same_level_under_vmap(part):
    corners = np.array([(0, 0), (1, 0), (0.4, 0.3), (0.9, 0.9), (0, 1)])
    x, y = 2 * torch.rand(2, 500, generator=torch.Generator().manual_seed(0)).double() - 0.5
    found = torch.vmap(lambda x, y: traceable_outline_level(corners, x, y, part))(x, y)
    assert_close(found, outline_level(corners, x, y, part))
