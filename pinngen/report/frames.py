"""Frames that a page can play: fields sampled along time, range parameters and a third axis."""

import base64
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np

from pinngen.report.fields import Field, grid_points, space_axes, ticks
from pinngen.report.picture import colouring, middles, titled, value_range
from pinngen.report.planes import Plane, greek

MOST_VALUES, MOST_FIELDS, MOST_SLIDERS = 300_000, 6, 3
FEWEST_STOPS, MOST_STOPS = 5, 61
LINE_POINTS, IMAGE_PIXELS = 301, 80
GAP = 2**16 - 1  # values are stored as 16-bit steps, and this one marks the outside


def split_axes(field: Field) -> tuple[list[int], list[int]]:
    """The axes that a frame shows, and the others."""
    shown = [axis for axis in field.axes if axis in space_axes(field.problem)][:2]
    shown = shown or [field.axes[0]]
    rest = [axis for axis in field.axes if axis not in shown]
    return shown, sorted(rest, key=lambda axis: axis in space_axes(field.problem))


def films_of(fields: Sequence[Field]) -> list[dict[str, Any]]:
    moving = [field for field in fields if split_axes(field)[1]][:MOST_FIELDS]
    counts = [stops_for(field, MOST_VALUES // len(moving)) for field in moving]
    return [film_of(field, min(counts)) for field in moving]  # they share their sliders


def stops_for(field: Field, budget: int) -> int:
    """An odd number, so that one is in the middle."""
    shown, rest = split_axes(field)
    frames = budget / (LINE_POINTS if len(shown) == 1 else IMAGE_PIXELS**2)
    return int(np.clip(frames ** (1 / min(len(rest), MOST_SLIDERS)), FEWEST_STOPS, MOST_STOPS)) | 1


def film_of(field: Field, count: int) -> dict[str, Any]:
    problem, (shown, rest) = field.problem, split_axes(field)
    moved = rest[:MOST_SLIDERS]
    stops = {axis: ticks(problem, axis, count) for axis in moved}
    film: dict[str, Any]
    if len(shown) == 1:
        line, x = problem.axes[shown[0]], ticks(problem, shown[0], field.count(LINE_POINTS))
        values = field.values(grid_points(problem, stops | {shown[0]: x}))
        film = {"labels": [greek(line.name), titled(field)], "extent": [line.low, line.high]}
        low, high = value_range(values)
    else:
        plane = Plane(problem, *shown)
        values = field.values(*plane.pixels(field.count(IMAGE_PIXELS), stops))
        style = colouring(values)
        colours = matplotlib.colormaps[style["cmap"]](range(256), bytes=True).tolist()
        film = {"labels": plane.labels, "extent": plane.extent, "colours": colours}
        film |= {"aspect": plane.aspect}
        low, high = style["norm"].vmin, style["norm"].vmax
    steps = np.nan_to_num(((values - low) / (high - low) * (GAP - 1)).round(), nan=GAP)
    sliders = [
        {"name": greek(problem.axes[a].name), "stops": stops[a].tolist(), "time": a == problem.time}
        for a in moved
    ]
    return film | {
        "title": titled(field, middles(field, rest[MOST_SLIDERS:])),
        "range": [low, high],
        "side": values.shape[-1],
        "sliders": sliders,
        "steps": base64.b64encode(steps.astype("<u2").tobytes()).decode(),
    }
