"""What the methods on the weak form share: how they start, and when they leave to collocation."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.assembly.weak.space import Space
from pinngen.runtime.assembly.weak.system import WeakSystem
from pinngen.runtime.assembly.weak.tangent import Tangent
from pinngen.runtime.control.session import Session
from pinngen.runtime.control.stops import Ending, Stop
from pinngen.runtime.methods.weak.tails import DEGREES
from pinngen.runtime.solve.discrete import lean_arithmetic
from pinngen.runtime.solve.driver import Adaptive, adapt
from pinngen.runtime.solve.refining import offer_constant
from pinngen.runtime.space.trees.partition import UnsuitedError
from pinngen.runtime.space.trees.shape import Shape
from pinngen.runtime.space.trees.tree import NONE, Array

JUMP = 1e-2  # of a field's scale: a wall's value that even a tiny piece misses by this has a jump
NEAR_ROUNDING = 1e-9  # below this error, collocation's QR may keep more digits


def climb_weakly(session: Session, method: Callable[[Session], Adaptive]) -> Ending:
    offer_constant(session)
    try:
        with lean_arithmetic(session.problem), np.errstate(all="ignore"):
            ending = adapt(session, method(session))
    except UnsuitedError:
        return Stop.PASSED_ON(text="")
    assert session.best
    accuracy = session.best.accuracy
    # Least squares would answer a corner with a smooth and wrong field, and take long over it.
    usable = accuracy.verdict(1.0) != "failed" and accuracy.estimate > NEAR_ROUNDING
    spent = ending.stop in (Stop.TOO_COSTLY, Stop.TOO_LARGE)
    return replace(ending, final=ending.final or spent or (usable and ending.stop is not Stop.PASSED_ON))


def first_degree(shape: Shape, target: float) -> int:
    digits = -math.log10(target)
    if len(shape.axes) == 3:
        return 3 if digits < 4 else 4
    return 4 if digits < 4.5 else 6 if digits < 9 else 8


def highest_degree(shape: Shape, target: float) -> int:
    ladder = DEGREES[len(shape.axes)]
    wanted = (2.5 if len(shape.axes) == 3 else 3.5) - math.log10(target) * (0.7 if len(shape.axes) == 3 else 1)
    return int(ladder[min(int(ladder.searchsorted(wanted)), len(ladder) - 1)])


def describe_tree(space: Space) -> str:
    low, high = space.parts.degree.min(), space.parts.degree.max()
    return f"{len(space.parts.degree):,} cells of degree {low}" + f" to {high}" * int(high > low)


def check_cover(system: WeakSystem, tangent: Tangent) -> None:
    """On an axis of revolution, a wall has no area and needs no condition."""
    parts, shape = system.space.parts, system.shape
    conducts = np.tile(np.equal(system.roles, "diffused"), (len(parts.axis), 1))
    if shape.problem.coordinates != "cartesian":
        at = parts.faces.lows[np.arange(len(parts.axis)), parts.axis]
        conducts &= (parts.curved | (abs(np.sin(at)) > 1e-12))[:, None]
    system.walls.check_cover(conducts)


def jump_pieces(system: WeakSystem, point: Tensor, scales: Tensor, tolerance: float) -> Array:
    """The tiny pieces at which the values on the walls jump, as at the ends of a moving lid. A
    pressure has no finite mean square round such a point, so its error is given outside them."""
    parts = system.space.parts
    tiny = parts.pieces.measure < tolerance**2 * parts.pieces.measure.sum()
    if "multiplier" not in system.roles or not tiny.any():
        return np.zeros(0, int)
    sides, held = system.layout.sides, system.held.gather(1, system.layout.slots.expand(len(point), -1))
    missed = ((system.layout.derived(point)[1] * held).abs() > JUMP * scales[:, None]).any(dim=0)
    pieces = np.unique(parts.sides.ravel()[sides[missed.cpu().numpy() & (sides != NONE)]])
    return np.asarray(pieces[tiny[pieces]])
