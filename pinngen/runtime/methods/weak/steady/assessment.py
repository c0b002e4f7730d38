"""How far a steady solution is from the truth, and which pieces that comes from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from pinngen.runtime.control.session import Session
from pinngen.runtime.methods.weak.climbing import jump_pieces
from pinngen.runtime.methods.weak.fields import held_against, levelled, natural_scales
from pinngen.runtime.methods.weak.steady.branches import random_field
from pinngen.runtime.methods.weak.steady.shadow import MOST_DOUBT, Shadow
from pinngen.runtime.methods.weak.steady.stationary import Linearised
from pinngen.runtime.methods.weak.tails import Tails
from pinngen.runtime.problem.records import Problem
from pinngen.runtime.solve.estimate import LEAST_SHARE
from pinngen.runtime.space.trees.tree import Array

SOFT_SHARE = 0.5  # of the distance to a softer shadow; the truth lies between the two, or near
MOST_SHORTFALL, SPREADING = 6.0, 0.5  # the second: caused against held error, at a singularity
ROUNDED_AWAY = 1e-3  # of a response: more rounding than this means a singular matrix


@dataclass(frozen=True)
class Assessment:
    """Errors are against the `scales`."""

    point: Tensor
    shadow: Tensor
    scales: Tensor
    hidden: Array  # the pieces at a jump
    share: float  # of the distance to the shadow, that counts as the error
    error: float
    leftover: Tensor  # of iteration and rounding, in each field
    floor: float  # the error that the shadow may share
    imbalance: float  # of sources and fluxes, where a level is free
    squares: Array  # of the error that each piece holds
    caused: Array  # the error that each causes elsewhere
    doubt: float  # the shadow's distance for an arbitrary source
    unique: bool  # no other solution lies close by
    factor: float = 1.0  # by which it has been calibrated

    @classmethod
    def of(
        cls, session: Session, model: Linearised, point: Tensor, target: float, unique: bool
    ) -> Self:
        """Once a solution is known to be `unique`, that is not tested again."""
        equations = model.equations
        system, space = equations.system, equations.space
        point = levelled(space, point)
        hidden = jump_pieces(system, point, equations.scales, session.options.tolerance)
        shown = ~np.isin(np.arange(len(space.piece_modes)), hidden)
        counted = torch.nn.functional.pad(space.tensor(shown[space.piece_of_weight]), space.rest)
        natural = natural_scales(session, len(point))[1]
        equations.scales = held_against(space, point * counted, natural, target)
        typical = (
            None if unique and not system.shape.form.gauges else random_field(session, equations)
        )
        source = None if unique or typical is None else model.inertia * typical
        shadow = Shadow(model, point, source, counted, has_sloped_output(session.problem))
        if source is not None and shadow.doubt < MOST_DOUBT:
            rounding = (
                model.solve(model.product(shadow.response) - source, 0.1) * model.moving[:, None]
            )
            unique = equations.joint_length(rounding) < ROUNDED_AWAY * equations.joint_length(
                shadow.response
            )
        tails, distance = (
            Tails.of(space, point, equations.scales),
            equations.length((point - shadow.point) * counted),
        )
        # What a piece holds falls with the degree. What it causes elsewhere may not.
        decay, following = tails.decay.clip(LEAST_SHARE), tails.following * shown
        share = SOFT_SHARE if space.drop else float(1 - shadow.own @ (1 - decay))
        floor = math.sqrt(following.sum())
        return cls(
            point,
            shadow.point,
            equations.scales,
            hidden,
            share,
            max(share * distance, floor),
            equations.sizes(model.solve(model.residual(point), 0.1) * counted),
            floor,
            0.0 if typical is None else model.imbalance(point, typical),
            np.maximum(shadow.own * (decay * distance) ** 2, following),
            (shadow.blame - shadow.own).clip(0) * max(share * distance, target * (not unique)),
            shadow.doubt,
            unique,
        )

    @property
    def learned(self) -> tuple[dict[str, float], dict[str, float]]:
        """The constants that were solved for, and the shadow's."""
        return {}, {}

    @property
    def raw_error(self) -> float:
        return self.error / self.factor + 1e-300

    def calibrated(self, shortfall: float) -> Self:
        """By as much as the last estimate proved too low, this may be. A strong singularity fades
        so slowly that the shadow shares most of its error."""
        factor = min(max(shortfall, 1.0), MOST_SHORTFALL)
        if self.caused.sum() < SPREADING * self.floor:
            return self
        return replace(
            self,
            share=factor * self.share,
            error=factor * self.error,
            caused=factor * self.caused,
            factor=factor,
        )

    def record(self) -> dict[str, Any]:
        own = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return {
            name: torch.tensor(v) if isinstance(v, np.ndarray) else v for name, v in own.items()
        }

    @classmethod
    def restore(cls, record: Mapping[str, Any]) -> Self:
        arrays = {name: record[name].cpu().numpy() for name in ("hidden", "squares", "caused")}
        return cls(**{**record, **arrays})


def has_sloped_output(problem: Problem) -> bool:
    outputs = problem.outputs.values()
    formulas = [
        *outputs,
        *(integral.integrand for output in outputs for integral in output.integrals),
    ]
    return any(any(jet.orders) for formula in formulas for jet in formula.jets)
