"""Evaluates formulas, with derivatives from any provider. Nested autograd is the reference."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import torch
from torch import Tensor

from pinngen.runtime.problem import Formula, Input, Jet, Pins, Problem

Provider = Callable[[Tensor, Sequence[Jet]], list[Tensor]]


def by_autograd(model: Callable[[Tensor], Tensor]) -> Provider:
    """Derivatives of any pointwise map `(n, coordinates) -> (n, unknowns)`."""

    def provide(points: Tensor, jets: Sequence[Jet]) -> list[Tensor]:
        @cache
        def gradient(unknown: int, orders: tuple[int, ...]) -> Tensor:
            total = derivative(unknown, orders).sum()
            if not total.requires_grad:
                return torch.zeros_like(inputs)
            return torch.autograd.grad(total, inputs, create_graph=True, materialize_grads=True)[0]

        def derivative(unknown: int, orders: tuple[int, ...]) -> Tensor:
            if not any(orders):
                return values[:, unknown]
            axis = max(axis for axis, order in enumerate(orders) if order)
            lower = tuple(order - (index == axis) for index, order in enumerate(orders))
            return gradient(unknown, lower)[:, axis]

        with torch.enable_grad():
            inputs = points if points.requires_grad else points.detach().requires_grad_()
            values = model(inputs)
            return [derivative(jet.unknown, jet.orders) for jet in jets]

    return provide


def pinned(points: Tensor, pins: Pins) -> Tensor:
    """The points with some coordinates replaced."""
    moved = points.clone() if pins else points
    for axis, value in pins:
        moved[..., axis] = value
    return moved


def take_jets(provider: Provider, points: Tensor, jets: Sequence[Jet]) -> dict[Jet, Tensor]:
    """Each jet's values, with one call to the provider per distinct place."""
    values: dict[Jet, Tensor] = {}
    for pins in dict.fromkeys(jet.pins for jet in jets):
        there = [jet for jet in dict.fromkeys(jets) if jet.pins == pins]
        values.update(zip(there, provider(pinned(points, pins), there), strict=True))
    return values


def apply_formula(
    problem: Problem, formula: Formula, points: Tensor, known: Mapping[Input, Tensor]
) -> Tensor:
    """The formula at points `(..., coordinates)`. `known` holds its jets; it overrides names."""
    axes = {axis.name: index for index, axis in enumerate(problem.axes)}

    def argument(entry: Input) -> Tensor:
        if not isinstance(entry, str) or entry in known:
            return known[entry]
        if entry in axes:
            return points[..., axes[entry]]
        return points.new_tensor(problem.constants[entry])

    result = formula.function(*map(argument, formula.inputs))
    if not isinstance(result, Tensor):
        result = points.new_tensor(result)
    return result.expand(points.shape[:-1])


def evaluate(problem: Problem, formula: Formula, provider: Provider, points: Tensor) -> Tensor:
    """The formula at points `(n, coordinates)`, with its jets taken from the provider."""
    return apply_formula(problem, formula, points, {**take_jets(provider, points, formula.jets)})


def linearise(
    problem: Problem, formula: Formula, points: Tensor, known: Mapping[Input, Tensor]
) -> tuple[Tensor, dict[Input, Tensor]]:
    """The formula's values, and point by point its slope with respect to each known input."""
    shape = points.shape[:-1]
    leaves = {
        entry: known[entry].detach().expand(shape).requires_grad_()
        for entry in formula.inputs
        if entry in known
    }
    with torch.enable_grad():
        values = apply_formula(problem, formula, points, leaves)
        total = values.sum()
    if not total.requires_grad:
        return values, {entry: points.new_zeros(shape) for entry in leaves}
    slopes = torch.autograd.grad(total, list(leaves.values()), materialize_grads=True)
    # A kink such as sqrt(v^2) at v = 0 has no slope; zero lets the iteration move off it.
    finite = (slope.nan_to_num(0.0, 0.0, 0.0) for slope in slopes)
    return values.detach(), dict(zip(leaves, finite, strict=True))
