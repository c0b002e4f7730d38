"""What the highest weights in each piece say: how large the error is, and how best to refine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.assembly.weak.space import Space
from pinngen.runtime.space.trees.meshing import Marks
from pinngen.runtime.space.trees.polynomials import exponents
from pinngen.runtime.space.trees.tree import Array

# By the number of axes. Each degree in use is a further batch, so there are few.
DEGREES = {2: np.array([2, 3, 4, 6, 8, 11, 14]), 3: np.array([2, 3, 4, 5, 6, 8, 10])}
HIGHEST_CUT = {2: 11, 3: 8}  # beyond this, a cut piece's polynomials cannot be told apart
SMOOTH = 0.36  # a decay with each degree below which a higher one pays more than smaller cells
SMOOTH_AT_CORNERS = 0.2
MOST_RUNGS = 2  # of `DEGREES`, in one round
SPLIT_SHARE = 0.3  # of the axis that holds most of a tail
LEANING = 0.12  # how far to one end a tail lies, for a singularity there
GAIN_PER_LEVEL, MOST_LEVELS = 5.0, {2: 6, 3: 3}


@dataclass(frozen=True)
class Tails:
    """For each piece, against the fields' scales."""

    top: Array  # the part of the domain's mean square that lies in the highest degree
    following: Array  # what the next degree should hold, by those below it
    decay: Array  # with each degree
    along: Array  # (pieces, axes): how the two highest degrees are shared among the axes
    leaning: Array  # the same: towards which end they lie, from -1 to 1

    @classmethod
    def of(cls, space: Space, weights: Tensor, scales: Tensor) -> "Tails":
        """For `(..., fields, weights)`, with the mean over the leading axes."""
        count, roles = len(space.piece_modes), space.shape.form.roles
        scaled = (weights / scales[:, None]).reshape(-1, *weights.shape[-2:]).cpu().numpy()
        shells, (along, leaning) = np.zeros((4, count)), np.zeros((2, count, space.axes))
        for group in space.groups:
            start, orders = space.piece_starts[group.pieces[0]], exponents(group.degree, space.axes)
            own = scaled[..., start : start + len(group.pieces) * group.modes]
            own = own.reshape(*own.shape[:2], len(group.pieces), group.modes)
            for field, role in enumerate(roles):
                # A multiplier has a degree less, and its lowest is no sign of smoothness.
                below, values = group.degree - (role == "multiplier") - orders.sum(axis=1), own[:, field]
                squares, high = np.square(values).mean(axis=0), (below == 0) | (below == 1)
                shells[:, group.pieces] += ((below == np.c_[0:4]) & orders.any(axis=1)) @ squares.T
                along[group.pieces] += squares @ (orders * high[:, None]) ** 2
                raised = (orders[:, None, None] + np.eye(space.axes, dtype=int)[:, None] == orders).all(axis=3)
                lower, axis, upper = np.nonzero(raised & (below == 1)[:, None, None])
                products = (values[..., lower] * values[..., upper]).mean(axis=0)
                leaning[group.pieces] += products @ np.eye(space.axes)[axis]
        top, second, third, fourth = shells + 1e-300
        ratio = np.where(fourth > 1e-300, (top + second) / (third + fourth), top / third)
        decay = np.minimum(ratio, 1.0) ** 0.25
        shares = space.parts.pieces.measure / space.parts.pieces.measure.sum()
        following = np.maximum(top * decay**2, second * decay**4)
        leaning /= (top + second)[:, None]
        return cls(shares * top, shares * following, decay, along, leaning)

    def marks(self, space: Space, excess: Array, planes: Sequence[Array], highest: int) -> Marks:
        """For the pieces whose error is above what is wanted, by these factors."""
        parts, tree, axes = space.parts, space.tree, space.axes
        order = np.flatnonzero(excess > 1)
        order = order[np.argsort(-excess[order])]
        cells, first = np.unique(parts.cell[order], return_index=True)
        own, ladder = order[first], DEGREES[axes]
        ends = np.array([[np.isin(e[cells, a], planes[a]) for a in range(axes)] for e in (tree.lows, tree.highs)])
        leaning, decay, degree = self.leaning[own].T, self.decay[own], parts.degree[own]
        towards = np.where(abs(leaning) > LEANING, (leaning > 0) * 1 * ends[1] - (leaning < 0) * 1 * ends[0], 0).T
        split = self.along[own] >= SPLIT_SHARE * self.along[own].max(axis=1, keepdims=True)
        cornered = (split & (towards != 0)).sum(axis=1) > 1
        top = np.where(parts.pieces.whole[own], highest, min(highest, HIGHEST_CUT[axes]))
        smooth = (decay < np.where(cornered, SMOOTH_AT_CORNERS, SMOOTH)) & (degree < top)
        wanted = degree + np.log(excess[own]) / -np.log(decay.clip(1e-3, 0.9))
        rung = np.minimum(ladder.searchsorted(wanted), ladder.searchsorted(degree) + MOST_RUNGS)
        raised = np.minimum(ladder[rung.clip(max=len(ladder) - 1)], top)
        levels = np.ceil(np.log(excess[own]) / np.log(GAIN_PER_LEVEL)).clip(1, MOST_LEVELS[axes])
        levels = np.where(cornered, levels, 1).astype(int)
        towards *= (decay > SMOOTH_AT_CORNERS)[:, None] & (cornered | (decay > 1.5 * SMOOTH))[:, None]
        return Marks(cells, np.where(smooth, raised, degree), split & ~smooth[:, None], towards, levels)


def by_piece(space: Space, values: Tensor) -> Array:
    """Sums over the weights. A face's go to its pieces, and mostly to one of a lower degree."""
    parts, numbers = space.parts, values.cpu().numpy()
    faces = np.add.reduceat(numbers[space.inner : -1], space.face_starts - space.inner)
    degrees = np.append(parts.degree, 99)[parts.sides]
    claims = degrees == degrees.min(axis=1, keepdims=True)
    shared = (claims * (faces / claims.sum(axis=1))[:, None])[claims]
    own = np.bincount(space.piece_of_weight, numbers[: space.inner])
    return np.asarray(own + np.bincount(parts.sides[claims], shared, len(own)))


def threshold_for(squares: Array, allowed: float) -> float:
    """The largest of some squared errors that may stay, if together those may be `allowed`."""
    rising = np.sort(squares)
    # Those above it are taken to fall to it.
    totals = rising.cumsum() + rising * np.arange(len(rising))[::-1]
    kept = int(totals.searchsorted(allowed))
    return float((allowed - rising[:kept].sum()) / max(len(rising) - kept, 1))


def lowered(space: Space) -> Array:
    """Which weights a space of one degree less would have, for each field."""
    degrees, tops = space.weight_degrees
    floors = np.concatenate([np.ones(space.inner), (1 - space.drop * ~space.parts.curved).repeat(space.face_modes), [0]])
    multipliers = np.equal(space.shape.form.roles, "multiplier")[:, None]
    return np.asarray(degrees <= tops - floors - multipliers)


def is_finite(weights: Tensor) -> bool:
    return bool(torch.isfinite(weights.sum()))
