"""Equal steps of an exponential Adams method, which predicts, evaluates, corrects and evaluates.

The linear part is integrated exactly, against a polynomial through the last values of the rest.
So any order costs two evaluations a step.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.polynomial import polynomial
from torch import Tensor

from pinngen.runtime.methods.fourier.grids import combined, norm, reals
from pinngen.runtime.methods.fourier.system import System
from pinngen.runtime.space.basis import Reals

LOWEST_ORDER, HIGHEST_ORDER = 2, 9  # of the predictor; the corrector's is one more
SERIES_TERMS = 15  # reach float64's last digit within the unit circle
MOST_SWEEPS = 12


@cache
def lagrange(first: int, count: int) -> Reals:
    """The coefficients of the polynomials through the nodes `first`, `first + 1` and so on."""
    nodes = np.arange(first, first + count, dtype=float)
    others = (np.delete(nodes, n) for n in range(count))
    pairs = zip(nodes, others, strict=True)
    return np.array([polynomial.polyfromroots(own) / (at - own).prod() for at, own in pairs])


def respaced(history: Tensor, ratio: float, count: int) -> Tensor:
    """The last `count` values for a step `ratio` times as long, each from those around it."""
    if ratio == 1:
        return history[-count:]
    width = min(count + 1, len(history))
    matrix = np.zeros((count, len(history)))
    for row, at in zip(matrix, len(history) - 1 - ratio * np.arange(count)[::-1], strict=True):
        first = min(max(math.ceil(at - width / 2), 0), len(history) - width)
        gaps = at - first - np.arange(width)
        others = np.where(np.eye(width, dtype=bool), 1.0, gaps).prod(axis=1)
        row[first : first + width] = others * lagrange(0, width)[:, -1]
    return combined(matrix, history)


def moments(rates: Tensor, step: float, count: int) -> tuple[Tensor, Tensor]:
    """What a step makes of a state, and of a source that goes as each power of its share."""
    exponents = step * (rates if reals(rates)[..., 1:].any() else rates.real)
    decay, small = exponents.exp(), exponents.abs() < 1
    # Upwards, the recurrence of these phi functions cancels near zero; downwards, far from it.
    upwards, near = [decay], exponents[small]
    inverse = exponents.masked_fill(small, 1.0).reciprocal()
    for power in range(count):
        upwards.append((upwards[-1] - 1 / math.factorial(power)).mul_(inverse))
    downwards = [torch.zeros_like(near)]
    for power in range(count + SERIES_TERMS, 0, -1):
        downwards.append((downwards[-1] * near).add_(1 / math.factorial(power)))
    table = torch.stack(upwards[1:])
    table[:, small] = torch.stack(downwards[: -count - 1 : -1])
    factors = [step * math.factorial(power) for power in range(count)]
    return decay.to(rates), table.mul_(table.new_tensor(factors)[:, None, None]).to(rates)


class Rule:
    """The weights for one step size and order."""

    def __init__(self, system: System, step: float, order: int) -> None:
        self.system, self.step, self.order = system, step, order
        self.decay, self.moments = moments(system.rates, step, order + 1)
        self.predictor = self.weights(1 - order)
        self.corrector = combined(lagrange(1 - order, order + 1)[-1:], self.moments)[0]

    def weights(self, first: int) -> Sequence[Tensor]:
        return combined(lagrange(first, self.order), self.moments[:-1]).unbind()

    def advanced(self, state: Tensor, weights: Sequence[Tensor], rows: Sequence[Tensor]) -> Tensor:
        state = self.decay * state
        for weight, row in zip(weights, rows, strict=True):
            state.addcmul_(weight, row)
        return state


@cache
def differences(order: int) -> Reals:
    """Maps the last values to the backward difference of this order."""
    return np.array([[(-1.0) ** (order - n) * math.comb(order, n) for n in range(order + 1)]])


@dataclass
class Window:
    """A run of equal steps, which goes on from the `history` of N or else starts by itself."""

    rule: Rule
    state: Tensor
    time_of: Callable[[int], float]
    weights: Tensor  # that give a change of the state the norm one if it is just allowed
    steps: int = 0
    evaluations: int = 0
    error: float = 0.0  # of the last step that was tried

    def run(self, history: Tensor | None, count: int, room: tuple[Tensor, Tensor]) -> None:
        """It stops before a step that errs by too much. N and the unknowns go to the `room`."""
        rule, system, order = self.rule, self.rule.system, self.rule.order
        self.past = 0 if history is None else len(history) - 1
        self.table, self.values = room
        self.rows, self.value_rows = self.table.unbind(), self.values.unbind()
        if history is not None:
            self.table[: self.past] = history[:-1]
        self.arrive(self.state, 0)
        if history is None and not self.start():
            return
        gauge = rule.corrector * self.weights
        real = reals(self.table).flatten(1)
        difference = real.new_tensor(differences(order)[0])
        surprise = torch.empty_like(self.state)
        flat = reals(surprise).view(-1)
        while self.steps < count:
            new = self.past + self.steps + 1
            state = rule.advanced(self.state, rule.predictor, self.rows[new - order : new])
            system.explicit(state, self.time_of(self.steps + 1), self.rows[new])
            torch.mv(real[new - order : new + 1].T, difference, out=flat)
            state.addcmul_(rule.corrector, surprise)
            surprise.mul_(gauge)
            self.error = math.sqrt(flat.dot(flat))
            self.evaluations += 1
            if not self.error <= 1:
                return
            self.arrive(state, self.steps + 1)

    def arrive(self, state: Tensor, step: int) -> None:
        system = self.rule.system
        self.state, self.steps, self.evaluations = state, step, self.evaluations + 1
        self.parts = system.explicit(state, self.time_of(step), self.rows[self.past + step])
        system.write_unknowns(state, self.parts, self.value_rows[step])

    def start(self) -> bool:
        """Sweeps over the first steps, until they agree with the polynomial through them all."""
        rule, first, before = self.rule, self.state, math.inf
        self.table[1 : rule.order] = self.table[0]
        every = [rule.weights(-step) for step in range(rule.order - 1)]
        for sweep in range(MOST_SWEEPS):
            last, state = self.state, first
            for step, weights in enumerate(every, 1):
                self.arrive(state := rule.advanced(state, weights, self.rows[: rule.order]), step)
            if sweep:
                self.error = norm((state - last) * self.weights)
                if self.error <= 1:
                    return True
                if not self.error < before / 2:
                    break
                before = self.error
        self.steps, self.error = 0, math.inf
        return False

    @property
    def history(self) -> Tensor:
        return self.table[: self.past + self.steps + 1]

    def error_at(self, order: int) -> float:
        """That the last step would have had at another order."""
        surprise = combined(differences(order), self.history[-order - 1 :])[0]
        return norm(surprise * self.rule.corrector * self.weights)
