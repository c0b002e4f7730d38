"""One solve on one mesh, and what it shows about its own error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.accuracy import Accuracy, claimed_share
from pinngen.runtime.cells import Layout, Placed, equation_orders
from pinngen.runtime.collocation import System
from pinngen.runtime.features import Patch
from pinngen.runtime.mesh import Mesh
from pinngen.runtime.newton import Fit, gauss_newton
from pinngen.runtime.refinement import SHADOW_DROP, Tail, measure_tails
from pinngen.runtime.session import Session

PROBE_POINTS = 4096
MOST_FRONT_ENTRIES = 130_000_000  # about 1 GB
MOST_CELLS = 20_000
FINEST_TARGET = 1e-14


class TooLargeError(Exception):
    """The mesh would need more memory than a solver allows itself."""


@dataclass(frozen=True)
class Solution:
    mesh: Mesh
    patch: Patch
    scales: Tensor
    misfit: float  # the residual as a relative error, if it is as rough as the cells allow
    smooth_misfit: float  # the same if it is smooth
    leftover: float
    work: float


class Attempt:
    """The terms solved on one mesh, from a guess."""

    def __init__(
        self, session: Session, mesh: Mesh, terms: Sequence[Placed], guess: Patch, scales: Tensor
    ) -> None:
        cells = math.prod(line.segments for line in mesh)
        columns = math.prod(line.degree + 1 for line in mesh) * len(guess)
        if cells > MOST_CELLS or 2 * cells * columns**2 > MOST_FRONT_ENTRIES:
            raise TooLargeError
        self.session, self.mesh, self.terms, self.scales = session, mesh, terms, scales
        problem = session.problem
        self.layout = Layout(problem, mesh, equation_orders(problem), scales)
        self.offsets = torch.stack([function.mean() for function in guess])
        self.system: System = self.layout.system(terms, self.offsets, scales)
        if self.system.order.entries > MOST_FRONT_ENTRIES:
            raise TooLargeError
        self.start = self.layout.weights_of(guess, self.offsets)

    def solve(self, precision: float, attempts: int) -> Solution:
        fit: Fit = gauss_newton(self.system, self.start, precision, attempts, self.session)
        self.fit = fit
        return Solution(
            self.mesh,
            self.layout.patch_of(fit.weights, self.offsets),
            self.scales,
            self.system.misfit(fit.residuals, fit.state.fine),
            self.system.misfit(fit.residuals, fit.state.smooth),
            fit.leftover,
            fit.work,
        )

    def probe(self, tails: Sequence[Tail]) -> list[Tail]:
        """The tails, raised where a denser grid finds residuals between the collocation points.

        A narrow source that no collocation point touches leaves no other trace.
        """
        problem = self.session.problem
        names = {axis.name: index for index, axis in enumerate(problem.axes)}
        tails = list(tails)
        for placed, fine in zip(self.terms, self.fit.state.fine, strict=True):
            term = placed.term
            varied = [names[entry] for entry in term.residual.inputs if entry in names]
            if not (varied := [axis for axis in varied if axis in term.free]):
                continue
            counts = [0] * len(self.mesh)
            for axis in varied:
                line = self.mesh[axis]
                share = line.widths.max() / problem.axes[axis].length
                dense = 2 ** math.ceil(math.log2(share * PROBE_POINTS ** (1 / len(varied))))
                counts[axis] = max(line.degree + 2, dense)
            block = self.layout.block(placed, counts)
            found = (self.system.residual(block, self.fit.weights) * block.shares / fine).norm(
                dim=1
            )
            sizes = found.nan_to_num(0.0, 0.0).cpu().numpy() / 30
            for axis, segment in enumerate(np.unravel_index(block.cells, self.layout.shape)):
                if axis in varied:
                    hidden = np.zeros(self.mesh[axis].segments)
                    np.maximum.at(hidden, segment, sizes)
                    tail, seen = tails[axis], max(tail.size.max() for tail in tails)
                    missed = hidden > seen
                    tails[axis] = Tail(
                        np.where(missed, hidden, tail.size),
                        np.where(missed, 1.0, tail.decay),
                        np.where(missed, 0.0, tail.lean),
                    )
        return tails


def shadow_mesh(mesh: Mesh) -> Mesh:
    return tuple(replace(line, degree=line.degree - SHADOW_DROP) for line in mesh)


def spreads(patch: Patch) -> tuple[Tensor, Tensor]:
    """Each unknown's mean, and its root mean square about that."""
    means = [function.mean() for function in patch]
    about = [function.shifted(-mean).norm() for function, mean in zip(patch, means, strict=True)]
    return torch.stack(means), torch.stack(about)


def is_inconsistent(solution: Solution) -> bool:
    """Truncation leaves a residual as large as the tails. A far larger one has another cause."""
    tails = measure_tails(solution.patch, solution.scales, solution.mesh)
    explained = math.hypot(*(np.linalg.norm(tail.size) for tail in tails))
    return solution.misfit > 10 * explained + 1e-12


def assess(
    pieces: Sequence[tuple[float, Solution, Solution]], natural: Tensor, unresolved: float = 0.0
) -> Accuracy:
    """The error of a model, from each piece's share of the domain, solution and shadow.

    The shadow is an independent solve at a lower degree, so their difference is its error.
    """
    shares = natural.new_tensor([share for share, _, _ in pieces])[:, None]

    def overall(values: Sequence[Tensor]) -> Tensor:
        return (shares * torch.stack(list(values)).square()).sum(dim=0).sqrt()

    means, within = zip(*(spreads(solution.patch) for _, solution, _ in pieces), strict=True)
    centre = means[0] + (shares * (torch.stack(means) - means[0])).sum(dim=0)
    spread = overall(within).hypot(overall([mean - centre for mean in means]))
    differences, floors = [], []
    for _, solution, shadow in pieces:
        pairs = zip(solution.patch, shadow.patch, strict=True)
        differences.append(torch.stack([own.minus(other).norm() for own, other in pairs]))
        misfit = solution.smooth_misfit if is_inconsistent(solution) else solution.misfit
        floors.append((min(misfit + solution.leftover, 1e3) + unresolved) * solution.scales)
    difference = overall(differences)
    own = sum(solution.smooth_misfit for _, solution, _ in pieces)
    gain = own / (sum(shadow.smooth_misfit for _, _, shadow in pieces) + 1e-300)
    accuracy = Accuracy(difference, centre.hypot(spread), spread, natural)
    error = claimed_share(accuracy, gain) * difference
    return replace(accuracy, error=error.maximum(overall(floors)))
