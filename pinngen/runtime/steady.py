"""The first rung over a whole box: solve, refine where the weights decay too slowly, repeat."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from pinngen.runtime.accuracy import yardsticks
from pinngen.runtime.cells import Placed, equation_orders
from pinngen.runtime.features import FeatureModel, Patch, constant_patch
from pinngen.runtime.fitting import (
    FINEST_TARGET,
    Attempt,
    Solution,
    TooLargeError,
    assess,
    is_inconsistent,
    shadow_mesh,
    spreads,
)
from pinngen.runtime.mesh import Mesh
from pinngen.runtime.problem import Formula, Jet, Problem, Term
from pinngen.runtime.refinement import (
    MARKED_SHARE,
    first_line,
    highest_degree,
    lowest_degree,
    measure_tails,
    refine_line,
)
from pinngen.runtime.session import Candidate, Session

NO_SOLUTION = (
    "The equations and conditions could not all be met. Check that they agree with each other "
    "and have a solution for these constants."
)
TOO_LARGE = (
    "A finer mesh would not fit in memory: the solution has sharp or singular features. "
    "Smooth the data, or ask for a looser --tolerance."
)
NO_PROGRESS = (
    "Refining no longer reduces the error, as happens near the limit of float64 or at a "
    "singularity. Ask for a looser --tolerance."
)


def axis_orders(problem: Problem) -> list[int]:
    return [max(orders) for orders in zip(*equation_orders(problem), strict=True)]


def describe_mesh(mesh: Mesh) -> str:
    cells = " x ".join(str(line.segments) for line in mesh)
    return f"{cells} cells of degree {' x '.join(str(line.degree) for line in mesh)}"


def offer_constant(session: Session) -> Patch:
    """A finite model to fall back on, whatever happens next."""
    patch = constant_patch(session.problem, session.scales.offset)
    session.offer_untested(FeatureModel.of([patch]))
    return patch


@dataclass(frozen=True)
class AdaptiveFeatures:
    """Frozen piecewise-polynomial features over the whole domain."""

    @torch.no_grad()
    def climb(self, session: Session) -> str:
        problem = session.problem
        mesh = tuple(
            first_line(axis, lowest_degree(order) + (4 if len(problem.axes) == 1 else 0))
            for axis, order in zip(problem.axes, axis_orders(problem), strict=True)
        )
        reasons = []
        for guess in first_guesses(session, mesh):
            reasons.append(refine_until_accurate(session, mesh, guess))
            if session.converged or reasons[-1] != NO_SOLUTION:
                return reasons[-1]
        return reasons[0]


def first_guesses(session: Session, mesh: Mesh) -> Iterator[Patch]:
    """A constant suits most equations. Some have no slope there, or are not even defined."""
    problem, scales = session.problem, session.scales
    flat = offer_constant(session)
    yield flat
    conditions = [Placed(term) for term in problem.terms if term.kind == "condition"]
    straight = []
    for index, unknown in enumerate(problem.unknowns):
        for axis in unknown.axes:
            order = min(2, equation_orders(problem)[index][axis])
            bend = Jet(index, tuple(order * (other == axis) for other in range(len(mesh))))
            straight.append(
                Placed(Term("", "equation", Formula(torch.clone, (bend,)), unknown.axes))
            )
    yield Attempt(session, mesh, straight + conditions, flat, scales.scale).solve(1e-3, 5).patch
    for shift in (1.0, -1.0):
        yield constant_patch(problem, scales.offset + shift * scales.scale)


def refine_until_accurate(session: Session, mesh: Mesh, guess: Patch) -> str:
    problem, natural = session.problem, session.scales.scale
    terms = [Placed(term) for term in problem.terms]
    target = max(session.options.tolerance / 3, FINEST_TARGET)
    highest = [
        highest_degree(len(mesh), len(problem.unknowns), order, target)
        for order in axis_orders(problem)
    ]
    scales, patience = natural, Patience()
    solution: Solution | None = None
    while True:
        try:
            attempt = Attempt(session, mesh, terms, guess, scales)
        except TooLargeError:
            if solution:
                judge(session, solution, terms, target, 0.0)
            return TOO_LARGE
        solution = attempt.solve(target / 100, 25 if patience.work < 2 else 8)
        if not math.isfinite(solution.misfit + solution.leftover):
            return NO_SOLUTION
        guess, inconsistent = solution.patch, is_inconsistent(solution)
        mean, spread = spreads(guess)
        # What is left of an inconsistent fit may be tiny and still point to an unresolved layer.
        scales = yardsticks(mean, spread, natural * (1e-6 if inconsistent else 1), target)
        seen = measure_tails(guess, scales, mesh)
        tails = attempt.probe(seen)
        worst = max(tail.size.max() for tail in tails)
        session.report("features", describe_mesh(mesh))
        stuck = patience.spent(max(worst, solution.leftover), solution.work)
        if worst < 10 * target or solution.work > 1 or stuck:
            hidden = worst if worst > max(tail.size.max() for tail in seen) else 0.0
            estimate = judge(session, solution, terms, target, 30 * hidden)
            if session.converged and (worst < 10 * target or solution.work > 1):
                return ""
            if worst < target:
                target = worst * min(0.3, max(1e-3, session.options.tolerance / estimate / 3))
                stuck = stuck or inconsistent or worst < FINEST_TARGET
                target = max(target, FINEST_TARGET / 10)
        threshold = max(target, MARKED_SHARE * worst)
        finer = tuple(
            refine_line(line, tail, threshold, target, top)
            for line, tail, top in zip(mesh, tails, highest, strict=True)
        )
        if stuck or finer == mesh:
            unsolved = inconsistent or solution.leftover > max(1e-4, target)
            return NO_SOLUTION if unsolved else NO_PROGRESS
        mesh = finer


def judge(
    session: Session, solution: Solution, terms: Sequence[Placed], target: float, hidden: float
) -> float:
    """Estimate the solution's error, and offer it."""
    lower = Attempt(session, shadow_mesh(solution.mesh), terms, solution.patch, solution.scales)
    accuracy = assess([(1.0, solution, lower.solve(target / 10, 4))], session.scales.scale, hidden)
    method = f"frozen features on {describe_mesh(solution.mesh)}"
    session.offer(Candidate(FeatureModel.of([solution.patch]), accuracy, method))
    return accuracy.estimate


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
