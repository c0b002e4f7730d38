"""Compiles differential equations into standalone, verified PyTorch solvers.

A spec is a YAML file's path, or a mapping with the same keys whose values may be SymPy objects.
Bad input raises `InputError`, and what is only suspicious is a `UserWarning`.
"""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pinngen.errors import InputError

# The functions import what they need when called, so that importing the package costs nothing.
if TYPE_CHECKING:
    from pinngen.compiler import Compilation
    from pinngen.runtime.flags import Files, Settings
    from pinngen.runtime.training import Result

__all__ = ["InputError", "build", "solve"]

SpecSource = str | Path | Mapping[str, object]


def build(spec: SpecSource, out: str | Path = "generated", *, force: bool = False) -> Path:
    """Write the solver and its tests into `out/<name>/`, and return that folder."""
    from pinngen.building import make_targets, write_targets

    (target,) = make_targets([_compile(spec)], Path(out))
    write_targets([target], force)
    return target.folder


def solve(spec: SpecSource, out: str | Path | None = None, **options: Any) -> "Result":
    """Train, and return the `model` and its `summary`. With `out`, save the run there too.

    The options are those of `pinngen solve`: tolerance, max_seconds, seed, device, overwrite,
    data (files) and set (a mapping from names to values).
    """
    from tempfile import TemporaryDirectory

    from pinngen.codegen import link_solver
    from pinngen.runtime.problem import UsageError
    from pinngen.solving import solve_into, spec_text

    settings = options.pop("set", ())
    compilation = _compile(spec, options.pop("data", ()), settings)
    try:
        if out is None:
            solver = link_solver(compilation.problem, compilation.plan)
            with TemporaryDirectory() as scratch:
                result: Result = solver.train(scratch, **options)
        else:
            text = spec_text(spec) if isinstance(spec, Mapping) else Path(spec).read_bytes()
            result = solve_into(Path(out), compilation, text, set=settings, **options)
    except UsageError as error:
        raise InputError(None, str(error)) from None
    if result.summary["verdict"] == "failed":
        warnings.warn(f"the verdict is failed. {result.summary['reason']}", stacklevel=2)
    for warning in result.summary.get("warnings", ()):
        warnings.warn(warning, stacklevel=2)
    return result


def _compile(spec: SpecSource, data: "Files" = (), settings: "Settings" = ()) -> "Compilation":
    from pinngen.compiler import compile_spec
    from pinngen.spec import load_spec, make_spec
    from pinngen.spec.edits import with_data, with_settings

    written = make_spec(spec) if isinstance(spec, Mapping) else load_spec(Path(spec))
    compilation = compile_spec(with_settings(with_data(written, data), settings))
    for doubt in compilation.doubts:
        warnings.warn(f"{doubt.place}: {doubt.text}", stacklevel=3)
    return compilation
