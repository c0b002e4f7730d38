"""Scores a solver against the reference, and tells it when to stop."""

import argparse
import json
from collections.abc import Callable

import numpy as np
from references import Array


class Judge:
    def __init__(self, reference: str, goal: float, limit: float) -> None:
        with np.load(reference) as arrays:
            self.points, self.truth = arrays["points"], arrays["truth"]
        self.goal, self.limit = goal, limit
        self.curve: list[tuple[float, float]] = []

    def record(self, seconds: float, values: Array) -> bool:
        """Note the error of values at `points`, and say whether the run is over."""
        errors = np.linalg.norm(values - self.truth, axis=0) / np.linalg.norm(self.truth, axis=0)
        error = float(np.nan_to_num(errors.max(), nan=np.inf))
        self.curve.append((seconds, error))
        return error <= self.goal or seconds >= self.limit


def compete(solve: Callable[[str, int, Judge], None]) -> None:
    """A peer's command line. Its last line of output is a JSON list of [seconds, error]."""
    parser = argparse.ArgumentParser()
    parser.add_argument("problem")
    parser.add_argument("reference", help="An npz file of `points` and `truth`.")
    parser.add_argument("goal", type=float)
    parser.add_argument("limit", type=float, help="In seconds.")
    parser.add_argument("seed", type=int)
    arguments = parser.parse_args()
    judge = Judge(arguments.reference, arguments.goal, arguments.limit)
    solve(arguments.problem, arguments.seed, judge)
    print(json.dumps(judge.curve))
