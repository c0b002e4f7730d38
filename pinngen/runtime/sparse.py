"""The first rung for many coordinates: features are added next to those that carry weight."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.accuracy import Accuracy, claimed_share, yardsticks
from pinngen.runtime.collocation import Block, Site, System
from pinngen.runtime.formulas import pinned
from pinngen.runtime.newton import Fit, gauss_newton
from pinngen.runtime.problem import Jet, Pins, Term
from pinngen.runtime.sampling import restrict_to_term, sample_box, scale_to_box
from pinngen.runtime.session import Candidate, Patience, Session
from pinngen.runtime.sparse_model import SparseModel, product_features, usable_features

Degrees: TypeAlias = tuple[int, ...]

ROWS_PER_FEATURE = 2
POINTS_PER_BLOCK = 512
NOT_SMOOTH_ENOUGH = (
    "More features would not fit in memory or no longer help: the solution is too rich for so "
    "many coordinates. Use a symmetry to drop one, or ask for a looser --tolerance."
)


def shifted_degrees(degrees: Degrees, axis: int, step: int) -> Degrees:
    return (*degrees[:axis], degrees[axis] + step, *degrees[axis + 1 :])


def predecessors(degrees: Degrees) -> list[Degrees]:
    return [shifted_degrees(degrees, axis, -1) for axis, degree in enumerate(degrees) if degree]


def with_predecessors(chosen: Iterable[Degrees]) -> set[Degrees]:
    closed: set[Degrees] = set()
    pending = set(chosen)
    while pending:
        closed |= pending
        pending = {lower for degrees in pending for lower in predecessors(degrees)} - closed
    return closed


def with_margin(core: set[Degrees]) -> set[Degrees]:
    """Two layers of successors, since symmetry can make one layer's weights all zero."""
    for _ in range(2):
        above = {shifted_degrees(d, axis, 1) for d in core for axis in range(len(d))} - core
        core = core | {degrees for degrees in above if core.issuperset(predecessors(degrees))}
    return core


@dataclass(frozen=True)
class SparseFeatures:
    """Frozen global features, selected by their weights."""

    most_weights: int

    @torch.no_grad()
    def climb(self, session: Session) -> str:
        problem, natural = session.problem, session.scales.scale
        origin = (0,) * len(problem.axes)
        first = torch.tensor([origin], device=natural.device)
        model = SparseModel(problem.axes, first, session.scales.offset[:, None])
        session.offer_untested(model)
        points = sample_box(problem.axes, 2048, session.generator)
        core = with_predecessors(jet.orders for t in problem.terms for jet in t.residual.jets)
        chosen, scales, before = with_margin(core), natural, model(points)
        target = session.options.tolerance / 10
        last_misfit, patience = 0.0, Patience()
        room, tried = self.most_weights // len(natural), set()
        while len(chosen) <= room and frozenset(chosen) not in tried:
            tried.add(frozenset(chosen))
            model, misfit, fit = fit_sparse(session, sorted(chosen), model, scales, target)
            values = model(points)
            if not values.isfinite().all():
                break
            # The previous round had fewer features and other points, so it serves as a shadow.
            accuracy = Accuracy.of(values, values - before, natural)
            error = accuracy.error * claimed_share(accuracy, misfit / (last_misfit + 1e-300))
            error = error.maximum((misfit / 3 + fit.leftover) * scales)
            method = f"{len(chosen)} frozen features for each unknown"
            session.offer(Candidate(model, replace(accuracy, error=error), method))
            session.report("features", method)
            if session.converged:
                return ""
            scales = yardsticks(accuracy.size, accuracy.spread, natural, target)
            sizes = (model.weights.abs() / scales[:, None]).amax(dim=0).tolist()
            core, chosen = next_selection(
                dict(zip(sorted(chosen), sizes, strict=True)), core, misfit, room
            )
            before, last_misfit = values, misfit
            if patience.spent(misfit, fit.work):
                break
        return NOT_SMOOTH_ENOUGH


def next_selection(
    sizes: dict[Degrees, float], core: set[Degrees], misfit: float, room: int
) -> tuple[set[Degrees], set[Degrees]]:
    """The features that matter, and those to try next, as many as memory allows."""
    newest = max(size for degrees, size in sizes.items() if degrees not in core)
    # A misfit that the margin does not explain comes from features further out.
    threshold = 0.0 if misfit > 1e3 * newest else 0.03 * newest
    while True:
        kept = [degrees for degrees, size in sizes.items() if size >= threshold or not any(degrees)]
        core = with_predecessors(kept)
        chosen = with_margin(core)
        if len(chosen) <= room or len(core) == 1:
            return core, chosen
        threshold = max(1.3 * threshold, 1e-3 * newest, 1e-300)


def fit_sparse(
    session: Session, chosen: list[Degrees], guess: SparseModel, scales: Tensor, target: float
) -> tuple[SparseModel, float, Fit]:
    """The model, its residual as a relative error, and how Newton ended."""
    problem = session.problem
    degrees = guess.degrees.new_tensor(chosen)
    usable = usable_features(problem, degrees)
    position = {degrees: index for index, degrees in enumerate(chosen)}
    weights = scales.new_zeros(usable.shape)
    for old, column in zip(map(tuple, guess.degrees.tolist()), guess.weights.T, strict=True):
        if old in position:
            weights[:, position[old]] = column
    offsets = weights[:, 0].clone()
    weights[:, 0] = 0
    norms = (1 / scales[:, None]).expand(usable.shape)[usable]
    blocks = scattered_blocks(session, degrees, usable)
    system = System(problem, blocks, 0, 1, norms, offsets, scales)
    fit = gauss_newton(
        system, weights[usable], target / 10, 12 if len(norms) < 1000 else 3, session
    )
    weights[usable] = fit.weights
    weights[:, 0] += offsets
    misfit = system.misfit(fit.residuals, fit.state.smooth)
    return SparseModel(problem.axes, degrees, weights), misfit, fit


def scattered_blocks(session: Session, degrees: Tensor, usable: Tensor) -> list[Block]:
    """Random points, crowded towards the ends of each axis, where polynomials swing most."""
    problem, generator = session.problem, session.generator
    columns = (usable.flatten().cumsum(dim=0) - 1).view_as(usable)
    faces = len({term.fixed for term in problem.terms if term.fixed})

    @cache
    def chunks(free: tuple[int, ...], fixed: Pins) -> tuple[Tensor, ...]:
        distinct = len(degrees[:, list(free)].unique(dim=0)) if free else 1
        count = int(ROWS_PER_FEATURE * distinct * (min(1, 4 / faces) if fixed else 1)) + 50
        shape = count, len(problem.axes)
        unit = torch.rand(shape, generator=generator, dtype=torch.float64, device=generator.device)
        periodic = torch.tensor([axis.periodic for axis in problem.axes], device=unit.device)
        points = scale_to_box(problem.axes, unit.where(periodic, (unit * math.pi / 2).sin() ** 2))
        return tuple(points.split(POINTS_PER_BLOCK))

    tables: dict[object, Tensor] = {}

    def site(term: Term, chunk: int, points: Tensor, jet: Jet) -> Site:
        own, axes = usable[jet.unknown], problem.unknowns[jet.unknown].axes
        key = term.free, term.fixed, term.where, chunk, axes, jet.orders, jet.pins
        if key not in tables:
            place = pinned(points, jet.pins)
            tables[key] = product_features(problem.axes, degrees[own], place, jet.orders)[None]
        pairs = zip(problem.axes, jet.orders, strict=True)
        reach = math.prod((2 / axis.length) ** order for axis, order in pairs)
        numbers = columns[jet.unknown, own][None]
        ones = points.new_ones(numbers.shape)
        reaches = points.new_full((1, 1, 4), reach)
        return Site((jet,), tables[key], ones[None, :, :1], numbers, ones, reaches)

    blocks = []
    for term in problem.terms:
        parts = [restrict_to_term(problem, term, c) for c in chunks(term.free, term.fixed)]
        total = sum(map(len, parts))
        for chunk, points in enumerate(parts):
            if len(points):
                shares = points.new_full((1, len(points)), total**-0.5)
                sites = tuple(site(term, chunk, points, jet) for jet in term.residual.jets)
                blocks.append(Block(term, points[None], shares, np.zeros(1, np.intp), sites))
    return blocks
