"""The `pinngen` command."""

from pinngen.cli import compare, operators, results, sample, serve  # noqa: F401  (subcommands)
from pinngen.cli.commands import main

__all__ = ["main"]
