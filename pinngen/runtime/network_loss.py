"""A network's weighted residuals at fixed points, with their gradient and Gram matrix."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pinngen.runtime.formulas import apply_formula, linearise, pinned
from pinngen.runtime.network import NetworkModel, PreparedJets
from pinngen.runtime.problem import Jet, Problem, Term
from pinngen.runtime.taylor import LinearLayer, TaylorPass

BATCH_POINTS = 1024  # keeps a pass in the cache, and bounds the part of the Jacobian in memory
GRAM_PANEL = 128

Passes = list[dict[int, TaylorPass]]  # by place, then by tower


def terms_by_place(problem: Problem) -> list[tuple[Term, ...]]:
    """The terms that no trial meets, grouped so that those in one place share their points."""
    met = {index for trial in problem.trials for index in trial.terms}
    groups: dict[object, list[Term]] = {}
    for index, term in enumerate(problem.terms):
        if index not in met:
            groups.setdefault((term.free, term.fixed, term.where), []).append(term)
    return [tuple(terms) for terms in groups.values()]


@dataclass(frozen=True)
class TermSample:
    """Terms at shared points. Each one's residuals are multiplied by its entry of `factors`."""

    terms: Sequence[Term]
    points: Tensor
    factors: Tensor  # `(terms, points or 1)`


@dataclass(frozen=True)
class LossBatch:
    sample: TermSample
    places: Sequence[PreparedJets]  # one for each set of pins among the jets


class NetworkLoss:
    """One residual vector as a function of the weights; the loss is its squared norm."""

    def __init__(self, model: NetworkModel, samples: Sequence[TermSample]) -> None:
        self.model = model
        self.batches = [batch for sample in samples for batch in self.split(sample)]

    def split(self, sample: TermSample) -> Iterator[LossBatch]:
        jets = list(dict.fromkeys(jet for term in sample.terms for jet in term.residual.jets))
        count = math.ceil(len(sample.points) / BATCH_POINTS)
        dtype = self.model.weights.dtype
        factors = sample.factors.to(dtype).expand(-1, len(sample.points)).tensor_split(count, 1)
        for points, part in zip(sample.points.tensor_split(count), factors, strict=True):
            places = [
                self.model.prepare(pinned(points, pins), [j for j in jets if j.pins == pins])
                for pins in dict.fromkeys(jet.pins for jet in jets)
            ]
            yield LossBatch(TermSample(sample.terms, points.to(dtype), part), places)

    def passes(
        self, weights: Tensor, keep: bool
    ) -> Iterator[tuple[LossBatch, Passes, dict[Jet | str, Tensor]]]:
        layers = self.model.layers(weights)
        for batch in self.batches:
            passes = [self.model.run(place, layers, keep) for place in batch.places]
            known: dict[Jet | str, Tensor] = {}
            for place, there in zip(batch.places, passes, strict=True):
                known.update(place.read(there).items())
            yield batch, passes, known

    def residuals(self, weights: Tensor) -> Tensor:
        problem = self.model.problem
        rows = [
            factor * apply_formula(problem, term.residual, batch.sample.points, known)
            for batch, _, known in self.passes(weights, keep=False)
            for term, factor in zip(batch.sample.terms, batch.sample.factors, strict=True)
        ]
        return torch.cat(rows)

    def linearised(self, weights: Tensor) -> "LinearisedLoss":
        rows, batches = [], []
        for batch, passes, known in self.passes(weights, keep=True):
            sample, weighted = batch.sample, []
            for term, factor in zip(sample.terms, sample.factors, strict=True):
                values, slopes = linearise(self.model.problem, term.residual, sample.points, known)
                rows.append(factor * values)
                weighted.append({jet: factor * slopes[jet] for jet in term.residual.jets})
            batches.append((batch, passes, weighted))
        return LinearisedLoss(self.model, torch.cat(rows), batches)


@dataclass(frozen=True)
class LinearisedLoss:
    """The residuals at some weights, and products with their Jacobian J, which is never stored."""

    model: NetworkModel
    residuals: Tensor
    batches: Sequence[tuple[LossBatch, Passes, Sequence[Mapping[Jet, Tensor]]]]

    def pull_back(self, rows: Tensor) -> Tensor:
        """`J.T @ rows`. For the residuals themselves, that is half the gradient of the loss."""
        result = torch.zeros_like(self.model.weights)
        targets = self.model.layers(result)
        parts = rows.split_with_sizes(
            [batch.sample.factors.numel() for batch, _, _ in self.batches]
        )
        for (batch, passes, slopes), part in zip(self.batches, parts, strict=True):
            total: dict[Jet, Tensor] = {}
            for of_term, values in zip(slopes, part.view(len(slopes), -1), strict=True):
                for jet, slope in of_term.items():
                    total[jet] = total[jet] + slope * values if jet in total else slope * values
            for (matrix, bias), inputs, adjoint in layer_adjoints(batch, passes, total, targets):
                matrix.addmm_(adjoint.flatten(1), inputs.flatten(1).T)
                bias.add_(adjoint[:, 0].sum(1, keepdim=True))
        return result

    def gram(self) -> Tensor:
        """`J.T @ J`. Only the lower triangle is filled, which halves the work."""
        count = len(self.model.weights)
        gram = self.residuals.new_zeros(count, count)
        buffer = self.residuals.new_empty(count * BATCH_POINTS)
        for batch, passes, slopes in self.batches:
            columns = buffer[: count * len(batch.sample.points)].view(count, -1)
            targets = self.model.layers(columns)
            for of_term in slopes:
                columns.zero_()
                for target, inputs, adjoint in layer_adjoints(batch, passes, of_term, targets):
                    for left, right in zip(adjoint.unbind(1), inputs.unbind(1), strict=True):
                        target[0].addcmul_(left[:, None], right)
                    target[1].add_(adjoint[:, :1])
                for start in range(0, count, GRAM_PANEL):
                    panel = slice(start, start + GRAM_PANEL)
                    gram[start:, panel].addmm_(columns[start:], columns[panel].T)
        return gram


def layer_adjoints(
    batch: LossBatch,
    passes: Passes,
    slopes: Mapping[Jet, Tensor],
    targets: Sequence[Sequence[LinearLayer]],
) -> Iterator[tuple[LinearLayer, Tensor, Tensor]]:
    """For each layer that the slopes reach: its target, its input and its output's adjoint."""
    for place, there in zip(batch.places, passes, strict=True):
        for tower, seed in place.seeds(there, slopes).items():
            for depth, inputs, adjoint in there[tower].adjoints(seed):
                yield targets[tower][depth], inputs, adjoint
