"""From a spec to values, through the commands and through Python."""

import math
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pinngen as api
from pinngen.runtime.flags import TRAIN_FLAGS

MANUAL = (Path(__file__).parents[2] / "docs" / "commands.md").read_text("utf-8")


def example(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.S)[1]


def values():
    return np.genfromtxt("values.csv", delimiter=",", names=True)


def test_the_manuals_commands(pinngen):
    for line in example("sh").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "pinngen":
            pinngen(arguments)
        else:
            subprocess.run(line, shell=True, check=True)
    assert values()["u"] == pytest.approx(math.exp(-0.1 * math.pi**2), rel=1e-5)
    assert Path("runs/heat/solution.png").read_bytes().startswith(b"\x89PNG")
    assert all(flag.name in MANUAL for flag in TRAIN_FLAGS if flag.name != "--resume")


def test_the_manuals_python_makes_a_run_that_predict_can_use(pinngen):
    names = {}
    exec(example("python"), names)
    assert names["value"].item() == pytest.approx(math.exp(-0.5), rel=1e-8)
    assert (names["folder"] / "solver.py").is_file()
    Path("points.csv").write_text("t\n1.5\n")
    pinngen("predict runs/decay points.csv --out values.csv")
    assert values()["y"] == pytest.approx(names["value"].item(), rel=1e-14)


def test_a_run_outlives_its_spec_and_its_code_is_never_run(pinngen):
    assert "converged" in pinngen("solve decay.yaml")
    Path("decay.yaml").unlink()
    Path("runs/decay").rename("moved")
    Path("moved/solver.py").write_text("raise AssertionError")
    Path("points.csv").write_text("Probe times\nT (s);note\n0,5;early\n2;late\n")
    pinngen("predict moved points.csv --out values.csv")
    np.testing.assert_allclose(values()["y"], np.exp([-0.5, -2]), rtol=1e-5)
    np.testing.assert_allclose(values()["slope"], -np.exp([-0.5, -2]), rtol=1e-4)
    Path("points.csv").write_text("t;note\n1;a\n;b\n")
    assert "points.csv:3" in pinngen("predict moved points.csv --out values.csv", 2)


def test_solve_keeps_earlier_runs(pinngen):
    pinngen("solve decay.yaml")
    assert "runs/decay-2" in pinngen("solve decay.yaml")
    assert "--overwrite" in pinngen("solve decay.yaml --out runs/decay", 2)


def test_predict_needs_the_spec_of_a_standalone_run(pinngen):
    solver = {"__name__": "solver"}
    exec((api.build("decay.yaml") / "solver.py").read_text("utf-8"), solver)
    solver["train"]("run")
    Path("points.csv").write_text("t\n1\n")
    assert "--spec" in pinngen("predict run points.csv --out values.csv", 2)
    pinngen("predict run points.csv --out values.csv --spec decay.yaml")
    assert values()["y"] == pytest.approx(math.exp(-1), rel=1e-5)


def test_check_and_verify(pinngen):
    assert "y' = -k*y" in pinngen("check decay.yaml")
    assert "equation" in pinngen("verify decay.yaml")


def test_python_leaves_no_files_unless_asked(pinngen, snapshot):
    before = snapshot()
    assert api.solve("decay.yaml").summary["verdict"] == "converged"
    assert snapshot() == before
    with pytest.raises(api.InputError, match="tolerance"):
        api.solve("decay.yaml", tolerance=0)
