"""What the rungs of the ladder share: the goal, the clock, the scales and the best model so far."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch

from pinngen.runtime.accuracy import Accuracy
from pinngen.runtime.model import Model
from pinngen.runtime.problem import Problem
from pinngen.runtime.scales import derive_scales


@dataclass(frozen=True)
class Options:
    tolerance: float = 1e-6
    max_seconds: float = math.inf
    seed: int = 0
    device: str = "cpu"


@dataclass(frozen=True)
class Progress:
    seconds: float
    stage: str
    detail: str
    estimate: float | None  # of the best model so far
    fraction: float | None  # of the stage, where that is known
    parameters: Mapping[str, float] = field(default_factory=dict)  # the learned ones


@dataclass(frozen=True)
class Candidate:
    model: Model
    accuracy: Accuracy
    method: str  # what the model is, in words
    findings: Mapping[str, Any] = field(default_factory=dict)  # for the summary


class OutOfTimeError(Exception):
    """The time cap has passed."""


class Session:
    def __init__(
        self, problem: Problem, options: Options, listener: Callable[[Progress], None]
    ) -> None:
        self.started = time.perf_counter()
        self.problem, self.options, self.listener = problem, options, listener
        self.generator = torch.Generator(options.device).manual_seed(options.seed)
        self.scales = derive_scales(problem, self.generator)
        self.best: Candidate | None = None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    @property
    def converged(self) -> bool:
        tolerance = self.options.tolerance
        return self.best is not None and self.best.accuracy.verdict(tolerance) == "converged"

    def check_clock(self) -> None:
        if self.seconds > self.options.max_seconds:
            raise OutOfTimeError

    def report(
        self,
        stage: str,
        detail: str,
        fraction: float | None = None,
        parameters: Mapping[str, float] | None = None,
    ) -> None:
        estimate = self.best.accuracy.estimate if self.best else None
        self.listener(Progress(self.seconds, stage, detail, estimate, fraction, parameters or {}))

    def offer(self, candidate: Candidate) -> None:
        """Keep the candidate if it is the best so far. Its model must not change afterwards."""

        def rank(entry: Candidate) -> tuple[bool, float]:
            failed = entry.accuracy.verdict(self.options.tolerance) == "failed"
            return failed, entry.accuracy.estimate

        if self.best is None or rank(candidate) <= rank(self.best):
            self.best = candidate

    def offer_untested(
        self, model: Model, method: str = "the first guess", **findings: Any
    ) -> None:
        """Keep a model of unknown error unless there is one whose error is known."""
        scale = self.scales.scale
        unknown = Accuracy(scale * math.inf, scale, scale, scale)
        if self.best is None or self.best.accuracy.estimate == math.inf:
            self.best = Candidate(model, unknown, method, findings)


class Patience:
    """Gives up when several rounds, which cost more than all before them, have gained nothing."""

    def __init__(self) -> None:
        self.best, self.work, self.work_at_best, self.idle_rounds = math.inf, 0.0, 0.0, 0

    def spent(self, error: float, work: float) -> bool:
        self.work += work
        self.idle_rounds += 1
        if error < 0.7 * self.best:
            self.best, self.work_at_best, self.idle_rounds = error, self.work, 0
        return self.idle_rounds > 3 and self.work > 3 * self.work_at_best + 2


class Rung(Protocol):
    def climb(self, session: Session) -> str:
        """Offer candidates until one converges or the method is spent, and say why it stopped."""
        ...
