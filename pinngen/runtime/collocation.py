"""Residuals at collocation points as one weighted least-squares system in the output weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from pinngen.runtime.basis import Indices
from pinngen.runtime.formulas import apply_formula, linearise
from pinngen.runtime.frontal import Elimination, Factors, Strip, Tree
from pinngen.runtime.problem import Jet, Problem, Term

TINY = 1e-300


@dataclass(frozen=True)
class Site:
    """How a block's jets of one unknown, at one place, follow from the weights."""

    jets: tuple[Jet, ...]
    table: Tensor  # (jets, features, points)
    gains: Tensor  # (jets, groups, 1): from the reference cell to the user's units
    columns: Tensor  # (groups, features)
    factors: Tensor  # (groups, features)
    # (groups, jets, 4): the jets of a unit wiggle as short as (0) the cell resolves, (1) it would
    # if all its sides were as long as its longest, (2) the box would as one cell, (3) the box.
    reach: Tensor


@dataclass(frozen=True)
class Block:
    """A term at groups of points. Each group lies in one cell."""

    term: Term
    points: Tensor  # (groups, points, coordinates)
    shares: Tensor  # (groups, points): roots of quadrature weights; zero where it does not hold
    cells: Indices  # (groups,)
    sites: tuple[Site, ...]
    given: Mapping[Jet | str, Tensor] = field(default_factory=dict)
    boost: float = 1.0  # of its rows

    def inputs(self, weights: Tensor, offsets: Sequence[float]) -> dict[Jet | str, Tensor]:
        known = dict(self.given)
        for site in self.sites:
            values = (weights.take(site.columns) * site.factors) @ site.table * site.gains
            for jet, value in zip(site.jets, values.unbind(), strict=True):
                known[jet] = value if any(jet.orders) else value + offsets[jet.unknown]
        return known

    def masked(self, values: Tensor) -> Tensor:
        return values.where(self.shares > 0, 0.0) if self.term.where else values


@dataclass(frozen=True)
class Linearisation:
    residuals: list[Tensor]  # per block, as are the rest
    slopes: list[list[Tensor]]  # per site, (jets, groups, points)
    row_weights: list[Tensor]
    fine: list[Tensor]  # (groups, 1): the residual that a cell-sized error of unit scale leaves
    smooth: list[Tensor]  # the same for a box-sized error

    def weighted(self, residuals: Sequence[Tensor]) -> Tensor:
        pairs = zip(residuals, self.row_weights, strict=True)
        return torch.cat([(residual * weight).flatten() for residual, weight in pairs])


class System:
    def __init__(
        self,
        problem: Problem,
        blocks: Sequence[Block],
        tree: Tree,
        cells: int,
        norms: Tensor,
        offsets: Tensor,
        scales: Tensor,
        discount: float = 0.0,
    ) -> None:
        """`norms` is each feature's root mean square, against its unknown's scale."""
        self.problem, self.blocks, self.cells = problem, blocks, cells
        self.norms, self.offsets, self.scales = norms, offsets.tolist(), scales.tolist()
        self.discount = discount
        strips: list[Strip] = []
        leaves: list[list[int]] = [[] for _ in range(cells)]
        self.owners: list[tuple[int, int]] = []
        row = 0
        for index, block in enumerate(blocks):
            columns = torch.cat([site.columns for site in block.sites], dim=1).cpu().numpy()
            count = block.points.shape[1]
            for group, cell in enumerate(block.cells.tolist()):
                leaves[cell].append(len(strips))
                strips.append(Strip(row, count, columns[group]))
                self.owners.append((index, group))
                row += count
        self.order = Elimination(strips, leaves, tree, len(norms), norms.device)

    def residual(self, block: Block, weights: Tensor) -> Tensor:
        known = block.inputs(weights, self.offsets)
        return block.masked(apply_formula(self.problem, block.term.residual, block.points, known))

    def residuals(self, weights: Tensor) -> list[Tensor]:
        return [self.residual(block, weights) for block in self.blocks]

    def linearise(self, weights: Tensor) -> Linearisation:
        """Each row is divided by its term's sensitivity, so that units cancel, and discounted by
        a power of its cell's size, so that a singular corner does not dominate the rest."""
        state = Linearisation([], [], [], [], [])
        emphasis = weights.new_zeros(self.cells)
        for block in self.blocks:
            known = block.inputs(weights, self.offsets)
            residual, by_jet = linearise(self.problem, block.term.residual, block.points, known)
            residual = block.masked(residual)
            slopes = [torch.stack([by_jet[jet] for jet in site.jets]) for site in block.sites]
            # A term with no slope at all must still count as unmet.
            sizes = 1e-9 * residual.abs().amax(dim=1, keepdim=True) + TINY
            for site, slope in zip(block.sites, slopes, strict=True):
                typical = slope.abs().mean(dim=2).T * self.scales[site.jets[0].unknown]
                sizes = sizes + (typical[:, :, None] * site.reach).sum(dim=1)
            fine, middle, coarse, smooth = sizes.split(1, dim=1)
            if block.term.kind == "equation":
                own = (fine / coarse * (coarse / middle) ** self.discount)[:, 0]
                emphasis[block.cells] = emphasis[block.cells].maximum(own)
            state.residuals.append(residual)
            state.slopes.append(slopes)
            state.fine.append(fine.where(fine > 2 * TINY, torch.inf))
            state.smooth.append(smooth)
        emphasis = emphasis.where(emphasis > 0, 1.0)
        for block, fine in zip(self.blocks, state.fine, strict=True):
            state.row_weights.append(
                block.shares * (block.boost * emphasis[block.cells, None] / fine)
            )
        return state

    def factorise(
        self, state: Linearisation, damping: float, check_clock: Callable[[], None]
    ) -> Factors:
        scaled = [
            [
                slope * site.gains * row_weights
                for site, slope in zip(block.sites, slopes, strict=True)
            ]
            for block, slopes, row_weights in zip(
                self.blocks, state.slopes, state.row_weights, strict=True
            )
        ]

        def transposed_strip(strip: int) -> Tensor:
            index, group = self.owners[strip]
            parts = []
            for site, slopes in zip(self.blocks[index].sites, scaled[index], strict=True):
                part = site.table[0] * slopes[0, group]
                for jet in range(1, len(site.jets)):
                    part.addcmul_(site.table[jet], slopes[jet, group])
                parts.append(part.mul_(site.factors[group, :, None]))
            return torch.cat(parts) if len(parts) > 1 else parts[0]

        return Factors(self.order, transposed_strip, damping * self.norms, check_clock)

    def misfit(self, residuals: Sequence[Tensor], sensitivities: Sequence[Tensor]) -> float:
        """The residuals as a relative error in the unknowns."""
        triples = zip(self.blocks, residuals, sensitivities, strict=True)
        rows = [(block.shares * residual / size).flatten() for block, residual, size in triples]
        return float(torch.cat(rows).norm().nan_to_num(torch.inf, torch.inf))
