"""The `pinngen` command. Each module here adds its subcommands to `main`."""

import importlib
import pkgutil

from pinngen.cli.commands import main

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

__all__ = ["main"]
