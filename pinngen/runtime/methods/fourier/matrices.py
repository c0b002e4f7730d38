"""A small matrix for each mode, as one tensor `(rows, columns, modes)`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pinngen.runtime.control.accuracy import ROUNDING

FEW_ENTRIES = 6000  # a product with no more takes less time than calls to skip its zeros
WORST_CONDITION, USELESS_CONDITION = 1e2, 1e8  # of the eigenvectors, in the states' scales
PARTING = 1e-2  # of the largest rate: so far apart are rates moved that share an eigenvector


class UnsuitedError(Exception):
    """Fourier modes are the wrong tool for this problem, for the reason given."""


class Mixer:
    """Applies such matrices to `(columns, modes)`, and skips entries that vanish for all modes."""

    def __init__(self, table: Tensor) -> None:
        self.rows, columns, _ = table.shape
        used = table.any(dim=2).tolist()
        self.entries = [
            [(column, table[row, column].clone()) for column in range(columns) if own[column]]
            for row, own in enumerate(used)
        ]
        self.vanishes = not any(self.entries)
        self.whole = table.clone() if 0 < table.numel() <= FEW_ENTRIES else None
        self.column = table[:, 0].clone() if columns == 1 else None

    def __call__(self, given: Tensor) -> Tensor:
        if self.column is not None:
            return self.column * given
        self.write(given, out := given.new_empty(self.rows, given.shape[1]))
        return out

    def write(self, given: Tensor, out: Tensor) -> None:
        if self.column is not None:
            torch.mul(self.column, given, out=out)
        elif self.whole is not None:
            torch.sum(self.whole * given, dim=1, out=out)
        else:
            for row, entries in zip(out, self.entries, strict=True):
                if not entries:
                    row.zero_()
                for column, factors in entries[:1]:
                    torch.mul(factors, given[column], out=row)
                for column, factors in entries[1:]:
                    row.addcmul_(factors, given[column])

    def add(self, given: Tensor, out: Tensor) -> None:
        for row, entries in enumerate(() if self.vanishes else self.entries):
            for column, factors in entries:
                out[row].addcmul_(factors, given[column])


def product(first: Tensor, second: Tensor) -> Tensor:
    """Either may be one matrix for all modes."""
    modes = max(first.shape[2], second.shape[2])
    total = first.new_zeros(len(first), second.shape[1], modes)
    for row, inner in first.any(dim=2).nonzero().tolist():
        total[row].addcmul_(first[row, inner], second[inner])
    return total


def diagonalised(
    linear: Tensor, states: Sequence[tuple[int, int]], scales: Tensor, horizon: float
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The rates `(states, modes)`, the eigenvectors, their inverse, and a rest in their basis.

    The rest is zero but for modes that lack an eigenvector, as the mean of a wave does.
    """
    count, rates = len(linear), linear.diagonal().T.clone()
    identity = torch.eye(count, device=linear.device).to(linear)[..., None]
    basis = identity.repeat(1, 1, linear.shape[2])
    sizes = rates.abs()
    coupled = (linear - identity * rates).abs() > ROUNDING * sizes.minimum(sizes[:, None])
    if not len(modes := coupled.flatten(0, 1).any(dim=0).nonzero()[:, 0]):
        return rates, basis, basis, torch.zeros_like(identity)
    # Many tiny matrices, for which an accelerator's eigenvalue routine is slow.
    matrices = linear[..., modes].permute(2, 0, 1).cpu()
    values, vectors = torch.linalg.eig(matrices)
    largest = values.abs().amax(dim=1, keepdim=True)
    unknowns, orders = map(list, zip(*states, strict=True))
    units = scales.cpu()[unknowns] * (largest + 1 / horizon) ** largest.new_tensor(orders)
    parting = PARTING * largest + 1 / horizon
    gaps = (values[:, None] - values[..., None]).abs() + identity[..., 0].real.cpu() * 1e300
    inverses, condition = inverted(vectors, units)
    lacking = (gaps.amin(dim=(1, 2)) < parting[:, 0]) & ~(condition < WORST_CONDITION)
    shifts = torch.diag_embed(parting[lacking] * torch.arange(count) / count).to(matrices)
    values[lacking], vectors[lacking] = torch.linalg.eig(matrices[lacking] - shifts)
    inverses[lacking], condition[lacking] = inverted(vectors[lacking], units[lacking])
    if not condition.max() < USELESS_CONDITION:
        raise UnsuitedError("the linear part has too few eigenvectors")
    rests = torch.zeros_like(matrices)
    rests[lacking] = inverses[lacking] @ shifts @ vectors[lacking]
    inverse, rest = basis.clone(), torch.zeros_like(basis)
    rates[:, modes] = values.T.to(rates)
    for whole, found in (basis, vectors), (inverse, inverses), (rest, rests):
        whole[..., modes] = found.permute(1, 2, 0).to(whole)
    return rates, basis, inverse, rest


def inverted(vectors: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
    """The inverses, and by how much a state's part along an eigenvector can exceed the state."""
    inverses, failed = torch.linalg.inv_ex(vectors)
    lengths = (vectors.abs() / units[..., None]).amax(dim=1)
    condition = (lengths * (inverses.abs() * units[:, None]).amax(dim=2)).amax(dim=1)
    return inverses, condition.where(failed == 0, torch.inf)
