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
KEPT_TABLES = 48  # a march goes back and forth between a few sizes, and its twin takes the same


@dataclass(frozen=True)
class Walls:
    """At each end of the interval from -1 to 1, the outward slope is minus its `loss` times the
    value. Without `losses` the modes are the Legendre polynomials themselves."""

    losses: tuple[float, ...] = ()

    @property
    def held(self) -> int:
        return self.losses.count(HELD)


@lru_cache(KEPT_TABLES)
def eigenmodes(walls: Walls, size: int) -> tuple[Reals, Reals]:
    """Their wave numbers, rising, and columns of so many coefficients with a mean square of one."""
    if not walls.losses:
        return np.arange(size, dtype=np.float64), np.eye(size)
    ends, losses = unit_legendre(np.array([-1.0, 1.0]), size), np.array(walls.losses)
    held, norms = losses == HELD, ends[1]
    allowed = null_space(ends[held]) if held.any() else np.eye(size)
    slopes = derivative_matrix(size - 1, 1) * norms / norms[:, None]
    # The stiffness is this matrix's square, whose own eigenvalues would keep half the digits.
    root = np.vstack([slopes, np.sqrt(losses[~held, None] / 2) * ends[~held]]) @ allowed
    _, waves, vectors = np.linalg.svd(root, full_matrices=False)
    waves[-1] *= losses.any()  # a constant between insulated walls stays just as it is
    return waves[::-1].copy(), allowed @ vectors[::-1].T


@lru_cache(KEPT_TABLES)
def transforms(walls: Walls, size: int, points: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """From modes to the values at so many Gauss points, and back."""
    nodes, weights = gauss_rule(points)
    values = unit_legendre(np.array(nodes), size) @ eigenmodes(walls, size)[1]
    back = np.ascontiguousarray(values.T * weights)
    return torch.tensor(values, device=device), torch.tensor(back, device=device)


@lru_cache(KEPT_TABLES)
def projection(old: tuple[Walls, int], new: tuple[Walls, int], device: torch.device) -> Tensor:
    shared = min(old[1], new[1])
    return torch.tensor(
        eigenmodes(*new)[1][:shared].T @ eigenmodes(*old)[1][:shared], device=device
    )


def applied(matrix: Tensor, table: Tensor, dim: int) -> Tensor:
    """A real matrix along one dimension, which is counted from the end."""
    if table.is_complex():
        real, imaginary = (applied(matrix, part, dim) for part in (table.real, table.imag))
        return torch.complex(real, imaginary)
    table = table.contiguous()
    if dim == -1:
        return table @ matrix.T
    found = matrix @ table.flatten(dim + 1)
    return found.view(*found.shape[:-1], *table.shape[dim + 1 :])
