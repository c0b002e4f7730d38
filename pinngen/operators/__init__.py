"""Learning to invert: data sets, grid residuals and a training module for a family of problems.

Writing the generated files needs only the core. Running them, or simulating, needs the
`operators` extra.
"""

from pinngen.operators.rendering import render_operator

__all__ = ["render_operator"]
