"""Torch code that ends up inside generated solvers.

The bundler joins these modules into one file. So they import only the standard library, torch,
numpy and each other (`from pinngen.runtime.module import name`), and no two of them define the
same top-level name.
"""
