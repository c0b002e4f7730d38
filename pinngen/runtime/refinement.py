"""Reads from a solution's highest-degree weights where its mesh is too coarse or too fine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from torch import Tensor

from pinngen.runtime.basis import Reals
from pinngen.runtime.features import Patch
from pinngen.runtime.mesh import Line, Mesh
from pinngen.runtime.problem import Axis

# The estimate's solve drops this many degrees: two, since even and odd ones decay separately.
SHADOW_DROP = 2
# Segments this far below the worst wait, as their error may only be its echo.
MARKED_SHARE = 0.03
MERGE_MARGIN = 0.05
MOST_FEATURES_PER_CELL = 1400


@dataclass(frozen=True)
class Tail:
    """Per segment of one axis."""

    size: Reals  # of the two highest degrees, relative to the unknowns' scales
    decay: Reals  # against the two below
    lean: Reals  # -1 or 1 if the roughness is at the left or right end


def measure_tails(patch: Patch, scales: Tensor, mesh: Mesh) -> list[Tail]:
    relative = [function.normalised() / s for function, s in zip(patch, scales, strict=True)]
    tails = []
    for axis, line in enumerate(mesh):
        parts = [
            weights.movedim((2 * axis, 2 * axis + 1), (0, 1))[:, -4:].reshape(line.segments, 4, -1)
            for weights in relative
            if weights.shape[2 * axis + 1] > 1
        ]
        products = np.zeros((line.segments, 4, 4))
        for part in parts:
            products += (part @ part.mT).cpu().numpy()
        squares = products.diagonal(0, 1, 2) + 1e-300
        top = squares[:, 2:].sum(axis=1)
        # Legendre weights keep their sign for a singularity on the right, and alternate for left.
        lean = products.diagonal(1, 1, 2).sum(1) / np.sqrt(squares[:, 1:].sum(1))
        lean /= np.sqrt(squares[:, :-1].sum(1))
        tails.append(Tail(np.sqrt(top), np.sqrt(top / squares[:, :2].sum(axis=1)), lean))
    return tails


def lowest_degree(order: int) -> int:
    return max(5, 2 * order - 1 + SHADOW_DROP)


def highest_degree(axes: int, unknowns: int, order: int, target: float) -> int:
    """Higher degrees pay for more digits, until a cell's dense block grows too dear."""
    wanted = {1: 18.0, 2: 3.5 - math.log10(target)}.get(axes, 2.5 - math.log10(target))
    affordable = (MOST_FEATURES_PER_CELL / unknowns) ** (1 / axes) - 1
    return max(lowest_degree(order) + 1, int(min(wanted + max(order - 2, 0), affordable, 18)))


def first_line(axis: Axis, degree: int) -> Line:
    inner = sorted({value for value in axis.breaks if axis.low < value < axis.high})
    return Line((axis.low, *inner, axis.high), degree, axis.periodic)


def narrowest(line: Line) -> float:
    """Below this width, a segment's points are no longer distinct enough in float64."""
    return 1e-12 * max(abs(line.edges[0]), abs(line.edges[-1]))


def refine_line(line: Line, tail: Tail, threshold: float, target: float, highest: int) -> Line:
    """Raise the degree if that should reach the target, and else split the marked segments."""
    marked = tail.size > threshold
    if not marked.any():
        return line
    steps = np.log(target / tail.size[marked]) / np.log(tail.decay[marked].clip(1e-3, 0.9))
    needed = line.degree + math.ceil(2 * steps.max()) + 1
    if line.degree < highest:
        # Decay at a low degree is a poor guide, so the first rise comes before any split.
        return replace(line, degree=min(needed, highest))
    cuts: list[float] = []
    for segment in np.flatnonzero(marked & (line.widths > 16 * narrowest(line))):
        fractions = [0.5]
        if abs(tail.lean[segment]) > 0.8 and tail.decay[segment] > 0.25:
            fractions = [1 / 4, 1 / 16] if tail.size[segment] > 30 * target else [1 / 4]
            fractions = [1 - f for f in fractions] if tail.lean[segment] > 0 else fractions
        cuts += [float(line.starts[segment] + f * line.widths[segment]) for f in fractions]
    return replace(line, edges=tuple(sorted([*line.edges, *cuts])))


def coarsen_line(
    patch: Patch, scales: Tensor, mesh: Mesh, axis: int, target: float, keep: Sequence[float]
) -> Line:
    """Merge neighbouring segments where one would be well within the target."""
    line = mesh[axis]
    loss = np.full(line.segments + 1, np.inf)  # of removing each edge
    for first in (1, 2)[: line.segments - 1]:
        removed = np.arange(first, line.segments, 2)
        edges = tuple(np.delete(line.edges, removed).tolist())
        merged = Line(edges, line.degree - SHADOW_DROP, line.periodic)
        squares = np.zeros(line.segments)
        for function, scale in zip(patch, scales, strict=True):
            if function.mesh[axis].degree:
                other = (*function.mesh[:axis], merged, *function.mesh[axis + 1 :])
                lost = function.minus(function.refitted(other)).normalised() / scale
                squares += lost.movedim(2 * axis, 0).flatten(1).square().sum(dim=1).cpu().numpy()
        loss[removed] = np.sqrt(squares[removed - 1] + squares[removed])
    kept = [line.edges[0]]
    for (before, edge), lost in zip(pairwise(line.edges), loss[1:], strict=True):
        if lost > MERGE_MARGIN * target or kept[-1] != before or edge in keep:
            kept.append(edge)
    return replace(line, edges=tuple(kept))
