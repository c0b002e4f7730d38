"""Fills in a template, wraps its long lines, and supplies the imports that it turns out to need."""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import jinja2

from pinngen.codegen.bundle import Import, Module, import_block, imports_of, inline, names_defined
from pinngen.codegen.layout import wrap_source
from pinngen.codegen.text import comment, in_docstring, literal, tuple_of

# Inside the package when installed from a wheel, and beside it in a checkout.
TEMPLATE_FOLDERS = [parent / "templates" for parent in Path(__file__).parents[1:3]]
RUNTIME_MARK = "# <runtime>\n"
KEPT_AS_WRITTEN = (
    "# The spec's letters and signs are kept as they were written.\n"
    "# ruff: noqa: RUF001, RUF002, RUF003, RUF100\n"
)


@cache
def environment() -> jinja2.Environment:
    result = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_FOLDERS),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    result.filters |= {
        "comment": comment,
        "in_docstring": in_docstring,
        "literal": literal,
        "tuple": lambda items: tuple_of(list(items)),
    }
    return result


def render_template(file: str, *, standalone: bool = True, **context: object) -> str:
    """A template's imports are a menu: those that go unused are dropped.

    If `standalone`, imports from this package are replaced by their modules' text, at the mark.
    """
    source = wrap_source(environment().get_template(f"{file}.jinja").render(context))
    tree = ast.parse(source)
    statements = [node for node in tree.body if imports_of(node)]
    imports = used_imports(tree, [entry for node in statements for entry in imports_of(node)])
    block, runtime = import_block(imports), ""
    if standalone:
        defined = frozenset().union(*map(names_defined, tree.body))
        block, runtime = inline(Module(file, imports, defined, source))
    lines = source.splitlines(keepends=True)
    head, tail = lines[: statements[0].lineno - 1], lines[statements[-1].end_lineno :]
    rest = "".join(runtime + "\n" if line == RUNTIME_MARK else line for line in tail)
    return "".join([*head, KEPT_AS_WRITTEN * (not source.isascii()), block, "\n", rest])


def used_imports(tree: ast.Module, menu: Iterable[Import]) -> tuple[Import, ...]:
    returns = [node.returns for node in tree.body if isinstance(node, ast.FunctionDef)]
    quoted = [
        ast.parse(n.value)
        for n in returns
        if isinstance(n, ast.Constant) and isinstance(n.value, str)
    ]
    used = {n.id for part in (tree, *quoted) for n in ast.walk(part) if isinstance(n, ast.Name)}
    return tuple(entry for entry in menu if entry.binding.partition(".")[0] in used)
