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
from pinngen.runtime.mesh import Mesh
from pinngen.runtime.newton import gauss_newton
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
        mesh: Mesh,
        terms: Sequence[Placed],
        guess: Patch,
        scales: Tensor,
        discount: float = DISCOUNT,
    ) -> None:
        cells = math.prod(line.segments for line in mesh)
        columns = math.prod(line.degree + 1 for line in mesh) * len(guess)
        if cells > MOST_CELLS or 2 * cells * columns**2 > MOST_FRONT_ENTRIES:
            raise TooLargeError
        self.session, self.mesh, self.terms, self.scales = session, mesh, terms, scales
        self.layout = Layout(session.problem, mesh, scales)
        self.offsets = torch.stack([function.mean() for function in guess])
        self.system = self.layout.system(terms, self.offsets, scales, discount)
        if self.system.order.entries > MOST_FRONT_ENTRIES:
            raise TooLargeError
        self.start = self.layout.weights_of(guess, self.offsets)

    def solve(self, precision: float, attempts: int) -> Solution:
        self.fit = fit = gauss_newton(self.system, self.start, precision, attempts, self.session)
        patch = self.layout.patch_of(fit.weights, self.offsets)
        misfit = self.system.misfit(fit.residuals, fit.state.fine)
        return Solution(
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
        squares, fit = 0.0, self.fit
        for block, values, fine in zip(
            self.system.blocks, fit.residuals, fit.state.fine, strict=True
        ):
            if block.term.kind == "equation":
                counts = tuple(self.mesh[axis].degree + 1 for axis in sorted(block.term.free))
                moments = (values * block.shares / fine) @ values.new_tensor(smooth_moments(counts))
                squares += float(moments.square().sum())
        if math.sqrt(squares) < 0.7 * misfit:
            return False
        tails = measure_tails(patch, self.scales, self.mesh)
        return math.sqrt(squares) > 10 * math.hypot(*(np.linalg.norm(t.size) for t in tails))

    def probe(self, tails: Sequence[Tail]) -> tuple[list[Tail], float]:
        """The tails, raised where a denser grid finds residuals between the collocation points,
        and the relative error that those stand for. A narrow source may leave no other trace."""
        problem = self.session.problem
        names = {axis.name: index for index, axis in enumerate(problem.axes)}
        tails, seen = list(tails), largest_tail(tails)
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


def solve_shadow(
    session: Session, solution: Solution, terms: Sequence[Placed], precision: float
) -> Solution:
    """A second, coarser solve, against which to measure the first."""
    mesh = tuple(replace(line, degree=line.degree - SHADOW_DROP) for line in solution.mesh)
    attempt = Attempt(session, mesh, terms, solution.patch, solution.scales, SHADOW_DISCOUNT)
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
