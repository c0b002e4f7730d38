"""One pass in time: windows of equal steps, between which the step, order and grid may change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.control.accuracy import ROUNDING
from pinngen.runtime.control.session import Session
from pinngen.runtime.methods.fourier import adams
from pinngen.runtime.methods.fourier.adams import Rule, Window
from pinngen.runtime.methods.fourier.grids import SIZES, Grid, norm, size_for, tail
from pinngen.runtime.methods.fourier.matrices import UnsuitedError
from pinngen.runtime.methods.fourier.model import FourierModel, Piece
from pinngen.runtime.methods.fourier.pace import Pace
from pinngen.runtime.methods.fourier.parts import conditions_of, stated_values
from pinngen.runtime.methods.fourier.spans import DEGREE, FEWEST_STEPS, MOST_STEPS, Span
from pinngen.runtime.methods.fourier.start import MOST_POINTS, Start
from pinngen.runtime.methods.fourier.system import Equations, System

# Against the target, what is allowed: in a step's correction, which far exceeds its error; in the
# grid's tail; in a window's highest degrees; and in each way of making the stored model smaller.
STEP_SHARE, TAIL_SHARE, DEGREE_SHARE, STORED_SHARE = 2.0, 1.0, 1.0, 0.2
# Against the allowed tail: above the first a window is done again, above the second the next has
# a finer grid, and a coarser one has less than the third.
REPEATED, GROWN, SHRUNK = 3.0, 1.0, 0.1
SHRINKING = 0.85
MOST_TREND, MOST_GROWTH = 1.25, 2.0
LEAST_SCALE = 1e-2  # of an unknown's expected scale, while it has not yet shown its own
SHORTEST_SHARE = 1e-4  # of the horizon: a shorter step is allowed as much as this one
INSIDE = 1e-13  # of the time: how far from a break its formulas are taken
# Work: the operations of a transform for each point and octave, of the sums for each mode of each
# state, and the calls in an evaluation and around a window.
TRANSFORM_WORK, MODE_WORK, EVALUATION_CALLS, WINDOW_CALLS = 15.0, 700.0, 0.4, 12.0


@dataclass(frozen=True)
class Aim:
    target: float
    scales: tuple[float, ...]  # of the unknowns, at most
    offset: float  # of the grids, as a share of each axis
    width: int  # of the splines
    least_sizes: tuple[int, ...]
    longest_step: float
    stops: tuple[float, ...]  # times at which the steps start afresh


@dataclass(frozen=True)
class Position:
    """All that the next window starts from, in plain values and tensors."""

    now: float
    sizes: tuple[int, ...]
    least_sizes: tuple[int, ...]
    states: Tensor  # modes of each unknown and its lower time derivatives
    history: Tensor | None  # of N, in the same terms
    means: Tensor  # of the unknowns at first
    spreads: Tensor  # the largest so far, about those means
    pace: dict[str, Any] = field(default_factory=dict)


class March:
    def __init__(self, session: Session, equations: Equations, aim: Aim) -> None:
        self.session, self.equations, self.aim = session, equations, aim
        self.along = equations.problem.axes[equations.axis]
        self.natural, self.now = session.scales.scale, self.along.low
        self.pieces: list[Piece] = []
        self.span: Span | None = None  # not yet a piece, since it may grow
        self.history: Tensor | None = None
        self.rule: Rule | None = None
        self.work = self.rate_of_work = 0.0  # so far, and for each unit of time

    def begin(self) -> None:
        aim, equations = self.aim, self.equations
        self.means, self.spreads = (torch.zeros_like(self.natural) for _ in range(2))
        scales = self.natural.minimum(self.natural.new_tensor(aim.scales))
        scales = scales.maximum(ROUNDING / aim.target * self.session.scales.offset.abs())
        allowed = GROWN * TAIL_SHARE * aim.target
        start = Start.sampled(self.session, equations, scales, allowed, list(aim.least_sizes))
        self.least = list(map(max, aim.least_sizes, start.seeded_sizes()))
        sizes = map(max, self.least, (size_for(spectrum, allowed) for spectrum in start.spectra))
        # The offsets along the axes differ, or a diagonal would keep its symmetry.
        axes = enumerate(start.grid.axes, 1)
        origin = tuple(axis.low + aim.offset * math.sqrt(n) % 1 * axis.length for n, axis in axes)
        self.use(replace(start.grid, sizes=tuple(sizes), origin=origin))
        self.start: Start | None = start
        self.state = self.system.from_states(start.on(self.grid))
        rest, values = torch.empty_like(self.state), self.state.new_empty(len(scales), len(self.grid.copies))
        parts = self.system.explicit(self.state, self.now, rest)
        self.system.write_unknowns(self.state, parts, values)
        self.means = values[:, 0].real.clone()
        self.spreads = self.spreads_of(values)
        weights = self.system.weights(self.scales(self.spreads))
        speed = norm(torch.addcmul(rest, self.system.rates, self.state) * weights)
        if not math.isfinite(speed):
            raise UnsuitedError("the equations have no value at the start")
        self.pace = Pace.first(aim.target, speed, self.along.length)

    def use(self, grid: Grid) -> None:
        if max(grid.sizes) > MOST_POINTS[len(grid.sizes)]:
            raise UnsuitedError(f"the solution has too fine detail at {self.position}")
        states, columns = len(self.equations.states), len(self.equations.columns)
        stored = sum(math.prod(piece.sizes) for piece in self.pieces) * (DEGREE + 1)
        # Rows of modes: a window's and the last one's, the rule's, two spans', and the matrices.
        rows = states * (2 * MOST_STEPS + 4 * adams.HIGHEST_ORDER + 4 * columns)
        rows += len(self.natural) * (MOST_STEPS + 5 * DEGREE)
        self.session.budget.afford(rows * grid.points + 2 * stored * len(self.natural))
        self.grid, self.system, self.rule = grid, System(self.equations, grid), None
        self.room = (
            self.system.zero.new_empty(adams.HIGHEST_ORDER + MOST_STEPS, *self.system.rates.shape),
            self.system.zero.new_empty(MOST_STEPS + 1, len(self.natural), len(grid.copies)),
        )

    def regrid(self, sizes: Sequence[int]) -> None:
        grid, system = self.grid, self.system
        self.use(grid.with_sizes(sizes))

        def carried(state: Tensor) -> Tensor:
            return self.system.from_states(self.grid.taken_from(grid, system.to_states(state)))

        if self.start:
            self.state = self.system.from_states(self.start.on(self.grid))
        else:
            self.state = carried(self.state)
        if self.history is not None:
            self.history = torch.stack([carried(row) for row in self.history])
            # What the new grid adds to N was there before, or the next steps would see a jump.
            self.system.explicit(self.state, self.now, rest := torch.empty_like(self.state))
            self.history += (added := rest - self.history[-1])
            self.state = self.state + added / (1 / self.pace.spacing - fading(self.system.rates))

    def spreads_of(self, values: Tensor) -> Tensor:
        squares = self.grid.power(values)[:, 1:].sum(dim=1)
        return self.spreads.maximum((squares + (values[:, 0].real - self.means) ** 2).sqrt())

    def scales(self, spreads: Tensor) -> Tensor:
        """What errors count against: while the solution is small, they may yet grow with it."""
        scales = spreads.maximum(LEAST_SCALE * self.natural)
        scales = scales.minimum(scales.new_tensor(self.aim.scales))
        return scales.maximum(ROUNDING / self.aim.target * (self.means.abs() + spreads))

    @property
    def position(self) -> str:
        return f"{self.along.name} = {self.now:.6g}"

    @property
    def progress(self) -> float:
        return (self.now - self.along.low) / self.along.length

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
        window, end = self.window(step, count, stop), stop
        if window.steps < count or not lands:
            end = self.now + window.steps * step
        if window.steps < FEWEST_STEPS:
            self.rejected(window, pace.after_failure(step, window.error))
            return
        values = window.values[: window.steps + 1]
        spreads = self.spreads_of(values[-1])
        scales = self.scales(spreads)
        self.level(values, np.linspace(self.now, end, len(values)))
        span = Span.through(self.now, end, self.grid, values)
        roughness = span.tail(DEGREE_SHARE * aim.target * scales)
        sizes, resolved = self.next_sizes(window, scales)
        if not roughness <= 1:
            self.rejected(window, pace.after_roughness(step, roughness, window.steps))
        elif resolved:
            if self.system.unmet(window.state, window.parts) > 10 * aim.target:
                raise UnsuitedError(f"a constraint is not met at {self.position}")
            self.pace = pace.after_success(window, roughness, cut=window.steps < count)
            self.now, self.state, self.spreads, self.start = end, window.state, spreads, None
            self.history = None if end == stop else window.history
            self.lent = True
            self.keep(span, STORED_SHARE * aim.target * scales)
        if sizes != self.grid.sizes and self.now < self.along.high:
            self.regrid(sizes)

    def rejected(self, window: Window, pace: Pace) -> None:
        if pace.failures > 2:  # the history may hold what went wrong
            self.history = None
        self.pace = pace
        import os
        if os.environ.get("WHY"): print("   rej", window.steps, window.error)

    def window(self, step: float, count: int, stop: float) -> Window:
        order, history, start = self.pace.order, self.history, self.now
        if history is not None and self.lent:
            history = self.history = history.clone()
        self.lent = False
        if history is None:
            order = min(order, FEWEST_STEPS - 2)
        else:
            history = adams.respaced(history, step / self.pace.spacing, order)
        if not self.rule or (self.rule.step, self.rule.order) != (step, order):
            self.rule = Rule(self.system, step, order)
        margin = INSIDE * max(abs(start), abs(stop)) * bool(self.along.breaks)
        # Errors add up over the horizon, or until their mode fades.
        shares = step * (1 / self.along.length - fading(self.system.rates).real)
        weights = self.system.weights(STEP_SHARE * self.aim.target * self.scales(self.spreads))
        weights = (weights * shares.clamp(SHORTEST_SHARE, 1.0).rsqrt()).to(self.state)

        def time_of(steps: int) -> float:
            return min(max(start + steps * step, start + margin), stop - margin)

        window = Window(self.rule, self.state, time_of, weights)
        window.run(history, count, self.room)
        self.spend(window)
        return window

    def spend(self, window: Window) -> None:
        budget, parts, points = self.session.budget, self.system.parts, self.grid.points
        transforms = (len(parts.jets) + len(parts.varying)) * math.log2(points)
        operations = points * (TRANSFORM_WORK * transforms + MODE_WORK * len(self.state))
        before, evaluations = budget.work, window.evaluations + len(self.grid.sizes)
        budget.spend(evaluations * operations, WINDOW_CALLS + evaluations * EVALUATION_CALLS)
        self.work += budget.work - before
        if window.steps >= FEWEST_STEPS:
            self.rate_of_work = (budget.work - before) / (window.steps * window.rule.step)

    def level(self, values: Tensor, times: Any) -> None:
        """Gives the unknowns whose mean the equations leave open their stated value."""
        problem, axis = self.equations.problem, self.equations.axis
        for jet, term in conditions_of(problem, axis, initial=False).items():
            stated = stated_values(problem, term, {self.along.name: self.natural.new_tensor(times)})
            phases = self.grid.phases([at for _, at in term.fixed]) * self.grid.copies
            own = values[:, jet.unknown]
            own[:, 0] += stated - (own @ phases).real

    def next_sizes(self, window: Window, scales: Tensor) -> tuple[tuple[int, ...], bool]:
        """The grid to go on with, and whether the window's own was fine enough."""
        grid, system, steps = self.grid, self.system, window.steps
        allowed = TAIL_SHARE * self.aim.target * scales
        middle, last = (
            grid.spectra(grid.power(window.values[step]) / allowed[:, None] ** 2)
            for step in (steps // 2, steps)
        )
        # A source acts on a mode until it fades or turns, or the window ends.
        lasting = 1 / (system.rates.abs() + 1 / (steps * window.rule.step))
        weights, time = system.weights(allowed) * lasting, window.time_of(steps)
        sizes, resolved = [], True
        for axis, size in enumerate(grid.sizes):
            before, own = tail(middle[axis], size), tail(last[axis], size)
            # Waves may leap the tail, as the harmonics of a short one do.
            aliased = norm(system.aliased(window.state, window.history[-1], time, axis) * weights)
            excess = max(before, own, aliased)
            resolved &= excess <= REPEATED
            # If the spectrum falls exponentially, the digits of its tail go as the size.
            digits = [-math.log(min(max(e * self.aim.target, 1e-17), 0.5)) for e in (before, own, excess, GROWN)]
            trend = min(max(digits[0] / digits[1], 1.0) ** 2, MOST_TREND) if excess <= REPEATED else 1.1
            if (factor := min(trend * digits[3] / digits[2], MOST_GROWTH)) > 1:
                wanted = next(n for n in SIZES if n >= factor * size)
                if aliased > 10 * own and aliased > GROWN:
                    self.least[axis] = wanted
            else:
                wanted = max(size_for(last[axis], SHRUNK), self.least[axis])
            sizes.append(wanted if factor > 1 or wanted < SHRINKING * size else size)
        return tuple(sizes), resolved

    def keep(self, span: Span, allowed: Tensor) -> None:
        joins = self.span and span.start not in self.aim.stops
        whole = self.span.joined(span, allowed) if self.span and joins else None
        if self.span and not whole:
            self.pieces.append(self.span.pruned(allowed, self.aim.width))
        self.span = whole or span

    def model(self) -> FourierModel:
        """Constant from where the march has come to."""
        assert self.span
        span, high = self.span, self.along.high
        spans = [span]
        if span.end < high:
            table = torch.zeros_like(span.table)
            table[0] = span.table.sum(dim=0)
            spans.append(replace(span, start=span.end, end=high, table=table))
        allowed = STORED_SHARE * self.aim.target * self.scales(self.spreads)
        pieces = [*self.pieces, *(own.pruned(allowed, self.aim.width) for own in spans)]
        problem, axis = self.equations.problem, self.equations.axis
        return FourierModel(problem, axis, self.grid.origin, self.aim.width, pieces)


def fading(rates: Tensor) -> Tensor:
    return torch.complex(rates.real.clamp(max=0), rates.imag)
