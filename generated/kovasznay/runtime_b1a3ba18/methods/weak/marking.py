"""Chooses for each piece between a higher degree, halving, and grading towards a corner."""

import math
from itertools import combinations

import numpy as np

from ...assembly.weak.space import Space
from ...methods.weak.tails import Tails
from ...space.trees.meshing import (
    GRADING,
    SMALLEST,
    Marks,
    first_tree,
    planes_of,
    refined,
)
from ...space.trees.shape import Shape
from ...space.trees.tree import Array, Tree

# By the number of axes. Each degree in use is a further batch, so there are few.
DEGREES = {2: np.array([4, 6, 8, 11, 14]), 3: np.array([4, 5, 6, 8, 10])}
DIGITS_AT_DEGREE = {2: (4.5, 9.0), 3: (5.0,)}  # from which the first tree has the next degree
HIGHEST_CUT = {2: 11, 3: 8}  # beyond this, a cut piece's polynomials cannot be told apart
SMOOTH = {
    2: 0.45,
    3: 0.6,
}  # a decay with each degree below which a higher one pays more than smaller cells
MOST_RUNGS = 2  # of `DEGREES`, in one round
SPLIT_SHARE, CORNER_SHARE = 0.3, 0.1  # of the axis that holds most of a tail
LEANING = 0.12  # how far to one end a tail lies, for a singularity there
GAIN_PER_LEVEL, MOST_LEVELS = {2: 2.4, 3: 5.0}, {2: 10, 3: 3}
BENT_EXCESS = 8.0
INNER, NATURAL, HELD, OTHER = range(4)  # a cell's side: on no plane, or on which kind


class Marking:
    def __init__(self, shape: Shape, target: float, only_degree: int | None = None) -> None:
        self.shape, self.planes, self.axes = shape, planes_of(shape), len(shape.axes)
        self.ladder, digits = DEGREES[self.axes], -math.log10(target)
        self.first = int(self.ladder[np.searchsorted(DIGITS_AT_DEGREE[self.axes], digits)])
        wanted = 3.5 + digits if self.axes == 2 else 2.5 + 0.7 * digits
        self.highest = int(self.rung_at(wanted))
        if only_degree:
            self.ladder, self.first, self.highest = (
                np.array([only_degree]),
                only_degree,
                only_degree,
            )

    def rung_at(self, degrees: Array | float) -> Array:
        return np.asarray(self.ladder[self.ladder[:-1].searchsorted(degrees)])

    def first_tree(self) -> Tree:
        return first_tree(self.shape, self.planes, self.first)

    def side_kinds(self, space: Space) -> Array:
        """`(pieces, axes, ends)`."""
        parts, tree, walls = space.parts, space.tree, self.shape.form.walls
        ends = np.stack([tree.lows[parts.cell], tree.highs[parts.cell]], axis=2)
        kinds = OTHER * np.stack(
            [np.isin(ends[:, a], self.planes[a]) for a in range(self.axes)], axis=1
        )
        faces = np.flatnonzero(parts.outer & ~parts.curved)
        held = np.array([*(bool(wall.value) for wall in walls), False])[parts.walls[faces]].any(
            axis=1
        )
        sides = parts.sides[faces]
        kinds[sides.max(axis=1), parts.axis[faces], sides.argmin(axis=1)] = np.where(
            held, HELD, NATURAL
        )
        return np.asarray(kinds)

    def sharp_corners(self, space: Space) -> Array:
        """`(pieces, axes, axes)`: whether two sides meet where a singularity is likely."""
        kinds = self.side_kinds(space)
        one, other = kinds[:, :, None, :, None], kinds[:, None, :, None]
        sharp = (one != INNER) & (other != INNER) & ((one != other) | (one == OTHER))
        return np.asarray(sharp.any(axis=(3, 4)) & ~np.eye(self.axes, dtype=bool))

    def refined(self, space: Space, tails: Tails, held: Array, caused: Array) -> Tree:
        """Where pieces hold or cause more error than is wanted, by these factors."""
        parts, excess = space.parts, np.maximum(held, caused)
        order = np.flatnonzero(excess > 1)
        order = order[np.argsort(-excess[order])]
        cells, first = np.unique(parts.cell[order], return_index=True)
        own = order[first]
        kinds, decay, degree = self.side_kinds(space)[own], tails.decay[own], parts.degree[own]
        leaning = np.sign(tails.leaning[own]) * (abs(tails.leaning[own]) > LEANING)
        shares = tails.along[own] / tails.along[own].max(axis=1, keepdims=True).clip(1e-300)
        across = shares / (parts.pieces.widths[own] / self.shape.lengths.max())
        # A smooth part may hide a singularity's slow decay, but not the error that it spreads. Two
        # walls of one kind at a right angle hardly make one.
        corners = np.zeros(kinds.shape, bool)
        for a, b in combinations(range(self.axes), 2):
            one, other = kinds[:, a, :, None], kinds[:, b, None]
            sharp = ((one != other) | (one == OTHER)) & (caused > held)[own, None, None]
            found = (one != INNER) & (other != INNER) & (sharp | (decay > SMOOTH[2])[:, None, None])
            if self.axes == 3:  # nothing varies fast along a singular edge
                found &= (across[:, [a, b]].min(axis=1) > CORNER_SHARE * across.max(axis=1))[
                    :, None, None
                ]
            corners[:, a] |= found.any(axis=2)
            corners[:, b] |= found.any(axis=1)
        if self.shape.problem.coordinates != "cartesian":  # on the axis, a whole side is one point
            on_axis = (space.tree.lows[cells] == 0) & (kinds[..., 0] == NATURAL)
            corners[..., 0] |= (
                on_axis & (leaning < 0) & (shares > SPLIT_SHARE) & (decay > SMOOTH[2] / 2)[:, None]
            )
        cornered = np.asarray(corners.any(axis=(1, 2)))
        layers = (
            (kinds != INNER)
            & (leaning[..., None] == [-1, 1])
            & (decay > 1.5 * SMOOTH[2])[:, None, None]
        )
        ends = np.where(cornered[:, None, None], corners, layers)
        ends &= ~ends.all(axis=2, keepdims=True) | (leaning[..., None] != [1, -1])
        top = np.where(
            parts.pieces.whole[own], self.highest, min(self.highest, HIGHEST_CUT[self.axes])
        )
        # A wall's curve sets a length of its own, which the weights of a large piece hide.
        bent = ~parts.pieces.whole[own] & (caused[own] > BENT_EXCESS)
        smooth = (decay < SMOOTH[self.axes]) & ~cornered & (degree < top) & ~bent
        halve = (shares >= SPLIT_SHARE) & ~(smooth | cornered)[:, None]
        ends &= (halve | cornered[:, None])[..., None]
        # The error that a piece causes falls twice as fast as that which it holds.
        wanted = degree + np.log(np.maximum(held, np.sqrt(caused))[own]) / -np.log(
            decay.clip(1e-3, 0.9)
        )
        limit = self.ladder[
            (self.ladder.searchsorted(degree) + MOST_RUNGS).clip(max=len(self.ladder) - 1)
        ]
        raised = np.where(smooth, np.minimum(self.rung_at(wanted), np.minimum(limit, top)), degree)
        levels = np.ceil(np.log(excess[own]) / np.log(GAIN_PER_LEVEL[self.axes])).astype(int)
        levels = np.where(cornered, levels.clip(1, MOST_LEVELS[self.axes]), 1)
        return refined(
            self.shape, space.tree, Marks(cells, raised, halve, ends, levels), self.ladder[0]
        )


def at_limit(space: Space) -> Array:
    """The pieces whose cells can be cut no further."""
    widths = space.tree.widths[space.parts.cell] / space.shape.lengths
    return np.asarray((widths * GRADING[space.axes] <= SMALLEST).any(axis=1))


def excesses(squares: Array, caused: Array, wanted: float) -> tuple[Array, Array]:
    """By what factors the errors that pieces hold and cause must fall. The first add up in
    squares, and the second plainly."""
    return np.sqrt(squares / threshold_for(squares, wanted**2)), caused / threshold_for(
        caused, wanted
    )


def threshold_for(errors: Array, allowed: float) -> float:
    """The largest of some errors that may stay, if their sum may be `allowed`."""
    rising = np.sort(errors)
    # Those above it are taken to fall to it.
    totals = rising.cumsum() + rising * np.arange(len(rising))[::-1]
    kept = int(totals.searchsorted(allowed))
    return (
        float(allowed - rising[:kept].sum()) / (len(rising) - kept)
        if kept < len(rising)
        else math.inf
    )
