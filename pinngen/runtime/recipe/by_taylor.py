"""Derivatives by Taylor propagation, and the loss's gradient by its adjoint."""

from collections.abc import Sequence

from pinngen.runtime.network import NetworkModel
from pinngen.runtime.network_loss import NetworkLoss, TermSample
from pinngen.runtime.taylor import channels_for

# Entries in one layer's state: enough to outweigh Python, few enough to stay in the cache.
STATE_ENTRIES = 120_000
FEWEST_PART_POINTS = 256


class TaylorDerivatives:
    def part_points(self, model: NetworkModel, sample: TermSample) -> int:
        orders = frozenset(jet.orders for term in sample.terms for jet in term.residual.jets)
        channels = len(channels_for(orders).orders) if orders else 1
        entries = STATE_ENTRIES * (1 if model.weights.is_cpu else 200)
        return max(entries // (channels * max(model.towers[0].hidden)), FEWEST_PART_POINTS)

    def loss(self, model: NetworkModel, sample: TermSample, learned: Sequence[str]) -> NetworkLoss:
        return NetworkLoss(model, [sample], learned, batch_points=len(sample.points))
