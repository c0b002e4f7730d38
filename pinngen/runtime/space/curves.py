"""Many functions of one coordinate on one line, as the unknowns of a large ODE are."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.problem.records import Jet
from pinngen.runtime.space.cell_tables import GATHERED_WEIGHTS
from pinngen.runtime.space.mesh import Line, Located

BATCH = 16  # points of one cell that share a copy of its weights


def read_curves(line: Line, weights: Tensor, points: Tensor, jets: Sequence[Jet]) -> list[Tensor]:
    """From all the functions' weights, by products of matrices. Autograd can follow it."""
    here = Located([(line,)], points, [len(points)])
    cells = here.cells[0].cpu().numpy()
    order, counts = cells.argsort(kind="stable"), np.bincount(cells)
    batches = -(-counts // BATCH)
    spare = (batches * BATCH - counts).cumsum() - (batches * BATCH - counts)
    seats = np.empty(len(cells), np.intp)  # each point's place in the batches
    seats[order] = np.arange(len(cells)) + spare[cells[order]]
    seated = np.zeros(batches.sum() * BATCH, np.intp)
    seated[seats] = np.arange(len(cells))
    seats_of, points_of, cells_of = (
        torch.as_tensor(numbers, device=points.device)
        for numbers in (seats, seated, np.arange(len(counts)).repeat(batches))
    )
    table = weights.view(-1, line.segments, line.degree + 1)
    found: dict[int, Tensor] = {}
    for derivative in {jet.orders[0] for jet in jets}:
        own = [index for index, jet in enumerate(jets) if jet.orders[0] == derivative]
        unknowns = seats_of.new_tensor([jets[index].unknown for index in own])
        by_cell = table.index_select(0, unknowns).permute(1, 2, 0).contiguous()
        layer = here.layer(0, derivative).index_select(0, points_of).view(len(cells_of), BATCH, -1)
        size = GATHERED_WEIGHTS // by_cell[0].numel() + 1
        parts = [
            polynomials @ by_cell.index_select(0, chunk)
            for polynomials, chunk in zip(layer.split(size), cells_of.split(size), strict=True)
        ]
        values = (torch.cat(parts) if len(parts) > 1 else parts[0]).flatten(0, 1)
        found.update(zip(own, values.index_select(0, seats_of).T.contiguous(), strict=True))
    return [found[index] for index in range(len(jets))]
