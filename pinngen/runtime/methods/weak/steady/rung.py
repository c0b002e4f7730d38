"""Solves a steady weak form, refines the cells that its error comes from, and repeats."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.assembly.weak.integrands import Integrands
from pinngen.runtime.assembly.weak.system import WeakSystem
from pinngen.runtime.control.session import Candidate, Session
from pinngen.runtime.control.stops import EndedError, Ending, Stop
from pinngen.runtime.methods.weak.steady.branches import (
    Relaxation,
    attempt,
    crosses_a_pole,
    growing_mode,
    other_solutions,
    random_field,
)
from pinngen.runtime.methods.weak.fields import (
    given_values,
    held_against,
    levelled,
    means,
    natural_scales,
    steady_model,
    transferred,
)
from pinngen.runtime.methods.weak.marking import Marking, threshold_for
from pinngen.runtime.methods.weak.climbing import (
    AT_A_JUMP,
    check_cover,
    given_data,
    climb_weakly,
    describe_tree,
    jump_pieces,
)
from pinngen.runtime.methods.weak.steady.shadow import MOST_DOUBT, Shadow
from pinngen.runtime.methods.weak.steady.stationary import Linearised, Stationary
from pinngen.runtime.methods.weak.tails import Tails
from pinngen.runtime.problem.linearity import is_linear, reacts
from pinngen.runtime.solve.branching.pseudo_time import KICK, MOST_RELAXATIONS
from pinngen.runtime.solve.branching.rivals import describe_branches
from pinngen.runtime.solve.driver import Adaptive, Round
from pinngen.runtime.solve.estimate import LEAST_SHARE, Twin, compare
from pinngen.runtime.solve.newton import Iterate
from pinngen.runtime.solve.unseen import find_unseen
from pinngen.runtime.space.trees.meshing import cut_at, resolving
from pinngen.runtime.space.trees.shape import Shape

AIM = 0.5  # of the tolerance
FINEST_TARGET = 1e-14
MOST_GAIN = {2: 300.0, 3: 30.0}  # that one round aims at, since predictions fail beyond it
NEWTON_MARGIN, LOST = 30.0, 1e-2
SOFT_SHARE = 0.5  # of the distance to a softer shadow, on whose near side the truth lies
JUDGED_BRANCH = 3e-2  # the error below which a state's stability can be told
MOST_DOUBTS = 4  # rounds with an accurate solution, but an unresolved response
ROUNDED_AWAY = 1e-3  # of a response: more rounding than this means a singular matrix


@dataclass(frozen=True)
class WeakSteady:
    def climb(self, session: Session) -> Ending:
        return climb_weakly(session, WeakRefinement)


class WeakRefinement(Adaptive):
    sees_soft_modes = True

    def __init__(self, session: Session) -> None:
        self.session, self.problem = session, session.problem
        self.shape = Shape(self.problem)
        self.integrands = Integrands(self.shape)
        self.offset, self.natural = natural_scales(session, self.shape.fields)
        self.target, self.scales = max(AIM * session.options.tolerance, FINEST_TARGET), self.natural
        self.marking = Marking(self.shape, self.target)
        self.tree = resolving(self.shape, self.marking.first_tree(), *given_data(session, self.shape), math.sqrt(self.target))
        self.linear = is_linear(self.problem)
        self.rivals = not self.linear and reacts(self.problem)
        self.sloped = any(
            any(jet.orders)
            for output in self.problem.outputs.values()
            for formula in (output, *(integral.integrand for integral in output.integrals))
            for jet in formula.jets
        )
        self.previous: tuple[Stationary, Tensor] | None = None
        self.error, self.doubts, self.unique = math.inf, 0, False
        self.warnings: list[str] | None = [] if self.linear else None

    def first_guess(self, system: WeakSystem) -> Tensor:
        names = [unknown.name for unknown in self.problem.unknowns]
        guesses = {names.index(name): guess for name, guess in self.problem.guesses.items()}
        values = given_values(system.space, guesses, self.offset).nan_to_num(0.0, 0.0, 0.0)
        return system.completed(system.space.projected(values))

    def solved(self, equations: Stationary) -> Iterate[Linearised]:
        system, first = equations.system, self.previous is None
        if self.previous and not self.linear:
            start = system.completed(transferred(self.previous[0].space, self.previous[1], system.space))
        else:
            start = self.first_guess(system)
        self.previous = None
        if first:
            check_cover(system, Linearised(equations, start + self.natural[:, None] * system.space.constant).tangent)
        precision = max(self.target, min(self.error, 1.0) / MOST_GAIN[len(self.shape.axes)]) / NEWTON_MARGIN
        # About a state that meets the walls only by jumps, the slopes would be far off.
        eased = Linearised(equations, start).loaded() if first and not self.linear else start
        found = attempt(equations, eased, min(precision, 1e-3), 1 if self.linear else 6)
        doubted = not found or found.leftover > LOST
        if found and first and self.rivals and not self.problem.guesses:
            doubted |= not found.direct or crosses_a_pole(equations, start, found.point)
        if doubted and not self.linear:
            found = self.relaxed(equations, start, 0.0)
        if not found or found.leftover > LOST:
            raise EndedError(Stop.PASSED_ON(text=""))
        return found

    def relaxed(self, equations: Stationary, start: Tensor, growth: float) -> Iterate[Linearised] | None:
        relaxation = Relaxation(self.session, equations, start, growth, self.rivals)
        if not relaxation.run(self.marking):
            return None
        return attempt(relaxation.equations, relaxation.state, self.target / NEWTON_MARGIN, 8)

    def stable(self, iterate: Iterate[Linearised]) -> Iterate[Linearised]:
        """Unless a guess chose it, an unstable state is pushed, and followed as it falls."""
        others: list[tuple[Tensor, bool | None]] = []
        while (growing := growing_mode(self.session, iterate.model)) and not self.problem.guesses:
            (rate, mode), equations = growing, iterate.model.equations
            upwards = means(equations.space, mode)[equations.sizes(mode).argmax()]
            start = iterate.point + math.copysign(KICK, upwards) * mode
            fallen = len(others) < MOST_RELAXATIONS and self.relaxed(equations, start, rate)
            if not fallen or fallen.leftover > LOST:
                raise EndedError(Stop.PASSED_ON(text=""))
            others.append((means(equations.space, iterate.point), False))
            iterate = fallen
        equations = iterate.model.equations
        if self.rivals:
            others = [*other_solutions(self.session, equations, iterate.point)] or others
        names = [unknown.name for unknown in self.problem.unknowns[:: self.shape.regions]]
        mean = means(equations.space, iterate.point)
        self.warnings = describe_branches(names, mean, self.scales, others, bool(growing))
        return iterate

    def solve(self) -> Round:
        session = self.session
        equations = Stationary(WeakSystem(self.integrands, self.tree, self.natural), session.budget, self.scales)
        iterate = self.solved(equations)
        if self.warnings is None:
            space = iterate.model.equations.space
            scales = held_against(space, iterate.point, self.natural, self.target)
            if Tails.of(space, iterate.point, scales).following.sum() < JUDGED_BRANCH**2 or self.error < JUDGED_BRANCH:
                iterate = self.stable(iterate)
        model, equations = iterate.model, iterate.model.equations
        space, point = equations.space, levelled(equations.space, iterate.point)
        self.hidden = jump_pieces(equations.system, point, self.scales, session.options.tolerance)
        counted = torch.nn.functional.pad(space.tensor(~np.isin(space.piece_of_weight, self.hidden)), space.rest)
        self.scales = equations.scales = held_against(space, point * counted, self.natural, self.target)
        typical = random_field(session, equations) if self.shape.form.gauges or not self.unique else point
        source = None if self.unique else model.inertia * typical
        self.shadow = Shadow(model, point, source, counted, self.sloped)
        self.leftover = equations.sizes(model.solve(model.residual(point), 0.1) * counted)
        self.imbalance = model.imbalance(point, equations.system.completed(typical[:, : space.inner]))
        if source is not None and self.shadow.doubt < MOST_DOUBT:
            response = model.solve(source)
            rounding = model.solve(model.product(response) - source, 0.1) * (model.inertia != 0)
            self.unique = equations.joint_length(rounding) < ROUNDED_AWAY * equations.joint_length(response)
        self.previous, self.tails = (equations, point), Tails.of(space, point, self.scales)
        # What a piece holds falls with the degree. What it causes elsewhere may not.
        own = self.shadow.own
        self.share = SOFT_SHARE if space.drop else 1 - own @ (1 - self.tails.decay.clip(LEAST_SHARE))
        distance = equations.length((point - self.shadow.point) * counted)
        following = self.tails.following * ~np.isin(np.arange(len(space.piece_modes)), self.hidden)
        self.squares = np.maximum(own * (self.tails.decay.clip(LEAST_SHARE) * distance) ** 2, following)
        self.caused = (self.shadow.blame - own) * (self.share * distance if self.unique else max(self.share * distance, self.target))
        self.hidden_by_parity = math.sqrt(following.sum())
        self.model = steady_model(space, point, self.hidden)
        self.error = max(self.share * distance, self.hidden_by_parity)
        allowed = max(self.target, self.error / 10)
        scales = self.scales.repeat_interleave(self.shape.regions)
        self.unseen = find_unseen(self.problem, self.model.derivatives, self.model.cells(self.problem), scales, allowed)
        self.error = max(self.error, self.unseen.error)
        session.report("elements", describe_tree(space))
        if not self.unique and self.error < 10 * self.target:
            self.doubts += 1
            if self.doubts > MOST_DOUBTS or self.shadow.doubt < MOST_DOUBT:
                raise EndedError(Stop.PASSED_ON(text=""))
        return Round(max(self.error, self.shadow.doubt / 10), self.unique and AIM * self.error < self.target)

    def judge(self) -> Candidate:
        assert self.previous
        space = self.previous[0].space
        twins = Twin(self.model, {}), Twin(steady_model(space, self.shadow.point), {})
        floor = (self.leftover + self.imbalance + self.hidden_by_parity + self.unseen.error) * self.scales
        floor = floor if self.unique else floor + self.scales
        comparison = compare(self.session, *twins)
        shares = torch.full_like(comparison.accuracy.error, self.share)
        shares = shares.where(~comparison.sloped, max(2 * self.share, 1.0))
        accuracy = replace(comparison.accuracy, error=shares * comparison.accuracy.error)
        accuracy = accuracy.at_least(comparison.reached(floor.repeat_interleave(self.shape.regions)))
        findings = {"warnings": [*(self.warnings or []), *[AT_A_JUMP] * bool(len(self.hidden))]}
        return Candidate(self.model, accuracy, f"spectral elements on {describe_tree(space)}", findings)

    def refine(self, excess: float | None) -> bool:
        assert self.previous
        if excess and self.unique:
            self.target = max(min(self.target, AIM * self.error / excess), FINEST_TARGET)
        if self.unique and float(self.leftover.max()) > self.error:
            return False
        self.gain = min(max(self.error / self.target, 2.0), MOST_GAIN[len(self.shape.axes)])
        self.gain = self.gain if self.unique else max(self.gain, 10.0)
        return self.aim_at(self.gain)

    def aim_at(self, gain: float) -> bool:
        assert self.previous
        space = self.previous[0].space
        # What lies in the pieces adds up in squares. What they cause elsewhere adds up plainly.
        wanted = max(math.sqrt(self.squares.sum()), self.caused.sum(), self.unseen.error) / gain
        held = np.sqrt(self.squares / threshold_for(self.squares, wanted**2))
        caused = self.caused / threshold_for(self.caused, wanted)
        self.tree = self.marking.refined(space, self.tails, held, caused)
        if self.unseen.places:
            self.tree = cut_at(self.shape, self.tree, *map(np.array, zip(*self.unseen.places, strict=True)))
        return len(self.tree) != len(space.tree) or bool((self.tree.degree != space.tree.degree).any())

    def retreat(self) -> bool:
        self.gain = math.sqrt(getattr(self, "gain", 1.0))
        return self.gain > 1.3 and self.aim_at(self.gain)
