"""The same equations on the same space, with other values of some constants."""

from collections.abc import Mapping
from copy import copy

from pinngen.runtime.assembly.weak.integrands import Integrands
from pinngen.runtime.methods.weak.steady.stationary import Stationary
from pinngen.runtime.problem.records import with_constants


def at_constants(equations: Stationary, values: Mapping[str, float]) -> Stationary:
    """They must leave the shape alone. All that depends only on the space is shared."""
    old, found = equations.system, copy(equations)
    found.system = system = copy(old)
    system.shape, system.walls, system.layout = copy(old.shape), copy(old.walls), copy(old.layout)
    system.shape.problem = system.walls.problem = with_constants(old.shape.problem, values)
    system.integrands = system.walls.integrands = Integrands(system.shape)
    region = system.space.parts.region
    system.layout.constants = system.layout.by_mode(
        {key: own[region] for key, own in system.integrands.constant.items()}
    )
    return found
