"""A small matrix for each mode."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import torch
from torch import Tensor

from pinngen.runtime.control.accuracy import ROUNDING

FEW_ENTRIES = 6000  # a product with no more takes less time than the calls that skip its zeros
WORST_CONDITION, USELESS_CONDITION = 1e2, 1e8  # of the eigenvectors, in the states' scales
PARTING = 1e-2  # of the largest rate: so far apart are rates moved that share an eigenvector


# Rows of modes: together if they are short, which saves calls, and else apart, which saves copies.
Rows: TypeAlias = Tensor | Sequence[Tensor]


class UnsuitedError(Exception):
    """Fourier modes are the wrong tool for this problem, for the reason given."""


@dataclass(frozen=True)
class Matrix:
    """Each row holds by column the entries that do not vanish, for each mode or for all."""

    rows: Sequence[dict[int, Tensor]]
    width: int

    @classmethod
    def of(cls, table: Tensor) -> "Matrix":
        """From `(rows, columns, modes)`."""
        rows = [
            {n: entry.contiguous() for n, entry in enumerate(row) if entry.any()} for row in table
        ]
        return cls(rows, table.shape[1])

    @classmethod
    def diagonal(cls, entries: Sequence[Tensor]) -> "Matrix":
        return cls([{n: entry} for n, entry in enumerate(entries)], len(entries))

    def table(self, like: Tensor) -> Tensor:
        modes = max((len(entry) for row in self.rows for entry in row.values()), default=1)
        table = like.new_zeros(len(self.rows), self.width, modes)
        for whole, row in zip(table, self.rows, strict=True):
            for column, entry in row.items():
                whole[column] = entry
        return table

    def part(self, rows: Iterable[int], columns: range) -> "Matrix":
        own = (self.rows[row] for row in rows)
        kept = [{n - columns.start: e for n, e in row.items() if n in columns} for row in own]
        return Matrix(kept, len(columns))

    def __matmul__(self, other: "Matrix") -> "Matrix":
        rows = [
            summed(
                (n, entry * e) for inner, entry in row.items() for n, e in other.rows[inner].items()
            )
            for row in self.rows
        ]
        return Matrix(rows, other.width)

    @cached_property
    def small(self) -> Tensor | None:
        """The whole table, if it has few entries."""
        entries = [entry for row in self.rows for entry in row.values()]
        size = len(self.rows) * self.width * max(map(len, entries), default=0)
        return self.table(entries[0]).squeeze(1) if 0 < size <= FEW_ENTRIES else None

    def __call__(self, given: Rows, out: Tensor | None = None) -> Tensor:
        """Applied to each mode's column of `given`."""
        if isinstance(given, Tensor) and given.numel() <= FEW_ENTRIES and self.small is not None:
            if self.width == 1:
                return torch.mul(self.small, given, out=out)
            return torch.sum(self.small * given, dim=1, out=out)
        out = given[0].new_empty(len(self.rows), len(given[0])) if out is None else out
        for result, row in zip(out, self.rows, strict=True):
            if not row:
                result.zero_()
            for count, (column, entry) in enumerate(row.items()):
                if count:
                    result.addcmul_(entry, given[column])
                else:
                    torch.mul(entry, given[column], out=result)
        return out

    def add(self, given: Rows, out: Tensor) -> None:
        for number, row in enumerate(self.rows):
            for column, entry in row.items():
                out[number].addcmul_(entry, given[column])


def summed(entries: Iterable[tuple[int, Tensor]]) -> dict[int, Tensor]:
    row: dict[int, Tensor] = {}
    for column, entry in entries:
        row[column] = row[column] + entry if column in row else entry
    return row


def diagonalised(
    linear: Tensor, states: Sequence[tuple[int, int]], scales: Tensor, horizon: float
) -> tuple[Tensor, Matrix, Matrix, Matrix]:
    """The rates `(states, modes)`, the eigenvectors, their inverse, and a rest in their basis.

    The rest is zero but for modes that lack an eigenvector, as the mean of a wave does.
    """
    count, rates = len(linear), linear.diagonal().T.contiguous()
    identity = torch.eye(count, device=linear.device).to(linear)[..., None]
    sizes, coupled = rates.abs(), torch.zeros_like(rates[0], dtype=torch.bool)
    for row, column in (identity[..., 0] == 0).nonzero().tolist():
        coupled |= linear[row, column].abs() > ROUNDING * sizes[row].minimum(sizes[column])
    if not len(modes := coupled.nonzero()[:, 0]):
        return rates, Matrix.of(identity), Matrix.of(identity), Matrix.of(0 * identity)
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
    basis, inverse, rest = (
        own.repeat(1, 1, len(coupled)) for own in (identity, identity, 0 * identity)
    )
    rates[:, modes] = values.T.to(rates)
    for whole, found in (basis, vectors), (inverse, inverses), (rest, rests):
        whole[..., modes] = found.permute(1, 2, 0).to(whole)
    return rates, Matrix.of(basis), Matrix.of(inverse), Matrix.of(rest)


def inverted(vectors: Tensor, units: Tensor) -> tuple[Tensor, Tensor]:
    """The inverses, and by how much a state's part along an eigenvector can exceed the state."""
    inverses, failed = torch.linalg.inv_ex(vectors)
    lengths = (vectors.abs() / units[..., None]).amax(dim=1)
    condition = (lengths * (inverses.abs() * units[:, None]).amax(dim=2)).amax(dim=1)
    return inverses, condition.where(failed == 0, torch.inf)
