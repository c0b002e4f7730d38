"""Turns a problem and its plan into source files."""

from pinngen.codegen.files import link_solver, render

__all__ = ["link_solver", "render"]
