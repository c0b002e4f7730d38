"""Solves with a tangent's matrix, for some of a system's weights."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.assembly.weak.batches import take
from pinngen.runtime.assembly.weak.dissection import Dissection, Stage, eliminations
from pinngen.runtime.assembly.weak.factors import Factors
from pinngen.runtime.assembly.weak.system import WeakSystem
from pinngen.runtime.assembly.weak.tangent import Elements
from pinngen.runtime.control.budget import Budget
from pinngen.runtime.space.trees.tree import NONE, Array

CALLS_PER_STAGE = 4
FIRM_FACE = 1e-2  # of its smaller piece's cross-section


class Ordering:
    """The set of pieces in which each weight is eliminated, unless in its own piece."""

    def __init__(self, system: WeakSystem) -> None:
        space, parts = system.space, system.space.parts
        pieces, loose = parts.pieces, system.faced & ~system.walls.held
        sizes = space.face_modes * loose.sum(axis=1)
        self.dissection = Dissection.of(pieces.lows + pieces.widths / 2, parts.sides, sizes)
        homes = np.full(system.free.shape, NONE)
        homes[:, space.inner : -1] = self.dissection.home.repeat(space.face_modes)
        if multipliers := [field for field, role in enumerate(system.roles) if role == "multiplier"]:
            across = pieces.measure[parts.sides] / pieces.widths[parts.sides, parts.axis[:, None]]
            firm = ~parts.outer & (loose == system.faced).all(axis=1)
            firm &= parts.faces.measure > FIRM_FACE * across.min(axis=1)
            homes[np.ix_(multipliers, space.piece_starts)] = self.dissection.level_homes(parts.sides, firm)
        self.homes = homes.ravel()
        # A level that only a gauge fixes is held in the largest piece.
        self.pinned = np.zeros_like(system.free)
        self.pinned[[*system.shape.form.gauges], space.piece_starts[pieces.measure.argmax()]] = True


class Pattern:
    """What all matrices of one system share."""

    def __init__(self, system: WeakSystem, budget: Budget) -> None:
        self.system, self.ordering, self.budget = system, Ordering(system), budget
        self.free = system.free & ~self.ordering.pinned
        self.spare, self.mask = self.free.size - 1, system.space.tensor(self.free.astype(float))
        self.stages: list[Stage] = []
        self.unit = 1.0  # keeps the user's units within the range of single precision

    def own_stage(self, elements: Elements, matrices: Tensor) -> tuple[Stage, Tensor]:
        """Without the rows and columns that are free in none of them."""
        free = self.free.ravel()[elements.numbers]
        inner = np.arange(free.shape[1]) < elements.inner
        inner &= self.ordering.homes[elements.numbers[0]] == NONE
        first, rest = (np.flatnonzero(free.any(axis=0) & own) for own in (inner, ~inner))
        if not np.array_equal(kept := np.append(first, rest), np.arange(free.shape[1])):
            index = torch.as_tensor(kept, device=matrices.device)
            matrices = take(matrices.index_select(2, index), index)
        numbers = np.where(free, elements.numbers, self.spare)[:, kept]
        return Stage(numbers, len(first), self.ordering.dissection.leaf[elements.owners]), matrices

    def factorised(self, elements: Iterable[Elements], single: bool, rates: Tensor | None = None) -> "Solver":
        """With `single`, in half the time and memory, but only well enough to iterate with."""
        factors, own, left = Factors(self.spare), [], []
        dtype = torch.float32 if single else torch.float64
        dtype = dtype if rates is None else dtype.to_complex()
        for some in elements:
            self.budget.check_clock()
            if single and not (own or self.stages):
                self.unit = float(some.by_order[0][0].abs().max()) or 1.0
            stage, matrices = self.own_stage(some, some.matrices(rates, self.unit if single else 1.0, dtype))
            own.append(stage)
            left.append(factors.reduce(matrices, stage))
        if not self.stages:
            self.stages = eliminations(self.ordering.dissection, self.ordering.homes, own)
        size = len(left[0]) * left[0].element_size() / 8
        largest = max(stage.numbers.size * stage.numbers.shape[1] for stage in self.stages)
        self.budget.afford(size * (sum(stage.entries for stage in self.stages) + 2 * largest))
        self.budget.spend(size * sum(s.operations for s in self.stages), CALLS_PER_STAGE * len(self.stages))
        factors.complete(self.stages, left, self.budget.check_clock)
        return Solver(self, factors, dtype, single)


class Solver:
    def __init__(self, pattern: Pattern, factors: Factors, dtype: torch.dtype, single: bool) -> None:
        self.pattern, self.factors, self.dtype, self.exact = pattern, factors, dtype, not single
        self.entries = sum(step.forward.numel() + step.backward.numel() for step in factors.steps)

    def __call__(self, rows: Tensor, transposed: bool = False) -> Tensor:
        """For `(matrices, fields, weights)`."""
        # Each entry is read once, and memory is far slower than arithmetic.
        self.pattern.budget.spend(20 * self.entries, len(self.factors.steps) / 2)
        solve = self.factors.solve_transposed if transposed else self.factors.solve
        rows = rows * self.pattern.mask
        if self.exact:
            return solve(rows.flatten(1)).view_as(rows)
        size = torch.view_as_real(rows).abs().max() if rows.is_complex() else rows.abs().max()
        size = size.clamp(min=1e-300)
        return solve((rows / size).to(self.dtype).flatten(1)).view_as(rows).to(rows.dtype) * (size / self.pattern.unit)
