import numpy as np
import pytest

from pinngen.report.picture import draw_solution
from pinngen.runtime.problem import Axis, Problem, Unknown

SUMMARY = {"verdict": "failed", "error_estimate": None, "seconds": 1.0}


def draw(names, unknowns, evaluate=None):
    """Each axis is as long as its position, and by default each unknown is the first coordinate."""
    axes = tuple(Axis(name, 0, index + 1) for index, name in enumerate(names))
    time = names.index("t") if "t" in names else None
    fields = tuple(Unknown(f"u{index}", tuple(range(len(axes)))) for index in range(unknowns))
    problem = Problem("test", "", axes, time, fields, {}, ())
    return draw_solution(problem, evaluate or (lambda at: at[:, [0] * unknowns]), SUMMARY)


def test_curves_and_the_path_of_two_unknowns():
    first, second, path = draw("t", 2, lambda at: at * [1, -3]).axes
    assert first.lines[0].get_xydata()[-1].tolist() == [1, 1]
    assert second.lines[0].get_xydata()[-1].tolist() == [1, -3]
    assert (path.get_xlabel(), path.get_title()) == ("u0", "u1 against u0")


def test_time_runs_up_a_map_wherever_it_is_declared():
    panel, profiles, _ = draw("tx", 1).axes
    (image,) = panel.images
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("x", "t")
    assert list(image.get_extent()) == [0, 2, 0, 1]
    np.testing.assert_array_equal(image.get_array()[-1], 1)
    assert [line.get_ydata()[0] for line in profiles.lines] == [0, 0.25, 0.5, 0.75, 1]


def test_slices_say_where_they_are():
    *panels, bar = draw("txyz", 1, lambda at: at[:, :1] + at[:, 3:]).axes
    assert (panels[-1].get_title(), bar.get_ylabel()) == ("u0 at t = 1", "at z = 2")
    np.testing.assert_array_equal(panels[-1].images[0].get_array(), 3)


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_a_flat_or_undefined_field_is_drawn(value):
    figure = draw("xy", 1, lambda at: np.full((len(at), 1), value))
    figure.draw_without_rendering()
    assert figure.get_supxlabel().startswith("failed")


def test_columns_that_are_left_out_are_counted():
    assert "24 of 30 columns" in draw("t", 30).get_supxlabel()
