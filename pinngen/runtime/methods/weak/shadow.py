"""The same solve with one degree less, and where the distance between the two comes from."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.methods.weak.fields import levelled, mean_squares
from pinngen.runtime.methods.weak.stationary import Linearised
from pinngen.runtime.methods.weak.tails import by_piece, lowered
from pinngen.runtime.space.trees.tree import Array


@dataclass(frozen=True)
class Shadow:
    point: Tensor
    blame: Array  # each piece's share of the squared distance, wherever that shows
    doubt: float  # the same distance for the response to an arbitrary source, against its size

    @classmethod
    def of(cls, model: Linearised, point: Tensor, source: Tensor | None, counted: Tensor, sloped: bool) -> "Shadow":
        """Only the weights that are `counted` count. With `sloped`, slopes matter too."""
        equations, space = model.equations, model.equations.space
        kept = lowered(space)
        solver = model.solver_for(equations.pattern_of(equations.system.free & kept))
        lower = point * space.tensor(kept)
        for _ in range(1 + equations.system.regularised):
            lower = lower - model.solve(model.residual(lower), solver)
        lower, doubt = levelled(space, lower), 0.0
        gap, rows = (point - lower) * counted, model.residual(lower)
        blame = blamed(model, gap, rows)
        if sloped:
            energy = abs(by_piece(space, ((point - lower) * rows / model.unit_rows).sum(dim=0)))
            blame = (blame + energy / (energy.sum() or 1.0)) / 2
        if source is not None:
            fine, coarse = (model.solve(source, own) for own in (model.solver, solver))
            felt = counted * (model.inertia != 0)
            doubt = equations.joint_length((fine - coarse) * felt) / equations.joint_length(fine * felt)
            if doubt > MOST_DOUBT:
                blame = (blame + blamed(model, (fine - coarse) * felt, model.product(coarse) - source)) / 2
        return cls(lower, blame, doubt if math.isfinite(doubt) else math.inf)


MOST_DOUBT = 0.2  # a soft mode that the mesh does not resolve could overturn any estimate


def blamed(model: Linearised, gap: Tensor, rows: Tensor) -> Array:
    """The gap's mean square is the rows that its coarser end leaves, weighted by an adjoint. What
    lies in the walls' own values leaves no rows, and is put where it shows."""
    equations, space = model.equations, model.equations.space
    aim = equations.without_levels(gap.clone()) * equations.row_weights**2
    adjoint = model.solver(aim[None], transposed=True)[0]
    parts = abs(by_piece(space, (adjoint * rows).sum(dim=0)))
    degrees, tops = space.weight_degrees
    local = by_piece(space, (aim * gap).sum(dim=0) * space.tensor(degrees == tops))
    found = np.nan_to_num(np.maximum(parts, local))
    return np.asarray(found / (found.sum() or 1.0))
