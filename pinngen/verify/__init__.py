"""Checks generated code: finite differences against autograd, and autograd against the fast path.

`differences` ends up inside fd_kernels.py, and `checks`, with what it imports, inside
test_residuals.py. They follow the same rules as the modules of `pinngen.runtime`.
"""

from pinngen.verify.report import Report, verify_problem, verify_sources

__all__ = ["Report", "verify_problem", "verify_sources"]
