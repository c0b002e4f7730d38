"""Independent uniform points."""

from pinngen.runtime.recipe.objective import Sampler


class UniformPoints(Sampler):
    """What a sampler does unless it says otherwise."""
