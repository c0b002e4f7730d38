"""Small sparse linear algebra whose answers do not depend on how rows and columns are scaled.

It is in plain Python because importing NumPy would take longer than all the checks.
"""

import cmath
import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache

from pinngen.analysis.symbolic.numeric import add_up

CANCELLED = 1e-9
CONSTANT = "constant"  # the column that is never a pivot


class Echelon:
    """Gaussian elimination, one row at a time."""

    def __init__(self) -> None:
        self.pivots: dict[Hashable, dict[Hashable, float]] = {}

    def add(self, row: Mapping[Hashable, float]) -> dict[Hashable, float]:
        """Returns the part of `row` that the earlier rows do not explain."""
        rest = {column: value for column, value in row.items() if value}
        for pivot, earlier in self.pivots.items():
            if pivot in rest:
                factor = rest[pivot] / earlier[pivot]
                for column, value in earlier.items():
                    rest[column] = add_up((rest.get(column, 0.0), -factor * value), CANCELLED)
                rest = {column: value for column, value in rest.items() if value}
        columns = [column for column in rest if column != CONSTANT]
        if columns:
            self.pivots[columns[0]] = rest
        return rest


def determinant_root(rows: Sequence[Mapping[Hashable, float]]) -> float:
    """The signed nth root of an n by n determinant, which unlike it stays within range."""
    echelon = Echelon()
    if not all(echelon.add(row) for row in rows):
        return 0.0
    columns = [column for column in echelon.pivots if isinstance(column, int)]
    swaps = sum(later < first for i, first in enumerate(columns) for later in columns[i:])
    pivots = [row[pivot] for pivot, row in echelon.pivots.items()]
    sign = (-1.0) ** (swaps + sum(pivot < 0 for pivot in pivots))
    return sign * math.exp(statistics.fmean(math.log(abs(pivot)) for pivot in pivots))


def assign(weights: Sequence[Sequence[int]]) -> tuple[list[int], list[int], list[int]]:
    """Gives each row its own column for the greatest total weight, by the Hungarian method.

    Also returns potentials: `row[i] + column[j] >= weights[i][j]`, with equality where assigned.
    """
    width = len(weights[0])
    row, column = [0] * len(weights), [0] * (width + 1)
    owner = [-1] * (width + 1)
    for start in range(len(weights)):
        # In a large sparse system, most rows find their best column free.
        if owner[best := weights[start].index(most := max(weights[start]))] < 0:
            owner[best], row[start] = start, most
            continue
        owner[width], here = start, width
        slack = dict.fromkeys(range(width), 1 << 62)
        came_from, reached = {}, []
        while (current := owner[here]) >= 0:
            reached.append(here)
            for j in slack:
                if (gap := row[current] + column[j] - weights[current][j]) < slack[j]:
                    slack[j], came_from[j] = gap, here
            here = min(slack, key=lambda j: (slack[j], owner[j] >= 0))
            step = slack.pop(here)
            for j in reached:
                row[owner[j]] -= step
                column[j] += step
            slack = {j: gap - step for j, gap in slack.items()}
        while here != width:
            owner[here], here = owner[came_from[here]], came_from[here]
    return [owner.index(i) for i in range(len(weights))], row, column[:width]


@lru_cache(maxsize=256)
def root_directions(coefficients: tuple[complex, ...]) -> tuple[complex, ...]:
    """`root / abs(root)` for a polynomial, lowest power first, whose end coefficients are not 0."""
    degree = len(coefficients) - 1
    size = abs(coefficients[0] / coefficients[-1]) ** (1 / degree)
    monic = [c / coefficients[-1] * size ** (i - degree) for i, c in enumerate(coefficients)]
    roots = [cmath.rect(1.0, 0.4 + math.tau * i / degree) for i in range(degree)]
    for _ in range(300):  # Weierstrass iteration
        moved = 0.0
        for i, root in enumerate(roots):
            others = math.prod(root - other for j, other in enumerate(roots) if j != i)
            step = sum(c * root**power for power, c in enumerate(monic)) / others
            roots[i] -= step
            moved = max(moved, abs(step / root))
        if moved < 1e-4:
            return tuple(root / abs(root) for root in roots)
    return ()
