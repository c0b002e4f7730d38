"""Steady problems on the weak form, over the range of one parameter."""
