"""One pass in time: windows of equal steps, between which the step, order and grid may change."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.control.accuracy import ESTIMATE_SLACK, ROUNDING
from pinngen.runtime.control.session import Session
from pinngen.runtime.methods.fourier.adams import HIGHEST_ORDER, Rule, Window, respaced
from pinngen.runtime.methods.fourier.grids import Grid, norm, size_for
from pinngen.runtime.methods.fourier.matrices import UnsuitedError
from pinngen.runtime.methods.fourier.model import FourierModel
from pinngen.runtime.methods.fourier.pace import STARTING_ORDER, Pace
from pinngen.runtime.methods.fourier.parts import conditions_of, stated_values
from pinngen.runtime.methods.fourier.resolution import resolution
from pinngen.runtime.methods.fourier.spans import DEGREE, FEWEST_STEPS, MOST_STEPS, Span, Track
from pinngen.runtime.methods.fourier.start import Start
from pinngen.runtime.methods.fourier.system import Equations, System

# Against the target, what is allowed in a step's correction, which far exceeds its error, and in
# each way of making the stored model smaller. A window's highest degrees are allowed the target.
STEP_SHARE, STORED_SHARE = 2.0, 0.2
LEAST_SCALE = 1e-2  # of an unknown's expected scale, while it has not yet shown its own
SHORTEST_SHARE = 1e-4  # of the horizon: a shorter step is allowed as much error as this one
INSIDE = 1e-13  # of the time: the shortest step, and how far from a break formulas are taken
LOOSEST_SHARE = 0.65  # of the most modes between walls, which leaves the finer march its room
DOUBTFUL_HISTORY = 3  # failures in a row, after which the steps start afresh
# Work: the operations of a transform for each point and octave, and of the sums for each point of
# each state; and the calls in an evaluation and around a window.
TRANSFORM_WORK, SUM_WORK, EVALUATION_CALLS, WINDOW_CALLS = 15.0, 700.0, 0.4, 12.0


@dataclass(frozen=True)
class Aim:
    target: float
    tail: float  # that a grid's spectrum may have
    scales: tuple[float, ...]  # of the unknowns, at most
    offset: float  # of the grids, as a share of each axis
    width: int  # of the splines
    least_sizes: tuple[int, ...]
    first_sizes: tuple[int, ...]  # at least
    longest_step: float
    stops: tuple[float, ...]  # times at which the steps start afresh
    loosest: bool  # a finer march must follow


class March:
    def __init__(self, session: Session, equations: Equations, aim: Aim) -> None:
        self.session, self.equations, self.aim = session, equations, aim
        self.along, self.natural = equations.problem.axes[equations.axis], session.scales.scale
        self.now, self.track = self.along.low, Track(aim.width, equations.lift)
        self.history: Tensor | None = None  # of N, at the pace's spacing
        self.work = self.rate_of_work = 0.0  # so far, and lately for each unit of time
        start = Start.sampled(session, equations, aim.tail, aim.scales, aim.least_sizes, aim.offset)
        self.start: Start | None = start  # until a window is done
        self.least = tuple(map(max, aim.least_sizes, start.seeded_sizes()))
        needed = (size_for(spectrum, aim.tail) for spectrum in start.spectra)
        self.first_sizes = tuple(map(max, self.least, aim.first_sizes, needed))
        self.use(start.grid.with_sizes(self.first_sizes))
        system, rest, values = self.system, self.room[0][0], self.room[1][0]
        self.state = system.from_states(start.on(self.grid))
        system.write_unknowns(self.state, system.explicit(self.state, self.now, rest), values)
        # The unknowns' means at first, and their largest distance from those so far.
        self.means, self.spreads = values.real @ self.grid.constant, torch.zeros_like(self.natural)
        self.spreads = self.spreads_with(values)
        weights = system.weights(self.scales(self.spreads))
        if not math.isfinite(speed := norm(rest.addcmul(system.rates, self.state) * weights)):
            raise UnsuitedError("the equations have no value at the start")
        self.pace = Pace.first(aim.target, speed, self.along.length)

    def afford(self, grid: Grid) -> None:
        states, unknowns = len(self.equations.states), len(self.natural)
        # Rows of modes: a window's and a rule's, the matrices', and those of spans being joined.
        rows = states * (2 * MOST_STEPS + 4 * HIGHEST_ORDER + 2 * len(self.equations.columns))
        rows += unknowns * (MOST_STEPS + 4 * DEGREE)
        # The model's tables, and as much again for the twin's.
        self.session.budget.afford(rows * grid.points + 2 * unknowns * self.track.weights)

    def use(self, grid: Grid) -> None:
        most = np.array(grid.most_sizes, dtype=float)
        if self.start:  # a source or a coefficient that needs so many at once is not smooth
            most = most.clip(max=np.maximum(most // 4, 2 * max(self.first_sizes)))
        for dim in grid.walled if self.aim.loosest else ():
            most[dim] = min(most[dim], LOOSEST_SHARE * grid.most_sizes[dim])
        if (grid.sizes > most).any():
            raise UnsuitedError(f"the solution has too fine detail at {self.position}")
        self.afford(grid)
        self.grid, self.system = grid, System(self.equations, grid)
        self.rule: Rule | None = None
        # Fresh memory is slow, so all windows on a grid use the same.
        self.room = (
            self.system.zero.new_empty(HIGHEST_ORDER + MOST_STEPS, *self.system.rates.shape),
            self.system.zero.new_empty(MOST_STEPS + 1, len(self.natural), len(grid.copies)),
        )

    def regrid(self, sizes: Sequence[int]) -> None:
        grid, system = self.grid, self.system
        self.use(grid.with_sizes(sizes))

        def carried(state: Tensor) -> Tensor:
            return self.system.from_states(self.grid.taken_from(grid, system.to_states(state)))

        start, history = self.start, self.history
        self.state = self.system.from_states(start.on(self.grid)) if start else carried(self.state)
        if history is not None:
            self.history = torch.stack([carried(row) for row in history])
            # What the new grid adds to N was there before, or the next steps would see a jump.
            self.system.explicit(self.state, self.now, rest := self.room[0][0])
            self.history += (added := rest - self.history[-1])
            self.state = self.state + added / (1 / self.pace.spacing - self.system.fading)

    def spreads_with(self, values: Tensor) -> Tensor:
        squares = self.grid.power(values - self.means[:, None] * self.grid.constant)
        return self.spreads.maximum(squares.sum(dim=1).sqrt())

    def scales(self, spreads: Tensor) -> Tensor:
        """What errors count against: while the solution is small, they may yet grow with it."""
        scales = spreads.maximum(LEAST_SCALE * self.natural)
        scales = scales.minimum(scales.new_tensor(self.aim.scales))
        return scales.maximum(ROUNDING / self.aim.target * (self.means.abs() + spreads))

    @property
    def position(self) -> str:
        return f"{self.along.name} = {self.now:.6g}"

    @property
    def work_ahead(self) -> float:
        """At the present pace. Zero while the steps still grow, since it then tells nothing."""
        return self.rate_of_work * (self.along.high - self.now) * self.pace.settled

    def advance(self) -> None:
        """Tries one window."""
        aim, pace = self.aim, self.pace
        stop = next(at for at in (*aim.stops, self.along.high) if at > self.now)
        step, count, lands = pace.planned(stop - self.now, aim.longest_step)
        if not step > INSIDE * max(abs(self.now), self.along.length):
            raise UnsuitedError(f"the steps vanish at {self.position}")
        window = self.window(step, count, stop)
        if window.steps < FEWEST_STEPS:
            self.reject(pace.after_failure(step, window.error))
            return
        end = stop if lands and window.steps == count else self.now + window.steps * step
        values = window.values[: window.steps + 1]
        self.level(values, end)
        scales = self.scales(spreads := self.spreads_with(values[-1]))
        found = resolution(window, aim.tail, scales, self.least)
        if found.sufficed:
            span = Span.through(self.now, end, self.grid, values)
            if (roughness := span.tail(aim.target * scales)) <= 1:
                if self.system.unmet(window.state, window.parts) > ESTIMATE_SLACK * aim.target:
                    raise UnsuitedError(f"a constraint is not met at {self.position}")
                self.pace = pace.after_success(
                    window, roughness, window.steps < count, aim.longest_step
                )
                self.track.add(span, STORED_SHARE * aim.target * scales, self.now not in aim.stops)
                self.now, self.state, self.spreads, self.start = end, window.state, spreads, None
                self.history = None if end == stop else window.history.clone()
                self.afford(self.grid)
            else:
                self.reject(pace.after_roughness(step, roughness, window.steps))
        self.least = found.least
        if found.sizes != self.grid.sizes and self.now < self.along.high:
            self.regrid(found.sizes)

    def reject(self, pace: Pace) -> None:
        self.pace, self.history = pace, self.history if pace.failures < DOUBTFUL_HISTORY else None

    def window(self, step: float, count: int, stop: float) -> Window:
        order, history, start = self.pace.order, self.history, self.now
        if history is None:
            order = min(order, STARTING_ORDER)
        else:
            history = respaced(history, step / self.pace.spacing, order)
        if not self.rule or (self.rule.step, self.rule.order) != (step, order):
            self.rule = Rule(self.system, step, order)
        margin = INSIDE * max(abs(start), abs(stop)) * bool(self.along.breaks)

        def time_of(steps: int) -> float:
            return min(max(start + steps * step, start + margin), stop - margin)

        # Errors add up over the horizon, or until their mode fades.
        shares = step * (1 / self.along.length - self.system.fading.real)
        weights = self.system.weights(STEP_SHARE * self.aim.target * self.scales(self.spreads))
        weights = (weights * shares.clamp(SHORTEST_SHARE, 1.0).rsqrt()).to(self.state)
        window = Window(self.rule, self.state, time_of, weights)
        window.run(history, count, self.room)
        self.spend(window)
        return window

    def spend(self, window: Window) -> None:
        budget, parts, points = self.session.budget, self.system.parts, self.grid.points
        transforms = (len(parts.jets) + len(parts.varying)) * math.log2(points)
        operations = points * (TRANSFORM_WORK * transforms + SUM_WORK * len(self.state))
        before, evaluations = budget.work, window.evaluations + len(self.grid.sizes)
        budget.spend(evaluations * operations, WINDOW_CALLS + evaluations * EVALUATION_CALLS)
        self.work += budget.work - before
        if window.steps >= FEWEST_STEPS:
            self.rate_of_work = (budget.work - before) / (window.steps * window.rule.step)

    def level(self, values: Tensor, end: float) -> None:
        """Gives the unknowns whose mean the equations leave open their stated value."""
        problem, axis = self.equations.problem, self.equations.axis
        for jet, term in conditions_of(problem, axis, initial=False).items():
            times = self.natural.new_tensor(np.linspace(self.now, end, len(values)))
            phases = self.grid.phases([at for _, at in term.fixed]) * self.grid.copies
            own = values[:, jet.unknown]
            own[:, 0] += (
                stated_values(problem, term, {self.along.name: times}) - (own @ phases).real
            )

    def close(self) -> None:
        """From where the march has come to, the model stays constant."""
        allowed = STORED_SHARE * self.aim.target * self.scales(self.spreads)
        self.track.close(allowed, self.along.high)

    def model(self) -> FourierModel:
        problem, axis = self.equations.problem, self.equations.axis
        grid, pieces = self.grid, self.track.pieces
        return FourierModel(problem, axis, grid.origin, self.aim.width, pieces, grid.device)

    def record(self) -> dict[str, Any]:
        numbers = self.now, self.work, self.rate_of_work, self.session.budget.work
        found = {"numbers": numbers, "track": self.track.record()}
        if self.now == self.along.high:
            return found
        return found | {
            "sizes": (self.grid.sizes, self.least),
            "tensors": (self.state, self.history, self.spreads),
            "pace": asdict(self.pace),
        }

    def resume(self, record: Mapping[str, Any]) -> None:
        self.now, self.work, self.rate_of_work, self.session.budget.work = record["numbers"]
        self.track.resume(record["track"], self.grid)
        if self.now < self.along.high:
            (sizes, self.least), self.pace = record["sizes"], Pace(**record["pace"])
            self.state, self.history, self.spreads = record["tensors"]
            self.start = self.start if self.now == self.along.low else None
            self.use(self.grid.with_sizes(sizes))
