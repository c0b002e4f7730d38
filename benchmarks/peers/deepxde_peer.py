"""DeepXDE (PyTorch), by the usual recipe: a small tanh network, Adam and then L-BFGS.

It is not tuned. The time leaves out imports, building the problem and scoring.
"""

import math
import os
import time
from collections.abc import Callable

os.environ["DDE_BACKEND"] = "pytorch"

import deepxde as dde
import numpy as np
import torch

from peers.judge import Judge, compete

PI = math.pi
Tensor = torch.Tensor
jacobian, hessian = dde.grad.jacobian, dde.grad.hessian


def zero_on_boundary(geometry: dde.geometry.Geometry) -> dde.icbc.DirichletBC:
    return dde.icbc.DirichletBC(geometry, lambda _: 0, lambda _, on_boundary: on_boundary)


def evolution(
    equation: Callable[[Tensor, Tensor], Tensor], left: float, amplitude: float, points: int
) -> dde.data.PDE:
    """A problem on [left, 1] x [0, 1] that starts from amplitude * sin(pi x)."""
    geometry = dde.geometry.GeometryXTime(
        dde.geometry.Interval(left, 1), dde.geometry.TimeDomain(0, 1)
    )
    initial = dde.icbc.IC(
        geometry, lambda x: amplitude * np.sin(PI * x[:, :1]), lambda _, at_start: at_start
    )
    conditions = [zero_on_boundary(geometry), initial]
    return dde.data.TimePDE(
        geometry, equation, conditions, num_domain=points, num_boundary=80, num_initial=160
    )


def heat() -> dde.data.PDE:
    def equation(x: Tensor, u: Tensor) -> Tensor:
        return jacobian(u, x, j=1) - hessian(u, x, i=0, j=0)

    return evolution(equation, left=0, amplitude=1, points=1000)


def burgers() -> dde.data.PDE:
    def equation(x: Tensor, u: Tensor) -> Tensor:
        return jacobian(u, x, j=1) + u * jacobian(u, x, j=0) - 0.01 / PI * hessian(u, x, i=0, j=0)

    return evolution(equation, left=-1, amplitude=-1, points=2540)


def helmholtz() -> dde.data.PDE:
    def equation(x: Tensor, u: Tensor) -> Tensor:
        source = (1 - 17 * PI**2) * torch.sin(PI * x[:, :1]) * torch.sin(4 * PI * x[:, 1:])
        return hessian(u, x, i=0, j=0) + hessian(u, x, i=1, j=1) + u - source

    geometry = dde.geometry.Rectangle([-1, -1], [1, 1])
    conditions = [zero_on_boundary(geometry)]
    return dde.data.PDE(geometry, equation, conditions, num_domain=1500, num_boundary=200)


def kovasznay() -> dde.data.PDE:
    rate = 10 - math.sqrt(100 + 4 * PI**2)

    def equations(x: Tensor, w: Tensor) -> list[Tensor]:
        def momentum(k: int) -> Tensor:
            convection = sum(w[:, j : j + 1] * jacobian(w, x, i=k, j=j) for j in range(2))
            laplacian = sum(hessian(w, x, component=k, i=j, j=j) for j in range(2))
            return convection + jacobian(w, x, i=2, j=k) - laplacian / 20

        return [momentum(0), momentum(1), jacobian(w, x, i=0, j=0) + jacobian(w, x, i=1, j=1)]

    def u(x: np.ndarray) -> np.ndarray:
        return 1 - np.exp(rate * x[:, :1]) * np.cos(2 * PI * x[:, 1:])

    def v(x: np.ndarray) -> np.ndarray:
        return rate / (2 * PI) * np.exp(rate * x[:, :1]) * np.sin(2 * PI * x[:, 1:])

    def p(x: np.ndarray) -> np.ndarray:
        return (1 - np.exp(2 * rate * x[:, :1])) / 2

    geometry = dde.geometry.Rectangle([-0.5, -0.5], [1, 1.5])
    conditions = [
        dde.icbc.DirichletBC(geometry, u, lambda _, on: on, component=0),
        dde.icbc.DirichletBC(geometry, v, lambda _, on: on, component=1),
        dde.icbc.DirichletBC(geometry, p, lambda x, on: on and np.isclose(x[0], 1), component=2),
    ]
    return dde.data.PDE(geometry, equations, conditions, num_domain=1000, num_boundary=200)


PROBLEMS = {"heat": heat, "burgers": burgers, "helmholtz": helmholtz, "kovasznay": kovasznay}


class Recorder(dde.callbacks.Callback):
    """Scores off the clock, and stops the training when the judge says so."""

    def __init__(self, judge: Judge) -> None:
        super().__init__()
        self.judge, self.over = judge, False
        self.elapsed, self.resumed = 0.0, time.perf_counter()

    def on_epoch_end(self) -> None:
        stretch = time.perf_counter() - self.resumed
        if stretch < 0.25:
            return
        self.elapsed += stretch
        with torch.no_grad():
            values = self.model.net(torch.tensor(self.judge.points)).cpu().numpy()
        self.model.stop_training = self.over = self.judge.record(self.elapsed, values)
        self.resumed = time.perf_counter()


def train(problem: str, seed: int, judge: Judge) -> None:
    dde.config.set_default_float("float64")
    dde.config.set_random_seed(seed)
    net = dde.nn.FNN([2, 20, 20, 20, judge.truth.shape[1]], "tanh", "Glorot normal")
    model = dde.Model(PROBLEMS[problem](), net)
    # The Helmholtz source is of order 100 and would otherwise swamp the boundary term.
    weights = [1, 100] if problem == "helmholtz" else None
    model.compile("adam", lr=1e-3, loss_weights=weights)
    recorder = Recorder(judge)
    model.train(iterations=1000, callbacks=[recorder])
    if not recorder.over:
        dde.optimizers.set_LBFGS_options(maxiter=10**6, gtol=0, ftol=0)
        dde.optimizers.config.LBFGS_options.update(iter_per_step=200, fun_per_step=250)
        model.compile("L-BFGS", loss_weights=weights)
        model.train(callbacks=[recorder])


if __name__ == "__main__":
    compete(train)
