"""Points in the box, and on the place where a term holds."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pinngen.runtime.formulas import apply_formula, pinned
from pinngen.runtime.problem import Axis, Problem, Term


def sample_box(axes: Sequence[Axis], count: int, generator: torch.Generator) -> Tensor:
    """A Latin hypercube: random, but evenly spread along every axis."""

    def uniform() -> Tensor:
        shape = count, len(axes)
        return torch.rand(shape, generator=generator, dtype=torch.float64, device=generator.device)

    return scale_to_box(axes, (uniform().argsort(dim=0) + uniform()) / count)


def scale_to_box(axes: Sequence[Axis], unit_points: Tensor) -> Tensor:
    low = unit_points.new_tensor([axis.low for axis in axes])
    return low + unit_points * unit_points.new_tensor([axis.length for axis in axes])


def restrict_to_term(problem: Problem, term: Term, points: Tensor) -> Tensor:
    """Points of the box moved onto the term's place, less those where it does not hold."""
    points = pinned(points if term.free else points[:1], term.fixed)
    return points[apply_formula(problem, term.where, points, {})] if term.where else points


def sample_term(problem: Problem, term: Term, count: int, generator: torch.Generator) -> Tensor:
    """At most `count` points where the term holds."""
    return restrict_to_term(problem, term, sample_box(problem.axes, count, generator))
