"""Halves the cells in which a mode could be missing or far off, with no sign of that in others."""

import numpy as np

from pinngen.runtime.assembly.weak.integrands import Slot
from pinngen.runtime.assembly.weak.tangent import Tangent
from pinngen.runtime.space.trees.meshing import Marks, refined
from pinngen.runtime.space.trees.tree import Array, Tree

RADIANS_PER_DEGREE = 1.0  # across a piece; polynomials follow waves up to about twice this


def revealing(tangent: Tangent, lowest_degree: int) -> Tree | None:
    """A finer tree, if this one needs it."""
    space, parts = tangent.space, tangent.space.parts
    coarse = too_wide_for_waves(tangent)
    own = np.flatnonzero(coarse.any(axis=1))
    cells, first = np.unique(parts.cell[own], return_index=True)
    if not len(own := own[first]):
        return None
    ends, levels = np.zeros((len(own), space.axes, 2), bool), np.ones(len(own), int)
    marks = Marks(cells, parts.degree[own], coarse[own], ends, levels)
    finer = refined(space.shape, space.tree, marks, lowest_degree)
    return finer if len(finer) > len(space.tree) else None


def too_wide_for_waves(tangent: Tangent) -> Array:
    """`(pieces, axes)`."""
    parts, fields = tangent.space.parts, range(tangent.space.shape.fields)
    pulls = np.stack([tangent.mean(Slot(field), Slot(field)) for field in fields])
    squares = np.nan_to_num(-pulls[..., None] / tangent.diffusivities, posinf=0.0).clip(0)
    radians = np.sqrt(squares.max(axis=0)) * parts.pieces.widths
    return np.asarray(radians > RADIANS_PER_DEGREE * parts.degree[:, None])
