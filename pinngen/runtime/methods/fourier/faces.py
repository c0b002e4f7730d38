"""Reads the conditions on a box's faces: their kind, and a polynomial that carries their data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from pinngen.runtime.control.accuracy import ROUNDING
from pinngen.runtime.methods.fourier.matrices import UnsuitedError
from pinngen.runtime.methods.fourier.walls import HELD, Walls, applied
from pinngen.runtime.problem.boxes import all_pairings
from pinngen.runtime.problem.formulas import linearise
from pinngen.runtime.problem.records import Axis, Input, Problem, Term
from pinngen.runtime.space.basis import Reals, gauss_rule, unit_legendre

MOST_LIFT_DEGREE = 2  # along each axis, which suffices for any constants at its two ends
FIT_ROUNDING = 20 * ROUNDING  # that a least-squares fit of some hundred rows leaves
FACE_POINTS = 7  # along each axis of a face; the compiler admits only data of a lower degree


@dataclass(frozen=True)
class Lift:
    """A steady polynomial for each unknown that meets the walls' conditions. The modes hold the
    rest, whose conditions have no data."""

    axes: tuple[Axis, ...]
    table: Tensor  # `(unknowns, *degrees)`, of Legendre polynomials with a mean square of one

    def at(self, lines: Sequence[Tensor], orders: Sequence[int] = ()) -> Tensor:
        """Each unknown's, or a derivative, where the lines of coordinates cross."""
        found = self.table
        for index, (axis, line) in enumerate(zip(self.axes, lines, strict=True)):
            order, count = orders[index] if orders else 0, found.shape[index + 1]
            matrix = polynomials(axis, line.cpu().numpy().ravel(), count, order)
            found = applied(found.new_tensor(matrix), found, index - len(lines))
        return found


class Face:
    """One unknown's condition on one face, at some points there."""

    def __init__(self, problem: Problem, time: int, term: Term, like: Tensor) -> None:
        ((self.axis, at),), jets = term.fixed, term.residual.jets
        self.unknown, self.high = jets[0].unknown, at > problem.axes[self.axis].low
        self.space = {n: axis for n, axis in enumerate(problem.axes) if n != time}
        shares = (np.array(gauss_rule(FACE_POINTS)[0]) + 1) / 2
        self.lines = [axis.low + axis.length * shares for axis in problem.axes]
        self.lines[self.axis], self.lines[time] = np.array([at]), self.lines[time][:1]
        points = like.new_tensor(all_pairings(self.lines))
        known: dict[Input, Tensor] = {jet: like.new_zeros(len(points)) for jet in jets}
        residual, slopes = linearise(problem, term.residual, points, known)
        factors = {jet.orders[self.axis]: float(slopes[jet].mean()) for jet in jets}
        self.value, self.slope = factors.get(0, 0.0), factors.get(1, 0.0)
        self.data = -residual.cpu().numpy()

    @property
    def loss(self) -> float:
        outward = self.slope * (2 if self.high else -2) / self.space[self.axis].length
        loss = self.value / outward if outward else HELD if self.value else math.nan
        if not (loss >= 0 and np.isfinite(self.data).all()):
            raise UnsuitedError("a wall feeds the solution, or its condition has no value")
        return loss

    def rows(self, counts: Sequence[int]) -> Reals:
        """Map a lift's coefficients to the condition's left side."""
        rows: Reals = np.ones((1, 1))
        for (index, axis), count in zip(self.space.items(), counts, strict=True):
            values, slopes = (polynomials(axis, self.lines[index], count, n) for n in (0, 1))
            own = self.value * values + self.slope * slopes if index == self.axis else values
            rows = np.kron(rows, own).astype(np.float64)
        return rows


def polynomials(axis: Axis, places: Reals, count: int, order: int) -> Reals:
    nodes = 2 * (places - axis.low) / axis.length - 1
    return unit_legendre(nodes, count, order) * (2 / axis.length) ** order


def read_faces(
    problem: Problem, time: int, like: Tensor
) -> tuple[tuple[Walls | None, ...], Lift | None]:
    """For each axis of space its walls, unless it is periodic; and the lift, if there are data."""
    space = {index: axis for index, axis in enumerate(problem.axes) if index != time}
    terms = (t for t in problem.terms if t.fixed and time in t.free and len(t.free) > 1)
    faces, unknowns = [Face(problem, time, t, like) for t in terms], range(len(problem.unknowns))
    walls = tuple(
        None if axis.periodic else walls_of([f for f in faces if f.axis == index], len(unknowns))
        for index, axis in space.items()
    )
    if not any(face.data.any() for face in faces):
        return walls, None
    tables = [lifted([face for face in faces if face.unknown == n], walls) for n in unknowns]
    return walls, Lift(tuple(space.values()), like.new_tensor(np.stack(tables)))


def walls_of(faces: Sequence[Face], unknowns: int) -> Walls:
    """All unknowns share their modes. Those that do not spread need all the polynomials."""
    losses = []
    for high in False, True:
        own = [face.loss for face in faces if face.high == high]
        alike = math.isclose(min(own), max(own), rel_tol=ROUNDING)
        if not alike or (own[0] == HELD and len(own) < unknowns):
            raise UnsuitedError("the unknowns have conditions of different kinds")
        losses.append(own[0])
    return Walls(tuple(losses))


def lifted(faces: Sequence[Face], walls: Sequence[Walls | None]) -> Reals:
    """The coefficients for one unknown, of as low a degree as will do."""
    table = np.zeros([MOST_LIFT_DEGREE + 1 if own else 1 for own in walls])
    if not faces:
        return table
    for count in range(1, MOST_LIFT_DEGREE + 2):
        counts = [min(count, most) for most in table.shape]
        sizes = [abs(f.value) + abs(f.slope) / f.space[f.axis].length for f in faces]
        rows = np.vstack([f.rows(counts) / size for f, size in zip(faces, sizes, strict=True)])
        data = np.hstack([f.data / size for f, size in zip(faces, sizes, strict=True)])
        found = np.linalg.lstsq(rows, data)[0]
        if abs(rows @ found - data).max() <= FIT_ROUNDING * abs(data).max():
            table[tuple(map(slice, counts))] = found.reshape(counts)
            return table
    raise UnsuitedError("no simple polynomial meets the conditions on all faces")
