"""Shows where a run's time goes, and how near each step's arithmetic comes to the machine's best.

    python benchmarks/steps.py [CASE...]

A case is a problem of the race, or `network`: the deep network's first steps on Burgers. Or it
is any spec, as `PATH:TOLERANCE`. The runtime's functions are wrapped from outside, and a fresh
process solves three times: cold as a user does, warm, and once more to count the operations.
"""

import argparse
import json
import math
import pkgutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from harness import DONE_TRAINING, SPECS, build_solver, measure, read_summary, table
from references import COURSES
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from pinngen.codegen import link_solver
from pinngen.compiler import compile_spec
from pinngen.runtime.control.budget import OutOfTimeError
from pinngen.runtime.control.session import Options
from pinngen.runtime.neural.training import DeepNetwork
from pinngen.runtime.run.training import climb_ladder

NETWORK, NETWORK_TOLERANCE = "network", 1e-4
NETWORK_DRAWS = 12  # a cap in seconds would give each of the three solves different work
OTHER, SAMPLING, JACOBIAN, GRAM = "other", "sampling", "network's Jacobian", "Gram matrix"
ESTIMATE, AUDIT = "measuring the error", "audit"
# A step's time leaves out that of the steps that it calls.
STEPS = {
    "scales": ["problem.scales:derive_scales", "problem.survey:with_breaks"],
    "laying out the mesh": [
        "solve.discrete:Discretisation.__init__",
        "methods.products:scattered_blocks",
    ],
    "order of elimination": ["assembly.system:System.__init__"],
    "residuals": [
        "assembly.system:System.residuals",
        "methods.ode.equations.system:Reading.values",
        "neural.loss:NetworkLoss.residuals",
    ],
    "residuals with slopes": [
        "assembly.system:System.linearise",
        "methods.ode.equations.system:Reading.slopes",
        "neural.loss:NetworkLoss.linearised",
    ],
    "Jacobian, into fronts": [
        "assembly.system:System.factorise",
        "methods.ode.algebra:DenseAlgebra.exact",
    ],
    "factorisation": ["torch:geqrf", "numpy.linalg:inv"],
    "back-substitution": [
        "assembly.frontal:Factors.rotate",
        "assembly.frontal:Factors.substitute",
        "methods.ode.window:WindowModel.step",
        "neural.marquardt:DampedProblem.solve",
    ],
    "choosing the next mesh": [
        "solve.diagnosis:Diagnosis.tails",
        "solve.diagnosis:Diagnosis.unseen",
        "space.refinement:refine_mesh",
        "space.refinement:coarsen_line",
        "methods.ode.march:March.excess",
        "methods.ode.march:March.limit",
        "methods.ode.lookout:Lookout.clears",
    ],
    SAMPLING: ["neural.training:draw_loss"],
    JACOBIAN: ["neural.loss:LinearisedLoss.gram"],
    GRAM: ["torch:Tensor.addmm_"],
    "Cholesky": ["torch.linalg:cholesky_ex"],
    "gradients": ["neural.loss:LinearisedLoss.pull_back"],
    ESTIMATE: ["solve.estimate:compare", "neural.error:estimate_accuracy"],
    AUDIT: ["solve.audit:audited"],
}


class Ledger:
    """Books time to the innermost step, and a second time if the error estimate asked for it."""

    def __init__(self) -> None:
        self.stack = [(OTHER, False)]
        self.reset()

    def reset(self) -> None:
        self.seconds: dict[str, float] = Counter()
        self.for_estimate: dict[str, float] = Counter()
        self.calls: Counter[str] = Counter()
        self.since = time.perf_counter()

    def book(self) -> None:
        (step, estimating), now = self.stack[-1], time.perf_counter()
        self.seconds[step] += now - self.since
        self.for_estimate[step] += estimating * (now - self.since)
        self.since = now

    def timed(self, step: str, function: Callable[..., Any], estimating: bool = False) -> Any:
        def wrapped(*arguments: Any, **options: Any) -> Any:
            outer, inherited = self.stack[-1]
            if outer in (SAMPLING, ESTIMATE, AUDIT) or (step == GRAM and outer != JACOBIAN):
                return function(*arguments, **options)
            self.book()
            self.calls[step] += step != OTHER
            self.stack.append((step, estimating or inherited))
            try:
                return function(*arguments, **options)
            finally:
                self.book()
                self.stack.pop()

        return wrapped

    def install(self) -> None:
        for step, names in STEPS.items():
            for name in names:
                rebind(name, partial(self.timed, step, estimating=step in (ESTIMATE, AUDIT)))
        for name in "solve.shadow:solve_shadow", "solve.uniqueness:find_softest":
            rebind(name, partial(self.timed, OTHER, estimating=True))


def rebind(name: str, wrap: Callable[[Any], Any]) -> None:
    """Wrap `module:function` or `module:Class.method`, also where the runtime has imported it."""
    module, path = name.split(":")
    module = module if module.startswith("torch") else f"pinngen.runtime.{module}"
    inside, _, attribute = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{inside}")
    original = getattr(owner, attribute)
    runtime = [found for key, found in sys.modules.items() if key.startswith("pinngen.runtime.")]
    for holder in [owner, *(found for found in runtime if found is not owner)]:
        if getattr(holder, attribute, None) is original:
            setattr(holder, attribute, wrap(original))


def operations(name: str, arguments: tuple[Any, ...]) -> float:
    """The usual counts for dense linear algebra. Work done entry by entry counts for nothing."""
    tensors = [entry for entry in arguments if isinstance(entry, Tensor)]
    match name.rstrip("_"):
        case "mm" | "bmm" | "addmm" | "baddbmm":
            return 2 * tensors[-2].numel() * tensors[-1].shape[-1]
        case "mv" | "addmv":
            return 2 * tensors[-2].numel()
        case "geqrf":
            short, long = sorted(tensors[0].shape[-2:])
            return math.prod(tensors[0].shape[:-2]) * 2 * short**2 * (long - short / 3)
        case "ormqr":
            count, rows = tensors[1].shape[-1], tensors[2].shape[-2]
            return tensors[2].numel() / rows * 2 * count * (2 * rows - count)
        case "linalg_cholesky_ex":
            return tensors[0].numel() * tensors[0].shape[-1] / 3
        case "linalg_solve_triangular":
            return tensors[0].shape[-1] * tensors[1].numel()
    return 0


class Counting(TorchDispatchMode):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self.ledger = ledger
        self.operations: dict[str, float] = Counter()
        self.kernels: Counter[str] = Counter()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        step = self.ledger.stack[-1][0]
        self.operations[step] += operations(func.overloadpacket.__name__, args)
        self.kernels[step] += 1
        return func(*args, **kwargs or {})


def profile(spec: Path, tolerance: float, network: bool) -> dict[str, Any]:
    compilation = compile_spec(spec)
    solver = link_solver(compilation.problem, compilation.plan)
    problem = replace(solver.define(), exact={})
    rungs, ledger = (DeepNetwork(),) if network else solver.ladder(), Ledger()
    ledger.install()

    def solve() -> dict[str, Any]:
        def stop_network(_: object) -> None:
            if network and ledger.calls[SAMPLING] > NETWORK_DRAWS:
                raise OutOfTimeError

        ledger.reset()
        summary = climb_ladder(problem, rungs, Options(tolerance), stop_network).summary
        ledger.book()
        books = {"seconds": ledger.seconds, "estimate": ledger.for_estimate, "calls": ledger.calls}
        return summary | books

    cold, warm = solve(), solve()
    with Counting(ledger) as counting:
        solve()
    return cold | {"warm": warm["seconds"], "flop": counting.operations, "ops": counting.kernels}


def product_rate(size: int = 1536) -> float:
    """The best float64 operations a second, in a product of large matrices."""
    matrix, times = torch.ones(size, size, dtype=torch.float64), []
    for _ in range(6):
        start = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - start)
    return 2 * size**3 / min(times)


def step_rows(found: dict[str, Any], rate: float) -> Iterator[list[object]]:
    keys = "seconds", "warm", "estimate", "calls", "ops", "flop"
    steps = {step: [found[key].get(step, 0) for key in keys] for step in [*STEPS, OTHER]}
    steps["all"] = [sum(column) for column in zip(*steps.values(), strict=True)]
    for step, (cold, warm, estimate, calls, kernels, flop) in steps.items():
        if cold:
            times = (f"{seconds * 1e3:.1f}" for seconds in (cold, warm, estimate))
            pace = flop / cold
            speed = [f"{pace / 1e9:.1f}", f"{pace / rate:.1%}"] if pace > rate / 1e3 else ["", ""]
            yield [step, f"{cold / steps['all'][0]:.0%}", *times, calls or "", kernels, *speed]


def start_up(spec: Path, tolerance: float) -> str:
    with tempfile.TemporaryDirectory() as work:
        solver, run = build_solver(spec, Path(work)), Path(work, "run")
        process = measure(sys.executable, solver, "train", "--out", run, "--tolerance", tolerance)
        whole, solving = process.checked(DONE_TRAINING).seconds, read_summary(run)["seconds"]
    return (
        f"The standalone solver takes {whole:.2f} s: {solving:.2f} s to solve, "
        f"and {whole - solving:.2f} s to start, save and exit."
    )


def read_case(case: str) -> tuple[Path, float]:
    if case == NETWORK:
        return SPECS / "burgers.yaml", NETWORK_TOLERANCE
    if case in COURSES:
        return SPECS / f"{case}.yaml", COURSES[case].goal
    path, _, tolerance = case.rpartition(":")
    return Path(path), float(tolerance)


def main() -> None:
    parser = argparse.ArgumentParser(description="Profile the steps of a run.")
    parser.add_argument("cases", nargs="*", default=[*COURSES, NETWORK])
    parser.add_argument("--json", action="store_true", help="Profile one case in this process.")
    options = parser.parse_args()
    if options.json:
        (case,) = options.cases
        print(json.dumps(profile(*read_case(case), case == NETWORK)))
        return
    rate, threads = product_rate(), torch.get_num_threads()
    bare = measure(sys.executable, "-c", "import gc, torch; gc.freeze()").checked().seconds
    print(f"Matrix products: {rate / 1e9:.0f} GFLOP/s in float64; threads: {threads}.")
    print(f"A process that only imports torch: {bare:.2f} s.")
    header = ["Step", "Share", "ms", "Warm, ms", "For the estimate, ms", "Calls", "Torch calls"]
    header += ["GFLOP/s", "Of the product rate"]
    for case in options.cases:
        spec, tolerance = read_case(case)
        found = measure(sys.executable, __file__, "--json", case).answer()
        estimate = found["error_estimate"] or math.inf
        print(f"\n### {case}\n\n{found['method']}; estimate {estimate:.1e}.")
        if case != NETWORK:
            print(start_up(spec, tolerance))
        print(f"\n{table(header, step_rows(found, rate))}", flush=True)


if __name__ == "__main__":
    main()
