"""One solve on one mesh, and what it shows about its own error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.accuracy import Accuracy, claimed_share
from pinngen.runtime.basis import smooth_moments
from pinngen.runtime.cells import Layout, Placed
from pinngen.runtime.features import Patch
from pinngen.runtime.joined import Numbering
from pinngen.runtime.mesh import Mesh
from pinngen.runtime.newton import Fit, gauss_newton
from pinngen.runtime.problem import Problem
from pinngen.runtime.refinement import SHADOW_DROP, Tail, largest_tail, measure_tails
from pinngen.runtime.session import Session

PROBE_POINTS = 4096
PROBE_MARGIN = 30.0  # how far an ordinary residual may exceed the tails
MOST_FRONT_ENTRIES = 130_000_000  # about 1 GB
MOST_CELLS = 20_000
FINEST_TARGET = 1e-14
# Powers of a cell's size that discount its rows; see `System.linearise`. They differ so that
# what a singular corner does to the rest of the domain differs too, and shows in the estimate.
DISCOUNT, SHADOW_DISCOUNT = 0.7, 0.5


class TooLargeError(Exception):
    """The mesh would need more memory than a solver allows itself."""


@dataclass(frozen=True)
class Solution:
    problem: Problem  # with the learned constants as solved
    mesh: Mesh
    patch: Patch
    scales: Tensor
    misfit: float  # the residual as a relative error, if it is as rough as the cells allow
    smooth_misfit: float  # the same if it is smooth
    inconsistent: bool  # the residual is not of the kind that truncation leaves
    leftover: float
    linear: bool
    work: float


class Attempt:
    """The terms solved on one mesh, from a guess."""

    def __init__(
        self,
        session: Session,
        problem: Problem,
        mesh: Mesh,
        terms: Sequence[Placed],
        guess: Patch,
        scales: Tensor,
        discount: float = DISCOUNT,
    ) -> None:
        """The problem's constants hold the guesses for the learned ones."""
        cells = math.prod(line.segments for line in mesh)
        sizes = (math.prod(mesh[axis].degree + 1 for axis in u.axes) for u in problem.unknowns)
        if cells > MOST_CELLS or 2 * cells * sum(sizes) ** 2 > MOST_FRONT_ENTRIES:
            raise TooLargeError
        self.session, self.mesh, self.terms, self.scales = session, mesh, terms, scales
        offsets = torch.stack([function.mean() for function in guess])
        self.numbering = Numbering(problem, mesh, offsets, scales)
        self.layout = Layout(self.numbering)
        self.system = self.layout.system([placed.block(self.layout) for placed in terms], discount)
        if self.system.order.entries > MOST_FRONT_ENTRIES:
            raise TooLargeError
        self.start = self.numbering.weights_of(guess)

    def solve(self, precision: float, attempts: int) -> Solution:
        fit = gauss_newton(self.system, self.start, precision, attempts, self.session)
        return self.conclude(fit)

    def conclude(self, fit: Fit) -> Solution:
        self.fit, problem = fit, self.numbering.problem
        patch = self.numbering.patch_of(fit.weights)
        constants = {**problem.constants, **self.numbering.constants_of(fit.weights)}
        misfit = self.system.misfit(fit.residuals, fit.state.fine)
        return Solution(
            replace(problem, constants=constants),
            self.mesh,
            patch,
            self.scales,
            misfit,
            self.system.misfit(fit.residuals, fit.state.smooth),
            self.is_inconsistent(patch, misfit),
            fit.leftover,
            fit.linear,
            fit.work,
        )

    def is_inconsistent(self, patch: Patch, misfit: float) -> bool:
        """Truncation leaves a rough residual about as large as the tails, not a smooth one."""
        if misfit < 1e-12:
            return False
        pairs = zip(self.system.blocks, self.fit.state.fine, strict=True)
        squares = self.split_squares([block.shares / fine for block, fine in pairs])[0]
        if math.sqrt(squares) < 0.7 * misfit:
            return False
        tails = measure_tails(patch, self.scales, self.mesh)
        return math.sqrt(squares) > 10 * math.hypot(*(np.linalg.norm(t.size) for t in tails))

    def roughness(self) -> float:
        """The part of the equations' rows that is due to truncation."""
        return math.sqrt(self.split_squares(self.fit.state.row_weights)[1])

    def split_squares(self, row_weights: Sequence[Tensor]) -> tuple[float, float]:
        """The equations' weighted squared residuals: what is smooth in each cell, and the rest."""
        smooth = rough = 0.0
        for block, values, weight in zip(
            self.system.blocks, self.fit.residuals, row_weights, strict=True
        ):
            if block.term.kind == "equation":
                rows = values * weight
                counts = tuple(self.mesh[axis].degree + 1 for axis in sorted(block.term.free))
                moments = rows.new_tensor(smooth_moments(counts))
                smooth += float((rows @ moments).square().sum())
                rough += float((rows - rows @ moments @ moments.T).square().sum())
        return smooth, rough

    def probe(self, tails: Sequence[Tail]) -> tuple[list[Tail], float]:
        """The tails, raised where a denser grid finds residuals between the collocation points,
        and the relative error that those stand for. A narrow source may leave no other trace."""
        problem = self.session.problem
        names = {axis.name: index for index, axis in enumerate(problem.axes)}
        tails, seen = list(tails), largest_tail(tails)
        for placed, fine in zip(self.terms, self.fit.state.fine, strict=True):
            term = placed.term
            varied = [names[entry] for entry in term.residual.inputs if entry in names]
            if term.kind == "data" or not (
                varied := [axis for axis in varied if axis in term.free]
            ):
                continue
            counts = [0] * len(self.mesh)
            for axis in varied:
                line = self.mesh[axis]
                share = line.widths.max() / problem.axes[axis].length
                dense = 2 ** math.ceil(math.log2(share * PROBE_POINTS ** (1 / len(varied))))
                counts[axis] = max(line.degree + 2, dense)
            block = self.layout.block(placed, tuple(counts))
            rows = self.system.residual(block, self.fit.weights) * block.shares / fine
            sizes = rows.norm(dim=1).nan_to_num(0.0, 0.0).cpu().numpy() / PROBE_MARGIN
            segments = np.unravel_index(block.cells, self.layout.shape)
            for axis in varied:
                tail, found = tails[axis], np.zeros(self.mesh[axis].segments)
                np.maximum.at(found, segments[axis], sizes)
                missed = found > np.maximum(seen, tail.size)
                tails[axis] = Tail(
                    np.where(missed, found, tail.size),
                    np.where(missed, 1.0, tail.decay),
                    np.where(missed, 0.0, tail.lean),
                )
        worst = largest_tail(tails)
        return tails, PROBE_MARGIN * worst if worst > seen else 0.0


def shadow_mesh(mesh: Mesh) -> Mesh:
    return tuple(replace(line, degree=line.degree - SHADOW_DROP) for line in mesh)


def solve_shadow(
    session: Session, solution: Solution, terms: Sequence[Placed], precision: float
) -> Solution:
    """A second, coarser solve, against which to measure the first."""
    mesh = shadow_mesh(solution.mesh)
    attempt = Attempt(
        session, solution.problem, mesh, terms, solution.patch, solution.scales, SHADOW_DISCOUNT
    )
    return attempt.solve(precision, 4)


def spreads(patch: Patch) -> tuple[Tensor, Tensor]:
    """Each unknown's mean, and its root mean square about that."""
    means = [function.mean() for function in patch]
    about = [function.shifted(-mean).norm() for function, mean in zip(patch, means, strict=True)]
    return torch.stack(means), torch.stack(about)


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
        misfit = solution.smooth_misfit if solution.inconsistent else solution.misfit
        floors.append(
            (min(misfit + solution.leftover + shadow.leftover / 10, 1e3) + unresolved)
            * solution.scales
        )
    difference = overall(differences)
    own = sum(solution.smooth_misfit for _, solution, _ in pieces)
    gain = own / (sum(shadow.smooth_misfit for _, _, shadow in pieces) + 1e-300)
    accuracy = Accuracy(difference, centre.hypot(spread), spread, natural)
    error = claimed_share(accuracy, gain) * difference
    return replace(accuracy, error=error.maximum(overall(floors)))
