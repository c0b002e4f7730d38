"""Steps against the gradient at a set rate, on all points or on shuffled batches of them."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pinngen.runtime.recipe.objective import Evaluation, Objective
from pinngen.runtime.recipe.stage import RecipeStage, not_finite


@dataclass(frozen=True)
class Descent(RecipeStage):
    lr: float
    batch: int | None
    epochs: int | None  # passes over the equations' points, in place of `steps`
    decay: Callable[[int, int], float] | None  # the rate's factor at a step out of so many

    @abstractmethod
    def direction(self, gradient: Tensor, memory: dict[str, Any], step: int) -> Tensor: ...

    def length(self, objective: Objective) -> int:
        count = len(objective.samples[0].points)
        return self.epochs * math.ceil(count / (self.batch or count)) if self.epochs else self.steps

    def next_batches(self, objective: Objective, memory: dict[str, Any]) -> dict[int, Tensor]:
        """Every sample that is larger than a batch is gone through in a new order each time."""
        batches, generator = {}, objective.session.generator
        waiting = memory.setdefault("waiting", {})
        for index, sample in enumerate(objective.samples):
            if self.batch and (count := len(sample.points)) > self.batch:
                if not len(waiting.get(index, ())):
                    order = torch.randperm(count, generator=generator, device=generator.device)
                    waiting[index] = order
                batches[index] = waiting[index][: self.batch]
                waiting[index] = waiting[index][self.batch :]
        return batches

    def advance(
        self, objective: Objective, memory: dict[str, Any], step: int
    ) -> tuple[Evaluation, str]:
        if self.renew(objective, step):
            memory.pop("waiting", None)
        objective.use(self.next_batches(objective, memory), step)
        here = objective.evaluate(objective.weights)
        if not math.isfinite(here.loss):
            objective.weights = memory.get("before", here.weights)
            undone = ", so the last step was undone; try a lower lr" if step else ""
            return here, not_finite(objective, here) + undone
        rate = self.lr * (self.decay(step, self.length(objective)) if self.decay else 1.0)
        memory["before"] = here.weights
        objective.weights = here.weights - rate * self.direction(here.gradient, memory, step)
        return here, ""
