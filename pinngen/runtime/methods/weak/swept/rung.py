"""Solves on one tree at the nodes of windows of a parameter, and interpolates between them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.assembly.weak.system import WeakSystem
from pinngen.runtime.control.session import Candidate, Session
from pinngen.runtime.control.stops import Ending
from pinngen.runtime.methods.weak.climbing import climb_weakly, describe_tree
from pinngen.runtime.methods.weak.fields import NOWHERE, blend, epoch_of, mean_squares
from pinngen.runtime.methods.weak.steady.assessment import Assessment, has_sloped_output
from pinngen.runtime.methods.weak.steady.constants import at_constants, settled
from pinngen.runtime.methods.weak.steady.rung import NEWTON_MARGIN, WeakRefinement
from pinngen.runtime.methods.weak.steady.stationary import Linearised, Stationary
from pinngen.runtime.methods.weak.swept.slicing import SweptTreeModel, sliced
from pinngen.runtime.problem.linearity import is_linear
from pinngen.runtime.solve.driver import Adaptive, Round
from pinngen.runtime.solve.estimate import Twin, compare
from pinngen.runtime.space.trees.partition import UnsuitedError

DEGREE = 10
NODES = np.sin(np.linspace(-np.pi / 2, np.pi / 2, DEGREE + 1))  # with both ends
FITTING = np.linalg.inv(np.polynomial.legendre.legvander(NODES, DEGREE))
# Of the two highest weights, what counts as the error. A symmetry may empty either.
TAIL_SHARES = np.pad([0.2, 1.0], (DEGREE - 1, 0))
ASSESSED = 5  # every so many nodes get a shadow, whose distance is interpolated for the others
SPREADING = np.stack(
    [np.interp(NODES, NODES[::ASSESSED], own) for own in np.eye(len(NODES[::ASSESSED]))], axis=1
)
MOST_WINDOWS = 12  # more are a sign of a resonance or a moving feature
SHARE_MARGIN = 2.0  # no earlier round calibrates these estimates


@dataclass(frozen=True)
class WeakSweep:
    def climb(self, session: Session) -> Ending:
        return climb_weakly(session, Sweep)


@dataclass(frozen=True, kw_only=True)
class Slice(Assessment):
    name: str
    value: float

    @property
    def learned(self) -> tuple[dict[str, float], dict[str, float]]:
        return {self.name: self.value}, {self.name: self.value}


@dataclass(frozen=True)
class Window:
    low: float
    high: float
    points: Tensor
    nodes: list[Slice]  # those that were assessed

    @property
    def weights(self) -> Tensor:
        return blend(FITTING, self.points)

    @property
    def shadow(self) -> Tensor:
        gaps = torch.stack([node.shadow - node.point for node in self.nodes])
        return self.weights + blend(FITTING @ SPREADING, gaps)

    @property
    def tail(self) -> Tensor:
        return blend(np.diag(TAIL_SHARES), self.weights)


class Sweep(Adaptive):
    """The steady refinement of one slice makes the trees, but for the errors of all."""

    sees_soft_modes = True

    def __init__(self, session: Session) -> None:
        self.session, problem = session, session.problem
        self.axis, gauges = problem.axes[-1], problem.weak and problem.weak.gauges
        if gauges or self.axis.breaks or has_sloped_output(problem) or not is_linear(problem):
            raise UnsuitedError
        middle = sliced(problem, self.axis.low + self.axis.length / 2)
        self.steady = WeakRefinement(session.nested(middle, session.options.tolerance))
        self.spans, self.unique = [(self.axis.low, self.axis.high)], False

    def node(self, equations: Stationary, value: float) -> Slice:
        steady = self.steady
        own = at_constants(equations, {self.axis.name: value})
        iterate = steady.search.solve(own, None, steady.target / NEWTON_MARGIN)
        found = Assessment.of(
            steady.session, iterate.model, iterate.point, steady.target, self.unique
        )
        return Slice(**vars(found), name=self.axis.name, value=value)

    def window(self, equations: Stationary, low: float, high: float) -> Window:
        values = (low + (high - low) * (NODES + 1) / 2).tolist()
        nodes, points = [self.node(equations, value) for value in values[::ASSESSED]], []
        for index, value in enumerate(values):
            point = nodes[index // ASSESSED].point
            if index % ASSESSED:
                own = at_constants(equations, {self.axis.name: value})
                own.scales = nodes[index // ASSESSED].scales
                found = settled(own, Linearised(own, point), point)
                if found is None:
                    raise UnsuitedError
                point = found
            points.append(point)
        return Window(low, high, torch.stack(points), nodes)

    def solved(self, equations: Stationary) -> Iterator[Window]:
        """A window is halved while it errs by more than the tree does."""
        waiting, count = self.spans[::-1], len(self.spans)
        while waiting:
            low, high = waiting.pop()
            window = self.window(equations, low, high)
            # A slice on which the solution all but vanishes is held against the others.
            scales = torch.stack([node.scales for node in window.nodes])
            scales = scales.amin(dim=0).maximum(scales.amax(dim=0) / 100)
            tail = float(
                (mean_squares(equations.space, window.tail).sqrt().sum(dim=0) / scales).max()
            )
            if tail < max(self.steady.target, *(node.error for node in window.nodes)):
                yield window
            elif (count := count + 1) > MOST_WINDOWS or not math.isfinite(tail):
                raise UnsuitedError
            else:  # in factors, as a conductivity has a pole at zero
                middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
                waiting += [(middle, high), (low, middle)]

    def solve(self) -> Round:
        steady, scales = self.steady, self.steady.search.natural
        system = WeakSystem(steady.integrands, steady.tree, scales, self.session.budget)
        self.windows = list(self.solved(Stationary(system, scales)))
        self.spans = [(window.low, window.high) for window in self.windows]
        self.nodes = nodes = [node for window in self.windows for node in window.nodes]
        worst = max(nodes, key=lambda node: node.error)
        self.unique = all(node.unique for node in nodes)
        steady.space, steady.found = (
            system.space,
            replace(
                worst,
                error=SHARE_MARGIN * worst.error,
                squares=np.max([node.squares for node in nodes], axis=0),
                caused=np.max([node.caused for node in nodes], axis=0),
                doubt=max(node.doubt for node in nodes),
                unique=self.unique,
            ),
        )
        self.session.report("elements", describe_tree(system.space))
        return steady.reviewed()

    def model_of(self, weights: list[Tensor]) -> SweptTreeModel:
        amplitudes = weights[0].new_tensor(np.eye(DEGREE + 1)[None])
        epochs = [
            epoch_of(self.steady.space, own, np.array(span), amplitudes, NOWHERE)
            for own, span in zip(weights, self.spans, strict=True)
        ]
        model = SweptTreeModel(self.session.problem, epochs)
        model.roughness = self.steady.model.roughness
        return model

    def judge(self) -> Candidate:
        steady, windows = self.steady, self.windows
        model = self.model_of([window.weights for window in windows])
        others = [w.shadow for w in windows], [w.weights - w.tail for w in windows]
        in_space, along = (
            compare(self.session, Twin(model, {}), Twin(self.model_of(own), {})).accuracy
            for own in others
        )
        share = SHARE_MARGIN * max(node.share for node in self.nodes)
        floor = max(float(node.leftover.max()) + node.floor for node in self.nodes)
        floor += steady.unseen.error + (not self.unique)
        relative = (share * in_space.own).hypot(along.own).clamp(min=floor)
        accuracy = replace(in_space, error=relative * in_space.yardstick)
        method = f"spectral elements on {describe_tree(steady.space)}, swept over {self.axis.name}"
        return Candidate(model, accuracy, method)

    def refine(self, excess: float | None) -> bool:
        return self.steady.refine(excess)

    def retreat(self) -> bool:
        return self.steady.retreat()
