"""What the benchmarks share: measured processes, generated solvers and Markdown tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
SPECS = HERE / "specs"
PINNGEN = (sys.executable, "-m", "pinngen")
DONE_TRAINING = (0, 3)  # the verdict `failed` is a result too
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    megabytes: float  # the peak, which is never below that of the process that started it
    status: int
    output: str
    errors: str

    def checked(self, statuses: Sequence[int] = (0,)) -> "Finished":
        if self.status not in statuses:
            sys.exit(f"A process ended with status {self.status}:\n{self.errors[-2000:]}")
        return self

    def answer(self) -> Any:
        """The JSON on the last line of output."""
        return json.loads(self.checked().output.splitlines()[-1])


def measure(*command: object) -> Finished:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        megabytes = usage.ru_maxrss * BYTES_PER_RSS_UNIT / 1e6
        status, cpu_seconds = os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime
        return Finished(seconds, cpu_seconds, megabytes, status, output.read(), errors.read())


def build_solver(spec: Path, work: Path) -> Path:
    solver = work / spec.stem / "solver.py"
    if not solver.exists():
        measure(*PINNGEN, "build", spec, "--out", work).checked()
    return solver


def read_summary(run: Path) -> Any:
    return json.loads((run / "summary.json").read_bytes())


def table_row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def table(header: Sequence[str], rows: Iterable[Iterable[object]] = ()) -> str:
    return "\n".join([table_row(header), "|---" * len(header) + "|", *map(table_row, rows)])
