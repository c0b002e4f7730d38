"""The ladder's rung for fronts and many dimensions: a small deep network that grows."""

import math
from copy import deepcopy

import torch

from pinngen.runtime.marquardt import Marquardt
from pinngen.runtime.network import NetworkModel, towers_for
from pinngen.runtime.network_error import estimate_accuracy
from pinngen.runtime.network_loss import NetworkLoss, TermSample, terms_by_place
from pinngen.runtime.residual_sampling import draw_by_density, linearise_terms, residual_density
from pinngen.runtime.sampling import sample_term
from pinngen.runtime.session import Candidate, OutOfTimeError, Session

NETWORK_DEPTH = 4
NETWORK_WIDTHS = 10, 15, 21, 28
ROWS_PER_WEIGHT = 3
POOL_FACTOR = 6  # candidates for each point that is used
CONDITION_WEIGHT = 3.0
STEPS_PER_DRAW = 8
STALL_DRAWS, STALL_GAIN = 4, 1.5


class DeepNetwork:
    def climb(self, session: Session) -> str:
        problem, generator = session.problem, session.generator
        towers = towers_for(problem, [NETWORK_WIDTHS[0]] * NETWORK_DEPTH)
        model = NetworkModel(problem, session.scales, towers).initialise(generator)
        optimiser = Marquardt()
        for width in NETWORK_WIDTHS:
            model = model.widened([width] * NETWORK_DEPTH, generator)
            history: list[float] = []
            try:
                while len(history) <= STALL_DRAWS or min(history[:-STALL_DRAWS]) > STALL_GAIN * min(
                    history
                ):
                    loss, misfit = draw_loss(session, model)
                    history.append(misfit)
                    session.report("network", f"width {width}, residual {misfit:.1e}")
                    for _ in range(STEPS_PER_DRAW):
                        session.check_clock()
                        weights = optimiser.step(loss, model.weights.data)
                        if weights is None:
                            break
                        model.weights.data = weights
            except OutOfTimeError:
                offer_network(session, model)
                raise
            offer_network(session, model)
            if session.converged:
                return ""
        return "The largest network stopped improving."


def offer_network(session: Session, model: NetworkModel) -> None:
    accuracy = estimate_accuracy(session.problem, model, session.scales, session.generator)
    session.offer(Candidate(deepcopy(model), accuracy, "a tanh network"))


def draw_loss(session: Session, model: NetworkModel) -> tuple[NetworkLoss, float]:
    """The loss at new points, and the residuals' size at points that training has not seen."""
    problem, generator = session.problem, session.generator
    equations = sum(term.kind == "equation" for term in problem.terms)
    inside = ROWS_PER_WEIGHT * len(model.weights) // equations
    samples, total = [], 0.0
    for terms in terms_by_place(problem):
        is_equation = any(term.kind == "equation" for term in terms)
        count = inside if is_equation else inside // 6
        pool = sample_term(problem, terms[0], POOL_FACTOR * count, generator)
        if not len(pool):
            continue
        linear = linearise_terms(problem, model, terms, pool)
        units = torch.stack([entry.unit(problem, session.scales.scale) for entry in linear])
        factors = (1.0 if is_equation else CONDITION_WEIGHT) / units[:, None]
        residuals = factors * torch.stack([entry.residuals for entry in linear])
        total += float(residuals.square().sum(dim=0).mean())
        points = pool[draw_by_density(residual_density(residuals), count, generator)]
        samples.append(TermSample(terms, points, factors / math.sqrt(len(points))))
    return NetworkLoss(model, samples), math.sqrt(total) if math.isfinite(total) else math.inf
