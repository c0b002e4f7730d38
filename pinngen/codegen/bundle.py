"""Joins runtime modules into one text, so that a generated file needs no package of ours."""

import ast
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pinngen.codegen.text import WIDTH, comment

PACKAGE = "pinngen"
RUFF_DEFAULT_WIDTH = 88  # an import wrapped to fit this is in order at any greater width too
ROOT = Path(__file__).parents[2]


class BundleError(Exception):
    """Modules break a rule that joining them relies on. It is never the user's fault."""


@dataclass(frozen=True)
class Import:
    module: str
    name: str | None = None
    alias: str | None = None

    @property
    def is_ours(self) -> bool:
        return self.module.partition(".")[0] == PACKAGE

    @property
    def binding(self) -> str:
        return self.alias or self.name or self.module


@dataclass(frozen=True)
class Module:
    name: str
    imports: tuple[Import, ...]
    defined: frozenset[str]
    text: str  # without its imports, and with its docstring as a heading


def imports_of(node: ast.AST) -> list[Import]:
    if isinstance(node, ast.Import):
        return [Import(alias.name, None, alias.asname) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [Import(node.module or PACKAGE, alias.name, alias.asname) for alias in node.names]
    return []


def names_defined(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {node.id for node in names if isinstance(node.ctx, ast.Store)}


@cache
def read_module(name: str, root: Path = ROOT) -> Module:
    source = root.joinpath(*name.split(".")).with_suffix(".py").read_text(encoding="utf-8")
    tree = ast.parse(source)
    docstring = ast.get_docstring(tree)
    dropped = [node for node in tree.body if imports_of(node)] + tree.body[: bool(docstring)]
    skipped = {line for node in dropped for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    kept = [line for number, line in enumerate(source.split("\n"), 1) if number not in skipped]
    imports = tuple(entry for node in tree.body for entry in imports_of(node))
    nested = any(
        line.lstrip().startswith((f"from {PACKAGE}", f"import {PACKAGE}")) for line in kept
    )
    if nested or any(entry.is_ours and (entry.alias or not entry.name) for entry in imports):
        raise BundleError(f"{name} must import ours at its top, as `from module import name`")
    rule = "# " + "-" * (WIDTH - 2)
    heading = "\n#\n".join(map(comment, (docstring or name).split("\n\n")))
    text = "\n".join([rule, heading, rule, "", "", "\n".join(kept).strip("\n")])
    return Module(name, imports, frozenset().union(*map(names_defined, tree.body)), text)


def gather(wanted: Iterable[Import], root: Path = ROOT) -> list[Module]:
    """Our modules that the imports need, each after those that it needs itself."""
    modules: dict[str, Module] = {}

    def visit(imports: Iterable[Import], path: tuple[str, ...]) -> None:
        for name in (entry.module for entry in imports if entry.is_ours):
            if name in path:
                raise BundleError(f"{name} imports itself, through {path[-1]}")
            if name not in modules:
                module = read_module(name, root)
                visit(module.imports, (*path, name))
                modules[name] = module

    visit(wanted, ())
    return list(modules.values())


def inline(own: Module, root: Path = ROOT) -> tuple[str, str]:
    """The import block and the runtime text for a file with these imports and definitions."""
    modules = gather(own.imports, root)
    imports = {entry for m in (own, *modules) for entry in m.imports if not entry.is_ours}
    owners: dict[str, str] = {}
    claims = [(name, module.name) for module in (own, *modules) for name in sorted(module.defined)]
    claims += sorted((entry.binding, f"{entry.module} (imported)") for entry in imports)
    clashes = [
        f"{name} comes from both {owners[name]} and {owner}"
        for name, owner in claims
        if owners.setdefault(name, owner) != owner
    ]
    if clashes:
        raise BundleError("; ".join(clashes))
    return import_block(imports), "\n\n\n".join(module.text for module in modules)


def import_block(imports: Iterable[Import]) -> str:
    """In the order that isort and ruff keep."""

    def member_rank(entry: Import) -> tuple[bool, bool, str]:
        name = entry.name or ""
        return not (name.isupper() and len(name) > 1), not name[:1].isupper(), name.lower()

    lines: dict[tuple[int, bool, str, str], list[str]] = {}
    for entry in sorted(set(imports), key=member_rank):
        standard = entry.module.partition(".")[0] in sys.stdlib_module_names
        section = 2 if entry.is_ours else int(not standard)
        key = section, bool(entry.name), entry.module, entry.alias or ""
        spelt = (entry.name or entry.module) + (f" as {entry.alias}" if entry.alias else "")
        lines.setdefault(key, []).append(spelt)
    sections: dict[int, list[str]] = {}
    for (section, is_from, module, _), names in sorted(lines.items()):
        head = f"from {module} import " if is_from else "import "
        line = head + ", ".join(names)
        if len(line) > RUFF_DEFAULT_WIDTH:
            line = head + "(\n" + "".join(f"    {name},\n" for name in names) + ")"
        sections.setdefault(section, []).append(line)
    return "\n\n".join("\n".join(section) for section in sections.values())
