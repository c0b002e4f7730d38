"""Holds a model against the problem as written, before any verdict.

An estimate compares two solves, and what one overlooks the other may too. The audit shares
nothing with them: it takes derivatives by autograd, integrals by adaptive quadrature, points that
training did not choose, and bounds that no narrow feature escapes. It finds the least error that
could explain each residual, so it can only raise an estimate that was too low.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.control.accuracy import ESTIMATE_SLACK, ROUNDING
from pinngen.runtime.control.session import Candidate, Session
from pinngen.runtime.problem.boxes import Boxes, bound
from pinngen.runtime.problem.formulas import by_autograd, normal_component, take_jets
from pinngen.runtime.problem.intervals import Array, Interval
from pinngen.runtime.problem.model import Model, following
from pinngen.runtime.problem.quadrature import integrate
from pinngen.runtime.problem.records import (
    Input,
    Integral,
    Jet,
    Normal,
    Problem,
    Term,
    start_of_time,
    with_constants,
)
from pinngen.runtime.problem.sampling import Sample, sample_cells
from pinngen.runtime.solve.estimate import measured_scales
from pinngen.runtime.solve.unseen import find_unseen

EQUATION_POINTS, CONDITION_POINTS, INTEGRAL_POINTS = 600, 120, 40
CHANGES = -17.0, 1.0  # the powers of ten between which the least change is sought
HALVINGS = 6
# A condition that is off by some amount leaves at least this share of it inside the domain.
INWARD_SHARE = 0.1
# Of all that drives the solution. A model that leaves more unmet solves some other problem.
MOST_UNMET = 0.3
# A weak solution's residuals may be large, but they alternate: so many more have one sign.
ONE_SIDED = 0.7


@dataclass(frozen=True)
class Objection:
    error: float  # relative, and a lower bound
    text: str


def audited(session: Session, candidate: Candidate) -> Candidate:
    """With its error raised to what the audit finds, and the cause among its findings."""
    accuracy = candidate.accuracy
    if candidate.audited or not math.isfinite(accuracy.estimate):
        return candidate
    problem = with_constants(session.problem, candidate.learned)
    worst = max(objections(session, problem, candidate.model), key=lambda entry: entry.error)
    if worst.error <= float(accuracy.own.max()):
        return replace(candidate, audited=True)
    raised = accuracy.at_least(worst.error * accuracy.yardstick)
    serious = worst.error > max(session.options.tolerance, ESTIMATE_SLACK * accuracy.estimate)
    findings = {**candidate.findings, **({"audit": worst.text} if serious else {})}
    return replace(candidate, accuracy=raised, findings=findings, audited=True)


def objections(session: Session, problem: Problem, model: Model) -> Iterator[Objection]:
    cells, natural = model.cells(problem), session.scales.scale
    scales = measured_scales(session, model, cells)
    unseen = find_unseen(problem, model.derivatives, cells, scales, session.options.tolerance)
    yield Objection(unseen.error, "A narrow feature or a switch is not resolved.")
    # In time, or at an eigenvalue, a solution may rightly outgrow all that drives it.
    driven = not (start_of_time(problem) or problem.learned or problem.observations)
    places: dict[object, list[Term]] = {}
    for term in problem.terms:
        key = (
            term.kind,
            term.free,
            term.fixed,
            term.where,
            term.surface,
            bool(term.residual.integrals),
        )
        places.setdefault(key, []).append(term)
    for terms in places.values():
        first = terms[0]
        count = EQUATION_POINTS if first.kind == "equation" else CONDITION_POINTS
        count = INTEGRAL_POINTS if first.residual.integrals else count
        sample = sample_cells(problem, first, cells, count, session.fresh_generator())
        if not len(sample.points):
            continue
        evidence = Evidence.of(problem, model, terms, sample)
        weights = sample.weights
        for term in terms:
            text = f"{term.name[0].upper()}{term.name[1:].replace('_', ' ')} is not met."
            spacing = np.minimum(sample.spacing, pinned_spacing(term, cells))
            change = evidence.least_change(term, scales, math.pi / spacing)
            if term.kind == "equation":
                yield Objection(math.sqrt(change**2 @ weights), text)
            else:
                yield Objection(INWARD_SHARE * weighted_median(change, weights), text)
            if driven or term.kind == "condition":
                drive = natural if driven else natural.maximum(scales)
                waves = 1 / np.array([[axis.length for axis in problem.axes]])
                if weights @ ~evidence.met(term, drive, waves, MOST_UNMET) > weights.sum() / 2:
                    lean = abs(weights @ evidence.signs(term)) / weights.sum()
                    yield Objection(float(lean > ONE_SIDED or not model.weak), text)


def pinned_spacing(term: Term, cells: Boxes) -> Array:
    """A jet that is taken elsewhere may lie in any cell."""
    moved = {axis for jet in term.residual.jets for axis, _ in jet.pins}
    return np.where(
        [axis in moved for axis in range(cells.lows.shape[1])], cells.spacing.min(axis=0), np.inf
    )


def weighted_median(values: Array, weights: Array) -> float:
    """Conditions may disagree at a corner, which a mean would count."""
    order = values.argsort()
    return float(values[order][weights[order].cumsum().searchsorted(weights.sum() / 2)])


@dataclass(frozen=True)
class Evidence:
    """The inputs of some terms at some points."""

    problem: Problem
    points: Boxes
    values: Mapping[Input, Array]
    doubts: Mapping[Input, tuple[Array, Array]]  # of integrals: the rule's error, and their size

    @classmethod
    def of(
        cls, problem: Problem, model: Model, terms: Sequence[Term], sample: Sample
    ) -> "Evidence":
        points = sample.points
        jets = [jet for term in terms for jet in term.residual.jets]
        values: dict[Input, Tensor] = dict(take_jets(by_autograd(model), points, jets).items())
        doubts: dict[Input, tuple[Array, Array]] = {}
        for entry in dict.fromkeys(entry for term in terms for entry in term.residual.inputs):
            if isinstance(entry, Normal):
                values[entry] = normal_component(problem, entry, points)
            elif isinstance(entry, Integral):
                with torch.no_grad():
                    found = integrate(following(problem, model), entry, model.derivatives, points)
                values[entry] = found.value
                doubts[entry] = found.error.cpu().numpy(), found.size.cpu().numpy()
        arrays = {entry: tensor.detach().cpu().numpy() for entry, tensor in values.items()}
        at = points.cpu().numpy()
        return cls(problem, Boxes(at, at, sample.spacing), arrays, doubts)

    def met(self, term: Term, scales: Tensor, waves: Array, change: Array) -> Array:
        """Where the term could hold, were the unknowns changed by this share of their scales, in
        waves of these numbers. On a switch, any mean of its two sides will do, as in sliding."""
        known = {}
        for entry in self.values.keys() & set(term.residual.inputs):
            radius: Array = 0.0
            if isinstance(entry, Jet):
                radius = change * float(scales[entry.unknown]) * (waves**entry.orders).prod(axis=1)
            elif entry in self.doubts:
                radius = self.doubts[entry][0] + change * self.doubts[entry][1]
            radius = radius + ROUNDING * abs(self.values[entry])
            known[entry] = Interval(self.values[entry] - radius, self.values[entry] + radius)
        found = bound(self.problem, term.residual, self.points, known)
        return np.broadcast_to((found.low <= 0) & (found.high >= 0), len(self.points))

    def signs(self, term: Term) -> Array:
        known = {entry: Interval(values, values) for entry, values in self.values.items()}
        found = bound(self.problem, term.residual, self.points, known)
        return np.broadcast_to(np.sign(found.low + found.high), len(self.points))

    def least_change(self, term: Term, scales: Tensor, waves: Array) -> Array:
        low, high = (np.full(len(self.points), end) for end in CHANGES)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            met = self.met(term, scales, waves, 10**middle)
            low, high = np.where(met, low, middle), np.where(met, middle, high)
        return np.where(low > CHANGES[0], 10**low, 0.0)
