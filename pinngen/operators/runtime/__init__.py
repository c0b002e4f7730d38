"""Code that ends up inside generated inversion modules.

The bundler joins these modules, so they import nothing else from pinngen, and no two of them
define the same top-level name.
"""
