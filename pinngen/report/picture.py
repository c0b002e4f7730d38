"""Draws a solution: curves over one coordinate, maps over two, and slices through more."""

import io
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import NDArray

from pinngen.runtime.model import Model
from pinngen.runtime.prediction import predict_values, result_names
from pinngen.runtime.problem import Problem

Array = NDArray[np.float64]

CURVE_POINTS, MAP_POINTS, SLICE_POINTS = 2001, 201, 101
PROFILES, SLICES = 5, 4
MOST_PANELS = 24
PANEL_INCHES = 4.0, 3.1
INK = "#1f5fa8"
VERDICT_COLOURS = {"converged": "#1a7f37", "approximate": "#9a6700", "failed": "#cf222e"}
STYLE: dict[Any, Any] = {
    "axes.formatter.limits": (-3, 5),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.1,
    "grid.alpha": 0.25,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a user's text is just a $
    "text.usetex": False,
}


@dataclass(frozen=True)
class Field:
    """One result column, with the axes along which it varies: time, if any, last."""

    column: int
    name: str
    axes: tuple[int, ...]

    @property
    def panels(self) -> int:
        return SLICES if len(self.axes) > 2 else max(len(self.axes), 1)


class Painter:
    def __init__(self, problem: Problem, evaluate: Callable[[Array], Array]) -> None:
        self.problem, self.evaluate = problem, evaluate
        self.grids: dict[tuple[tuple[int, int], ...], Array] = {}

    def ticks(self, axis: int, count: int) -> Array:
        return np.linspace(self.problem.axes[axis].low, self.problem.axes[axis].high, count)

    def sample(self, field: Field, *counts: tuple[int, int]) -> Array:
        """The field on a grid of `(axis, count)`s, with the other coordinates at their middles."""
        if counts not in self.grids:
            mesh = np.meshgrid(*(self.ticks(*entry) for entry in counts), indexing="ij")
            points = np.tile([a.low + a.length / 2 for a in self.problem.axes], (mesh[0].size, 1))
            for (axis, _), values in zip(counts, mesh, strict=True):
                points[:, axis] = values.ravel()
            self.grids[counts] = self.evaluate(points).reshape(*mesh[0].shape, -1)
        return self.grids[counts][..., field.column]

    def name(self, axis: int) -> str:
        return self.problem.axes[axis].name

    def cuts(
        self, field: Field, axis: int, count: int, *counts: tuple[int, int]
    ) -> tuple[list[str], Array]:
        """Labels and values at `count` places along an axis."""
        # The ends of time are telling; the faces of space mostly repeat the conditions.
        in_time = axis == self.problem.time
        total, chosen = (count, slice(None)) if in_time else (2 * count + 1, slice(1, None, 2))
        decimals = 2 - math.floor(math.log10(self.problem.axes[axis].length / count))
        places = self.ticks(axis, total)[chosen].round(decimals) + 0.0
        labels = [f"{self.name(axis)} = {place:.12g}" for place in places]
        return labels, self.sample(field, (axis, total), *counts)[chosen]

    def draw(self, field: Field, panels: Sequence[Axes]) -> None:
        if len(field.axes) > 2:
            self.slices(field, panels)
        elif len(field.axes) == 2:
            self.map_and_profiles(field, *panels)
        else:
            axis = field.axes[0] if field.axes else 0
            values = self.sample(field, (axis, CURVE_POINTS))
            panels[0].plot(self.ticks(axis, CURVE_POINTS), values, color=INK)
            self.finish_curves(panels[0], self.name(axis), field.name)

    def trajectory(self, first: Field, second: Field, panel: Axes) -> None:
        x, y = (self.sample(field, (0, CURVE_POINTS)) for field in (first, second))
        panel.plot(x, y, color=INK, marker="o", markevery=[0])
        self.finish_curves(panel, first.name, f"{second.name} against {first.name}")
        panel.margins(x=0.05)

    def map_and_profiles(self, field: Field, left: Axes, right: Axes) -> None:
        across, along = field.axes
        values = self.sample(field, (across, MAP_POINTS), (along, MAP_POINTS))
        image = self.show(left, values, across, along, colouring(values))
        left.figure.colorbar(image, ax=left)
        left.set_title(field.name)
        labels, profiles = self.cuts(field, along, PROFILES, (across, CURVE_POINTS))
        colours = matplotlib.colormaps["plasma"](np.linspace(0, 0.85, PROFILES))
        x = self.ticks(across, CURVE_POINTS)
        # On the whole field's scale, so that cuts along its zeros do not magnify the error.
        right.update_datalim([(x[0], values.min()), (x[0], values.max())])
        for label, profile, colour in zip(labels, profiles, colours, strict=True):
            right.plot(x, profile, color=colour, label=label)
        right.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1)
        self.finish_curves(right, self.name(across), field.name)

    def slices(self, field: Field, panels: Sequence[Axes]) -> None:
        across, up, *held, through = field.axes
        counts = (across, SLICE_POINTS), (up, SLICE_POINTS)
        labels, layers = self.cuts(field, through, SLICES, *counts)
        for panel, label, layer in zip(panels, labels, layers, strict=True):
            image = self.show(panel, layer, across, up, colouring(layers))
            panel.set_title(f"{field.name} at {label}")
        middles = ", ".join(f"{self.name(axis)} = {self.ticks(axis, 3)[1]:.4g}" for axis in held)
        panels[0].figure.colorbar(image, ax=panels, label=middles and f"at {middles}", pad=0.02)

    def show(
        self, panel: Axes, values: Array, across: int, up: int, style: Mapping[str, Any]
    ) -> AxesImage:
        x, y = self.problem.axes[across], self.problem.axes[up]
        to_scale = self.problem.time not in (across, up) and 1 / 3 <= x.length / y.length <= 3
        panel.set(xlabel=x.name, ylabel=y.name)
        return panel.imshow(
            values.T,
            origin="lower",
            extent=(x.low, x.high, y.low, y.high),
            aspect="equal" if to_scale else "auto",
            interpolation="bilinear",
            **style,
        )

    @staticmethod
    def finish_curves(panel: Axes, label: str, title: str) -> None:
        panel.set(xlabel=label, title=title, xmargin=0)
        panel.grid()
        panel.locator_params(axis="x", nbins=5)


def colouring(values: Array) -> dict[str, Any]:
    """Red and blue about zero for a field that swings both ways."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
    reach = max(-low, high)
    if min(-low, high) > 0.2 * reach:
        return {"cmap": "RdBu_r", "norm": Normalize(-reach, reach)}
    return {"cmap": "viridis", "norm": Normalize(low, high)}


def fields_of(problem: Problem) -> list[Field]:
    axes = [unknown.axes for unknown in problem.unknowns]
    axes += [tuple(range(len(problem.axes)))] * len(problem.outputs)
    return [
        Field(column, name, tuple(sorted(own, key=lambda axis: axis == problem.time)))
        for column, (name, own) in enumerate(zip(result_names(problem), axes, strict=True))
    ]


def draw_solution(
    problem: Problem, evaluate: Callable[[Array], Array], summary: Mapping[str, Any]
) -> Figure:
    """`evaluate` maps points to the unknowns and outputs."""
    every = sorted(fields_of(problem), key=lambda field: -field.panels)  # wide first, so rows fill
    ends = np.cumsum([field.panels for field in every])
    fields = every[: int((ends <= MOST_PANELS).sum())]
    has_path = len(problem.axes) == 1 and problem.time is not None and len(problem.unknowns) == 2
    count = int(ends[len(fields) - 1]) + has_path
    widest = fields[0].panels
    # Every field's panels stay in one row.
    columns = 4 if count > 6 else widest if widest > 1 else 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    width, height = PANEL_INCHES
    size = max(columns * (width + 0.6 * (widest == 2)), 6.4), max(rows * height, 3.4) + 0.6
    figure = Figure(size, layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    panels = [figure.add_subplot(grid[index]) for index in range(count)]
    painter = Painter(problem, evaluate)
    for field, end in zip(fields, ends, strict=False):
        painter.draw(field, panels[end - field.panels : end])
    if has_path:
        painter.trajectory(fields[0], fields[1], panels[-1])

    estimate = summary["error_estimate"]
    notes = [summary["verdict"]]
    notes += [] if estimate is None else [f"estimated error {estimate:.1e}"]
    notes += [f"{summary['seconds']:.2f} s"]
    notes += [f"{len(fields)} of {len(every)} columns shown"] * (len(fields) < len(every))
    figure.suptitle(problem.name, fontsize=14, fontweight="bold")
    figure.supxlabel("  ·  ".join(notes), fontsize=10, color=VERDICT_COLOURS[summary["verdict"]])
    return figure


def png_of(draw: Callable[[], Figure]) -> bytes:
    picture = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        draw().savefig(picture, format="png", dpi=130)
    return picture.getvalue()


def solution_png(problem: Problem, model: Model, summary: Mapping[str, Any]) -> bytes:
    return png_of(
        lambda: draw_solution(problem, lambda at: predict_values(problem, model, at), summary)
    )
