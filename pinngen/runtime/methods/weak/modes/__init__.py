"""Eigenproblems on the weak form."""
