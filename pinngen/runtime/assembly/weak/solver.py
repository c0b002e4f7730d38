"""Solves with a tangent's matrix, for some of a system's weights."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.assembly.weak.dissection import Dissection, Stage, eliminations
from pinngen.runtime.assembly.weak.factors import Factors
from pinngen.runtime.assembly.weak.system import WeakSystem
from pinngen.runtime.assembly.weak.tangent import Elements
from pinngen.runtime.control.budget import Budget
from pinngen.runtime.space.trees.tree import NONE, Array

CALLS_PER_STAGE = 4


def dissect(system: WeakSystem) -> Dissection:
    space, pieces = system.space, system.space.parts.pieces
    sizes = space.face_modes * (system.faced & ~system.walls.held).sum(axis=1)
    return Dissection.of(pieces.lows + pieces.widths / 2, space.parts.sides, sizes)


class Pattern:
    """What all matrices over the same `free` weights share."""

    def __init__(self, system: WeakSystem, dissection: Dissection, free: Array, budget: Budget) -> None:
        self.system, self.dissection, self.free, self.budget = system, dissection, free, budget
        self.spare, self.mask = free.size - 1, system.space.tensor(free.astype(float))
        self.stages: list[Stage] = []

    def own_stage(self, elements: Elements) -> tuple[Stage, Tensor]:
        """Without the rows and columns that are free in none of them."""
        free = self.free.ravel()[elements.numbers]
        kept, matrices = np.flatnonzero(free.any(axis=0)), elements.matrices
        if len(kept) < free.shape[1]:
            index = torch.as_tensor(kept, device=matrices.device)
            matrices = matrices.index_select(2, index)
            matrices = matrices.gather(3, index.expand(*matrices.shape[:3], -1))
        numbers = np.where(free, elements.numbers, self.spare)[:, kept]
        inner = int(kept.searchsorted(elements.inner))
        return Stage(numbers, inner, self.dissection.leaf[elements.owners]), matrices

    def factorised(self, elements: Iterable[Elements]) -> "Solver":
        factors, own, left = Factors(self.spare), [], []
        for some in elements:
            self.budget.check_clock()
            stage, matrices = self.own_stage(some)
            own.append(stage)
            left.append(factors.reduce(matrices, stage))
        if not self.stages:
            space = self.system.space
            homes = np.pad(self.dissection.home.repeat(space.face_modes), (space.inner, 1), constant_values=NONE)
            self.stages = eliminations(self.dissection, np.tile(homes, len(self.free)), own)
        size = len(left[0]) * left[0].element_size() // 8
        largest = max(stage.numbers.size * stage.numbers.shape[1] for stage in self.stages)
        self.budget.afford(size * (sum(stage.entries for stage in self.stages) + 2 * largest))
        self.budget.spend(size * sum(s.operations for s in self.stages), CALLS_PER_STAGE * len(self.stages))
        factors.complete(self.stages, left, self.budget.check_clock)
        return Solver(self, factors)


class Solver:
    def __init__(self, pattern: Pattern, factors: Factors) -> None:
        self.pattern, self.factors = pattern, factors
        self.entries = sum(step.forward.numel() + step.backward.numel() for step in factors.steps)

    def __call__(self, rows: Tensor, transposed: bool = False) -> Tensor:
        """For `(matrices, fields, weights)`."""
        # Each entry is read once, and memory is far slower than arithmetic.
        self.pattern.budget.spend(20 * self.entries, len(self.factors.steps) / 2)
        solve = self.factors.solve_transposed if transposed else self.factors.solve
        return solve((rows * self.pattern.mask).flatten(1)).view_as(rows)
