"""The `pinngen` command."""

from pinngen.cli.commands import main

__all__ = ["main"]
