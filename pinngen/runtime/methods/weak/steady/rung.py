"""Solves a steady weak form, refines the cells that its error comes from, and repeats."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from pinngen.runtime.assembly.weak.integrands import Integrands
from pinngen.runtime.assembly.weak.space import Space
from pinngen.runtime.assembly.weak.system import WeakSystem
from pinngen.runtime.control.session import Candidate, Session
from pinngen.runtime.control.stops import Ending
from pinngen.runtime.methods.weak.climbing import AT_A_JUMP, climb_weakly, describe_tree, given_data
from pinngen.runtime.methods.weak.fields import steady_model, transferred
from pinngen.runtime.methods.weak.marking import Marking, excesses
from pinngen.runtime.methods.weak.steady.assessment import Assessment
from pinngen.runtime.methods.weak.steady.search import Search
from pinngen.runtime.methods.weak.steady.shadow import MOST_DOUBT
from pinngen.runtime.methods.weak.steady.stationary import Stationary
from pinngen.runtime.methods.weak.tails import Tails
from pinngen.runtime.problem.records import with_constants
from pinngen.runtime.solve.discrete import FINEST_TARGET
from pinngen.runtime.solve.driver import Adaptive, Round
from pinngen.runtime.solve.estimate import Twin, compare
from pinngen.runtime.solve.unseen import find_unseen
from pinngen.runtime.space.trees.meshing import cut_at, resolving
from pinngen.runtime.space.trees.partition import UnsuitedError
from pinngen.runtime.space.trees.shape import Shape
from pinngen.runtime.space.trees.tree import Tree

AIM = 0.5  # of the tolerance
MOST_GAIN = {2: 300.0, 3: 30.0}  # that one round aims at, since predictions fail beyond it
LEAST_GAIN, DOUBTING_GAIN = 2.0, 10.0
NEWTON_MARGIN = 30.0
MOST_DOUBTS = 4  # rounds with an accurate solution, but an unresolved response


@dataclass(frozen=True)
class WeakSteady:
    def climb(self, session: Session) -> Ending:
        return climb_weakly(session, WeakRefinement)


class WeakRefinement(Adaptive):
    sees_soft_modes = True
    assessment: type[Assessment] = Assessment

    space: Space  # the latest that was solved on, as is the next
    found: Assessment

    def __init__(self, session: Session) -> None:
        self.session, self.problem, self.shape = session, session.problem, Shape(session.problem)
        self.target = max(AIM * session.options.tolerance, FINEST_TARGET)
        self.integrands, self.marking = Integrands(self.shape), Marking(self.shape, self.target)
        self.search, self.most_gain = Search(session, self.marking), MOST_GAIN[len(self.shape.axes)]
        tree, data = self.marking.first_tree(), given_data(session, self.shape)
        self.tree = resolving(self.shape, tree, *data, math.sqrt(self.target))
        self.error, self.gain, self.doubts = math.inf, 1.0, 0

    def assessed(self) -> tuple[Space, Assessment]:
        session, before = self.session, self.found if self.error < math.inf else None
        scales = before.scales if before else self.search.natural
        equations = Stationary(
            WeakSystem(self.integrands, self.tree, scales, session.budget), scales
        )
        near = None
        if before and not self.search.linear:
            near = equations.system.completed(
                transferred(self.space, before.point, equations.space)
            )
        precision = max(self.target, min(self.error, 1.0) / self.most_gain) / NEWTON_MARGIN
        iterate = self.search.solve(equations, near, precision)
        found = Assessment.of(
            session, iterate.model, iterate.point, self.target, bool(before and before.unique)
        )
        return iterate.model.equations.space, found

    def solve(self) -> Round:
        session = self.session
        if entry := session.recall(key := session.journal.key("tree", len(self.tree))):
            tree, self.found = Tree.restore(entry["tree"]), self.assessment.restore(entry["found"])
            self.space = Space(self.shape, tree, self.integrands.drop, self.found.scales)
            self.search.warnings, session.budget.work = entry["warnings"], entry["work"]
        else:
            self.space, self.found = self.assessed()
            own = {"tree": self.space.tree.record(), "found": self.found.record()}
            session.remember(key, **own, warnings=self.search.warnings, work=session.budget.work)
        found = self.found
        self.model = steady_model(self.space, found.point, found.hidden)
        cells, scales = (
            self.model.cells(self.problem),
            found.scales.repeat_interleave(self.shape.regions),
        )
        allowed = max(self.target, found.error / 10)
        self.unseen = find_unseen(
            with_constants(self.problem, found.learned[0]),
            self.model.derivatives,
            cells,
            scales,
            allowed,
        )
        self.error = max(found.error, self.unseen.error)
        session.report("elements", describe_tree(self.space))
        self.doubts += not found.unique and self.error < DOUBTING_GAIN * self.target
        singular = not found.unique and found.doubt < MOST_DOUBT
        if singular or self.doubts > MOST_DOUBTS or not self.error < math.inf:
            raise UnsuitedError
        return Round(
            max(self.error, found.doubt / 10), found.unique and AIM * self.error < self.target
        )

    def judge(self) -> Candidate:
        found = self.found
        shadow = steady_model(self.space, found.shadow)
        comparison = compare(self.session, *map(Twin, (self.model, shadow), found.learned))
        shares = torch.full_like(comparison.accuracy.error, found.share).masked_fill(
            comparison.sloped, max(2 * found.share, 1.0)
        )
        floor = (
            found.leftover + found.floor + self.unseen.error + (not found.unique)
        ) * found.scales
        accuracy = replace(comparison.accuracy, error=shares * comparison.accuracy.error)
        accuracy = accuracy.at_least(
            comparison.reached(floor.repeat_interleave(self.shape.regions))
        )
        warnings = [*(self.search.warnings or ()), *[AT_A_JUMP] * bool(len(found.hidden))]
        method = f"spectral elements on {describe_tree(self.space)}"
        return Candidate(self.model, accuracy, method, {"warnings": warnings})

    def refine(self, excess: float | None) -> bool:
        found = self.found
        if excess and found.unique:
            self.target = max(min(self.target, AIM * self.error / excess), FINEST_TARGET)
        if found.unique and float(found.leftover.max()) > self.error:
            return False
        least = LEAST_GAIN if found.unique else DOUBTING_GAIN
        return self.aim_at(min(max(self.error / self.target, least), self.most_gain))

    def aim_at(self, gain: float) -> bool:
        space, found, self.gain = self.space, self.found, gain
        wanted = max(math.sqrt(found.squares.sum()), found.caused.sum(), self.unseen.error) / gain
        tails = Tails.of(space, found.point, found.scales)
        self.tree = self.marking.refined(
            space, tails, *excesses(found.squares, found.caused, wanted)
        )
        if self.unseen.places:
            places = map(np.array, zip(*self.unseen.places, strict=True))
            self.tree = cut_at(self.shape, self.tree, *places)
        return not np.array_equal(self.tree.degree, space.tree.degree)

    def retreat(self) -> bool:
        return self.gain > LEAST_GAIN and self.aim_at(math.sqrt(self.gain))
