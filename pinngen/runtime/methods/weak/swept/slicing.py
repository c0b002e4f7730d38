"""A problem at one value of its range parameter, and a model over all of them."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any, Self

import torch

from pinngen.runtime.problem.boxes import Boxes
from pinngen.runtime.problem.records import (
    Balance,
    Formula,
    Integral,
    Jacobian,
    Jet,
    Normal,
    Problem,
    Term,
    Unknown,
    Wall,
    WeakForm,
)
from pinngen.runtime.space.trees.model import Epoch, TreeModel

HOLD_JETS = Balance, Formula, Integral, Jacobian, Normal, Term, Unknown, Wall, WeakForm


def sliced(problem: Problem, value: float) -> Problem:
    """The last axis becomes a constant of the same name. Only what a solve needs is kept."""
    *axes, swept = problem.axes

    def without_axis(part: Any) -> Any:
        if isinstance(part, Jet):
            return replace(part, orders=part.orders[:-1])
        if isinstance(part, tuple):
            return tuple(map(without_axis, part))
        if not isinstance(part, HOLD_JETS):
            return part
        own = {entry.name: without_axis(getattr(part, entry.name)) for entry in fields(part)}
        for name in own.keys() & {"free", "axes"}:
            own[name] = tuple(axis for axis in own[name] if axis < len(axes))
        return replace(part, **own)

    kept = {name: without_axis(getattr(problem, name)) for name in ("unknowns", "terms", "weak")}
    constants = {**problem.constants, swept.name: value}
    bare = replace(problem, trials=(), flux_terms=(), outputs={}, exact={}, columns={})
    return replace(bare, axes=tuple(axes), constants=constants, **kept)


def as_time(problem: Problem) -> Problem:
    return replace(problem, time=len(problem.axes) - 1)


class SweptTreeModel(TreeModel, kind="SweptTreeModel"):
    """Its epochs and windows lie along the parameter."""

    def __init__(self, problem: Problem, epochs: Sequence[Epoch], roughness: float = 0.0) -> None:
        super().__init__(as_time(problem), epochs, roughness)

    def cells(self, problem: Problem) -> Boxes:
        return super().cells(as_time(problem))

    @classmethod
    def random(cls, problem: Problem, generator: torch.Generator) -> Self:
        return super().random(as_time(problem), generator)
