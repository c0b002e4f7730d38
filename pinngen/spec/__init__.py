"""Reads a spec into text with positions. What the text means is left to `pinngen.analysis`."""

from pinngen.spec.objects import make_spec
from pinngen.spec.reader import load_spec
from pinngen.spec.schema import Spec

__all__ = ["Spec", "load_spec", "make_spec"]
