"""The `pinngen` command."""

from pinngen.cli import compare, operators, sample  # noqa: F401  (each adds its subcommands)
from pinngen.cli.commands import main

__all__ = ["main"]
