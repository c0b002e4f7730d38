"""Turns a spec's `network` and `training` keys into a plan that runs just what they state."""

from pinngen.recipes.plan import stated_plan

__all__ = ["stated_plan"]
