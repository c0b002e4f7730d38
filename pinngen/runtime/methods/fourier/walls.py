"""The modes between two walls: eigenvectors of Galerkin's second derivative among polynomials.

Unlike sines and cosines, they converge spectrally whatever a source does at a wall. A held value
restricts the polynomials, while a flux is met weakly, so that without held values they are all.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from scipy.linalg import null_space
from torch import Tensor

from pinngen.runtime.space.basis import Reals, derivative_matrix, gauss_rule, unit_legendre

HELD = math.inf
FEWEST_FOLDED = 96  # points: with fewer, the sums of a folded transform cost what its products save
KEPT_TABLES = 96  # a march goes back and forth between a few sizes, and its twin takes the same


@dataclass(frozen=True)
class Walls:
    """At each end of the interval from -1 to 1, the outward slope is minus its `loss` times the
    value. Without `losses` the modes are the Legendre polynomials themselves."""

    losses: tuple[float, ...] = ()

    @property
    def held(self) -> int:
        return self.losses.count(HELD)

    @property
    def alike(self) -> bool:
        """Then each mode is even or odd."""
        return len(set(self.losses)) == 1


@lru_cache(KEPT_TABLES)
def eigenmodes(walls: Walls, size: int) -> tuple[Reals, Reals]:
    """Their wave numbers, and columns of so many coefficients of `unit_legendre`. The waves rise,
    but between walls that are alike all even modes come first."""
    if not walls.losses:
        return np.arange(size, dtype=np.float64), np.eye(size)
    ends, losses = unit_legendre(np.array([-1.0, 1.0]), size), np.array(walls.losses)
    held, norms = losses == HELD, ends[1]
    slopes = derivative_matrix(size - 1, 1) * norms / norms[:, None]
    # The stiffness is this matrix's square, whose own eigenvalues would keep half the digits.
    root = np.vstack([slopes, np.sqrt(losses[~held, None] / 2) * ends[~held]])
    every, waves, modes = np.eye(size), [], []
    for family in (every[:, ::2], every[:, 1::2]) if walls.alike else (every,):
        allowed = family @ null_space(ends[held] @ family) if held.any() else family
        _, own, vectors = np.linalg.svd(root @ allowed, full_matrices=False)
        waves.append(own[::-1])
        modes.append(allowed @ vectors[::-1].T)
    waves[0][0] *= losses.any()  # a constant between insulated walls stays just as it is
    return np.hstack(waves), np.hstack(modes)


class Transform:
    """Between modes and values at Gauss `nodes`, along a dimension that is counted from the end.

    A folded one takes half the products: even and odd modes each go to the left half of the nodes,
    and their difference gives the mirror images, which follow in the same order.
    """

    def __init__(self, walls: Walls, size: int, points: int, device: torch.device) -> None:
        self.nodes, weights = map(np.array, gauss_rule(points))
        self.folded = walls.alike and points >= FEWEST_FOLDED and points % 2 == 0
        there = unit_legendre(self.nodes, size) @ eigenmodes(walls, size)[1]
        back = there.T * weights
        back = 2 * back - back @ there @ back  # Newton's step: the weights lack three digits
        if self.folded:
            half = points // 2
            self.nodes[half:] = -self.nodes[:half]
            there = np.stack(np.hsplit(there[:half], 2))
            back = np.stack(np.vsplit(back[:, :half], 2))
        self.there, self.back = (torch.tensor(m, device=device).contiguous() for m in (there, back))

    def to_values(self, modes: Tensor, dim: int) -> Tensor:
        if not self.folded:
            return applied(self.there, modes, dim)
        return joined(sum_and_difference(by_halves(self.there, halved(modes, dim))), modes, dim)

    def to_modes(self, values: Tensor, dim: int) -> Tensor:
        if not self.folded:
            return applied(self.back, values, dim)
        return joined(by_halves(self.back, sum_and_difference(halved(values, dim))), values, dim)


def halved(table: Tensor, dim: int) -> Tensor:
    """As `(before, 2, half of the dimension, after)`."""
    return table.reshape(math.prod(table.shape[:dim]), 2, table.shape[dim] // 2, -1)


def joined(halves: Tensor, like: Tensor, dim: int) -> Tensor:
    shape = list(like.shape)
    shape[dim] = -1
    return halves.reshape(shape)


def by_halves(matrices: Tensor, halves: Tensor) -> Tensor:
    if halves.shape[-1] > 1:
        return matrices @ halves
    return torch.bmm(halves[..., 0].transpose(0, 1), matrices.mT).transpose(0, 1)[..., None]


def sum_and_difference(halves: Tensor) -> Tensor:
    found = halves.new_empty(halves.shape)
    (first, second), (total, difference) = halves.unbind(1), found.unbind(1)
    torch.add(first, second, out=total)
    torch.sub(first, second, out=difference)
    return found


transform = lru_cache(KEPT_TABLES)(Transform)


@lru_cache(KEPT_TABLES)
def projection(old: tuple[Walls, int], new: tuple[Walls, int], device: torch.device) -> Tensor:
    shared = min(old[1], new[1])
    return torch.tensor(
        eigenmodes(*new)[1][:shared].T @ eigenmodes(*old)[1][:shared], device=device
    )


def applied(matrix: Tensor, table: Tensor, dim: int) -> Tensor:
    """A real matrix along one dimension, which is counted from the end."""
    if table.is_complex():
        parts = (applied(matrix, part.contiguous(), dim) for part in (table.real, table.imag))
        return torch.complex(*parts)
    if dim == -1:
        return table @ matrix.T
    found = matrix @ table.flatten(dim + 1)
    return found.view(*found.shape[:-1], *table.shape[dim + 1 :])
