"""The linear algebra of many equations, at a cost that follows the number of their slopes."""

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs
from scipy.sparse.linalg import splu

from pinngen.runtime.methods.ode.algebra import DenseAlgebra
from pinngen.runtime.methods.ode.equations.dynamics import Equations
from pinngen.runtime.methods.ode.window import Solver, WindowModel
from pinngen.runtime.problem.intervals import Array
from pinngen.runtime.space.basis import Indices, Reals

FILL = 5  # of the factors against the matrix, as is usual
BAND_FILL = 4  # a band of up to so many times the entries is quicker than general factors
MOST_DENSE_STATES = 100  # past this, all eigenvalues cost many times a window
# Arnoldi's method: its poles against the slowest rate that matters, its steps at each, and the
# residual below which a mode is taken for real.
POLES, ARNOLDI_STEPS, SETTLED = (3.0, 1e2, 3e3), 16, 1e-3


def factors_of(matrix: Array) -> Array | None:
    """None if it is singular."""
    if not np.isfinite(matrix.data).all():
        return None
    # Couplings mostly run both ways, which shows only if the equations are in the unknowns' order.
    order = "MMD_AT_PLUS_A" if matrix.diagonal().all() else "COLAMD"
    try:
        # The fronts are too small for SuperLU's usual panels.
        return splu(matrix, order, diag_pivot_thresh=0.1, relax=1, panel_size=1)
    except RuntimeError:
        return None


class Pencil:
    """Sums of the equations' slopes, with a factor for each depth, as blocks on one diagonal."""

    def __init__(self, equations: Equations, blocks: int) -> None:
        self.equations, size = equations, equations.size
        keys, self.places = np.unique(
            equations.columns * size + equations.formulas, return_inverse=True
        )
        self.count = len(keys)
        self.columns, self.offsets = keys // size, keys % size - keys // size
        self.below, self.above = max(self.offsets.max(), 0), max(-self.offsets.min(), 0)
        self.banded = (self.below + self.above + 1) * size <= BAND_FILL * len(keys)
        shifts = size * np.arange(blocks)[:, None]
        starts = (keys // size + shifts).ravel().searchsorted(np.arange(blocks * size + 1))
        pattern = np.zeros(blocks * len(keys)), (keys % size + shifts).ravel(), starts
        self.matrix = sparse.csc_matrix(pattern, shape=(blocks * size,) * 2)

    def solver(self, slopes: Reals, gains: Array) -> Solver | None:
        """`gains` has a factor for each block and depth. None if a block is singular."""
        by_depth = np.zeros((gains.shape[1], self.count))
        by_depth[self.equations.depths, self.places] = slopes
        entries = gains @ by_depth
        if not self.banded:
            self.matrix.data = entries.ravel()
            return (factors := factors_of(self.matrix)) and factors.solve
        below, above = self.below, self.above
        band = np.zeros((len(gains), self.equations.size, 2 * below + above + 1), entries.dtype)
        band[:, self.columns, below + above + self.offsets] = entries
        factorise, solve = get_lapack_funcs(("gbtrf", "gbtrs"), dtype=entries.dtype)
        band, pivots, fault = factorise(
            band.reshape(-1, band.shape[2]).T, below, above, overwrite_ab=1
        )
        return None if fault else lambda right: solve(band, below, above, right, pivots)[0]


class SparseAlgebra(DenseAlgebra):
    first_targets = 1e-2, 1e-4  # digits cost iterations here
    # The modes of more nodes are so near to parallel that rounding slows the iteration.
    most_nodes = 20
    refresh_cost, most_iterations = 12.0, 25
    quick_failures = 12  # exact factors cost tens of quick ones
    noise_after = 1

    def __init__(self) -> None:
        self.pencils: dict[tuple[Equations, int], Pencil] = {}

    def pencil(self, equations: Equations, blocks: int) -> Pencil:
        if (equations, blocks) not in self.pencils:
            self.pencils[equations, blocks] = Pencil(equations, blocks)
        return self.pencils[equations, blocks]

    def cost(self, equations: Equations, count: int) -> tuple[float, float]:
        entries = len(equations.rows) * count
        return FILL * entries * count, 5e3 * entries

    def exact(self, model: WindowModel) -> Solver:
        window, equations, weights = model.window, model.window.equations, model.row_weights
        order, size = equations.formulas.argsort(kind="stable"), equations.size
        slopes = (model.slopes * weights[equations.formulas])[order]
        blocks = slopes[:, :, None] * window.integrals.mT[equations.depths[order]]
        starts = equations.formulas[order].searchsorted(np.arange(size + 1))
        shape = (size * window.count,) * 2
        matrix = sparse.bsr_matrix((blocks, equations.columns[order], starts), shape).tocsc()
        matrix.eliminate_zeros()
        if (factors := factors_of(matrix)) is None:
            return lambda residuals: residuals * np.nan
        return lambda residuals: factors.solve((residuals * weights).ravel()).reshape(size, -1)

    def quick(self, model: WindowModel) -> Solver:
        """With the slopes held at their mean, the integral's modes part: one small system each."""
        window, equations = model.window, model.window.equations
        roots, forth, back = window.table.modes
        mean = window.table.integral[:, -1]
        weights = 1 / ((1 / model.row_weights) @ mean)
        gains = (window.step * roots[:, None]) ** np.arange(len(window.gains))
        slopes = model.slopes @ mean * weights[equations.formulas]
        if (by_mode := self.pencil(equations, len(roots)).solver(slopes, gains)) is None:
            return lambda residuals: residuals * np.nan
        # As pairs of real numbers, which halves the arithmetic.
        forth, back = np.ascontiguousarray(forth).view(float), back.conj().T.copy().view(float).T

        def solve(residuals: Reals) -> Reals:
            modes = ((residuals * weights[:, None]) @ forth).view(complex)
            found = by_mode(modes.T.ravel()).reshape(len(roots), -1)
            return np.asarray(found.T.copy().view(float) @ back)

        return solve

    def least_squares(self, rows: Indices, columns: Indices, values: Reals, size: int) -> Solver:
        square = rows.max(initial=-1) + 1 == size
        factors = square and factors_of(sparse.csc_matrix((values, (rows, columns)), (size, size)))
        return factors.solve if factors else super().least_squares(rows, columns, values, size)

    def log_determinants(self, rows: Indices, columns: Indices, values: Reals, size: int) -> Reals:
        each = (factors_of(sparse.csc_matrix((v, (rows, columns)), (size, size))) for v in values.T)
        return np.array([np.log(abs(f.U.diagonal())).sum() if f else -np.inf for f in each])

    def rates(self, equations: Equations, slopes: Reals, slowest: Reals) -> Array:
        states = len(equations.dynamics.rates)
        if states <= MOST_DENSE_STATES and equations.size <= 2 * MOST_DENSE_STATES:
            return super().rates(equations, slopes, slowest)
        return np.array(
            [
                np.concatenate([self.rates_near(equations, own, pole * rate) for pole in POLES])
                for own, rate in zip(slopes.T, slowest, strict=True)
            ]
        )

    def rates_near(self, equations: Equations, slopes: Reals, pole: float) -> Array:
        """By Arnoldi's method on a backward Euler step of `1 / pole`, under which the modes that
        grow at about that rate stand out. Zero for each that has not settled."""
        dynamics, rates = equations.dynamics, np.zeros(ARNOLDI_STEPS, complex)
        size, rows = dynamics.size, len(dynamics.jets)
        gains = pole ** -np.arange(dynamics.deepest + 1.0)
        if rows == size or not (solve := self.pencil(equations, 1).solver(slopes, gains[None])):
            return rates
        by_depth = gains[dynamics.depths[size:]]  # with these as units, all rows are alike
        basis = np.zeros((ARNOLDI_STEPS + 1, rows - size))
        upper = np.zeros((ARNOLDI_STEPS + 1, ARNOLDI_STEPS))
        basis[0] = np.random.default_rng(0).standard_normal(rows - size)
        basis[0] /= np.linalg.norm(basis[0])
        state, jets = np.zeros(rows + 1), np.zeros(rows + len(equations.sliding))
        for index in range(ARNOLDI_STEPS):
            state[size:rows] = basis[index] * by_depth
            jets[:rows] = state[dynamics.series] @ gains[:-1]
            highest = solve(equations.totals((slopes * jets[equations.rows])[:, None])[:, 0])
            found = jets[size:rows] / by_depth - highest[dynamics.owners[size:]]
            for _ in range(2):  # once leaves rounding that would pass for a mode
                overlaps = basis[: index + 1] @ found
                found -= overlaps @ basis[: index + 1]
                upper[: index + 1, index] += overlaps
            upper[index + 1, index] = np.linalg.norm(found)
            basis[index + 1] = found / (upper[index + 1, index] + 1e-300)
        if not np.isfinite(upper).all():
            return rates
        roots, vectors = np.linalg.eig(upper[:-1])
        doubts = abs(upper[-1, -1] * vectors[-1]) + 1e-12
        # It must stand clear of the disc in which the modes that decay lie.
        clear = doubts < SETTLED * (abs(roots - 0.5) - 0.5)
        rates[clear] = pole * (1 - 1 / roots[clear])
        return rates
